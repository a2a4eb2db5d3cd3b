//! `vrgnn generate`: a synthetic store with the size of a well-known graph.

use std::path::PathBuf;

use crate::data::FeaturePrecision;
use crate::data::generate::{Shape, generate_store};
use anyhow::Result;

use super::Limits;
use crate::cli::Output;

/// Generate a learnable power-law graph with the size of a well-known one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vrgnn generate reddit --scale 0.1 --out small-reddit")]
pub struct Generate {
    /// The graph whose nodes, edges, features, classes and split to match in number
    #[arg(ignore_case = true)]
    shape: Shape,
    /// Multiplies nodes, edges and splits
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = positive)]
    #[arg(allow_negative_numbers = true)]
    scale: f64,
    /// One seed gives one graph, on any machine
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How the store keeps features; bf16 halves them, and rounds to 8 significant bits
    #[arg(long, value_name = "TYPE", default_value = "f32")]
    feature_precision: FeaturePrecision,
    /// The folder to write
    #[arg(long, value_name = "STORE")]
    out: PathBuf,
    /// Replace the store if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    limits: Limits,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&scale: &f64| scale > 0.0 && scale.is_finite())
        .ok_or("give a number above 0")
}

pub fn run(generate: Generate, output: Output) -> Result<()> {
    let Generate { shape, scale, seed, feature_precision, out, force, limits } = generate;
    let plan = shape.plan(scale)?;
    let dataset = limits.apply(|resources| {
        generate_store(&plan, seed, feature_precision, &out, force, resources)
    })?;
    super::report(&dataset, 0, &out, output)
}
