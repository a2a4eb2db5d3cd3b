//! What a timing was taken on, so that it can be cited and compared.

use std::fmt::{self, Display};

use serde::Serialize;
use serde_json::Value;
use sysinfo::{CpuRefreshKind, RefreshKind, System};
use vrgnn_store::wording::counted;

use super::Machine;
use crate::backend::Precision;
use crate::backend::cpu::Instructions;
use crate::config::spelling;

#[derive(Serialize)]
pub struct Setup {
    device: String,
    precision: Precision,
    /// `None` on a GPU, like the instructions.
    threads: Option<usize>,
    version: &'static str,
    chip: String,
    instructions: Option<String>,
    /// How many timings each figure comes from.
    repeats: usize,
}

impl Setup {
    pub fn new(machine: &Machine, repeats: usize) -> Self {
        let processor = || {
            let system = System::new_with_specifics(
                RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()),
            );
            system.cpus().first().map(|cpu| cpu.brand().to_owned()).unwrap_or_default()
        };
        let is_cpu = machine.gpu.is_none();
        Setup {
            device: machine.gpu.map_or("cpu".into(), |ordinal| format!("cuda:{ordinal}")),
            precision: machine.precision,
            threads: is_cpu.then(rayon::current_num_threads),
            version: env!("CARGO_PKG_VERSION"),
            chip: machine.gpu_name.clone().unwrap_or_else(processor),
            instructions: is_cpu.then(|| Instructions::best().to_string()),
            repeats,
        }
    }

    /// Adds its fields to a JSON object.
    pub fn add_to(&self, record: &mut Value) -> serde_json::Result<()> {
        for (key, value) in serde_json::to_value(self)?.as_object().into_iter().flatten() {
            record[key] = value.clone();
        }
        Ok(())
    }
}

impl Display for Setup {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "vrgnn {} in {} on {}",
            self.version,
            spelling(self.precision),
            self.chip
        )?;
        if let Some((threads, instructions)) = self.threads.zip(self.instructions.as_ref()) {
            write!(formatter, " ({}, {instructions})", counted(threads, "thread"))?;
        }
        write!(formatter, ", {}", counted(self.repeats, "repeat"))
    }
}
