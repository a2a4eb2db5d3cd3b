//! The products of rows with a weight, and with its transpose.
//!
//! The weight is packed into panels; the rows are read in place where they can be. Every sum runs
//! over fixed blocks of the depth, in order, so neither the threads nor skipping zeros changes a bit.

use super::Cpu;
use super::dense_tile::{TILE_ROWS, Tile};
use super::dropout::StepMask;
use super::elementwise::{RowGate, activate, update};
use super::lookahead::Layout;
use super::micro_kernel::MicroKernel;
use super::sparse_tile::{Earlier, MARKED_DEPTH, SparseTile, mark_along};
use super::view::{Cells, View, ViewMut};
use super::workers::{Disjoint, Workers};
use crate::backend::{Activation, Gemm, GemmInputGradient, Precision, Weights};

/// Two tasks' rows and two panels, each `BLOCK_DEPTH` cells deep, fit a 512 KiB second-level cache.
pub const BLOCK_ROWS: usize = 8 * TILE_ROWS;
const BLOCK_DEPTH: usize = 512;

impl Cpu {
    pub(super) fn micro_kernel(&self) -> MicroKernel {
        MicroKernel::new(self.workers.instructions(), self.precision == Precision::Bf16)
    }

    pub(super) fn weight_matrix<'a>(
        &self,
        weights: &'a Weights<Cpu>,
        start: usize,
        stride: usize,
    ) -> View<'a> {
        let cells = match self.precision {
            Precision::F32 => Cells::F32(&weights.master[start..]),
            Precision::Bf16 => Cells::Bf16(&weights.shadow[start..]),
        };
        View { cells, stride }
    }
}

/// What happens to each row of a product before it is stored, in this order.
pub struct Epilogue<'a> {
    bias: Option<&'a [f32]>,
    activation: Option<Activation>,
    mask: Option<StepMask>,
    pub gate: Option<RowGate<'a>>,
}

impl Epilogue<'_> {
    pub fn masking(mask: Option<StepMask>) -> Self {
        Epilogue { bias: None, activation: None, mask, gate: None }
    }

    #[inline(always)]
    pub fn apply(&self, row: usize, node: u32, values: &mut [f32], scratch: &mut [f32]) {
        if let Some(bias) = self.bias {
            update(values, bias, |sum, bias| sum + bias);
        }
        if let Some(activation) = self.activation {
            activate(activation, values);
        }
        if let Some(mask) = self.mask {
            mask.apply(node, 0, values);
        }
        if let Some(gate) = self.gate {
            gate.output.prefetch(row + 1, 0);
            gate.apply(row, values, scratch);
        }
    }
}

/// Packs weights whose depth runs down their rows or, if they are `transposed`, along them.
fn pack_weights(
    workers: &mut Workers,
    kernel: MicroKernel,
    (weights, transposed): (View, bool),
    [inputs, columns]: [usize; 2],
    panels: &mut [f32],
) {
    let depth = kernel.cells(inputs);
    let width = kernel.panel_width;
    let shared_panels = Disjoint::new(panels);
    workers.run(
        columns,
        width,
        kernel.scratch_for_rows(weights, width),
        #[inline(always)]
        |columns, scratch| {
            // SAFETY: each task packs its own panel.
            let panel = unsafe { shared_panels.part(columns.start * depth, width * depth) };
            if !transposed {
                return kernel.pack(weights, 0..inputs, columns, width, panel);
            }
            let groups = columns.len() / 8;
            let cells = kernel.cell_rows(weights, columns, scratch);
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
}

/// One task's product.
struct Block<'a> {
    /// The workers', so the processor has its instructions.
    kernel: MicroKernel,
    rows: usize,
    columns: usize,
    depth: usize,
    left: &'a [f32],
    panels: &'a [f32],
    /// The operand and the output, and the rows of them that the next task will want.
    next: ([Layout; 2], std::ops::Range<usize>),
}

impl Block<'_> {
    #[inline(always)]
    fn block_depth(&self) -> usize {
        self.depth.div_ceil(self.depth.div_ceil(BLOCK_DEPTH))
    }

    #[inline(always)]
    fn multiply(&self, sums: &mut [f32]) {
        let &Block { kernel, rows, columns, depth, left, panels, .. } = self;
        let sums = &mut sums[..rows * columns];
        let width = kernel.panel_width;
        let tiles_a_panel = rows.div_ceil(TILE_ROWS);
        let tiles = tiles_a_panel * columns.div_ceil(width) * depth.div_ceil(BLOCK_DEPTH);
        let [mut next_left, mut next_output] =
            self.next.0.map(|layout| layout.lookahead(self.next.1.clone(), tiles));
        for first_cell in (0..depth).step_by(self.block_depth()) {
            let cells = self.block_depth().min(depth - first_cell);
            for first_column in (0..columns).step_by(width) {
                // Wide weights do not stay in the cache from one task to the next.
                let next = match first_column + width < columns {
                    true => (first_column + width) / width * depth + first_cell,
                    false => (first_cell + cells) % depth,
                };
                let mut next_panel = Layout::new(panels.as_ptr(), width)
                    .lookahead(next..next + cells, tiles_a_panel);
                for first_row in (0..rows).step_by(TILE_ROWS) {
                    let tile = Tile {
                        rows: TILE_ROWS.min(rows - first_row),
                        columns: width.min(columns - first_column),
                        depth: cells,
                        left: &left[first_row * depth + first_cell..],
                        left_steps: [depth, 1],
                        panel: &panels[first_column * depth + first_cell * width..],
                        output: sums[first_row * columns + first_column..].as_mut_ptr(),
                        output_stride: columns,
                        accumulate: first_cell > 0,
                        ahead: &[next_left.deal(), next_output.deal(), next_panel.deal()],
                    };
                    // SAFETY: the kernel is the workers', and the tile lies within `sums`.
                    unsafe { kernel.multiply(&tile) };
                }
            }
        }
    }

    /// Gives the bits of [`Block::multiply`]. `partial` is as long as `sums`.
    #[inline(always)]
    fn multiply_sparse(&self, sums: &mut [f32], partial: &mut [f32]) {
        let &Block { kernel, rows, columns, depth, left, panels, .. } = self;
        let tiles = depth.div_ceil(MARKED_DEPTH) * columns.div_ceil(kernel.strip_width);
        let [mut next_left, mut next_output] =
            self.next.0.map(|layout| layout.lookahead(self.next.1.clone(), tiles));
        let mut marks = [0; BLOCK_ROWS];
        for block_start in (0..depth).step_by(self.block_depth()) {
            let block_end = depth.min(block_start + self.block_depth());
            let target =
                &mut if block_start == 0 { &mut *sums } else { &mut *partial }[..rows * columns];
            for first_cell in (block_start..block_end).step_by(MARKED_DEPTH) {
                let cells = MARKED_DEPTH.min(block_end - first_cell);
                for (row, marks) in marks[..rows].iter_mut().enumerate() {
                    *marks = mark_along(&left[row * depth + first_cell..][..cells]);
                }
                for first_column in (0..columns).step_by(kernel.strip_width) {
                    let tile = SparseTile {
                        marks: &marks[..rows],
                        columns: kernel.strip_width.min(columns - first_column),
                        depth: cells,
                        left: &left[first_cell..],
                        left_steps: [depth, 1],
                        panels: &panels[first_column * depth + first_cell * kernel.panel_width..],
                        panel_step: kernel.panel_width * depth,
                        output: target[first_column..].as_mut_ptr(),
                        output_stride: columns,
                        earlier: if first_cell == block_start {
                            Earlier::Overwritten
                        } else {
                            Earlier::Continued
                        },
                        ahead: &[next_left.deal(), next_output.deal()],
                    };
                    // SAFETY: the kernel is the workers', and the tile lies within `target`.
                    unsafe { kernel.multiply_sparse(&tile) };
                }
            }
            if block_start > 0 {
                update(sums, partial, |sum, partial| sum + partial);
            }
        }
    }
}

