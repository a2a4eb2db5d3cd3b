//! A copy of a layer's first weight, arranged for a product that is not of dense aggregates.
//!
//! The flat vector has one layout, whatever a run multiplies, so models and checkpoints do too.

use anyhow::Result;
use vrgnn_store::padded;

use crate::backend::*;
use crate::model::{LayerPlan, Order, Pass};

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
        let shape =
            [padded(step.products_width()) / step.parts, step.parts, padded(step.part_width)];
        let [outputs, parts, inputs] = shape;
        let steps = match (plan.is_sparse(), plan.order) {
            // Each part's product is a set of outputs of its own.
            (false, _) => [inputs, outputs * inputs, 1],
            // A sparse product reads a row of outputs for each of its values.
            (true, Order::ProductFirst) => [1, outputs, parts * outputs],
            (true, Order::AggregateFirst) => [1, inputs * outputs, outputs],
        };
        let linear = Linear { weight: 0, bias: outputs * parts * inputs };
        let len = linear.bias + parts * outputs;
        let has_shadow = memory.precision() == Precision::Bf16 && !plan.is_sparse();
        let shadow = memory.filled(if has_shadow { len } else { 0 }, 0)?;
        Ok(ArrangedWeight {
            shape,
            in_flat: Arrangement { start: step.linear.weight, steps: [parts * inputs, inputs, 1] },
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

/// A product of sparse rows, with the rows that the latest pass collected.
pub struct SparseUnit<M: Memory> {
    collected: SparseMatrix<M>,
    pub weight: ArrangedWeight<M>,
}

impl<M: Memory> SparseUnit<M> {
    pub fn new(
        memory: &mut M,
        plan: &LayerPlan,
        rows: usize,
        bounds: SparseBounds,
        pass: Pass,
    ) -> Result<Self> {
        let step = &plan.steps[0];
        let width =
            if plan.order == Order::ProductFirst { step.part_width } else { step.input_width() };
        Ok(SparseUnit {
            collected: SparseMatrix::new(memory, Home::Device, rows, padded(width), bounds)?,
            weight: ArrangedWeight::new(memory, plan, pass)?,
        })
    }
}

impl<B: Backend> SparseUnit<B> {
    pub fn collect(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        table: &SparseMatrix<B>,
        mixing: Option<SparseMixing<B>>,
        mask: Option<Mask<B>>,
    ) {
        backend.collect_sparse(CollectSparse {
            rows,
            table,
            mixing,
            mask,
            output: &mut self.collected,
        });
    }

    pub fn multiply(
        &self,
        backend: &mut B,
        rows: Rows<B>,
        epilogue: Option<Epilogue<B>>,
        output: &mut Matrix<B>,
    ) {
        let weight = &self.weight.weights.master;
        backend.sparse_product(SparseProduct {
            rows,
            input: &self.collected,
            weight,
            epilogue,
            output,
        });
    }

    pub fn multiply_backward(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        gradient: &Matrix<B>,
        gradients: &mut B::Buffer<f32>,
    ) {
        let output = &mut self.weight.gradients;
        backend.sparse_weight_gradient(SparseWeightGradient {
            rows,
            input: &self.collected,
            gradient,
            output,
        });
        self.weight.store_gradient(backend, gradients);
    }
}
