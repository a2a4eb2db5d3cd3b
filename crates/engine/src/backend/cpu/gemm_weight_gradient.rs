//! The gradient of a product's weight: a product whose depth runs down the rows of both operands.
//!
//! Slabs of rows are summed apart, to give many threads work, and then added in order. Their number
//! follows from the shape alone, and threads share a slab by columns, which affects no sum.

use std::ops::Range;

use super::Cpu;
use super::dense_tile::{TILE_ROWS, Tile};
use super::elementwise::update;
use super::lookahead::Lookahead;
use super::micro_kernel::MicroKernel;
use super::packing::DENSITY_SAMPLES;
use super::scratch::SHARED_FLOATS;
use super::sparse_tile::{Earlier, MARKED_DEPTH, SparseTile, mark_down};
use super::view::View;
use super::workers::{Disjoint, Workers};
use crate::backend::GemmWeightGradient;

/// The cells of depth that dense tiles take at a time. A panel fits in 32 KiB.
pub const DENSE_DEPTH: usize = 96;
/// The most columns of either operand that a task packs.
pub const GROUP_COLUMNS: usize = 768;
/// The width of the left panels: whole tiles, and whole 16-byte loads.
const LEFT_PANEL: usize = 8 * TILE_ROWS;
const SLAB_ROWS: usize = 2048;
pub const MOST_SLABS: usize = 16;

/// Some rows of both operands, packed, and the sums that their product goes to.
struct Block<'a> {
    /// The workers', so the processor has its instructions.
    kernel: MicroKernel,
    depth: usize,
    left: &'a [f32],
    right: &'a [f32],
    left_columns: usize,
    right_columns: usize,
    /// A row for each left column.
    sums: *mut f32,
    sums_stride: usize,
    accumulate: bool,
}

impl Block<'_> {
    /// # Safety
    /// The sums must be valid, and used by nobody else.
    #[inline(always)]
    unsafe fn multiply(&self, next: impl Fn(usize) -> [Lookahead; 2]) {
        let &Block { kernel, depth, left_columns, right_columns, .. } = self;
        let width = kernel.panel_width;
        let [mut next_left, mut next_right] =
            next(right_columns.div_ceil(width) * left_columns.div_ceil(TILE_ROWS));
        for first_column in (0..right_columns).step_by(width) {
            for first_row in (0..left_columns).step_by(TILE_ROWS) {
                let within = first_row % LEFT_PANEL;
                let tile = Tile {
                    rows: TILE_ROWS.min(left_columns - first_row),
                    columns: width.min(right_columns - first_column),
                    depth,
                    left: &self.left[(first_row - within) * depth + within..],
                    left_steps: [1, LEFT_PANEL],
                    panel: &self.right[first_column * depth..],
                    output: self.sums.wrapping_add(first_row * self.sums_stride + first_column),
                    output_stride: self.sums_stride,
                    accumulate: self.accumulate,
                    urgent: &[],
                    ahead: &[next_left.deal(), next_right.deal()],
                };
                // SAFETY: the kernel is the workers', and the caller vouches for the sums.
                unsafe { kernel.multiply(&tile) };
            }
        }
    }

    /// Skips the left operand's zeros.
    ///
    /// # Safety
    /// As [`Block::multiply`].
    #[inline(always)]
    unsafe fn multiply_sparse(&self, next: impl Fn(usize) -> [Lookahead; 2]) {
        let &Block { kernel, depth, left_columns, right_columns, .. } = self;
        let left_panels = left_columns.div_ceil(LEFT_PANEL);
        let [mut next_left, mut next_right] =
            next(right_columns.div_ceil(kernel.strip_width) * left_panels);
        let mut marks = [[0; LEFT_PANEL]; GROUP_COLUMNS / LEFT_PANEL];
        let panels = self.left.as_chunks::<LEFT_PANEL>().0.chunks(depth).take(left_panels);
        for (marks, panel) in marks.iter_mut().zip(panels) {
            *marks = mark_down(panel);
        }
        for first_column in (0..right_columns).step_by(kernel.strip_width) {
            for (marks, first_row) in marks.iter().zip((0..left_columns).step_by(LEFT_PANEL)) {
                let tile = SparseTile {
                    marks: &marks[..LEFT_PANEL.min(left_columns - first_row)],
                    columns: kernel.strip_width.min(right_columns - first_column),
                    depth,
                    left: &self.left[first_row * depth..],
                    left_steps: [1, LEFT_PANEL],
                    panels: &self.right[first_column * depth..],
                    panel_step: kernel.panel_width * depth,
                    output: self.sums.wrapping_add(first_row * self.sums_stride + first_column),
                    output_stride: self.sums_stride,
                    earlier: if self.accumulate { Earlier::Added } else { Earlier::Overwritten },
                    ahead: &[next_left.deal(), next_right.deal()],
                };
                // SAFETY: the kernel is the workers', and the caller vouches for the sums.
                unsafe { kernel.multiply_sparse(&tile) };
            }
        }
    }
}

