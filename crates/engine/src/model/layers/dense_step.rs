//! A dense step's buffers, and its passes from the product on.

use std::ops::Range;

use anyhow::Result;
use vrgnn_store::padded;

use crate::backend::*;
use crate::model::{DenseStep, DropoutPlan, Pass, StepNorm};

/// Without a clock there is no dropout.
pub fn mask<M: Memory>(
    dropout: Option<DropoutPlan>,
    clock: Option<&Clock<M>>,
) -> Option<Mask<'_, M>> {
    dropout.zip(clock).map(|(DropoutPlan { key, rate }, clock)| Mask { key, rate, clock })
}

/// A matrix of the forward pass, and the place of its gradient.
pub struct Activations<M: Memory> {
    pub values: Matrix<M>,
    /// The dropout that the values are written through.
    dropout: Option<DropoutPlan>,
    /// The activation whose slope the gradient must be multiplied by as it is written.
    gate: Option<Activation>,
    /// `None` if the gradient overwrites the values, which by then nothing needs.
    gradient: Option<Matrix<M>>,
}

impl<M: Memory> Activations<M> {
    /// For values that no activation made.
    pub fn plain(values: Matrix<M>, dropout: Option<DropoutPlan>) -> Self {
        Activations { values, dropout, gate: None, gradient: None }
    }

    pub fn mask<'a>(&self, clock: Option<&'a Clock<M>>) -> Option<Mask<'a, M>> {
        mask(self.dropout, clock)
    }

    pub fn gradient_target<'a>(&'a mut self, clock: &'a Clock<M>) -> GradientTarget<'a, M> {
        let mask = self.mask(Some(clock));
        let Some(output) = &mut self.gradient else {
            return GradientTarget { mask, gate: None, output: &mut self.values };
        };
        let gate = self.gate.map(|activation| Gate { activation, output: &self.values });
        GradientTarget { mask, gate, output }
    }

    /// After the gradient has been written to its target.
    pub fn gradient(&self) -> &Matrix<M> {
        self.gradient.as_ref().unwrap_or(&self.values)
    }

    /// The logits, and the place for their gradient.
    pub fn logits_and_gradient(&mut self) -> (&Matrix<M>, &mut Matrix<M>) {
        (&self.values, self.gradient.as_mut().expect("logits keep their gradient apart"))
    }
}

/// What a norm keeps between the passes.
enum NormState<M: Memory> {
    Layer {
        affine: Affine,
        statistics: M::Buffer<[f32; 2]>,
    },
    Batch {
        affine: Affine,
        /// Where the flat vector holds the running figures.
        stored: Range<usize>,
        /// Inference has none, since it reads the stored figures.
        statistics: Option<M::Buffer<f32>>,
        /// Only training's own pass has them.
        running: Option<M::Buffer<f32>>,
    },
}

/// A norm's running figures, which training keeps apart from the weights.
pub struct RunningFigures<'a, M: Memory> {
    pub step_name: &'a str,
    /// Their place in the flat vector.
    pub stored: Range<usize>,
    pub buffer: &'a mut M::Buffer<f32>,
}

pub struct DenseUnit<M: Memory> {
    pub step: DenseStep,
    /// The product that a norm follows, and the norm.
    normed: Option<(Matrix<M>, NormState<M>)>,
    pub output: Activations<M>,
}

impl<M: Memory> DenseUnit<M> {
    /// For at most `rows` rows, whose outputs go through the `dropout` of whatever reads them.
    pub fn new(
        memory: &mut M,
        step: &DenseStep,
        dropout: Option<DropoutPlan>,
        rows: usize,
        pass: Pass,
    ) -> Result<Self> {
        let is_logits = step.is_last;
        let gate = step.activation.filter(|_| step.norm.is_none());
        let precision = if is_logits { Precision::F32 } else { memory.precision() };
        let values = Matrix::with_precision(memory, rows, step.outputs, precision)?;
        let has_gradient = pass == Pass::Training && (is_logits || gate.is_some());
        let gradient = has_gradient.then(|| Matrix::new(memory, rows, step.outputs)).transpose()?;

        let figures = 2 * padded(step.outputs);
        let norm = match step.norm {
            None => None,
            Some(StepNorm::Layer(affine)) => {
                Some(NormState::Layer { affine, statistics: memory.allocate(rows)? })
            }
            Some(StepNorm::Batch { affine, running }) => Some(NormState::Batch {
                affine,
                stored: running..running + figures,
                statistics: (pass != Pass::Inference)
                    .then(|| memory.allocate(figures))
                    .transpose()?,
                running: (pass == Pass::Training).then(|| memory.allocate(figures)).transpose()?,
            }),
        };
        let product =
            norm.is_some().then(|| Matrix::new(memory, rows, step.outputs)).transpose()?;
        let output = Activations { values, dropout, gate, gradient };
        Ok(DenseUnit { step: step.clone(), normed: product.zip(norm), output })
    }

