//! A model's shape, and where each of its parameters lies in the flat vector.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::backend::{Activation, Affine, Linear, OwnRow};
use crate::config::{Config, ModelKind, Norm};
use crate::data::padded;
use crate::random::{Key, Purpose};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Architecture {
    pub model: ModelKind,
    pub layers: usize,
    pub dense_layers: usize,
    pub hidden: usize,
    pub norm: Norm,
    pub activation: Activation,
    pub head: bool,
    pub features: usize,
    pub classes: usize,
}

/// Dropout, a product, and on all but the last step the norm and the activation.
#[derive(Clone, Debug)]
pub struct DenseStep {
    /// The prefix of its tensors' names.
    pub name: String,
    /// The layer whose rows it works on; the head counts to the last.
    pub layer: usize,
    /// The input is this many parts of `part_width` columns, each padded.
    pub parts: usize,
    pub part_width: usize,
    pub outputs: usize,
    pub linear: Linear,
    pub affine: Option<Affine>,
    pub activation: Option<Activation>,
}

impl DenseStep {
    /// The width of the matrix that it reads.
    pub fn input_width(&self) -> usize {
        if self.parts == 1 { self.part_width } else { self.parts * padded(self.part_width) }
    }

    pub fn inputs(&self) -> usize {
        self.parts * self.part_width
    }
}

/// One parameter as files hold it: unpadded, in PyTorch's layout.
pub struct Tensor {
    pub name: String,
    pub shape: Vec<usize>,
    start: usize,
    /// The tensor is runs of this many values, each padded in the flat vector.
    pub run: usize,
}

impl Tensor {
    /// Where each of its values lies in the flat vector.
    pub fn positions(&self) -> impl Iterator<Item = usize> + use<> {
        let (start, run, runs) =
            (self.start, self.run, self.shape.iter().product::<usize>() / self.run);
        (0..runs).flat_map(move |index| (start + index * padded(run)..).take(run))
    }

    pub fn extract(&self, flat: &[f32]) -> Vec<f32> {
        self.positions().map(|position| flat[position]).collect()
    }

    pub fn insert(&self, flat: &mut [f32], values: impl IntoIterator<Item = f32>) {
        self.positions().zip(values).for_each(|(position, value)| flat[position] = value);
    }
}

impl Architecture {
    pub fn new(config: &Config, features: usize, classes: usize) -> Self {
        let Config { model, layers, dense_layers, hidden, norm, activation, head, .. } = *config;
        Architecture {
            model,
            layers,
            dense_layers,
            hidden,
            norm,
            activation,
            head,
            features,
            classes,
        }
    }

    /// Each way in which this differs from `other`, as in "hidden 64 against 128 here".
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let other = serde_json::json!(other);
        let own = serde_json::json!(self);
        let entries = own.as_object().into_iter().flatten();
        let differing = entries.filter(|&(key, value)| *value != other[key]);
        differing.map(|(key, value)| format!("{key} {value} against {} here", other[key])).collect()
    }

    pub fn own_row(&self) -> OwnRow {
        match self.model {
            ModelKind::Gcn => OwnRow::Added,
            ModelKind::Sage | ModelKind::Mlp => OwnRow::Beside,
        }
    }

    /// The width of the rows that this layer aggregates.
    pub fn source_width(&self, layer: usize) -> usize {
        if layer == 0 { self.features } else { self.hidden }
    }

    pub fn steps(&self) -> Vec<DenseStep> {
        self.lay_out().0
    }

    /// The length of the flat vector, padding included.
    pub fn flat_len(&self) -> usize {
        self.lay_out().1
    }

    fn lay_out(&self) -> (Vec<DenseStep>, usize) {
        let in_layers = self.layers * self.dense_layers;
        let count = in_layers + usize::from(self.head);
        let mut len = 0;
        let mut claim = |values: usize| {
            len += values;
            len - values
        };
        let steps = (0..count).map(|index| {
            let (layer, within, is_last) =
                (index / self.dense_layers, index % self.dense_layers, index + 1 == count);
            let aggregated = index < in_layers && within == 0;
            let parts = if aggregated && self.own_row() == OwnRow::Beside { 2 } else { 1 };
            let part_width = self.source_width(index);
            let outputs = if is_last { self.classes } else { self.hidden };
            let rows = padded(outputs);
            DenseStep {
                name: if index < in_layers {
                    format!("layers.{layer}.dense.{within}")
                } else {
                    "head".into()
                },
                layer: layer.min(self.layers - 1),
                parts,
                part_width,
                outputs,
                linear: Linear {
                    weight: claim(rows * parts * padded(part_width)),
                    bias: claim(rows),
                },
                affine: (!is_last && self.norm == Norm::Layer)
                    .then(|| Affine { weight: claim(rows), bias: claim(rows) }),
                activation: (!is_last).then_some(self.activation),
            }
        });
        (steps.collect(), len)
    }

    pub fn tensors(&self) -> Vec<Tensor> {
        self.steps().iter().flat_map(DenseStep::tensors).collect()
    }

    /// Glorot-uniform products, with biases at 0 and the norms' weights at 1.
    pub fn initial_weights(&self, seed: u64) -> Vec<f32> {
        let mut flat = vec![0.0; self.flat_len()];
        for (index, step) in self.steps().iter().enumerate() {
            let bound = (6.0 / (step.inputs() + step.outputs) as f32).sqrt();
            let draws = Key::new(seed, Purpose::Weights, index).stream().random_iter::<f32>();
            step.tensors()[0].insert(&mut flat, draws.map(|unit| bound * (2.0 * unit - 1.0)));
            if let Some(affine) = step.affine {
                flat[affine.weight..][..step.outputs].fill(1.0);
            }
        }
        flat
    }
}

impl DenseStep {
    /// The product's weight first.
    fn tensors(&self) -> Vec<Tensor> {
        let name = |suffix: &str| format!("{}.{suffix}", self.name);
        let vector = |suffix, start| Tensor {
            name: name(suffix),
            shape: vec![self.outputs],
            start,
            run: self.outputs,
        };
        let shape = vec![self.outputs, self.inputs()];
        let mut tensors = vec![
            Tensor { name: name("weight"), shape, start: self.linear.weight, run: self.part_width },
            vector("bias", self.linear.bias),
        ];
        if let Some(affine) = self.affine {
            tensors
                .extend([vector("norm.weight", affine.weight), vector("norm.bias", affine.bias)]);
        }
        tensors
    }
}
