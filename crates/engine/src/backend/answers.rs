//! Operands of the operations that score a model where it ran, and the counters that they add to.
//!
//! All counters are integers, the loss's too. So no order of nodes, chunks or ranks changes them.

use super::{Matrix, Memory, Rows, Targets};

/// How many counters the loss takes. Each adds up the terms with eight of float32's exponents.
pub const LOSS_COUNTERS: usize = 32;

/// The first of the largest.
pub fn argmax(logits: &[f32]) -> usize {
    (0..logits.len()).fold(0, |best, class| if logits[class] > logits[best] { class } else { best })
}

pub fn log_sum_exp(logits: &[f32]) -> f64 {
    let largest = logits[argmax(logits)];
    f64::from(largest)
        + logits.iter().map(|logit| f64::from((logit - largest).exp())).sum::<f64>().ln()
}

/// What is counted of each class, in this order.
#[derive(Clone, Copy)]
pub enum ClassCount {
    Hits,
    Predicted,
    Actual,
    /// The nodes for which it is not known whether they have the class.
    Unknown,
}

/// Says which counter is which, for one list of nodes: the nodes with a logit that is not finite,
/// which count nowhere else; the nodes whose known answers are all right; the loss; each class's
/// counts; and last, for each true class, how often each class was predicted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counters {
    pub classes: usize,
    /// Only for nodes that have one class each.
    pub has_confusion: bool,
}

impl Counters {
    pub const NOT_FINITE: usize = 0;
    pub const RIGHT_NODES: usize = 1;
    pub const LOSS: usize = 2;
    pub const CLASSES: usize = Self::LOSS + LOSS_COUNTERS;
    pub const EACH_CLASS: usize = 4;

    pub fn of_class(class: usize, count: ClassCount) -> usize {
        Self::CLASSES + Self::EACH_CLASS * class + count as usize
    }

    pub fn confusion(self) -> usize {
        Self::CLASSES + Self::EACH_CLASS * self.classes
    }

    pub fn count(self) -> usize {
        self.confusion() + if self.has_confusion { self.classes * self.classes } else { 0 }
    }

    /// The sum of the nodes' terms, each of which was rounded to float32.
    pub fn loss(counters: &[u64]) -> f64 {
        let sums = counters[Self::LOSS..Self::CLASSES].iter().zip(0..);
        sums.map(|(&sum, index)| sum as f64 * 2f64.powi(8 * index - 150)).sum()
    }

    /// A term is its 24 significant bits times a power of two. One that is subnormal counts as 0.
    fn add_loss(counters: &mut [u64], term: f64) {
        let bits = (term as f32).abs().to_bits();
        let exponent = bits as usize >> 23;
        if exponent > 0 {
            let significand = u64::from(bits & 0x7F_FFFF | 0x80_0000);
            counters[Self::LOSS + exponent / 8] += significand << (exponent % 8);
        }
    }

    fn refuses(counters: &mut [u64], logits: &[f32]) -> bool {
        let is_finite = logits.iter().all(|logit| logit.is_finite());
        counters[Self::NOT_FINITE] += u64::from(!is_finite);
        !is_finite
    }

    /// Counts a node that has one class. `weights` are as [`super::Loss::class_weights`].
    pub fn add_one_class(
        self,
        counters: &mut [u64],
        logits: &[f32],
        label: usize,
        weights: Option<&[f32]>,
    ) {
        if Self::refuses(counters, logits) {
            return;
        }
        let predicted = argmax(logits);
        let weight = weights.map_or(1.0, |weights| weights[label].into());
        Self::add_loss(counters, weight * (log_sum_exp(logits) - f64::from(logits[label])));
        counters[Self::RIGHT_NODES] += u64::from(predicted == label);
        counters[Self::of_class(label, ClassCount::Hits)] += u64::from(predicted == label);
        counters[Self::of_class(label, ClassCount::Actual)] += 1;
        counters[Self::of_class(predicted, ClassCount::Predicted)] += 1;
        if self.has_confusion {
            counters[self.confusion() + label * self.classes + predicted] += 1;
        }
    }

    /// Counts a node with a flag for each class, which is negative if unknown.
    pub fn add_several_classes(
        self,
        counters: &mut [u64],
        logits: &[f32],
        flags: &[i8],
        weights: Option<&[f32]>,
    ) {
        if Self::refuses(counters, logits) {
            return;
        }
        let mut loss = 0.0;
        let mut are_all_right = true;
        for (class, (&logit, &flag)) in logits.iter().zip(flags).enumerate() {
            if flag < 0 {
                counters[Self::of_class(class, ClassCount::Unknown)] += 1;
                continue;
            }
            let actual = flag == 1;
            let predicted = logit > 0.0;
            let wrong_side = if actual == predicted { 0.0 } else { logit.abs() };
            let weight = weights.map_or(1.0, |weights| weights[2 * class + flag as usize].into());
            loss += weight * (f64::from(wrong_side) + f64::from((-logit.abs()).exp().ln_1p()));
            are_all_right &= actual == predicted;
            counters[Self::of_class(class, ClassCount::Hits)] += u64::from(actual && predicted);
            counters[Self::of_class(class, ClassCount::Predicted)] += u64::from(predicted);
            counters[Self::of_class(class, ClassCount::Actual)] += u64::from(actual);
        }
        Self::add_loss(counters, loss);
        counters[Self::RIGHT_NODES] += u64::from(are_all_right);
    }
}

/// Adds each row to the counters that begin at `start`, as [`Counters`] adds a node.
pub struct CountAnswers<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    /// Float32 in every precision.
    pub logits: &'a Matrix<M>,
    /// Classes, and not quantities.
    pub targets: &'a Targets<M>,
    pub class_weights: Option<&'a M::Buffer<f32>>,
    pub shape: Counters,
    pub start: usize,
    pub counters: &'a mut M::Buffer<u64>,
}

/// Adds to the first counter how many of the first `len` values, a multiple of eight, are NaN or infinite.
pub struct CountNotFinite<'a, M: Memory> {
    pub values: &'a M::Buffer<f32>,
    pub len: usize,
    pub counters: &'a mut M::Buffer<u64>,
}
