//! A first layer's product of sparse rows. It reads its weight in place, as [`crate::model::Layout`] has it.

use anyhow::Result;
use vrgnn_store::padded;

use crate::backend::*;
use crate::model::{BackwardPass, LayerPlan, Order};

pub struct SparseUnit<M: Memory> {
    /// The rows of the latest pass.
    collected: SparseMatrix<M>,
}

impl<M: Memory> SparseUnit<M> {
    pub fn new(
        memory: &mut M,
        plan: &LayerPlan,
        rows: usize,
        bounds: SparseBounds,
    ) -> Result<Self> {
        let step = &plan.steps[0];
        let width =
            if plan.order == Order::ProductFirst { step.part_width } else { step.input_width() };
        Ok(SparseUnit {
            collected: SparseMatrix::new(memory, Home::Device, rows, padded(width), bounds)?,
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
        weights: &Weights<B>,
        epilogue: Option<Epilogue<B>>,
        output: &mut Matrix<B>,
    ) {
        backend.sparse_product(SparseProduct {
            rows,
            input: &self.collected,
            weight: &weights.master,
            epilogue,
            output,
        });
    }

    pub fn multiply_backward(
        &self,
        backend: &mut B,
        rows: Rows<B>,
        gradient: &Matrix<B>,
        pass: &mut BackwardPass<B>,
    ) {
        backend.sparse_weight_gradient(SparseWeightGradient {
            rows,
            input: &self.collected,
            repeats_entries: pass.repeats_blocks,
            gradient,
            listed: pass.touched.as_deref_mut(),
            output: pass.gradients,
        });
    }
}
