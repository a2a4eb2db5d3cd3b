//! Every test that runs in one process, as one binary, because each binary costs a link.
//!
//! A folder's name selects its tests, as in `cargo test operations::gemm::cuda`.

mod bench;
mod commands;
#[cfg(feature = "cuda")]
mod cuda;
mod data;
mod defaults;
mod emulator;
mod links;
mod operations;
mod oracle;
mod streaming;
mod study;
mod support;
mod tables;
mod training;
