//! Sums dense rows first, and then multiplies the sums. Only this way has room for an estimator's
//! state, which stands between the two.

use anyhow::Result;

use super::{Backward, Mixer, Summands};
use crate::backend::*;
use crate::model::layers::dense_step::{Activations, DenseUnit};
use crate::model::{
    Arithmetic, BackwardPass, Input, LayerCapacity, LayerPlan, LayerSize, Neighborhood,
};

pub struct Aggregates<M: Memory> {
    /// `None` if the layer reads no edge.
    own_row: Option<OwnRow>,
    aggregates: Activations<M>,
}

pub fn arithmetic(plan: &LayerPlan, size: LayerSize) -> Arithmetic {
    let step = &plan.steps[0];
    let rows = step.parts as f64 * size.rows as f64;
    Arithmetic {
        aggregation: plan.terms(size) * plan.row_values(),
        product: rows * plan.row_values() * step.outputs as f64,
    }
}

impl<M: Memory> Aggregates<M> {
    pub fn new(memory: &mut M, plan: &LayerPlan, capacity: LayerCapacity) -> Result<Self> {
        let values = Matrix::new(memory, capacity.rows, plan.steps[0].input_width())?;
        Ok(Aggregates {
            own_row: plan.own_row(),
            aggregates: Activations::plain(values, plan.aggregate_dropout()),
        })
    }
}

impl<B: Backend> Mixer<B> for Aggregates<B> {
    fn mix(
        &mut self,
        backend: &mut B,
        mut neighborhood: Neighborhood<B>,
        summands: Summands<B>,
        mut first: Option<&mut DenseUnit<B>>,
        weights: &Weights<B>,
        clock: Option<&Clock<B>>,
    ) {
        let rows = neighborhood.rows;
        let mask = self.aggregates.mask(clock);
        let output = &mut self.aggregates.values;
        match (summands.input(), self.own_row, first.as_deref_mut()) {
            (Input::Aggregates { own, aggregates }, ..) => {
                copy_side_by_side(backend, rows, own.into_iter().chain([aggregates]), mask, output)
            }
            (input, None, _) => copy_side_by_side(backend, rows, [input.dense()], mask, output),
            (input, Some(own_row), Some(first)) if !neighborhood.has_state() => {
                let weight = first.step.linear.weight;
                let (epilogue, product) = first.product_target(weights, clock);
                return backend.aggregate_gemm(AggregateGemm {
                    graph: neighborhood.graph,
                    rows,
                    neighbors: neighborhood.neighbors,
                    source: input.dense(),
                    own_row,
                    mask,
                    aggregates: output,
                    weight,
                    epilogue,
                    output: product,
                });
            }
            (input, Some(own_row), _) => {
                neighborhood.aggregate(backend, input.dense(), own_row, mask, output)
            }
        }
        if let Some(first) = first {
            first.multiply(backend, rows, output, weights, clock);
        }
    }

    fn backward(&mut self, backend: &mut B, backward: Backward<B>, pass: &mut BackwardPass<B>) {
        let Backward { rows, first, block, previous, .. } = backward;
        first.multiply_backward(backend, rows, &mut self.aggregates, pass, previous.is_some());
        if let Some((previous, (site, estimator))) = previous.zip(block) {
            estimator.backward(
                backend,
                &site,
                self.aggregates.gradient(),
                previous.gradient_target(pass.clock),
            );
        }
    }

    fn dense_input(&self) -> Option<&Matrix<B>> {
        Some(&self.aggregates.values)
    }
}

fn copy_side_by_side<'a, B: Backend>(
    backend: &mut B,
    rows: Rows<B>,
    sources: impl IntoIterator<Item = Source<'a, B>>,
    mask: Option<Mask<B>>,
    output: &mut Matrix<B>,
) {
    let mut first_column = 0;
    for source in sources {
        backend.dropout(Dropout { rows, source, mask, first_column, output });
        first_column += source.matrix.stride();
    }
}
