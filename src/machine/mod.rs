//! The device that a job runs on, and whether the job fits in its memory.

mod allocator;
mod placement;
mod plan;
mod planner;

use anyhow::{Result, anyhow};

pub use allocator::CountingAllocator;
pub use placement::Placement;
pub use plan::{DoesNotFit, Place, Plan};
pub use planner::Planner;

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
    anyhow::bail!("this binary was built without CUDA; build it again with its default features")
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

    /// The ranks of one machine take its GPUs in turn.
    pub fn choose_among(world: World, config: &Config) -> Result<Self> {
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
        let (device, name, reason) = match config.device {
            DeviceChoice::Cpu => (DeviceChoice::Cpu, cpu(), String::new()),
            DeviceChoice::Cuda(_) => {
                let gpu = probe_gpu(ordinal);
                let (name, _) =
                    gpu.map_err(|error| anyhow!("{error:#}; --device cpu needs no GPU"))?;
                (config.device, name, String::new())
            }
            DeviceChoice::Auto => match probe_gpu(ordinal) {
                Ok((name, _)) => {
                    (DeviceChoice::Cuda(None), name, ", the first CUDA device".to_owned())
                }
                Err(error) => {
                    (DeviceChoice::Cpu, cpu(), format!(", because no GPU is usable: {error:#}"))
                }
            },
        };
        let default = if device == DeviceChoice::Cpu { Precision::F32 } else { Precision::Bf16 };
        let precision = config.precision.unwrap_or(default);
        let explanation = format!("using {} on {name}{reason}", spelling(precision));
        Ok(Machine {
            device,
            gpu: (device != DeviceChoice::Cpu).then_some(ordinal),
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
