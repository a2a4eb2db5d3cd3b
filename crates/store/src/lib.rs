//! Data sets and their memory-mapped store, with the files, memory and random numbers that every
//! other crate of vrgnn uses too.

mod array;
pub mod buffer;
pub mod cache;
mod checked;
pub mod contents;
pub mod dataset;
mod describe;
pub mod edge_weights;
pub mod element;
mod encoding;
mod features;
pub mod files;
pub mod formula;
pub mod generate;
pub mod graph;
pub mod host;
pub mod ids;
mod label_warning;
pub mod layout;
pub mod limits;
mod links;
mod listing;
mod lock;
mod metric;
pub mod names;
mod node_names;
pub mod npy;
pub mod options;
mod other_layout;
pub mod random;
pub mod read_ahead;
pub mod schema;
pub mod source;
mod sparse_features;
pub mod staging;
pub mod store;
pub mod validate;
pub mod wording;
pub mod workspace;

pub use array::Array;
pub use buffer::reserve_blocks;
pub use checked::Check;
pub use contents::digest;
pub use dataset::{Dataset, Dropped, Graph, Labels, NodeKind, Provenance, Split};
pub use describe::{Description, describe};
pub use element::{header as npy_header, is_npy, write_npy};
pub use encoding::{
    Category, Encoding, Expectation, Identities, KindColumns, Recipe, Vocabulary, kind_feature,
};
pub use features::{FeaturePrecision, FeatureValues, Features, padded};
pub use generate::demo;
pub use ids::{IdLookup, Texts};
pub use label_warning::label_warning;
pub use layout::FeatureLayout;
pub use links::{LinkEnds, Links};
pub use listing::{Entry, Listing};
pub use metric::Metric;
pub use names::{ClassNames, Spellings, positions, same_number};
pub use node_names::{KindLookup, NodeNames};
pub use options::{ImportOptions, LabelCase, MissingFeatures, Rules, TableFlags, TaskKind};
pub use source::Source;
pub use sparse_features::SparseFeatures;
pub use workspace::{ImportObserver, Resources};
