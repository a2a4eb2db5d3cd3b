//! The oracle's backward pass is the derivative of its forward pass.

use vrgnn::model::Architecture;

use super::combinations::{attention_combinations, every_combination, layer_combinations};
use super::product::{generic_weights, named};
use super::statistics::largest;
use super::{graphs, settings};
use crate::oracle::Oracle;
use crate::oracle::functions::dot;
use crate::oracle::model::is_trained;

/// Central differences err by about `DELTA²` from curvature and `1e-16 / DELTA` from rounding.
const DELTA: f64 = 1e-6;
/// As a share of a tensor's largest gradient, and never more than this itself.
const TOLERANCE: f64 = 1e-7;
/// Ten roundings of a loss near 1 are allowed too, because they do not shrink with the gradient.
const ROUNDING: f64 = 10.0 * f64::EPSILON / DELTA;

#[test]
fn gradients_match_central_differences() {
    check_gradients(&every_combination());
}

#[test]
fn gradients_of_every_kind_of_layer_match_central_differences() {
    check_gradients(&layer_combinations());
}

#[test]
fn gradients_of_attention_match_central_differences() {
    check_gradients(&attention_combinations());
}

fn check_gradients(combinations: &[String]) {
    for (index, flags) in combinations.iter().enumerate() {
        let recipe = graphs::in_turn(index);
        let activation = if index % 3 == 0 { "relu" } else { "elu" };
        let config = settings(&format!("{flags} --activation {activation}"));
        let architecture = Architecture::new(&config, recipe.features, recipe.classes);
        let mut weights = named(&architecture, &generic_weights(&architecture));
        let mut oracle = Oracle::new(&recipe.build(), &config);
        // An epoch first, so that histories and rings hold something.
        let frozen =
            (0..=oracle.steps_per_epoch()).map(|_| oracle.advance(&weights)).last().unwrap();

        let gradients = oracle.loss_and_gradients(&frozen, &weights).1;
        for (name, gradient) in gradients.into_iter().filter(|(name, _)| is_trained(name)) {
            // Moving every element at once, each by its own amount, checks them all in one go.
            let direction: Vec<f64> =
                (1..=gradient.len()).map(|i| (i as f64 * 2.4).sin()).collect();
            let center = weights[&name].clone();
            let [above, below] = [DELTA, -DELTA].map(|delta| {
                let moved = center.iter().zip(&direction).map(|(w, d)| w + delta * d);
                weights.insert(name.clone(), moved.collect());
                oracle.loss_and_gradients(&frozen, &weights).0
            });
            let measured = (above - below) / (2.0 * DELTA);
            let derived = dot(&gradient, &direction);
            let allowed = TOLERANCE.min(TOLERANCE * largest(&gradient) + ROUNDING);
            assert!(
                (measured - derived).abs() <= allowed,
                "{name}: {measured}, not {derived}: {flags}"
            );
            weights.insert(name, center);
        }
    }
}
