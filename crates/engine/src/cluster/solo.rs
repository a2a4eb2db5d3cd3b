//! The transport of a build without MPI, which refuses to be one of several ranks.

use anyhow::{Result, anyhow};

use super::World;
use super::launch::Ranks;

pub fn run(
    launched: Ranks,
    _: impl FnOnce(World) -> Result<()>,
    report: impl Fn(&anyhow::Error) -> u8,
) -> u8 {
    report(&anyhow!(
        "started as {launched}, but built without MPI; build with `--features mpi` to train one model together, \
         or set VRGNN_INDEPENDENT=1 to let each process train its own"
    ))
}

const NO_PEERS: &str = "without MPI there is only one rank";

pub fn sum(_: &mut [f32]) {
    unreachable!("{NO_PEERS}")
}

pub fn broadcast(_: usize, _: &mut [u8]) {
    unreachable!("{NO_PEERS}")
}

pub fn send_to_first(_: &[u8]) {
    unreachable!("{NO_PEERS}")
}

pub fn receive(_: usize) -> Vec<u8> {
    unreachable!("{NO_PEERS}")
}
