//! The cases of the kernels that only evaluation runs.

use serde_json::json;

use super::cases::{Maker, ROW_BYTES};
use super::{Benchmark, Layer};
use crate::check;
use crate::data::padded;

impl Maker {
    pub fn thin_edges(&mut self) -> Benchmark {
        let Layer { nodes: graph_nodes, rows, fanout, .. } = self.layer;
        let degrees = self.layer.graph_degrees();
        let shape = check::thin_edges::Shape {
            rows: self.rows(),
            graph_nodes,
            degrees,
            fanout: fanout as usize,
        };
        let case = check::thin_edges::Case::new(shape, &mut self.random);
        let edges = case.kept();
        let bytes = 8 * edges + rows * (4 + 2 * ROW_BYTES);
        Benchmark::cold(case, json!({"rows": rows, "edges": edges}), bytes)
    }

    pub fn count_answers(&mut self) -> Benchmark {
        let Layer { rows, outputs: classes, .. } = self.layer;
        let case = check::count_answers::Case::new(self.loss_shape(), &mut self.random);
        let bytes = rows * (4 * padded(classes) + 8);
        Benchmark::warm(case, json!({"rows": rows, "width": classes}), bytes)
    }

    pub fn count_not_finite(&mut self) -> Benchmark {
        let len = padded(self.layer.parameters);
        let shape = check::count_not_finite::Shape { len, not_finite: 0 };
        let case = check::count_not_finite::Case::new(shape, &mut self.random);
        Benchmark::warm(case, json!({"len": len}), 4 * len)
    }
}
