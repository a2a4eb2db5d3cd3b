//! The product of sparse rows with a weight, and the weight's gradient.

use std::ops::Range;

use super::Cpu;
use super::buffer::CACHE_LINE;
use super::edge_sums::CHUNK_EDGES;
use super::elementwise::update;
use super::epilogue::RowEpilogue;
use super::instructions::prefetch;
use super::lookahead::Layout;
use super::view::{View, ViewMut};
use super::workers::{Disjoint, TASK_ROWS};
use crate::backend::{ColumnList, SparseMatrix, SparseProduct, SparseWeightGradient};

const LINE_LANES: usize = CACHE_LINE / size_of::<f32>();
/// How many entries before its turn an entry's row is asked for.
const AHEAD: usize = 6;
/// The rows of a smaller weight are in the caches, and asking for them only costs time.
const CACHED_BYTES: usize = 1 << 20;

/// Some of a row's entries, without those that dropout has made 0.
struct Kept {
    columns: [u32; CHUNK_EDGES + AHEAD],
    values: [f32; CHUNK_EDGES + AHEAD],
    len: usize,
}

impl Kept {
    #[inline(always)]
    fn new() -> Self {
        Kept { columns: [0; CHUNK_EDGES + AHEAD], values: [0.0; CHUNK_EDGES + AHEAD], len: 0 }
    }

    /// Takes up to [`CHUNK_EDGES`] entries of a matrix. It has no branch on a value, since no
    /// processor could predict a mask. The columns that come next follow the kept ones.
    #[inline(always)]
    fn take(&mut self, matrix: &SparseMatrix<Cpu>, entries: Range<usize>, live_entries: usize) {
        let mut len = 0;
        for (&column, &value) in
            matrix.columns[entries.clone()].iter().zip(&matrix.values[entries.clone()])
        {
            self.columns[len] = column;
            self.values[len] = value;
            len += usize::from(value != 0.0);
        }
        for (next, entry) in self.columns[len..len + AHEAD].iter_mut().zip(entries.end..) {
            *next = matrix.columns[entry.min(live_entries - 1)];
        }
        self.len = len;
    }

    /// Each entry's column and value, and the column of the one [`AHEAD`] of it.
    #[inline(always)]
    fn entries(&self) -> impl Iterator<Item = ((&u32, &f32), &u32)> {
        self.columns[..self.len].iter().zip(&self.values).zip(&self.columns[AHEAD..])
    }
}

/// A row's entries, [`CHUNK_EDGES`] at a time.
#[inline(always)]
fn chunks_of(matrix: &SparseMatrix<Cpu>, row: usize) -> impl Iterator<Item = Range<usize>> {
    let end = matrix.offsets[row + 1] as usize;
    let starts = (matrix.offsets[row] as usize..end).step_by(CHUNK_EDGES);
    starts.map(move |start| start..end.min(start + CHUNK_EDGES))
}

/// Adds `Σ value · weight[column]` to as many whole slices of `sum` as it has, each held in
/// registers meanwhile, and gives the rest of it.
#[inline(always)]
fn add_slices<'a, const LANES: usize>(
    kept: &Kept,
    weight: &[f32],
    stride: usize,
    sum: &'a mut [f32],
) -> &'a mut [f32] {
    let is_far = size_of_val(weight) > CACHED_BYTES;
    let first_lane = stride - sum.len();
    let (slices, rest) = sum.as_chunks_mut::<LANES>();
    for (index, slice) in slices.iter_mut().enumerate() {
        let weight = &weight[first_lane + index * LANES..];
        let mut lanes = [0.0; LANES];
        for ((&column, value), &later) in kept.entries() {
            if is_far {
                let later = weight.as_ptr().wrapping_add(later as usize * stride);
                (0..LANES).step_by(LINE_LANES).for_each(|lane| prefetch(later.wrapping_add(lane)));
            }
            let row = &weight[column as usize * stride..][..LANES];
            for lane in 0..LANES {
                lanes[lane] += value * row[lane];
            }
        }
        update(slice, &lanes, |sum, lane| sum + lane);
    }
    rest
}

pub fn sparse_product(cpu: &mut Cpu, op: SparseProduct<Cpu>) {
    let nodes = op.rows.live();
    let output = ViewMut::new(op.output);
    let stride = output.stride;
    let weight = &op.weight[..op.input.width * stride];
    let live_entries = op.input.offsets[nodes.len()] as usize;
    let epilogue = op.epilogue.map(|epilogue| RowEpilogue::new(epilogue, stride));
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        stride,
        #[inline(always)]
        |rows, scratch| {
            let kept = &mut Kept::new();
            for row in rows {
                output.prefetch(row + 2);
                // SAFETY: each row belongs to one task.
                let sum = unsafe { output.begin(row, 0, scratch) };
                sum.fill(0.0);
                for entries in chunks_of(op.input, row) {
                    kept.take(op.input, entries, live_entries);
                    let rest = add_slices::<64>(kept, weight, stride, sum);
                    let rest = add_slices::<32>(kept, weight, stride, rest);
                    add_slices::<8>(kept, weight, stride, rest);
                }
                if let Some(epilogue) = &epilogue {
                    epilogue.apply(nodes[row], sum);
                }
                // SAFETY: as above.
                unsafe { output.finish(row, 0, sum) };
            }
        },
    );
}

