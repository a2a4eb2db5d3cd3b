//! The three matrix products of a dense step, on one micro-kernel.
//!
//! The right operand is packed into panels; the left one is read in place where it can be. Every
//! sum runs over fixed blocks of the depth, in order, so the split among threads changes no bit.

use std::ops::Range;

use super::Cpu;
use super::dropout::StepMask;
use super::elementwise::{RowGate, activate, update};
use super::lookahead::{Layout, Lines};
use super::micro_kernel::{MicroKernel, TILE_ROWS, Tile};
use super::sliced_sum;
use super::sparse_input::{self, NARROWEST, occupied};
use super::view::{Cells, View, ViewMut};
use super::workers::Disjoint;
use crate::backend::{
    Activation, Gemm, GemmInputGradient, GemmWeightGradient, Linear, Precision, Weights,
};

/// Two tasks' rows and two panels, each `BLOCK_DEPTH` cells deep, fit a 512 KiB second-level cache.
const BLOCK_ROWS: usize = 8 * TILE_ROWS;
const BLOCK_DEPTH: usize = 512;
/// The cells of depth that the weight gradient packs at a time. A panel fits in 32 KiB.
const GRADIENT_DEPTH: usize = 96;
/// The most input columns that it packs at a time.
const GROUP_COLUMNS: usize = 640;
/// The width of the weight gradient's left panels: whole tiles, and whole 16-byte loads.
const LEFT_PANEL: usize = 8 * TILE_ROWS;
/// The weight gradient sums slabs of rows apart, to give many threads work. Their number follows from the shape alone.
const SLAB_ROWS: usize = 2048;
const MOST_SLABS: usize = 16;
/// The most scratch that the threads share, apart from packed weights.
pub const SHARED_FLOATS: usize = 2 << 20;

/// A bound on the scratch memory of all operations, for rows of at most `width` and this many parameters.
pub fn scratch_bytes(width: usize, parameters: usize) -> usize {
    let wanted = if width < sliced_sum::NARROWEST {
        parameters.saturating_mul(MOST_SLABS)
    } else {
        usize::MAX
    };
    let shared = wanted.min(SHARED_FLOATS).saturating_add(parameters) + 64 * width;
    let of_thread =
        (sparse_input::TASK_COLUMNS.max(GRADIENT_DEPTH) + 2) * (width + LEFT_PANEL + GROUP_COLUMNS);
    shared.saturating_add(rayon::current_num_threads() * of_thread).saturating_mul(4)
}

impl Cpu {
    fn micro_kernel(&self) -> MicroKernel {
        MicroKernel::new(self.workers.instructions(), self.precision == Precision::Bf16)
    }

    fn weight_matrix<'a>(
        &self,
        weights: &'a Weights<Cpu>,
        linear: Linear,
        stride: usize,
    ) -> View<'a> {
        let cells = match self.precision {
            Precision::F32 => Cells::F32(&weights.master[linear.weight..]),
            Precision::Bf16 => Cells::Bf16(&weights.shadow[linear.weight..]),
        };
        View { cells, stride }
    }
}

impl MicroKernel {
    /// The cells that hold this many values of depth.
    fn cells(self, values: usize) -> usize {
        values.div_ceil(1 + usize::from(self.paired))
    }

    /// These rows as cells, with the depth along each row. Only bf16 that is not paired needs `scratch`.
    #[inline(always)]
    fn cell_rows<'a>(
        self,
        matrix: View<'a>,
        rows: Range<usize>,
        scratch: &'a mut [f32],
    ) -> &'a [f32] {
        let values = rows.start * matrix.stride..rows.end * matrix.stride;
        match matrix.cells {
            Cells::F32(cells) => &cells[values],
            Cells::Bf16(cells) if self.paired => bytemuck::cast_slice(&cells[values]),
            Cells::Bf16(_) => {
                matrix.load(rows.start, 0, &mut scratch[..values.len()]);
                scratch
            }
        }
    }

    fn scratch_for_rows(self, matrix: View, rows: usize) -> usize {
        if matches!(matrix.cells, Cells::Bf16(_)) && !self.paired {
            rows * matrix.stride
        } else {
            0
        }
    }

    /// Packs a block whose depth runs down its rows into panels of this width, one after another.
    #[inline(always)]
    fn pack(
        self,
        matrix: View,
        rows: Range<usize>,
        columns: Range<usize>,
        width: usize,
        panels: &mut [f32],
    ) {
        let depth = self.cells(rows.len());
        for cell in 0..depth {
            for (panel, first) in columns.clone().step_by(width).enumerate() {
                let packed =
                    &mut panels[(panel * depth + cell) * width..][..width.min(columns.end - first)];
                let (Cells::Bf16(cells), true) = (matrix.cells, self.paired) else {
                    matrix.load(rows.start + cell, first, packed);
                    continue;
                };
                // An odd last row pairs with zeros, not with the dead row after it.
                let low_row = rows.start + 2 * cell;
                let (high_row, high_mask) =
                    if low_row + 1 < rows.end { (low_row + 1, !0) } else { (low_row, 0) };
                let [lows, highs] =
                    [low_row, high_row].map(|row| &cells[row * matrix.stride + first..]);
                for ((packed, low), high) in packed.iter_mut().zip(lows).zip(highs) {
                    *packed = f32::from_bits(
                        u32::from(low.to_bits()) | u32::from(high.to_bits() & high_mask) << 16,
                    );
                }
            }
        }
    }
}