/// Multiplies the live rows of `left` by the weights, or by their transpose.
pub fn multiply(
    cpu: &mut Cpu,
    nodes: &[u32],
    left: View,
    weights: (View, bool),
    epilogue: Epilogue,
    output: ViewMut,
) {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    if cpu.workers.instructions() == super::Instructions::Amx && cpu.precision == Precision::Bf16 {
        return super::amx::multiply(cpu, nodes, left, weights, epilogue, output);
    }
    let kernel = cpu.micro_kernel();
    let depth = kernel.cells(left.stride);
    let columns = output.stride;
    let panels = cpu.scratch.take(columns.next_multiple_of(kernel.panel_width) * depth);
    pack_weights(&mut cpu.workers, kernel, weights, [left.stride, columns], panels);
    let panels = &*panels;
    let is_sparse = kernel.sparse_cost(kernel.density(left, nodes.len()), columns) < 1.0;
    let left_scratch = kernel.scratch_for_rows(left, BLOCK_ROWS);
    cpu.workers.run(
        nodes.len(),
        BLOCK_ROWS,
        left_scratch + (2 * BLOCK_ROWS + 1) * columns,
        #[inline(always)]
        |rows, scratch| {
            let (widened, scratch) = scratch.split_at_mut(left_scratch);
            let (sums, scratch) = scratch.split_at_mut(BLOCK_ROWS * columns);
            let (partial, gate_row) = scratch.split_at_mut(BLOCK_ROWS * columns);
            let block = Block {
                kernel,
                rows: rows.len(),
                columns,
                depth,
                left: kernel.cell_rows(left, rows.clone(), widened),
                panels,
                next: (
                    [left.layout(), output.layout()],
                    rows.end..nodes.len().min(rows.end + BLOCK_ROWS),
                ),
            };
            // SAFETY: each row belongs to one task.
            let sums = unsafe { output.begin(rows.start, 0, &mut sums[..rows.len() * columns]) };
            if is_sparse {
                block.multiply_sparse(sums, partial);
            } else {
                block.multiply(sums);
            }
            for (row, values) in rows.zip(sums.chunks_exact_mut(columns)) {
                epilogue.apply(row, nodes[row], values, gate_row);
                // SAFETY: each row belongs to one task.
                unsafe { output.finish(row, 0, values) };
            }
        },
    );
}

pub fn gemm(cpu: &mut Cpu, op: Gemm<Cpu>) {
    let weights = cpu.weight_matrix(op.weights, op.linear.weight, op.input.stride());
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
    let weights = cpu.weight_matrix(op.weights, op.linear.weight, op.output.stride());
    let mask = op.mask.map(StepMask::new);
    let gate = op.gate.map(|gate| RowGate::new(gate, mask.map_or(1.0, |mask| mask.scale)));
    let epilogue = Epilogue { gate, ..Epilogue::masking(mask) };
    multiply(
        cpu,
        op.rows.live(),
        View::new(op.gradient),
        (weights, false),
        epilogue,
        ViewMut::new(op.output),
    );
}
