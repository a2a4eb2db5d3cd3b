//! A model's shape, as its file records it.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use vrgnn_store::{Dataset, padded};

use super::inputs::subgraph::subgraph;
use super::{AttentionPlan, DenseStep, LayerPlan, Mixing, ModelPlan, StepNorm, Tensor, Wiring};
use crate::backend::{Activation, Affine, AttentionVectors, Heads, Linear, OwnRow};
use crate::config::{Config, ModelKind, Norm};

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
    /// Only `gcn` and `gat` have it, since the others multiply a node's own row already.
    #[serde(default)]
    pub residual: bool,
    /// It is 1 unless the model is `gat`.
    #[serde(default = "one_head")]
    pub heads: usize,
    pub features: usize,
    pub classes: usize,
}

fn one_head() -> usize {
    1
}

impl Architecture {
    pub fn new(config: &Config, features: usize, classes: usize) -> Self {
        let Config { model, layers, dense_layers, hidden, norm, activation, head, .. } = *config;
        let residual = config.residual && matches!(model, ModelKind::Gcn | ModelKind::Gat);
        let heads = if model == ModelKind::Gat { config.heads } else { 1 };
        Architecture {
            model,
            layers,
            dense_layers,
            hidden,
            norm,
            activation,
            head,
            residual,
            heads,
            features,
            classes,
        }
    }

    /// These settings, with the architecture in place of their own.
    pub fn in_settings(&self, config: Config) -> Config {
        let Architecture {
            model,
            layers,
            dense_layers,
            hidden,
            norm,
            activation,
            head,
            residual,
            heads,
            ..
        } = *self;
        Config {
            model,
            layers,
            dense_layers,
            hidden,
            norm,
            activation,
            head,
            residual,
            heads,
            ..config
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

    fn mixing(&self) -> Mixing {
        match self.model {
            ModelKind::Gcn if self.residual => Mixing::Fixed(OwnRow::AddedAndBeside),
            ModelKind::Gcn => Mixing::Fixed(OwnRow::Added),
            ModelKind::Sage => Mixing::Fixed(OwnRow::Beside),
            ModelKind::Gat => Mixing::Attention,
            ModelKind::Mlp => Mixing::None,
        }
    }

    /// The layers, with each parameter's place in the flat vector. They read dense rows, drop
    /// nothing and, unless they attend, aggregate first; training and inference change that as suits them.
    pub fn plan(&self) -> ModelPlan {
        let mixing = self.mixing();
        let in_layers = self.layers * self.dense_layers;
        let count = in_layers + usize::from(self.head);
        let mut flat_len = 0;
        let mut claim = |values: usize| {
            flat_len += values;
            flat_len - values
        };
        let mut layers: Vec<LayerPlan> = Vec::new();
        for index in 0..count {
            let layer = index / self.dense_layers;
            let within = index % self.dense_layers;
            let is_last = index + 1 == count;
            // With nothing to mix, all the steps work on the same rows, and so are one layer.
            let opens = index == 0 || (mixing != Mixing::None && within == 0 && index < in_layers);
            let parts = if opens && mixing.has_two_parts() { 2 } else { 1 };
            let part_width = if index == 0 { self.features } else { self.hidden };
            let outputs = if is_last { self.classes } else { self.hidden };
            let rows = padded(outputs);
            let heads = (opens && mixing == Mixing::Attention).then(|| Heads {
                count: self.heads,
                width: if is_last { outputs } else { outputs / self.heads },
                has_residual: self.residual,
                is_averaged: is_last,
            });
            let weight_rows = heads.map_or(rows, Heads::products_width);
            let linear = Linear {
                weight: claim(weight_rows * parts * padded(part_width)),
                bias: claim(rows),
            };
            let attention = heads.map(|heads| AttentionPlan {
                name: format!("layers.{layer}.attention"),
                heads,
                vectors: AttentionVectors {
                    source: claim(heads.values_stride()),
                    target: claim(heads.values_stride()),
                },
            });
            let mut affine = || Affine { weight: claim(rows), bias: claim(rows) };
            let norm = match self.norm {
                Norm::Layer if !is_last => Some(StepNorm::Layer(affine())),
                Norm::Batch if !is_last => {
                    Some(StepNorm::Batch { affine: affine(), running: claim(2 * rows) })
                }
                _ => None,
            };
            let step = DenseStep {
                name: if index < in_layers {
                    format!("layers.{layer}.dense.{within}")
                } else {
                    "head".into()
                },
                residual_name: (opens && self.residual).then(|| format!("layers.{layer}.residual")),
                parts,
                part_width,
                outputs,
                linear,
                attention,
                norm,
                activation: (!is_last).then_some(self.activation),
                dropout: None,
            };
            match layers.last_mut().filter(|_| !opens) {
                Some(layer) => layer.steps.push(step),
                None => {
                    let follows_relu = index > 0 && self.activation == Activation::Relu;
                    layers.push(LayerPlan { follows_relu, ..LayerPlan::new(mixing, step) });
                }
            }
        }
        ModelPlan { layers, flat_len }
    }

    /// Whether a node has several lists of neighbours.
    pub fn has_pairs(&self) -> bool {
        false
    }

    /// What the model sums in a data set, or among those of its nodes that are `kept`.
    pub fn wiring(&self, dataset: &Dataset, kept: Option<&[bool]>) -> Result<Wiring> {
        let whole = &dataset.graph;
        let graph = kept.map_or_else(|| whole.clone(), |kept| subgraph(whole, kept));
        Ok(Wiring::plain(graph, self.model))
    }

    /// The length of the flat vector, padding included.
    pub fn flat_len(&self) -> usize {
        self.plan().flat_len
    }

    pub fn tensors(&self) -> Vec<Tensor> {
        self.plan().steps().flat_map(DenseStep::tensors).collect()
    }

    /// The flat vector with its untrained figures as they start, and zeros elsewhere.
    pub(super) fn initial_constants(&self) -> Vec<f32> {
        let mut flat = vec![0.0; self.flat_len()];
        let untrained = self.tensors().into_iter().filter(|tensor| !tensor.is_trained);
        untrained.for_each(|tensor| tensor.initialize(&mut flat, 0, 0));
        flat
    }

    /// Glorot-uniform products, with biases and means at 0, and norms' weights and variances at 1.
    pub fn initial_weights(&self, seed: u64) -> Vec<f32> {
        let plan = self.plan();
        let mut flat = vec![0.0; plan.flat_len];
        for (index, step) in plan.steps().enumerate() {
            step.tensors().iter().for_each(|tensor| tensor.initialize(&mut flat, seed, index));
        }
        flat
    }
}
