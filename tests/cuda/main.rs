//! The CUDA back end as a whole, on the emulator. `tests/operations` has the single operations.

#![cfg(feature = "cuda")]

#[path = "../emulator/mod.rs"]
mod emulator;

mod queue;
