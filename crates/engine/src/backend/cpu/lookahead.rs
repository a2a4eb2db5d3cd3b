//! Asks for rows before they are needed, a few cache lines at a time. A core has only a dozen
//! misses in flight, so a burst of requests would stall the arithmetic that should hide them.

use std::ops::Range;

use super::buffer::CACHE_LINE;
use super::instructions::prefetch;

/// Consecutive cache lines, which need not be valid.
#[derive(Clone, Copy)]
pub struct Lines {
    pub first: *const u8,
    pub count: usize,
}

/// Where a matrix lies in memory.
#[derive(Clone, Copy)]
pub struct Layout {
    pub start: *const u8,
    pub stride: usize,
    pub value_bytes: usize,
}

impl Layout {
    #[inline(always)]
    pub fn new<T>(start: *const T, stride: usize) -> Self {
        Layout { start: start.cast(), stride, value_bytes: size_of::<T>() }
    }

    #[inline(always)]
    pub fn lines(self, row: usize, first_column: usize, len: usize) -> Lines {
        let first = self.start.wrapping_add((row * self.stride + first_column) * self.value_bytes);
        let bytes = first.addr() % CACHE_LINE + len * self.value_bytes;
        Lines { first, count: bytes.div_ceil(CACHE_LINE) }
    }

    /// Asks for part of a row at once.
    #[inline(always)]
    pub fn prefetch(self, row: usize, first_column: usize, len: usize) {
        self.lines(row, first_column, len).prefetch();
    }

    /// How many rows before its turn to ask for one. Short rows pass sooner than memory answers.
    #[inline(always)]
    pub fn rows_ahead(self) -> usize {
        const BYTES_AHEAD: usize = 2048;
        BYTES_AHEAD.div_ceil(self.stride.max(1) * self.value_bytes)
    }

    /// Deals these rows out over this many turns.
    #[inline(always)]
    pub fn lookahead(self, rows: Range<usize>, turns: usize) -> Lookahead {
        self.lookahead_of_part(rows, 0..self.stride, turns)
    }

    #[inline(always)]
    pub fn lookahead_of_part(
        self,
        rows: Range<usize>,
        columns: Range<usize>,
        turns: usize,
    ) -> Lookahead {
        let (runs, len) = match columns.len() == self.stride {
            true => (rows.len().min(1), rows.len() * self.stride),
            false => (rows.len(), columns.len()),
        };
        let run = self.lines(rows.start, columns.start, len);
        let lines_a_turn = run.count.div_ceil((turns / runs.max(1)).max(1));
        Lookahead { run, runs, run_step: self.stride * self.value_bytes, dealt: 0, lines_a_turn }
    }
}

impl Lines {
    pub const NONE: Lines = Lines { first: std::ptr::null(), count: 0 };

    #[inline(always)]
    pub fn prefetch(self) {
        (0..self.count).for_each(|line| prefetch(self.first.wrapping_add(CACHE_LINE * line)));
    }
}

pub struct Lookahead {
    run: Lines,
    /// Those that are left, `run` included.
    runs: usize,
    run_step: usize,
    dealt: usize,
    lines_a_turn: usize,
}

impl Lookahead {
    /// The next turn's lines; none once all are dealt.
    #[inline(always)]
    pub fn deal(&mut self) -> Lines {
        let first = self.run.first.wrapping_add(CACHE_LINE * self.dealt);
        if self.runs == 0 {
            return Lines { first, count: 0 };
        }
        let count = self.lines_a_turn.min(self.run.count - self.dealt);
        self.dealt += count;
        if self.dealt == self.run.count {
            self.run.first = self.run.first.wrapping_add(self.run_step);
            (self.runs, self.dealt) = (self.runs - 1, 0);
        }
        Lines { first, count }
    }
}
