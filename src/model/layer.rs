//! A layer and its passes. Training and inference run the same code, over other neighbourhoods.

use anyhow::Result;

use super::arranged::SparseUnit;
use super::dense_step::{Activations, BackwardPass, DenseUnit, RunningFigures, mask};
use super::intake::{Intake, Products};
use super::{Input, LayerPlan, ModelPlan, Neighborhood, Order};
use crate::backend::*;
use crate::estimator::{Estimator, Site};

/// What a set of layers is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Training,
    Inference,
    /// An estimator's second forward pass, which ends at the last aggregate.
    Companion,
}

/// Bounds on what a layer is given at once.
#[derive(Clone, Copy, Debug)]
pub struct LayerCapacity {
    pub rows: usize,
    pub sources: usize,
    /// The edges that it sums over, unless it is for inference, which lists none.
    pub edges: usize,
    /// Whether a first layer needs its sources' dense features by row, to drop or multiply them.
    pub copies_features: bool,
    /// Of the sparse rows that a first layer collects, if it reads any.
    pub sparse: Option<SparseBounds>,
    /// The sources of all the rows' edges, if the layer attends to their history.
    pub whole_sources: Option<usize>,
}

/// Inference runs the two halves apart, with a table between them.
pub struct Layer<M: Memory> {
    pub intake: Intake<M>,
    pub body: Body<M>,
}

/// The second half of a layer: the sum over the edges, and the dense steps.
pub struct Body<M: Memory> {
    plan: LayerPlan,
    opening: Opening<M>,
    /// Empty in the last layer of a companion pass.
    units: Vec<DenseUnit<M>>,
}

/// What the first step's product is made from.
enum Opening<M: Memory> {
    Aggregates(Activations<M>),
    SparseTerms(SparseUnit<M>),
    /// The intake has multiplied already.
    Products,
    /// The intake has scored its products too. `saved` is for the backward pass.
    Attention {
        heads: Heads,
        saved: Matrix<M>,
    },
}

/// A model's layers. `capacity` gives that of the layer with each index.
pub fn layers<M: Memory>(
    memory: &mut M,
    model: &ModelPlan,
    capacity: impl Fn(usize) -> LayerCapacity,
    pass: Pass,
) -> Result<Vec<Layer<M>>> {
    let mut layers = Vec::new();
    for (index, plan) in model.layers.iter().enumerate() {
        let capacity = capacity(index);
        let rows = capacity.rows;
        let next = model.layers.get(index + 1);
        let opening = match (plan.order, capacity.sparse) {
            (Order::ProductFirst, _) => match plan.steps[0].heads() {
                Some(heads) => Opening::Attention {
                    heads,
                    saved: Matrix::with_precision(
                        memory,
                        rows,
                        heads.saved_width(),
                        Precision::F32,
                    )?,
                },
                None => Opening::Products,
            },
            (_, Some(bounds)) => {
                Opening::SparseTerms(SparseUnit::new(memory, plan, rows, bounds, pass)?)
            }
            (_, None) => {
                let values = Matrix::new(memory, rows, plan.steps[0].input_width())?;
                Opening::Aggregates(Activations::plain(values, plan.aggregate_dropout()))
            }
        };

        // A step writes its outputs through the dropout of whatever reads them.
        let within = plan.steps[1..].iter().map(|step| step.dropout);
        let dropouts = within.chain([next.and_then(LayerPlan::source_dropout)]);
        let steps = if pass == Pass::Companion && next.is_none() { &[] } else { &plan.steps[..] };
        let units = steps
            .iter()
            .zip(dropouts)
            .map(|(step, dropout)| DenseUnit::new(memory, step, dropout, rows, pass));
        let body = Body { plan: plan.clone(), opening, units: units.collect::<Result<_>>()? };
        layers.push(Layer { intake: Intake::new(memory, plan, capacity, pass)?, body });
    }
    Ok(layers)
}

impl<M: Memory> Body<M> {
    pub fn plan(&self) -> &LayerPlan {
        &self.plan
    }

    pub fn output(&self) -> &Matrix<M> {
        &self.units[self.units.len() - 1].output.values
    }

    pub fn output_mut(&mut self) -> &mut Activations<M> {
        &mut self.units.last_mut().expect("a layer has a step").output
    }

    /// The dense rows that the last step reads, if it reads any.
    pub fn last_input(&self) -> Option<&Matrix<M>> {
        match (&self.units[..], &self.opening) {
            ([.., before, _], _) => Some(&before.output.values),
            (_, Opening::Aggregates(aggregates)) => Some(&aggregates.values),
            _ => None,
        }
    }

    pub fn running_figures(&mut self) -> impl Iterator<Item = RunningFigures<'_, M>> {
        self.units.iter_mut().filter_map(DenseUnit::running_figures)
    }
}

