//! Arithmetic on one row, written without branches or library calls so that it vectorises.

use super::Cpu;
use super::view::View;
use crate::backend::{Activation, Gate};

/// Sets each value to `combine(value, other)`.
#[inline(always)]
pub fn update(values: &mut [f32], others: &[f32], combine: impl Fn(f32, f32) -> f32) {
    for (value, &other) in values.iter_mut().zip(others) {
        *value = combine(*value, other);
    }
}

#[inline(always)]
pub fn map(values: &mut [f32], function: impl Fn(f32) -> f32) {
    for value in values {
        *value = function(*value);
    }
}

/// The sum of `term` over two rows, in lanes whose number does not depend on the instructions.
#[inline(always)]
pub fn sum_of(left: &[f32], right: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    const LANES: usize = 32;
    let (left_chunks, left_rest) = left.as_chunks::<LANES>();
    let (right_chunks, right_rest) = right.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for (left, right) in left_chunks.iter().zip(right_chunks) {
        for lane in 0..LANES {
            lanes[lane] += term(left[lane], right[lane]);
        }
    }
    // Seeing the lanes taken apart below, the compiler would keep each in a scalar register.
    let mut lanes = std::hint::black_box(lanes);
    for ((lane, &left), &right) in lanes.iter_mut().zip(left_rest).zip(right_rest) {
        *lane += term(left, right);
    }
    for half in [16, 8, 4, 2, 1] {
        let (low, high) = lanes.split_at_mut(half);
        update(low, high, |low, high| low + high);
    }
    lanes[0]
}

/// `eˣ − 1` for x ≤ 0, to about two units in the last place.
#[inline(always)]
pub fn exp_m1(x: f32) -> f32 {
    // Adding this rounds to a whole number, which then stands in the low bits.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    // ln 2 in two parts, the first so short that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];
    let x = if x < -80.0 { -80.0 } else { x };
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let whole = shifted - ROUNDER;
    let rest = x - whole * LN_2[0] - whole * LN_2[1];
    // Taylor's series in pairs of terms, which halves the chain of dependent operations.
    let (square, pair) = (rest * rest, |low: f32, high: f32| 1.0 / low + rest * (1.0 / high));
    let series = rest
        + square * (pair(2.0, 6.0) + square * (pair(24.0, 120.0) + square * pair(720.0, 5040.0)));
    let power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    power * series + (power - 1.0)
}

#[inline(always)]
pub fn activate(activation: Activation, values: &mut [f32]) {
    match activation {
        Activation::Relu => map(values, |x| if x < 0.0 { 0.0 } else { x }),
        Activation::Elu => map(
            values,
            #[inline(always)]
            |x| if x > 0.0 { x } else { exp_m1(x) },
        ),
    }
}

/// Multiplies by the activation's slope, given its outputs divided by `unscale`.
#[inline(always)]
pub fn multiply_by_slope(
    activation: Activation,
    outputs: &[f32],
    unscale: f32,
    gradient: &mut [f32],
) {
    match activation {
        Activation::Relu => update(gradient, outputs, |g, y| if y > 0.0 { g } else { 0.0 }),
        Activation::Elu => {
            update(gradient, outputs, |g, y| g * if y > 0.0 { 1.0 } else { y * unscale + 1.0 });
        }
    }
}

#[derive(Clone, Copy)]
pub struct RowGate<'a> {
    activation: Activation,
    pub output: View<'a>,
    unscale: f32,
}

impl<'a> RowGate<'a> {
    /// For outputs that were multiplied by `scale` after the activation.
    pub fn new(gate: Gate<'a, Cpu>, scale: f32) -> Self {
        RowGate {
            activation: gate.activation,
            output: View::new(gate.output),
            unscale: 1.0 / scale,
        }
    }

    #[inline(always)]
    pub fn apply(self, row: usize, gradient: &mut [f32], scratch: &mut [f32]) {
        self.output.load(row, 0, scratch);
        multiply_by_slope(self.activation, scratch, self.unscale, gradient);
    }
}
