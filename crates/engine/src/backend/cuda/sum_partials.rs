//! Launches `kernels/sum_partials.cu`, the second half of every sum over all rows.

use super::kernels::{PartialSums, SUM_PARTIALS, SUM_PARTIALS_THREADS, SumPartialsArgs};
use super::launch::Work;
use super::memory::PtrMut;
use super::{Buffer, Cuda};

/// The scratch of each sum that waits for the next launch.
const SCRATCH_NAMES: [&str; 8] = [
    "partials 0",
    "partials 1",
    "partials 2",
    "partials 3",
    "partials 4",
    "partials 5",
    "partials 6",
    "partials 7",
];

/// How a sum over all rows is cut up.
#[derive(Clone, Copy)]
pub struct Splits {
    pub count: usize,
    most: usize,
}

impl Splits {
    /// For up to `rows` rows in splits of at least `split_rows`. The order of the sum follows from
    /// `most` and the live count, so `most` may depend on the widths alone.
    pub fn new(rows: usize, split_rows: u32, most: usize) -> Self {
        Splits { count: rows.div_ceil(split_rows as usize).clamp(1, most), most }
    }
}

/// The partial sums of the gradients of a weight and its bias.
pub struct Partials {
    pub values: PtrMut<f32>,
    pub splits: Splits,
    lens: [usize; 2],
}

impl Partials {
    pub fn new(cuda: &mut Cuda, lens: [usize; 2], splits: Splits) -> Self {
        let name = SCRATCH_NAMES[cuda.waiting_sums.len()];
        let values = cuda.scratch::<u8>(name, Self::bytes(lens, splits)).cast();
        Partials { values, splits, lens }
    }

    pub fn bytes(lens: [usize; 2], splits: Splits) -> usize {
        lens[0].saturating_add(lens[1]).saturating_mul(splits.count * size_of::<f32>())
    }

    /// Overwrites the two gradients, which start at these elements. Inside [`defer_sums`] it waits.
    pub fn sum(self, cuda: &mut Cuda, gradients: &mut Buffer<f32>, starts: [usize; 2]) {
        assert!(starts.iter().all(|start| start.is_multiple_of(8)));
        let weight = gradients.range_mut(starts[0], self.lens[0]);
        let bias = gradients.range_mut(starts[1], self.lens[1]);
        self.enlist(cuda, [weight, bias]);
        if !cuda.defers_sums || cuda.waiting_sums.len() == SCRATCH_NAMES.len() {
            finish_sums(cuda);
        }
    }

    /// Overwrites two vectors, which are as long as the weight and the bias.
    pub fn sum_into(self, cuda: &mut Cuda, vectors: [PtrMut<f32>; 2]) {
        self.enlist(cuda, vectors);
        finish_sums(cuda);
    }

    fn enlist(self, cuda: &mut Cuda, [weight, bias]: [PtrMut<f32>; 2]) {
        // About a dozen loads a thread, which the cache serves in a few rounds.
        let groups = self.splits.most.div_ceil(16).next_power_of_two().min(32);
        let threads = (self.lens[0] + self.lens[1]) / 8 * groups;
        let first_piece = cuda.waiting_sums.last().map_or(0, |last| last.end_piece);
        cuda.waiting_sums.push(PartialSums {
            partials: self.values.into(),
            splits: self.splits.count as u32,
            groups: groups as u32,
            weight_len: self.lens[0] as u64,
            bias_len: self.lens[1] as u64,
            weight,
            bias,
            end_piece: first_piece + threads.div_ceil(SUM_PARTIALS_THREADS as usize) as u32,
        });
    }
}

pub fn defer_sums(cuda: &mut Cuda, work: impl FnOnce(&mut Cuda)) {
    // A profile charges each operation with its own sums.
    cuda.defers_sums = cuda.spans.is_none();
    work(cuda);
    cuda.defers_sums = false;
    finish_sums(cuda);
}

/// Launches the sums that wait. It must precede any kernel that reads a parameter's gradient.
pub fn finish_sums(cuda: &mut Cuda) {
    let waiting = std::mem::take(&mut cuda.waiting_sums);
    let Some(last) = waiting.last() else { return };
    let mut arguments = SumPartialsArgs { pieces: last.end_piece, ..Default::default() };
    arguments.sums[..waiting.len()].copy_from_slice(&waiting);
    cuda.launch(SUM_PARTIALS, Work::Blocks(last.end_piece as usize), arguments);
}
