//! The benchmarks of the operations that links and the light model add. A layer's rows are the links,
//! or the queries.

use serde_json::json;

use super::cases::{Maker, ROW_BYTES};
use super::{Benchmark, Layer, Place};
use crate::backend::{LinkBounds, OwnRow};
use crate::check::{self, Degrees, Route, Size};
use crate::data::padded;

const NEGATIVES: usize = 256;
const TOP: usize = 20;
/// The time of a search is linear in its queries, and these fill a GPU.
const MOST_QUERIES: usize = 16 << 10;

impl Maker {
    fn light_place(&self) -> check::propagate::Place {
        check::propagate::Place { is_first: false, is_last: self.layer.place == Place::Last }
    }

    pub fn select_links(&mut self) -> Benchmark {
        let Layer { nodes: graph_nodes, rows, .. } = self.layer;
        let shape = check::select_links::Shape {
            graph_nodes,
            len: 4 * rows,
            batch_size: rows,
            step: 2,
            rank: 0,
            ranks: 1,
            negatives: NEGATIVES,
            popular: NEGATIVES / 2,
            has_every_node: false,
            hides: true,
        };
        let slots = 2 * rows + LinkBounds::groups(rows) * NEGATIVES;
        let case = check::select_links::Case::new(shape, &mut self.random);
        Benchmark::cold(case, json!({"links": rows}), 24 * rows + 8 * slots + graph_nodes / 8)
    }

    pub fn hide_links(&mut self) -> Benchmark {
        let shape = check::hide_links::Shape {
            batch: self.rows(),
            rows: self.rows(),
            sources: self.sources(),
            degrees: self.layer.block_degrees(),
            by_node: false,
            has_owners: false,
        };
        let case = check::hide_links::Case::new(shape, &mut self.random);
        let rows = self.layer.rows;
        let edges: usize = case.block.rows.iter().map(Vec::len).sum();
        Benchmark::warm(case, json!({"rows": rows, "edges": edges}), 8 * edges + 16 * rows)
    }

    /// Each of its matrices has two parts, unless it is the last layer's output.
    fn light_benchmark(&self, case: impl Into<check::Case>, edges: usize) -> Benchmark {
        let Layer { rows, sources, width, .. } = self.layer;
        let parts = if self.light_place().is_last { 1 } else { 2 };
        let bytes =
            self.matrix_bytes(2 * sources + parts * rows, width) + 4 * edges + ROW_BYTES * rows;
        Benchmark::warm(
            case,
            json!({"rows": rows, "sources": sources, "edges": edges, "width": width}),
            bytes,
        )
    }

    pub fn propagate(&mut self) -> Benchmark {
        let neighborhood = self.neighborhood(Route::Rows);
        let shape = check::propagate::Shape {
            neighborhood,
            width: self.layer.width,
            place: self.light_place(),
        };
        let case = check::propagate::Case::new(shape, &mut self.random);
        let edges = case.neighborhood.block.rows.iter().map(Vec::len).sum();
        self.light_benchmark(case, edges)
    }

    pub fn propagate_backward(&mut self) -> Benchmark {
        let shape = check::aggregate_backward::Shape {
            destinations: self.rows(),
            sources: self.sources(),
            width: self.layer.width,
            degrees: self.layer.transposed_degrees(),
            own_row: OwnRow::Added,
            gate: None,
            dropout: 0.0,
            of_products: true,
            propagates: Some(self.light_place()),
        };
        let case = check::aggregate_backward::Case::new(shape, &mut self.random);
        let edges = case.transposed.rows.iter().map(Vec::len).sum();
        self.light_benchmark(case, edges)
    }

    pub fn link_loss(&mut self) -> Benchmark {
        let Layer { rows, sources: nodes, outputs: width, .. } = self.layer;
        let links = Size::full(rows);
        let shape = check::link_loss::Shape {
            links,
            other_links: 0,
            negatives: NEGATIVES,
            nodes,
            width,
            temperature: 0.1,
        };
        let slots = shape.bounds().slots();
        Benchmark {
            case: check::link_loss::Case::new(shape, &mut self.random).into(),
            shape: json!({"links": rows, "negatives": NEGATIVES, "width": width}),
            bytes: 4 * nodes.min(slots) * padded(width) + self.matrix_bytes(slots, width),
            flops: 6 * rows * NEGATIVES * width,
            cold: false,
        }
    }

    pub fn retrieval(&mut self, ranks: bool) -> Benchmark {
        let Layer { rows, sources: candidates, outputs: width, degree, .. } = self.layer;
        let queries = rows.min(MOST_QUERIES);
        let shape = check::retrieval::Shape {
            queries,
            first_candidate: 0,
            candidates,
            width,
            left_out: Degrees::typical(degree),
            k: (!ranks).then_some(TOP),
        };
        Benchmark {
            case: check::retrieval::Case::new(shape, &mut self.random).into(),
            shape: json!({"queries": queries, "candidates": candidates, "width": width}),
            bytes: 4 * (queries + candidates) * padded(width),
            flops: 2 * queries * candidates * width,
            cold: false,
        }
    }
}
