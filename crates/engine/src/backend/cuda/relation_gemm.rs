//! Launches `kernels/relation_gemm.cu`.

use super::Cuda;
use super::gemm::{tiles, weight};
use super::kernels::{
    LEAST_PIECE_ROWS, Parts, RELATION_GEMM, RELATION_GEMM_INPUT_GRADIENT, RELATION_GEMM_SUM,
    RELATION_GEMM_WEIGHT_GRADIENT, RelationGemmArgs, RelationWeightGradientArgs, SMALL_TILE,
};
use super::launch::Work;
use crate::backend::{
    Memory, PairRows, RelationGemm, RelationGemmInputGradient, RelationGemmWeightGradient,
};

/// The tiles that the pieces of a weight's gradient come to, beside those of each part's last one.
/// That is one wave on an H100, whose 132 multiprocessors hold three each. It is a constant so that
/// the sums are the same on every device.
const WEIGHT_GRADIENT_TILES: usize = 396;

impl PairRows<Cuda> {
    fn parts_input(&self) -> Parts {
        Parts { starts: self.starts.range(0, self.parts + 1), count: self.parts as u32 }
    }

    /// Each part may end in a tile that is not full.
    fn product_work(&self, columns: usize) -> Work {
        Work::Blocks(tiles(self.capacity + self.parts * SMALL_TILE as usize, columns, SMALL_TILE))
    }
}

pub fn relation_gemm(cuda: &mut Cuda, op: RelationGemm<Cuda>) {
    let rows = op.pairs.capacity;
    let outputs = op.output.stride();
    let arguments = RelationGemmArgs {
        parts: op.pairs.parts_input(),
        left: op.input.input(cuda.precision, rows),
        weights: weight(cuda, op.weights, 0, op.pairs.parts * outputs, op.input.stride()),
        lists: op.pairs.lists.range(0, rows),
        mask: None.into(),
        output: op.output.output(cuda.precision, rows),
    };
    cuda.launch(RELATION_GEMM, op.pairs.product_work(outputs), arguments);
}

pub fn relation_gemm_input_gradient(cuda: &mut Cuda, op: RelationGemmInputGradient<Cuda>) {
    let rows = op.pairs.capacity;
    let inputs = op.output.stride();
    let arguments = RelationGemmArgs {
        parts: op.pairs.parts_input(),
        left: op.gradient.input(cuda.precision, rows),
        weights: weight(cuda, op.weights, 0, op.pairs.parts * op.gradient.stride(), inputs),
        lists: op.pairs.lists.range(0, rows),
        mask: op.mask.into(),
        output: op.output.output(cuda.precision, rows),
    };
    cuda.launch(RELATION_GEMM_INPUT_GRADIENT, op.pairs.product_work(inputs), arguments);
}

fn splits(inputs: usize, outputs: usize) -> usize {
    (WEIGHT_GRADIENT_TILES / tiles(outputs, inputs, SMALL_TILE)).max(1)
}

fn most_pieces<M: Memory>(pairs: &PairRows<M>, inputs: usize, outputs: usize) -> usize {
    splits(inputs, outputs).min(pairs.capacity / LEAST_PIECE_ROWS as usize) + pairs.parts
}

/// For these strides.
pub fn weight_gradient_scratch_bytes<M: Memory>(
    pairs: &PairRows<M>,
    inputs: usize,
    outputs: usize,
) -> usize {
    (inputs * outputs).saturating_mul(most_pieces(pairs, inputs, outputs) * size_of::<f32>())
}

pub fn relation_gemm_weight_gradient(cuda: &mut Cuda, op: RelationGemmWeightGradient<Cuda>) {
    let rows = op.pairs.capacity;
    let inputs = op.input.stride();
    let outputs = op.gradient.stride();
    let pieces = most_pieces(op.pairs, inputs, outputs);
    let len = op.pairs.parts * outputs * inputs;
    let arguments = RelationWeightGradientArgs {
        parts: op.pairs.parts_input(),
        gradient: op.gradient.input(cuda.precision, rows),
        input: op.input.input(cuda.precision, rows),
        splits: splits(inputs, outputs) as u32,
        partials: cuda.scratch("relation partials", pieces * outputs * inputs),
        gradients: op.gradients.range_mut(0, len),
    };
    let each_tile = Work::Blocks(pieces * tiles(outputs, inputs, SMALL_TILE));
    cuda.launch(RELATION_GEMM_WEIGHT_GRADIENT, each_tile, arguments);
    cuda.launch(RELATION_GEMM_SUM, Work::Threads(len / 8), arguments);
}
