//! Operands of the dense operations: dropout, products, layer norm, the loss and Adam.

use anyhow::Result;
use half::bf16;
use serde::{Deserialize, Serialize};
use vrgnn_store::random::Key;

use super::memory::copy_for_any_memory;
use super::{Clock, Matrix, Memory, Precision, Rows, Source, round_to_bf16};

pub const LAYER_NORM_EPSILON: f32 = 1e-5;
pub const ADAM_BETAS: [f64; 2] = [0.9, 0.999];
pub const ADAM_EPSILON: f32 = 1e-8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Activation {
    /// Lets NaN through, so that a diverged run shows in its loss.
    Relu,
    Elu,
}

/// A dropout mask, regenerated wherever it is needed. Column j (padding counted) of node u is kept
/// and scaled if its 16 bits of `key.at(step).at(u).pair_bits(j / 2)` are at least the threshold.
pub struct Mask<'a, M: Memory> {
    pub key: Key,
    /// In (0, 1).
    pub rate: f32,
    pub clock: &'a Clock<M>,
}

impl<M: Memory> Mask<'_, M> {
    pub fn threshold(&self) -> u32 {
        ((self.rate * 65536.0).round() as u32).min(65535)
    }

    pub fn scale(&self) -> f32 {
        1.0 / (1.0 - self.rate)
    }
}

/// Multiplies a gradient by an activation's slope, which follows from the activation's output y:
/// 1 if y > 0, and otherwise 0 (ReLU) or y + 1 (ELU).
pub struct Gate<'a, M: Memory> {
    pub activation: Activation,
    pub output: &'a Matrix<M>,
}

copy_for_any_memory!(Mask, Gate);

/// Where the gradient of a layer's input goes, which is overwritten with `gate(mask(gradient))`.
pub struct GradientTarget<'a, M: Memory> {
    pub mask: Option<Mask<'a, M>>,
    pub gate: Option<Gate<'a, M>>,
    pub output: &'a mut Matrix<M>,
}

/// All of a model's parameters, flat. Every tensor starts at a multiple of eight, and its padding is zero.
pub struct Weights<M: Memory> {
    pub len: usize,
    pub master: M::Buffer<f32>,
    /// `master` rounded, for products in bf16. Empty in float32.
    pub shadow: M::Buffer<bf16>,
}

impl<M: Memory> Weights<M> {
    pub fn new(memory: &mut M, len: usize) -> Result<Self> {
        let shadow_len = if memory.precision() == Precision::Bf16 { len } else { 0 };
        Ok(Weights { len, master: memory.allocate(len)?, shadow: memory.allocate(shadow_len)? })
    }

    pub fn write(&mut self, memory: &mut M, values: &[f32]) -> Result<()> {
        if memory.precision() == Precision::Bf16 {
            memory.write(&mut self.shadow, 0, &round_to_bf16(values))?;
        }
        memory.write(&mut self.master, 0, values)
    }
}

/// Where a product's parameters start, in the weights and in their gradients. The matrix has one
/// row for each column of the output's stride, each as long as the input's stride.
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    pub weight: usize,
    pub bias: usize,
}

/// Where a layer norm's parameters start. Each vector is as long as the rows' stride.
#[derive(Clone, Copy, Debug)]
pub struct Affine {
    pub weight: usize,
    pub bias: usize,
}

/// Copies each row's source row to the output, from `first_column` (a multiple of eight) on,
/// through the mask. The mask counts the output's columns.
pub struct Dropout<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub source: Source<'a, M>,
    pub mask: Option<Mask<'a, M>>,
    pub first_column: usize,
    pub output: &'a mut Matrix<M>,
}

/// `output = mask(activation(input Wᵀ + b))`. The output may be float32 in bf16, for logits.
pub struct Gemm<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub input: &'a Matrix<M>,
    pub weights: &'a Weights<M>,
    pub linear: Linear,
    pub activation: Option<Activation>,
    pub mask: Option<Mask<'a, M>>,
    pub output: &'a mut Matrix<M>,
}

