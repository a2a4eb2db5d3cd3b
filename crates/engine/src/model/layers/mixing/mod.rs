//! The ways in which a layer gets from its sources to its first step's product. Each has a file.

mod aggregates;
mod attention;
mod products;
mod projection;
mod propagation;
mod relations;
mod source_product;
mod sparse_terms;

use anyhow::Result;

use crate::backend::*;
use crate::estimator::{Estimator, Recall, Site};
use crate::model::layers::dense_step::{Activations, BackwardPass, DenseUnit};
use crate::model::{
    Arithmetic, Input, LayerCapacity, LayerPlan, LayerSize, Mixing, Neighborhood, Order, Pass,
};
pub use source_product::Products;

/// One way of mixing, with its buffers.
pub trait Mixer<B: Backend> {
    /// Must follow each change of the weights, before the next forward pass.
    fn load_weights(&mut self, _backend: &mut B, _weights: &Weights<B>) {}

    /// Works on each source alone, before any edge is read.
    fn prepare(&mut self, _backend: &mut B, _sources: Sources<B>, _products: &mut Products<B>) {}

    /// What [`Mixer::prepare`] has made of this input.
    fn prepared<'a>(&'a self, input: Input<'a, B>, _products: &'a Products<B>) -> Input<'a, B> {
        input
    }

    /// Sums over the edges, and writes the product of the `first` step. A companion pass ends at
    /// the last layer's aggregates, and so has no such step there.
    fn mix(
        &mut self,
        backend: &mut B,
        neighborhood: Neighborhood<B>,
        summands: Summands<B>,
        first: Option<&mut DenseUnit<B>>,
        weights: &Weights<B>,
        clock: Option<&Clock<B>>,
    );

    /// From the gradient of that product to those of its parameters, and of the layer before.
    fn backward(&mut self, backend: &mut B, backward: Backward<B>, pass: &mut BackwardPass<B>);

    /// The dense rows that the first step multiplies, if this way forms them.
    fn dense_input(&self) -> Option<&Matrix<B>> {
        None
    }
}

/// The rows that a layer is given.
pub struct Sources<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub input: Input<'a, M>,
    pub weights: &'a Weights<M>,
    pub clock: Option<&'a Clock<M>>,
    pub recall: Option<Recall<'a, M>>,
    /// Whether the rows and their input are those of the pass before.
    pub are_unchanged: bool,
}

impl<M: Memory> Sources<'_, M> {
    /// False if a copy that the pass before made of them, through this mask, would be made again.
    pub fn must_be_read(&self, mask: Option<Mask<M>>) -> bool {
        !self.are_unchanged || mask.is_some()
    }
}

/// What a layer sums over its edges.
pub enum Summands<'a, M: Memory> {
    /// What the layer itself has just prepared from this input.
    Fresh(Input<'a, M>, &'a Products<M>),
    /// Rows that are prepared already, as those in a table of inference are.
    Stored(Input<'a, M>),
}

impl<'a, M: Memory> Summands<'a, M> {
    /// For a way that prepares nothing.
    fn input(self) -> Input<'a, M> {
        let (Summands::Fresh(input, _) | Summands::Stored(input)) = self;
        input
    }
}

/// What a mixer's backward pass works with.
pub struct Backward<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    /// Its output holds the gradient of its product.
    pub first: &'a DenseUnit<M>,
    /// The block that was sampled for this layer, if any was.
    pub block: Option<(Site<'a, M>, &'a Estimator<M>)>,
    /// The output of the layer before.
    pub previous: Option<&'a mut Activations<M>>,
    /// A first layer's copy of its features, if it has one.
    pub features: Option<&'a Matrix<M>>,
    pub products: &'a mut Products<M>,
}

impl<B: Backend> Backward<'_, B> {
    /// For a way in which no dense product gives it along with the weight's.
    fn bias_gradient(&self, backend: &mut B, pass: &mut BackwardPass<B>) {
        if !self.first.step.has_bias {
            return;
        }
        backend.bias_gradient(BiasGradient {
            rows: self.rows,
            gradient: self.first.output.gradient(),
            bias: self.first.step.linear.bias,
            gradients: pass.gradients,
        });
    }
}

#[derive(Clone, Copy)]
enum Way {
    Aggregates,
    SparseTerms,
    Products,
    Attention(Heads),
    Relations,
    Projection,
    Propagation { width: usize, layers: usize },
}

impl LayerPlan {
    fn way(&self) -> Way {
        if let Mixing::Propagation { width, layers } = self.mixing {
            return Way::Propagation { width, layers };
        }
        match (self.steps[0].heads(), self.order) {
            (Some(heads), _) => Way::Attention(heads),
            (None, Order::ProductFirst) => Way::Products,
            (None, Order::AggregateFirst) if self.is_sparse() => Way::SparseTerms,
            _ if self.mixing == Mixing::Relations => Way::Relations,
            _ if !self.steps[0].has_bias => Way::Projection,
            (None, Order::AggregateFirst) => Way::Aggregates,
        }
    }

    pub fn arithmetic(&self, size: LayerSize) -> Arithmetic {
        match self.way() {
            Way::Relations => relations::arithmetic(self, size),
            Way::Aggregates | Way::Projection => aggregates::arithmetic(self, size),
            Way::Propagation { width, .. } => propagation::arithmetic(self, width, size),
            Way::SparseTerms => sparse_terms::arithmetic(self, size),
            Way::Products => products::arithmetic(self, size),
            Way::Attention(heads) => attention::arithmetic(self, heads, size),
        }
    }

    /// As [`LayerPlan::cost`], where the rows are known to have this many lists.
    pub fn cost_by_list(&self, size: LayerSize, lists: usize) -> f64 {
        match self.way() {
            Way::Relations => relations::cost(self, size, lists),
            _ => self.cost(size),
        }
    }
}

pub fn mixer<B: Backend>(
    memory: &mut B,
    plan: &LayerPlan,
    capacity: LayerCapacity,
    pass: Pass,
) -> Result<Box<dyn Mixer<B>>> {
    Ok(match plan.way() {
        Way::Aggregates => Box::new(aggregates::Aggregates::new(memory, plan, capacity)?),
        Way::SparseTerms => Box::new(sparse_terms::SparseTerms::new(memory, plan, capacity)?),
        Way::Products => Box::new(products::SummedProducts::new(memory, plan, capacity, pass)?),
        Way::Relations => Box::new(relations::ByRelation::new(memory, plan, capacity, pass)?),
        Way::Projection => Box::new(projection::Projection::new(memory, plan, capacity, pass)?),
        Way::Propagation { width, layers } => {
            Box::new(propagation::Propagating::new(plan, width, layers))
        }
        Way::Attention(_) => Box::new(attention::Attending::new(memory, plan, capacity, pass)?),
    })
}
