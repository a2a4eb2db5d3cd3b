//! Graphs that are larger than the GPU's memory, and than the machine's.

#[path = "../emulator/mod.rs"]
mod emulator;
#[path = "../support/mod.rs"]
mod support;

mod addresses;
