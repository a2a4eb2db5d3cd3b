//! Aggregation's sums for dense blocks, a slice of the columns at a time.
//!
//! A layer sampler's block uses each source dozens of times, and its sources are larger than the
//! cache. One slice of all of them fits. Every sum has the bits that a pass over whole rows gives.

use super::Cpu;
use super::edge_sums::{CHUNK_EDGES, Gather};
use super::elementwise::map;
use super::instructions::prefetch;
use super::scratch::SHARED_FLOATS;
use super::view::{CellsMut, ViewMut};
use super::workers::{Disjoint, TASK_ROWS};
use crate::backend::Edges;

const SLICE: usize = 64;
/// Narrower rows stay in the cache as they are.
pub const NARROWEST: usize = 256;
/// Packing a source, or writing a row slice by slice, costs about as much as this many edges.
const FEWEST_USES: usize = 6;
const AHEAD: usize = 12;

/// The live part of a block.
pub struct Live<'a> {
    pub edges: &'a Edges<Cpu>,
    pub rows: usize,
    pub columns: usize,
}

/// Writes each row's unscaled sum to the last `width` columns of `output`, if that is the faster
/// way and the output can hold it unrounded. Says whether it did.
pub fn sum_by_slices(
    cpu: &mut Cpu,
    gather: Gather,
    live: Live,
    width: usize,
    output: &ViewMut,
) -> bool {
    let Live { edges, rows, columns } = live;
    let all_edges = &edges.columns[..edges.offsets[rows] as usize];
    let pays = width >= NARROWEST
        && edges.weights.is_none()
        && all_edges.len() >= FEWEST_USES * columns.max(rows);
    if !pays || columns * SLICE > SHARED_FLOATS || !matches!(output.cells, CellsMut::F32(_)) {
        return false;
    }
    let packed = cpu.scratch.take(columns * SLICE).as_chunks_mut::<SLICE>().0;
    for first in (0..width).step_by(SLICE) {
        let (len, shared) = (SLICE.min(width - first), Disjoint::new(packed));
        cpu.workers.run(
            columns,
            16 * TASK_ROWS,
            0,
            #[inline(always)]
            |range, _| {
                // SAFETY: each source belongs to one task.
                let slices = unsafe { shared.part(range.start, range.len()) };
                for (column, slice) in range.zip(slices) {
                    let [row, later] = [column, (column + AHEAD).min(columns - 1)]
                        .map(|column| gather.source_row(column as u32));
                    gather.source.layout().prefetch(later, gather.first_column + first, len);
                    gather.source.load(row, gather.first_column + first, &mut slice[..len]);
                    slice[len..].fill(0.0);
                    map(slice, |value| value * gather.scales[column]);
                }
            },
        );
        let packed = &*packed;
        cpu.workers.run(
            rows,
            TASK_ROWS,
            0,
            #[inline(always)]
            |range, _| {
                for row in range {
                    let (mut sum, end) = ([0.0; SLICE], edges.offsets[row + 1] as usize);
                    for start in (edges.offsets[row] as usize..end).step_by(CHUNK_EDGES) {
                        let partial =
                            sum_chunk(packed, &all_edges[start..], CHUNK_EDGES.min(end - start));
                        (0..SLICE).for_each(|lane| sum[lane] += partial[lane]);
                    }
                    // SAFETY: each row belongs to one task.
                    unsafe { output.store(row, output.stride - width + first, &sum[..len]) };
                }
            },
        );
    }
    true
}

/// The sum over the first `len` of these edges; the rest are only asked for.
#[inline(always)]
fn sum_chunk(packed: &[[f32; SLICE]], edges: &[u32], len: usize) -> [f32; SLICE] {
    let term = |edge: usize| {
        if let Some(&later) = edges.get(edge + AHEAD) {
            let slice = packed.as_ptr().wrapping_add(later as usize).cast::<f32>();
            (0..SLICE).step_by(16).for_each(|lane| prefetch(slice.wrapping_add(lane)));
        }
        &packed[edges[edge] as usize]
    };
    let mut sum = [0.0; SLICE];
    for quad in 0..len / 4 {
        let (a, b, c, d) =
            (term(4 * quad), term(4 * quad + 1), term(4 * quad + 2), term(4 * quad + 3));
        for lane in 0..SLICE {
            sum[lane] += (a[lane] + b[lane]) + (c[lane] + d[lane]);
        }
    }
    for edge in len / 4 * 4..len {
        let values = term(edge);
        for lane in 0..SLICE {
            sum[lane] += values[lane];
        }
    }
    sum
}
