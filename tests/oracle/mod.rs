//! A training step in plain float64, written from the definitions and sharing no arithmetic with
//! the product. It draws its own batches, blocks and dropout masks from the same keys.
//!
//! Every estimator has the form `z = L(h) + offset`, where L is linear and the offset carries no
//! gradient. Holding the offsets fixed makes the loss a function that finite differences can check.
//! A GAT has no offsets, and holds its histories fixed instead.

pub mod attention;
pub mod draws;
pub mod estimator;
pub mod functions;
pub mod graph;
pub mod light;
pub mod links;
pub mod model;
pub mod norm;
pub mod projection;
pub mod relations;
pub mod rounding;
pub mod softmax;

use std::collections::BTreeMap;

use rand::seq::SliceRandom;
use vrgnn::config::{
    BatchSize, BetaSchedule, ClassWeights, Config, EstimatorKind, ModelKind, Normalize,
};
use vrgnn::data::{Dataset, Labels};
use vrgnn::random::{Key, Purpose};

use attention::Remembered;
use estimator::{Memory, Ring};
use functions::{Row, mean_loss, widen};
use graph::{Block, Propagation, Rows};
use light::{mean_of_powers, mean_of_powers_backward};
use links::LinkTask;
use model::{Mode, Model, Parameters, Pass};
use relations::{part_of, propagations, side_by_side, with_shared_sources};

pub struct Oracle {
    config: Config,
    labels: Labels,
    links: Option<LinkTask>,
    class_weights: Option<Row>,
    train: Vec<u32>,
    features: Rows,
    pub model: Model,
    /// By relation.
    whole_graphs: Vec<Propagation>,
    training_graphs: Vec<Propagation>,
    /// By layer and relation.
    memories: Vec<Vec<Memory>>,
    previous_weights: Option<Parameters>,
    step: u32,
}

/// A step with all that carries no gradient held fixed.
pub struct Frozen {
    step: u32,
    pub batch: Vec<u32>,
    /// By layer and relation.
    blocks: Vec<Vec<Block>>,
    carried: Vec<Carried>,
    /// What the step leaves in the running figures of its batch norms.
    pub running_figures: Parameters,
}

/// What an estimator brings to one layer of a step.
enum Carried {
    /// By relation.
    Offsets(Vec<Rows>),
    History(Option<Remembered>),
}

impl Carried {
    fn remembered(&self) -> Option<&Remembered> {
        let Carried::History(remembered) = self else { return None };
        remembered.as_ref()
    }
}

impl Oracle {
    pub fn new(dataset: &Dataset, config: &Config) -> Self {
        let train = dataset.splits[config.split].train.to_vec();
        let features = scaled_features(dataset, config, &train);
        let classes =
            if dataset.links.is_some() { config.hidden } else { dataset.class_names.len() };
        let in_training = |node| !config.inductive || train.contains(&node);
        let training_graphs = propagations(dataset, config, in_training);
        let model = Model::new(config, dataset.features.width, classes, &training_graphs);
        let memory = |layer: usize| match config.estimator {
            _ if config.model == ModelKind::Mlp => Memory::None,
            _ if layer == 0 && config.preaggregate => Memory::None,
            EstimatorKind::Plain => Memory::None,
            EstimatorKind::Cv | EstimatorKind::Cvd if layer == 0 && config.project.is_none() => {
                Memory::History { rows: features.clone(), is_fixed: true }
            }
            EstimatorKind::Cv | EstimatorKind::Cvd => {
                let width = config.project.filter(|_| layer == 0).unwrap_or(config.hidden);
                let rows = features.keys().map(|&v| (v, vec![0.0; width])).collect();
                Memory::History { rows, is_fixed: false }
            }
            EstimatorKind::Sco => Memory::Ring(Ring::new(None, config.debias)),
            EstimatorKind::Spsc | EstimatorKind::Scsc => {
                Memory::Ring(Ring::new(Some(config.chunks), config.debias))
            }
        };
        let of_layer = |layer: usize| training_graphs.iter().map(|_| memory(layer)).collect();
        let balanced = config.class_weights == ClassWeights::Balanced;
        Oracle {
            config: config.clone(),
            links: LinkTask::of(dataset, config),
            labels: standardised(&dataset.labels, classes, &train),
            class_weights: balanced.then(|| balanced_weights(&dataset.labels, classes, &train)),
            memories: (0..config.layers).map(of_layer).collect(),
            whole_graphs: propagations(dataset, config, |_| true),
            training_graphs,
            train,
            features,
            model,
            previous_weights: None,
            step: 0,
        }
    }

