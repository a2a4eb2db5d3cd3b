use vrgnn::backend::OwnRow;
use vrgnn::check::aggregate::{Estimator, Pass, Route};
use vrgnn::check::{Sparse, Table, aggregate, aggregate_backward, gather, scatter};
use vrgnn::data::padded;

use super::moving_average::entry;
use super::{masked, rows_of};
use crate::oracle::functions::{Row, add_scaled, slope, widen};

fn self_weight(graph: &Sparse, node: u32) -> f64 {
    f64::from(graph.row_scales[node as usize]) * f64::from(graph.column_scales[node as usize])
}

/// Row r's weighted sum over its edges, of a table that is by node or by row of the step.
fn neighbor_sum(case: &aggregate::Case, r: usize, table: &Table, by_node: bool) -> Row {
    let (graph, block, nodes) = (&case.graph, &case.block, &case.step.nodes);
    let (edges, row, column_scales, columns_are_nodes) = match case.shape.route {
        Route::Graph => (graph, nodes[r] as usize, &graph.column_scales, true),
        Route::Nodes => (block, r, &graph.column_scales, true),
        Route::Rows | Route::RowsToNodes => (block, r, &block.column_scales, false),
    };
    let mut sum = vec![0.0; table.width];
    for &column in &edges.rows[row] {
        let weight = f64::from(edges.row_scales[row]) * f64::from(column_scales[column as usize]);
        let index = if by_node && !columns_are_nodes { nodes[column as usize] } else { column };
        add_scaled(&mut sum, weight, &widen(table.row(index as usize)));
    }
    sum
}

pub fn aggregate(case: &aggregate::Case) -> Vec<Row> {
    let aggregate::Shape { rows, width, route, own_row, estimator, .. } = case.shape;
    let by_node = route != Route::Rows;
    let mut means = case.averages.as_ref().map(|averages| rows_of(&averages.mean));
    let (mut output, mut by_row) = (vec![], vec![]);
    for (r, &node) in case.step.nodes[..rows.live].iter().enumerate() {
        let own = widen(case.source.row(if by_node { node as usize } else { r }));
        let mut z = neighbor_sum(case, r, &case.source, by_node);
        if let Estimator::Control { baseline_by_node, accumulate } = estimator {
            let offset = widen(case.by_row.row(r));
            let baseline = case.baseline.as_ref().unwrap();
            add_scaled(&mut z, -1.0, &neighbor_sum(case, r, baseline, baseline_by_node));
            add_scaled(&mut z, 1.0, &offset);
            by_row.extend(if accumulate { &z } else { &offset });
        }
        if own_row == OwnRow::Added {
            add_scaled(&mut z, self_weight(&case.graph, node), &own);
        }
        if let Estimator::Blend { pass, debias, .. } = estimator {
            let averages = case.averages.as_ref().unwrap();
            let entry = entry(averages, r, node);
            let mut previous = vec![0.0; width];
            if let Some(slot) = entry.found {
                let factor = if debias { 1.0 } else { entry.previous_mass };
                add_scaled(&mut previous, factor, &widen(averages.mean.row(slot)));
            }
            if pass == Pass::Recall {
                by_row.extend(&z);
                z = if entry.found.is_some() { previous } else { z };
            } else {
                let old = if pass == Pass::Correct { widen(case.by_row.row(r)) } else { z.clone() };
                let gamma = if debias { entry.beta / entry.mass } else { entry.beta };
                add_scaled(&mut z, 1.0 - gamma, &previous);
                add_scaled(&mut z, gamma - 1.0, &old);
                let divisor = if debias { 1.0 } else { entry.mass };
                means.as_mut().unwrap()[entry.slot] = z.iter().map(|y| y / divisor).collect();
            }
        }
        let mut first_column = 0;
        if own_row == OwnRow::Beside {
            output.extend(masked(own, case.mask, &case.step, r, 0));
            first_column = padded(width);
        }
        output.extend(masked(z, case.mask, &case.step, r, first_column));
    }
    let mut outputs = vec![output];
    outputs.extend((!by_row.is_empty()).then_some(by_row));
    outputs.extend(means.map(|means| means.concat()));
    outputs
}

pub fn aggregate_backward(case: &aggregate_backward::Case) -> Vec<Row> {
    let aggregate_backward::Shape { destinations, width, own_row, gate, .. } = case.shape;
    let Sparse { rows, row_scales, column_scales } = &case.transposed;
    let part = |r: usize, first: usize| widen(&case.gradient.row(r)[first..][..width]);
    let aggregate_start = if own_row == OwnRow::Beside { padded(width) } else { 0 };
    let mut output = vec![];
    for (c, list) in rows.iter().enumerate() {
        let mut sum = vec![0.0; width];
        for &r in list {
            let weight = f64::from(row_scales[c]) * f64::from(column_scales[r as usize]);
            add_scaled(&mut sum, weight, &part(r as usize, aggregate_start));
        }
        if c < destinations.live {
            let weight = match own_row {
                OwnRow::Added => self_weight(&case.graph, case.step.nodes[c]),
                OwnRow::Beside => 1.0,
                OwnRow::Omitted => 0.0,
            };
            add_scaled(&mut sum, weight, &part(c, 0));
        }
        let gated = |(g, &y): (f64, &f32)| g * gate.map_or(1.0, |a| slope(a, y.into()));
        output.extend(sum.into_iter().zip(case.gate.row(c)).map(gated));
    }
    vec![output]
}

pub fn scatter(case: &scatter::Case) -> Vec<Row> {
    let mut table = rows_of(&case.table);
    for (&node, row) in case.step.nodes.iter().zip(rows_of(&case.source)) {
        table[node as usize] = row;
    }
    vec![table.concat()]
}

pub fn gather(case: &gather::Case) -> Vec<Row> {
    let (table, cache) = (rows_of(&case.table), rows_of(&case.cache));
    let row = |&node: &u32| {
        cache.get(case.slot_of[node as usize] as usize).unwrap_or(&table[node as usize]).clone()
    };
    vec![case.step.nodes.iter().flat_map(row).collect()]
}
