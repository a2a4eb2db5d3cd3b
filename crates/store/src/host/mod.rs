//! The host's memory: how much this process may take, by the machine, its control groups and its own limits.

mod cgroup;
mod pages;
mod rlimit;

pub use pages::prefer_huge_pages;
use std::sync::OnceLock;

/// One part in this many of an enforced limit is left for what no plan counts: page tables, the
/// allocator's overhead, and the pages of mapped files that are in use.
const MARGIN_SHARE: u64 = 16;

/// A number of bytes, and what sets it.
#[derive(Clone, Debug)]
pub struct Limit {
    pub bytes: u64,
    /// The words before the size in a message, such as "the machine has free".
    pub source: String,
}

impl Limit {
    pub fn new(bytes: u64, source: impl Into<String>) -> Self {
        Limit { bytes, source: source.into() }
    }

    pub fn lesser(self, other: Limit) -> Limit {
        if other.bytes < self.bytes { other } else { self }
    }

    fn with_margin(self) -> Limit {
        Limit { bytes: self.bytes - self.bytes / MARGIN_SHARE, ..self }
    }

    fn plus(self, bytes: u64) -> Limit {
        Limit { bytes: self.bytes.saturating_add(bytes), ..self }
    }
}

/// The memory that the processes of a job draw on together.
#[derive(Clone)]
struct Pool {
    machine: Limit,
    cgroup: Option<Limit>,
}

impl Pool {
    /// What is unused now, with what the file cache would give up.
    fn measure() -> Self {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        // A system that cannot say reports 0.
        let free = Some(system.available_memory()).filter(|&free| free > 0).unwrap_or(u64::MAX);
        Pool { machine: Limit::new(free, "the machine has free"), cgroup: cgroup::room() }
    }

    fn map(self, change: impl Fn(Limit) -> Limit) -> Self {
        Pool { machine: change(self.machine), cgroup: self.cgroup.map(change) }
    }
}

static SHARE: OnceLock<Pool> = OnceLock::new();

/// Confines this process to an even share of the memory that is unused now. Ranks call it as they
/// start, since a later measurement would depend on how far the others have got.
pub fn share_memory_among(ranks: usize) {
    if ranks > 1 {
        let share = |limit: Limit| Limit {
            bytes: limit.bytes / ranks as u64,
            source: format!("{}, for each of {ranks} ranks,", limit.source),
        };
        SHARE.get_or_init(|| Pool::measure().map(share));
    }
}

/// The most that the process may allocate, including the `held` bytes that it has. A limit that the
/// user `asked` for takes the place of the machine's free memory, but lifts no enforced limit.
pub fn allowance(asked: Option<u64>, held: u64) -> Limit {
    let pool =
        SHARE.get().cloned().unwrap_or_else(|| Pool::measure().map(|limit| limit.plus(held)));
    let wanted = asked.map_or(pool.machine, |bytes| Limit::new(bytes, "--memory-limit allows"));
    let own = rlimit::room_to_allocate().map(|limit| limit.plus(held));
    own.chain(pool.cgroup).map(Limit::with_margin).fold(wanted, Limit::lesser)
}

/// What allocations and mapped files may take together, including the `held` bytes.
pub fn address_space(held: u64) -> Option<Limit> {
    rlimit::room_to_map().map(|limit| limit.plus(held).with_margin())
}

/// The bytes that the file cache can fill.
pub fn free_memory() -> u64 {
    let Pool { machine, cgroup } = Pool::measure();
    cgroup.into_iter().fold(machine, Limit::lesser).bytes
}

/// The number after `key` on the line that starts with it, as the kernel's statistics are written.
fn statistic(lines: &str, key: &str) -> Option<u64> {
    lines.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|&word| word == key).and_then(|_| words.next()?.parse().ok())
    })
}
