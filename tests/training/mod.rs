//! The mathematics of training: whole steps against a float64 oracle, and what the papers prove.

mod command;
mod control_variate;
mod finite_differences;
mod graphs;
mod moving_average;
mod product;
mod sampling;
mod statistics;
mod steps;

use vrgnn::config::Config;

const MODELS: [&str; 2] = ["gcn", "sage"];
const SAMPLERS: [&str; 4] = ["full", "neighbor", "ladies", "fastgcn"];
const ESTIMATORS: [&str; 6] = ["plain", "cv", "cvd", "sco", "spsc", "scsc"];

/// Spelt out, so that no change of a default changes a test. Small enough that samplers drop edges
/// and rings evict.
const BASE_FLAGS: &str = "--model gcn --layers 2 --dense-layers 1 --hidden 9 --norm none \
    --activation elu --head=false --dropout 0 --sampler neighbor --fanout 2 --layer-size 5 \
    --batch-size 4 --estimator plain --preaggregate=false --beta 0.4 --beta-schedule halve \
    --chunks 2 --debias=true --epochs 3 --lr 0.02 --weight-decay 0 --class-weights none \
    --normalize none --inductive=false --seed 7";

/// The base settings under these flags.
fn settings(flags: &str) -> Config {
    let mut config = Config::from_flags(BASE_FLAGS).unwrap();
    vrgnn::config::Overlay::from_flags(flags).unwrap().apply(&mut config);
    config
}

/// Flags for every model, sampler and estimator. The other settings vary from one to the next with
/// periods that share no factor with those three, so each meets each estimator and each sampler.
fn every_combination() -> Vec<String> {
    const SHAPES: [&str; 5] = [
        "--layers 2",
        "--layers 3 --norm layer --head",
        "--layers 2 --dense-layers 2 --norm layer --class-weights balanced",
        "--layers 3 --hidden 16 --fanout 3,1 --weight-decay 0.01",
        "--layers 2 --dense-layers 2 --head",
    ];
    const EXTRAS: [&str; 7] = [
        "--dropout 0.3",
        "--dropout 0.3 --preaggregate --debias=false",
        "--dropout 0.2 --input-dropout 0 --inductive --normalize standardize",
        "--dropout 0.2 --debias=false --chunks 1",
        "--preaggregate --inductive --input-dropout 0.5",
        "--dropout 0.4 --chunks 5 --beta-schedule constant --normalize row",
        "--dropout 0.1 --debias=false --beta 1",
    ];
    let mut combinations = vec![];
    for estimator in ESTIMATORS {
        for (sampler, model) in
            SAMPLERS.iter().flat_map(|sampler| MODELS.map(|model| (sampler, model)))
        {
            let (shape, extra) = (SHAPES[combinations.len() % 5], EXTRAS[combinations.len() % 7]);
            combinations.push(format!(
                "--model {model} --sampler {sampler} --estimator {estimator} {shape} {extra}"
            ));
        }
    }
    combinations
}