pub fn part(index: usize, len: usize, end: usize) -> Range<usize> {
    index * len..end.min((index + 1) * len)
}

/// How the live rows are cut into slabs. A slab's sums are the weight's gradient, then the bias's.
#[derive(Clone, Copy)]
pub struct Slabs {
    pub count: usize,
    pub live_rows: usize,
    pub weight_len: usize,
    pub len: usize,
}

impl Slabs {
    pub fn rows(self, slab: usize) -> Range<usize> {
        part(slab, self.live_rows.div_ceil(self.count), self.live_rows)
    }
}

/// Writes every slab's sums, and says whether the weight's have a row for each input.
fn sum_slabs(
    workers: &mut Workers,
    kernel: MicroKernel,
    [gradient, input]: [View; 2],
    slabs: Slabs,
    partials: &mut [f32],
) -> bool {
    let Slabs { live_rows, weight_len, len: slab_len, .. } = slabs;
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    if workers.instructions() == super::Instructions::Amx
        && matches!(input.cells, super::view::Cells::Bf16(_))
    {
        super::amx::sum_slabs(workers, [gradient, input], slabs, partials);
        return false;
    }
    // Only the left operand's zeros are skipped, so the one that saves more stands there.
    let cost = |left, right: View| {
        kernel.sparse_cost(kernel.density(left, live_rows, DENSITY_SAMPLES), right.stride)
    };
    let costs = [cost(gradient, input), cost(input, gradient)];
    let is_sparse = costs[0].min(costs[1]) < 1.0;
    let is_transposed = is_sparse && costs[1] < costs[0];
    let [left, right] = if is_transposed { [input, gradient] } else { [gradient, input] };

    let threads = rayon::current_num_threads();
    let left_groups = left.stride.div_ceil(GROUP_COLUMNS);
    let wanted_groups =
        if threads == 1 { 1 } else { (4 * threads).div_ceil(slabs.count * left_groups) };
    let width = if is_sparse { kernel.strip_width } else { kernel.panel_width };
    let group_columns = width
        * right
            .stride
            .div_ceil(width)
            .div_ceil(wanted_groups.max(right.stride.div_ceil(GROUP_COLUMNS)));
    let right_groups = right.stride.div_ceil(group_columns);
    let groups = left_groups * right_groups;
    let block_depth = if is_sparse { MARKED_DEPTH } else { DENSE_DEPTH };
    let block_rows = block_depth * (1 + usize::from(kernel.paired));
    let left_len = block_depth * left.stride.next_multiple_of(LEFT_PANEL).min(GROUP_COLUMNS);

    let shared_partials = Disjoint::new(partials);
    workers.run(
        slabs.count * groups,
        1,
        left_len + block_depth * group_columns + gradient.stride,
        #[inline(always)]
        |task, scratch| {
            let slab = task.start / groups;
            let group = task.start % groups;
            let slab_range = slabs.rows(slab);
            let left_columns = part(group / right_groups, GROUP_COLUMNS, left.stride);
            let right_columns = part(group % right_groups, group_columns, right.stride);
            let corner = slab * slab_len + left_columns.start * right.stride + right_columns.start;
            let (packed_left, scratch) = scratch.split_at_mut(left_len);
            let (packed_right, gradient_row) = scratch.split_at_mut(block_depth * group_columns);
            for first_row in slab_range.clone().step_by(block_rows) {
                let rows = first_row..slab_range.end.min(first_row + block_rows);
                let accumulate = first_row > slab_range.start;
                kernel.pack(left, rows.clone(), left_columns.clone(), LEFT_PANEL, packed_left);
                kernel.pack(
                    right,
                    rows.clone(),
                    right_columns.clone(),
                    kernel.panel_width,
                    packed_right,
                );
                if group == 0 {
                    // SAFETY: only the slab's first group sums its bias.
                    let bias = unsafe {
                        shared_partials.part(slab * slab_len + weight_len, gradient.stride)
                    };
                    if !accumulate {
                        bias.fill(0.0);
                    }
                    for row in rows.clone() {
                        update(bias, gradient.row(row, gradient_row), |sum, g| sum + g);
                    }
                }
                let block = Block {
                    kernel,
                    depth: kernel.cells(rows.len()),
                    left: packed_left,
                    right: packed_right,
                    left_columns: left_columns.len(),
                    right_columns: right_columns.len(),
                    sums: shared_partials.pointer(corner),
                    sums_stride: right.stride,
                    accumulate,
                };
                let next_rows = rows.end..slab_range.end.min(rows.end + block_rows);
                let next = |tiles| {
                    [(left, &left_columns), (right, &right_columns)].map(|(matrix, columns)| {
                        matrix.layout().lookahead_of_part(next_rows.clone(), columns.clone(), tiles)
                    })
                };
                // SAFETY: these columns of the slab are this task's.
                unsafe {
                    if is_sparse { block.multiply_sparse(next) } else { block.multiply(next) }
                }
            }
        },
    );
    is_transposed
}

