//! Times the cases of [`crate::check`] at a step's sizes, against limits measured on the same device.

mod attention;
mod baseline;
mod cases;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod evaluation;
mod full_batch;
mod layers;
mod links;
mod own_step;
mod relations;

pub use baseline::{Baseline, Change};
pub use cases::Benchmark;
pub use layers::{CUSTOM, LAYERS, Layer, Place, Recipe};
pub use own_step::layers_of_step;

use anyhow::Result;

use crate::backend::Backend;
use crate::check::Case;
use crate::machine::Machine;

/// The best rates that loops with nothing else to do reach.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub flops_per_second: f64,
    /// Read and written, beyond the caches.
    pub bytes_per_second: f64,
}

impl Limits {
    /// The least seconds that this work can take, and the limit that sets them.
    pub fn floor(&self, benchmark: &Benchmark) -> (f64, &'static str) {
        let arithmetic = benchmark.flops as f64 / self.flops_per_second;
        let memory = benchmark.bytes as f64 / self.bytes_per_second;
        if arithmetic > memory { (arithmetic, "arithmetic") } else { (memory, "memory") }
    }
}

/// Measurements of one thing, ascending; at least one.
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn new(mut values: Vec<f64>) -> Self {
        assert!(!values.is_empty());
        values.sort_by(f64::total_cmp);
        Samples(values)
    }

    /// Interpolated; 0 gives the least and 1 the greatest.
    pub fn quantile(&self, share: f64) -> f64 {
        let place = share * (self.0.len() - 1) as f64;
        let (below, above) = (self.0[place as usize], self.0[place.ceil() as usize]);
        below + place.fract() * (above - below)
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The interquartile range over the median.
    pub fn spread(&self) -> f64 {
        (self.quantile(0.75) - self.quantile(0.25)) / self.median()
    }
}

/// How a case is timed.
#[derive(Clone, Copy)]
pub struct Timing {
    pub repeats: usize,
    /// Whether the caches are flushed before each launch.
    pub cold: bool,
}

pub enum Outcome {
    /// In seconds.
    Timed(Samples),
    /// The result differs from the reference's, so its speed means nothing.
    Wrong(anyhow::Error),
}

/// A back end that is ready to be measured.
pub trait Bench {
    fn limits(&mut self) -> Result<Limits>;
    fn measure(&mut self, kernel: &str, case: &Case, timing: Timing) -> Result<Outcome>;
}

/// `flush_bytes` of memory are read to empty the caches, and swept to measure the bandwidth.
pub fn open(machine: &Machine, flush_bytes: usize) -> Result<Box<dyn Bench>> {
    Ok(match machine.gpu() {
        #[cfg(feature = "cuda")]
        Some(ordinal) => Box::new(cuda::CudaBench::new(ordinal, machine.precision, flush_bytes)?),
        _ => Box::new(cpu::CpuBench::new(machine.precision, flush_bytes)?),
    })
}

/// Several times the device's caches.
pub fn default_flush_bytes(machine: &Machine) -> usize {
    match machine.gpu() {
        Some(_) => 1 << 30,
        None => rayon::current_num_threads().max(16) * (16 << 20),
    }
}

/// Checks the first launch, which also warms everything up, and times the rest. `time` runs the
/// launch that it is given and says how long the kernel took.
fn measure<B: Backend>(
    backend: &mut B,
    trusted: &mut impl Backend,
    case: &Case,
    repeats: usize,
    mut time: impl FnMut(&mut B, &mut dyn FnMut(&mut B)) -> Result<f64>,
) -> Result<Outcome> {
    let mut loaded = case.load(backend)?;
    loaded.launch(backend);
    backend.synchronize()?;
    let expected = case.run(trusted)?;
    let verdict = loaded.read(backend).and_then(|actual| {
        actual.iter().zip(expected).try_for_each(|(actual, peer)| actual.check_against_peer(&peer))
    });
    if let Err(error) = verdict {
        return Ok(Outcome::Wrong(error));
    }
    // The check has pushed the operands out of the cache.
    loaded.launch(backend);
    let seconds = (0..repeats).map(|_| time(backend, &mut |backend| loaded.launch(backend)));
    Ok(Outcome::Timed(Samples::new(seconds.collect::<Result<_>>()?)))
}

/// Whether a launch runs this operation only because the kernel needs it to have run.
fn is_preparation(operation: &str, kernel: &str) -> bool {
    operation == "select_batch" && kernel != operation
}
