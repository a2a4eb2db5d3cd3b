//! The first half of a layer: what it does to each source before it looks at any edge.

use anyhow::Result;

use super::arranged::{ArrangedWeight, SparseUnit};
use super::attention::ScoredSources;
use super::dense_step::{Activations, BackwardPass, mask};
use super::{DropoutPlan, Input, LayerCapacity, LayerPlan, ModelPlan, Order, Pass};
use crate::backend::*;
use crate::data::padded;
use crate::estimator::{Recall, Site};

pub struct Intake<M: Memory> {
    dropout: Option<DropoutPlan>,
    /// The sources' features by row, dropped. Later layers get such rows from the layer before.
    features: Option<Matrix<M>>,
    /// How the products are made, and their width.
    product: Option<(Product<M>, usize)>,
    /// Only an attending layer has them.
    pub(super) scored: Option<ScoredSources<M>>,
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
            capacity(index).sources.saturating_mul(padded(plan.steps[0].products_width()))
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

        let first = &plan.steps[0];
        let scored = first
            .attention
            .as_ref()
            .map(|attention| ScoredSources::new(memory, attention, first.part_width, capacity));
        Ok(Intake {
            scored: scored.transpose()?,
            dropout: plan.source_dropout(),
            features: features.transpose()?,
            product: product.map(|product| (product, first.products_width())),
        })
    }

    pub fn arranged_weight(&mut self) -> Option<&mut ArrangedWeight<M>> {
        self.product.as_mut().map(|(product, _)| match product {
            Product::Dense(weight) => weight,
            Product::Sparse(unit) => &mut unit.weight,
        })
    }

    /// What the layer goes on with, after [`Intake::forward`] and [`Intake::score`] on this input.
    pub fn output<'a>(&'a self, input: Input<'a, M>, products: &'a Products<M>) -> Input<'a, M> {
        if let Some(scored) = &self.scored {
            return scored.output();
        }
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
            Some((Product::Dense(weight), width)) => {
                let input = self.features.as_ref().unwrap_or(input.dense().matrix);
                weight.multiply(backend, rows, input, products.with_width(*width));
            }
            Some((Product::Sparse(unit), width)) => {
                unit.collect(backend, rows, input.sparse(), None, mask);
                unit.multiply(backend, rows, None, products.with_width(*width));
            }
        }
    }

    /// Follows [`Intake::forward`], and does nothing unless the layer attends.
    pub fn score(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        input: Input<B>,
        weights: &Weights<B>,
        products: &Products<B>,
        recall: Option<Recall<B>>,
    ) {
        let Some(scored) = &mut self.scored else { return };
        let whole = recall.as_ref().map(|recall| recall.whole);
        if let (Some(recall), Some((Product::Dense(weight), _))) = (recall, &self.product) {
            let input = self.features.as_ref().unwrap_or(input.dense().matrix);
            scored.recall(backend, recall, (rows, input), weight, weights);
        }
        scored.score(backend, rows, &products.matrix, weights, whole);
    }

    /// From the gradient of the products to the weight's, and to that of the layer before.
    pub fn backward(
        &mut self,
        backend: &mut B,
        site: &Site<B>,
        gradient: &Matrix<B>,
        previous: Option<&mut Activations<B>>,
        pass: &mut BackwardPass<B>,
    ) {
        let rows = site.sources;
        match &mut self.product {
            None => {}
            Some((Product::Sparse(unit), _)) => {
                unit.multiply_backward(backend, rows, gradient, pass.gradients)
            }
            Some((Product::Dense(weight), _)) => {
                let linear = weight.linear;
                let input =
                    previous.as_ref().map(|previous| &previous.values).or(self.features.as_ref());
                let input = input.expect("a first layer that multiplies first copies its features");
                weight.multiply_backward(backend, rows, input, gradient);
                weight.store_gradient(backend, pass.gradients);
                if let Some(scored) = &self.scored {
                    scored.add_history_gradient(backend, site, weight, pass);
                }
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
