//! What each case must read back, computed in float64 from the operations' contracts.

mod attention;
mod batch_norm;
mod dense;
mod evaluation;
mod links;
mod moving_average;
mod relations;
mod sampling;
mod sparse;
mod sparse_features;

use vrgnn::check::{Case, Epilogue, Masking, Step, Table};

use crate::oracle::draws::dropout_factor;
use crate::oracle::functions::{Row, activate, add_scaled, widen};

/// The values of each output, in the case's order.
pub fn expected(case: &Case) -> Vec<Row> {
    match case {
        Case::Adam(case) => dense::adam(case),
        Case::Aggregate(case) => sparse::aggregate(case),
        Case::AggregateBackward(case) => sparse::aggregate_backward(case),
        Case::AggregateProducts(case) => sparse::aggregate_products(case),
        Case::Attention(case) => attention::attention(case),
        Case::AttentionScores(case) => attention::attention_scores(case),
        Case::BatchNorm(case) => batch_norm::batch_norm(case),
        Case::BiasGradient(case) => dense::bias_gradient(case),
        Case::Clock(case) => vec![vec![case.shape.into()], vec![f64::from(case.shape) + 1.0]],
        Case::CollectSparse(case) => sparse_features::collect_sparse(case),
        Case::CountAnswers(case) => evaluation::count_answers(case),
        Case::CountNotFinite(case) => evaluation::count_not_finite(case),
        Case::Dropout(case) => dense::dropout(case),
        Case::Gather(case) => sparse::gather(case),
        Case::Gemm(case) => dense::gemm(case),
        Case::HideLinks(case) => links::hide_links(case),
        Case::LayerNorm(case) => dense::layer_norm(case),
        Case::LazyAdam(case) => sparse_features::lazy_adam(case),
        Case::LinkLoss(case) => links::link_loss(case),
        Case::ListPairs(case) => relations::list_pairs(case),
        Case::Loss(case) => dense::loss(case),
        Case::MovingAverage(case) => moving_average::bookkeeping(case),
        Case::Propagate(case) => sparse::propagate(case),
        Case::Rearrange(case) => dense::rearrange(case),
        Case::RelationGemm(case) => relations::relation_gemm(case),
        Case::Retrieval(case) => links::retrieval(case),
        Case::RootScales(case) => sampling::root_scales(case),
        Case::Sample(case) => sampling::sample(case),
        Case::Scatter(case) => sparse::scatter(case),
        Case::SelectLinks(case) => links::select_links(case),
        Case::SparseProduct(case) => sparse_features::sparse_product(case),
        Case::ThinEdges(case) => evaluation::thin_edges(case),
        Case::Transpose(case) => sampling::transpose(case),
        Case::WeighEdges(case) => sampling::weigh_edges(case),
    }
}

fn rows_of(table: &Table) -> Vec<Row> {
    (0..table.rows.live).map(|r| widen(table.row(r))).collect()
}

/// Row r of the step through the mask, where the row starts at `first_column` of the output.
fn masked(mut row: Row, mask: Option<Masking>, step: &Step, r: usize, first_column: usize) -> Row {
    if let Some(Masking { key, rate }) = mask {
        for (j, value) in row.iter_mut().enumerate() {
            *value *= dropout_factor(key.at(step.number), rate, step.nodes[r], first_column + j);
        }
    }
    row
}

/// The product of row r, after the bias, the activation and the mask.
fn finished(mut row: Row, epilogue: &Epilogue, step: &Step, r: usize) -> Row {
    add_scaled(&mut row, 1.0, &widen(epilogue.parameters.bias.row(0)));
    if let Some(activation) = epilogue.shape.activation {
        row.iter_mut().for_each(|value| *value = activate(activation, *value));
    }
    masked(row, epilogue.mask, step, r, 0)
}