/// `output = gate(mask(gradient W))`. The gate's matrix is the product's input, and so was written
/// through the mask: divide it by the mask's scale to get the activation's output.
pub struct GemmInputGradient<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub gradient: &'a Matrix<M>,
    pub weights: &'a Weights<M>,
    pub linear: Linear,
    pub mask: Option<Mask<'a, M>>,
    pub gate: Option<Gate<'a, M>>,
    pub output: &'a mut Matrix<M>,
}

/// Overwrites the weight's gradient with `gradientᵀ input`, and the bias's with the column sums of `gradient`.
pub struct GemmWeightGradient<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub gradient: &'a Matrix<M>,
    pub input: &'a Matrix<M>,
    pub linear: Linear,
    pub gradients: &'a mut M::Buffer<f32>,
}

/// `output = mask(activation((input − mean) · inverse deviation · weight + bias))`, over the
/// input's true width, with the biased variance.
pub struct LayerNorm<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub input: &'a Matrix<M>,
    pub weights: &'a Weights<M>,
    pub affine: Affine,
    pub activation: Activation,
    pub mask: Option<Mask<'a, M>>,
    /// Receives each row's mean and inverse deviation.
    pub statistics: &'a mut M::Buffer<[f32; 2]>,
    pub output: &'a mut Matrix<M>,
}

/// Turns the gradient of the activation's output into that of the norm's input, in place, and
/// overwrites the gradients of the affine parameters. The mask is not its business.
pub struct LayerNormBackward<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub input: &'a Matrix<M>,
    pub statistics: &'a M::Buffer<[f32; 2]>,
    pub weights: &'a Weights<M>,
    pub affine: Affine,
    pub activation: Activation,
    pub gradient: &'a mut Matrix<M>,
    pub gradients: &'a mut M::Buffer<f32>,
}

/// [`vrgnn_store::Labels`] on the device.
pub enum Targets<M: Memory> {
    Single(M::Buffer<i32>),
    Multi(M::Buffer<i8>),
    /// Standardised.
    Quantities(M::Buffer<f32>),
}

/// The rows' mean softmax cross-entropy, or the mean sigmoid cross-entropy or squared error over their
/// known entries (0 if there are none), and its gradient.
pub struct Loss<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    /// Float32 in every precision.
    pub logits: &'a Matrix<M>,
    pub targets: &'a Targets<M>,
    /// Makes the mean a weighted one, `Σ w · loss / Σ w`. A row's w is element `label`, and a
    /// multi-label entry's is element `2 · class + label`. All are positive. Quantities have none.
    pub class_weights: Option<&'a M::Buffer<f32>>,
    /// Where the rows are one rank's share of a batch: the whole batch's `Σ w`, to divide by in
    /// place of the rows' own, at element `step mod steps_per_epoch`. 0 gives a loss and gradient of 0.
    pub total_weights: Option<&'a M::Buffer<f32>>,
    pub clock: &'a Clock<M>,
    /// The loss goes to element `step mod steps_per_epoch`.
    pub losses: &'a mut M::Buffer<f32>,
    pub steps_per_epoch: u32,
    pub gradient: &'a mut Matrix<M>,
}

/// Update number `step + 1` of PyTorch's `Adam`, which also refreshes the shadow and advances the clock.
pub struct Adam<'a, M: Memory> {
    /// The parameters before this one, a multiple of eight, are left alone.
    pub start: usize,
    pub learning_rate: f32,
    pub weight_decay: f32,
    pub clock: &'a mut Clock<M>,
    pub gradients: &'a M::Buffer<f32>,
    pub first_moments: &'a mut M::Buffer<f32>,
    pub second_moments: &'a mut M::Buffer<f32>,
    pub weights: &'a mut Weights<M>,
}
