//! A data set and settings, checked against each other: all that follows from them on the host.

use anyhow::{Context, Result, ensure};
use rand::seq::SliceRandom;

use super::normalize::{initial_scaling, suited_to};
use super::{Checkpoint, StepShape};
use crate::backend::Beta;
use crate::cluster::World;
use crate::config::{BetaSchedule, ClassWeights, Config, Usage, spelling};
use crate::data::wording::{listed, quoted};
use crate::data::{Dataset, Graph, Metric, Split};
use crate::machine::Placement;
use crate::model::{
    Architecture, DenseAggregates, Description, LayerPlan, ModelPlan, Objective, Scaling, Subject,
    Thinning, TrainingNodes, Unit, inference_plan, rarer_class,
};
use crate::random::{Key, Purpose};
use crate::sampler::{Degrees, HopPlan};

#[derive(Clone)]
pub struct Task {
    pub dataset: Dataset,
    pub config: Config,
    pub description: Description,
    /// The training nodes' subgraph, under `--inductive`.
    pub subgraph: Option<Graph>,
    /// The training graph's.
    pub(super) degrees: Degrees,
    /// Those of the training nodes alone, which are all that a batch can hold.
    pub(super) batch_degrees: Degrees,
    /// The whole graph's.
    pub largest_degree: usize,
    pub world: World,
    pub placement: Placement,
    /// Of the whole batch, over all ranks.
    pub batch_size: usize,
    pub steps_per_epoch: u32,
    pub total_steps: u32,
    pub objective: Objective,
    pub shape: StepShape,
    /// How evaluation runs the model.
    pub inference: ModelPlan,
}

impl Task {
    pub fn new(dataset: &Dataset, config: &Config) -> Result<Self> {
        Self::among(World::ALONE, dataset, config, None)
    }

    /// This rank's part of a task that all of them share.
    pub fn among(
        world: World,
        dataset: &Dataset,
        config: &Config,
        resumed: Option<&Checkpoint>,
    ) -> Result<Self> {
        config.check()?;
        let train = &dataset.split(config.split)?.train;
        ensure!(
            !train.is_empty(),
            "the data set has no training nodes; import it with labels, and with a split that has some"
        );
        let multi_label = dataset.labels.is_multi();
        let metric = config.metric.unwrap_or(dataset.default_metric());
        check_metric(metric, dataset.labels.are_quantities())?;
        ensure!(
            config.class_weights == ClassWeights::None || !dataset.labels.are_quantities(),
            Usage(
                "--class-weights needs classes, and this data set has quantities; drop the flag"
                    .to_owned()
            )
        );
        let recipe = dataset.provenance.recipe.clone();
        let numbers =
            recipe.as_ref().map_or(dataset.features.width, |recipe| recipe.encoding.numbers);
        let has_identities =
            recipe.as_ref().is_some_and(|recipe| recipe.encoding.identities.is_some());
        let ids = dataset.ids.as_ref().filter(|_| has_identities);
        let scaling = match resumed.and_then(|checkpoint| checkpoint.snapshot.kept_scaling.clone())
        {
            Some(scaling) => scaling,
            None if config.keep_scaling => initial_scaling(dataset, config)?,
            None => {
                let normalize = config
                    .normalize
                    .unwrap_or_else(|| suited_to(&dataset.features, numbers, train));
                Scaling::fit(normalize, &dataset.features, numbers, train)
            }
        };
        let normalize = scaling.kind();
        let description = Description {
            architecture: Architecture::new(
                config,
                dataset.features.width,
                dataset.class_names.len(),
            ),
            scaling,
            feature_names: dataset.feature_names.clone(),
            class_names: dataset.class_names.clone(),
            class_numbers: dataset.provenance.class_numbers.clone(),
            from_pyg: false,
            multi_label,
            directed: dataset.provenance.options.is_directed(),
            metric,
            split: config.split,
            training_nodes: Some(TrainingNodes::of(dataset, train)),
            units: Unit::fit(dataset, train)?,
            positive_class: positive_class(dataset, train, config.positive_class.as_deref())?,
            weighted: dataset.graph.weights.is_some(),
            recipe,
            node_ids: ids.map(|ids| {
                (0..dataset.graph.nodes()).map(|node| ids.get(node).into_owned()).collect()
            }),
        };

        let batch_size = config.batch_size.among(train.len());
        let steps_per_epoch = train.len().div_ceil(batch_size) as u32;
        let planned = u64::from(steps_per_epoch) * u64::from(config.epochs);
        let total_steps = config.max_steps.map_or(planned, |most| planned.min(most.into()));
        ensure!(
            total_steps < u32::MAX.into(),
            "{total_steps} steps are more than a run can count; lower --epochs or raise --batch-size"
        );

        let subgraph = config.inductive.then(|| subgraph(&dataset.graph, train));
        let training_graph = subgraph.as_ref().unwrap_or(&dataset.graph);
        let mut objective = Objective::matching(&description, dataset, &[])?;
        if config.class_weights == ClassWeights::Balanced {
            objective.balance(train);
        }
        let plain = description.architecture.plan();
        let task = Task {
            dataset: dataset.clone(),
            config: Config {
                metric: Some(metric),
                normalize: Some(normalize),
                input_dropout: Some(config.first_dropout()),
                ..config.clone()
            },
            description,
            degrees: Degrees::count(training_graph.degrees()),
            batch_degrees: Degrees::count(
                train.iter().map(|&node| training_graph.neighbors_of(node).len()),
            ),
            largest_degree: dataset.graph.degrees().max().unwrap_or(0),
            subgraph,
            world,
            placement: Placement::resident(1024),
            batch_size,
            steps_per_epoch,
            total_steps: total_steps as u32,
            objective,
            shape: StepShape::bare(plain.clone()),
            inference: plain,
        };
        task.placed(task.config.clone(), task.placement)
    }

