//! The dense products in bf16 on Intel's tile unit, AMX, which adds in float32.
//!
//! Every sum runs over the depth in order, so the way that rows and columns are shared out changes no bit.

mod blocks;
mod packing;
mod tiles;
mod trial;

pub use tiles::{Product, is_present, multiply_adds, set_stand_in};
pub use trial::{is_trusted, warning};

use super::Cpu;
use super::elementwise::update;
use super::gemm::Epilogue;
use super::gemm_weight_gradient::{Slabs, part};
use super::view::{View, ViewMut};
use super::workers::{Disjoint, Workers};
use blocks::{BLOCK_ROWS, ColumnProduct, GROUP_COLUMNS, RowProduct, chunks, sums_stride};
use packing::{Depth, Operand, Side, packed_len};
use tiles::SIDE;

/// Multiplies the live rows of `left` by the weights, or by their transpose.
pub fn multiply(
    cpu: &mut Cpu,
    nodes: &[u32],
    left: View,
    (weights, transposed): (View, bool),
    epilogue: Epilogue,
    output: ViewMut,
) {
    let columns = output.stride;
    let depth = if transposed { Depth::Along } else { Depth::Down };
    let weights = Operand { matrix: weights, depth, side: Side::Right };
    let packed = cpu.scratch.take(packed_len(columns, left.stride));
    let shared = Disjoint::new(packed);
    cpu.workers.run(columns, SIDE, 0, |indices, _| {
        for depths in chunks(0..left.stride) {
            let start = packed_len(columns, depths.start) + packed_len(indices.start, depths.len());
            // SAFETY: each task packs its own columns of every chunk.
            let own = unsafe { shared.part(start, packed_len(SIDE, depths.len())) };
            weights.pack(indices.clone(), depths, own);
        }
    });

    let product = RowProduct {
        left: Operand { matrix: left, depth: Depth::Along, side: Side::Left },
        weights: packed,
        columns,
    };
    cpu.workers.run(
        nodes.len(),
        BLOCK_ROWS,
        product.scratch_len() + columns,
        #[inline(always)]
        |rows, scratch| {
            let (scratch, gate_row) = scratch.split_at_mut(product.scratch_len());
            let next = rows.end..nodes.len().min(rows.end + BLOCK_ROWS);
            let gate = epilogue
                .gate
                .map_or((left.layout(), 0..0), |gate| (gate.output.layout(), rows.clone()));
            let wanted = [(left.layout(), next), (output.layout(), rows.clone()), gate];
            let sums = product.multiply(rows.clone(), wanted, scratch);
            for (row, values) in rows.zip(sums.chunks_exact_mut(sums_stride(columns))) {
                let values = &mut values[..columns];
                epilogue.apply(row, nodes[row], values, gate_row);
                // SAFETY: each row belongs to one task.
                unsafe { output.store(row, 0, values) };
            }
        },
    );
}

/// Writes every slab's sums.
pub fn sum_slabs(
    workers: &mut Workers,
    [gradient, input]: [View; 2],
    slabs: Slabs,
    partials: &mut [f32],
) {
    let product = ColumnProduct { gradient, input };
    let input_groups = input.stride.div_ceil(GROUP_COLUMNS);
    let groups = gradient.stride.div_ceil(GROUP_COLUMNS) * input_groups;
    let partials = Disjoint::new(partials);
    workers.run(
        slabs.count * groups,
        1,
        product.scratch_len() + GROUP_COLUMNS,
        #[inline(always)]
        |task, scratch| {
            let (scratch, widened) = scratch.split_at_mut(product.scratch_len());
            let slab = task.start / groups;
            let group = task.start % groups;
            let outputs = part(group / input_groups, GROUP_COLUMNS, gradient.stride);
            let inputs = part(group % input_groups, GROUP_COLUMNS, input.stride);
            let first = slab * slabs.len;
            let bias_len = if inputs.start == 0 { outputs.len() } else { 0 };
            // SAFETY: only the first group of inputs sums these outputs' bias.
            let bias = unsafe { partials.part(first + slabs.weight_len + outputs.start, bias_len) };
            bias.fill(0.0);
            let sums = product.multiply(
                slabs.rows(slab),
                [outputs.clone(), inputs.clone()],
                scratch,
                #[inline(always)]
                |rows| {
                    for row in rows.take_while(|_| bias_len > 0) {
                        update(
                            bias,
                            gradient.part(row, outputs.start, &mut widened[..bias_len]),
                            |sum, g| sum + g,
                        );
                    }
                },
            );
            for (output, sums) in outputs.zip(sums.chunks(sums_stride(inputs.len()))) {
                // SAFETY: these columns of the slab are this task's.
                let row = unsafe {
                    partials.part(first + output * input.stride + inputs.start, inputs.len())
                };
                row.copy_from_slice(&sums[..inputs.len()]);
            }
        },
    );
}
