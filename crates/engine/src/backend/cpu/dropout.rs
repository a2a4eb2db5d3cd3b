//! Dropout, on its own and as other operations' epilogue.

use vrgnn_store::random::Key;

use super::Cpu;
use super::view::{View, ViewMut};
use super::workers::TASK_ROWS;
use crate::backend::{Dropout, Mask};

/// A mask at the current step.
#[derive(Clone, Copy)]
pub struct StepMask {
    key: Key,
    threshold: u16,
    pub scale: f32,
}

impl StepMask {
    pub fn new(mask: Mask<Cpu>) -> Self {
        let key = mask.key.at(mask.clock.step[0]);
        StepMask { key, threshold: mask.threshold() as u16, scale: mask.scale() }
    }

    #[inline(always)]
    pub fn apply(self, node: u32, first_column: usize, values: &mut [f32]) {
        // Hashing a whole block first fills the widest vectors with no shuffles.
        const PAIRS: usize = 32;
        let key = self.key.at(node);
        let mut bits = [0u32; PAIRS];
        for (block, values) in values.chunks_mut(2 * PAIRS).enumerate() {
            let first_pair = (first_column / 2 + block * PAIRS) as u32;
            for (pair, bits) in bits.iter_mut().enumerate() {
                *bits = key.pair_bits(first_pair.wrapping_add(pair as u32));
            }
            for (value, &draw) in values.iter_mut().zip(bytemuck::cast_slice::<u32, u16>(&bits)) {
                *value = if draw >= self.threshold { *value * self.scale } else { 0.0 };
            }
        }
    }

    /// For values that stand in these columns.
    #[inline(always)]
    pub fn apply_at(self, node: u32, columns: &[u32], values: &mut [f32]) {
        let key = self.key.at(node);
        for (value, &column) in values.iter_mut().zip(columns) {
            let draw = key.pair_bits(column / 2) >> (column % 2 * 16) & 0xFFFF;
            *value = if draw >= self.threshold.into() { *value * self.scale } else { 0.0 };
        }
    }
}

pub fn dropout(cpu: &mut Cpu, op: Dropout<Cpu>) {
    const AHEAD: usize = 4;
    let (nodes, mask) = (op.rows.live(), op.mask.map(StepMask::new));
    if op.source.by_node {
        op.source.matrix.read_ahead(nodes, |node| [node]);
    }
    let (source, output) = (View::new(op.source.matrix), ViewMut::new(op.output));
    assert!(op.first_column + source.stride <= output.stride);
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        source.stride,
        #[inline(always)]
        |rows, scratch| {
            for row in rows {
                if let Some(&node) = nodes.get(row + AHEAD).filter(|_| op.source.by_node) {
                    source.prefetch(node as usize, 0);
                }
                // SAFETY: each row belongs to one task.
                let values = unsafe { output.begin(row, op.first_column, scratch) };
                source.load(if op.source.by_node { nodes[row] as usize } else { row }, 0, values);
                if let Some(mask) = mask {
                    mask.apply(nodes[row], op.first_column, values);
                }
                // SAFETY: as above.
                unsafe { output.finish(row, op.first_column, values) };
            }
        },
    );
}