    fn examples(&self) -> usize {
        self.links.as_ref().map_or(self.train.len(), LinkTask::len)
    }

    fn batch_size(&self) -> usize {
        match self.config.batch_size {
            BatchSize::Nodes(size) => size,
            BatchSize::All => self.examples(),
        }
    }

    pub fn steps_per_epoch(&self) -> u32 {
        self.examples().div_ceil(self.batch_size()) as u32
    }

    fn batch(&self) -> Vec<u32> {
        if let Some(links) = &self.links {
            return links.nodes(self.step);
        }
        let (epoch, index) =
            (self.step / self.steps_per_epoch(), self.step % self.steps_per_epoch());
        let mut order = self.train.clone();
        order.shuffle(&mut Key::new(self.config.seed, Purpose::Shuffle, 0).at(epoch).stream());
        order.chunks(self.batch_size()).nth(index as usize).unwrap().to_vec()
    }

    fn beta(&self) -> f64 {
        let (done, epochs) = (self.step / self.steps_per_epoch(), self.config.epochs);
        match self.config.beta_schedule {
            BetaSchedule::Halve if 5 * done >= 4 * epochs => self.config.beta / 4.0,
            BetaSchedule::Halve if 5 * done >= 2 * epochs => self.config.beta / 2.0,
            _ => self.config.beta,
        }
    }

    /// By layer and relation, drawn from the batch downward.
    fn blocks(&self, batch: &[u32]) -> Vec<Vec<Block>> {
        let graphs = &self.training_graphs;
        let mut blocks = vec![];
        let mut destinations = batch.to_vec();
        for hop in 0..self.config.layers {
            let is_exact = self.config.preaggregate && hop + 1 == self.config.layers;
            let draw = |graph: &Propagation| match is_exact {
                true => graph.exact_block(&destinations),
                false => graph.sample_among(graphs, &self.config, (self.step, hop), &destinations),
            };
            let mut drawn = with_shared_sources(&destinations, graphs.iter().map(draw).collect());
            if let Some(links) = &self.links {
                drawn.iter_mut().for_each(|block| links.hide(self.step, block));
            }
            destinations = drawn[0].sources.clone();
            blocks.insert(0, drawn);
        }
        blocks
    }

    /// Takes the next step's forward pass, which updates the estimators.
    pub fn advance(&mut self, weights: &Parameters) -> Frozen {
        let (step, beta, batch) = (self.step, self.beta(), self.batch());
        let blocks = self.blocks(&batch);
        let (graphs, kind) = (&self.training_graphs, self.config.estimator);
        let previous_weights = self.previous_weights.as_ref().unwrap_or(weights);
        let mode = Mode::Training { step };
        // `second` is CVD's pass without dropout, or SCSC's with the previous weights.
        let second_mode = if kind == EstimatorKind::Scsc { mode } else { Mode::WithoutDropout };
        let second_weights = if kind == EstimatorKind::Scsc { previous_weights } else { weights };
        let features = self.features_of(&blocks[0][0].sources);
        let mut h = self.model.project(weights, mode, features.clone());
        let mut second = self.model.project(second_weights, second_mode, features);
        let mut all_carried = vec![];
        let mut running_figures = Parameters::new();
        for (layer, blocks) in
            blocks.iter().enumerate().filter(|_| self.config.model != ModelKind::Light)
        {
            h = self.model.drop_sources(layer, mode, h);
            second = self.model.drop_sources(layer, second_mode, second);
            let memories = &mut self.memories[layer];
            let carried = if self.config.model == ModelKind::Gat {
                Carried::History(memories[0].recall(&graphs[0], &blocks[0], &h))
            } else {
                let estimates =
                    memories.iter_mut().zip(graphs).zip(blocks).map(|((memory, graph), block)| {
                        let estimate =
                            memory.estimate(kind, graph, block, (&h, &second), (step, beta));
                        (estimate.offset, estimate.second)
                    });
                let (offsets, seconds): (Vec<_>, Vec<_>) = estimates.unzip();
                let z = side_by_side(seconds.into_iter().flatten());
                second = match z.is_empty() {
                    true => z,
                    false => {
                        self.model.forward(second_weights, layer, &second, &z, second_mode).output
                    }
                };
                Carried::Offsets(offsets)
            };
            let z = self.mix(weights, layer, blocks, &h, &carried);
            let pass = self.model.forward(weights, layer, &h, &z, mode);
            running_figures.extend(self.model.running_figures_after(weights, &pass));
            h = pass.output;
            all_carried.push(carried);
        }
        self.previous_weights = Some(weights.clone());
        self.step += 1;
        Frozen { step, batch, blocks, carried: all_carried, running_figures }
    }

