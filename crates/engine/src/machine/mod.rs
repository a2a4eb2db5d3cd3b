//! The device that a job runs on, and whether the job fits in its memory.

mod allocator;
#[cfg(feature = "cuda")]
mod first_use;
mod placement;
mod plan;
mod planner;
mod setup;

use anyhow::{Result, anyhow};

pub use allocator::CountingAllocator;
pub use placement::{FeatureNeeds, Placement};
pub use plan::{DoesNotFit, Place, Plan};
pub use planner::Planner;
pub use setup::Setup;

use crate::backend::Precision;
use crate::backend::cpu::Instructions;
use crate::cluster::World;
use crate::config::{Bytes, Config, DeviceChoice, PlacementChoice, spelling};

/// The machine's settings with nothing left open.
#[derive(Clone, Debug)]
pub struct Machine {
    /// Never `Auto`.
    pub device: DeviceChoice,
    /// The GPU's ordinal, unless the device is the CPU.
    gpu: Option<usize>,
    gpu_name: Option<String>,
    pub precision: Precision,
    pub memory_limit: Option<Bytes>,
    gpu_memory_limit: Option<Bytes>,
    placement: PlacementChoice,
    /// What was chosen and why, for the user.
    pub explanation: String,
}

/// Evaluates `$work` with `$backend` bound to a new back end on the machine's device.
#[doc(hidden)]
#[macro_export]
macro_rules! with_backend {
    ($machine:expr, |$backend:ident| $work:expr) => {
        match $machine.gpu() {
            #[cfg(feature = "cuda")]
            Some(ordinal) => {
                let $backend = $crate::backend::cuda::Cuda::open(ordinal, $machine.precision)?;
                $work
            }
            _ => {
                let $backend = $crate::backend::cpu::Cpu::new($machine.precision);
                $work
            }
        }
    };
}

/// A GPU's name and free memory, or why it cannot be used.
#[cfg(feature = "cuda")]
fn probe_gpu(ordinal: usize) -> Result<(String, u64)> {
    let gpu = crate::backend::cuda::Cuda::open(ordinal, Precision::F32)?;
    Ok((gpu.name().to_owned(), gpu.free_memory()?))
}

#[cfg(not(feature = "cuda"))]
fn probe_gpu(_ordinal: usize) -> Result<(String, u64)> {
    anyhow::bail!("this binary was built without CUDA: build it again with its default features")
}

/// Whether a GPU must have shown that its kernels are right.
#[derive(Clone, Copy)]
enum Trust {
    OnceChecked,
    Blindly,
}

/// A GPU that a job may use.
struct UsableGpu {
    name: String,
    /// The precision that was asked for, or else its fastest. It is an error if it lacks the former.
    precision: Result<Precision>,
    /// What to tell the user, if it has just been checked.
    news: Option<String>,
}

#[cfg(feature = "cuda")]
fn usable_gpu(ordinal: usize, trust: Trust, asked: Option<Precision>) -> Result<UsableGpu> {
    let device = crate::backend::cuda::Cuda::open(ordinal, Precision::F32)?.device().clone();
    let news = match trust {
        Trust::OnceChecked => first_use::ensure_trusted(ordinal)?,
        Trust::Blindly => None,
    };
    let precision = asked.unwrap_or(device.precisions()[device.precisions().len() - 1]);
    Ok(UsableGpu {
        precision: device.ensure_has(precision).map(|()| precision),
        name: device.name,
        news,
    })
}

#[cfg(not(feature = "cuda"))]
fn usable_gpu(ordinal: usize, _: Trust, _: Option<Precision>) -> Result<UsableGpu> {
    probe_gpu(ordinal).map(|(name, _)| UsableGpu {
        name,
        precision: Ok(Precision::F32),
        news: None,
    })
}

/// Messages read "cause: details and remedy". Most machines have no GPU, and their users need only
/// the cause.
fn cause_of(error: &anyhow::Error) -> String {
    error.to_string().split(": ").next().unwrap_or_default().to_owned()
}

fn count_gpus() -> usize {
    #[cfg(feature = "cuda")]
    return crate::backend::cuda::devices().map_or(0, |devices| devices.len());
    #[cfg(not(feature = "cuda"))]
    0
}

impl Machine {
    pub fn choose(config: &Config) -> Result<Self> {
        Self::choose_among(World::ALONE, config)
    }

    /// The ranks of one machine take its GPUs in turn. A GPU is checked on its first use.
    pub fn choose_among(world: World, config: &Config) -> Result<Self> {
        Self::choose_trusting(Trust::OnceChecked, world, config)
    }

    /// For a job that checks every result itself, and must be able to report a wrong kernel.
    pub fn choose_unchecked(config: &Config) -> Result<Self> {
        Self::choose_trusting(Trust::Blindly, World::ALONE, config)
    }

    fn choose_trusting(trust: Trust, world: World, config: &Config) -> Result<Self> {
        let first =
            if let DeviceChoice::Cuda(Some(first)) = config.device { first.into() } else { 0 };
        let ordinal = first
            + if world.local_rank == 0 {
                0
            } else {
                world.local_rank % count_gpus().saturating_sub(first).max(1)
            };
        let cpu = || {
            let threads = rayon::current_num_threads();
            format!(
                "the CPU ({threads} thread{}, {})",
                if threads == 1 { "" } else { "s" },
                Instructions::best()
            )
        };
        let mut device = config.device;
        let mut reason = String::new();
        let gpu = match config.device {
            DeviceChoice::Cpu => None,
            DeviceChoice::Cuda(_) => Some(
                usable_gpu(ordinal, trust, config.precision)
                    .map_err(|error| anyhow!("{error:#}; --device cpu needs no GPU"))?,
            ),
            DeviceChoice::Auto => match usable_gpu(ordinal, trust, config.precision) {
                Ok(gpu) => {
                    device = DeviceChoice::Cuda(None);
                    reason = ", the first CUDA device".to_owned();
                    Some(gpu)
                }
                Err(error) => {
                    device = DeviceChoice::Cpu;
                    let cause = cause_of(&error);
                    reason = format!(", because no GPU is usable: {cause}; see `vrgnn doctor`");
                    None
                }
            },
        };
        let gpu_name = gpu.as_ref().map(|gpu| gpu.name.clone());
        let (name, precision, news) = match gpu {
            Some(UsableGpu { name, precision, news }) => (name, precision?, news),
            None => (cpu(), config.precision.unwrap_or(Precision::F32), Instructions::warning()),
        };
        let mut explanation = format!("using {} on {name}{reason}", spelling(precision));
        explanation.extend(news.map(|news| format!("\n{news}")));
        Ok(Machine {
            device,
            gpu: (device != DeviceChoice::Cpu).then_some(ordinal),
            gpu_name,
            precision,
            memory_limit: config.memory_limit,
            gpu_memory_limit: config.gpu_memory_limit,
            placement: config.placement,
            explanation,
        })
    }

    pub fn gpu(&self) -> Option<usize> {
        self.gpu
    }

    /// The most rows that inference takes at a time: enough to keep the device busy.
    pub fn chunk_rows(&self) -> usize {
        if self.gpu().is_some() {
            32 << 10
        } else {
            (768 * rayon::current_num_threads()).min(16 << 10)
        }
    }

    /// The settings, with this machine's choices written in.
    pub fn settle(&self, config: &Config) -> Config {
        Config { device: self.device, precision: Some(self.precision), ..config.clone() }
    }
}
