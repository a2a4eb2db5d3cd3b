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
mod id_filter;
mod inference;
mod initial;
mod inputs;
mod intake;
mod kept_inputs;
mod layer;
mod neighborhood;
mod node_set;
mod objective;
mod other_data;
mod plan;
mod predict;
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
pub use inference::{
    DenseAggregates, Inference, NotFinite, Outputs, Progress, Query, inference_plan,
};
pub use initial::InitialWeights;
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
pub use scaling::{Population, ScaledFeatures, Scaling, Sight, Survey};
pub use score::{ClassScore, Detail, Scorer, Scores, argmax, sigmoid, softmax};
pub use sparse_table::{SparseTable, loading_bytes, term_counts};
pub use table::{Table, staging};
pub use tensor_file::{Envelope, TensorFile};
pub use tensors::Tensor;
pub use thinning::Thinning;
pub use training_nodes::{TrainingNodes, Unseen};

use crate::data::{Metric, Recipe};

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
    /// As [`crate::data::Expectation::node_ids`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_ids: Option<Vec<String>>,
    /// As [`Provenance::class_numbers`](crate::data::Provenance::class_numbers).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class_numbers: Option<Vec<i64>>,
    /// Whether it was one of PyG's stock models, which count every listed edge.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_pyg: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub description: Description,
    /// The flat vector.
    pub weights: Vec<f32>,
}
