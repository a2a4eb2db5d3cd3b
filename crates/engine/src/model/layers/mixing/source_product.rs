//! The product of each source with a layer's first weight, for the ways that multiply first.

use anyhow::Result;
use vrgnn_store::padded;

use super::Sources;
use crate::backend::*;
use crate::model::layers::arranged::ArrangedWeight;
use crate::model::layers::dense_step::{Activations, mask};
use crate::model::layers::sparse_unit::SparseUnit;
use crate::model::{BackwardPass, DropoutPlan, LayerCapacity, LayerPlan, ModelPlan, Order, Pass};

/// The products of whichever layer is at work, or their gradient. No pass needs another layer's.
pub struct Products<M: Memory> {
    matrix: Matrix<M>,
    cells: usize,
}

impl<M: Memory> Products<M> {
    pub fn new(
        memory: &mut M,
        model: &ModelPlan,
        capacity: impl Fn(usize) -> LayerCapacity,
    ) -> Result<Self> {
        let layers =
            model.layers.iter().enumerate().filter(|(_, plan)| plan.order == Order::ProductFirst);
        let needs = layers.map(|(index, plan)| {
            capacity(index).sources.saturating_mul(padded(plan.steps[0].products_width()))
        });
        let cells = needs.max().unwrap_or(0);
        Ok(Products { matrix: Matrix::new(memory, cells / 8, 8)?, cells })
    }

    pub(super) fn matrix(&self) -> &Matrix<M> {
        &self.matrix
    }

    pub(super) fn with_width(&mut self, width: usize) -> &mut Matrix<M> {
        self.matrix.width = width;
        self.matrix.rows = self.cells / padded(width);
        &mut self.matrix
    }
}

pub struct SourceProduct<M: Memory> {
    /// That of the products.
    width: usize,
    factor: Factor<M>,
}

enum Factor<M: Memory> {
    Dense(ArrangedWeight<M>),
    /// Sparse rows are dropped as they are collected.
    Sparse(SparseUnit<M>, Option<DropoutPlan>),
}

impl<B: Memory> SourceProduct<B> {
    pub fn new(
        memory: &mut B,
        plan: &LayerPlan,
        capacity: LayerCapacity,
        pass: Pass,
    ) -> Result<Self> {
        let factor = match capacity.sparse {
            None => Factor::Dense(ArrangedWeight::new(memory, plan, pass)?),
            Some(bounds) => Factor::Sparse(
                SparseUnit::new(memory, plan, capacity.sources, bounds)?,
                plan.source_dropout(),
            ),
        };
        Ok(SourceProduct { width: plan.steps[0].products_width(), factor })
    }

    /// `None` if the sources are sparse.
    pub fn dense_weight(&mut self) -> Option<&mut ArrangedWeight<B>> {
        match &mut self.factor {
            Factor::Dense(weight) => Some(weight),
            Factor::Sparse(..) => None,
        }
    }
}

impl<B: Backend> SourceProduct<B> {
    pub fn load_weights(&mut self, backend: &mut B, weights: &Weights<B>) {
        if let Some(weight) = self.dense_weight() {
            weight.load(backend, weights);
        }
    }

    pub fn forward(&mut self, backend: &mut B, sources: &Sources<B>, products: &mut Products<B>) {
        let Sources { rows, input, weights, clock, .. } = *sources;
        let output = products.with_width(self.width);
        match &mut self.factor {
            Factor::Dense(weight) => weight.multiply(backend, rows, input.dense().matrix, output),
            Factor::Sparse(unit, dropout) => {
                let mask = mask(*dropout, clock);
                if sources.must_be_read(mask) {
                    unit.collect(backend, rows, input.sparse(), None, mask);
                }
                unit.multiply(backend, rows, weights, None, output);
            }
        }
    }

    /// `gradient` is that of the products, and `input` the dense rows that they were made of.
    pub fn weight_gradient(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        input: Option<&Matrix<B>>,
        gradient: &Matrix<B>,
        pass: &mut BackwardPass<B>,
    ) {
        match &mut self.factor {
            Factor::Dense(weight) => {
                let input = input.expect("a first layer that multiplies first copies its features");
                weight.multiply_backward(backend, rows, input, gradient);
                weight.store_gradient(backend, pass.gradients);
            }
            Factor::Sparse(unit, _) => unit.multiply_backward(backend, rows, gradient, pass),
        }
    }

    /// The features need none.
    pub fn input_gradient(
        &self,
        backend: &mut B,
        rows: Rows<B>,
        gradient: &Matrix<B>,
        previous: Option<&mut Activations<B>>,
        pass: &BackwardPass<B>,
    ) {
        if let (Factor::Dense(ArrangedWeight { weights, linear, .. }), Some(previous)) =
            (&self.factor, previous)
        {
            let GradientTarget { mask, gate, output } = previous.gradient_target(pass.clock);
            backend.gemm_input_gradient(GemmInputGradient {
                rows,
                gradient,
                weights,
                linear: *linear,
                mask,
                gate,
                output,
            });
        }
    }
}
