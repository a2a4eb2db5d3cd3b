//! A model's shape, as its file records it.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vrgnn_store::wording::counted;
use vrgnn_store::{Dataset, padded};

use super::inputs::relations;
use super::inputs::subgraph::subgraph;
use super::{AttentionPlan, DenseStep, LayerPlan, Mixing, ModelPlan, StepNorm, Tensor, Wiring};
use crate::backend::{Activation, Affine, AttentionVectors, Heads, Linear, OwnRow};
use crate::config::{
    Config, MOST_DENSE_LAYERS, MOST_HEADS, MOST_HIDDEN, MOST_LAYERS, ModelKind, Norm, Relations,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Architecture {
    pub model: ModelKind,
    pub layers: usize,
    pub dense_layers: usize,
    pub hidden: usize,
    pub norm: Norm,
    pub activation: Activation,
    pub head: bool,
    /// Only `gcn` and `gat` without relations have it, since the others multiply a node's own row already.
    #[serde(default)]
    pub residual: bool,
    /// It is 1 unless the model is `gat`.
    #[serde(default = "one_head")]
    pub heads: usize,
    #[serde(default, skip_serializing_if = "Relations::is_none")]
    pub relations: Relations,
    /// The kinds of edge in each pair of relations. Empty unless there are kinds, and it keeps them apart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edge_kinds: Vec<Vec<String>>,
    /// The columns that it first multiplies the features down to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<usize>,
    pub features: usize,
    /// A model of links gives an embedding in their place, of this width.
    pub classes: usize,
}

fn one_head() -> usize {
    1
}

impl Architecture {
    /// Those that shape it.
    pub const FLAGS: &str = "--model, --layers, --dense-layers, --hidden, --heads, --norm, \
        --residual, --relations, --project and --head";

    /// The settings that [`Architecture::in_settings`] sets.
    pub const KEYS: [&str; 11] = [
        "model",
        "layers",
        "dense-layers",
        "hidden",
        "norm",
        "activation",
        "head",
        "residual",
        "heads",
        "relations",
        "project",
    ];

    /// With what follows from the data. An `initial` model brings its kinds of edge.
    pub fn for_data(config: &Config, dataset: &Dataset, initial: Option<&Self>) -> Self {
        /// With more sparse features for each hidden column, a weight for each relation is mostly idle.
        const MOST_FEATURES_A_COLUMN: usize = 4;
        let features = &dataset.features;
        let is_wide =
            features.sparse().is_some() && features.width > MOST_FEATURES_A_COLUMN * config.hidden;
        let by_default = (is_wide && config.relations != Relations::None).then_some(config.hidden);
        let config = Config { project: config.project.or(by_default), ..config.clone() };
        let edge_kinds = match initial {
            _ if config.relations != Relations::Kind => Vec::new(),
            Some(initial) if initial.relations == Relations::Kind => initial.edge_kinds.clone(),
            _ => relations::grouped_kinds(dataset),
        };
        let outputs =
            if dataset.links.is_some() { config.hidden } else { dataset.class_names.len() };
        Architecture { edge_kinds, ..Self::new(&config, features.width, outputs) }
    }

    /// For a graph without kinds of edge.
    pub fn new(config: &Config, features: usize, classes: usize) -> Self {
        let config = &match config.model {
            ModelKind::Light => Config {
                dense_layers: 1,
                norm: Norm::None,
                activation: Activation::Relu,
                head: false,
                project: None,
                ..config.clone()
            },
            _ => config.clone(),
        };
        let Config { model, layers, dense_layers, hidden, norm, activation, head, .. } = *config;
        let relations = config.relations;
        let residual = config.residual && config.lacks_own_product();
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
            relations,
            edge_kinds: Vec::new(),
            project: config.project.filter(|&columns| columns > 0),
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
            relations: self.relations,
            project: Some(self.project.unwrap_or(0)),
            ..config
        }
    }

    /// Each way in which this differs from `other`, as in "hidden 64 against 128 here".
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let other = serde_json::json!(other);
        let own = serde_json::json!(self);
        let keys = [&own, &other].into_iter().flat_map(|it| it.as_object().into_iter().flatten());
        let keys =
            BTreeSet::from_iter(keys.map(|(key, _)| key).filter(|&key| own[key] != other[key]));
        let shown =
            |value: &Value| if value.is_null() { "none".to_owned() } else { value.to_string() };
        let difference =
            |key| format!("{key} {} against {} here", shown(&own[key]), shown(&other[key]));
        keys.into_iter().map(difference).collect()
    }

    /// What it took from the data, for the user.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let features = counted(self.features, "feature");
        let projection = self.project.map(|columns| format!("projecting {features} to {columns}"));
        projection.into_iter().chain(relations::summary(self))
    }

    /// Whether settings could have given it.
    pub(super) fn is_sound(&self) -> bool {
        let most_kinds = if self.relations == Relations::Kind { relations::MOST_KINDS } else { 0 };
        (1..=MOST_LAYERS as usize).contains(&self.layers)
            && (1..=MOST_DENSE_LAYERS as usize).contains(&self.dense_layers)
            && (1..=MOST_HIDDEN as usize).contains(&self.hidden)
            && (1..=MOST_HEADS as usize).contains(&self.heads)
            && self.hidden.is_multiple_of(self.heads)
            && (1..1 << 31).contains(&self.features)
            && self.classes > 0
            && self.edge_kinds.len() <= most_kinds
            && (self.relations.is_none() || self.model.takes_relations())
            && self.project.is_none_or(|columns| (1..=MOST_HIDDEN as usize).contains(&columns))
    }

    fn mixing(&self) -> Mixing {
        match self.model {
            _ if self.has_pairs() => Mixing::Relations,
            ModelKind::Gcn if self.residual => Mixing::Fixed(OwnRow::AddedAndBeside),
            ModelKind::Gcn => Mixing::Fixed(OwnRow::Added),
            ModelKind::Sage => Mixing::Fixed(OwnRow::Beside),
            ModelKind::Gat => Mixing::Attention,
            ModelKind::Mlp => Mixing::None,
            ModelKind::Light => Mixing::Propagation { width: self.classes, layers: self.layers },
        }
    }

    /// The layers, with each parameter's place in the flat vector. They read dense rows, drop
    /// nothing and, unless they attend, aggregate first; training and inference change that as suits them.
    pub fn plan(&self) -> ModelPlan {
        let mixing = self.mixing();
        if self.model == ModelKind::Light {
            return self.light_plan();
        }
        let in_layers = self.layers * self.dense_layers;
        let count = in_layers + usize::from(self.head);
        let mut flat_len = 0;
        let mut claim = |values: usize| {
            flat_len += values;
            flat_len - values
        };
        let mut layers: Vec<LayerPlan> = Vec::new();
        if let Some(outputs) = self.project {
            let weight = claim(padded(outputs) * padded(self.features));
            let linear = Linear { weight, bias: claim(padded(outputs)) };
            layers.push(LayerPlan::new(Mixing::None, projection(self.features, outputs, linear)));
        }
        for index in 0..count {
            let layer = index / self.dense_layers;
            let within = index % self.dense_layers;
            let is_last = index + 1 == count;
            // With nothing to mix, all the steps work on the same rows, and so are one layer.
            let opens = mixing != Mixing::None && within == 0 && index < in_layers;
            let parts = match mixing {
                Mixing::Relations if opens => relations::parts(&self.edge_kinds),
                _ => 1 + usize::from(opens && mixing.has_two_parts()),
            };
            let part_width =
                if index == 0 { self.project.unwrap_or(self.features) } else { self.hidden };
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
                has_weight: true,
                has_bias: true,
                is_last,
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

    /// The rows between two layers hold the product and the sum so far, side by side.
    fn light_plan(&self) -> ModelPlan {
        let Architecture { layers, features, classes, .. } = *self;
        let bias = padded(classes) * padded(features);
        let product = projection(features, classes, Linear { weight: 0, bias });
        let width_before = |layer| if layer % layers == 0 { classes } else { 2 * padded(classes) };
        let propagation = |layer| {
            let step = DenseStep {
                name: format!("layers.{layer}"),
                part_width: width_before(layer),
                outputs: width_before(layer + 1),
                has_weight: false,
                is_last: layer + 1 == layers,
                ..product.clone()
            };
            LayerPlan::new(self.mixing(), step)
        };
        let first = LayerPlan::new(Mixing::None, product.clone());
        let layers = [first].into_iter().chain((0..layers).map(propagation)).collect();
        ModelPlan { layers, flat_len: bias + padded(classes) }
    }

    /// Whether a node has several lists of neighbours.
    pub fn has_pairs(&self) -> bool {
        !self.relations.is_none()
    }

    /// All of it that [`Architecture::wiring`] goes by.
    pub fn wiring_settings(&self) -> (bool, Relations, Vec<Vec<String>>) {
        (self.model.weighs_as_gcn(), self.relations, self.edge_kinds.clone())
    }

    /// What the model sums in a data set, or among those of its nodes that are `kept`.
    pub fn wiring(&self, dataset: &Dataset, kept: Option<&[bool]>) -> Result<Wiring> {
        if self.has_pairs() {
            return relations::wiring(self, dataset, kept);
        }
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

    /// Sets the untrained figures in a flat vector as they start.
    pub(super) fn set_initial_constants(&self, flat: &mut [f32]) {
        let untrained = self.tensors().into_iter().filter(|tensor| !tensor.is_trained);
        untrained.for_each(|tensor| tensor.initialize(flat, 0, 0));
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

/// The step that multiplies the features down, and does nothing else.
fn projection(features: usize, outputs: usize, linear: Linear) -> DenseStep {
    DenseStep {
        name: "projection".into(),
        residual_name: None,
        parts: 1,
        part_width: features,
        outputs,
        linear,
        has_weight: true,
        has_bias: false,
        is_last: false,
        attention: None,
        norm: None,
        activation: None,
        dropout: None,
    }
}
