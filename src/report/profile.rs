//! The time of a training step, by kernel and by layer.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::table::Table;
use crate::backend::Timings;
use crate::machine::{Machine, Setup};

/// Over some steps.
#[derive(Clone, Copy, Default)]
struct Total {
    calls: u32,
    seconds: f64,
}

pub struct Profile {
    machine: Machine,
    layers: usize,
    steps: u32,
    is_warm: bool,
    /// By kernel and layer, which counts from 1 at the input.
    totals: BTreeMap<(&'static str, Option<usize>), Total>,
}

impl Profile {
    pub fn new(machine: &Machine, layers: usize) -> Self {
        Profile {
            machine: machine.clone(),
            layers,
            steps: 0,
            is_warm: false,
            totals: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, step: Timings) {
        // The first step also pays for touching every buffer, so it counts only if it is the only one.
        if self.steps == 1 && !std::mem::replace(&mut self.is_warm, true) {
            self.steps = 0;
            self.totals.clear();
        }
        self.steps += 1;
        for timed in step {
            let layer = timed.hop.map(|hop| self.layers - hop);
            let total = self.totals.entry((timed.operation, layer)).or_default();
            total.calls += 1;
            total.seconds += timed.seconds;
        }
    }

    pub fn setup(&self) -> Setup {
        Setup::new(&self.machine, self.steps as usize)
    }

    /// Of the kernels and layers that `counts` picks.
    fn total(&self, counts: impl Fn(&str, Option<usize>) -> bool) -> Total {
        let counted = self.totals.iter().filter(|((kernel, layer), _)| counts(kernel, *layer));
        counted.fold(Total::default(), |all, (_, total)| Total {
            calls: all.calls + total.calls,
            seconds: all.seconds + total.seconds,
        })
    }

    fn share(&self, total: Total) -> f64 {
        total.seconds / self.total(|_, _| true).seconds
    }

    /// The slowest first.
    fn kernels(&self) -> Vec<(&'static str, Total)> {
        let mut names = Vec::from_iter(self.totals.keys().map(|&(kernel, _)| kernel));
        names.dedup();
        let mut kernels = Vec::from_iter(
            names.into_iter().map(|name| (name, self.total(|kernel, _| kernel == name))),
        );
        kernels.sort_by(|(_, a), (_, b)| b.seconds.total_cmp(&a.seconds));
        kernels
    }

    /// The setup, each kernel, and then each kernel in each layer. Figures are for one step.
    pub fn records(&self) -> Result<Vec<Value>> {
        let steps = f64::from(self.steps);
        let record = |event: &str, kernel: &str, total: Total| json!({"event": event, "kernel": kernel, "calls": f64::from(total.calls) / steps, "seconds": total.seconds / steps, "share": self.share(total)});
        let mut setup = json!({"event": "setup"});
        self.setup().add_to(&mut setup)?;
        let mut records = vec![setup];
        records.extend(
            self.kernels().into_iter().map(|(kernel, total)| record("profile", kernel, total)),
        );
        for (&(kernel, layer), &total) in &self.totals {
            let mut record = record("layer_profile", kernel, total);
            record["layer"] = json!(layer);
            records.push(record);
        }
        Ok(records)
    }

    /// Milliseconds a step, with a column for each layer.
    pub fn table(&self) -> Table {
        let milliseconds = |total: Total| {
            (total.calls > 0).then(|| format!("{:.3}", 1e3 * total.seconds / f64::from(self.steps)))
        };
        let row = |name: &str, counts: &dyn Fn(&str) -> bool| {
            let total = self.total(|kernel, _| counts(kernel));
            let calls = f64::from(total.calls) / f64::from(self.steps);
            let mut figures = vec![
                Some(format!("{calls:.1}")),
                milliseconds(total),
                Some(format!("{:.1}%", 1e2 * self.share(total))),
            ];
            figures.extend((1..=self.layers).map(|wanted| {
                milliseconds(self.total(|kernel, layer| counts(kernel) && layer == Some(wanted)))
            }));
            (name.to_owned(), figures)
        };
        let layers = Vec::from_iter((1..=self.layers).map(|layer| format!("layer {layer}")));
        let headings = Vec::from_iter(
            ["calls", "ms a step", "share"].into_iter().chain(layers.iter().map(String::as_str)),
        );
        let rows = self.kernels().into_iter().map(|(name, _)| row(name, &|kernel| kernel == name));
        Table::of_rows("kernel", &headings, rows.chain([row("all", &|_| true)]))
    }
}
