//! A model: its shape and parameters, its layers, exact inference, and its file.

mod architecture;
mod file;
mod inference;
mod inputs;
mod layers;
mod layout;
mod objective;
mod plan;
mod retrieval;
mod scaling;
mod spill;

use serde::{Deserialize, Serialize};

pub use architecture::Architecture;
pub use file::initial::InitialWeights;
pub use file::tensor_file::{Envelope, TensorFile};
pub use file::tensors::Tensor;
pub use file::training_links::TrainingLinks;
pub use file::training_nodes::{TrainingNodes, Unseen};
pub use inference::chunk::Chunk;
pub use inference::embed::{LinkEvaluation, link_ends};
pub use inference::evaluation::{Evaluation, Trained};
pub use inference::excerpt::Excerpt;
pub use inference::node_set::NodeSet;
pub use inference::predict::working_bytes;
pub use inference::reach::Reach;
pub use inference::{
    DenseAggregates, Inference, NotFinite, Outputs, Progress, Query, inference_plan,
};
pub use inputs::shelf::{Shelf, Shelved};
pub use inputs::sparse_table::{SparseTable, loading_bytes, term_counts};
pub use inputs::table::{Table, staging};
pub use inputs::wiring::{PairTable, Weighing, Wiring};
pub use inputs::{Inputs, Subject, fill_with, propagation};
pub use layers::dense_step::{BackwardPass, RunningFigures};
pub use layers::layer::{Layer, LayerCapacity, Pass, layers};
pub use layers::mixing::{Products, Sources, Summands};
pub use layers::neighborhood::{Input, Neighborhood};
pub use layout::Layout;
pub use objective::Objective;
pub use objective::answers::Answer;
pub use objective::links::{Exam, LinkTable, Ranker};
pub use objective::logits::{sigmoid, softmax};
pub use objective::one_class::rarer_class;
pub use objective::quantities::Unit;
pub use objective::ranking::{Cut, Ranking};
pub use objective::score::{ClassScore, Detail, Scorer, Scores};
pub use plan::{
    Arithmetic, AttentionPlan, DenseStep, DropoutPlan, FETCHED_VALUE, InputKind, LayerPlan,
    LayerSize, Mixing, ModelPlan, Order, StepNorm,
};
pub use retrieval::{Embeddings, Found, Nearest, Retrieval};
pub use scaling::{Population, ScaledFeatures, Scaling, Sight, Survey};

pub use crate::backend::{Thinning, argmax};

use vrgnn_store::{Array, Metric, Recipe};

use crate::config::LinkScore;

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
    /// A model of version 1 does not say, nor does one that was trained elsewhere.
    pub training_nodes: Option<TrainingNodes>,
    /// One for each quantity, which the model predicts standardised. Empty for classes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub units: Vec<Unit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub positive_class: Option<usize>,
    /// Whether the edges that it was trained on had weights.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub weighted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<Recipe>,
    /// As [`vrgnn_store::Expectation::node_ids`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_ids: Option<Vec<String>>,
    /// As [`Provenance::class_numbers`](vrgnn_store::Provenance::class_numbers).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class_numbers: Option<Vec<i64>>,
    /// Whether it was one of PyG's stock models, which count every listed edge.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_pyg: bool,
    /// Only a model of links has it. Its classes are the columns of its embedding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub links: Option<LinkModel>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LinkModel {
    pub score: LinkScore,
    pub training_links: TrainingLinks,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub description: Description,
    /// The flat vector.
    pub weights: Array<f32>,
}
