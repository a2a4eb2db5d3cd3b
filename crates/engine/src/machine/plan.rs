//! Chooses the fastest placement that fits the machine, and refuses a job for which none does.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};

use anyhow::{Context, Result, bail};
use vrgnn_store::host::{self, Limit};

use super::{CountingAllocator, FeatureNeeds, Machine, Placement, Planner, probe_gpu};
use crate::backend::{Part, cpu};
use crate::config::Bytes;

/// For the driver's rounding.
const GPU_RESERVE_SHARE: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Host,
    Gpu,
    /// Temporary files.
    Disk,
}

impl Place {
    pub const ALL: [Place; 3] = [Place::Host, Place::Gpu, Place::Disk];
}

/// The bytes that a job takes under one placement.
#[derive(Clone, Debug)]
pub struct Plan {
    pub placement: Placement,
    /// Whether it fits, and more memory would not change it.
    pub is_fastest: bool,
    bytes: BTreeMap<(Place, Part), u64>,
}

impl Plan {
    pub(crate) fn new(placement: Placement) -> Self {
        Plan { placement, is_fastest: false, bytes: BTreeMap::new() }
    }

    /// The first placement that fits, or else the nearest miss. `build` makes the job's buffers.
    pub fn choose(
        machine: &Machine,
        needs: FeatureNeeds,
        build: impl Fn(&mut Planner, Placement) -> Result<()>,
    ) -> Result<Self> {
        let size = |placement| {
            let mut planner = Planner::new(machine, placement);
            build(&mut planner, placement).map(|()| planner.finish())
        };
        let mut limits = Limits::of(machine)?;
        let mut misses = Vec::new();
        for placement in Placement::candidates(machine, needs) {
            let plan = size(placement)?;
            let excess = limits.excess(&plan).into_iter().fold(0, u64::saturating_add);
            match needs.cached_row_bytes.filter(|_| placement.cached_rows.is_some()) {
                _ if excess > 0 => misses.push((excess, placement)),
                None => return Ok(Plan { is_fastest: misses.is_empty(), ..plan }),
                Some(row_bytes) => {
                    // The rest is a margin for whatever else uses the GPU.
                    let room = (limits.gpu.bytes - plan.needs(Place::Gpu)) / 4 * 3;
                    let cached_rows = Some((room / row_bytes as u64) as usize);
                    return size(Placement { cached_rows, ..placement });
                }
            }
        }
        size(misses.into_iter().min_by_key(|miss| miss.0).expect("there is a candidate").1)
    }

    /// On the host.
    pub fn add(&mut self, part: Part, bytes: usize) {
        self.add_at(Place::Host, part, bytes);
    }

    pub(super) fn add_at(&mut self, place: Place, part: Part, bytes: usize) {
        let total = self.bytes.entry((place, part)).or_default();
        *total = total.saturating_add(bytes as u64);
    }

    pub fn total(&self, place: Place) -> u64 {
        let there = self.bytes.iter().filter(|(key, _)| key.0 == place);
        there.fold(0, |total, (_, &bytes)| total.saturating_add(bytes))
    }

    /// The bytes of memory that each part takes, on the host and the GPU together.
    pub fn parts(&self) -> BTreeMap<Part, u64> {
        let mut parts = BTreeMap::<Part, u64>::new();
        for (&(_, part), &bytes) in self.bytes.iter().filter(|(key, _)| key.0 != Place::Disk) {
            parts.insert(part, bytes.saturating_add(parts.get(&part).copied().unwrap_or(0)));
        }
        parts
    }

    fn needs(&self, place: Place) -> u64 {
        let total = self.total(place);
        total.saturating_add(if place == Place::Gpu { total / GPU_RESERVE_SHARE } else { 0 })
    }

    pub fn check(&self, machine: &Machine) -> Result<()> {
        let mut limits = Limits::of(machine)?;
        let exceeded =
            Place::ALL.into_iter().zip(limits.excess(self)).find(|(_, excess)| *excess > 0);
        let Some((place, _)) = exceeded else { return Ok(()) };
        let limit = limits.get(place, self);
        bail!(DoesNotFit {
            needed: self.needs(place),
            place,
            limit,
            plan: self.clone(),
            remedy: None
        })
    }

