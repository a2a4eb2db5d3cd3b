//! Counts an epoch's arithmetic from the sizes of its steps. A multiply-add is two operations.

use anyhow::Result;

use super::stepper::Stepper;
use crate::machine::Machine;
use crate::model::{Arithmetic, LayerSize, Mixing, NodeSet, Order};
use crate::train::Task;

/// A longer epoch is scaled up from this many steps.
const COUNTED_STEPS: u32 = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flops {
    /// In aggregations and in products of sparse features, forward and backward.
    pub sparse: f64,
    /// In dense matrix products, forward and backward.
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

    fn add_step(&mut self, task: &Task, nodes: &[u32], hops: &[LayerSize]) {
        let shape = &task.shape;
        let last = shape.model.layers.len() - 1;
        let companion = f64::from(shape.has_companion(&task.config));
        for (index, layer) in shape.model.layers.iter().enumerate() {
            let hop = hops.get(shape.hop_of(index));
            let rows = hop.map_or(nodes.len(), |hop| hop.rows);
            let degree = |&node: &u32| task.training_graph().neighbors_of(node).len();
            let all_edges = nodes[..rows].iter().map(degree).sum();
            let size = hop.copied().unwrap_or(LayerSize { rows, sources: rows, edges: all_edges });
            let Arithmetic { aggregation, product } = layer.arithmetic(size);

            // The features need no gradient, and the companion pass ends at the last aggregate.
            let to_input = f64::from(index > 0);
            let sums_backward = f64::from(index > 0 || layer.order == Order::ProductFirst);
            let products_beside = if index < last { companion } else { 0.0 };
            let has_history = shape.estimator(&task.config, index).is_control_variate();
            let mut history =
                if has_history { (all_edges * layer.source_width()) as f64 } else { 0.0 };
            if has_history && layer.mixing == Mixing::Attention {
                // The whole neighbourhood's history is multiplied and attended to, forward and backward.
                let neighbors =
                    nodes[..rows].iter().flat_map(|&node| task.training_graph().neighbors_of(node));
                let sources =
                    NodeSet::new(neighbors.chain(&nodes[..rows]).copied().collect()).len();
                let whole = layer.arithmetic(LayerSize { rows, sources, edges: all_edges });
                history = 2.0 * whole.aggregation;
                self.dense += 4.0 * whole.product;
            }
            self.sparse += 2.0 * ((1.0 + companion + sums_backward) * aggregation + history);
            let first = 2.0 * (2.0 + to_input + products_beside) * product;
            *if layer.is_sparse() { &mut self.sparse } else { &mut self.dense } += first;
            for step in &layer.steps[1..] {
                self.dense +=
                    2.0 * (3.0 + products_beside) * (rows * step.inputs() * step.outputs) as f64;
            }
        }
    }
}
