//! A data set and settings, checked against each other: all that follows from them on the host.

use anyhow::{Result, ensure};
use rand::seq::SliceRandom;

use super::Checkpoint;
use super::normalize::{initial_scaling, suited_to};
use crate::backend::{Beta, Home};
use crate::cluster::World;
use crate::config::{BetaSchedule, ClassWeights, Config, EstimatorKind, SamplerKind};
use crate::data::{Dataset, Graph, Labels, Split};
use crate::machine::Placement;
use crate::model::{Architecture, Description, Scaling, Subject, TrainingNodes};
use crate::random::{Key, Purpose};
use crate::sampler::{Degrees, HopCapacity, HopPlan, MOST_SCORED_ROWS, Rule};

/// Where the first layer's aggregate comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FirstLayer {
    Sampled,
    /// Summed over every edge in each step.
    Exact,
    Preaggregated,
}

#[derive(Clone)]
pub struct Task {
    pub dataset: Dataset,
    pub config: Config,
    pub description: Description,
    /// The training nodes' subgraph, under `--inductive`.
    pub subgraph: Option<Graph>,
    /// The training graph's.
    degrees: Degrees,
    /// Those of the training nodes alone, which are all that a batch can hold.
    batch_degrees: Degrees,
    /// The whole graph's.
    pub largest_degree: usize,
    pub world: World,
    pub placement: Placement,
    /// Of the whole batch, over all ranks.
    pub batch_size: usize,
    pub steps_per_epoch: u32,
    pub total_steps: u32,
    pub first_layer: FirstLayer,
    /// From the batch outward: hop h feeds layer `layers − 1 − h`. An exact first layer has a hop
    /// only if its features are staged.
    pub hops: Vec<HopPlan>,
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
        let train = &dataset.split(config.split)?.train;
        ensure!(
            !train.is_empty(),
            "the data set has no training nodes; import it with labels, and with a split that has some"
        );
        let multi_label = dataset.labels.is_multi();
        let metric = config.metric.unwrap_or(dataset.default_metric());
        let scaling = match resumed.and_then(|checkpoint| checkpoint.snapshot.kept_scaling.clone())
        {
            Some(scaling) => scaling,
            None if config.keep_scaling => initial_scaling(dataset, config)?,
            None => {
                let normalize =
                    config.normalize.unwrap_or_else(|| suited_to(&dataset.features, train));
                Scaling::fit(normalize, &dataset.features, train)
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
            multi_label,
            directed: dataset.provenance.options.is_directed(),
            metric,
            split: config.split,
            training_nodes: Some(TrainingNodes::of(dataset, train)),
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
            first_layer: FirstLayer::Sampled,
            hops: Vec::new(),
        };
        task.placed(task.config.clone(), task.placement)
    }

    /// The same task under this placement. `config` may differ in its estimator and preaggregation.
    pub fn placed(&self, config: Config, placement: Placement) -> Result<Self> {
        let is_exact = config.estimator.is_control_variate()
            || (config.sampler, config.estimator) == (SamplerKind::Full, EstimatorKind::Plain);
        let first_layer = match (config.preaggregate, is_exact) {
            (true, _) => FirstLayer::Preaggregated,
            (false, true) => FirstLayer::Exact,
            (false, false) => FirstLayer::Sampled,
        };
        let mut task = Task { config, placement, first_layer, ..self.clone() };
        task.hops = task.plan_hops()?;
        Ok(task)
    }

