//! Sums each relation's neighbours apart, and multiplies each sum by a weight of its own.
//!
//! Most nodes have few of the relations, so the sums have a row for each pair of a node and a
//! relation that exists. The node's own row is one more pair, whose only edge is from itself.

use anyhow::Result;

use super::{Backward, Mixer, Summands};
use crate::backend::*;
use crate::model::layers::arranged::ArrangedWeight;
use crate::model::layers::dense_step::{Activations, DenseUnit};
use crate::model::{
    Arithmetic, BackwardPass, FETCHED_VALUE, LayerCapacity, LayerPlan, LayerSize, Neighborhood,
    Pass,
};

pub struct ByRelation<M: Memory> {
    /// By pair.
    aggregates: Activations<M>,
    /// By pair: its product, and later the gradient of its node's.
    products: Matrix<M>,
    weight: ArrangedWeight<M>,
}

/// A bound, in which each edge has a pair to itself.
pub fn arithmetic(plan: &LayerPlan, size: LayerSize) -> Arithmetic {
    let values = (size.edges + size.rows) as f64 * plan.row_values();
    Arithmetic { aggregation: values, product: values * plan.steps[0].outputs as f64 }
}

/// In dense multiply-adds. Each pair's sum is written, read again, and multiplied.
pub fn cost(plan: &LayerPlan, size: LayerSize, pairs: usize) -> f64 {
    let fetched = FETCHED_VALUE * (size.edges + 2 * pairs) as f64;
    (fetched + (pairs * plan.steps[0].outputs) as f64) * plan.row_values()
}

impl<M: Memory> ByRelation<M> {
    pub fn new(
        memory: &mut M,
        plan: &LayerPlan,
        capacity: LayerCapacity,
        pass: Pass,
    ) -> Result<Self> {
        let aggregates = Matrix::new(memory, capacity.lists, plan.source_width())?;
        Ok(ByRelation {
            aggregates: Activations::plain(aggregates, plan.aggregate_dropout()),
            products: Matrix::new(memory, capacity.lists, plan.steps[0].outputs)?,
            weight: ArrangedWeight::new(memory, plan, pass)?,
        })
    }
}

impl<B: Backend> Mixer<B> for ByRelation<B> {
    fn load_weights(&mut self, backend: &mut B, weights: &Weights<B>) {
        self.weight.load(backend, weights);
    }

    fn mix(
        &mut self,
        backend: &mut B,
        mut neighborhood: Neighborhood<B>,
        summands: Summands<B>,
        first: Option<&mut DenseUnit<B>>,
        weights: &Weights<B>,
        clock: Option<&Clock<B>>,
    ) {
        let Neighborhood { graph, rows, pairs, .. } = neighborhood;
        let pairs = pairs.expect("a graph with relations has pairs");
        let source = summands.input().dense();
        let mask = self.aggregates.mask(clock);
        let aggregates = &mut self.aggregates.values;
        neighborhood.aggregate(backend, source, OwnRow::Omitted, mask, aggregates);
        if neighborhood.has_state() {
            // The own rows are known, and so are not to be estimated.
            backend.dropout(Dropout { rows, source, mask, first_column: 0, output: aggregates });
        }
        let Some(first) = first else { return };
        backend.relation_gemm(RelationGemm {
            pairs,
            input: aggregates,
            weights: &self.weight.weights,
            output: &mut self.products,
        });
        let (epilogue, output) = first.product_target(weights, clock);
        backend.aggregate_products(AggregateProducts {
            graph,
            rows,
            neighbors: pairs.of_each_owner(),
            source: Source { matrix: &self.products, by_node: false },
            own_row: OwnRow::Omitted,
            epilogue,
            output,
        });
    }

    fn backward(&mut self, backend: &mut B, backward: Backward<B>, pass: &mut BackwardPass<B>) {
        backward.bias_gradient(backend, pass);
        let Backward { first, block, previous, .. } = backward;
        let (site, estimator) = block.expect("a layer with relations has a block");
        let pairs = site.sample.pairs.as_ref().expect("a graph with relations has pairs");
        backend.dropout(Dropout {
            rows: pairs.owner_rows(),
            source: Source { matrix: first.output.gradient(), by_node: true },
            mask: None,
            first_column: 0,
            output: &mut self.products,
        });
        backend.relation_gemm_weight_gradient(RelationGemmWeightGradient {
            pairs,
            gradient: &self.products,
            input: &self.aggregates.values,
            gradients: &mut self.weight.gradients,
        });
        self.weight.store_gradient(backend, pass.gradients);
        let Some(previous) = previous else { return };
        let GradientTarget { mask, output, .. } = self.aggregates.gradient_target(pass.clock);
        backend.relation_gemm_input_gradient(RelationGemmInputGradient {
            pairs,
            gradient: &self.products,
            weights: &self.weight.weights,
            mask,
            output,
        });
        let target = previous.gradient_target(pass.clock);
        estimator.backward(backend, &site, self.aggregates.gradient(), target);
    }

    /// Its first rows are the nodes' own.
    fn dense_input(&self) -> Option<&Matrix<B>> {
        Some(&self.aggregates.values)
    }
}
