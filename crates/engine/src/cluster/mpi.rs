//! The transport on MPI, and the orderly end of a job.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use vrgnn_store::host;

use super::World;
use super::launch::Ranks;

/// How long a failed rank waits for the others to fail with it, before it ends the job.
const GRACE: Duration = Duration::from_secs(3);

pub fn run(
    launched: Ranks,
    work: impl FnOnce(World) -> Result<()>,
    report: impl Fn(&anyhow::Error) -> u8,
) -> u8 {
    let Some((universe, _)) = mpi::initialize_with_threading(mpi::Threading::Funneled) else {
        return report(&anyhow!("MPI was started twice"));
    };
    let all = universe.world();
    // A communicator apart, because the other ranks may be inside any call on the main one.
    let ending = all.duplicate();
    let local = all.split_shared(all.rank());
    let rank = all.rank() as usize;
    let size = all.size() as usize;
    if launched.size.map_or(launched.own >= Some(size), |launched| launched != size) {
        return report(&anyhow!(
            "started as {launched}, and MPI sees {size}; use the launcher of the MPI that vrgnn was built with"
        ));
    }
    host::share_memory_among(local.size() as usize);
    let local_rank = local.rank() as usize;
    let world = World { rank, size, local_rank, ranks_on_cores: ranks_on_cores(&local) };
    // Unwinding further would wait in MPI's own ending, for ranks that never get there.
    let failure =
        catch_unwind(AssertUnwindSafe(|| work(world))).unwrap_or_else(|_| all.abort(1)).err();

    let (mut arrival, since) = (ending.immediate_barrier(), Instant::now());
    while let Err(pending) = arrival.test() {
        if since.elapsed() > GRACE
            && let Some(error) = failure
        {
            all.abort(report(&error.context(format!("rank {rank}"))).into());
        }
        arrival = pending;
        std::thread::sleep(Duration::from_millis(1));
    }
    let failed = world.all_gather(&[u8::from(failure.is_some())]).concat();
    let Some(first) = failed.iter().position(|&failed| failed == 1) else { return 0 };
    let named = |error: anyhow::Error| {
        if rank == 0 { error } else { error.context(format!("rank {rank}")) }
    };
    let mut status = [failure.filter(|_| rank == first).map_or(0, |error| report(&named(error)))];
    world.broadcast(first, &mut status);
    status[0]
}

/// A launcher may bind each of a machine's ranks to cores of its own, bind several to one socket,
/// or leave them all the allocation's cores.
fn ranks_on_cores(local: &SimpleCommunicator) -> usize {
    let own = allowed_cores();
    let mut all = vec![0; own.len() * local.size() as usize];
    local.all_gather_into(&own[..], &mut all[..]);
    let overlaps = |other: &&[u64]| own.iter().zip(*other).any(|(own, other)| own & other != 0);
    all.chunks(own.len()).filter(overlaps).count()
}

/// A bit for each core that this process may run on. Where the system does not say, all are set.
fn allowed_cores() -> [u64; 64] {
    #[cfg(target_os = "linux")]
    {
        let mut mask = [0; 64];
        // SAFETY: the call writes no more than the size that it is given.
        if unsafe { libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast()) } == 0
        {
            return mask;
        }
    }
    [u64::MAX; 64]
}

pub fn sum(values: &mut [f32]) {
    // The `mpi` crate has no reduction in place.
    let own = values.to_vec();
    SimpleCommunicator::world().all_reduce_into(&own, values, SystemOperation::sum());
}

pub fn broadcast(from: usize, bytes: &mut [u8]) {
    SimpleCommunicator::world().process_at_rank(from as i32).broadcast_into(bytes);
}

pub fn send_to_first(bytes: &[u8]) {
    SimpleCommunicator::world().process_at_rank(0).send(bytes);
}

pub fn receive(from: usize) -> Vec<u8> {
    SimpleCommunicator::world().process_at_rank(from as i32).receive_vec().0
}
