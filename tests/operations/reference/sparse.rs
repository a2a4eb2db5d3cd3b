use vrgnn::check::aggregate::{Estimator, Pass};
use vrgnn::check::{
    Neighborhood, Route, Sparse, Table, aggregate, aggregate_backward, aggregate_products, gather,
    propagate, scatter,
};
use vrgnn::data::padded;

use super::moving_average::entry;
use super::{finished, masked, rows_of};
use crate::oracle::functions::{Row, add_scaled, slope, widen};

pub fn self_weight(graph: &Sparse, node: u32) -> f64 {
    f64::from(graph.row_scales[node as usize]) * f64::from(graph.column_scales[node as usize])
}

/// The weight of row r's edge to this column.
pub fn edge_weight(neighborhood: &Neighborhood, r: usize, column: u32) -> f64 {
    let Neighborhood { graph, block, step, shape } = neighborhood;
    let (edges, row) =
        if shape.route == Route::Graph { (graph, step.nodes[r] as usize) } else { (block, r) };
    let by_node = matches!(shape.route, Route::Graph | Route::Nodes);
    let column_scales = if by_node { &graph.column_scales } else { &block.column_scales };
    [edges.row_scales[row], edges.weight(row, column), column_scales[column as usize]]
        .map(f64::from)
        .iter()
        .product()
}

/// Row r's weighted sum over its edges, of a table that is by node or by row of the step.
fn neighbor_sum(neighborhood: &Neighborhood, r: usize, table: &Table, by_node: bool) -> Row {
    let mut sum = vec![0.0; table.width];
    for &column in neighborhood.columns_of(r) {
        let index = if by_node { neighborhood.node_of(column) } else { column };
        add_scaled(
            &mut sum,
            edge_weight(neighborhood, r, column),
            &widen(table.row(index as usize)),
        );
    }
    sum
}

pub fn aggregate_products(case: &aggregate_products::Case) -> Vec<Row> {
    let aggregate_products::Shape { width, own_row, .. } = case.shape;
    let neighborhood = &case.neighborhood;
    let by_node = neighborhood.shape.route.reads_by_node();
    let first = if own_row.is_beside() { padded(width) } else { 0 };
    let mut output = vec![];
    for (r, &node) in neighborhood.row_nodes().iter().enumerate() {
        let own = widen(case.source.row(if by_node { node as usize } else { r }));
        let mut sum =
            neighbor_sum(neighborhood, r, &case.source, by_node)[first..][..width].to_vec();
        if own_row.is_added() {
            add_scaled(&mut sum, self_weight(&neighborhood.graph, node), &own[first..][..width]);
        }
        if own_row.is_beside() {
            add_scaled(&mut sum, 1.0, &own[..width]);
        }
        output.extend(finished(sum, &case.epilogue, &neighborhood.step, r));
    }
    vec![output]
}

pub fn propagate(case: &propagate::Case) -> Vec<Row> {
    let propagate::Shape { width, place, .. } = case.shape;
    let neighborhood = &case.neighborhood;
    let by_node = neighborhood.shape.route.reads_by_node();
    let first = if place.is_first { 0 } else { padded(width) };
    let mut output = vec![];
    for (r, &node) in neighborhood.row_nodes().iter().enumerate() {
        let own = widen(case.source.row(if by_node { node as usize } else { r }));
        let mut sum = own[..width].to_vec();
        add_scaled(
            &mut sum,
            1.0,
            &neighbor_sum(neighborhood, r, &case.source, by_node)[first..][..width],
        );
        add_scaled(&mut sum, self_weight(&neighborhood.graph, node), &own[first..][..width]);
        output.extend(own[..width].iter().filter(|_| !place.is_last));
        output.extend(sum.iter().map(|value| value * f64::from(place.factor())));
    }
    vec![output]
}

pub fn aggregate(case: &aggregate::Case) -> Vec<Row> {
    let aggregate::Shape { width, own_row, estimator, .. } = case.shape;
    let neighborhood = &case.neighborhood;
    let by_node = neighborhood.shape.route.reads_by_node();
    let mut means = case.averages.as_ref().map(|averages| rows_of(&averages.mean));
    let (mut output, mut by_row) = (vec![], vec![]);
    for (r, &node) in neighborhood.row_nodes().iter().enumerate() {
        let own = widen(case.source.row(if by_node { node as usize } else { r }));
        let mut z = neighbor_sum(neighborhood, r, &case.source, by_node);
        if let Estimator::Control { baseline_by_node, accumulate } = estimator {
            let offset = widen(case.by_row.row(r));
            let baseline = case.baseline.as_ref().unwrap();
            add_scaled(&mut z, -1.0, &neighbor_sum(neighborhood, r, baseline, baseline_by_node));
            add_scaled(&mut z, 1.0, &offset);
            by_row.extend(if accumulate { &z } else { &offset });
        }
        if own_row.is_added() {
            add_scaled(&mut z, self_weight(&neighborhood.graph, node), &own);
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
        if own_row.is_beside() {
            output.extend(masked(own, case.mask, &neighborhood.step, r, 0));
            first_column = padded(width);
        }
        output.extend(masked(z, case.mask, &neighborhood.step, r, first_column));
    }
    let mut outputs = vec![output];
    outputs.extend((!by_row.is_empty()).then_some(by_row));
    outputs.extend(means.map(|means| means.concat()));
    outputs
}

pub fn aggregate_backward(case: &aggregate_backward::Case) -> Vec<Row> {
    let aggregate_backward::Shape {
        destinations, width, own_row, gate, dropout, of_products, ..
    } = case.shape;
    let Sparse { rows, row_scales, column_scales, .. } = &case.transposed;
    let part = |r: usize, first: usize| widen(&case.gradient.row(r)[first..][..width]);
    let aggregate_start = if case.gradient.width > padded(width) { padded(width) } else { 0 };
    let mut output = vec![];
    for (c, list) in rows.iter().enumerate() {
        let mut sum = vec![0.0; width];
        for &r in list {
            let weight = f64::from(row_scales[c])
                * f64::from(column_scales[r as usize])
                * f64::from(case.transposed.weight(c, r));
            add_scaled(&mut sum, weight, &part(r as usize, aggregate_start));
        }
        let is_destination = c < destinations.live;
        if is_destination && own_row.is_added() {
            add_scaled(
                &mut sum,
                self_weight(&case.graph, case.step.nodes[c]),
                &part(c, aggregate_start),
            );
        }
        if let Some(place) = case.shape.propagates {
            let factor = f64::from(place.factor());
            sum.iter_mut().for_each(|value| *value *= factor);
            let mut of_product = vec![0.0; width];
            if is_destination {
                add_scaled(&mut of_product, factor, &part(c, aggregate_start));
                add_scaled(&mut of_product, f64::from(!place.is_last), &part(c, 0));
            }
            if place.is_first {
                add_scaled(&mut sum, 1.0, &of_product)
            } else {
                output.extend(of_product)
            }
        }
        if own_row.is_beside() {
            let own = if is_destination { part(c, 0) } else { vec![0.0; width] };
            if of_products { output.extend(own) } else { add_scaled(&mut sum, 1.0, &own) }
        }
        let gated = |(g, &y): (f64, &f32)| {
            g * gate.map_or(1.0, |a| slope(a, f64::from(y * (1.0 - dropout))))
        };
        output.extend(
            masked(sum, case.mask, &case.step, c, 0).into_iter().zip(case.gate.row(c)).map(gated),
        );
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
