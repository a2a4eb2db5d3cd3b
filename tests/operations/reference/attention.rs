use vrgnn::backend::{Heads, SCORE_COLUMNS};
use vrgnn::check::attention::{Case, Side};
use vrgnn::check::{Table, attention_scores};

use super::sparse::edge_weight;
use super::{finished, rows_of};
use crate::oracle::functions::{Row, add_scaled, dot, widen};
use crate::oracle::rounding::Rounding;
use crate::oracle::softmax::{Term, term_gradients, weighted_sum};

/// A head's columns of g, without its padding.
fn part(heads: Heads, head: usize) -> std::ops::Range<usize> {
    head * heads.head_stride()..head * heads.head_stride() + heads.width
}

fn values_of(heads: Heads, table: &Table, row: usize, head: usize) -> Row {
    widen(&table.row(row)[heads.first_value()..][part(heads, head)])
}

/// As a source, and as a target.
fn scores_of(heads: Heads, table: &Table, row: usize, head: usize) -> [f64; 2] {
    let parts =
        widen(&table.row(row)[heads.products_width() + SCORE_COLUMNS * head..][..SCORE_COLUMNS]);
    [parts[0] + parts[1], parts[2] + parts[3]]
}

pub fn attention_scores(case: &attention_scores::Case) -> Vec<Row> {
    let heads = case.shape.heads;
    let vectors = [&case.vectors.weight, &case.vectors.bias].map(|vector| widen(vector.row(0)));
    let mut products = rows_of(&case.products);
    let mut scores = vec![];
    for (r, row) in products.iter_mut().enumerate() {
        let baseline_row = case.shape.rows.live - 1 - r;
        for head in 0..heads.count {
            let values = &mut row[heads.first_value()..][part(heads, head)];
            match &case.baseline {
                Some(baseline) => {
                    add_scaled(values, -1.0, &values_of(heads, baseline, baseline_row, head));
                    scores.extend(scores_of(heads, baseline, baseline_row, head));
                }
                None => scores
                    .extend(vectors.iter().map(|vector| dot(values, &vector[part(heads, head)]))),
            }
        }
    }
    vec![products.concat(), scores]
}

/// The scored row of this node, which is this row or column of the step.
fn scored_row(side: &Side, index: usize, node: u32) -> usize {
    if side.neighborhood.shape.route.reads_by_node() { node as usize } else { index }
}

/// Row r's terms in one head, and the row of its side that each comes from.
fn terms(case: &Case, r: usize, head: usize) -> (Vec<usize>, Vec<Term>) {
    let heads = case.shape.heads;
    let mut terms = vec![];
    for (index, side) in case.sides().enumerate() {
        let Side { neighborhood, scored } = side;
        let node = neighborhood.step.nodes[r];
        let own = scored_row(side, r, node);
        let edge = |&column: &u32| {
            let scale = edge_weight(neighborhood, r, column)
                / f64::from(neighborhood.graph.row_scales[node as usize]);
            (scored_row(side, column as usize, neighborhood.node_of(column)), scale)
        };
        for (row, scale) in neighborhood.columns_of(r).iter().map(edge).chain([(own, 1.0)]) {
            let score =
                scores_of(heads, scored, own, head)[1] + scores_of(heads, scored, row, head)[0];
            terms.push((
                row,
                Term {
                    score,
                    scale,
                    values: values_of(heads, scored, row, head),
                    is_correction: index > 0,
                },
            ));
        }
    }
    terms.into_iter().unzip()
}

/// A head's columns of the output, and its factor there.
fn place(heads: Heads, head: usize) -> (std::ops::Range<usize>, f64) {
    match heads.is_averaged {
        true => (0..heads.width, 1.0 / heads.count as f64),
        false => (head * heads.width..(head + 1) * heads.width, 1.0),
    }
}

pub fn attention(case: &Case) -> Vec<Row> {
    if case.shape.is_backward {
        return attention_backward(case);
    }
    let heads = case.shape.heads;
    let own_side = case.sides().last().unwrap();
    let mut output = vec![];
    for (r, &node) in own_side.neighborhood.row_nodes().iter().enumerate() {
        let mut row = vec![0.0; heads.outputs()];
        if heads.has_residual {
            row = widen(&own_side.scored.row(scored_row(own_side, r, node))[..heads.outputs()]);
        }
        for head in 0..heads.count {
            let (columns, share) = place(heads, head);
            add_scaled(&mut row[columns], share, &weighted_sum(&terms(case, r, head).1));
        }
        output.extend(finished(row, &case.epilogue, &own_side.neighborhood.step, r));
    }
    vec![output]
}

fn attention_backward(case: &Case) -> Vec<Row> {
    let heads = case.shape.heads;
    let vectors = [&case.vectors.weight, &case.vectors.bias].map(|vector| widen(vector.row(0)));
    let main_rows = case.main.corrected_rows();
    let mut of_vectors = vec![vec![0.0; heads.values_stride()]; 2];
    let mut of_products = Vec::from_iter(
        case.sides().map(|side| vec![vec![0.0; heads.products_width()]; side.scored.rows.live]),
    );
    for (r, gradient) in rows_of(&case.gradient).iter().enumerate() {
        if heads.has_residual {
            of_products.last_mut().unwrap()[r][..heads.outputs()].copy_from_slice(gradient);
        }
        for head in 0..heads.count {
            let (columns, share) = place(heads, head);
            let of_sum = Row::from_iter(gradient[columns].iter().map(|gradient| share * gradient));
            let mut add_to = |side: usize, row: usize, factor: f64, values: &[f64]| {
                add_scaled(
                    &mut of_products[side][row][heads.first_value()..][part(heads, head)],
                    factor,
                    values,
                );
            };
            let (rows, terms) = terms(case, r, head);
            for ((row, term), (weight, of_score)) in rows
                .into_iter()
                .zip(&terms)
                .zip(term_gradients(&terms, &of_sum, 0.0, Rounding::NONE))
            {
                let main_row = if term.is_correction { main_rows[row] as usize } else { row };
                add_to(term.is_correction.into(), row, weight, &of_sum);
                if term.is_correction {
                    add_to(0, main_row, -weight, &of_sum);
                }
                for (role, row) in [main_row, r].into_iter().enumerate() {
                    add_to(0, row, of_score, &vectors[role][part(heads, head)]);
                    add_scaled(
                        &mut of_vectors[role][part(heads, head)],
                        of_score,
                        &values_of(heads, &case.main.scored, row, head),
                    );
                }
            }
        }
    }
    of_vectors.into_iter().chain(of_products.iter().map(|rows| rows.concat())).collect()
}
