//! Counts an epoch's arithmetic from the sizes of its steps. A multiply-add is two operations.

use anyhow::Result;

use super::stepper::Stepper;
use crate::backend::OwnRow;
use crate::machine::Machine;
use crate::train::{FirstLayer, HopSize, Task};

/// A longer epoch is scaled up from this many steps.
const COUNTED_STEPS: u32 = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flops {
    /// In aggregations, forward and backward.
    pub sparse: f64,
    /// In matrix products, forward and backward.
    pub dense: f64,
}

impl Flops {
    /// Takes steps of its own, because reading a step's sizes would stall a timed one.
    pub fn of_epoch(task: &Task, machine: &Machine) -> Result<Self> {
        let weights = task.architecture().initial_weights(task.config.seed);
        let mut stepper = Stepper::new(task, machine, &weights, 0)?;
        let (mut flops, mut batched) = (Flops::default(), 0);
        for _ in 0..task.steps_per_epoch.min(COUNTED_STEPS) {
            batched += stepper.step()?;
            let (nodes, hops) = stepper.engine.sample()?;
            flops.add_step(task, &nodes, &hops);
        }
        let scale = task.split().train.len() as f64 / batched as f64;
        Ok(Flops { sparse: (flops.sparse * scale).round(), dense: (flops.dense * scale).round() })
    }

    fn add_step(&mut self, task: &Task, nodes: &[u32], hops: &[HopSize]) {
        let (architecture, estimator) = (task.architecture(), task.config.estimator);
        let last = architecture.layers - 1;
        let companion = usize::from(estimator.has_companion() && !hops.is_empty());
        let rows = |layer: usize| hops.get(last - layer).map_or(nodes.len(), |hop| hop.rows);
        let all_edges = |layer: usize| -> usize {
            let degree = |&node: &u32| task.training_graph().neighbors_of(node).len();
            nodes[..rows(layer)].iter().map(degree).sum()
        };

        for layer in 0..=last {
            let (sampled, history) = match hops.get(last - layer) {
                Some(hop) if estimator.is_control_variate() => (hop.edges, all_edges(layer)),
                Some(hop) => (hop.edges, 0),
                None if task.first_layer == FirstLayer::Preaggregated => continue,
                None => (all_edges(layer), 0),
            };
            let own = if architecture.own_row() == OwnRow::Added { rows(layer) } else { 0 };
            // The features need no gradient.
            let passes = 1 + companion + usize::from(layer > 0);
            let terms = passes * (sampled + own) + history;
            self.sparse += 2.0 * terms as f64 * architecture.source_width(layer) as f64;
        }
        for (index, step) in architecture.steps().iter().enumerate() {
            // The companion pass ends at the last aggregate.
            let passes = 2 + usize::from(index > 0) + if step.layer < last { companion } else { 0 };
            self.dense +=
                2.0 * (passes * rows(step.layer)) as f64 * (step.inputs() * step.outputs) as f64;
        }
    }
}
