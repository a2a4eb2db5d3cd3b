//! The functions that a model is made of, in float64, as PyTorch defines them.

use vrgnn::backend::Activation;
use vrgnn::data::Labels;

pub type Row = Vec<f64>;

pub fn widen(row: &[f32]) -> Row {
    row.iter().map(|&value| f64::from(value)).collect()
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `sum += factor · row`.
pub fn add_scaled(sum: &mut [f64], factor: f64, row: &[f64]) {
    assert_eq!(sum.len(), row.len());
    sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor * value);
}

pub fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        _ if x > 0.0 => x,
        Activation::Relu => 0.0,
        Activation::Elu => x.exp_m1(),
    }
}

/// The activation's slope where its output is y.
pub fn slope(activation: Activation, y: f64) -> f64 {
    match activation {
        _ if y > 0.0 => 1.0,
        Activation::Relu => 0.0,
        Activation::Elu => y + 1.0,
    }
}

/// A row's mean and inverse deviation.
pub fn norm_statistics(row: &[f64]) -> [f64; 2] {
    let mean = row.iter().sum::<f64>() / row.len() as f64;
    let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
    [mean, 1.0 / (variance + 1e-5).sqrt()]
}

pub fn normalize(row: &[f64], [mean, inverse_deviation]: [f64; 2]) -> Row {
    row.iter().map(|x| (x - mean) * inverse_deviation).collect()
}

/// The gradient of a row, from that of its normalised form.
pub fn normalize_backward(normalized: &[f64], inverse_deviation: f64, gradient: &[f64]) -> Row {
    let width = gradient.len() as f64;
    let (mean, along) = (gradient.iter().sum::<f64>() / width, dot(gradient, normalized) / width);
    gradient
        .iter()
        .zip(normalized)
        .map(|(g, x)| inverse_deviation * (g - mean - x * along))
        .collect()
}

/// The weighted mean loss of the nodes' logits, and its gradient.
pub fn mean_loss(
    logits: &[Row],
    nodes: &[u32],
    labels: &Labels,
    class_weights: Option<&[f64]>,
    given_total_weight: Option<f64>,
) -> (f64, Vec<Row>) {
    let weight_of = |index: usize| class_weights.map_or(1.0, |weights| weights[index]);
    let (mut total, mut total_weight, mut gradients) = (0.0, 0.0, vec![]);
    for (row, &node) in logits.iter().zip(nodes) {
        let mut gradient = vec![0.0; row.len()];
        match labels {
            Labels::Single(labels) => {
                let label = labels[node as usize] as usize;
                let largest = row.iter().copied().fold(f64::MIN, f64::max);
                let log_sum = largest + row.iter().map(|x| (x - largest).exp()).sum::<f64>().ln();
                let weight = weight_of(label);
                gradient = row.iter().map(|x| weight * (x - log_sum).exp()).collect();
                gradient[label] -= weight;
                total += weight * (log_sum - row[label]);
                total_weight += weight;
            }
            Labels::Multi(labels) => {
                for (j, &x) in row.iter().enumerate() {
                    let label = f64::from(labels[node as usize * row.len() + j]);
                    if label >= 0.0 {
                        let weight = weight_of(2 * j + label as usize);
                        gradient[j] = weight * (1.0 / (1.0 + (-x).exp()) - label);
                        total += weight * (x.max(0.0) + (-x.abs()).exp().ln_1p() - label * x);
                        total_weight += weight;
                    }
                }
            }
            Labels::Quantities(targets) => {
                let targets = &targets[node as usize * row.len()..][..row.len()];
                for (j, &target) in
                    targets.iter().enumerate().filter(|(_, target)| !target.is_nan())
                {
                    let error = row[j] - f64::from(target);
                    gradient[j] = 2.0 * error;
                    total += error * error;
                    total_weight += 1.0;
                }
            }
        }
        gradients.push(gradient);
    }
    let total_weight = given_total_weight.unwrap_or(total_weight);
    if total_weight == 0.0 {
        gradients.iter_mut().for_each(|gradient| gradient.fill(0.0));
        return (0.0, gradients);
    }
    gradients.iter_mut().flatten().for_each(|value| *value /= total_weight);
    (total / total_weight, gradients)
}

/// Flat parameters under Adam.
pub struct Optimized {
    pub weights: Row,
    pub first_moments: Row,
    pub second_moments: Row,
}

#[derive(Clone, Copy)]
pub struct Rates {
    /// The update's, counting from 1.
    pub number: f64,
    pub learning_rate: f64,
    pub decay: f64,
}

impl Optimized {
    /// Takes update number `number`, counting from 1.
    pub fn update(&mut self, gradients: &[f64], number: f64, learning_rate: f64, decay: f64) {
        for (index, &gradient) in gradients.iter().enumerate() {
            self.update_one(index, gradient, Rates { number, learning_rate, decay });
        }
    }

    fn next_moments(&mut self, index: usize, gradient: f64, decay: f64) -> [f64; 2] {
        let gradient = gradient + decay * self.weights[index];
        self.first_moments[index] = 0.9 * self.first_moments[index] + 0.1 * gradient;
        self.second_moments[index] =
            0.999 * self.second_moments[index] + 0.001 * gradient * gradient;
        [self.first_moments[index], self.second_moments[index]]
    }

    pub fn update_one(&mut self, index: usize, gradient: f64, rates: Rates) {
        let [first, second] = self.next_moments(index, gradient, rates.decay);
        let first = first / (1.0 - 0.9f64.powf(rates.number));
        let second = second / (1.0 - 0.999f64.powf(rates.number));
        self.weights[index] -= rates.learning_rate * first / (second.sqrt() + 1e-8);
    }

    /// As `SparseAdam` updates a parameter that has a gradient.
    pub fn update_one_lazily(&mut self, index: usize, gradient: f64, rates: Rates) {
        let [first, second] = self.next_moments(index, gradient, rates.decay);
        let correction =
            (1.0 - 0.999f64.powf(rates.number)).sqrt() / (1.0 - 0.9f64.powf(rates.number));
        self.weights[index] -= rates.learning_rate * correction * first / (second.sqrt() + 1e-8);
    }
}
