//! A copy of a layer's first weight, arranged for a dense product of the sources.

use anyhow::Result;

use crate::backend::*;
use crate::model::{LayerPlan, Pass};

pub struct ArrangedWeight<M: Memory> {
    shape: [usize; 3],
    in_flat: Arrangement,
    arrangement: Arrangement,
    has_shadow: bool,
    /// The weight, and then a bias of zeros, which a dense product needs.
    pub weights: Weights<M>,
    pub linear: Linear,
    /// Laid out as `weights`. Empty unless it is for training.
    pub gradients: M::Buffer<f32>,
}

impl<M: Memory> ArrangedWeight<M> {
    pub fn new(memory: &mut M, plan: &LayerPlan, pass: Pass) -> Result<Self> {
        let step = &plan.steps[0];
        let shape = step.weight_shape();
        let [outputs, parts, inputs] = shape;
        // Each part's product is a set of outputs of its own.
        let steps = [inputs, outputs * inputs, 1];
        let linear = Linear { weight: 0, bias: outputs * parts * inputs };
        let len = linear.bias + parts * outputs;
        let has_shadow = memory.precision() == Precision::Bf16;
        let shadow = memory.filled(if has_shadow { len } else { 0 }, 0)?;
        Ok(ArrangedWeight {
            shape,
            in_flat: step.weight_by_output(),
            arrangement: Arrangement { start: 0, steps },
            has_shadow,
            weights: Weights { len, master: memory.filled(len, 0)?, shadow },
            linear,
            gradients: memory.allocate(if pass == Pass::Training { len } else { 0 })?,
        })
    }
}

impl<B: Backend> ArrangedWeight<B> {
    pub fn multiply(
        &self,
        backend: &mut B,
        rows: Rows<B>,
        input: &Matrix<B>,
        output: &mut Matrix<B>,
    ) {
        backend.gemm(Gemm {
            rows,
            input,
            weights: &self.weights,
            linear: self.linear,
            activation: None,
            mask: None,
            output,
        });
    }

    /// Overwrites its own gradient.
    pub fn multiply_backward(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        input: &Matrix<B>,
        gradient: &Matrix<B>,
    ) {
        backend.gemm_weight_gradient(GemmWeightGradient {
            rows,
            gradient,
            input,
            linear: self.linear,
            gradients: &mut self.gradients,
        });
    }

    pub fn load(&mut self, backend: &mut B, weights: &Weights<B>) {
        backend.rearrange(Rearrange {
            shape: self.shape,
            from: &weights.master,
            from_arrangement: self.in_flat,
            to: &mut self.weights.master,
            shadow: self.has_shadow.then_some(&mut self.weights.shadow),
            to_arrangement: self.arrangement,
            adds: false,
        });
    }

    /// Copies the weight's gradient to its place among all the gradients.
    pub fn store_gradient(&self, backend: &mut B, gradients: &mut B::Buffer<f32>) {
        self.return_gradient(backend, gradients, false);
    }

    /// Adds it there, for a weight that multiplies two sets of rows.
    pub fn add_gradient(&self, backend: &mut B, gradients: &mut B::Buffer<f32>) {
        self.return_gradient(backend, gradients, true);
    }

    fn return_gradient(&self, backend: &mut B, gradients: &mut B::Buffer<f32>, adds: bool) {
        backend.rearrange(Rearrange {
            shape: self.shape,
            from: &self.gradients,
            from_arrangement: self.arrangement,
            to: gradients,
            shadow: None,
            to_arrangement: self.in_flat,
            adds,
        });
    }
}