/// What happens to each row of a product before it is stored, in this order.
struct Epilogue<'a> {
    bias: Option<&'a [f32]>,
    activation: Option<Activation>,
    mask: Option<StepMask>,
    gate: Option<RowGate<'a>>,
}

/// Multiplies the live rows of `left` by the weights, or by their transpose.
fn multiply(
    cpu: &mut Cpu,
    nodes: &[u32],
    left: View,
    (weights, transposed): (View, bool),
    epilogue: Epilogue,
    output: ViewMut,
) {
    let kernel = cpu.micro_kernel();
    let (depth, columns, width) = (kernel.cells(left.stride), output.stride, kernel.panel_width);
    let panels = cpu.scratch.take(columns.next_multiple_of(width) * depth);
    let shared_panels = Disjoint::new(panels);
    cpu.workers.run(
        columns,
        width,
        kernel.scratch_for_rows(weights, width),
        #[inline(always)]
        |columns, scratch| {
            // SAFETY: each task packs its own panel.
            let panel = unsafe { shared_panels.part(columns.start * depth, width * depth) };
            if !transposed {
                return kernel.pack(weights, 0..left.stride, columns, width, panel);
            }
            let (groups, cells) = (columns.len() / 8, kernel.cell_rows(weights, columns, scratch));
            // Eight rows at a time: more would collide in the cache when the depth is a power of two.
            for group in 0..groups {
                let rows: [&[f32]; 8] =
                    std::array::from_fn(|row| &cells[(8 * group + row) * depth..][..depth]);
                for (cell, packed) in panel.chunks_exact_mut(width).enumerate() {
                    packed[8 * group..][..8].copy_from_slice(&rows.map(|row| row[cell]));
                }
            }
        },
    );

    let (panels, left_scratch) = (&*panels, kernel.scratch_for_rows(left, BLOCK_ROWS));
    cpu.workers.run(
        nodes.len(),
        BLOCK_ROWS,
        left_scratch + (BLOCK_ROWS + 1) * columns + 2 * BLOCK_DEPTH,
        #[inline(always)]
        |rows, scratch| {
            let (widened, scratch) = scratch.split_at_mut(left_scratch);
            let (sums, scratch) = scratch.split_at_mut(BLOCK_ROWS * columns);
            let (gate_row, lists) = scratch.split_at_mut(columns);
            let (depth_blocks, tiles_a_panel) =
                (depth.div_ceil(BLOCK_DEPTH), rows.len().div_ceil(TILE_ROWS));
            let tiles = tiles_a_panel * columns.div_ceil(width) * depth_blocks;
            let next_rows = rows.end..nodes.len().min(rows.end + BLOCK_ROWS);
            let mut next_left = left.layout().lookahead(next_rows.clone(), tiles);
            let mut next_output = output.layout().lookahead(next_rows, tiles);
            let left = kernel.cell_rows(left, rows.clone(), widened);
            // SAFETY: each row belongs to one task.
            let sums = unsafe { output.begin(rows.start, 0, &mut sums[..rows.len() * columns]) };
            let block_depth = depth.div_ceil(depth_blocks);
            for first_cell in (0..depth).step_by(block_depth) {
                let cells = block_depth.min(depth - first_cell);
                let mut multiply_tile = |first_row: usize,
                                         first_column: usize,
                                         occupied: Option<&[u32]>,
                                         ahead: &[Lines]| {
                    let tile = Tile {
                        rows: TILE_ROWS.min(rows.len() - first_row),
                        columns: width.min(columns - first_column),
                        depth: cells,
                        occupied,
                        left: &left[first_row * depth + first_cell..],
                        left_steps: [depth, 1],
                        panel: &panels[first_column * depth + first_cell * width..],
                        output: sums[first_row * columns + first_column..].as_mut_ptr(),
                        output_stride: columns,
                        accumulate: first_cell > 0,
                        ahead,
                    };
                    // SAFETY: the kernel is the workers', and the tile lies within `sums`.
                    unsafe { kernel.multiply(&tile) };
                };
                let tile_rows = |first: usize| {
                    (first..rows.len().min(first + TILE_ROWS))
                        .map(|row| &left[row * depth + first_cell..])
                };
                let (first_rows, lists) =
                    ((0..rows.len()).step_by(TILE_ROWS), &mut lists[..2 * cells]);
                if depth >= NARROWEST && 2 * occupied(tile_rows(0), lists).len() < cells {
                    for first_row in first_rows {
                        let occupied = Some(occupied(tile_rows(first_row), lists));
                        (0..columns).step_by(width).for_each(|first_column| {
                            multiply_tile(first_row, first_column, occupied, &[])
                        });
                    }
                } else {
                    for first_column in (0..columns).step_by(width) {
                        // Wide weights do not stay in the cache from one task to the next.
                        let next = match first_column + width < columns {
                            true => (first_column + width) / width * depth + first_cell,
                            false => (first_cell + cells) % depth,
                        };
                        let mut next_panel = Layout::new(panels.as_ptr(), width)
                            .lookahead(next..next + cells, tiles_a_panel);
                        for first_row in first_rows.clone() {
                            let ahead = [next_left.deal(), next_output.deal(), next_panel.deal()];
                            multiply_tile(first_row, first_column, None, &ahead);
                        }
                    }
                }
            }
            for (row, values) in rows.zip(sums.chunks_exact_mut(columns)) {
                if let Some(bias) = epilogue.bias {
                    update(values, bias, |sum, bias| sum + bias);
                }
                if let Some(activation) = epilogue.activation {
                    activate(activation, values);
                }
                if let Some(mask) = epilogue.mask {
                    mask.apply(nodes[row], 0, values);
                }
                if let Some(gate) = epilogue.gate {
                    gate.output.prefetch(row + 1, 0);
                    gate.apply(row, values, gate_row);
                }
                // SAFETY: each row belongs to one task.
                unsafe { output.finish(row, 0, values) };
            }
        },
    );
}

