//! The benchmarks of the operations that full-batch models add: the product before the
//! aggregation, sparse features and batch norm.

use serde_json::json;

use super::cases::{Maker, ROW_BYTES, count_distinct};
use super::{Benchmark, Layer};
use crate::backend::Activation;
use crate::backend::WeightRows;
use crate::check::batch_norm::Pass;
use crate::check::sparse_product::Product;
use crate::check::{self, Degrees, EpilogueShape, Route};
use crate::data::padded;

/// A column and a value.
const ENTRY_BYTES: usize = 8;

impl Layer {
    /// How the values of sparse features spread over the rows.
    fn entries(&self) -> Degrees {
        /// About one cell in this many holds a value, as in a bag of words.
        const CELLS_A_VALUE: usize = 256;
        // A fifth of a case's rows are empty.
        Degrees::typical(
            self.given.map_or(self.width.div_ceil(CELLS_A_VALUE), |given| given.row_values * 5 / 4),
        )
    }
}

impl Maker {
    pub fn aggregate_products(&mut self) -> Benchmark {
        let Layer { rows, sources, width, .. } = self.layer;
        let shape = check::aggregate_products::Shape {
            neighborhood: self.neighborhood(Route::Rows),
            width,
            own_row: self.layer.own_row(),
            epilogue: EpilogueShape::BIAS,
        };
        let case = check::aggregate_products::Case::new(shape, &mut self.random);
        let columns = case.neighborhood.block.rows.concat();
        let edges = columns.len();
        let read = count_distinct(&[&columns, &Vec::from_iter(0..rows as u32)]);
        let bytes = self.matrix_bytes(read, width)
            + self.matrix_bytes(rows, self.layer.inputs())
            + 4 * (edges + read)
            + ROW_BYTES * rows;
        Benchmark::warm(
            case,
            json!({"rows": rows, "sources": sources, "edges": edges, "width": width}),
            bytes,
        )
    }

    pub fn bias_gradient(&mut self) -> Benchmark {
        let Layer { rows, outputs: width, .. } = self.layer;
        let shape = check::bias_gradient::Shape { rows: self.rows(), width };
        let case = check::bias_gradient::Case::new(shape, &mut self.random);
        Benchmark::warm(case, json!({"rows": rows, "width": width}), self.matrix_bytes(rows, width))
    }

    pub fn rearrange(&mut self) -> Benchmark {
        let Layer { width, outputs, .. } = self.layer;
        let lens = [padded(outputs), 1, padded(width)];
        let shape = check::rearrange::Shape::every_way(lens).next().expect("there is a way");
        let case = check::rearrange::Case::new(shape, &mut self.random);
        Benchmark::warm(case, json!({"inputs": width, "outputs": outputs}), 8 * lens[0] * lens[2])
    }

    pub fn collect_sparse(&mut self) -> Benchmark {
        let Layer { rows, width, .. } = self.layer;
        let shape = check::collect_sparse::Shape {
            neighborhood: self.neighborhood(Route::RowsToNodes),
            own_row: None,
            width,
            entries: self.layer.entries(),
            dropout: 0.5,
        };
        let case = check::collect_sparse::Case::new(shape, &mut self.random);
        let values = case.bounds().entries;
        Benchmark::cold(
            case,
            json!({"rows": rows, "values": values}),
            2 * ENTRY_BYTES * values + 20 * rows,
        )
    }

    pub fn sparse_product(&mut self, is_weight_gradient: bool) -> Benchmark {
        let Layer { rows, width: inputs, outputs, .. } = self.layer;
        let shape = check::sparse_product::Shape {
            product: if is_weight_gradient { Product::WeightGradient } else { Product::Bare },
            rows: self.rows(),
            inputs,
            outputs,
            entries: self.layer.entries(),
        };
        let case = check::sparse_product::Case::new(shape, &mut self.random);
        let values = case.input.bounds().entries;
        let weight_bytes = 4 * padded(inputs) * padded(outputs);
        let bytes =
            ENTRY_BYTES * values + 8 * rows + weight_bytes + self.matrix_bytes(rows, outputs);
        let shape = json!({"rows": rows, "values": values, "inputs": inputs, "outputs": outputs});
        Benchmark { flops: 2 * values * outputs, ..Benchmark::warm(case, shape, bytes) }
    }

    /// Of a weight with a row for each input, of which half are listed.
    pub fn lazy_adam(&mut self) -> Benchmark {
        let Layer { width, outputs, .. } = self.layer;
        let weight = WeightRows { rows: padded(width), parts: 1, part_len: padded(outputs) };
        let listed = weight.rows / 2;
        let shape =
            check::lazy_adam::Shape { weight, listed: Some(listed), step: 100, weight_decay: 0.0 };
        let case = check::lazy_adam::Case::new(shape, &mut self.random);
        let runs = case.state.gradients.chunks(weight.part_len);
        let touched = runs.filter(|run| run.iter().any(|&gradient| gradient != 0.0)).count();
        let bytes = 4 * listed + (4 * listed + 24 * touched) * weight.part_len;
        Benchmark::cold(case, json!({"rows": listed, "width": outputs}), bytes)
    }

    pub fn batch_norm(&mut self, backward: bool) -> Benchmark {
        let Layer { rows, outputs: width, .. } = self.layer;
        let shape = check::batch_norm::Shape {
            pass: if backward { Pass::Backward } else { Pass::Training },
            rows: self.rows(),
            width,
            activation: Activation::Relu,
            dropout: 0.0,
            center: 0.5,
            spread: 1.0,
        };
        let case = check::batch_norm::Case::new(shape, &mut self.random);
        let bytes = (2 + usize::from(backward)) * self.matrix_bytes(rows, width);
        Benchmark {
            cold: backward,
            ..Benchmark::warm(case, json!({"rows": rows, "width": width}), bytes)
        }
    }
}
