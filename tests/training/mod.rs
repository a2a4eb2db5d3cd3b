//! The mathematics of training: whole steps against a float64 oracle, and what the papers prove.

mod combinations;
mod command;
mod control_variate;
mod finite_differences;
mod gradients;
mod graphs;
mod lazy_adam;
mod links;
mod moving_average;
mod product;
mod relations;
mod sampling;
mod statistics;
mod steps;
mod ways;
mod zeroed_gradients;

use vrgnn::config::Config;

const MODELS: [&str; 2] = ["gcn", "sage"];
const SAMPLERS: [&str; 5] = ["full", "neighbor", "ladies", "fastgcn", "labor"];
const ESTIMATORS: [&str; 6] = ["plain", "cv", "cvd", "sco", "spsc", "scsc"];

/// Spelt out, so that no change of a default changes a test. Small enough that samplers drop edges
/// and rings evict.
const BASE_FLAGS: &str = "--model gcn --layers 2 --dense-layers 1 --hidden 9 --norm none \
    --activation elu --head=false --dropout 0 --input-dropout same --sampler neighbor --fanout 2 --layer-size 5 \
    --batch-size 4 --estimator plain --preaggregate=false --beta 0.4 --beta-schedule halve \
    --chunks 2 --debias=true --epochs 3 --lr 0.02 --weight-decay 0 --lazy-adam=false --class-weights none \
    --normalize none --inductive=false --seed 7";

/// The base settings under these flags.
fn settings(flags: &str) -> Config {
    let mut config = Config::from_flags(BASE_FLAGS).unwrap();
    vrgnn::config::Overlay::from_flags(flags).unwrap().apply(&mut config);
    config
}
