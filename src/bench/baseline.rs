//! An earlier run of `vrgnn bench`, to set a new one beside.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde_json::Value;

pub struct Baseline {
    limits: Value,
    kernels: Vec<Value>,
}

/// Both are fractions of the time.
pub struct Change {
    /// Negative if the new run is faster.
    pub change: f64,
    /// The two runs' spreads, added in quadrature.
    pub noise: f64,
}

impl Change {
    pub fn verdict(&self) -> &'static str {
        if self.change > self.noise {
            "slower"
        } else if self.change < -self.noise {
            "faster"
        } else {
            "same"
        }
    }
}

impl Baseline {
    /// From what `--out` or `--json` wrote.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let text = std::io::read_to_string(DecodeReaderBytes::new(File::open(path)?))?;
            let records =
                serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
            let mut kernels = records.collect::<Result<Vec<Value>, _>>()?;
            let runs = kernels.iter().filter(|record| record["event"] == "limits").count();
            ensure!(runs == 1 && kernels[0]["event"] == "limits", "it does not hold one run");
            let limits = kernels.remove(0);
            Ok(Baseline { limits, kernels })
        };
        read().with_context(|| {
            format!(
                "cannot read {} as a benchmark, which `vrgnn bench --out FILE` saves",
                path.display()
            )
        })
    }

    /// How its setup differs from that of these limits.
    pub fn differences(&self, limits: &Value) -> Vec<String> {
        let differs = |key: &str| {
            let before = self.limits.get(key).filter(|&before| *before != limits[key])?;
            Some(format!("{key} {before}, not {}", limits[key]))
        };
        ["device", "chip", "instructions", "precision", "threads"]
            .into_iter()
            .filter_map(differs)
            .collect()
    }

    /// `None` unless both runs have timed this very case.
    pub fn change(&self, record: &Value) -> Option<Change> {
        let is_same = |before: &&Value| {
            ["kernel", "layer", "shape", "cache"].iter().all(|key| before[key] == record[key])
        };
        let before = self.kernels.iter().find(is_same)?;
        let seconds = before["seconds"].as_f64().filter(|&seconds| seconds > 0.0)?;
        Some(Change {
            change: record["seconds"].as_f64()? / seconds - 1.0,
            noise: before["spread"].as_f64()?.hypot(record["spread"].as_f64()?),
        })
    }
}
