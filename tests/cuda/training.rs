//! `train --device cuda` gives the CPU's losses, for every model, sampler and estimator.

use std::process::Command;

use super::{SMALL, emulated, with_graphs};
use crate::support::json_lines;

const SAMPLERS: [&str; 4] = ["full", "neighbor", "ladies", "fastgcn"];
const TOLERANCES: [(&str, f64); 2] = [("f32", 1e-4), ("bf16", 0.02)];

/// Dealt out in turn. Their number shares no factor with that of the samplers or the models.
const SHAPES: [&str; 7] = [
    "sparse --layers 2 --hidden 24 --norm layer --activation elu --head --preaggregate=false",
    "dense --layers 2 --hidden 13 --norm none --activation relu --head=false --preaggregate=false",
    "sparse --layers 3 --hidden 17 --norm none --activation elu --head=false --preaggregate --debias=false",
    "sparse --layers 2 --hidden 72 --norm layer --activation relu --head=false --preaggregate --weight-decay 0.01",
    "dense --layers 2 --dense-layers 2 --hidden 16 --norm layer --activation elu --head --preaggregate=false --class-weights balanced",
    "sparse --layers 1 --hidden 20 --norm none --activation relu --head --preaggregate=false --class-weights balanced",
    "sparse --layers 3 --dense-layers 2 --hidden 9 --norm none --activation elu --head=false --preaggregate=false --inductive",
];

/// Each epoch's mean loss, and then the exact loss at the final weights.
fn losses(command: &mut Command) -> Vec<f64> {
    let lines = json_lines(command.arg("--json"));
    let steps: u64 = lines.iter().filter_map(|line| line["steps"].as_u64()).sum();
    assert_eq!(steps, 12);
    let key =
        |line: &serde_json::Value| if line["event"] == "done" { "train_loss" } else { "loss" };
    lines.iter().map(|line| line[key(line)].as_f64().unwrap()).collect()
}

fn matches_the_cpu(estimator: &str, first_variant: usize) {
    let sandbox = with_graphs();
    let pairs =
        ["gcn", "sage"].into_iter().flat_map(|model| SAMPLERS.map(|sampler| (model, sampler)));
    for (variant, (model, sampler)) in (first_variant..).zip(pairs) {
        let shape = SHAPES[variant % SHAPES.len()];
        let train = format!(
            "train {shape} {SMALL} --model {model} --sampler {sampler} --estimator {estimator} --seed {variant}"
        );
        let expected =
            losses(&mut sandbox.command(&format!("{train} --device cpu --precision f32")));
        for (precision, tolerance) in TOLERANCES {
            let train = format!("{train} --device cuda --precision {precision}");
            let actual =
                losses(&mut emulated(&sandbox, &format!("VRGNN_EMULATOR_SEED={variant}"), &train));
            let errors: Vec<_> =
                actual.iter().zip(&expected).map(|(a, e)| (a / e - 1.0).abs()).collect();
            println!("{precision} error {:.1e}", errors.iter().copied().fold(0.0, f64::max));
            assert!(
                errors.iter().all(|&error| error <= tolerance),
                "`{train}` gives {actual:?}, and the CPU {expected:?}"
            );
        }
    }
}

macro_rules! test_estimators {
    ($($estimator:ident: $first_variant:expr),*) => {$(
        #[test]
        fn $estimator() {
            matches_the_cpu(stringify!($estimator), $first_variant);
        }
    )*};
}

test_estimators!(plain: 0, cv: 8, cvd: 16, sco: 24, spsc: 32, scsc: 40);

#[test]
fn a_search_on_a_gpu_finds_what_its_settings_give_again() {
    let sandbox = with_graphs();
    let search = "train sparse --search --hidden 8 --effort 0.03 --device cuda --json --out found";
    let lines = crate::support::json_lines(&mut emulated(&sandbox, "", search));
    assert!(lines.iter().filter(|line| line["event"] == "candidate").count() > 1);
    let again = "train sparse --config found/config.toml --json --out again";
    let done = crate::support::json_lines(&mut emulated(&sandbox, "", again)).pop().unwrap();
    assert!(done["device"].as_str().unwrap().starts_with("cuda"));
    assert!(sandbox.bytes("found/model.safetensors") == sandbox.bytes("again/model.safetensors"));
}
