//! Several ranks on one machine, over shared memory. Real launches need `--features mpi`.
//!
//! CI's build with MPI also has debug assertions, so it runs the operations' tests again here.

#[cfg(any(debug_assertions, all(feature = "mpi", feature = "cuda")))]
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
#[cfg(debug_assertions)]
#[path = "../operations/mod.rs"]
mod operations;
// The operations use only a part of it.
#[cfg(debug_assertions)]
#[allow(dead_code)]
#[path = "../oracle/mod.rs"]
mod oracle;
#[cfg(feature = "mpi")]
mod shares;
#[path = "../support/mod.rs"]
mod support;
#[cfg(feature = "mpi")]
mod training;
