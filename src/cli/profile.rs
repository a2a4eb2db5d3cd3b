//! `train --profile`: the time of a step, by kernel.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;
use vrgnn::backend::Timings;

use super::Output;

#[derive(Default)]
pub struct Profile {
    steps: u32,
    is_warm: bool,
    /// The calls and the seconds of each kernel.
    totals: BTreeMap<&'static str, (u32, f64)>,
}

impl Profile {
    pub fn add(&mut self, step: Timings) {
        // The first step also pays for touching every buffer, so it counts only if it is the only one.
        if self.steps == 1 && !std::mem::replace(&mut self.is_warm, true) {
            (self.steps, self.totals) = Default::default();
        }
        self.steps += 1;
        for (kernel, seconds) in step {
            let total = self.totals.entry(kernel).or_default();
            *total = (total.0 + 1, total.1 + seconds);
        }
    }

    /// A line a kernel, the slowest first.
    pub fn print(self, output: Output) -> Result<()> {
        let mut totals = Vec::from_iter(self.totals);
        totals.sort_by(|(_, a), (_, b)| b.1.total_cmp(&a.1));
        let (all, steps) =
            (totals.iter().map(|(_, total)| total.1).sum::<f64>(), f64::from(self.steps));
        totals.into_iter().try_for_each(|(kernel, (calls, seconds))| {
            let (calls, share, seconds) = (f64::from(calls) / steps, seconds / all, seconds / steps);
            output.result(
                &json!({"event": "profile", "kernel": kernel, "calls": calls, "seconds": seconds, "share": share}),
                format_args!("{kernel:<26}{calls:>5.1} calls {:>10.3} ms a step {:>6.1}%", 1e3 * seconds, 1e2 * share),
            )
        })
    }
}
