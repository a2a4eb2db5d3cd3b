//! What a node's logits say.

use crate::backend::log_sum_exp;

pub fn softmax(logits: &[f32], class: usize) -> f64 {
    (f64::from(logits[class]) - log_sum_exp(logits)).exp()
}

/// The logarithm of a class's odds against the rest.
pub fn log_odds(logits: &[f32], class: usize) -> f32 {
    let rivals = || {
        logits
            .iter()
            .enumerate()
            .filter(|&(other, _)| other != class)
            .map(|(_, &logit)| f64::from(logit))
    };
    let largest = rivals().fold(f64::MIN, f64::max);
    (f64::from(logits[class])
        - largest
        - rivals().map(|logit| (logit - largest).exp()).sum::<f64>().ln()) as f32
}

pub fn sigmoid(logit: f32) -> f64 {
    1.0 / (1.0 + (-f64::from(logit)).exp())
}
