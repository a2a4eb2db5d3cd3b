//! `vrgnn info`.

use std::fmt::Write;

use crate::config::Bytes;
use crate::data::{describe, label_warning};
use crate::job::{Settings, memory_plan};
use crate::machine::{Machine, Place};
use anyhow::Result;
use serde_json::json;

use super::Output;
use super::data::{self, DataArgs};
use super::output::remark;
use super::settings::start_threads;

/// Describe a data set, and the memory that a run with these settings would need
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vrgnn info demo\n  vrgnn info graph.store --preset spsc --json"
)]
pub struct Info {
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(info: Info, output: Output) -> Result<()> {
    let config = info.settings.resolve()?;
    start_threads(&config)?;
    let dataset = data::open(&info.data.source()?, config.memory_limit)?;
    let description = describe(&dataset, config.split)?;
    label_warning(&dataset, config.split).iter().for_each(remark);
    let (mut record, mut text) =
        (json!(description), description.to_string().trim_end().to_owned());
    record["memory"] = json!(null);
    if description.train > 0 {
        let machine = Machine::choose(&config)?;
        let plan = memory_plan(&dataset, &config, &machine)?;
        let [host, device, disk] = Place::ALL.map(|place| plan.total(place));
        let fits = plan.check(&machine).is_ok();
        record["memory"] = json!({
            "device": machine.device,
            "precision": machine.precision,
            "host_bytes": host,
            "device_bytes": device,
            "disk_bytes": disk,
            "parts": plan.parts(),
            "placement": plan.placement,
            "fits": fits,
        });
        write!(
            text,
            "\n\nA run on {} needs at most {} of host memory",
            machine.device,
            Bytes(host)
        )?;
        if device > 0 {
            write!(text, " and {} on the GPU", Bytes(device))?;
        }
        if disk > 0 {
            write!(text, " and {} of temporary files", Bytes(disk))?;
        }
        write!(text, ":{}\n{}", plan.table(None), plan.placement.describe(&machine))?;
        if !fits {
            text.push_str("\nNo placement fits here; this one comes nearest.");
        }
    }
    output.result(&record, text)
}
