//! Arithmetic on one row, written without branches or library calls so that it vectorises.

use super::Cpu;
use super::view::View;
use crate::backend::{Activation, Gate};

/// Replaces each column's outputs by a function of them and of its inputs. No row may be shorter
/// than the first output.
///
/// A run of columns is read whole before it is written. The compiler would otherwise test every
/// pair of rows for overlap, which takes longer than the arithmetic on a short row.
#[inline(always)]
pub fn combine<const OUTPUTS: usize, const INPUTS: usize>(
    mut outputs: [&mut [f32]; OUTPUTS],
    inputs: [&[f32]; INPUTS],
    function: impl Fn([f32; OUTPUTS], [f32; INPUTS]) -> [f32; OUTPUTS],
) {
    let len = outputs[0].len();
    for output in &outputs {
        assert!(output.len() >= len);
    }
    for input in &inputs {
        assert!(input.len() >= len);
    }
    // SAFETY: every row has at least `len` columns.
    unsafe {
        let done = combine_runs::<16, _, _>(0..len, &mut outputs, &inputs, &function);
        let done = combine_runs::<8, _, _>(done..len, &mut outputs, &inputs, &function);
        combine_runs::<1, _, _>(done..len, &mut outputs, &inputs, &function);
    }
}

/// Does as many whole runs as the columns have, and gives where they end.
///
/// # Safety
/// Every row must have these columns.
#[inline(always)]
unsafe fn combine_runs<const RUN: usize, const OUTPUTS: usize, const INPUTS: usize>(
    columns: std::ops::Range<usize>,
    outputs: &mut [&mut [f32]; OUTPUTS],
    inputs: &[&[f32]; INPUTS],
    function: &impl Fn([f32; OUTPUTS], [f32; INPUTS]) -> [f32; OUTPUTS],
) -> usize {
    let mut first = columns.start;
    while columns.end - first >= RUN {
        let mut output_runs = [[0.0; RUN]; OUTPUTS];
        let mut input_runs = [[0.0; RUN]; INPUTS];
        // SAFETY: the run lies within the columns.
        unsafe {
            for row in 0..OUTPUTS {
                output_runs[row] = *outputs[row].as_ptr().add(first).cast();
            }
            for row in 0..INPUTS {
                input_runs[row] = *inputs[row].as_ptr().add(first).cast();
            }
        }
        for lane in 0..RUN {
            let mut earlier = [0.0; OUTPUTS];
            let mut terms = [0.0; INPUTS];
            for row in 0..OUTPUTS {
                earlier[row] = output_runs[row][lane];
            }
            for row in 0..INPUTS {
                terms[row] = input_runs[row][lane];
            }
            let results = function(earlier, terms);
            for row in 0..OUTPUTS {
                output_runs[row][lane] = results[row];
            }
        }
        for row in 0..OUTPUTS {
            // SAFETY: as above.
            unsafe { *outputs[row].as_mut_ptr().add(first).cast() = output_runs[row] };
        }
        first += RUN;
        keep_iterations_apart();
    }
    first
}

/// Ends an iteration that is whole vectors already. It costs no instruction, and keeps the compiler
/// from vectorising across iterations or turning the loop into a library call.
#[inline(always)]
pub fn keep_iterations_apart() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
}

/// Sets each value that has an `other` to `function(value, other)`.
#[inline(always)]
pub fn update(values: &mut [f32], others: &[f32], function: impl Fn(f32, f32) -> f32) {
    let len = values.len().min(others.len());
    combine(
        [&mut values[..len]],
        [others],
        #[inline(always)]
        |[value], [other]| [function(value, other)],
    );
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
    const LANES: usize = 16;
    let (left_runs, left_rest) = left.as_chunks::<LANES>();
    let (right_runs, right_rest) = right.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for (left, right) in left_runs.iter().zip(right_runs) {
        for lane in 0..LANES {
            lanes[lane] += term(left[lane], right[lane]);
        }
    }
    let mut halves = [0.0; LANES / 2];
    for lane in 0..LANES / 2 {
        halves[lane] = lanes[lane] + lanes[LANES / 2 + lane];
    }
    // Seeing the lanes taken apart, the compiler would keep each in a scalar register.
    let [a, b, c, d, e, f, g, h] = std::hint::black_box(halves);
    let mut sum = ((a + e) + (c + g)) + ((b + f) + (d + h));
    for (&left, &right) in left_rest.iter().zip(right_rest) {
        sum += term(left, right);
    }
    sum
}

/// The value if the condition holds, and otherwise zero. The addition keeps the compiler from
/// making a masked store of it, which is slow on AMD's processors.
#[inline(always)]
pub fn kept_if(condition: bool, value: f32) -> f32 {
    std::hint::select_unpredictable(condition, value + 0.0, 0.0)
}

/// `eˣ − 1` for x ≤ 0, to about two units in the last place.
#[inline(always)]
pub fn exp_m1(x: f32) -> f32 {
    let (power, series) = exp_parts(x);
    power * series + (power - 1.0)
}

/// `eˣ` for x below 80. It is 0 below −60, where its products could be subnormal, and so slow.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let (power, series) = exp_parts(x);
    kept_if(x >= -60.0 || x.is_nan(), power * series + power)
}

/// A power of two and a small number, such that `eˣ = power · (1 + series)`.
#[inline(always)]
fn exp_parts(x: f32) -> (f32, f32) {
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
    (power, series)
}

#[inline(always)]
pub fn activate(activation: Activation, values: &mut [f32]) {
    match activation {
        Activation::Relu => map(values, |x| kept_if(x >= 0.0 || x.is_nan(), x)),
        Activation::Elu => map(
            values,
            #[inline(always)]
            |x| std::hint::select_unpredictable(x > 0.0, x + 0.0, exp_m1(x)),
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
        Activation::Relu => update(gradient, outputs, |g, y| kept_if(y > 0.0, g)),
        Activation::Elu => {
            update(gradient, outputs, |g, y| g * if y > 0.0 { 1.0 } else { y * unscale + 1.0 });
        }
    }
}

/// Multiplies by ReLU's slope at this input.
#[inline(always)]
pub fn relu_gradient(input: f32, gradient: f32) -> f32 {
    kept_if(input > 0.0, gradient)
}

/// Multiplies by ELU's slope at this input.
#[inline(always)]
pub fn elu_gradient(input: f32, gradient: f32) -> f32 {
    gradient * std::hint::select_unpredictable(input > 0.0, 1.0, exp_m1(input) + 1.0)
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
        multiply_by_slope(self.activation, self.output.row(row, scratch), self.unscale, gradient);
    }
}