    /// A training layer's z, with the relations side by side.
    fn mix(
        &self,
        weights: &Parameters,
        layer: usize,
        blocks: &[Block],
        h: &Rows,
        carried: &Carried,
    ) -> Rows {
        let root = self.config.estimator == EstimatorKind::Cvd;
        match carried {
            Carried::Offsets(offsets) => {
                let relations = self.training_graphs.iter().zip(blocks).zip(offsets);
                side_by_side(
                    relations.map(|((graph, block), offset)| {
                        graph.aggregate(block, root, h, Some(offset))
                    }),
                )
            }
            Carried::History(remembered) => self.model.attention(layer).unwrap().forward(
                weights,
                &blocks[0],
                h,
                remembered.as_ref(),
            ),
        }
    }

    fn features_of(&self, nodes: &[u32]) -> Rows {
        nodes.iter().map(|&node| (node, self.features[&node].clone())).collect()
    }

    pub fn loss_and_gradients(&self, frozen: &Frozen, weights: &Parameters) -> (f64, Parameters) {
        let graphs = &self.training_graphs;
        let root = self.config.estimator == EstimatorKind::Cvd;
        let mode = Mode::Training { step: frozen.step };
        let features = self.features_of(&frozen.blocks[0][0].sources);
        let mut h = self.model.project(weights, mode, features.clone());
        let mut passes: Vec<Pass> = vec![];
        let mut inputs = vec![];
        let rounding = self.model.rounding;
        for (layer, (blocks, carried)) in frozen.blocks.iter().zip(&frozen.carried).enumerate() {
            h = rounding.stored(self.model.drop_sources(layer, mode, h));
            let z = self.mix(weights, layer, blocks, &h, carried);
            passes.push(self.model.forward(weights, layer, &h, &z, mode));
            inputs.push(std::mem::replace(&mut h, passes[layer].output.clone()));
        }
        let is_light = self.config.model == ModelKind::Light;
        let plain_blocks = Vec::from_iter(frozen.blocks.iter().map(|blocks| &blocks[0]));
        if is_light {
            h = mean_of_powers(&graphs[0], &plain_blocks, &h);
        }
        let (loss, mut gradient) = match &self.links {
            Some(links) => links.loss(frozen.step, &h),
            None => self.loss(&h, &frozen.batch, self.class_weights.as_deref()),
        };
        if is_light {
            gradient = mean_of_powers_backward(&graphs[0], &plain_blocks, &gradient);
        }
        let mut gradients = self.model.zeros();
        for (layer, (pass, blocks)) in passes.iter().zip(&frozen.blocks).enumerate().rev() {
            let (of_own, of_z) = self.model.backward(weights, pass, gradient, &mut gradients);
            let read = (&blocks[0], &inputs[layer], frozen.carried[layer].remembered());
            let of_dropped = match self.model.attention(layer) {
                Some(attention) => attention.backward(weights, read, &of_z, &mut gradients),
                None => (0..graphs.len()).fold(of_own, |sum, relation| {
                    let of_part = part_of(&of_z, relation, graphs.len());
                    graphs[relation].aggregate_backward(&blocks[relation], root, &of_part, sum)
                }),
            };
            gradient = self.model.drop_sources(layer, mode, of_dropped);
        }
        self.model.project_backward(mode, &features, gradient, &mut gradients);
        (loss, gradients)
    }

    /// The loss of some nodes, and its gradient.
    pub fn loss(&self, logits: &Rows, nodes: &[u32], class_weights: Option<&[f64]>) -> (f64, Rows) {
        let rows: Vec<Row> = nodes.iter().map(|node| logits[node].clone()).collect();
        let (loss, gradient) = mean_loss(&rows, nodes, &self.labels, class_weights, None);
        (loss, nodes.iter().copied().zip(gradient).collect())
    }