pub fn gemm_weight_gradient(cpu: &mut Cpu, op: GemmWeightGradient<Cpu>) {
    let weight = &mut op.gradients[op.linear.weight..][..op.gradient.stride() * op.input.stride()];
    let operands = [op.gradient, op.input].map(View::new);
    let bias = weight_gradient(cpu, op.rows.live().len(), operands, weight);
    op.gradients[op.linear.bias..][..bias.len()].copy_from_slice(bias);
}

/// Overwrites `target` with the weight's gradient over the first rows, and gives the bias's.
pub fn weight_gradient<'a>(
    cpu: &'a mut Cpu,
    live_rows: usize,
    [gradient, input]: [View; 2],
    target: &mut [f32],
) -> &'a [f32] {
    let kernel = cpu.micro_kernel();
    let weight_len = gradient.stride * input.stride;
    let slab_len = weight_len + gradient.stride;
    let count = (live_rows / SLAB_ROWS).min(MOST_SLABS).min(SHARED_FLOATS / slab_len).max(1);
    let slabs = Slabs { count, live_rows, weight_len, len: slab_len };
    let partials = cpu.scratch.take(count * slab_len);
    let is_transposed = sum_slabs(&mut cpu.workers, kernel, [gradient, input], slabs, partials);

    let (totals, later) = partials.split_at_mut(slab_len);
    let shared_totals = Disjoint::new(totals);
    cpu.workers.run(
        slab_len,
        8 << 10,
        0,
        #[inline(always)]
        |range, _| {
            // SAFETY: each element belongs to one task.
            let total = unsafe { shared_totals.part(range.start, range.len()) };
            for slab in later.chunks(slab_len) {
                update(total, &slab[range.start..], |total, partial| total + partial);
            }
        },
    );
    let (weight, bias) = totals.split_at(weight_len);
    if !is_transposed {
        target.copy_from_slice(weight);
        return bias;
    }
    // Eight inputs at a time, so that both sides move whole runs of a cache line.
    for (run, sums) in weight.chunks_exact(8 * gradient.stride).enumerate() {
        for (output, row) in target.chunks_exact_mut(input.stride).enumerate() {
            for (lane, total) in row[8 * run..][..8].iter_mut().enumerate() {
                *total = sums[lane * gradient.stride + output];
            }
        }
    }
    bias
}
