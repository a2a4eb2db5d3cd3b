//! How the ranks share each batch: rank r of n takes its nodes r, r + n, r + 2n and so on.

use super::Task;
use crate::sampler::Batches;

impl Task {
    /// Every rank plans for this many, so that their states have equal shapes.
    pub fn largest_share(&self) -> usize {
        self.batch_size.div_ceil(self.world.size)
    }

    /// A rank whose share is empty repeats the batch's first node, and gives it no weight.
    fn share_len(&self, batch_len: usize) -> usize {
        batch_len.saturating_sub(self.world.rank).div_ceil(self.world.size).max(1)
    }

    pub fn own_batches(&self) -> Batches {
        let (whole, size) = (self.steps_per_epoch as usize - 1, self.share_len(self.batch_size));
        Batches {
            nodes: whole * size
                + self.share_len(self.split().train.len() - whole * self.batch_size),
            size,
        }
    }

    /// This rank's nodes of an epoch's order, and each step's [`crate::backend::Loss::total_weights`].
    pub fn share(&self, order: &[u32]) -> (Vec<u32>, Vec<f32>) {
        let node_weight = |&node: &u32| self.objective.node_weight(node);
        let (mut nodes, mut totals) = (Vec::with_capacity(self.own_batches().nodes), Vec::new());
        for batch in order.chunks(self.batch_size) {
            if self.world.rank < batch.len() {
                nodes.extend(batch[self.world.rank..].iter().step_by(self.world.size));
                totals.push(batch.iter().map(node_weight).sum::<f64>() as f32);
            } else {
                nodes.push(batch[0]);
                totals.push(0.0);
            }
        }
        (nodes, totals)
    }
}