    /// Every node's logits and embedding: the whole graph, all neighbours, no dropout.
    pub fn infer(&self, weights: &Parameters) -> (Rows, Rows) {
        let nodes = Vec::from_iter(self.features.keys().copied());
        let graphs = &self.whole_graphs;
        let blocks = Vec::from_iter(graphs.iter().map(|graph| graph.exact_block(&nodes)));
        let mut h = self.model.project(weights, Mode::Evaluation, self.features.clone());
        if self.config.model == ModelKind::Light {
            let outputs = mean_of_powers(&graphs[0], &vec![&blocks[0]; self.config.layers], &h);
            return (outputs.clone(), outputs);
        }
        let mut embeddings = Rows::new();
        for layer in 0..self.config.layers {
            let attention = self.model.attention(layer);
            let sum = |(graph, block): (&Propagation, _)| graph.aggregate(block, false, &h, None);
            let z = match &attention {
                Some(attention) => attention.forward(weights, &blocks[0], &h, None),
                None => side_by_side(graphs.iter().zip(&blocks).map(sum)),
            };
            let pass = self.model.forward(weights, layer, &h, &z, Mode::Evaluation);
            let ends_in_relations =
                graphs.len() > 1 && !self.config.head && self.config.dense_layers == 1;
            let is_averaged = attention.is_some_and(|attention| attention.is_averaged);
            embeddings = if is_averaged || ends_in_relations { h } else { pass.last_inputs() };
            h = pass.output;
        }
        (h, embeddings)
    }
}

fn scaled_features(dataset: &Dataset, config: &Config, train: &[u32]) -> Rows {
    let nodes = 0..dataset.graph.nodes() as u32;
    let mut rows: Rows = nodes.map(|node| (node, widen(&dataset.features.row(node)))).collect();
    let or_one = |divisor: f64| if divisor == 0.0 { 1.0 } else { divisor };
    match config.normalize.unwrap() {
        Normalize::None => {}
        Normalize::Quantile | Normalize::ByColumn => {
            unreachable!("tests/pytorch/tables.py follows these scalings")
        }
        Normalize::Row => rows.values_mut().for_each(|row| {
            let sum = or_one(row.iter().map(|x| x.abs()).sum());
            row.iter_mut().for_each(|x| *x /= sum);
        }),
        Normalize::Standardize => (0..dataset.features.width).for_each(|j| {
            let mut column: Row = train.iter().map(|node| rows[node][j]).collect();
            let is_flag = rows.values().all(|row| row[j] == 0.0 || row[j] == 1.0);
            if !is_flag && column.iter().all(|&x| x == column[0]) {
                if config.inductive {
                    return rows.values_mut().for_each(|row| row[j] = 0.0);
                }
                column = rows.values().map(|row| row[j]).collect();
            }
            let mean = column.iter().sum::<f64>() / column.len() as f64;
            let squares: f64 = column.iter().map(|x| (x - mean).powi(2)).sum();
            let deviation = or_one((squares / column.len() as f64).sqrt());
            rows.values_mut().for_each(|row| row[j] = (row[j] - mean) / deviation);
        }),
    }
    rows
}

fn standardised(labels: &Labels, width: usize, train: &[u32]) -> Labels {
    let Labels::Quantities(targets) = labels else { return labels.clone() };
    let mut targets = targets.to_vec();
    for j in 0..width {
        let column = train.iter().map(|&u| f64::from(targets[u as usize * width + j]));
        let known: Row = column.filter(|y| !y.is_nan()).collect();
        let mean = known.iter().sum::<f64>() / known.len() as f64;
        let variance = known.iter().map(|y| (y - mean).powi(2)).sum::<f64>() / known.len() as f64;
        targets[j..]
            .iter_mut()
            .step_by(width)
            .for_each(|y| *y = ((f64::from(*y) - mean) / variance.sqrt()) as f32);
    }
    Labels::Quantities(targets.into())
}

/// scikit-learn's balanced weights, taken column by column for a multi-label task.
fn balanced_weights(labels: &Labels, classes: usize, train: &[u32]) -> Row {
    let balance = |outcomes: usize, labels: Vec<i32>| {
        let mut counts = BTreeMap::new();
        labels
            .iter()
            .filter(|&&label| label >= 0)
            .for_each(|&l| *counts.entry(l).or_insert(0.0) += 1.0);
        let share = counts.values().sum::<f64>() / counts.len() as f64;
        (0..outcomes as i32).map(move |label| counts.get(&label).map_or(1.0, |count| share / count))
    };
    let nodes = train.iter().map(|&node| node as usize);
    match labels {
        Labels::Quantities(_) => unreachable!("quantities have no classes"),
        Labels::Single(labels) => balance(classes, nodes.map(|u| labels[u]).collect()).collect(),
        Labels::Multi(labels) => {
            let column = |j| nodes.clone().map(|u| labels[u * classes + j] as i32).collect();
            (0..classes).flat_map(|j| balance(2, column(j))).collect()
        }
    }
}
