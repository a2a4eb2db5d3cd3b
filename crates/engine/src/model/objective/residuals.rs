//! The errors of one predicted quantity, gathered a node at a time.

use bytemuck::{Pod, Zeroable};

/// In the user's units.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Residuals {
    count: f64,
    absolute: f64,
    squared: f64,
    /// Of the true values, and their squared distance from it.
    mean: f64,
    spread: f64,
}

impl Residuals {
    pub fn add(&mut self, actual: f64, predicted: f64) {
        let error = predicted - actual;
        self.merge(Residuals {
            count: 1.0,
            absolute: error.abs(),
            squared: error * error,
            mean: actual,
            spread: 0.0,
        });
    }

    pub fn merge(&mut self, other: Residuals) {
        let shift = other.mean - self.mean;
        let share = other.count / (self.count + other.count).max(1.0);
        self.spread += other.spread + shift * shift * self.count * share;
        self.mean += shift * share;
        self.count += other.count;
        self.absolute += other.absolute;
        self.squared += other.squared;
    }

    pub fn count(&self) -> u64 {
        self.count as u64
    }

    pub fn mae(&self) -> Option<f64> {
        (self.count > 0.0).then(|| self.absolute / self.count)
    }

    pub fn rmse(&self) -> Option<f64> {
        (self.count > 0.0).then(|| (self.squared / self.count).sqrt())
    }

    /// As scikit-learn's, which gives a constant quantity 1 if it is met and 0 if not.
    pub fn r2(&self) -> Option<f64> {
        let score = if self.spread > 0.0 {
            1.0 - self.squared / self.spread
        } else {
            f64::from(self.squared == 0.0)
        };
        (self.count > 1.0).then_some(score)
    }
}
