//! Launches `kernels/sort_entries.cu`, once for each digit of a column.

use super::Cuda;
use super::kernels::{
    DIGIT_BITS, DIGITS, EntriesIn, EntriesOut, SORT_ENTRIES_COUNT, SORT_ENTRIES_MOVE,
    SORT_SPLIT_ENTRIES, SortEntriesArgs, TILE,
};
use super::launch::Work;
use super::prefix::{ARRIVALS_BYTES, arrivals};
use crate::backend::{Rows, SparseMatrix};

/// Two blocks for each of an H100's 132 multiprocessors. One block scans all the splits' counts.
const MOST_SPLITS: usize = 264;

/// The passes write to these in turn.
const SCRATCH_NAMES: [[&str; 3]; 2] = [
    ["even pass columns", "even pass rows", "even pass origins"],
    ["odd pass columns", "odd pass rows", "odd pass origins"],
];

fn splits(entries: usize) -> usize {
    entries.div_ceil(SORT_SPLIT_ENTRIES as usize).clamp(1, MOST_SPLITS)
}

fn passes(width: usize) -> usize {
    width.next_power_of_two().ilog2().div_ceil(DIGIT_BITS).max(1) as usize
}

pub fn sort_bytes(entries: usize, width: usize) -> usize {
    let copies = passes(width).min(SCRATCH_NAMES.len());
    let counts = (splits(entries) + 1) * DIGITS as usize;
    (copies * 3 * entries + counts) * size_of::<u32>() + ARRIVALS_BYTES
}

/// The live rows' entries by column, and within a column in the matrix's order. They are scratch.
/// If they are `sorted_before`, that scratch still has them, and nothing is launched.
pub fn sort_entries(
    cuda: &mut Cuda,
    rows: Rows<Cuda>,
    matrix: &SparseMatrix<Cuda>,
    sorted_before: bool,
) -> EntriesIn {
    let entries = matrix.bounds.entries;
    assert!(entries < (u32::MAX - TILE * MOST_SPLITS as u32) as usize);
    let splits = splits(entries);
    let input = matrix.input(rows.capacity);
    let mut sorted = EntriesIn { columns: input.entries.columns, ..Default::default() };
    for pass in 0..passes(matrix.width) {
        let names = SCRATCH_NAMES[pass % SCRATCH_NAMES.len()];
        let to = EntriesOut {
            columns: cuda.scratch(names[0], entries),
            rows: cuda.scratch(names[1], entries),
            origins: cuda.scratch(names[2], entries),
        };
        let arguments = SortEntriesArgs {
            rows: rows.into(),
            row_offsets: input.entries.offsets,
            from: sorted,
            to,
            shift: pass as u32 * DIGIT_BITS,
            splits: splits as u32,
            counts: cuda.scratch("digit counts", splits * DIGITS as usize),
            digit_starts: cuda.scratch("digit starts", DIGITS as usize),
            arrivals: arrivals(cuda),
        };
        if !sorted_before {
            cuda.launch(SORT_ENTRIES_COUNT, Work::Blocks(splits), arguments);
            cuda.launch(SORT_ENTRIES_MOVE, Work::Blocks(splits), arguments);
        }
        sorted = EntriesIn {
            columns: to.columns.into(),
            rows: to.rows.into(),
            origins: to.origins.into(),
        };
    }
    sorted
}
