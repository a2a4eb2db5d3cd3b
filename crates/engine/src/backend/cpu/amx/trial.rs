//! Tries the tile unit against the plain products, once in each process, before any work uses it.
//!
//! The operands are whole numbers whose sums are exact in float32, in any order. So the two must
//! agree in every value, and there is no tolerance for a fault to hide in.

use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};
use vrgnn_store::padded;
use vrgnn_store::random::{Key, Purpose};

use super::super::{Cpu, Instructions};
use super::blocks::{BLOCK_ROWS, CHUNK_DEPTH, GROUP_COLUMNS};
use super::tiles::is_present;
use crate::backend::{
    Backend, Gemm, GemmInputGradient, GemmWeightGradient, Linear, Matrix, Memory, Precision, Rows,
    Weights,
};

/// Rows, inputs and outputs. Each is the depth of one of the products, so each is long in turn.
const SHAPES: [[usize; 3]; 4] = [[1, 1, 1], [LONG, 19, 41], [3, LONG, 47], [37, 9, LONG]];
/// It takes several blocks, groups and chunks, and ends inside a tile and inside a pair.
const LONG: usize = 401;
/// An operand this large fills the eight bits of bf16.
const LARGEST: usize = 199;

const _: () = assert!(LONG > BLOCK_ROWS && LONG > GROUP_COLUMNS && LONG > CHUNK_DEPTH);
const _: () = assert!((LONG + 1) * LARGEST * LARGEST < 1 << f32::MANTISSA_DIGITS);

/// It is `None` where there is no tile unit to try.
static OUTCOME: LazyLock<Option<Result<()>>> =
    LazyLock::new(|| is_present().then(try_on_own_thread));

/// Whether there is a tile unit, and it passed.
pub fn is_trusted() -> bool {
    matches!(*OUTCOME, Some(Ok(())))
}

/// What to tell the user, if there is a tile unit and it failed.
pub fn warning() -> Option<String> {
    let failure = OUTCOME.as_ref()?.as_ref().err()?;
    Some(format!(
        "AMX failed its check, so products in bf16 run without it: {failure:#}; report the output \
         of `vrgnn doctor`"
    ))
}

/// A thread of a pool takes up other work while it waits for a pool, and that work might wait for
/// this very outcome. Joining a plain thread takes up nothing.
fn try_on_own_thread() -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let trial = move || pool.install(|| SHAPES.into_iter().try_for_each(compare));
    let thread = std::thread::Builder::new().spawn(trial)?;
    thread.join().map_err(|_| anyhow!("a product panicked"))?
}

fn compare(shape: [usize; 3]) -> Result<()> {
    let [rows, inputs, outputs] = shape;
    let tiled = products(Instructions::Amx, shape)?;
    let plain = products(Instructions::best_without_amx(), shape)?;
    for ((operation, tiled), (_, plain)) in tiled.into_iter().zip(plain) {
        for (actual, expected) in tiled.into_iter().zip(plain) {
            ensure!(
                actual == expected,
                "{operation} of {rows} × {inputs} × {outputs} gives {actual}, not {expected}"
            );
        }
    }
    Ok(())
}

/// The name and the result of each operation that uses the tile unit.
fn products(
    instructions: Instructions,
    [live, inputs, outputs]: [usize; 3],
) -> Result<[(&'static str, Vec<f32>); 3]> {
    let cpu = &mut Cpu::untried(Precision::Bf16, instructions);
    let nodes = &cpu.upload(&Vec::from_iter(0..live as u32))?;
    let counts = &cpu.upload(&[live as u32])?;
    let rows = Rows { nodes, counts, level: 0, capacity: live };
    let input = &operand(cpu, live, inputs)?;
    let gradient = &operand(cpu, live, outputs)?;

    let linear = Linear { weight: 0, bias: padded(outputs) * padded(inputs) };
    let mut parameters = whole_numbers(outputs, inputs);
    parameters.resize(linear.bias, 0.0);
    parameters.extend(whole_numbers(1, outputs));
    let weights = &mut Weights::new(cpu, parameters.len())?;
    weights.write(cpu, &parameters)?;

    // Rounding to bf16 would hide a small fault, so the forward product stays in float32.
    let output = &mut Matrix::with_precision(cpu, live, outputs, Precision::F32)?;
    cpu.gemm(Gemm { rows, input, weights, linear, activation: None, mask: None, output });
    let of_input = &mut Matrix::new(cpu, live, inputs)?;
    cpu.gemm_input_gradient(GemmInputGradient {
        rows,
        gradient,
        weights,
        linear,
        mask: None,
        gate: None,
        output: of_input,
    });
    let gradients = &mut cpu.allocate(parameters.len())?;
    cpu.gemm_weight_gradient(GemmWeightGradient { rows, gradient, input, linear, gradients });
    Ok([
        ("gemm", output.read(cpu, live)?),
        ("gemm_input_gradient", of_input.read(cpu, live)?),
        ("gemm_weight_gradient", gradients.to_vec()),
    ])
}

fn operand(cpu: &mut Cpu, rows: usize, width: usize) -> Result<Matrix<Cpu>> {
    let mut matrix = Matrix::new(cpu, rows, width)?;
    matrix.write(cpu, 0, &whole_numbers(rows, width))?;
    Ok(matrix)
}

/// Padded rows of random whole numbers, which follow from the shape alone.
fn whole_numbers(rows: usize, width: usize) -> Vec<f32> {
    let key = Key::new(rows as u64, Purpose::Check, width);
    let number = |cell: usize| match cell % padded(width) < width {
        true => ((2.0 * key.at(cell as u64).unit() - 1.0) * LARGEST as f32).round(),
        false => 0.0,
    };
    (0..rows * padded(width)).map(number).collect()
}
