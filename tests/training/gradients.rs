//! The comparison of one step's gradients with the oracle's, each tensor by its own size.
//!
//! A gradient that is a small difference of large terms keeps the roundings of those terms. The
//! oracle measures that noise: it takes the step again with rounding errors of its own.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use vrgnn::backend::Precision;

use super::statistics::{distance, flat, largest};
use crate::oracle::model::Parameters;
use crate::oracle::rounding::Rounding;
use crate::oracle::{Frozen, Oracle};

const NOISE_DRAWS: u64 = 8;
/// The product rounds in more places than the oracle, and a few draws miss the worst case.
const NOISE_MARGIN: f64 = 4.0;
/// In bf16 one rounding can carry a score across the leaky ReLU's bend, where the gradient jumps.
/// The gradient with the bend in either of these places is then right.
const MOVED_BENDS: [f64; 2] = [-1.0 / 256.0, 1.0 / 256.0];

/// As a share of the largest value of a tensor: 256 roundings of float32, or 16 of bf16.
pub fn tolerance(precision: Precision) -> f64 {
    match precision {
        Precision::F32 => 256.0 / f64::from(1 << 24),
        Precision::Bf16 => 16.0 / 256.0,
    }
}

/// What the oracle expects of one step. Nothing in it comes from the product's gradients.
pub struct Expectation<'a> {
    pub loss: f64,
    pub gradients: Parameters,
    oracle: &'a mut Oracle,
    frozen: &'a Frozen,
    weights: &'a Parameters,
    precision: Precision,
    /// By tensor. It costs several passes, so it is measured only when a comparison needs it.
    noise: Option<BTreeMap<String, f64>>,
}

impl<'a> Expectation<'a> {
    pub fn new(
        oracle: &'a mut Oracle,
        frozen: &'a Frozen,
        weights: &'a Parameters,
        precision: Precision,
    ) -> Self {
        let (loss, gradients) = oracle.loss_and_gradients(frozen, weights);
        Expectation { loss, gradients, oracle, frozen, weights, precision, noise: None }
    }

    /// Fails if a tensor is too far from the oracle's, or holds NaN.
    pub fn check(&mut self, actual: &Parameters) -> Result<()> {
        assert!(actual.keys().eq(self.gradients.keys()));
        for (name, values) in actual {
            self.check_tensor(name, values)?;
        }
        self.check_whole(&flat(actual))
    }

    fn check_tensor(&mut self, name: &str, actual: &[f64]) -> Result<()> {
        let error = distance(actual, &self.gradients[name]);
        let size = largest(&self.gradients[name]);
        let mut allowed = tolerance(self.precision) * size;
        if error > allowed {
            allowed += NOISE_MARGIN * self.noise(name);
        }
        ensure!(
            error <= allowed,
            "{name}, of size {size:.1e}, is off by {error:.1e}, above {allowed:.1e}"
        );
        Ok(())
    }

    /// No noise excuses an error that is large beside the whole gradient.
    fn check_whole(&mut self, actual: &[f64]) -> Result<()> {
        let tolerance = tolerance(self.precision);
        let share = |expected: &Parameters| {
            let expected = flat(expected);
            let error = distance(actual, &expected);
            // A batch with no known label has no gradient to divide by.
            if error == 0.0 { 0.0 } else { error / largest(&expected) }
        };
        let mut error = share(&self.gradients);
        let attends = self.oracle.model.attention(0).is_some();
        if error > tolerance && self.precision == Precision::Bf16 && attends {
            for bend in MOVED_BENDS {
                self.oracle.model.bend = bend;
                error =
                    error.min(share(&self.oracle.loss_and_gradients(self.frozen, self.weights).1));
            }
            self.oracle.model.bend = 0.0;
        }
        ensure!(error <= tolerance, "a gradient is off by {error:.1e} of the largest of all");
        Ok(())
    }

    /// The most that rounding errors move an element of this tensor's gradient.
    pub fn noise(&mut self, name: &str) -> f64 {
        let Expectation { gradients, oracle, frozen, weights, precision, noise, .. } = self;
        let measure = || {
            let mut noise = BTreeMap::new();
            for draw in 0..NOISE_DRAWS {
                oracle.model.rounding = Rounding::like(*precision, draw);
                for (name, moved) in oracle.loss_and_gradients(frozen, weights).1 {
                    let error = distance(&moved, &gradients[&name]);
                    let most: &mut f64 = noise.entry(name).or_default();
                    *most = most.max(error);
                }
            }
            oracle.model.rounding = Rounding::NONE;
            noise
        };
        noise.get_or_insert_with(measure)[name]
    }
}
