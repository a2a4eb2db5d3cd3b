//! Trains GCN, GraphSAGE and GAT on large graphs, on CUDA or the CPU.
//!
//! The main interface is the `vrgnn` command and its files. The items below are the supported
//! library; the hidden modules serve the binary, the tests and the benchmarks, and may change in any
//! release.
//!
//! ```
//! use vrgnn::{Dataset, Settings};
//!
//! let dataset = Dataset::open("demo")?;
//! let settings = Settings::default().with("estimator", "spsc")?.with("epochs", 5)?;
//! let model = vrgnn::train(&dataset, &settings)?.model;
//! let logits = model.predict(&dataset, &settings)?;
//! assert_eq!(logits.len(), dataset.nodes() * model.class_names().len());
//! # Ok::<(), vrgnn::Error>(())
//! ```

mod api;

pub use api::*;

#[doc(hidden)]
pub mod bench;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod job;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod study;

#[doc(hidden)]
pub use vrgnn_engine::{
    backend, check, cluster, config, estimator, machine, model, sampler, train,
};
#[doc(hidden)]
pub use vrgnn_store::{files, random, read_ahead};

/// The store and import, under one name.
#[doc(hidden)]
pub mod data {
    pub use vrgnn_import::*;
    pub use vrgnn_store::*;
}
