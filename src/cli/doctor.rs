//! `vrgnn doctor`: the back ends, the devices, and every GPU kernel against the CPU.

use anyhow::Result;

use super::Output;

#[derive(clap::Args)]
pub struct Doctor {}

pub fn run(_doctor: Doctor, _output: Output) -> Result<()> {
    anyhow::bail!("no back end to check")
}
