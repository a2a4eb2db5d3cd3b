use vrgnn::check::gemm::Product;
use vrgnn::check::{list_pairs, relation_gemm, rounded};
use vrgnn::data::padded;

use super::{masked, rows_of};
use crate::oracle::functions::{Row, add_scaled, dot};

pub fn list_pairs(case: &list_pairs::Case) -> Vec<Row> {
    // Each has its part, its owner and its list.
    let mut pairs = vec![];
    for (owner, &node) in case.step.nodes.iter().enumerate() {
        pairs.push([0, owner, node as usize]);
        let parts =
            (1..case.shape.parts).filter(|part| case.present[node as usize] >> (part - 1) & 1 == 1);
        let lists = case.first[node as usize] as usize..;
        pairs.extend(parts.zip(lists).map(|(part, list)| [part, owner, list]));
    }
    pairs.sort();
    let mut rows_by_owner = Vec::from_iter(0..pairs.len());
    rows_by_owner.sort_by_key(|&row| pairs[row][1]);
    let start = |part| pairs.partition_point(|pair| pair[0] < part) as f64;
    let offset = |owner| rows_by_owner.partition_point(|&row| pairs[row][1] < owner) as f64;
    vec![
        (0..=case.shape.parts).map(start).collect(),
        pairs.iter().map(|pair| pair[2] as f64).collect(),
        pairs.iter().map(|pair| pair[1] as f64).collect(),
        (0..=case.shape.rows.live).map(offset).collect(),
        rows_by_owner.iter().map(|&row| row as f64).collect(),
    ]
}

pub fn relation_gemm(case: &relation_gemm::Case) -> Vec<Row> {
    let relation_gemm::Shape { product, ref rows_by_part, inputs, outputs, .. } = case.shape;
    let input = rows_of(&case.input);
    let gradient = rows_of(&case.gradient);
    let mut weights = Vec::from_iter(case.weights.iter().map(rows_of));
    // Products read the weights in the activations' precision.
    for value in weights.iter_mut().flatten().flatten() {
        *value = rounded(*value as f32, case.input.precision).into();
    }
    let parts = rows_by_part.iter().enumerate().flat_map(|(part, &rows)| vec![part; rows]);
    let mut rows = vec![];
    let mut of_weights = vec![vec![vec![0.0; padded(inputs)]; padded(outputs)]; weights.len()];
    for (r, part) in parts.enumerate() {
        let weight = &weights[part][..outputs];
        match product {
            Product::Forward | Product::Logits => {
                rows.extend(weight.iter().map(|w| dot(&input[r], w)))
            }
            Product::InputGradient => {
                let mut sum = vec![0.0; inputs];
                gradient[r].iter().zip(weight).for_each(|(&g, w)| add_scaled(&mut sum, g, w));
                rows.extend(masked(sum, case.mask, &case.step, r, 0));
            }
            Product::WeightGradient => {
                for (sum, &g) in of_weights[part].iter_mut().zip(&gradient[r]) {
                    add_scaled(&mut sum[..inputs], g, &input[r]);
                }
            }
        }
    }
    vec![if product == Product::WeightGradient { of_weights.concat().concat() } else { rows }]
}