/// For as many whole slices as the end of a row's `gradient` has, adds `value · slice` to the sums
/// of each entry's column, and gives the rest of it. `sums` starts at `first_column`.
#[inline(always)]
fn spread_slices<'a, const LANES: usize>(
    (columns, values): (&[u32], &[f32]),
    first_column: usize,
    gradient: &'a [f32],
    stride: usize,
    sums: &mut [f32],
) -> &'a [f32] {
    let first_lane = stride - gradient.len();
    let own_columns = sums.len() / stride;
    let (slices, rest) = gradient.as_chunks::<LANES>();
    for (index, &slice) in slices.iter().enumerate() {
        let sums = &mut sums[first_lane + index * LANES..];
        for (&column, &value) in columns.iter().zip(values) {
            let own = (column as usize).wrapping_sub(first_column);
            if own < own_columns {
                let sum = &mut sums[own * stride..][..LANES];
                for lane in 0..LANES {
                    sum[lane] += value * slice[lane];
                }
            }
        }
    }
    rest
}

impl ColumnList<Cpu> {
    /// Lists the columns as they first come with a value that is not 0. A column's old place counts
    /// only if the list has it there, so the places need no clearing.
    fn fill(&mut self, input: &SparseMatrix<Cpu>, live_entries: usize) {
        let columns = &mut *self.columns;
        let places = &mut *self.places;
        let mut count = 0;
        let kept = &mut Kept::new();
        for start in (0..live_entries).step_by(CHUNK_EDGES) {
            kept.take(input, start..live_entries.min(start + CHUNK_EDGES), live_entries);
            for ((&column, _), &later) in kept.entries() {
                prefetch(&places[later as usize]);
                let place = &mut places[column as usize];
                if columns[..count].get(*place as usize) != Some(&column) {
                    columns[count] = column;
                    *place = count as u32;
                    count += 1;
                }
            }
        }
        self.count[0] = count as u32;
    }
}

/// Each thread reads every entry, and adds its own lanes of the gradient. A few columns have most
/// of the entries, so a share of the list would be an uneven share of the work.
fn listed_weight_gradient(
    cpu: &mut Cpu,
    (input, rows): (&SparseMatrix<Cpu>, usize),
    gradient: View,
    list: &ColumnList<Cpu>,
    output: &mut [f32],
) {
    let stride = gradient.stride;
    let places = &*list.places;
    let live_entries = input.offsets[rows] as usize;
    let output = Disjoint::new(output);
    cpu.workers.run(
        stride,
        stride.div_ceil(rayon::current_num_threads()).next_multiple_of(LINE_LANES),
        stride,
        #[inline(always)]
        |lanes, scratch| {
            let layout = Layout::new(output.pointer(0), stride);
            let kept = &mut Kept::new();
            let mut begun = 0;
            for row in 0..rows {
                let gradient = gradient.part(row, lanes.start, &mut scratch[..lanes.len()]);
                for entries in chunks_of(input, row) {
                    kept.take(input, entries, live_entries);
                    for ((&column, &value), &later) in kept.entries() {
                        layout.prefetch(places[later as usize] as usize, lanes.start, lanes.len());
                        let place = places[column as usize] as usize;
                        // SAFETY: each lane belongs to one task.
                        let sums =
                            unsafe { output.part(place * stride + lanes.start, lanes.len()) };
                        // The places ascend as the columns first come.
                        if place == begun {
                            begun += 1;
                            update(sums, gradient, |_, lane| value * lane);
                        } else {
                            update(sums, gradient, |sum, lane| sum + value * lane);
                        }
                    }
                }
            }
        },
    );
}

/// Each sum goes by rows. Without a list, each thread reads every entry, and adds those of its own columns.
pub fn sparse_weight_gradient(cpu: &mut Cpu, op: SparseWeightGradient<Cpu>) {
    let rows = op.rows.live().len();
    let gradient = View::new(op.gradient);
    if let Some(list) = op.listed {
        list.fill(op.input, op.input.offsets[rows] as usize);
        return listed_weight_gradient(cpu, (op.input, rows), gradient, list, op.output);
    }
    let stride = gradient.stride;
    let output = Disjoint::new(op.output);
    cpu.workers.run(
        op.input.width,
        op.input.width.div_ceil(rayon::current_num_threads()),
        stride,
        #[inline(always)]
        |own_columns, scratch| {
            // SAFETY: each column's sums belong to one task.
            let sums =
                unsafe { output.part(own_columns.start * stride, own_columns.len() * stride) };
            sums.fill(0.0);
            for row in 0..rows {
                let gradient = gradient.row(row, scratch);
                let entries = op.input.of_row(row);
                let rest = spread_slices::<64>(entries, own_columns.start, gradient, stride, sums);
                let rest = spread_slices::<32>(entries, own_columns.start, rest, stride, sums);
                spread_slices::<8>(entries, own_columns.start, rest, stride, sums);
            }
        },
    );
}
