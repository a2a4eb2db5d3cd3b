//! The state and operands of the moving-average estimators (SpSC, SCO and SCSC).

use anyhow::Result;

use super::{Clock, Home, Matrix, Memory, Rows};

/// The weight of the newest value, as a function of the step.
#[derive(Clone, Copy, Debug)]
pub struct Beta {
    pub initial: f32,
    /// β halves from each of these steps on. Ascending; `u32::MAX` is never.
    pub halve_at: [u32; 2],
}

impl Beta {
    pub fn at(&self, step: u32) -> f32 {
        self.initial / (1 << self.halve_at.iter().filter(|&&first| step >= first).count()) as f32
    }

    /// The product of `1 − β` over the steps strictly between `written` and `step`, as one power
    /// for each run of equal β. A ratio of running products would end in 0 / 0.
    pub fn decay(&self, written: u32, step: u32) -> f32 {
        let bounds = [0, self.halve_at[0], self.halve_at[1], u32::MAX];
        let mut product = 1.0;
        for run in bounds.windows(2) {
            let mut exponent = run[1].min(step).saturating_sub(run[0].max(written + 1));
            let mut base = 1.0 - self.at(run[0]);
            while exponent > 0 {
                if exponent & 1 == 1 {
                    product *= base;
                }
                base *= base;
                exponent >>= 1;
            }
        }
        product
    }
}

/// Where a layer's averages live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slots {
    /// `lifetime + 1` chunks of this many slots. At step k, row r gets slot
    /// `(k mod (lifetime + 1)) · chunk_rows + r`. That chunk has just expired, so nothing that a
    /// step writes is also read by it.
    Ring { chunk_rows: usize },
    /// Node u has slot u, and `slot_of` and `owner` are empty.
    PerNode,
}

/// One layer's moving averages. Node u has a live entry at step k if its slot s exists, has the
/// owner u and a stamp, and `k − stamp[s] ≤ lifetime`.
pub struct MovingAverage<M: Memory> {
    pub slots: Slots,
    pub lifetime: u32,
    /// By node; `NONE` at first.
    pub slot_of: M::Buffer<u32>,
    /// By slot: its node; `NONE` at first.
    pub owner: M::Buffer<u32>,
    /// By slot: the step that wrote it; `NONE` at first.
    pub stamp: M::Buffer<u32>,
    /// By slot: the total weight c of what it has averaged, as of its stamp.
    pub mass: M::Buffer<f32>,
    /// By slot: the average divided by its mass, which decay leaves alone.
    pub mean: Matrix<M>,
    /// By row of this step.
    pub found: M::Buffer<u32>,
    /// By row of this step.
    pub previous_mass: M::Buffer<f32>,
}

impl<M: Memory> MovingAverage<M> {
    /// Empty state for steps of at most `rows` rows, in whichever layout has fewer slots.
    pub fn new(
        memory: &mut M,
        home: Home,
        graph_nodes: usize,
        rows: usize,
        width: usize,
        lifetime: u32,
    ) -> Result<Self> {
        let ring_slots = (lifetime as usize + 1).saturating_mul(rows);
        let (slots, count, mapped_nodes, owners) = match ring_slots < graph_nodes {
            true => (Slots::Ring { chunk_rows: rows }, ring_slots, graph_nodes, ring_slots),
            false => (Slots::PerNode, graph_nodes, 0, 0),
        };
        // Cleared so that equal runs write equal checkpoints.
        let mean = Matrix::zeros(memory, home, count, width)?;
        Ok(MovingAverage {
            slots,
            lifetime,
            slot_of: memory.filled(mapped_nodes, 0xFF)?,
            owner: memory.filled(owners, 0xFF)?,
            stamp: memory.filled(count, 0xFF)?,
            mass: memory.filled(count, 0)?,
            mean,
            found: memory.allocate(rows)?,
            previous_mass: memory.allocate(rows)?,
        })
    }
}

/// The bookkeeping of one step of one layer.
pub struct MovingAverageStep<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub beta: Beta,
    pub clock: &'a Clock<M>,
    pub state: &'a mut MovingAverage<M>,
}

/// Aggregation's epilogue, after [`super::Backend::moving_average`]. It turns the sampled z into y.
///
/// With `c = (1 − β) previous_mass + β`, and m the found slot's mean (0 on a miss):
///
/// |              | `y_prev`            | γ       | new mean |
/// |--------------|---------------------|---------|----------|
/// | `debias`     | m                   | `β / c` | y        |
/// | not `debias` | `m · previous_mass` | β       | `y / c`  |
pub struct Blend<'a, M: Memory> {
    pub state: &'a mut MovingAverage<M>,
    pub beta: Beta,
    pub debias: bool,
    pub clock: &'a Clock<M>,
    pub pass: BlendPass<'a, M>,
}

/// SCSC's matrices are by row, and float32 in every precision.
pub enum BlendPass<'a, M: Memory> {
    /// `y = z + (1 − γ)(y_prev − z)`; stores the new mean.
    Average,
    /// SCSC's pass with the previous weights: saves z, and goes on with `y_prev` on a hit and z on
    /// a miss. Stores no mean.
    Recall(&'a mut Matrix<M>),
    /// `y = z + (1 − γ)(y_prev − z_old)`, with what `Recall` saved; stores the new mean.
    Correct(&'a Matrix<M>),
}
