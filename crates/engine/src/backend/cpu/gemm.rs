//! The products of rows with a weight, and with its transpose.
//!
//! The weight is packed into panels; the rows are read in place where they can be. Every sum runs
//! over fixed blocks of the depth, in order, so neither the threads nor skipping zeros changes a bit.

use std::ops::Range;

use super::Cpu;
use super::dense_tile::{TILE_ROWS, Tile};
use super::dropout::StepMask;
use super::elementwise::{RowGate, activate, update};
use super::lookahead::{Layout, Lines};
use super::micro_kernel::MicroKernel;
use super::packing::DENSITY_SAMPLES;
use super::sparse_tile::{Earlier, MARKED_DEPTH, SparseTile, mark_along};
use super::view::{Cells, View, ViewMut};
use super::workers::{Disjoint, Workers};
use crate::backend::{self, Activation, Gemm, GemmInputGradient, Precision, Weights};

/// Two tasks' rows and two panels, each `BLOCK_DEPTH` cells deep, fit a 512 KiB second-level cache.
pub const BLOCK_ROWS: usize = 8 * TILE_ROWS;
const BLOCK_DEPTH: usize = 512;

impl Cpu {
    pub(super) fn micro_kernel(&self) -> MicroKernel {
        MicroKernel::new(self.workers.instructions(), self.precision == Precision::Bf16)
    }

    pub(super) fn uses_tile_unit(&self) -> bool {
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        if self.workers.instructions() == super::Instructions::Amx {
            return self.precision == Precision::Bf16;
        }
        false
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

impl<'a> Epilogue<'a> {
    pub fn forward(of: backend::Epilogue<'a, Cpu>, stride: usize) -> Self {
        let bias = Some(&of.weights.master[of.bias..][..stride]);
        Epilogue { bias, activation: of.activation, mask: of.mask.map(StepMask::new), gate: None }
    }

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

/// Work that goes on between a block's tiles.
pub trait BetweenTiles {
    /// Does some of it, and gives memory for the next tile to ask for. That tile has this many
    /// steps, and is one of this many in the block.
    fn turn(&mut self, steps: usize, tiles: usize) -> &[Lines];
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
    next: ([Layout; 2], Range<usize>),
}

impl Block<'_> {
    #[inline(always)]
    fn block_depth(&self) -> usize {
        self.depth.div_ceil(self.depth.div_ceil(BLOCK_DEPTH))
    }

    #[inline(always)]
    fn multiply(&self, sums: &mut [f32], mut between: Option<&mut dyn BetweenTiles>) {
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
                        urgent: between.as_mut().map_or(&[], |work| work.turn(cells, tiles)),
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

/// A packed weight, and where its products go.
pub struct Product<'a> {
    kernel: MicroKernel,
    depth: usize,
    panels: &'a [f32],
    /// The scratch for a block's rows, if they need widening.
    widened_len: usize,
    nodes: &'a [u32],
    epilogue: Epilogue<'a>,
    output: ViewMut<'a>,
}

impl<'a> Product<'a> {
    /// For rows that lie as `left` does. It takes the back end's scratch, and gives back its workers.
    pub fn new(
        cpu: &'a mut Cpu,
        nodes: &'a [u32],
        left: View,
        weights: (View, bool),
        epilogue: Epilogue<'a>,
        output: ViewMut<'a>,
    ) -> (Self, &'a mut Workers) {
        let kernel = cpu.micro_kernel();
        let depth = kernel.cells(left.stride);
        let panels = cpu.scratch.take(output.stride.next_multiple_of(kernel.panel_width) * depth);
        pack_weights(&mut cpu.workers, kernel, weights, [left.stride, output.stride], panels);
        let widened_len = kernel.scratch_for_rows(left, BLOCK_ROWS);
        (Product { kernel, depth, panels, widened_len, nodes, epilogue, output }, &mut cpu.workers)
    }

    pub fn scratch_len(&self) -> usize {
        self.widened_len + (2 * BLOCK_ROWS + 1) * self.output.stride
    }

    /// Whether it pays to skip the zeros of rows like the first ones of `left`.
    #[inline(always)]
    pub fn skips_zeros(&self, left: View, rows: usize, samples: usize) -> bool {
        self.kernel.sparse_cost(self.kernel.density(left, rows, samples), self.output.stride) < 1.0
    }

    /// # Safety
    /// No other task may use these rows of the output.
    #[inline(always)]
    pub unsafe fn multiply(&self, rows: BlockRows, scratch: &mut [f32]) {
        let BlockRows { rows, left, skips_zeros, next, between } = rows;
        let Product { kernel, depth, panels, ref output, .. } = *self;
        let columns = output.stride;
        let (widened, scratch) = scratch.split_at_mut(self.widened_len);
        let (sums, scratch) = scratch.split_at_mut(BLOCK_ROWS * columns);
        let (partial, gate_row) = scratch.split_at_mut(BLOCK_ROWS * columns);
        let block = Block {
            kernel,
            rows: rows.len(),
            columns,
            depth,
            left: kernel.cell_rows(left, 0..rows.len(), widened),
            panels,
            next: ([next.0, output.layout()], next.1),
        };
        // SAFETY: the caller owns the rows.
        let sums = unsafe { output.begin(rows.start, 0, &mut sums[..rows.len() * columns]) };
        if skips_zeros {
            block.multiply_sparse(sums, partial);
        } else {
            block.multiply(sums, between);
        }
        for (row, values) in rows.zip(sums.chunks_exact_mut(columns)) {
            self.epilogue.apply(row, self.nodes[row], values, gate_row);
            // SAFETY: as above.
            unsafe { output.finish(row, 0, values) };
        }
    }
}

/// Up to [`BLOCK_ROWS`] rows of a product.
pub struct BlockRows<'a> {
    pub rows: Range<usize>,
    /// It starts with the first of them.
    pub left: View<'a>,
    pub skips_zeros: bool,
    /// The whole left operand, and the rows that this thread will want next.
    pub next: (Layout, Range<usize>),
    /// It gets no turn if zeros are skipped.
    pub between: Option<&'a mut dyn BetweenTiles>,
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
    if cpu.uses_tile_unit() {
        return super::amx::multiply(cpu, nodes, left, weights, epilogue, output);
    }
    let (product, workers) = Product::new(cpu, nodes, left, weights, epilogue, output);
    let skips_zeros = product.skips_zeros(left, nodes.len(), DENSITY_SAMPLES);
    workers.run(
        nodes.len(),
        BLOCK_ROWS,
        product.scratch_len(),
        #[inline(always)]
        |rows, scratch| {
            let next = (left.layout(), rows.end..nodes.len().min(rows.end + BLOCK_ROWS));
            let left = left.after(rows.start);
            let block = BlockRows { rows, left, skips_zeros, next, between: None };
            // SAFETY: each row belongs to one task.
            unsafe { product.multiply(block, scratch) };
        },
    );
}

pub fn gemm(cpu: &mut Cpu, op: Gemm<Cpu>) {
    let Gemm { weights, linear, activation, mask, .. } = op;
    let weight = cpu.weight_matrix(weights, linear.weight, op.input.stride());
    let epilogue = backend::Epilogue { weights, bias: linear.bias, activation, mask };
    multiply(
        cpu,
        op.rows.live(),
        View::new(op.input),
        (weight, true),
        Epilogue::forward(epilogue, op.output.stride()),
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