    /// The same task under this placement. `config` may differ in its estimator and preaggregation.
    pub fn placed(&self, config: Config, placement: Placement) -> Result<Self> {
        let mut task = Task { config, placement, ..self.clone() };
        task.shape = StepShape::of(&task)?;
        let first = &task.shape.model.layers[0];
        let has_aggregates =
            first.is_preaggregated && !first.is_sparse() && task.shares_aggregates();
        let wanted =
            if has_aggregates { DenseAggregates::InFirstLayer } else { DenseAggregates::Nowhere };
        task.inference = inference_plan(task.architecture(), task.subject(), wanted);
        Ok(task)
    }

    /// The first layer of training, and that of evaluation.
    pub fn feature_readers(&self) -> [&LayerPlan; 2] {
        [&self.shape.model.layers[0], &self.inference.layers[0]]
    }

    /// Whether every step has the same batch and the same blocks, which are then built once.
    pub fn has_fixed_blocks(&self) -> bool {
        let keeps_all = |hop: &HopPlan| hop.rule.fanout() == Some(u32::MAX);
        self.steps_per_epoch == 1 && self.shape.hops.iter().all(keeps_all)
    }

    pub fn architecture(&self) -> &Architecture {
        &self.description.architecture
    }

    pub fn subject(&self) -> Subject<'_> {
        let Task { ref dataset, largest_degree, placement, .. } = *self;
        let scaling = &self.description.scaling;
        Subject {
            dataset,
            largest_degree,
            scaling,
            columns: None,
            placement,
            excerpt: None,
            thinning: Thinning::NONE,
        }
    }

    /// What evaluation runs on.
    pub fn evaluated_subject(&self) -> Subject<'_> {
        Subject { thinning: Thinning::of(&self.config), ..self.subject() }
    }

    /// Whether evaluation may take its first layer's aggregates from training.
    pub fn shares_aggregates(&self) -> bool {
        !self.config.inductive && self.config.eval_fanout.is_none()
    }

    pub fn split(&self) -> &Split {
        &self.dataset.splits[self.config.split]
    }

    pub fn training_graph(&self) -> &Graph {
        self.subgraph.as_ref().unwrap_or(&self.dataset.graph)
    }

    /// The training nodes in the order of this epoch, counted from 0.
    pub fn order(&self, epoch: u32) -> Vec<u32> {
        let mut order = self.split().train.to_vec();
        if !self.has_fixed_blocks() {
            order.shuffle(&mut Key::new(self.config.seed, Purpose::Shuffle, 0).at(epoch).stream());
        }
        order
    }

    pub fn beta(&self) -> Beta {
        let after_fifths = |fifths: u64| match self.config.beta_schedule {
            BetaSchedule::Constant => u32::MAX,
            BetaSchedule::Halve => {
                let epochs = (fifths * u64::from(self.config.epochs)).div_ceil(5);
                u32::try_from(epochs * u64::from(self.steps_per_epoch)).unwrap_or(u32::MAX)
            }
        };
        Beta { initial: self.config.beta as f32, halve_at: [2, 4].map(after_fifths) }
    }
}

pub fn check_metric(metric: Metric, has_quantities: bool) -> Result<(), Usage> {
    let remedy = match has_quantities {
        _ if metric.is_of_quantities() == has_quantities => return Ok(()),
        true => "classes, and these labels are quantities; use r2, mae or rmse",
        false => "quantities, and these labels are classes; import the data with --regression",
    };
    Err(Usage(format!("--metric {} scores {remedy}", spelling(metric))))
}

fn positive_class(dataset: &Dataset, train: &[u32], name: Option<&str>) -> Result<Option<usize>> {
    let rarer = rarer_class(dataset, train);
    let Some(name) = name else { return Ok(rarer) };
    let names = &dataset.class_names;
    ensure!(
        rarer.is_some(),
        Usage("--positive-class is for two classes, one a node; drop the flag".to_owned())
    );
    let class = crate::data::find_class(names, name);
    class.map(Some).with_context(|| {
        Usage(format!(
            "--positive-class {} is none of {}",
            quoted(name),
            listed(names.iter().map(quoted))
        ))
    })
}

/// The edges between these nodes. Every node keeps its id, so features and histories need no map.
fn subgraph(graph: &Graph, nodes: &[u32]) -> Graph {
    let mut kept = vec![false; graph.nodes()];
    nodes.iter().for_each(|&node| kept[node as usize] = true);
    let kept = &kept;
    let neighbors_of = |node: u32| {
        let listed = if kept[node as usize] { graph.neighbors_of(node) } else { &[] };
        listed.iter().filter(move |&&neighbor| kept[neighbor as usize])
    };
    let mut neighbors =
        Vec::with_capacity(nodes.iter().map(|&node| neighbors_of(node).count()).sum());
    let mut offsets = Vec::with_capacity(graph.nodes() + 1);
    offsets.push(0);
    for node in 0..graph.nodes() as u32 {
        neighbors.extend(neighbors_of(node));
        offsets.push(neighbors.len() as u64);
    }
    Graph { offsets: offsets.into(), neighbors: neighbors.into(), weights: None }
        .weighted_like(graph, |node| node)
}
