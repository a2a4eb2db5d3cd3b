//! Means and spreads, of numbers and of vectors.

/// `None` if there are no values.
pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// The sample standard deviation, which takes two values.
pub fn deviation(values: &[f64]) -> Option<f64> {
    let mean = mean(values).filter(|_| values.len() > 1)?;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    Some((squares / (values.len() - 1) as f64).sqrt())
}

/// The least value that more than half are at or below; `None` if that is infinite.
pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().filter(|value| value.is_finite())
}

/// The running mean and variance of random vectors, by Welford's method.
pub struct Moments {
    count: f64,
    mean: Vec<f64>,
    squares: f64,
}

impl Moments {
    pub fn new(len: usize) -> Self {
        Moments { count: 0.0, mean: vec![0.0; len], squares: 0.0 }
    }

    pub fn add(&mut self, vector: impl IntoIterator<Item = f32>) {
        self.count += 1.0;
        for (mean, value) in self.mean.iter_mut().zip(vector.into_iter().map(f64::from)) {
            let change = value - *mean;
            *mean += change / self.count;
            self.squares += change * (value - *mean);
        }
    }

    /// The root of the expected squared distance from the mean. It takes two vectors.
    pub fn deviation(&self) -> f64 {
        (self.squares / (self.count - 1.0)).sqrt()
    }

    /// The length of the true mean. The mean of n draws is longer: its expected square holds an
    /// nth of the variance, which is taken off.
    pub fn bias(&self) -> f64 {
        let square: f64 = self.mean.iter().map(|mean| mean * mean).sum();
        (square - self.deviation().powi(2) / self.count).clamp(0.0, f64::INFINITY).sqrt()
    }
}
