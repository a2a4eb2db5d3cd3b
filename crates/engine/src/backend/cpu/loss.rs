//! Softmax and sigmoid cross-entropy and the squared error, with their gradients.

use super::Cpu;
use super::elementwise::map;
use super::view::{View, ViewMut};
use super::workers::{Disjoint, TASK_ROWS};
use crate::backend::{Loss, Targets};

pub fn loss(cpu: &mut Cpu, op: Loss<Cpu>) {
    let (nodes, classes) = (op.rows.live(), op.logits.width);
    let (logits, gradient) = (View::new(op.logits), ViewMut::new(op.gradient));
    let weight = |index: usize| op.class_weights.map_or(1.0, |weights| weights[index]);
    let entry_weight =
        |class: usize, label: i8| if label < 0 { 0.0 } else { weight(2 * class + label as usize) };
    let row_weight = |node: usize| match op.targets {
        Targets::Single(labels) => weight(labels[node] as usize),
        Targets::Multi(labels) => {
            (0..classes).map(|class| entry_weight(class, labels[node * classes + class])).sum()
        }
        Targets::Quantities(targets) => {
            targets[node * classes..][..classes].iter().filter(|target| !target.is_nan()).count()
                as f32
        }
    };
    let step = (op.clock.step[0] % op.steps_per_epoch) as usize;
    let total_weight: f64 = match op.total_weights {
        Some(totals) => totals[step].into(),
        None => nodes.iter().map(|&node| f64::from(row_weight(node as usize))).sum(),
    };
    let share = if total_weight > 0.0 { (1.0 / total_weight) as f32 } else { 0.0 };

    let row_losses = cpu.scratch.take(nodes.len());
    let shared_losses = Disjoint::new(row_losses);
    cpu.workers.run(nodes.len(), TASK_ROWS, logits.stride, |rows, values| {
        for row in rows {
            logits.load(row, 0, values);
            let (node, live) = (nodes[row] as usize, &mut values[..classes]);
            let loss = match op.targets {
                Targets::Single(labels) => {
                    softmax(live, labels[node] as usize, share * row_weight(node))
                }
                Targets::Multi(labels) => {
                    (live.iter_mut().zip(&labels[node * classes..]).enumerate())
                        .map(|(class, (value, &label))| {
                            sigmoid(value, label, share * entry_weight(class, label))
                        })
                        .sum()
                }
                Targets::Quantities(targets) => (live.iter_mut().zip(&targets[node * classes..]))
                    .map(|(value, &target)| squared_error(value, target, share))
                    .sum(),
            };
            values[classes..].fill(0.0);
            // SAFETY: each row belongs to one task.
            unsafe {
                shared_losses.part(row, 1)[0] = loss;
                gradient.store(row, 0, values);
            }
        }
    });
    let total: f64 = row_losses.iter().copied().map(f64::from).sum();
    op.losses[step] = total as f32;
}

/// Gives a row's weighted loss, and turns its logits into their gradient.
fn softmax(values: &mut [f32], label: usize, weight: f32) -> f32 {
    let largest = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let margin = largest - values[label];
    map(values, |logit| (logit - largest).exp());
    let sum: f32 = values.iter().sum();
    map(values, |power| weight * (power / sum));
    values[label] -= weight;
    weight * (margin + sum.ln())
}

/// As [`softmax`], for one entry.
fn sigmoid(value: &mut f32, label: i8, weight: f32) -> f32 {
    let (logit, target) = (std::mem::take(value), f32::from(label));
    if label < 0 {
        return 0.0;
    }
    let power = (-logit.abs()).exp();
    *value = weight * (if logit >= 0.0 { 1.0 } else { power } / (1.0 + power) - target);
    weight * (logit.max(0.0) - logit * target + power.ln_1p())
}

/// As [`sigmoid`].
fn squared_error(value: &mut f32, target: f32, weight: f32) -> f32 {
    let error = if target.is_nan() { 0.0 } else { *value - target };
    *value = 2.0 * weight * error;
    weight * error * error
}
