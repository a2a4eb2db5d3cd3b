//! Data sets: the memory-mapped store, and the ways into and out of it.

mod array;
mod buffer;
pub(crate) mod cache;
mod checked;
mod contents;
mod dataset;
mod describe;
mod download;
mod edge_weights;
mod element;
mod encoding;
mod export;
mod features;
pub mod formula;
pub mod generate;
mod graph;
mod ids;
mod import;
mod label_warning;
mod layout;
mod limits;
mod listing;
mod lock;
mod names;
mod node_list;
mod npy;
mod npz;
mod options;
mod other_layout;
pub mod schema;
mod source;
mod sparse_features;
mod staging;
pub mod store;
mod table;
pub(crate) mod transient;
mod validate;
pub mod wording;
pub mod workspace;

pub use array::Array;
pub(crate) use buffer::reserve_blocks;
pub use checked::Check;
#[cfg(feature = "cuda")]
pub(crate) use contents::digest;
pub use dataset::{Dataset, Dropped, Graph, Labels, Metric, NodeKind, Provenance, Split};
pub use describe::{Description, describe};
pub use element::{header as npy_header, is_npy, write_npy};
pub use encoding::{
    Category, Encoding, Expectation, Identities, KindColumns, Recipe, Vocabulary, kind_feature,
};
pub use export::{export, is_array_of_a_data_set};
pub use features::{FeaturePrecision, FeatureValues, Features, padded};
pub use generate::demo;
pub use ids::{IdLookup, Texts};
pub use label_warning::label_warning;
pub use layout::FeatureLayout;
pub use listing::{Entry, Listing};
pub use names::{ClassNames, Spellings, positions};
pub use node_list::read_node_list;
pub use npz::StreamedArray;
pub use options::{ImportOptions, LabelCase, MissingFeatures, Rules, TableFlags};
pub use source::{Source, open};
pub use sparse_features::SparseFeatures;
pub use table::cell::same_number;
pub use table::hush_parquet_panics;
pub use workspace::{ImportObserver, Resources};