    /// A line a part, the largest first. Those of a place that is too small lead, with the settings
    /// that would shrink them.
    pub fn table(&self, too_small: Option<Place>) -> String {
        let mut parts: Vec<_> = self.bytes.iter().filter(|(_, bytes)| **bytes > 0).collect();
        parts.sort_by_key(|&(key, bytes)| (Some(key.0) != too_small, key.0, u64::MAX - bytes));
        parts.into_iter().fold(String::new(), |mut table, (&(place, part), &bytes)| {
            let ((name, advice), size) = (part.advice(), Bytes(bytes).to_string());
            let place_name = ["host", "GPU", "disk"][place as usize];
            let _ = write!(table, "\n  {name:<24}{size:>12}  {place_name}");
            if Some(place) == too_small && bytes > self.total(place) / 20 {
                let _ = write!(table, "   try {advice}");
            }
            table
        })
    }
}

/// The bytes that a job may take in each place.
struct Limits {
    host: Limit,
    gpu: Limit,
    /// The disk is asked only once a plan needs it.
    disk: Option<Limit>,
    address_space: Option<Limit>,
}

impl Limits {
    fn of(machine: &Machine) -> Result<Self> {
        let free = machine.gpu().map(probe_gpu).transpose()?.map_or(0, |(_, free)| free);
        let gpu = match machine.gpu_memory_limit {
            Some(Bytes(limit)) if limit <= free => Limit::new(limit, "--gpu-memory-limit allows"),
            _ => Limit::new(free, "the GPU has free"),
        };
        let held = CountingAllocator::held();
        let host = host::allowance(machine.memory_limit.map(|limit| limit.0), held);
        Ok(Limits { host, gpu, disk: None, address_space: host::address_space(held) })
    }

    fn get(&mut self, place: Place, plan: &Plan) -> Limit {
        match place {
            Place::Host => self.host.clone(),
            Place::Gpu => self.gpu.clone(),
            Place::Disk => {
                let disk = self.disk.get_or_insert_with(|| {
                    free_disk()
                        .unwrap_or_else(|error| Limit::new(0, format!("({error:#}) there is")))
                });
                // Temporary files are mapped, into the addresses that the host's memory leaves.
                let addresses = self.address_space.clone().map(|limit| Limit {
                    bytes: limit.bytes.saturating_sub(plan.needs(Place::Host)),
                    ..limit
                });
                addresses.into_iter().fold(disk.clone(), Limit::lesser)
            }
        }
    }

    fn excess(&mut self, plan: &Plan) -> [u64; 3] {
        Place::ALL.map(|place| match plan.needs(place) {
            0 => 0,
            needed => needed.saturating_sub(self.get(place, plan).bytes),
        })
    }
}

fn free_disk() -> Result<Limit> {
    let folder = cpu::spill_folder()?;
    let free = fs4::available_space(&folder)
        .with_context(|| format!("cannot read {}", folder.display()))?;
    Ok(Limit::new(free, format!("{}, which VRGNN_HOME moves, has free", folder.display())))
}

impl Part {
    /// Its name, and the settings that shrink it.
    fn advice(self) -> (&'static str, &'static str) {
        match self {
            Part::Data => ("graph and features", "--placement auto, or a higher limit"),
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
            Part::Evaluation => ("evaluation", "lower --hidden"),
            Part::Scratch => ("scratch", "lower --batch-size, --fanout or --layer-size"),
            Part::Working => ("working memory", "lower --threads or --hidden"),
        }
    }
}

#[derive(Debug)]
pub struct DoesNotFit {
    pub needed: u64,
    place: Place,
    limit: Limit,
    plan: Plan,
    /// Flags with which the job is known to fit.
    pub remedy: Option<&'static str>,
}

impl Display for DoesNotFit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let DoesNotFit { needed, place, limit, plan, remedy } = self;
        let needed = Bytes(*needed);
        let source = &limit.source;
        let limit = Bytes(limit.bytes);
        let table = plan.table(Some(*place));
        let place = ["host memory", "GPU memory", "disk space"][*place as usize];
        write!(formatter, "these settings need {needed} of {place}, and {source} {limit}:{table}")?;
        remedy.map_or(Ok(()), |flags| write!(formatter, "\nwith {flags}, the run would fit"))
    }
}

impl std::error::Error for DoesNotFit {}
