//! Launches `kernels/sum_partials.cu`, the second half of every sum over all rows.

use super::kernels::{SUM_PARTIALS, SumPartialsArgs};
use super::launch::Work;
use super::memory::PtrMut;
use super::{Buffer, Cuda};

/// The partial sums of the gradients of a weight and its bias.
pub struct Partials {
    pub values: PtrMut<f32>,
    pub splits: usize,
    most_splits: usize,
    lens: [usize; 2],
}

impl Partials {
    /// Room for up to `rows` rows in splits of at least `split_rows`. The order of the sum follows
    /// from `most_splits` and the live count, so `most_splits` may depend on the widths alone.
    pub fn new(
        cuda: &mut Cuda,
        lens: [usize; 2],
        rows: usize,
        split_rows: u32,
        most_splits: usize,
    ) -> Self {
        let splits = rows.div_ceil(split_rows as usize).clamp(1, most_splits);
        let values = cuda.scratch("partials", splits * (lens[0] + lens[1]));
        Partials { values, splits, most_splits, lens }
    }

    /// Overwrites the two gradients, which start at these elements.
    pub fn sum(self, cuda: &mut Cuda, gradients: &mut Buffer<f32>, starts: [usize; 2]) {
        assert!(starts.iter().all(|start| start.is_multiple_of(8)));
        // About a dozen loads a thread, which the cache serves in a few rounds.
        let groups = self.most_splits.div_ceil(16).next_power_of_two().min(32);
        let arguments = SumPartialsArgs {
            partials: self.values.into(),
            splits: self.splits as u32,
            groups: groups as u32,
            weight_len: self.lens[0] as u64,
            bias_len: self.lens[1] as u64,
            weight: gradients.range_mut(starts[0], self.lens[0]),
            bias: gradients.range_mut(starts[1], self.lens[1]),
        };
        cuda.launch(
            SUM_PARTIALS,
            Work::Threads((self.lens[0] + self.lens[1]) / 8 * groups),
            arguments,
        );
    }
}
