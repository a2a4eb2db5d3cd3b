//! `vrgnn variance`, and the statistics behind it.

use rand::RngExt;
use vrgnn::random::{Key, Purpose};
use vrgnn::study::Moments;

use super::{SMALL, Sandbox, events, number, variant};
use crate::support::real_data;

#[test]
fn bias_is_corrected_for_the_number_of_samples() {
    // 10,000 values, uniform on ±1: the deviation is 57.7, and the mean of 16 is 14.4 long by chance.
    for (shift, tolerance) in [(0.0, 3.0), (0.1, 0.6)] {
        let mut draws = Key::new(1, Purpose::Weights, 0).stream().random_iter::<f32>();
        let mut moments = Moments::new(10_000);
        for _ in 0..16 {
            moments.add(draws.by_ref().take(10_000).map(|unit| 2.0 * unit - 1.0 + shift));
        }
        assert!((moments.deviation() - 100.0 / 3f64.sqrt()).abs() < 0.3);
        assert!((moments.bias() - 100.0 * f64::from(shift)).abs() < tolerance);
    }
}

#[test]
fn only_the_estimate_counts_as_error() {
    // A moving average with β = 1 over every edge is exact, but is warmed up like any other.
    let variants = "--variant Exact --variant whole:sampler=full,estimator=sco,beta=1 --variant NS \
        --variant shrunk:sampler=full,estimator=spsc,chunks=1,debias=false";
    let flags = format!("{SMALL} --dropout 0.5 --samples 16 --warmup-epochs 2 {variants}");
    let lines = Sandbox::new().json(&format!("variance demo {flags}"));
    let reference = events(&lines, "reference")[0];
    let dropout_noise = number(reference, "dropout_noise");
    assert!(number(reference, "batch_noise") > 0.01 && dropout_noise > 0.01);
    for exact in ["Exact", "whole"].map(|name| variant(&lines, name)) {
        for key in ["bias", "noise", "bias_with_dropout"] {
            assert!(number(exact, key) < 1e-3, "{exact}");
        }
        assert!((number(exact, "noise_with_dropout") - dropout_noise).abs() < 1e-3);
    }
    let (sampled, shrunk) = (variant(&lines, "NS"), variant(&lines, "shrunk"));
    assert!(number(sampled, "noise") > 0.05, "{sampled}");
    assert!(number(sampled, "noise_with_dropout") > dropout_noise);
    assert!(number(shrunk, "bias") > number(shrunk, "noise"), "{shrunk}");
}

#[test]
fn the_unit_is_the_gradient_over_all_training_nodes() {
    let sandbox = Sandbox::new();
    let reference = |batch_size: u32| {
        let flags = "--dropout 0 --input-dropout 0 --train-steps 0 --samples 2 --variant Exact";
        sandbox.json(&format!("variance demo {SMALL} {flags} --batch-size {batch_size}")).remove(0)
    };
    let (whole, batched) = (reference(1_000_000), reference(300));
    let ratio = number(&batched, "gradient_norm") / number(&whole, "gradient_norm");
    assert!((ratio - 1.0).abs() < 1e-4);
    assert!(number(&whole, "batch_noise") < 1e-4 && number(&batched, "batch_noise") > 0.01);
    assert!(whole["dropout_noise"].is_null());
}

#[test]
fn more_samples_than_fit_are_refused() {
    let (sandbox, flags) = (Sandbox::new(), format!("{SMALL} --memory-limit 100MiB --variant NS"));
    sandbox.fails(&format!("variance demo {flags} --samples 1000000"), 1, &["--samples"]);
}

fn assert_control_variates_cut_the_noise(data: &str) {
    let Some(path) = real_data(data) else { return };
    let variants = "--variant NS --variant NS+PP --variant CV+PP --variant CVD+PP";
    for settings in ["", "--preset vrgcn-citation"] {
        let command = format!("variance {} {settings} --samples 16 {variants}", path.display());
        let lines = Sandbox::new().json(&command);
        let noise = |name, key| number(variant(&lines, name), key);
        for name in ["CV+PP", "CVD+PP"] {
            assert!(noise(name, "noise") < noise("NS+PP", "noise"), "{lines:?}");
            assert!(noise(name, "noise") < noise("NS", "noise"), "{lines:?}");
        }
    }
}

#[test]
fn control_variates_cut_the_noise_on_cora() {
    assert_control_variates_cut_the_noise("arrays/cora.npz");
}

#[test]
fn control_variates_cut_the_noise_on_tolokers() {
    assert_control_variates_cut_the_noise("tolokers/tolokers.npz");
}
