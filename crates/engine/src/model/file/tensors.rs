//! The registry of named tensors: how files name and shape each part of the flat vector.

use rand::RngExt;
use vrgnn_store::padded;
use vrgnn_store::random::{Key, Purpose};

use crate::model::{AttentionPlan, DenseStep, StepNorm};

/// A parameter or an untrained figure as files hold it: unpadded, in PyTorch's layout.
pub struct Tensor {
    pub name: String,
    pub shape: Vec<usize>,
    /// Whether Adam updates it. A norm's running figures are only kept.
    pub is_trained: bool,
    /// Each row of the tensor is runs of this many values, each padded in the flat vector.
    pub run: usize,
    start: usize,
    /// The distance in the flat vector from one row to the next.
    row_step: usize,
    /// The rows come in groups of this many, each padded in the flat vector.
    group_rows: usize,
    initial: Initial,
}

#[derive(Clone, Copy)]
enum Initial {
    Constant(f32),
    /// Each weight of a dense step has a stream of draws with a number of its own.
    Glorot {
        stream: usize,
    },
}

impl Tensor {
    /// Where each run starts in the flat vector.
    fn run_starts(&self) -> impl Iterator<Item = usize> + use<> {
        let Tensor { start, row_step, group_rows, run, .. } = *self;
        let runs_a_row = self.shape[self.shape.len() - 1] / run;
        let runs = self.shape.iter().product::<usize>() / run;
        (0..runs).map(move |index| {
            let row = index / runs_a_row;
            let flat_row = row / group_rows * padded(group_rows) + row % group_rows;
            start + flat_row * row_step + index % runs_a_row * padded(run)
        })
    }

    /// Where each of its values lies in the flat vector.
    pub fn positions(&self) -> impl Iterator<Item = usize> + use<> {
        let run = self.run;
        self.run_starts().flat_map(move |start| start..start + run)
    }

    /// Its values in a flat vector, in order.
    pub fn runs<'a>(&self, flat: &'a [f32]) -> impl Iterator<Item = &'a [f32]> + use<'a> {
        let run = self.run;
        self.run_starts().map(move |start| &flat[start..][..run])
    }

    pub fn extract(&self, flat: &[f32]) -> Vec<f32> {
        let mut values = Vec::with_capacity(self.shape.iter().product());
        self.runs(flat).for_each(|run| values.extend_from_slice(run));
        values
    }

    pub fn insert(&self, flat: &mut [f32], values: impl IntoIterator<Item = f32>) {
        self.positions().zip(values).for_each(|(position, value)| flat[position] = value);
    }

    /// For a tensor of the dense step with this number.
    pub(in crate::model) fn initialize(&self, flat: &mut [f32], seed: u64, step: usize) {
        /// No model has this many dense steps.
        const STREAM_DISTANCE: usize = 1 << 20;
        match self.initial {
            Initial::Constant(value) => self.insert(flat, std::iter::repeat(value)),
            Initial::Glorot { stream } => {
                let bound = (6.0 / self.shape.iter().sum::<usize>() as f32).sqrt();
                let key = Key::new(seed, Purpose::Weights, step + stream * STREAM_DISTANCE);
                let draws = key.stream().random_iter::<f32>();
                self.insert(flat, draws.map(|unit| bound * (2.0 * unit - 1.0)));
            }
        }
    }
}

impl DenseStep {
    pub(in crate::model) fn tensors(&self) -> Vec<Tensor> {
        let part_stride = padded(self.part_width);
        let matrix = |prefix: &str, first_part: usize, parts: usize, stream| Tensor {
            name: format!("{prefix}.weight"),
            shape: vec![self.outputs, parts * self.part_width],
            is_trained: true,
            run: self.part_width,
            start: self.linear.weight + first_part * part_stride,
            row_step: self.parts * part_stride,
            group_rows: self.outputs,
            initial: Initial::Glorot { stream },
        };
        let vector = |suffix: &str, start, value| Tensor {
            name: format!("{}.{suffix}", self.name),
            shape: vec![self.outputs],
            is_trained: true,
            run: self.outputs,
            start,
            row_step: 0,
            group_rows: 1,
            initial: Initial::Constant(value),
        };
        let mut tensors = match (&self.attention, &self.residual_name) {
            (Some(attention), residual) => {
                let mut tensors = attention.tensors(matrix(&self.name, 0, 1, 0));
                tensors.extend(residual.as_ref().map(|residual| matrix(residual, 0, 1, 1)));
                tensors
            }
            (None, Some(residual)) => vec![matrix(&self.name, 1, 1, 0), matrix(residual, 0, 1, 1)],
            (None, None) => vec![matrix(&self.name, 0, self.parts, 0)],
        };
        tensors.extend(self.has_bias.then(|| vector("bias", self.linear.bias, 0.0)));
        if let Some(StepNorm::Layer(affine) | StepNorm::Batch { affine, .. }) = self.norm {
            tensors.push(vector("norm.weight", affine.weight, 1.0));
            tensors.push(vector("norm.bias", affine.bias, 0.0));
        }
        if let Some(StepNorm::Batch { running, .. }) = self.norm {
            let mean = vector("norm.running_mean", running, 0.0);
            let variance = vector("norm.running_var", running + padded(self.outputs), 1.0);
            tensors.extend([mean, variance].map(|tensor| Tensor { is_trained: false, ..tensor }));
        }
        tensors
    }
}

impl AttentionPlan {
    /// The heads' weight and the two vectors. `weight` lies where the step's weight starts.
    fn tensors(&self, weight: Tensor) -> Vec<Tensor> {
        let heads = self.heads;
        let vector = |role: &str, start, stream| Tensor {
            name: format!("{}.{role}", self.name),
            shape: vec![heads.count, heads.width],
            is_trained: true,
            run: heads.width,
            start,
            row_step: heads.head_stride(),
            group_rows: heads.count,
            initial: Initial::Glorot { stream },
        };
        let weight = Tensor {
            shape: vec![heads.count * heads.width, weight.run],
            start: weight.start + heads.first_value() * weight.row_step,
            group_rows: heads.width,
            ..weight
        };
        vec![
            weight,
            vector("source", self.vectors.source, 2),
            vector("target", self.vectors.target, 3),
        ]
    }
}