    fn plan_hops(&self) -> Result<Vec<HopPlan>> {
        let (config, degrees) = (&self.config, &self.degrees);
        let nodes =
            if config.inductive { self.split().train.len() } else { self.dataset.graph.nodes() };
        let mut rows = self.largest_share();
        let mut ring_rows = rows;
        let mut hops = Vec::new();
        // Rows that are staged or gathered are those of the frontier, which must then list them.
        let staged = self.placement.features == Home::Staged;
        let collected = staged || self.placement.cached_rows.is_some();
        let is_exact = self.first_layer == FirstLayer::Exact;
        let first_has_hop = self.first_layer == FirstLayer::Sampled || (is_exact && staged);
        for hop in 0..config.layers - usize::from(!first_has_hop) {
            let is_first = hop + 1 == config.layers;
            let sampler = if is_first && is_exact { SamplerKind::Full } else { config.sampler };
            let rule = match sampler {
                SamplerKind::Full => Rule::Neighbor { fanout: u32::MAX },
                SamplerKind::Neighbor => Rule::Neighbor { fanout: config.fanout.at(hop) },
                SamplerKind::Ladies | SamplerKind::Fastgcn => {
                    Rule::Layer { size: config.layer_size }
                }
            };
            ensure!(
                sampler != SamplerKind::Ladies || rows <= MOST_SCORED_ROWS,
                "a layer could have {rows} nodes, and ladies takes at most {MOST_SCORED_ROWS}; lower --batch-size or --layer-size"
            );
            let row_degrees = if hop == 0 { &self.batch_degrees } else { degrees };
            let capacity = HopCapacity::new(row_degrees, nodes, rows, rule);
            let by_node = is_first && !collected && matches!(rule, Rule::Neighbor { .. });
            hops.push(HopPlan { rule, capacity, ring_rows, by_node, transposed: !is_first });
            rows = capacity.sources;
            ring_rows = HopCapacity::new(degrees, nodes, ring_rows, rule).sources;
        }
        Ok(hops)
    }

    pub fn architecture(&self) -> &Architecture {
        &self.description.architecture
    }

    pub fn subject(&self) -> Subject<'_> {
        let Task { ref dataset, largest_degree, placement, .. } = *self;
        let scaling = &self.description.scaling;
        Subject { dataset, largest_degree, scaling, columns: None, placement, excerpt: None }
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
        order.shuffle(&mut Key::new(self.config.seed, Purpose::Shuffle, 0).at(epoch).stream());
        order
    }

    /// The key and rate of the dropout before this dense step, counted through the whole model.
    pub fn dropout(&self, step: usize) -> Option<(Key, f32)> {
        let rate = if step == 0 { self.config.first_dropout() } else { self.config.dropout } as f32;
        (rate > 0.0).then(|| (Key::new(self.config.seed, Purpose::Dropout, step), rate))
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

    /// As [`crate::backend::Loss::class_weights`]. Each class, or each outcome of a multi-label
    /// column, gets the same total weight over the training nodes.
    pub fn class_weights(&self) -> Option<Vec<f32>> {
        if self.config.class_weights == ClassWeights::None {
            return None;
        }
        let (classes, train) =
            (self.dataset.class_names.len(), self.split().train.iter().map(|&node| node as usize));
        let (mut counts, group) =
            (vec![0u32; classes], if self.description.multi_label { 2 } else { classes });
        match &self.dataset.labels {
            Labels::Single(labels) => train.for_each(|node| counts[labels[node] as usize] += 1),
            Labels::Multi(labels) => {
                counts.resize(2 * classes, 0);
                let entries =
                    train.flat_map(|node| labels[node * classes..][..classes].iter().enumerate());
                entries
                    .filter(|(_, label)| **label >= 0)
                    .for_each(|(class, &label)| counts[2 * class + label as usize] += 1);
            }
        }
        let balance = |counts: &[u32]| {
            let (total, present) =
                (counts.iter().sum::<u32>(), counts.iter().filter(|&&count| count > 0).count());
            let weight = |&count: &u32| {
                if count == 0 { 1.0 } else { total as f32 / (present as f32 * count as f32) }
            };
            counts.iter().map(weight).collect::<Vec<_>>()
        };
        Some(counts.chunks(group).flat_map(balance).collect())
    }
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
    Graph { offsets: offsets.into(), neighbors: neighbors.into() }
}
