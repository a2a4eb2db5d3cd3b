//! The benchmarks of attention's operations.

use serde_json::json;

use super::cases::{Maker, ROW_BYTES, count_distinct};
use super::{Benchmark, Layer};
use crate::backend::Heads;
use crate::check::{self, EpilogueShape, Route};

impl Layer {
    /// Unless they are given: four heads, or as many of them as share the width equally.
    fn heads(&self) -> Heads {
        let count = self.given.map_or(1 << self.width.trailing_zeros().min(2), |given| given.heads);
        Heads { count, width: self.width / count, has_residual: false, is_averaged: false }
    }
}

impl Maker {
    pub fn attention_scores(&mut self) -> Benchmark {
        let Layer { sources, width, .. } = self.layer;
        let heads = self.layer.heads();
        let shape =
            check::attention_scores::Shape { rows: self.sources(), heads, has_baseline: false };
        let case = check::attention_scores::Case::new(shape, &mut self.random);
        let bytes = self.matrix_bytes(sources, heads.products_width())
            + self.matrix_bytes(sources, heads.scored_width());
        Benchmark::warm(case, json!({"rows": sources, "width": width, "heads": heads.count}), bytes)
    }

    pub fn attention(&mut self, is_backward: bool) -> Benchmark {
        let Layer { rows, sources, width, .. } = self.layer;
        let heads = self.layer.heads();
        let shape = check::attention::Shape {
            neighborhood: self.neighborhood(Route::Rows),
            heads,
            largest_score: 2.0,
            is_corrected: false,
            is_backward,
            epilogue: EpilogueShape::BIAS,
        };
        let case = check::attention::Case::new(shape, &mut self.random);
        let columns = case.main.neighborhood.block.rows.concat();
        let edges = columns.len();
        let read = if is_backward {
            sources
        } else {
            count_distinct(&[&columns, &Vec::from_iter(0..rows as u32)])
        };
        let of_products =
            if is_backward { self.matrix_bytes(sources, heads.products_width()) } else { 0 };
        let bytes = self.matrix_bytes(read, heads.scored_width())
            + self.matrix_bytes(rows, width)
            + of_products
            + 4 * (edges + read)
            + ROW_BYTES * rows;
        let shape = json!({"rows": rows, "sources": sources, "edges": edges, "width": width, "heads": heads.count});
        Benchmark::warm(case, shape, bytes)
    }
}
