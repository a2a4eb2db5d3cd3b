//! Adam's state, and which of the weights it updates lazily.

use anyhow::Result;

use super::Task;
use crate::backend::*;
use crate::model::Mixing;

/// Where a step uses more of the features, the lazy update saves little.
const MOST_LAZY_SHARE: f64 = 0.5;

impl Task {
    /// The default of `--lazy-adam`. Weight decay is a gradient for every row.
    pub(super) fn suits_lazy_adam(&self) -> bool {
        self.config.weight_decay == 0.0
            && self.shape.model.layers[0].is_sparse()
            && self.share_of_features_in_a_step() <= MOST_LAZY_SHARE
    }

    fn share_of_features_in_a_step(&self) -> f64 {
        let Some(features) = self.dataset.features.sparse() else { return 1.0 };
        let mut walk = self.made_up_step();
        let hops = self.shape.model.layers.iter().rev().enumerate();
        for (hop, _) in hops.filter(|(_, layer)| layer.mixing != Mixing::None) {
            walk.hop(self.rule_of_hop(hop));
        }
        let mut is_used = vec![false; self.dataset.features.width];
        let columns = walk.nodes.iter().flat_map(|&node| features.row(node).0);
        columns.for_each(|&column| is_used[column as usize] = true);
        is_used.iter().filter(|&&is_used| is_used).count() as f64 / is_used.len() as f64
    }

    /// The first weight's, if that is updated lazily.
    pub fn lazy_rows(&self) -> Option<WeightRows> {
        self.shape.model.layout().rows.filter(|_| self.config.lazy_adam == Some(true))
    }
}

pub struct Optimizer<M: Memory> {
    learning_rate: f32,
    weight_decay: f32,
    lazy_rows: Option<WeightRows>,
    /// The lazy rows that the latest gradient has. Ranks add up theirs, and so keep all rows.
    pub touched: Option<ColumnList<M>>,
    pub moments: [M::Buffer<f32>; 2],
}

impl<M: Memory> Optimizer<M> {
    pub fn new(memory: &mut M, task: &Task) -> Result<Self> {
        let len = task.shape.model.flat_len;
        let lazy_rows = task.lazy_rows();
        let listed = lazy_rows.zip(task.shape.capacities[0].sparse);
        let touched = listed
            .filter(|_| task.world.size == 1)
            .map(|(shape, bounds)| ColumnList::new(memory, shape.rows, bounds.entries));
        Ok(Optimizer {
            learning_rate: task.config.lr as f32,
            weight_decay: task.config.weight_decay as f32,
            lazy_rows,
            touched: touched.transpose()?,
            moments: [memory.filled(len, 0)?, memory.filled(len, 0)?],
        })
    }

    /// The latest gradients, with each touched row in its own place, and zeros in the others.
    pub fn with_every_row(&self, memory: &mut M, mut gradients: Vec<f32>) -> Result<Vec<f32>> {
        let Some((list, shape)) = self.touched.as_ref().zip(self.lazy_rows) else {
            return Ok(gradients);
        };
        let rows = list.read(memory)?;
        let row_len = shape.row_len();
        let listed = gradients[..rows.len() * row_len].to_vec();
        gradients[..shape.values()].fill(0.0);
        for (row, values) in rows.into_iter().zip(listed.chunks(row_len)) {
            gradients[row as usize * row_len..][..row_len].copy_from_slice(values);
        }
        Ok(gradients)
    }
}

impl<B: Backend> Optimizer<B> {
    /// It also advances the clock.
    pub fn update(
        &mut self,
        backend: &mut B,
        clock: &mut Clock<B>,
        gradients: &B::Buffer<f32>,
        weights: &mut Weights<B>,
    ) {
        let Optimizer { learning_rate, weight_decay, .. } = *self;
        let [first_moments, second_moments] = &mut self.moments;
        if let Some(shape) = self.lazy_rows {
            backend.lazy_adam(LazyAdam {
                learning_rate,
                weight_decay,
                clock,
                shape,
                listed: self.touched.as_ref(),
                gradients,
                first_moments,
                second_moments,
                weights: &mut weights.master,
            });
        }
        backend.adam(Adam {
            start: self.lazy_rows.map_or(0, WeightRows::values),
            learning_rate,
            weight_decay,
            clock,
            gradients,
            first_moments,
            second_moments,
            weights,
        });
    }
}
