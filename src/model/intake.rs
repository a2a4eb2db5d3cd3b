//! The first half of a layer: what it does to each source before it looks at any edge.

use anyhow::Result;

use super::arranged::{ArrangedWeight, SparseUnit};
use super::dense_step::{Activations, BackwardPass, mask};
use super::{DropoutPlan, Input, LayerCapacity, LayerPlan, ModelPlan, Order, Pass};
use crate::backend::*;
use crate::data::padded;

pub struct Intake<M: Memory> {
    dropout: Option<DropoutPlan>,
    /// The sources' features by row, dropped. Later layers get such rows from the layer before.
    features: Option<Matrix<M>>,
    /// How the products are made, and their width.
    product: Option<(Product<M>, usize)>,
}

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
            capacity(index).sources.saturating_mul(padded(plan.mixed_width()))
        });
        let cells = needs.max().unwrap_or(0);
        Ok(Products { matrix: Matrix::new(memory, cells / 8, 8)?, cells })
    }

    pub fn with_width(&mut self, width: usize) -> &mut Matrix<M> {
        self.matrix.width = width;
        self.matrix.rows = self.cells / padded(width);
        &mut self.matrix
    }
}

enum Product<M: Memory> {
    Dense(ArrangedWeight<M>),
    Sparse(SparseUnit<M>),
}

impl<M: Memory> Intake<M> {
    pub fn new(
        memory: &mut M,
        plan: &LayerPlan,
        capacity: LayerCapacity,
        pass: Pass,
    ) -> Result<Self> {
        let sources = capacity.sources;
        let features =
            capacity.copies_features.then(|| Matrix::new(memory, sources, plan.source_width()));
        let product = match (plan.order, capacity.sparse) {
            (Order::AggregateFirst, _) => None,
            (_, None) => Some(Product::Dense(ArrangedWeight::new(memory, plan, pass)?)),
            (_, Some(bounds)) => {
                Some(Product::Sparse(SparseUnit::new(memory, plan, sources, bounds, pass)?))
            }
        };

        Ok(Intake {
            dropout: plan.source_dropout(),
            features: features.transpose()?,
            product: product.map(|product| (product, plan.mixed_width())),
        })
    }

    pub fn arranged_weight(&mut self) -> Option<&mut ArrangedWeight<M>> {
        self.product.as_mut().map(|(product, _)| match product {
            Product::Dense(weight) => weight,
            Product::Sparse(unit) => &mut unit.weight,
        })
    }

    /// What the layer goes on with, after [`Intake::forward`] on this input.
    pub fn output<'a>(&'a self, input: Input<'a, M>, products: &'a Products<M>) -> Input<'a, M> {
        let products = self.product.as_ref().map(|_| &products.matrix);
        products.or(self.features.as_ref()).map_or(input, Input::by_row)
    }
}

impl<B: Backend> Intake<B> {
    pub fn forward(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        input: Input<B>,
        clock: Option<&Clock<B>>,
        products: &mut Products<B>,
    ) {
        let mask = mask(self.dropout, clock);
        if let Some(output) = &mut self.features {
            backend.dropout(Dropout { rows, source: input.dense(), mask, first_column: 0, output });
        }
        match &mut self.product {
            None => {}
            Some((Product::Dense(weight), width)) => backend.gemm(Gemm {
                rows,
                input: self.features.as_ref().unwrap_or(input.dense().matrix),
                weights: &weight.weights,
                linear: weight.linear,
                activation: None,
                mask: None,
                output: products.with_width(*width),
            }),
            Some((Product::Sparse(unit), width)) => {
                unit.collect(backend, rows, input.sparse(), None, mask);
                unit.multiply(backend, rows, None, products.with_width(*width));
            }
        }
    }

    /// From the gradient of the products to the weight's, and to that of the layer before.
    pub fn backward(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        gradient: &Matrix<B>,
        previous: Option<&mut Activations<B>>,
        pass: &mut BackwardPass<B>,
    ) {
        match &mut self.product {
            None => {}
            Some((Product::Sparse(unit), _)) => {
                unit.multiply_backward(backend, rows, gradient, pass.gradients)
            }
            Some((Product::Dense(weight), _)) => {
                let linear = weight.linear;
                let input =
                    previous.as_ref().map(|previous| &previous.values).or(self.features.as_ref());
                backend.gemm_weight_gradient(GemmWeightGradient {
                    rows,
                    gradient,
                    input: input.expect("a first layer that multiplies first copies its features"),
                    linear,
                    gradients: &mut weight.gradients,
                });
                weight.store_gradient(backend, pass.gradients);
                if let Some(previous) = previous {
                    let GradientTarget { mask, gate, output } =
                        previous.gradient_target(pass.clock);
                    let weights = &weight.weights;
                    backend.gemm_input_gradient(GemmInputGradient {
                        rows,
                        gradient,
                        weights,
                        linear,
                        mask,
                        gate,
                        output,
                    });
                }
            }
        }
    }
}
