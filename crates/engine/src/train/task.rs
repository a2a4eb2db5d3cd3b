//! A data set and settings, checked against each other: all that follows from them on the host.

use std::sync::Arc;

use anyhow::{Result, ensure};
use rand::seq::SliceRandom;
use vrgnn_store::random::{Key, Purpose};
use vrgnn_store::wording::quoted;
use vrgnn_store::{Dataset, Labels, Links, Metric, Split};

use super::describe::{describe, keeps_scaling};
use super::wired::Wired;
use super::{Checkpoint, StepShape, initial};
use crate::backend::Beta;
use crate::cluster::World;
use crate::config::{BetaSchedule, ClassWeights, Config, InputDropout, Usage};
use crate::machine::Placement;
use crate::model::{
    Architecture, DenseAggregates, Description, Detail, Exam, InitialWeights, LayerPlan, ModelPlan,
    Objective, Outputs, Population, Scorer, Shelf, Sight, Subject, Survey, Thinning, Unseen,
    Wiring, inference_plan,
};
use crate::sampler::{Degrees, HopPlan};

#[derive(Clone)]
pub struct Task {
    pub dataset: Dataset,
    pub config: Config,
    pub description: Description,
    /// What a new run starts from, under `--init`.
    pub initial: Option<Arc<InitialWeights>>,
    /// The split, without the validation and test nodes that the `--init` model was trained on.
    pub unseen: Unseen,
    /// What the model sums in the whole graph.
    pub wiring: Wiring,
    /// That among the training nodes, under `--inductive`.
    pub inductive_wiring: Option<Wiring>,
    /// Those of the graph that it trains on.
    pub(super) degrees: Degrees,
    /// Those of the training nodes alone, which are all that a batch can hold.
    pub(super) batch_degrees: Degrees,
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
    /// What it shares with the other tasks of a search.
    pub shelf: Shelf,
}

impl Task {
    pub fn new(dataset: &Dataset, config: &Config) -> Result<Self> {
        Self::among(World::ALONE, dataset, config, None, Shelf::NONE)
    }

    /// A new run on the same data and split, which takes what this one has put on its shelf.
    pub fn varied(&self, world: World, config: &Config) -> Result<Self> {
        assert_eq!((config.split, config.inductive), (self.config.split, self.config.inductive));
        Self::among(world, &self.dataset, config, None, &self.shelf)
    }

    /// This rank's part of a task that all of them share. The features must be those of any model
    /// that the run starts from.
    pub fn among(
        world: World,
        dataset: &Dataset,
        config: &Config,
        resumed: Option<&Checkpoint>,
        shelf: &Shelf,
    ) -> Result<Self> {
        config.check()?;
        config.check_task(dataset.links.is_some())?;
        let examples = dataset.split_sizes(config.split)?[0];
        ensure!(examples > 0, nothing_to_train_on(dataset));
        // All nodes take part in links, and those of the first kind have the features to scale by.
        let every_node = || Vec::from_iter(0..dataset.predicted_nodes() as u32).into();
        let mut split = dataset.split(config.split)?.clone();
        split.train = dataset.links.as_ref().map_or(split.train, |_| every_node());
        let train = &split.train;
        ensure!(
            config.class_weights == ClassWeights::None || !dataset.labels.are_quantities(),
            Usage(
                "--class-weights needs classes, and this data set has quantities; drop the flag"
                    .to_owned()
            )
        );
        let initial = if resumed.is_some() { None } else { initial::read(config)? };
        let initial_model = initial.as_ref().and_then(|initial| initial.description.as_ref());
        ensure!(
            config.keep_scaling != Some(true) || initial_model.is_some() || resumed.is_some(),
            Usage("--keep-scaling needs --init with a model that vrgnn wrote".to_owned())
        );

        let population = population(dataset, train, config);
        let description = match resumed {
            Some(checkpoint) => checkpoint.description(dataset, config, population)?,
            None => describe(dataset, config, population, initial.as_ref(), shelf)?,
        };
        let unseen = match &description.training_nodes {
            Some(training_nodes) if dataset.links.is_none() => {
                training_nodes.unseen(dataset, &split)
            }
            _ => Unseen::whole(&split),
        };
        let settled = Config {
            metric: Some(description.metric),
            project: description.architecture.project.or(config.project),
            normalize: Some(description.scaling.kind()),
            input_dropout: InputDropout::Rate(input_dropout(config, population, shelf)?),
            keep_scaling: initial_model
                .map(|model| keeps_scaling(config, model))
                .or(config.keep_scaling),
            ..config.clone()
        };
        let settled = if dataset.links.is_some() { settled.with_link_settings() } else { settled };

        let batch_size = config.batch_size.among(examples);
        let steps_per_epoch = examples.div_ceil(batch_size) as u32;
        let planned = u64::from(steps_per_epoch) * u64::from(config.epochs);
        let total_steps = config.max_steps.map_or(planned, |most| planned.min(most.into()));
        ensure!(
            total_steps < u32::MAX.into(),
            "{total_steps} steps are more than a run can count; lower --epochs or raise --batch-size"
        );

        let architecture = &description.architecture;
        let Wired { wiring, inductive_wiring, degrees, batch_degrees } = shelf
            .take_or_make(architecture.wiring_settings(), || {
                Wired::new(architecture, dataset, train, config.inductive)
            })?;
        let mut objective = Objective::matching(&description, dataset, &[])?;
        if config.class_weights == ClassWeights::Balanced {
            objective.balance(train);
        }
        let plain = description.architecture.plan();
        let task = Task {
            dataset: dataset.clone(),
            config: settled,
            description,
            initial: initial.map(Arc::new),
            unseen,
            degrees,
            batch_degrees,
            wiring,
            inductive_wiring,
            world,
            placement: Placement::resident(1024),
            batch_size,
            steps_per_epoch,
            total_steps: total_steps as u32,
            objective,
            shape: StepShape::bare(plain.clone()),
            inference: plain,
            shelf: shelf.clone(),
        };
        let mut task = task.placed(task.config.clone(), task.placement)?;
        // A checkpoint that does not name the setting is older than it.
        let by_default = || resumed.is_none() && task.suits_lazy_adam();
        task.config.lazy_adam = Some(config.lazy_adam.unwrap_or_else(by_default));
        Ok(task)
    }

