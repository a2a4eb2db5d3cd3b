//! Multiplies each source first, and then sums the products. That is cheaper where a layer narrows.

use anyhow::Result;

use super::source_product::SourceProduct;
use super::{Backward, Mixer, Products, Sources, Summands};
use crate::backend::*;
use crate::model::layers::dense_step::DenseUnit;
use crate::model::{
    Arithmetic, BackwardPass, Input, LayerCapacity, LayerPlan, LayerSize, Neighborhood, Pass,
};

pub struct SummedProducts<M: Memory> {
    own_row: OwnRow,
    product: SourceProduct<M>,
}

pub fn arithmetic(plan: &LayerPlan, size: LayerSize) -> Arithmetic {
    let step = &plan.steps[0];
    let outputs = step.outputs as f64;
    let rows = step.parts as f64 * size.sources as f64;
    Arithmetic {
        aggregation: plan.terms(size) * outputs,
        product: rows * plan.row_values() * outputs,
    }
}

impl<M: Memory> SummedProducts<M> {
    pub fn new(
        memory: &mut M,
        plan: &LayerPlan,
        capacity: LayerCapacity,
        pass: Pass,
    ) -> Result<Self> {
        Ok(SummedProducts {
            own_row: plan.own_row().expect("only a layer that mixes multiplies first"),
            product: SourceProduct::new(memory, plan, capacity, pass)?,
        })
    }
}

impl<B: Backend> Mixer<B> for SummedProducts<B> {
    fn load_weights(&mut self, backend: &mut B, weights: &Weights<B>) {
        self.product.load_weights(backend, weights);
    }

    fn prepare(&mut self, backend: &mut B, sources: Sources<B>, products: &mut Products<B>) {
        self.product.forward(backend, &sources, products);
    }

    fn prepared<'a>(&'a self, _input: Input<'a, B>, products: &'a Products<B>) -> Input<'a, B> {
        Input::by_row(products.matrix())
    }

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
        let input = match summands {
            Summands::Fresh(input, products) => self.prepared(input, products),
            Summands::Stored(input) => input,
        };
        let (epilogue, output) = first.product_target(weights, clock);
        backend.aggregate_products(AggregateProducts {
            graph,
            rows,
            neighbors,
            source: input.dense(),
            own_row: self.own_row,
            epilogue,
            output,
        });
    }

    fn backward(&mut self, backend: &mut B, backward: Backward<B>, pass: &mut BackwardPass<B>) {
        backward.bias_gradient(backend, pass);
        let Backward { rows, first, block, previous, features, products } = backward;
        let (site, _) = block.expect("a layer that multiplies first has a block");
        let output = products.with_width(first.step.products_width());
        backend.aggregate_products_backward(AggregateProductsBackward {
            graph: site.graph,
            destinations: rows,
            sources: site.sources,
            transposed: site.sample.transposed(),
            scales: &site.sample.block.scales,
            own_row: self.own_row,
            gradient: first.output.gradient(),
            output,
        });
        let input = previous.as_ref().map(|previous| &previous.values).or(features);
        self.product.weight_gradient(backend, site.sources, input, output, pass);
        self.product.input_gradient(backend, site.sources, output, previous, pass);
    }
}
