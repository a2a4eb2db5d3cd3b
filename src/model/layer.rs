//! The dense steps of one layer, forward and backward, with the activations between them.

use anyhow::Result;

use super::DenseStep;
use crate::backend::*;
use crate::random::Key;

/// The key and rate of the dropout before a dense step.
pub type DropoutPlan = Option<(Key, f32)>;

/// A matrix of the forward pass, and the place of its gradient.
pub struct Activations<M: Memory> {
    pub values: Matrix<M>,
    /// The dropout that the values are written through.
    dropout: DropoutPlan,
    /// The activation whose slope the gradient must be multiplied by as it is written.
    gate: Option<Activation>,
    /// `None` if the gradient overwrites the values, which by then nothing needs.
    gradient: Option<Matrix<M>>,
}

impl<M: Memory> Activations<M> {
    fn forward_target<'a>(
        &'a mut self,
        clock: Option<&'a Clock<M>>,
    ) -> (&'a mut Matrix<M>, Option<Mask<'a, M>>) {
        (&mut self.values, mask(self.dropout, clock))
    }

    /// Where to write the gradient, and the gate to write it through.
    pub fn backward_target(&mut self) -> (&mut Matrix<M>, Option<Gate<'_, M>>) {
        match &mut self.gradient {
            None => (&mut self.values, None),
            Some(gradient) => {
                (gradient, self.gate.map(|activation| Gate { activation, output: &self.values }))
            }
        }
    }

    /// The logits, and the place for their gradient.
    pub fn logits_and_gradient(&mut self) -> (&Matrix<M>, &mut Matrix<M>) {
        (&self.values, self.gradient.as_mut().expect("logits keep their gradient apart"))
    }
}

fn mask<M: Memory>(dropout: DropoutPlan, clock: Option<&Clock<M>>) -> Option<Mask<'_, M>> {
    dropout.zip(clock).map(|((key, rate), clock)| Mask { key, rate, clock })
}

/// A product that a norm follows, and its rows' statistics.
type Normed<M> = (Matrix<M>, <M as Memory>::Buffer<[f32; 2]>);

struct Dense<M: Memory> {
    step: DenseStep,
    normed: Option<Normed<M>>,
}

pub struct Layer<M: Memory> {
    steps: Vec<Dense<M>>,
    /// The aggregate, and then each step's output.
    activations: Vec<Activations<M>>,
}

impl<M: Memory> Layer<M> {
    /// For steps of at most `rows` rows. With no steps to run it holds only the aggregate.
    pub fn new(
        memory: &mut M,
        aggregate_width: usize,
        steps: &[(DenseStep, DropoutPlan)],
        rows: usize,
        backward: bool,
    ) -> Result<Self> {
        let dropout = |index: usize| steps.get(index).and_then(|(_, dropout)| *dropout);
        let values = Matrix::new(memory, rows, aggregate_width)?;
        let aggregate = Activations { values, dropout: dropout(0), gate: None, gradient: None };
        let mut layer = Layer { steps: Vec::new(), activations: vec![aggregate] };
        for (index, (step, _)) in steps.iter().enumerate() {
            let (is_logits, gate) =
                (step.activation.is_none(), step.activation.filter(|_| step.affine.is_none()));
            let precision = if is_logits { Precision::F32 } else { memory.precision() };
            let values = Matrix::with_precision(memory, rows, step.outputs, precision)?;
            let gradient = (backward && (is_logits || gate.is_some()))
                .then(|| Matrix::new(memory, rows, step.outputs));
            layer.activations.push(Activations {
                values,
                dropout: dropout(index + 1),
                gate,
                gradient: gradient.transpose()?,
            });
            let normed = match step.affine {
                Some(_) => Some((Matrix::new(memory, rows, step.outputs)?, memory.allocate(rows)?)),
                None => None,
            };
            layer.steps.push(Dense { step: step.clone(), normed });
        }
        Ok(layer)
    }