    /// The same task under this placement. `config` may differ in its estimator and preaggregation.
    pub fn placed(&self, config: Config, placement: Placement) -> Result<Self> {
        let mut task = Task { config, placement, ..self.clone() };
        task.shape = StepShape::of(&task)?;
        let wanted = match task.evaluates_on_aggregates() {
            true => DenseAggregates::InFirstLayer,
            false => DenseAggregates::Nowhere,
        };
        task.inference = inference_plan(task.architecture(), task.subject(), wanted);
        Ok(task)
    }

    /// Refuses data on which the score could not tell one model from another.
    pub fn check_scorable(&self) -> Result<()> {
        let Some(links) = self.objective.links() else { return self.check_labels() };
        let metric = self.description.metric;
        let Metric::Hits(places) = metric else { return Ok(()) };
        let pairs = links.pairs_of_part(1).count();
        ensure!(
            pairs == 0 || pairs >= places as usize,
            Usage(format!(
                "{metric} needs {places} pairs of validation links, and there are {pairs}; lower its number, or use --metric mrr"
            ))
        );
        Ok(())
    }

    /// Any model would score perfectly if all training nodes had the same answer.
    fn check_labels(&self) -> Result<()> {
        let dataset = &self.dataset;
        let train = &self.split().train;
        let sizes = dataset.class_sizes(train.iter().copied());
        let sameness = match dataset.labels {
            Labels::Single(_) => sizes.iter().position(|&size| size == train.len()).map(|class| {
                format!("every training node has the class {}", quoted(&dataset.class_names[class]))
            }),
            Labels::Multi(_) => {
                let positives: usize = sizes.iter().sum();
                [(0, "no"), (dataset.known_entries(train), "yes")]
                    .into_iter()
                    .find(|&(count, _)| count == positives)
                    .map(|(_, answer)| {
                        format!("every known label of the training nodes is a {answer}")
                    })
            }
            Labels::Quantities(_) => None,
        };
        let Some(sameness) = sameness else { return Ok(()) };
        anyhow::bail!(
            "{sameness}, so there is nothing to learn; check --label and the split, and if another \
             class was read as no label, import with --missing-label ''"
        )
    }

    /// Whether each node has many words, and no feature that matters on its own.
    pub fn has_only_words(&self) -> Result<bool> {
        has_only_words(population(&self.dataset, &self.split().train, &self.config), &self.shelf)
    }

    /// The validation score of a model that knows only how common each class is, or each quantity's
    /// mean, or how many links each target has.
    pub fn blind_score(&self) -> Option<f64> {
        if let Some(links) = self.objective.links() {
            return Exam::new(links, 1, self.description.metric, Detail::Scores).blind_score();
        }
        let Split { train, val, .. } = self.split();
        let sizes = self.dataset.class_sizes(train.iter().copied());
        let logit = |column: usize| match self.dataset.labels {
            Labels::Quantities(_) => 0.0,
            // Under a half, a label's answer is no.
            _ => sizes[column] as f32 / train.len() as f32 - 0.5,
        };
        let logits = Vec::from_iter((0..self.description.architecture.classes).map(logit));
        let mut scorer =
            Scorer::new(&self.objective, self.description.metric, Detail::Scores, &[val]);
        for node in val.chunks(1) {
            scorer.add(&Outputs { nodes: node, logits: &logits, embeddings: &[] });
        }
        scorer.finish()[0].score
    }

    /// The first layer of training, and that of evaluation.
    pub fn feature_readers(&self) -> [&LayerPlan; 2] {
        [&self.shape.model.layers[0], &self.inference.layers[0]]
    }

