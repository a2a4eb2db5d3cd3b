//! A layer and its passes. Training and inference run the same code, over other neighbourhoods.

use anyhow::Result;

use crate::backend::*;
use crate::estimator::{Estimator, Site};
use crate::model::layers::dense_step::{
    Activations, BackwardPass, DenseUnit, RunningFigures, mask,
};
use crate::model::layers::mixing::{Backward, Mixer, Sources, Summands, mixer};
use crate::model::{Input, LayerPlan, ModelPlan, Neighborhood, Products};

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
    /// The lists of neighbours that those rows have.
    pub lists: usize,
    pub sources: usize,
    /// Whether a first layer needs its sources' dense features by row, to drop or multiply them.
    pub copies_features: bool,
    /// Of the sparse rows that a first layer collects, if it reads any.
    pub sparse: Option<SparseBounds>,
    /// The sources of all the rows' edges, if the layer attends to their history.
    pub whole_sources: Option<usize>,
}

/// It first prepares each source alone, and then mixes the sources and runs its dense steps.
/// Inference runs those two halves apart, with a table between them.
pub struct Layer<B: Backend> {
    plan: LayerPlan,
    /// The sources' features by row, dropped. Later layers get such rows from the layer before.
    features: Option<Matrix<B>>,
    mixer: Box<dyn Mixer<B>>,
    /// Empty in the last layer of a companion pass.
    units: Vec<DenseUnit<B>>,
}

/// A model's layers. `capacity` gives that of the layer with each index.
pub fn layers<B: Backend>(
    memory: &mut B,
    model: &ModelPlan,
    capacity: impl Fn(usize) -> LayerCapacity,
    pass: Pass,
) -> Result<Vec<Layer<B>>> {
    let mut layers = Vec::new();
    for (index, plan) in model.layers.iter().enumerate() {
        let capacity = capacity(index);
        let next = model.layers.get(index + 1);
        // A step writes its outputs through the dropout of whatever reads them.
        let within = plan.steps[1..].iter().map(|step| step.dropout);
        let dropouts = within.chain([next.and_then(LayerPlan::source_dropout)]);
        let steps = if pass == Pass::Companion && next.is_none() { &[] } else { &plan.steps[..] };
        let units = steps
            .iter()
            .zip(dropouts)
            .map(|(step, dropout)| DenseUnit::new(memory, step, dropout, capacity.rows, pass));
        let units = units.collect::<Result<_>>()?;
        let features = capacity
            .copies_features
            .then(|| Matrix::new(memory, capacity.sources, plan.source_width()));
        layers.push(Layer {
            plan: plan.clone(),
            features: features.transpose()?,
            mixer: mixer(memory, plan, capacity, pass)?,
            units,
        });
    }
    Ok(layers)
}

impl<B: Backend> Layer<B> {
    pub fn plan(&self) -> &LayerPlan {
        &self.plan
    }

    pub fn output(&self) -> &Matrix<B> {
        &self.units[self.units.len() - 1].output.values
    }

    pub fn output_mut(&mut self) -> &mut Activations<B> {
        &mut self.units.last_mut().expect("a layer has a step").output
    }

    /// The dense rows that the last step reads, if it reads any.
    pub fn last_input(&self) -> Option<&Matrix<B>> {
        match &self.units[..] {
            [.., before, _] => Some(&before.output.values),
            _ => self.mixer.dense_input(),
        }
    }

    pub fn running_figures(&mut self) -> impl Iterator<Item = RunningFigures<'_, B>> {
        self.units.iter_mut().filter_map(DenseUnit::running_figures)
    }

    /// Must follow each change of the weights, before the next forward pass.
    pub fn load_weights(&mut self, backend: &mut B, weights: &Weights<B>) {
        self.mixer.load_weights(backend, weights);
    }

    /// The first half. Without a clock there is no dropout.
    pub fn prepare(&mut self, backend: &mut B, sources: Sources<B>, products: &mut Products<B>) {
        let mask = mask(self.plan.source_dropout(), sources.clock);
        if let Some(output) = self.features.as_mut().filter(|_| sources.must_be_read(mask)) {
            backend.dropout(Dropout {
                rows: sources.rows,
                source: sources.input.dense(),
                mask,
                first_column: 0,
                output,
            });
        }
        let Sources { rows, input, weights, clock, recall, are_unchanged } = sources;
        let input = self.features.as_ref().map_or(input, Input::by_row);
        self.mixer.prepare(
            backend,
            Sources { rows, input, weights, clock, recall, are_unchanged },
            products,
        );
    }

    /// What the second half sums, after [`Layer::prepare`] on this input.
    pub fn prepared<'a>(&'a self, input: Input<'a, B>, products: &'a Products<B>) -> Input<'a, B> {
        self.mixer.prepared(self.features.as_ref().map_or(input, Input::by_row), products)
    }

    /// The second half. Without a clock there is no dropout.
    pub fn forward(
        &mut self,
        backend: &mut B,
        neighborhood: Neighborhood<B>,
        summands: Summands<B>,
        weights: &Weights<B>,
        clock: Option<&Clock<B>>,
    ) {
        let rows = neighborhood.rows;
        let summands = match (summands, &self.features) {
            (Summands::Fresh(_, products), Some(copy)) => {
                Summands::Fresh(Input::by_row(copy), products)
            }
            (summands, _) => summands,
        };
        self.mixer.mix(backend, neighborhood, summands, self.units.first_mut(), weights, clock);
        for index in 0..self.units.len() {
            let (before, after) = self.units.split_at_mut(index);
            if let Some(before) = before.last() {
                after[0].multiply(backend, rows, &before.output.values, weights, clock);
            }
            after[0].normalize(backend, rows, weights, clock);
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
        for index in (1..self.units.len()).rev() {
            let (before, after) = self.units.split_at_mut(index);
            after[0].normalize_backward(backend, rows, pass);
            after[0].multiply_backward(backend, rows, &mut before[index - 1].output, pass, true);
        }
        let first = &mut self.units[0];
        first.normalize_backward(backend, rows, pass);
        let backward =
            Backward { rows, first, block, previous, features: self.features.as_ref(), products };
        self.mixer.backward(backend, backward, pass);
    }
}