    /// Where the aggregate goes, and the mask to write it through. Without a clock there is no dropout.
    pub fn input<'a>(
        &'a mut self,
        clock: Option<&'a Clock<M>>,
    ) -> (&'a mut Matrix<M>, Option<Mask<'a, M>>) {
        self.activations[0].forward_target(clock)
    }

    /// After [`Layer::backward`].
    pub fn input_gradient(&self) -> &Matrix<M> {
        &self.activations[0].values
    }

    pub fn output(&self) -> &Matrix<M> {
        &self.activations[self.steps.len()].values
    }

    pub fn output_mut(&mut self) -> &mut Activations<M> {
        &mut self.activations[self.steps.len()]
    }

    /// The last step, and the matrix that it reads.
    pub fn last_input(&self) -> (&DenseStep, &Matrix<M>) {
        let last = self.steps.len() - 1;
        (&self.steps[last].step, &self.activations[last].values)
    }
}

impl<B: Backend> Layer<B> {
    pub fn forward(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        weights: &Weights<B>,
        clock: Option<&Clock<B>>,
    ) {
        for (index, Dense { step, normed }) in self.steps.iter_mut().enumerate() {
            let (before, after) = self.activations.split_at_mut(index + 1);
            let (input, linear, (output, mask)) =
                (&before[index].values, step.linear, after[0].forward_target(clock));
            match (normed, step.affine, step.activation) {
                (Some((product, statistics)), Some(affine), Some(activation)) => {
                    backend.gemm(Gemm {
                        rows,
                        input,
                        weights,
                        linear,
                        activation: None,
                        mask: None,
                        output: product,
                    });
                    backend.layer_norm(LayerNorm {
                        rows,
                        input: product,
                        weights,
                        affine,
                        activation,
                        mask,
                        statistics,
                        output,
                    });
                }
                (_, _, activation) => {
                    backend.gemm(Gemm { rows, input, weights, linear, activation, mask, output })
                }
            }
        }
    }

    /// Starts from the gradient in the output's [`Activations::backward_target`], and goes as far
    /// as the aggregate's only if `to_input`.
    pub fn backward(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        (weights, gradients): (&Weights<B>, &mut B::Buffer<f32>),
        clock: &Clock<B>,
        to_input: bool,
    ) {
        for (index, Dense { step, normed }) in self.steps.iter().enumerate().rev() {
            let (before, after) = self.activations.split_at_mut(index + 1);
            let (input, gradient, linear) =
                (&mut before[index], after[0].backward_target().0, step.linear);
            if let (Some((product, statistics)), Some(affine), Some(activation)) =
                (normed, step.affine, step.activation)
            {
                backend.layer_norm_backward(LayerNormBackward {
                    rows,
                    input: product,
                    statistics,
                    weights,
                    affine,
                    activation,
                    gradient,
                    gradients,
                });
            }
            backend.gemm_weight_gradient(GemmWeightGradient {
                rows,
                gradient,
                input: &input.values,
                linear,
                gradients,
            });
            if index > 0 || to_input {
                let (mask, (output, gate)) =
                    (mask(input.dropout, Some(clock)), input.backward_target());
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

/// Fills the first layer's input from its aggregates, after GraphSAGE's own rows if there are any.
pub fn copy_preaggregated<B: Backend>(
    backend: &mut B,
    rows: Rows<B>,
    own: Option<Source<B>>,
    aggregates: Source<B>,
    (output, mask): (&mut Matrix<B>, Option<Mask<B>>),
) {
    let mut first_column = 0;
    for source in own.into_iter().chain([aggregates]) {
        backend.dropout(Dropout { rows, source, mask, first_column, output });
        first_column += source.matrix.stride();
    }
}

/// The layers of a model. `rows` gives each layer's capacity, and `dropout` each dense step's.
pub fn layers<M: Memory>(
    memory: &mut M,
    steps: &[DenseStep],
    dropout: impl Fn(usize) -> DropoutPlan,
    rows: impl Fn(usize) -> usize,
    pass: Pass,
) -> Result<Vec<Layer<M>>> {
    let planned: Vec<_> =
        steps.iter().enumerate().map(|(index, step)| (step.clone(), dropout(index))).collect();
    let last = steps[steps.len() - 1].layer;
    let groups = planned.chunk_by(|(a, _), (b, _)| a.layer == b.layer).enumerate();
    groups
        .map(|(layer, steps)| {
            let wanted = if pass == Pass::Aggregates && layer == last { &[] } else { steps };
            Layer::new(
                memory,
                steps[0].0.input_width(),
                wanted,
                rows(layer),
                pass == Pass::Training,
            )
        })
        .collect()
}

/// What a set of layers is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Training,
    Inference,
    /// A forward pass that ends at the last aggregate.
    Aggregates,
}
