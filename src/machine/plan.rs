//! Sizes a job by building it on a device that only counts, and refuses one that cannot fit.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};

use anyhow::{Result, bail};
use serde::Serialize;

use super::{CountingAllocator, Machine, probe_gpu};
use crate::backend::{Element, Memory, Part, Precision};
use crate::config::Bytes;
use crate::data::Array;

/// The GPU back end's own scratch memory, and the driver's rounding.
const GPU_RESERVE_SHARE: u64 = 32;

/// Bytes by what they are for. `Part::Working` is on the host, and the rest on the device.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan(pub BTreeMap<Part, u64>);

impl Plan {
    pub fn add(&mut self, part: Part, bytes: usize) {
        let total = self.0.entry(part).or_default();
        *total = total.saturating_add(bytes as u64);
    }

    pub fn total(&self) -> u64 {
        self.0.values().fold(0, |total, &bytes| total.saturating_add(bytes))
    }

    pub fn of(&self, part: Part) -> u64 {
        self.0.get(&part).copied().unwrap_or(0)
    }

    /// The bytes on the host, and on the GPU.
    pub fn split(&self, machine: &Machine) -> (u64, u64) {
        let host = if machine.gpu().is_some() { self.of(Part::Working) } else { self.total() };
        (host, self.total() - host)
    }

    pub fn check(&self, machine: &Machine) -> Result<()> {
        let (host, device) = self.split(machine);
        let (limit, source) = match machine.memory_limit {
            Some(Bytes(limit)) => (limit, "--memory-limit allows"),
            None => (
                free_host_memory().saturating_add(CountingAllocator::held()),
                "the machine has free",
            ),
        };
        if host > limit {
            bail!(DoesNotFit { needed: host, place: "host", limit, source, plan: self.clone() });
        }
        if let Some(ordinal) = machine.gpu() {
            let (needed, limit) =
                (device.saturating_add(device / GPU_RESERVE_SHARE), probe_gpu(ordinal)?.1);
            if needed > limit {
                bail!(DoesNotFit {
                    needed,
                    place: "GPU",
                    limit,
                    source: "the GPU has free",
                    plan: self.clone()
                });
            }
        }
        Ok(())
    }
}

fn free_host_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // A container's file cache gives way to allocations, so only its resident memory is spoken for.
    let in_container = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    // A system that cannot say reports 0.
    Some(system.available_memory()).filter(|&free| free > 0).unwrap_or(u64::MAX).min(in_container)
}

impl Part {
    /// Its name, and the settings that shrink it.
    fn advice(self) -> (&'static str, &'static str) {
        match self {
            Part::Data => ("graph and features", "--precision bf16"),
            Part::Preaggregated => ("preaggregated features", "--preaggregate=false"),
            Part::Blocks => (
                "sampled edges",
                "--sampler ladies, or lower --batch-size, --fanout or --layer-size",
            ),
            Part::Activations => (
                "activations",
                "--sampler ladies, or lower --batch-size, --fanout, --layer-size or --hidden",
            ),
            Part::Estimator => {
                ("estimator state", "--estimator spsc or plain, or lower --chunks or --hidden")
            }
            Part::Parameters => ("parameters", "lower --hidden or --layers"),
            Part::Evaluation => ("evaluation", "lower --hidden, or --precision bf16"),
            Part::Working => ("working memory", "lower --threads or --hidden"),
        }
    }
}

impl Plan {
    /// A line a part, the largest first, with or without the settings that would shrink it.
    pub fn table(&self, with_advice: bool) -> String {
        let mut parts: Vec<_> = self.0.iter().filter(|(_, bytes)| **bytes > 0).collect();
        parts.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
        parts.into_iter().fold(String::new(), |mut table, (part, &bytes)| {
            let (name, advice) = part.advice();
            let _ = write!(table, "\n  {name:<24}{:>12}", Bytes(bytes).to_string());
            if with_advice && bytes > self.total() / 20 {
                let _ = write!(table, "   try {advice}");
            }
            table
        })
    }
}

#[derive(Debug)]
pub struct DoesNotFit {
    pub needed: u64,
    place: &'static str,
    limit: u64,
    source: &'static str,
    plan: Plan,
}

impl Display for DoesNotFit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let DoesNotFit { needed, place, limit, source, plan } = self;
        let (needed, limit) = (Bytes(*needed), Bytes(*limit));
        write!(
            formatter,
            "these settings need {needed} of {place} memory, and {source} {limit}:{}",
            plan.table(true)
        )
    }
}

impl std::error::Error for DoesNotFit {}

/// A memory whose buffers hold nothing.
pub struct Planner {
    precision: Precision,
    shares_host_memory: bool,
    part: Part,
    pub plan: Plan,
}

impl Planner {
    pub fn new(machine: &Machine) -> Self {
        let mut plan = Plan::default();
        plan.add(Part::Working, CountingAllocator::held() as usize);
        Planner {
            precision: machine.precision,
            shares_host_memory: machine.gpu().is_none(),
            part: Part::Data,
            plan,
        }
    }
}

impl Memory for Planner {
    type Buffer<T: Element> = ();

    fn precision(&self) -> Precision {
        self.precision
    }

    fn account_to(&mut self, part: Part) {
        self.part = part;
    }

    fn allocate<T: Element>(&mut self, len: usize) -> Result<()> {
        self.plan.add(self.part, len.saturating_mul(size_of::<T>()));
        Ok(())
    }

    fn allocate_overflow<T: Element>(&mut self, len: usize) -> Result<()> {
        self.allocate::<T>(len)
    }

    fn write_with<T: Element>(
        &mut self,
        _: &mut (),
        _: std::ops::Range<usize>,
        _: impl FnOnce(&mut [T]),
    ) -> Result<()> {
        Ok(())
    }

    fn fill_bytes<T: Element>(&mut self, _: &mut (), _: u8) {}

    fn copy<T: Element>(&mut self, _: &(), _: &mut ()) {}

    fn write<T: Element>(&mut self, _: &mut (), _: usize, _: &[T]) -> Result<()> {
        Ok(())
    }

    fn read<T: Element>(&mut self, _: &(), _: usize) -> Result<Vec<T>> {
        bail!("a plan holds no values")
    }

    fn share<T: Element>(&mut self, values: &Array<T>) -> Result<()> {
        self.allocate::<T>(if self.shares_host_memory { 0 } else { values.len() })
    }
}
