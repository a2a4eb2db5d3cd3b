//! A model: its shape and parameters, its dense steps, exact inference, and its file.

mod architecture;
mod chunk;
mod excerpt;
mod file;
mod inference;
mod inputs;
mod layer;
mod node_set;
mod predict;
mod reach;
mod scaling;
mod score;
mod table;
mod tensor_file;
mod training_nodes;

use serde::{Deserialize, Serialize};

pub use architecture::{Architecture, DenseStep, Tensor};
pub use chunk::Chunk;
pub use excerpt::Excerpt;
pub use file::InitialWeights;
pub use inference::{Inference, NotFinite, Outputs, Progress, Query};
pub use inputs::{Inputs, Subject, fill_with, propagation, propagation_scales};
pub use layer::{Layer, Pass, copy_preaggregated, layers};
pub use node_set::NodeSet;
pub use predict::working_bytes;
pub use reach::Reach;
pub use scaling::{ScaledFeatures, Scaling};
pub use score::{ClassScore, Scorer, Scores, argmax, sigmoid, softmax};
pub use table::{Table, staging};
pub use tensor_file::{Envelope, TensorFile};
pub use training_nodes::{SplitMatch, TrainingNodes};

use crate::data::Metric;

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
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub description: Description,
    /// The flat vector.
    pub weights: Vec<f32>,
}
