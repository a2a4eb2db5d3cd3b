//! The comparison with the oracle can fail: it rejects a zeroed gradient of any one tensor.

use std::collections::BTreeSet;

use vrgnn::backend::Precision;
use vrgnn::backend::cpu::Cpu;

use super::gradients::Expectation;
use super::graphs::{Recipe, SMALL};
use super::statistics::{flat, largest};
use super::steps::follow_and_inspect;
use crate::oracle::model::{Parameters, is_trained};

/// Below this share of the largest gradient, the oracle's own roundings are all that is left of a 0.
const ORACLE_ZERO: f64 = 1e-13;
/// In bf16, zeros may pass for a gradient that roundings alone move by this share of itself.
const LOST_IN_NOISE: f64 = 0.2;

/// Zeroes each tensor's gradient in turn, in each step of a run, and gives the names that were tried.
fn zero_each_tensor(precision: Precision, recipe: Recipe, flags: &str) -> BTreeSet<String> {
    let context = format!("`{flags}` in {precision:?}");
    let mut names = BTreeSet::new();
    let mut rejected = BTreeSet::new();
    let mut inspect = |expected: &mut Expectation, gradients: &Parameters| {
        names.extend(gradients.keys().cloned());
        for name in gradients.keys().filter(|name| is_trained(name)) {
            let mut zeroed = gradients.clone();
            zeroed.get_mut(name).unwrap().fill(0.0);
            if expected.check(&zeroed).is_err() {
                rejected.insert(name.clone());
                continue;
            }
            let size = largest(&expected.gradients[name]);
            let is_zero = size <= ORACLE_ZERO * largest(&flat(&expected.gradients));
            let is_lost =
                precision == Precision::Bf16 && expected.noise(name) >= LOST_IN_NOISE * size;
            assert!(is_zero || is_lost, "zeros pass for {name}, of size {size:.1e}: {context}");
        }
    };
    follow_and_inspect(&mut Cpu::new(precision), recipe, flags, &mut inspect);

    // A batch norm subtracts whatever the bias before it adds, so that gradient is 0 in every step.
    let precedes_batch_norm = |name: &str| {
        name.strip_suffix("bias")
            .is_some_and(|dense| names.contains(&format!("{dense}norm.running_mean")))
    };
    for name in names.iter().filter(|name| is_trained(name)) {
        assert_eq!(rejected.contains(name), !precedes_batch_norm(name), "{name}: {context}");
    }
    names
}

fn zero_each_tensor_of_each_model(precision: Precision) {
    let mut names = BTreeSet::new();
    for model in ["gcn", "sage", "gat --heads 3", "mlp", "gcn --relations kind --project 6"] {
        for norm in ["layer", "batch"] {
            let flags = format!(
                "--model {model} --norm {norm} --head --residual --dense-layers 2 --dropout 0.2 \
                --input-dropout 0.2 --batch-size 7 --epochs 2"
            );
            names.extend(zero_each_tensor(precision, Recipe { kinds: 2, ..SMALL }, &flags));
        }
    }
    for kind in [
        "dense.0.weight",
        "dense.0.bias",
        "norm.weight",
        "norm.bias",
        "residual.weight",
        "attention.source",
        "attention.target",
        "projection.weight",
        "head.weight",
        "head.bias",
    ] {
        assert!(names.iter().any(|name| name.ends_with(kind)), "no run has a {kind}");
    }
}

#[test]
fn zeros_fail_for_every_tensor_of_every_model_in_f32() {
    zero_each_tensor_of_each_model(Precision::F32);
}

#[test]
fn zeros_fail_for_every_tensor_of_every_model_in_bf16() {
    zero_each_tensor_of_each_model(Precision::Bf16);
}

/// These vectors' gradients are under a ten-thousandth of the largest.
#[test]
fn zeros_fail_for_the_attention_vectors_of_wide_rows() {
    let recipe = Recipe { features: 1433, classes: 47, multi_label: true, ..SMALL };
    let flags = "--model gat --layers 1 --batch-size 12 --sampler full --estimator cv \
        --normalize row --dropout 0.2 --input-dropout 0.2 --max-steps 3";
    zero_each_tensor(Precision::F32, recipe, flags);
    zero_each_tensor(Precision::Bf16, recipe, flags);
}

#[test]
fn nan_fails_in_every_tensor() {
    let mut inspect = |expected: &mut Expectation, gradients: &Parameters| {
        for name in gradients.keys() {
            let mut spoilt = gradients.clone();
            spoilt.get_mut(name).unwrap()[0] = f64::NAN;
            assert!(expected.check(&spoilt).is_err(), "{name}");
        }
    };
    let flags = "--model gat --heads 3 --norm batch --batch-size 7 --max-steps 1";
    follow_and_inspect(&mut Cpu::new(Precision::Bf16), SMALL, flags, &mut inspect);
}
