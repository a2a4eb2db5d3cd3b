//! Data sets: the memory-mapped store, and the ways into and out of it.

mod array;
mod dataset;

pub use array::Array;
pub use dataset::{Dataset, Features, Graph, Labels, Split, padded};