pub fn gemm(cpu: &mut Cpu, op: Gemm<Cpu>) {
    let weights = cpu.weight_matrix(op.weights, op.linear, op.input.stride());
    let bias = Some(&op.weights.master[op.linear.bias..][..op.output.stride()]);
    let epilogue =
        Epilogue { bias, activation: op.activation, mask: op.mask.map(StepMask::new), gate: None };
    multiply(
        cpu,
        op.rows.live(),
        View::new(op.input),
        (weights, true),
        epilogue,
        ViewMut::new(op.output),
    );
}

pub fn gemm_input_gradient(cpu: &mut Cpu, op: GemmInputGradient<Cpu>) {
    let weights = cpu.weight_matrix(op.weights, op.linear, op.output.stride());
    let mask = op.mask.map(StepMask::new);
    let gate = op.gate.map(|gate| RowGate::new(gate, mask.map_or(1.0, |mask| mask.scale)));
    let epilogue = Epilogue { bias: None, activation: None, mask, gate };
    multiply(
        cpu,
        op.rows.live(),
        View::new(op.gradient),
        (weights, false),
        epilogue,
        ViewMut::new(op.output),
    );
}

pub fn gemm_weight_gradient(cpu: &mut Cpu, op: GemmWeightGradient<Cpu>) {
    let (kernel, live_rows) = (cpu.micro_kernel(), op.rows.live().len());
    if sparse_input::is_sparse(cpu, View::new(op.input), live_rows) {
        return sparse_input::weight_gradient(cpu, op);
    }
    let (gradient, input, width) =
        (View::new(op.gradient), View::new(op.input), kernel.panel_width);
    let (outputs, inputs) = (gradient.stride, input.stride);
    // A slab's sums are the weight's gradient, then the bias's.
    let slab_len = outputs * (inputs + 1);
    let slabs = (live_rows / SLAB_ROWS).min(MOST_SLABS).min(SHARED_FLOATS / slab_len).max(1);
    let slab_rows = live_rows.div_ceil(slabs);
    // Threads share a slab by columns, which does not affect any sum.
    let panels = inputs.div_ceil(width);
    let threads = rayon::current_num_threads();
    let wanted_groups = if threads == 1 { 1 } else { (4 * threads).div_ceil(slabs) };
    let group_columns = width * panels.div_ceil(wanted_groups.max(inputs.div_ceil(GROUP_COLUMNS)));
    let groups = inputs.div_ceil(group_columns);

    let block_rows = GRADIENT_DEPTH * (1 + usize::from(kernel.paired));
    let left_len = GRADIENT_DEPTH * outputs.next_multiple_of(LEFT_PANEL);
    let partials = cpu.scratch.take(slabs * slab_len);
    let shared_partials = Disjoint::new(partials);
    cpu.workers.run(
        slabs * groups,
        1,
        left_len + GRADIENT_DEPTH * group_columns + outputs,
        #[inline(always)]
        |task, scratch| {
            let (slab, group) = (task.start / groups, task.start % groups);
            let slab_range = slab * slab_rows..live_rows.min((slab + 1) * slab_rows);
            let columns = group * group_columns..inputs.min((group + 1) * group_columns);
            let (left, scratch) = scratch.split_at_mut(left_len);
            let (right, gradient_row) = scratch.split_at_mut(GRADIENT_DEPTH * group_columns);
            for first_row in slab_range.clone().step_by(block_rows) {
                let rows = first_row..slab_range.end.min(first_row + block_rows);
                let (depth, accumulate) = (kernel.cells(rows.len()), first_row > slab_range.start);
                kernel.pack(gradient, rows.clone(), 0..outputs, LEFT_PANEL, left);
                kernel.pack(input, rows.clone(), columns.clone(), width, right);
                let tiles = columns.len().div_ceil(width) * outputs.div_ceil(TILE_ROWS);
                let next_rows = rows.end..slab_range.end.min(rows.end + block_rows);
                let mut next_gradients = gradient.layout().lookahead(next_rows.clone(), tiles);
                let mut next_inputs =
                    input.layout().lookahead_of_part(next_rows, columns.clone(), tiles);
                if group == 0 {
                    // SAFETY: only the slab's first group sums its bias.
                    let bias = unsafe {
                        shared_partials.part(slab * slab_len + outputs * inputs, outputs)
                    };
                    if !accumulate {
                        bias.fill(0.0);
                    }
                    for row in rows {
                        gradient.load(row, 0, gradient_row);
                        update(bias, gradient_row, |sum, g| sum + g);
                    }
                }
                for (panel, first_column) in
                    right.chunks(depth * width).zip(columns.clone().step_by(width))
                {
                    for first_output in (0..outputs).step_by(TILE_ROWS) {
                        let within = first_output % LEFT_PANEL;
                        let tile = Tile {
                            rows: TILE_ROWS.min(outputs - first_output),
                            columns: width.min(columns.end - first_column),
                            depth,
                            occupied: None,
                            left: &left[(first_output - within) * depth + within..],
                            left_steps: [1, LEFT_PANEL],
                            panel,
                            output: shared_partials
                                .pointer(slab * slab_len + first_output * inputs + first_column),
                            output_stride: inputs,
                            accumulate,
                            ahead: &[next_gradients.deal(), next_inputs.deal()],
                        };
                        // SAFETY: the kernel is the workers', and these columns of the slab are this task's.
                        unsafe { kernel.multiply(&tile) };
                    }
                }
            }
        },
    );

    let partials = &*partials;
    for (start, first, len) in
        [(op.linear.weight, 0, outputs * inputs), (op.linear.bias, outputs * inputs, outputs)]
    {
        let totals = Disjoint::new(&mut op.gradients[start..][..len]);
        cpu.workers.run(
            len,
            8 << 10,
            0,
            #[inline(always)]
            |range, _| {
                // SAFETY: each element belongs to one task.
                let total = unsafe { totals.part(range.start, range.len()) };
                total.fill(0.0);
                for slab in partials.chunks(slab_len) {
                    update(total, &slab[first + range.start..], |total, partial| total + partial);
                }
            },
        );
    }
}
