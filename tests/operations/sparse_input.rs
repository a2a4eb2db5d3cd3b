//! The CPU's products on inputs that are mostly zeros, which take paths of their own.

use vrgnn::backend::cpu::{Cpu, Instructions};
use vrgnn::backend::*;
use vrgnn::random::{Key, Purpose};

const ROWS: usize = 205;
const INPUTS: usize = 1304;
const OUTPUTS: usize = 72;

/// Small whole numbers, of which all sums are exact; one in `rarity` is not zero.
fn numbers(len: usize, stream: usize, rarity: u64) -> Vec<f32> {
    let draw = |index| Key::new(0, Purpose::Check, stream).at(index as u64).below(4 * rarity);
    (0..len)
        .map(|index| [1.0, -1.0, 2.0, -2.0].get(draw(index) as usize).copied().unwrap_or(0.0))
        .collect()
}

#[test]
fn products_skip_zeros_and_nothing_else() {
    // The weight's gradient skips the zeros of whichever operand has more.
    for rarities in [[60, 1], [4, 1], [1, 8]] {
        check(rarities);
    }
}

fn check([input_rarity, gradient_rarity]: [u64; 2]) {
    let mut x = numbers(ROWS * INPUTS, 0, input_rarity);
    let g = numbers(ROWS * OUTPUTS, 1, gradient_rarity);
    // An empty tile, and a full row among the sparse ones.
    x[6 * INPUTS..12 * INPUTS].fill(0.0);
    x[40 * INPUTS..41 * INPUTS].fill(1.0);
    let w = numbers(OUTPUTS * (INPUTS + 1), 2, 1);
    let linear = Linear { weight: 0, bias: OUTPUTS * INPUTS };
    let product = Vec::from_iter((0..ROWS * OUTPUTS).map(|cell| {
        let (row, output) = (cell / OUTPUTS, cell % OUTPUTS);
        w[linear.bias + output]
            + (0..INPUTS).map(|k| x[row * INPUTS + k] * w[output * INPUTS + k]).sum::<f32>()
    }));
    let weight_gradient = (0..OUTPUTS * INPUTS).map(|cell| {
        (0..ROWS)
            .map(|row| g[row * OUTPUTS + cell / INPUTS] * x[row * INPUTS + cell % INPUTS])
            .sum::<f32>()
    });
    let bias_gradient = (0..OUTPUTS).map(|output| g[output..].iter().step_by(OUTPUTS).sum::<f32>());
    let expected_gradients = Vec::from_iter(weight_gradient.chain(bias_gradient));

    for instructions in Instructions::available() {
        for precision in [Precision::F32, Precision::Bf16] {
            let cpu = &mut Cpu::with_instructions(precision, instructions);
            let [input, gradient] = &[(&x, INPUTS), (&g, OUTPUTS)].map(|(values, width)| {
                let mut matrix = Matrix::new(cpu, ROWS + 3, width).unwrap();
                matrix.fill_bytes(cpu, 0xFF);
                matrix.write(cpu, 0, values).unwrap();
                matrix
            });
            let weights = &mut Weights::new(cpu, w.len()).unwrap();
            weights.write(cpu, &w).unwrap();
            let (nodes, counts) =
                (&cpu.allocate(ROWS + 3).unwrap(), &cpu.upload(&[ROWS as u32]).unwrap());
            let rows = Rows { nodes, counts, level: 0, capacity: ROWS + 3 };
            let output =
                &mut Matrix::with_precision(cpu, ROWS + 3, OUTPUTS, Precision::F32).unwrap();
            output.fill_bytes(cpu, 0xFF);
            cpu.gemm(Gemm { rows, input, weights, linear, activation: None, mask: None, output });
            assert!(output.read(cpu, ROWS).unwrap() == product, "{instructions}, {precision:?}");
            let gradients = &mut cpu.filled(w.len(), 0xFF).unwrap();
            cpu.gemm_weight_gradient(GemmWeightGradient {
                rows,
                gradient,
                input,
                linear,
                gradients,
            });
            assert!(gradients[..] == expected_gradients, "{instructions}, {precision:?}");
        }
    }
}

/// A row's result must not depend on the others, though they decide whether zeros are skipped.
#[test]
fn skipping_zeros_changes_no_bit() {
    let inexact = |values: Vec<f32>| {
        Vec::from_iter(values.iter().zip(1..).map(|(value, index)| value * (index as f32).sqrt()))
    };
    let sparse = inexact(numbers(ROWS * INPUTS, 0, 5));
    let mut dense = inexact(numbers(ROWS * INPUTS, 1, 1));
    dense[..INPUTS].copy_from_slice(&sparse[..INPUTS]);
    let w = inexact(numbers(OUTPUTS * (INPUTS + 1), 2, 1));
    let linear = Linear { weight: 0, bias: OUTPUTS * INPUTS };
    for instructions in Instructions::available() {
        for precision in [Precision::F32, Precision::Bf16] {
            let cpu = &mut Cpu::with_instructions(precision, instructions);
            let weights = &mut Weights::new(cpu, w.len()).unwrap();
            weights.write(cpu, &w).unwrap();
            let nodes = &cpu.allocate(ROWS).unwrap();
            let counts = &cpu.upload(&[ROWS as u32]).unwrap();
            let rows = Rows { nodes, counts, level: 0, capacity: ROWS };
            let first_rows = [&sparse, &dense].map(|values| {
                let input = &mut Matrix::new(cpu, ROWS, INPUTS).unwrap();
                input.write(cpu, 0, values).unwrap();
                let output =
                    &mut Matrix::with_precision(cpu, ROWS, OUTPUTS, Precision::F32).unwrap();
                cpu.gemm(Gemm {
                    rows,
                    input,
                    weights,
                    linear,
                    activation: None,
                    mask: None,
                    output,
                });
                output.read(cpu, 1).unwrap()
            });
            assert_eq!(first_rows[0], first_rows[1], "{instructions}, {precision:?}");
        }
    }
}
