//! Trains GCN and GraphSAGE on large graphs, on CUDA or the CPU.
//!
//! The supported interface is the `vrgnn` command and its files. The hidden modules exist for the
//! binary, the tests and the benchmarks, and may change in any release.

#[doc(hidden)]
pub mod backend;
#[doc(hidden)]
pub mod check;
#[doc(hidden)]
pub mod data;
#[doc(hidden)]
pub mod random;
