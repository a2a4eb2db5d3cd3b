//! A layer of the light model: it sums over the edges, and multiplies nothing.

use super::{Backward, Mixer, Summands};
use crate::backend::*;
use crate::model::layers::dense_step::DenseUnit;
use crate::model::{Arithmetic, BackwardPass, LayerPlan, LayerSize, Neighborhood};

pub struct Propagating {
    width: usize,
    /// The last layer turns the sum into a mean.
    factor: f32,
}

pub fn arithmetic(plan: &LayerPlan, width: usize, size: LayerSize) -> Arithmetic {
    Arithmetic { aggregation: plan.terms(size) * width as f64, product: 0.0 }
}

impl Propagating {
    pub fn new(plan: &LayerPlan, width: usize, layers: usize) -> Self {
        let factor = if plan.steps[0].is_last { 1.0 / (layers + 1) as f32 } else { 1.0 };
        Propagating { width, factor }
    }
}

impl<B: Backend> Mixer<B> for Propagating {
    fn mix(
        &mut self,
        backend: &mut B,
        neighborhood: Neighborhood<B>,
        summands: Summands<B>,
        first: Option<&mut DenseUnit<B>>,
        _weights: &Weights<B>,
        _clock: Option<&Clock<B>>,
    ) {
        let first = first.expect("no estimator with a companion pass is defined for it");
        backend.propagate(Propagate {
            graph: neighborhood.graph,
            rows: neighborhood.rows,
            neighbors: neighborhood.neighbors,
            source: summands.input().dense(),
            width: self.width,
            factor: self.factor,
            output: &mut first.output.values,
        });
    }

    fn backward(&mut self, backend: &mut B, backward: Backward<B>, pass: &mut BackwardPass<B>) {
        let Backward { rows, first, block, previous, .. } = backward;
        let (previous, (site, _)) = previous.zip(block).expect("it follows the model's product");
        backend.propagate_backward(PropagateBackward {
            graph: site.graph,
            destinations: rows,
            sources: site.sources,
            transposed: site.sample.transposed(),
            scales: &site.sample.block.scales,
            width: self.width,
            factor: self.factor,
            gradient: first.output.gradient(),
            output: previous.gradient_target(pass.clock).output,
        });
    }
}
