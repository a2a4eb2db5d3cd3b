//! Multiplies dense features by a weight that has no bias beside it.

use anyhow::Result;

use super::aggregates::Aggregates;
use super::{Backward, Mixer, Summands};
use crate::backend::*;
use crate::model::layers::arranged::ArrangedWeight;
use crate::model::layers::dense_step::DenseUnit;
use crate::model::{BackwardPass, LayerCapacity, LayerPlan, Neighborhood, Pass};

pub struct Projection<M: Memory> {
    forward: Aggregates<M>,
    /// A dense product always writes a bias's gradient. Here that lands outside the model's.
    weight: Option<ArrangedWeight<M>>,
}

impl<M: Memory> Projection<M> {
    pub fn new(
        memory: &mut M,
        plan: &LayerPlan,
        capacity: LayerCapacity,
        pass: Pass,
    ) -> Result<Self> {
        let weight = (pass == Pass::Training).then(|| ArrangedWeight::new(memory, plan, pass));
        let weight = weight.transpose()?;
        Ok(Projection { forward: Aggregates::new(memory, plan, capacity)?, weight })
    }
}

impl<B: Backend> Mixer<B> for Projection<B> {
    fn mix(
        &mut self,
        backend: &mut B,
        neighborhood: Neighborhood<B>,
        summands: Summands<B>,
        first: Option<&mut DenseUnit<B>>,
        weights: &Weights<B>,
        clock: Option<&Clock<B>>,
    ) {
        self.forward.mix(backend, neighborhood, summands, first, weights, clock);
    }

    fn backward(&mut self, backend: &mut B, backward: Backward<B>, pass: &mut BackwardPass<B>) {
        let weight = self.weight.as_mut().expect("only training runs backward");
        let input = self.forward.dense_input().expect("it copies the features");
        weight.multiply_backward(backend, backward.rows, input, backward.first.output.gradient());
        weight.store_gradient(backend, pass.gradients);
    }
}
