//! The processes that train one model together. MPI carries everything; alone, each call is trivial.

mod launch;
#[cfg(feature = "mpi")]
mod mpi;
#[cfg(not(feature = "mpi"))]
mod solo;

use std::io::Write;

use anyhow::{Result, bail};
use bytemuck::Pod;

#[cfg(feature = "mpi")]
use self::mpi as transport;
#[cfg(not(feature = "mpi"))]
use self::solo as transport;
use launch::Launch;
use vrgnn_store::host;

/// MPI counts elements in 32 bits.
const MESSAGE_BYTES: usize = 64 << 20;

/// This process's place among the ranks. Every rank must make the same calls in the same order,
/// from the thread that joined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct World {
    pub rank: usize,
    pub size: usize,
    /// Among the ranks of this machine.
    pub local_rank: usize,
    /// The ranks that may run on this one's cores, itself included.
    pub ranks_on_cores: usize,
}

impl World {
    pub const ALONE: World = World { rank: 0, size: 1, local_rank: 0, ranks_on_cores: 1 };

    /// Runs `work` among the ranks that a launcher has started, if it has. `report` is given the
    /// failure to show, on one rank only. If the others are not done, it ends them all.
    pub fn run(
        work: impl FnOnce(World) -> Result<()>,
        report: impl Fn(&anyhow::Error) -> u8,
    ) -> u8 {
        match Launch::detect() {
            Launch::Together(ranks) => return transport::run(ranks, work, report),
            Launch::Independent { local_size } => host::share_memory_among(local_size),
            Launch::Alone => {}
        }
        work(World::ALONE).map_or_else(|error| report(&error), |()| 0)
    }

    /// Rank 0 prints and writes.
    pub fn is_first(self) -> bool {
        self.rank == 0
    }

    /// Replaces each value by its sum over the ranks.
    pub fn sum(self, values: &mut [f32]) {
        if self.size > 1 {
            values.chunks_mut(MESSAGE_BYTES / 4).for_each(transport::sum);
        }
    }

    /// Whether each flag is set on any rank.
    pub fn any<const N: usize>(self, flags: [bool; N]) -> [bool; N] {
        let mut counts = flags.map(f32::from);
        self.sum(&mut counts);
        counts.map(|count| count > 0.0)
    }

    /// Every rank's values, by rank.
    pub fn all_gather<T: Pod>(self, values: &[T]) -> Vec<Vec<T>> {
        let of_rank = |rank| {
            let mut len = [values.len()];
            self.broadcast(rank, &mut len);
            let mut values =
                if rank == self.rank { values.to_vec() } else { bytemuck::zeroed_vec(len[0]) };
            self.broadcast(rank, &mut values);
            values
        };
        (0..self.size).map(of_rank).collect()
    }

    pub fn broadcast<T: Pod>(self, from: usize, values: &mut [T]) {
        if self.size > 1 {
            let bytes = bytemuck::cast_slice_mut::<T, u8>(values);
            bytes.chunks_mut(MESSAGE_BYTES).for_each(|message| transport::broadcast(from, message));
        }
    }

    /// Writes every rank's bytes, which are equally many, to the first rank's file.
    pub fn funnel(self, bytes: &[u8], file: &mut impl Write) -> std::io::Result<()> {
        if !self.is_first() {
            bytes.chunks(MESSAGE_BYTES).for_each(transport::send_to_first);
            return Ok(());
        }
        file.write_all(bytes)?;
        let mut messages =
            (1..self.size).flat_map(|rank| bytes.chunks(MESSAGE_BYTES).map(move |_| rank));
        messages.try_for_each(|rank| file.write_all(&transport::receive(rank)))
    }

    /// Fails on every rank unless all give the same lines.
    pub fn agree(self, what: &str, lines: &str) -> Result<()> {
        let all = self.all_gather(lines.as_bytes());
        let Some(rank) = all.iter().position(|other| *other != all[0]) else { return Ok(()) };
        let [first, other] = [0, rank].map(|rank| String::from_utf8_lossy(&all[rank]));
        let own_line = |text: &str, others: &str| {
            let line = text.lines().find(|line| !others.lines().any(|other| other == *line));
            line.map_or("nothing".to_owned(), |line| format!("`{line}`"))
        };
        bail!(
            "rank {rank} has other {what} than rank 0: {} against {}; start every rank with the same command and files",
            own_line(&other, &first),
            own_line(&first, &other)
        )
    }
}
