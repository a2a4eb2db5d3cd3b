//! The forward and backward passes of a step, over its blocks.

use anyhow::Result;

use super::Task;
use crate::backend::*;
use crate::config::{Config, EstimatorKind};
use crate::estimator::{Estimator, Role, Site};
use crate::model::{
    BackwardPass, Input, Layer, Neighborhood, Pass, Products, RunningFigures, ScaledFeatures,
    Sources, Summands, layers,
};
use crate::sampler::Draw;

/// What a step's passes read.
pub struct Batch<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    /// What the first layer reads.
    pub features: Input<'a, M>,
    pub draw: &'a Draw<M>,
    /// Whether its blocks are those of the pass before.
    pub repeats_blocks: bool,
    pub clock: &'a Clock<M>,
}

pub struct Network<M: Backend> {
    /// By hop. A layer past the last is the first layer, and is not sampled.
    estimators: Vec<Estimator<M>>,
    layers: Vec<Layer<M>>,
    /// Empty unless the estimator has a companion pass.
    companion: Vec<Layer<M>>,
    products: Products<M>,
}

impl<M: Backend> Network<M> {
    pub fn new(memory: &mut M, task: &Task) -> Result<Self> {
        let shape = &task.shape;
        memory.account_to(Part::Estimator);
        let mut estimators = Vec::new();
        for (hop, (index, layer)) in
            shape.hops.iter().zip(shape.model.layers.iter().enumerate().rev())
        {
            let config =
                Config { estimator: shape.estimator(&task.config, index), ..task.config.clone() };
            let home = task.placement.histories;
            estimators.push(Estimator::new(
                memory,
                home,
                &config,
                task.beta(),
                task.training_wiring(),
                hop,
                layer.source_width(),
            )?);
        }

        memory.account_to(Part::Activations);
        let capacity = |layer: usize| shape.capacities[layer];
        let mut companion = Vec::new();
        if shape.has_companion(&task.config) {
            let mut model = shape.model.clone();
            if task.config.estimator == EstimatorKind::Cvd {
                model.steps_mut().for_each(|step| step.dropout = None);
            }
            companion = layers(memory, &model, capacity, Pass::Companion)?;
        }
        Ok(Network {
            estimators,
            layers: layers(memory, &shape.model, capacity, Pass::Training)?,
            companion,
            products: Products::new(memory, &shape.model, capacity)?,
        })
    }

    /// A control variate's history of the first layer is the features, undropped, for good.
    pub fn load(&mut self, memory: &mut M, task: &Task) -> Result<()> {
        let first = self.estimators.get_mut(self.layers.len() - 1);
        match first.and_then(Estimator::freeze_history) {
            Some(history) => {
                ScaledFeatures::of(task.subject()).load(memory, history, |row| row as u32)
            }
            None => Ok(()),
        }
    }

    pub fn logits_and_gradient(&mut self) -> (&Matrix<M>, &mut Matrix<M>) {
        self.layers.last_mut().expect("a model has a layer").output_mut().logits_and_gradient()
    }

    /// The latest pass's output of each layer.
    pub fn outputs(&self) -> impl Iterator<Item = &Matrix<M>> {
        self.layers.iter().map(|layer| layer.output())
    }

    pub fn running_figures(&mut self) -> impl Iterator<Item = RunningFigures<'_, M>> {
        self.layers.iter_mut().flat_map(|layer| layer.running_figures())
    }

    /// What carries over from one step to the next, on this rank alone.
    pub fn state(&mut self, graph_lists: usize) -> Vec<Named<'_, M>> {
        let mut state = Vec::new();
        for (hop, estimator) in self.estimators.iter_mut().enumerate() {
            state.extend(estimator.state(&format!("hops.{hop}"), graph_lists));
        }
        for figures in self.layers.iter_mut().flat_map(|layer| layer.running_figures()) {
            let name = format!("{}.norm.running", figures.step_name);
            state.push(Named::vector(name, figures.stored.len(), AnyBuffer::F32(figures.buffer)));
        }
        state
    }
}

