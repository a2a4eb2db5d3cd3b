//! Aggregation fused with the product that follows it.
//!
//! Apart, the one waits for memory and the other leaves memory idle. Here a thread multiplies a
//! block of rows while its tiles ask for the sources of its next block, which it sums between them.

use std::iter::Peekable;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Cpu;
use super::aggregate::Aggregator;
use super::gemm::{BLOCK_ROWS, BetweenTiles, BlockRows, Epilogue, Product};
use super::instructions::prefetch_far;
use super::lookahead::Lines;
use super::view::ViewMut;
use crate::backend::{Aggregate, AggregateGemm};

/// The sources that one tile asks for.
const MOST_SOURCES: usize = 64;
/// Shorter sources were measured to come as soon when the sums ask for them themselves.
const FEWEST_LINES: usize = 16;
/// The rows by which a block's density is judged.
const DENSITY_SAMPLES: usize = 2;

/// The block that a thread will multiply next.
struct Upcoming<'a, Sources: Iterator> {
    aggregator: &'a Aggregator<'a>,
    scratch: &'a mut [f32],
    /// Those that are not made yet. No other task uses them.
    rows: Range<usize>,
    /// The rows before this one have had all their sources asked for, a whole tile ago.
    arrived: usize,
    /// Each source that is still to be asked for, after the row that reads it.
    sources: Peekable<Sources>,
    source_count: usize,
    asked: [Lines; MOST_SOURCES],
}

impl<Sources: Iterator> Upcoming<'_, Sources> {
    fn make_rows_before(&mut self, end: usize) {
        if self.rows.start < end {
            // SAFETY: the rows are this task's.
            unsafe { self.aggregator.make_rows(self.rows.start..end, self.scratch) };
            self.rows.start = end;
        }
    }
}

impl<Sources: Iterator<Item = (usize, usize)>> BetweenTiles for Upcoming<'_, Sources> {
    fn turn(&mut self, steps: usize, tiles: usize) -> &[Lines] {
        self.make_rows_before(self.arrived);
        self.arrived = self.sources.peek().map_or(self.rows.end, |&(row, _)| row);
        let row_lines = |row: usize| self.aggregator.source_lines(row);
        let share = self.source_count.div_ceil(tiles).min(steps / row_lines(0).count);
        let mut count = 0;
        for (_, source) in self.sources.by_ref().take(share.min(MOST_SOURCES)) {
            self.asked[count] = row_lines(source);
            // A request waits for its page's address, and only requests that stand together wait together.
            prefetch_far(self.asked[count].first);
            count += 1;
        }
        &self.asked[..count]
    }
}

pub fn aggregate_gemm(cpu: &mut Cpu, op: AggregateGemm<Cpu>) {
    let nodes = op.rows.live();
    let weight = cpu.weight_matrix(op.epilogue.weights, op.weight, op.aggregates.stride());
    let exact = Aggregate::exact(op.graph, op.rows, op.source, op.own_row, op.aggregates);
    let aggregator =
        &Aggregator::new(cpu, Aggregate { neighbors: op.neighbors, mask: op.mask, ..exact });
    let aggregates = &aggregator.output;
    // SAFETY: it has no rows.
    let shape = unsafe { aggregates.view(0..0) };
    let epilogue = Epilogue::forward(op.epilogue, op.output.stride());
    let (product, workers) =
        Product::new(cpu, nodes, shape, (weight, true), epilogue, ViewMut::new(op.output));

    // A thread must know its next block, so the threads take their blocks themselves.
    let taken = AtomicUsize::new(0);
    let take_block = || {
        let start = taken.fetch_add(BLOCK_ROWS, Ordering::Relaxed).min(nodes.len());
        start..nodes.len().min(start + BLOCK_ROWS)
    };
    let asks_ahead =
        aggregator.waits_for_memory() && aggregator.source_lines(0).count >= FEWEST_LINES;
    workers.run(
        rayon::current_num_threads().min(nodes.len().div_ceil(BLOCK_ROWS)),
        1,
        aggregator.scratch_len() + product.scratch_len(),
        #[inline(always)]
        |_, scratch| {
            let (of_product, of_sums) = scratch.split_at_mut(product.scratch_len());
            let mut rows = take_block();
            // SAFETY: each block is taken once.
            unsafe { aggregator.make_rows(rows.clone(), of_sums) };
            while !rows.is_empty() {
                let next = take_block();
                let sources_of = |row| aggregator.sources_of(row).map(move |source| (row, source));
                let mut upcoming = Upcoming {
                    aggregator,
                    scratch: of_sums,
                    rows: next.clone(),
                    arrived: next.start,
                    sources: next.clone().flat_map(sources_of).peekable(),
                    source_count: next.clone().map(|row| sources_of(row).size_hint().0).sum(),
                    asked: [Lines::NONE; MOST_SOURCES],
                };
                // SAFETY: these rows are made, and only the next block's are written meanwhile.
                let left = unsafe { aggregates.view(rows.clone()) };
                let block = BlockRows {
                    left,
                    skips_zeros: product.skips_zeros(left, rows.len(), DENSITY_SAMPLES),
                    rows,
                    next: (aggregates.layout(), next.clone()),
                    between: asks_ahead.then_some(&mut upcoming),
                };
                // SAFETY: each block is taken once.
                unsafe { product.multiply(block, of_product) };
                upcoming.make_rows_before(next.end);
                rows = next;
            }
        },
    );
}
