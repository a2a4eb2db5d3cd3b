//! Collects the sparse features over a row's edges, and multiplies each term without adding them up.

use anyhow::Result;

use super::{Backward, Mixer, Summands};
use crate::backend::*;
use crate::model::layers::dense_step::{DenseUnit, mask};
use crate::model::layers::sparse_unit::SparseUnit;
use crate::model::{
    Arithmetic, BackwardPass, DropoutPlan, LayerCapacity, LayerPlan, LayerSize, Neighborhood,
};

pub struct SparseTerms<M: Memory> {
    /// `None` if the layer reads no edge.
    own_row: Option<OwnRow>,
    dropout: Option<DropoutPlan>,
    unit: SparseUnit<M>,
}

pub fn arithmetic(plan: &LayerPlan, size: LayerSize) -> Arithmetic {
    let step = &plan.steps[0];
    let rows = size.rows as f64;
    let multiplied = match plan.own_row() {
        Some(_) => plan.terms(size) + (step.parts as f64 - 1.0) * rows,
        None => rows,
    };
    Arithmetic { aggregation: 0.0, product: multiplied * plan.row_values() * step.outputs as f64 }
}

impl<M: Memory> SparseTerms<M> {
    pub fn new(memory: &mut M, plan: &LayerPlan, capacity: LayerCapacity) -> Result<Self> {
        let bounds = capacity.sparse.expect("a sparse layer's rows have bounds");
        let unit = SparseUnit::new(memory, plan, capacity.rows, bounds)?;
        Ok(SparseTerms { own_row: plan.own_row(), dropout: plan.aggregate_dropout(), unit })
    }
}

impl<B: Backend> Mixer<B> for SparseTerms<B> {
    fn mix(
        &mut self,
        backend: &mut B,
        neighborhood: Neighborhood<B>,
        summands: Summands<B>,
        first: Option<&mut DenseUnit<B>>,
        weights: &Weights<B>,
        clock: Option<&Clock<B>>,
    ) {
        let Some(first) = first else { return };
        let Neighborhood { graph, rows, neighbors, .. } = neighborhood;
        let mixing = self.own_row.map(|own_row| SparseMixing { graph, neighbors, own_row });
        self.unit.collect(
            backend,
            rows,
            summands.input().sparse(),
            mixing,
            mask(self.dropout, clock),
        );
        let (epilogue, output) = first.product_target(weights, clock);
        self.unit.multiply(backend, rows, weights, Some(epilogue), output);
    }

    fn backward(&mut self, backend: &mut B, backward: Backward<B>, pass: &mut BackwardPass<B>) {
        backward.bias_gradient(backend, pass);
        self.unit.multiply_backward(backend, backward.rows, backward.first.output.gradient(), pass);
    }
}
