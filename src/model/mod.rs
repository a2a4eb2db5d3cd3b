//! A model: its shape and parameters, its layers, exact inference, and its file.

mod answers;
mod architecture;
mod arranged;
mod attention;
mod chunk;
mod dense_step;
mod excerpt;
mod file;
#[cfg(feature = "cuda")]
mod gpu_scratch;
mod inference;
mod inputs;
mod intake;
mod kept_inputs;
mod layer;
mod neighborhood;
mod node_set;
mod objective;
mod plan;
mod predict;
mod quantiles;
mod ranking;
mod reach;
mod residuals;
mod scaling;
mod score;
mod sparse_table;
mod table;
mod tensor_file;
mod tensors;
mod thinning;
mod training_nodes;

use serde::{Deserialize, Serialize};

pub use answers::Answer;
pub use architecture::Architecture;
pub use chunk::Chunk;
pub use dense_step::{BackwardPass, RunningFigures};
pub use excerpt::Excerpt;
pub use file::InitialWeights;
pub use inference::{
    DenseAggregates, Inference, NotFinite, Outputs, Progress, Query, inference_plan,
};
pub use inputs::{Inputs, Subject, fill_with, propagation, propagation_scales};
pub use intake::Products;
pub use layer::{Layer, LayerCapacity, Pass, layers};
pub use neighborhood::{Input, Neighborhood};
pub use node_set::NodeSet;
pub use objective::{Objective, Unit, rarer_class};
pub use plan::{
    Arithmetic, AttentionPlan, DenseStep, DropoutPlan, InputKind, LayerPlan, LayerSize, Mixing,
    ModelPlan, Order, StepNorm,
};
pub use predict::working_bytes;
pub use ranking::{Cut, Ranking};
pub use reach::Reach;
pub use scaling::{ScaledFeatures, Scaling};
pub use score::{ClassScore, Detail, Scorer, Scores, argmax, sigmoid, softmax};
pub use sparse_table::{SparseTable, loading_bytes, term_counts};
pub use table::{Table, staging};
pub use tensor_file::{Envelope, TensorFile};
pub use tensors::Tensor;
pub use thinning::Thinning;
pub use training_nodes::{SplitMatch, TrainingNodes};

use crate::data::{Dataset, Expectation, Metric, Recipe};

/// All that prediction needs beside the weights. It holds no time, path or machine setting, so
/// that equal runs give equal files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Description {
    pub architecture: Architecture,
    pub scaling: Scaling,
    pub feature_names: Option<Vec<String>>,
    pub class_names: Vec<String>,
    pub multi_label: bool,
    /// Whether the graph that it was trained on kept its edges' directions.
    pub directed: bool,
    pub metric: Metric,
    /// Which of the data set's splits it was trained on.
    pub split: usize,
    /// A model of version 1 does not say.
    pub training_nodes: Option<TrainingNodes>,
    /// As [`Objective::units`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub units: Vec<Unit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub positive_class: Option<usize>,
    /// Whether the edges that it was trained on had weights.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub weighted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<Recipe>,
    /// As [`Expectation::node_ids`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_ids: Option<Vec<String>>,
    /// As [`Provenance::class_numbers`](crate::data::Provenance::class_numbers).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class_numbers: Option<Vec<i64>>,
    /// Whether it was one of PyG's stock models, which count every listed edge.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_pyg: bool,
}

impl Description {
    /// What makes other data read as its own was, if it knows how that was.
    pub fn expectation(&self, needs_labels: bool) -> Option<std::sync::Arc<Expectation>> {
        let recipe = self.recipe.clone()?;
        Some(Expectation { recipe, node_ids: self.node_ids.clone(), needs_labels }.into())
    }

    /// A warning for each way in which these edges were imported otherwise than its own.
    pub fn other_edges(&self, dataset: &Dataset) -> impl Iterator<Item = String> {
        let provenance = &dataset.provenance;
        // Edges that were listed both ways are the same with --directed and without.
        let is_as_listed = self.directed && provenance.dropped.mirrored_edges == 0;
        let flags = [
            ("--directed", self.directed, provenance.options.is_directed() || is_as_listed),
            ("--edge-weight", self.weighted, dataset.graph.weights.is_some()),
        ];
        let of_flags =        flags.into_iter().filter(|(_, trained, found)| trained != found).map(|(flag, trained, _)| {
            let (trained, imported) = if trained { ("with", "without") } else { ("without", "with") };
            format!("warning: the model's graph was imported {trained} {flag}, and this one {imported}")
        });
        // An export has every kind of weights under one name.
        let column = |recipe: &Option<Recipe>| {
            recipe.as_ref()?.options().preparation.edge_weight.filter(|name| name != "edge_weight")
        };
        let columns = column(&self.recipe).zip(column(&provenance.recipe));
        of_flags.chain(columns.filter(|(trained, found)| !trained.eq_ignore_ascii_case(found)).map(|(trained, found)| {
            format!("warning: the model's graph was imported with --edge-weight {trained}, and this one with {found}")
        }))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub description: Description,
    /// The flat vector.
    pub weights: Vec<f32>,
}
