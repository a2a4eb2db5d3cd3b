//! Launches `kernels/link_loss.cu`.

use vrgnn_store::padded;

use super::Cuda;
use super::kernels::{
    LINK_LOSS_FINISH, LINK_LOSS_PRODUCTS, LINK_LOSS_SCORES, LINK_LOSS_SOFTMAX, LINK_LOSS_UNITS,
    LinkLossArgs, MatrixOut, SMALL_TILE,
};
use super::launch::Work;
use crate::backend::{LEAST_SQUARED_LENGTH, LinkBatch, LinkBounds, LinkLoss, Precision};

pub fn scratch_bytes(bounds: LinkBounds, stride: usize) -> usize {
    let floats = bounds.slots() * (2 * stride + 1) + bounds.links * (padded(bounds.negatives) + 2);
    floats * size_of::<f32>()
}

fn scratch_matrix(cuda: &mut Cuda, name: &'static str, rows: usize, width: usize) -> MatrixOut {
    let values = cuda.scratch::<f32>(name, rows * padded(width)).cast();
    MatrixOut { values, stride: padded(width) as u32, width: width as u32 }
}

pub fn link_loss(cuda: &mut Cuda, op: LinkLoss<Cuda>) {
    let bounds = op.batch.bounds;
    let LinkBounds { links, negatives, .. } = bounds;
    let slots = bounds.slots();
    let width = op.embeddings.width;
    assert_eq!(op.gradient.width, width);
    let arguments = LinkLossArgs {
        counts: op.batch.counts.range(0, LinkBatch::<Cuda>::COUNTS),
        places: op.batch.slots.columns.range(0, slots),
        negatives: negatives as u32,
        embeddings: op.embeddings.input(Precision::F32, bounds.nodes()),
        temperature: op.temperature,
        least_squared_length: LEAST_SQUARED_LENGTH,
        units: scratch_matrix(cuda, "units", slots, width),
        factors: cuda.scratch("unit factors", slots),
        of_units: scratch_matrix(cuda, "unit gradients", slots, width),
        scores: scratch_matrix(cuda, "link scores", links, negatives),
        of_targets: cuda.scratch("target gradients", links),
        terms: cuda.scratch("link terms", links),
        step: op.clock.step.range(0, 1),
        steps_per_epoch: op.steps_per_epoch,
        losses: op.losses.range_mut(0, op.steps_per_epoch as usize),
        gradient: op.gradient.output(cuda.precision, slots),
    };
    let tiles = |len: usize| len.div_ceil(SMALL_TILE as usize);
    let strips = tiles(links) + LinkBounds::groups(links) * tiles(negatives);
    cuda.launch(LINK_LOSS_UNITS, Work::Warps(slots), arguments);
    cuda.launch(LINK_LOSS_SCORES, Work::Blocks(tiles(links) * tiles(negatives)), arguments);
    cuda.launch(LINK_LOSS_SOFTMAX, Work::Warps(links), arguments);
    cuda.launch(LINK_LOSS_PRODUCTS, Work::Blocks(strips * tiles(width)), arguments);
    cuda.launch(LINK_LOSS_FINISH, Work::Warps(slots), arguments);
}