impl<'a, M: Backend> Batch<'a, M> {
    /// `None` if this hop is not sampled.
    fn site(&self, hop: usize, layer: &Layer<M>) -> Option<Site<'a, M>> {
        let Draw { frontier, samples, .. } = self.draw;
        Some(Site {
            sample: samples.get(hop)?,
            own_row: layer.plan().own_row()?,
            graph: self.graph,
            destinations: frontier.rows(hop),
            sources: frontier.rows(hop + 1),
            position: &frontier.position,
            clock: self.clock,
        })
    }

    /// The rows that a layer is given, after the layers before it.
    fn input<'b>(&'b self, before: &'b [Layer<M>]) -> Input<'b, M> {
        before.last().map_or(self.features, |layer| Input::by_row(layer.output()))
    }
}

/// `companion` is `None` for the companion pass itself.
fn forward_pass<B: Backend>(
    backend: &mut B,
    batch: &Batch<B>,
    weights: &Weights<B>,
    estimators: &mut [Estimator<B>],
    layers: &mut [Layer<B>],
    products: &mut Products<B>,
    companion: Option<&[Layer<B>]>,
) {
    let clock = Some(batch.clock);
    for index in 0..layers.len() {
        let hop = layers.len() - 1 - index;
        backend.attribute_to(Some(hop));
        let (before, after) = layers.split_at_mut(index);
        let layer = &mut after[0];
        let input = batch.input(before);
        layer.load_weights(backend, weights);
        let neighborhood = match batch.site(hop, layer).zip(estimators.get_mut(hop)) {
            Some((site, estimator)) => {
                let recall = estimator.recall(&site);
                let are_unchanged = index == 0 && batch.repeats_blocks;
                layer.prepare(
                    backend,
                    Sources { rows: site.sources, input, weights, clock, recall, are_unchanged },
                    products,
                );
                let role = companion.map_or(Role::Companion, |twins| {
                    let twin = twins.get(index).filter(|_| !matches!(estimator, Estimator::Plain));
                    Role::Main(
                        twin.map(|twin| {
                            twin.prepared(batch.input(&twins[..index]), products).dense()
                        }),
                    )
                });
                Neighborhood::sampled(site, estimator, role)
            }
            None => Neighborhood::exact(
                batch.graph,
                batch.draw.frontier.rows(hop),
                None,
                Neighbors::All,
            ),
        };
        layer.forward(backend, neighborhood, Summands::Fresh(input, products), weights, clock);
    }
    backend.attribute_to(None);
}

impl<B: Backend> Network<B> {
    /// The companion pass, if there is one, uses `companion_weights`.
    pub fn forward(
        &mut self,
        backend: &mut B,
        batch: &Batch<B>,
        weights: &Weights<B>,
        companion_weights: &Weights<B>,
    ) {
        let Network { estimators, layers, companion, products } = self;
        forward_pass(backend, batch, companion_weights, estimators, companion, products, None);
        forward_pass(backend, batch, weights, estimators, layers, products, Some(companion));
    }

    /// From the logits' gradient to every parameter's. The features need none.
    pub fn backward(&mut self, backend: &mut B, batch: &Batch<B>, pass: &mut BackwardPass<B>) {
        for (hop, index) in (0..self.layers.len()).rev().enumerate() {
            backend.attribute_to(Some(hop));
            let (before, after) = self.layers.split_at_mut(index);
            let block = batch.site(hop, &after[0]).zip(self.estimators.get(hop));
            let previous = before.last_mut().map(|layer| layer.output_mut());
            after[0].backward(
                backend,
                batch.draw.frontier.rows(hop),
                block,
                previous,
                &mut self.products,
                pass,
            );
        }
        backend.attribute_to(None);
    }
}
