use std::collections::BTreeSet;

use vrgnn::check::sparse_product::Product;
use vrgnn::check::{collect_sparse, lazy_adam, sparse_product};
use vrgnn::data::padded;

use super::finished;
use super::sparse::{edge_weight, self_weight};
use crate::oracle::draws::dropout_factor;
use crate::oracle::functions::{Optimized, Rates, Row, add_scaled, widen};

pub fn collect_sparse(case: &collect_sparse::Case) -> Vec<Row> {
    let neighborhood = &case.neighborhood;
    let mut offsets = vec![0.0];
    let mut columns = vec![];
    let mut values = vec![];
    for (r, &node) in neighborhood.row_nodes().iter().enumerate() {
        let mut append = |source: u32, first_column: usize, factor: f64| {
            for &(column, value) in &case.table.rows[source as usize] {
                let column = first_column + column as usize;
                let kept = case.mask.map_or(1.0, |mask| {
                    dropout_factor(mask.key.at(neighborhood.step.number), mask.rate, node, column)
                });
                columns.push(column as f64);
                values.push(kept * factor * f64::from(value));
            }
        };
        if case.shape.own_row.is_none_or(|own_row| own_row.is_beside()) {
            append(node, 0, 1.0);
        }
        if let Some(own_row) = case.shape.own_row {
            let first_column = if own_row.is_beside() { padded(case.shape.width) } else { 0 };
            for &column in neighborhood.columns_of(r) {
                append(
                    neighborhood.node_of(column),
                    first_column,
                    edge_weight(neighborhood, r, column),
                );
            }
            if own_row.is_added() {
                append(node, first_column, self_weight(&neighborhood.graph, node));
            }
        }
        offsets.push(values.len() as f64);
    }
    vec![offsets, columns, values]
}

pub fn sparse_product(case: &sparse_product::Case) -> Vec<Row> {
    let sparse_product::Shape { product, rows, inputs, outputs, .. } = case.shape;
    let is_gradient = product.is_gradient();
    let mut sums = vec![vec![0.0; outputs]; if is_gradient { padded(inputs) } else { rows.live }];
    for (r, entries) in case.input.rows.iter().enumerate() {
        for &(column, value) in entries {
            let [to, from] = if is_gradient { [column as usize, r] } else { [r, column as usize] };
            add_scaled(&mut sums[to], value.into(), &widen(case.factor.row(from)));
        }
    }
    if let Product::ListedWeightGradient = product {
        let used = BTreeSet::from_iter(case.input.rows.iter().flatten().map(|entry| entry.0));
        let listed = used.iter().flat_map(|&column| sums[column as usize].clone()).collect();
        return vec![used.into_iter().map(f64::from).collect(), listed];
    }
    let Some(epilogue) = &case.epilogue else { return vec![sums.concat()] };
    vec![
        sums.into_iter()
            .enumerate()
            .flat_map(|(r, sum)| finished(sum, epilogue, &case.step, r))
            .collect(),
    ]
}

pub fn lazy_adam(case: &lazy_adam::Case) -> Vec<Row> {
    let lazy_adam::Shape { weight, step, weight_decay, .. } = case.shape;
    let mut state = Optimized {
        weights: widen(&case.state.weights),
        first_moments: widen(&case.state.first_moments),
        second_moments: widen(&case.state.second_moments),
    };
    let rates = Rates {
        number: f64::from(step) + 1.0,
        learning_rate: lazy_adam::LEARNING_RATE.into(),
        decay: weight_decay.into(),
    };
    for (run, gradients) in case.state.gradients.chunks(weight.part_len).enumerate() {
        let row = case.rows[run / weight.parts] as usize;
        let start = (row * weight.parts + run % weight.parts) * weight.part_len;
        if gradients.iter().any(|&gradient| gradient != 0.0) {
            for (index, &gradient) in (start..).zip(gradients) {
                state.update_one_lazily(index, gradient.into(), rates);
            }
        }
    }
    vec![state.weights, state.first_moments, state.second_moments]
}