    /// How many nodes or links an epoch trains on.
    pub fn examples(&self) -> usize {
        self.dataset.links.as_ref().map_or(self.split().train.len(), |links| links.counts()[0])
    }

    /// How many of them each part has, without those that the `--init` model was trained on.
    pub fn part_sizes(&self) -> [usize; 3] {
        let of_nodes = self.split().parts().map(<[u32]>::len);
        let [_, val, test] = self.objective.links().map_or(of_nodes, Links::counts);
        [self.examples(), val, test]
    }

    /// Whether a step samples the next one's blocks beside its own arithmetic.
    pub(super) fn samples_ahead(&self) -> bool {
        self.steps_per_epoch > 1 && !self.has_fixed_blocks()
    }

    /// Whether every step has the same nodes and the same blocks, which are then built once.
    pub fn has_fixed_blocks(&self) -> bool {
        let keeps_all = |hop: &HopPlan| hop.rule.fanout() == Some(u32::MAX);
        let has_same_nodes = match self.link_plan() {
            Some(plan) => plan.bounds.has_every_node && !plan.hides,
            None => self.steps_per_epoch == 1,
        };
        has_same_nodes && self.shape.hops.iter().all(keeps_all)
    }

    pub fn architecture(&self) -> &Architecture {
        &self.description.architecture
    }

    pub fn subject(&self) -> Subject<'_> {
        let Task { ref dataset, ref wiring, placement, .. } = *self;
        let scaling = &self.description.scaling;
        Subject {
            dataset,
            wiring,
            scaling,
            columns: None,
            placement,
            excerpt: None,
            thinning: Thinning::NONE,
            shelf: &self.shelf,
        }
    }

    /// What evaluation runs on.
    pub fn evaluated_subject(&self) -> Subject<'_> {
        Subject { thinning: self.config.thinning(), ..self.subject() }
    }

    /// Whether evaluation may take its first layer's aggregates from training.
    pub fn shares_aggregates(&self) -> bool {
        !self.config.inductive && self.config.eval_fanout.is_none()
    }

    /// Whether it does.
    pub(super) fn evaluates_on_aggregates(&self) -> bool {
        let first = &self.shape.model.layers[0];
        first.is_preaggregated && !first.is_sparse() && self.shares_aggregates()
    }

    pub fn split(&self) -> &Split {
        &self.unseen.split
    }

    pub fn training_wiring(&self) -> &Wiring {
        self.inductive_wiring.as_ref().unwrap_or(&self.wiring)
    }

    /// The training nodes, or the ends of the training links, in the order of this epoch, counted from 0.
    pub fn order(&self, epoch: u32) -> Vec<u32> {
        let key = Key::new(self.config.seed, Purpose::Shuffle, 0).at(epoch);
        self.link_order(key).unwrap_or_else(|| {
            let mut order = self.split().train.to_vec();
            if !self.has_fixed_blocks() {
                order.shuffle(&mut key.stream());
            }
            order
        })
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

fn nothing_to_train_on(dataset: &Dataset) -> &'static str {
    match (&dataset.links, dataset.class_names.is_empty()) {
        (Some(_), _) => "the data set has no training links; import it with a split that has some",
        (None, true) => {
            "the data set has no labels; name their column with --label, or to predict links add --task links"
        }
        (None, false) => "the data set has no training nodes; import it with a split that has some",
    }
}

pub fn check_metric(metric: Metric, has_quantities: bool, is_of_links: bool) -> Result<(), Usage> {
    let remedy = match (is_of_links, metric.is_of_links()) {
        (true, true) => return Ok(()),
        (true, false) => "labels, and the task is links; use recall@K, ndcg@K, mrr or hits@K",
        (false, true) => "links, and the task is labels; import the data with --task links",
        _ if metric.is_of_quantities() == has_quantities => return Ok(()),
        _ if has_quantities => "classes, and these labels are quantities; use r2, mae or rmse",
        _ => "quantities, and these labels are classes; import the data with --regression",
    };
    Err(Usage(format!("--metric {metric} scores {remedy}")))
}

fn population<'a>(dataset: &'a Dataset, train: &'a [u32], config: &Config) -> Population<'a> {
    let sight = if config.inductive { Sight::TrainingNodes } else { Sight::AllNodes };
    Population::new(dataset, train, sight)
}

fn has_only_words(population: Population, shelf: &Shelf) -> Result<bool> {
    shelf.take_or_make("has only words", || Ok(Survey::of(population).is_redundant()))
}

/// Dropping a column that matters on its own would hide the answer from a share of the nodes.
fn input_dropout(config: &Config, population: Population, shelf: &Shelf) -> Result<f64> {
    // Features that are summed once cannot be dropped before that.
    let can_drop = !(config.preaggregate && config.drops_first());
    Ok(match config.input_dropout {
        InputDropout::Auto if !(can_drop && has_only_words(population, shelf)?) => 0.0,
        _ => config.first_dropout(),
    })
}
