//! Several ranks on one machine, over shared memory. Real launches need `--features mpi`.

#[cfg(all(feature = "mpi", feature = "cuda"))]
#[path = "../emulator/mod.rs"]
mod emulator;
mod environment;
#[cfg(feature = "mpi")]
mod faults;
#[cfg(feature = "mpi")]
mod launcher;
mod mock_system;
#[cfg(all(feature = "mpi", feature = "cuda"))]
mod nccl;
#[cfg(feature = "mpi")]
mod shares;
#[path = "../support/mod.rs"]
mod support;
#[cfg(feature = "mpi")]
mod training;
