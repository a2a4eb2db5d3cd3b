//! What a node's logits say.

/// The first of the largest.
pub fn argmax(logits: &[f32]) -> usize {
    (0..logits.len()).fold(0, |best, class| if logits[class] > logits[best] { class } else { best })
}

pub fn log_sum_exp(logits: &[f32]) -> f64 {
    let largest = logits[argmax(logits)];
    f64::from(largest)
        + logits.iter().map(|logit| f64::from((logit - largest).exp())).sum::<f64>().ln()
}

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
