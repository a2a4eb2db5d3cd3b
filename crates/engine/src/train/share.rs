//! How the ranks share each batch: rank r of n takes its nodes r, r + n, r + 2n and so on.

use super::Task;
use crate::sampler::Batches;

impl Task {
    /// The most nodes of a rank's batch. Every rank plans for this many, so that their states have equal shapes.
    pub fn largest_share(&self) -> usize {
        self.link_plan()
            .map_or(self.batch_size.div_ceil(self.world.size), |plan| plan.bounds.nodes())
    }

    /// A rank whose share is empty repeats the batch's first node, and gives it no weight.
    fn share_len(&self, batch_len: usize) -> usize {
        batch_len.saturating_sub(self.world.rank).div_ceil(self.world.size).max(1)
    }

    pub fn own_batches(&self) -> Batches {
        let whole = self.steps_per_epoch as usize - 1;
        let size = self.share_len(self.batch_size);
        let len = whole * size + self.share_len(self.examples() - whole * self.batch_size);
        self.link_plan().map_or(Batches::Nodes { len, size }, Batches::Links)
    }

    /// This rank's nodes of an epoch's order, and each step's [`crate::backend::Loss::total_weights`].
    pub fn share(&self, order: &[u32]) -> (Vec<u32>, Vec<f32>) {
        let node_weight = |&node: &u32| self.objective.node_weight(node);
        let mut nodes = Vec::with_capacity(self.steps_per_epoch as usize * self.largest_share());
        let mut totals = Vec::new();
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