impl<B: Backend> Body<B> {
    /// `input` is what the intake gave. Without a clock there is no dropout.
    pub fn forward(
        &mut self,
        backend: &mut B,
        mut neighborhood: Neighborhood<B>,
        input: Input<B>,
        weights: &Weights<B>,
        clock: Option<&Clock<B>>,
    ) {
        let Neighborhood { graph, rows, neighbors, .. } = neighborhood;
        let own_row = self.plan.own_row();
        let mask = mask(self.plan.aggregate_dropout(), clock);
        if let Opening::Aggregates(Activations { values: output, .. }) = &mut self.opening {
            match (input, own_row) {
                (Input::Aggregates { own, aggregates }, _) => {
                    copy_side_by_side(
                        backend,
                        rows,
                        own.into_iter().chain([aggregates]),
                        mask,
                        output,
                    );
                }
                (_, None) => copy_side_by_side(backend, rows, [input.dense()], mask, output),
                (_, Some(own_row)) => {
                    neighborhood.aggregate(backend, input.dense(), own_row, mask, output)
                }
            }
        }

        let Some(first) = self.units.first_mut() else { return };
        match &mut self.opening {
            Opening::Aggregates(aggregates) => {
                first.multiply(backend, rows, &aggregates.values, weights, clock)
            }
            Opening::SparseTerms(unit) => {
                let mixing = own_row.map(|own_row| SparseMixing { graph, neighbors, own_row });
                unit.collect(backend, rows, input.sparse(), mixing, mask);
                let (epilogue, output) = first.product_target(weights, clock);
                unit.multiply(backend, rows, Some(epilogue), output);
            }
            Opening::Attention { heads, saved } => neighborhood.attend(
                backend,
                input,
                *heads,
                saved,
                first.product_target(weights, clock),
            ),
            Opening::Products => {
                let own_row = own_row.expect("only a layer that mixes multiplies first");
                let source = input.dense();
                let (epilogue, output) = first.product_target(weights, clock);
                backend.aggregate_products(AggregateProducts {
                    graph,
                    rows,
                    neighbors,
                    source,
                    own_row,
                    epilogue,
                    output,
                });
            }
        }
        first.normalize(backend, rows, weights, clock);

        for index in 1..self.units.len() {
            let (before, after) = self.units.split_at_mut(index);
            after[0].multiply(backend, rows, &before[index - 1].output.values, weights, clock);
            after[0].normalize(backend, rows, weights, clock);
        }
    }
}

fn copy_side_by_side<'a, B: Backend + 'a>(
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

impl<B: Backend> Layer<B> {
    /// Must follow each change of the weights, before the next forward pass.
    pub fn load_weights(&mut self, backend: &mut B, weights: &Weights<B>) {
        if let Some(arranged) = self.intake.arranged_weight() {
            arranged.load(backend, weights);
        }
        if let Opening::SparseTerms(unit) = &mut self.body.opening {
            unit.weight.load(backend, weights);
        }
    }

    /// From the gradient in the output's target to those of the parameters, and to that of the
    /// `previous` layer's output. `block` is the one that was sampled for this layer, if any was.
    pub fn backward(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        block: Option<(Site<B>, &Estimator<B>)>,
        previous: Option<&mut Activations<B>>,
        products: &mut Products<B>,
        pass: &mut BackwardPass<B>,
    ) {
        let units = &mut self.body.units;
        for index in (1..units.len()).rev() {
            let (before, after) = units.split_at_mut(index);
            after[0].normalize_backward(backend, rows, pass);
            after[0].multiply_backward(backend, rows, &mut before[index - 1].output, pass, true);
        }
        let first = &mut units[0];
        first.normalize_backward(backend, rows, pass);

        let gradient = first.output.gradient();
        let bias = first.step.linear.bias;
        match &mut self.body.opening {
            Opening::Aggregates(aggregates) => {
                first.multiply_backward(backend, rows, aggregates, pass, previous.is_some());
                if let Some((previous, (site, estimator))) = previous.zip(block) {
                    estimator.backward(
                        backend,
                        &site,
                        aggregates.gradient(),
                        previous.gradient_target(pass.clock),
                    );
                }
            }
            Opening::SparseTerms(unit) => {
                backend.bias_gradient(BiasGradient {
                    rows,
                    gradient,
                    bias,
                    gradients: pass.gradients,
                });
                unit.multiply_backward(backend, rows, gradient, pass.gradients);
            }
            opening @ (Opening::Products | Opening::Attention { .. }) => {
                backend.bias_gradient(BiasGradient {
                    rows,
                    gradient,
                    bias,
                    gradients: pass.gradients,
                });
                let (site, _) = block.expect("a layer that multiplies first has a block");
                let output = products.with_width(first.step.products_width());
                match (opening, &mut self.intake.scored) {
                    (Opening::Attention { saved, .. }, Some(scored)) => {
                        scored.backward(backend, &site, (gradient, saved), output, pass)
                    }
                    _ => backend.aggregate_products_backward(AggregateProductsBackward {
                        graph: site.graph,
                        destinations: rows,
                        sources: site.sources,
                        transposed: site.sample.transposed(),
                        scales: &site.sample.block.scales,
                        own_row: site.own_row,
                        gradient,
                        output,
                    }),
                }
                self.intake.backward(backend, &site, output, previous, pass);
            }
        }
    }
}