    /// Where the product goes, and what happens to it on the way.
    pub fn product_target<'a>(
        &'a mut self,
        weights: &'a Weights<M>,
        clock: Option<&'a Clock<M>>,
    ) -> (Epilogue<'a, M>, &'a mut Matrix<M>) {
        let bare = Epilogue { weights, bias: self.step.linear.bias, activation: None, mask: None };
        match &mut self.normed {
            Some((product, _)) => (bare, product),
            None => {
                let mask = self.output.mask(clock);
                (
                    Epilogue { activation: self.step.activation, mask, ..bare },
                    &mut self.output.values,
                )
            }
        }
    }

    pub fn running_figures(&mut self) -> Option<RunningFigures<'_, M>> {
        let Some((_, NormState::Batch { stored, running: Some(buffer), .. })) = &mut self.normed
        else {
            return None;
        };
        Some(RunningFigures { step_name: &self.step.name, stored: stored.clone(), buffer })
    }
}

impl<B: Backend> DenseUnit<B> {
    /// The product of dense rows.
    pub fn multiply(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        input: &Matrix<B>,
        weights: &Weights<B>,
        clock: Option<&Clock<B>>,
    ) {
        let linear = self.step.linear;
        let (Epilogue { activation, mask, .. }, output) = self.product_target(weights, clock);
        backend.gemm(Gemm { rows, input, weights, linear, activation, mask, output });
    }

    /// From the gradient of the product to those of its parameters and, if it needs one, its input.
    pub fn multiply_backward(
        &self,
        backend: &mut B,
        rows: Rows<B>,
        input: &mut Activations<B>,
        pass: &mut BackwardPass<B>,
        to_input: bool,
    ) {
        let gradient = self.output.gradient();
        let linear = self.step.linear;
        backend.gemm_weight_gradient(GemmWeightGradient {
            rows,
            gradient,
            input: &input.values,
            linear,
            gradients: pass.gradients,
        });
        if to_input {
            let GradientTarget { mask, gate, output } = input.gradient_target(pass.clock);
            let weights = pass.weights;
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

    /// What follows the product, unless its epilogue has done it all.
    pub fn normalize(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        weights: &Weights<B>,
        clock: Option<&Clock<B>>,
    ) {
        let Some(((input, norm), activation)) = self.normed.as_mut().zip(self.step.activation)
        else {
            return;
        };
        let mask = self.output.mask(clock);
        let output = &mut self.output.values;
        match *norm {
            NormState::Layer { affine, ref mut statistics } => {
                backend.layer_norm(LayerNorm {
                    rows,
                    input,
                    weights,
                    affine,
                    activation,
                    mask,
                    statistics,
                    output,
                });
            }
            NormState::Batch { affine, ref stored, ref mut statistics, ref mut running } => {
                let moments = match statistics {
                    Some(statistics) => Moments::OfRows { statistics, running: running.as_mut() },
                    None => Moments::Stored {
                        mean: stored.start,
                        variance: stored.start + stored.len() / 2,
                    },
                };
                backend.batch_norm(BatchNorm {
                    rows,
                    input,
                    weights,
                    affine,
                    activation,
                    mask,
                    moments,
                    output,
                });
            }
        }
    }

    /// Turns the output's gradient into the product's.
    pub fn normalize_backward(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        pass: &mut BackwardPass<B>,
    ) {
        let Some(((input, norm), activation)) = self.normed.as_ref().zip(self.step.activation)
        else {
            return;
        };
        let gradient = &mut self.output.values;
        let weights = pass.weights;
        let gradients = &mut *pass.gradients;
        match *norm {
            NormState::Layer { affine, ref statistics } => {
                backend.layer_norm_backward(LayerNormBackward {
                    rows,
                    input,
                    statistics,
                    weights,
                    affine,
                    activation,
                    gradient,
                    gradients,
                })
            }
            NormState::Batch { affine, ref statistics, .. } => {
                let statistics = statistics.as_ref().expect("training keeps the statistics");
                backend.batch_norm_backward(BatchNormBackward {
                    rows,
                    input,
                    statistics,
                    weights,
                    affine,
                    activation,
                    gradient,
                    gradients,
                });
            }
        }
    }
}

/// What every part of a backward pass uses.
pub struct BackwardPass<'a, M: Memory> {
    pub weights: &'a Weights<M>,
    /// Laid out as the weights. Each is overwritten once.
    pub gradients: &'a mut M::Buffer<f32>,
    /// If there is one, a sparse first layer gives only the gradient's rows that it lists here.
    pub touched: Option<&'a mut ColumnList<M>>,
    /// Whether the blocks are those of the pass before.
    pub repeats_blocks: bool,
    pub clock: &'a Clock<M>,
}
