//! Launches `kernels/gemm.cu`.

use vrgnn_store::padded;

use super::Cuda;
use super::kernels::*;
use super::launch::{Kernel, Work};
use super::sum_partials::{Partials, Splits};
use crate::backend::{Gemm, GemmInputGradient, GemmWeightGradient, Precision, Weights};

/// The tiles that a weight gradient's splits come to, at most: one wave on an H100, whose 132
/// multiprocessors hold two each. It is a constant so that the sums are the same on every device.
const WEIGHT_GRADIENT_TILES: usize = 264;

pub fn gemm(cuda: &mut Cuda, op: Gemm<Cuda>) {
    let (rows, inputs, outputs) = (op.rows.capacity, op.input.stride(), op.output.stride());
    let output_is_f32 = op.output.holds(Precision::F32);
    let arguments = GemmArgs {
        rows: op.rows.into(),
        input: op.input.input(cuda.precision, rows),
        weight: weight(cuda, op.weights, op.linear.weight, outputs, inputs),
        bias: op.weights.vector(op.linear.bias, outputs),
        activation: op.activation.into(),
        mask: op.mask.into(),
        output: op.output.output(if output_is_f32 { Precision::F32 } else { cuda.precision }, rows),
        output_is_f32,
    };
    launch_by_rows(cuda, [GEMM_SMALL, GEMM_LARGE], rows, outputs, arguments);
}

pub fn gemm_input_gradient(cuda: &mut Cuda, op: GemmInputGradient<Cuda>) {
    let (rows, inputs, outputs) = (op.rows.capacity, op.output.stride(), op.gradient.stride());
    assert!(op.gate.is_none_or(|gate| gate.output.stride() == inputs));
    let arguments = GemmInputGradientArgs {
        rows: op.rows.into(),
        gradient: op.gradient.input(cuda.precision, rows),
        weight: weight(cuda, op.weights, op.linear.weight, outputs, inputs),
        mask: op.mask.into(),
        gate: Gate::new(op.gate, cuda.precision, rows),
        output: op.output.output(cuda.precision, rows),
    };
    let kernels = [GEMM_INPUT_GRADIENT_SMALL, GEMM_INPUT_GRADIENT_LARGE];
    launch_by_rows(cuda, kernels, rows, inputs, arguments);
}

/// How a weight's gradient is cut into blocks of work.
struct WeightGradientLayout {
    is_wide: bool,
    splits: Splits,
    /// The elements of the weight and of the bias.
    lens: [usize; 2],
}

impl WeightGradientLayout {
    fn new(rows: usize, inputs: usize, outputs: usize) -> Self {
        let is_wide = inputs.min(outputs) > SMALL_TILE as usize;
        let size = if is_wide { LARGE_TILE } else { SMALL_TILE };
        let tiles = tiles(outputs, inputs, size).max(1);
        let splits = Splits::new(rows, GEMM_SPLIT_ROWS, (WEIGHT_GRADIENT_TILES / tiles).max(1));
        Self { is_wide, splits, lens: [outputs.saturating_mul(inputs), outputs] }
    }
}

/// For `gemm_weight_gradient`.
pub fn weight_gradient_scratch_bytes(rows: usize, inputs: usize, outputs: usize) -> usize {
    let layout = WeightGradientLayout::new(rows, padded(inputs), padded(outputs));
    Partials::bytes(layout.lens, layout.splits)
}

pub fn gemm_weight_gradient(cuda: &mut Cuda, op: GemmWeightGradient<Cuda>) {
    let rows = op.rows.capacity;
    let layout = WeightGradientLayout::new(rows, op.input.stride(), op.gradient.stride());
    let partials = Partials::new(cuda, layout.lens, layout.splits);
    let arguments = GemmWeightGradientArgs {
        rows: op.rows.into(),
        gradient: op.gradient.input(cuda.precision, rows),
        input: op.input.input(cuda.precision, rows),
        splits: layout.splits.count as u32,
        partials: partials.values,
    };
    let (kernel, size) = match layout.is_wide && suits_device(cuda, &GEMM_WEIGHT_GRADIENT_LARGE) {
        true => (GEMM_WEIGHT_GRADIENT_LARGE, LARGE_TILE),
        false => (GEMM_WEIGHT_GRADIENT_SMALL, SMALL_TILE),
    };
    let tiles = tiles(op.gradient.stride(), op.input.stride(), size);
    cuda.launch(kernel, Work::Blocks(layout.splits.count * tiles), arguments);
    partials.sum(cuda, op.gradients, [op.linear.weight, op.linear.bias]);
}

pub fn tiles(rows: usize, columns: usize, size: u32) -> usize {
    rows.div_ceil(size as usize) * columns.div_ceil(size as usize)
}

/// A block of large tiles leaves its multiprocessor idle during its epilogue, unless another fits.
fn suits_device<A>(cuda: &Cuda, large: &Kernel<A>) -> bool {
    cuda.blocks_per_multiprocessor(large) >= 2
}

/// Takes large tiles if the output fills their width and has enough of them to occupy most of the
/// device. Both sizes give the same bits.
fn launch_by_rows<A>(
    cuda: &mut Cuda,
    [small, large]: [Kernel<A>; 2],
    rows: usize,
    columns: usize,
    arguments: A,
) {
    let large_tiles = tiles(rows, columns, LARGE_TILE);
    let multiprocessors = cuda.multiprocessors as usize;
    let fills_them = columns > SMALL_TILE as usize && 4 * large_tiles >= 3 * multiprocessors;
    match fills_them && suits_device(cuda, &large) {
        true => cuda.launch(large, Work::Blocks(large_tiles), arguments),
        false => cuda.launch(small, Work::Blocks(tiles(rows, columns, SMALL_TILE)), arguments),
    }
}

/// The matrix that products read: the shadow in bf16.
pub fn weight(
    cuda: &Cuda,
    weights: &Weights<Cuda>,
    start: usize,
    outputs: usize,
    inputs: usize,
) -> MatrixIn {
    assert!(start.is_multiple_of(8));
    let values = match cuda.precision {
        Precision::F32 => weights.master.range(start, outputs * inputs).cast(),
        Precision::Bf16 => weights.shadow.range(start, outputs * inputs).cast(),
    };
    MatrixIn { values, stride: inputs as u32, width: inputs as u32 }
}
