//! The forward and backward passes of a step, over its blocks.

use anyhow::Result;

use super::sources::Sources;
use super::{FirstLayer, Task};
use crate::backend::*;
use crate::config::EstimatorKind;
use crate::estimator::{Estimator, Role, Site};
use crate::model::{Inputs, Layer, Pass, copy_preaggregated, layers};
use crate::sampler::Draw;

/// What a step's passes read.
pub struct Batch<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub sources: &'a Sources<M>,
    pub inputs: &'a Inputs<M>,
    pub draw: &'a Draw<M>,
    pub clock: &'a Clock<M>,
}

/// How each layer gets its aggregate.
pub struct Feeds<M: Memory> {
    own_row: OwnRow,
    /// By hop. A layer past the last is the first layer, and is not sampled.
    pub estimators: Vec<Estimator<M>>,
}

pub struct Network<M: Memory> {
    pub feeds: Feeds<M>,
    layers: Vec<Layer<M>>,
    /// Empty unless the estimator has a companion pass.
    companion: Vec<Layer<M>>,
}

impl<M: Memory> Network<M> {
    /// `capacities` are the frontier's.
    pub fn new(memory: &mut M, task: &Task, capacities: &[usize]) -> Result<Self> {
        let (architecture, kind, nodes) =
            (task.architecture(), task.config.estimator, task.dataset.graph.nodes());
        let (steps, last) = (architecture.steps(), architecture.layers - 1);
        let rows = |layer: usize| capacities[last - layer];
        memory.account_to(Part::Estimator);
        let estimators = task.hops.iter().enumerate().map(|(hop, plan)| {
            if hop == last && task.first_layer == FirstLayer::Exact {
                return Ok(Estimator::Plain);
            }
            Estimator::new(
                memory,
                task.placement.histories,
                &task.config,
                task.beta(),
                nodes,
                plan,
                architecture.source_width(last - hop),
            )
        });
        let estimators = estimators.collect::<Result<_>>()?;
        memory.account_to(Part::Activations);
        let companion_dropout = |step| task.dropout(step).filter(|_| kind == EstimatorKind::Scsc);
        Ok(Network {
            feeds: Feeds { own_row: architecture.own_row(), estimators },
            layers: layers(memory, &steps, |step| task.dropout(step), rows, Pass::Training)?,
            companion: match kind.has_companion() && !task.hops.is_empty() {
                true => layers(memory, &steps, companion_dropout, rows, Pass::Aggregates)?,
                false => Vec::new(),
            },
        })
    }

    pub fn logits_and_gradient(&mut self) -> (&Matrix<M>, &mut Matrix<M>) {
        self.layers.last_mut().expect("a model has a layer").output_mut().logits_and_gradient()
    }
}

impl<'a, M: Memory> Batch<'a, M> {
    fn site(&self, hop: usize, own_row: OwnRow) -> Site<'a, M> {
        let Draw { frontier, samples } = self.draw;
        let (destinations, sources) = (frontier.rows(hop), frontier.rows(hop + 1));
        Site {
            graph: self.graph,
            destinations,
            sources,
            sample: &samples[hop],
            own_row,
            clock: self.clock,
        }
    }

    /// The rows that a layer aggregates, given the layers before it.
    fn source<'b>(&'b self, before: &'b [Layer<M>]) -> Source<'b, M> {
        match before.last() {
            Some(layer) => Source { matrix: layer.output(), by_node: false },
            None => self.sources.features(self.inputs).expect("this first layer reads features"),
        }
    }
}

impl<B: Backend> Feeds<B> {
    /// `companion` is `None` for the companion pass itself.
    fn forward(
        &mut self,
        backend: &mut B,
        batch: &Batch<B>,
        weights: &Weights<B>,
        layers: &mut [Layer<B>],
        companion: Option<&[Layer<B>]>,
    ) {
        for index in 0..layers.len() {
            let (hop, (before, after)) = (layers.len() - 1 - index, layers.split_at_mut(index));
            let (rows, source) = (batch.draw.frontier.rows(hop), || batch.source(before));
            let (output, mask) = after[0].input(Some(batch.clock));
            match (self.estimators.get_mut(hop), batch.sources.preaggregated()) {
                (Some(estimator), _) => {
                    let role = companion.map_or(Role::Companion, |layers| {
                        Role::Main((!layers.is_empty()).then(|| batch.source(&layers[..index])))
                    });
                    estimator.forward(
                        backend,
                        &batch.site(hop, self.own_row),
                        &role,
                        source(),
                        (output, mask),
                    );
                }
                (None, Some(aggregates)) => {
                    let own = (self.own_row == OwnRow::Beside).then(source);
                    copy_preaggregated(backend, rows, own, aggregates, (output, mask));
                }
                (None, None) => backend.aggregate(Aggregate {
                    mask,
                    ..Aggregate::exact(batch.graph, rows, source(), self.own_row, output)
                }),
            }
            after[0].forward(backend, rows, weights, Some(batch.clock));
        }
    }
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
        self.feeds.forward(backend, batch, companion_weights, &mut self.companion, None);
        self.feeds.forward(backend, batch, weights, &mut self.layers, Some(&self.companion));
    }

    /// From the logits' gradient to every parameter's. The features need none.
    pub fn backward(
        &mut self,
        backend: &mut B,
        batch: &Batch<B>,
        weights: &Weights<B>,
        gradients: &mut B::Buffer<f32>,
    ) {
        for (hop, index) in (0..self.layers.len()).rev().enumerate() {
            let (before, after) = self.layers.split_at_mut(index);
            after[0].backward(
                backend,
                batch.draw.frontier.rows(hop),
                (weights, gradients),
                batch.clock,
                index > 0,
            );
            if let Some(previous) = before.last_mut() {
                let (site, target) =
                    (batch.site(hop, self.feeds.own_row), previous.output_mut().backward_target());
                self.feeds.estimators[hop].backward(
                    backend,
                    &site,
                    after[0].input_gradient(),
                    target,
                );
            }
        }
    }
}
