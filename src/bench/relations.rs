//! The benchmarks of the operations that relations add.

use serde_json::json;

use super::cases::Maker;
use super::{Benchmark, Layer};
use crate::check;
use crate::check::gemm::Product;
use crate::data::padded;

/// As on WordNet: 17 kinds of edge in both directions, of which a node has about three.
const PARTS: usize = 35;
const RARITY: usize = 2;

impl Maker {
    pub fn list_pairs(&mut self) -> Benchmark {
        let Layer { nodes: graph_nodes, rows, .. } = self.layer;
        let shape = check::list_pairs::Shape {
            rows: self.rows(),
            graph_nodes,
            parts: PARTS,
            rarity: RARITY,
        };
        let case = check::list_pairs::Case::new(shape, &mut self.random);
        let pairs = case.pair_count();
        Benchmark::cold(case, json!({"rows": rows, "pairs": pairs}), 24 * rows + 12 * pairs)
    }

    pub fn relation_gemm(&mut self, product: Product) -> Benchmark {
        let Layer { rows, width: inputs, outputs, .. } = self.layer;
        let others = (0..PARTS - 1).map(|index| rows / (1 + RARITY * index));
        let shape = check::relation_gemm::Shape {
            product,
            rows_by_part: [rows].into_iter().chain(others).collect(),
            spare_rows: 0,
            inputs,
            outputs,
            dropout: if product == Product::InputGradient { self.layer.dropout() } else { 0.0 },
        };
        let pairs = shape.rows().live;
        let weight_rows = PARTS * padded(outputs);
        let weight_bytes = match product {
            Product::WeightGradient => 4 * weight_rows * padded(inputs),
            _ => self.matrix_bytes(weight_rows, inputs),
        };
        Benchmark {
            case: check::relation_gemm::Case::new(shape, &mut self.random).into(),
            shape: json!({"pairs": pairs, "inputs": inputs, "outputs": outputs}),
            bytes: self.matrix_bytes(pairs, inputs)
                + self.matrix_bytes(pairs, outputs)
                + weight_bytes,
            flops: 2 * pairs * inputs * outputs,
            cold: product == Product::WeightGradient,
        }
    }
}
