//! Data sets: the memory-mapped store, and the ways into and out of it.

mod array;
mod contents;
mod dataset;
mod element;
pub mod generate;
mod graph;
mod ids;
mod options;
mod validate;
mod wording;
pub mod workspace;

pub use array::Array;
pub use dataset::{Dataset, Dropped, Features, Graph, Labels, Metric, Provenance, Split, padded};
pub use generate::demo;
pub use ids::{IdLookup, Texts};
pub use options::ImportOptions;
