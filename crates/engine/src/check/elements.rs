//! How large each case is, which is known before its data is made.

use super::*;

pub(super) trait Elements {
    /// Roughly how many elements the case's largest array has.
    fn elements(&self) -> usize;
}

macro_rules! elements {
    ($($family:ident: |$shape:pat_param| $elements:expr,)*) => {$(
        impl Elements for $family::Shape {
            fn elements(&self) -> usize {
                let $shape = self;
                $elements
            }
        }
    )*};
}

/// A node of a graph or a block brings an offset, scales and a few edges.
const NODE: usize = 16;

elements! {
    adam: |shape| shape.len,
    aggregate: |shape| shape.neighborhood.graph_nodes * shape.width.max(NODE),
    aggregate_backward: |shape| shape.sources.capacity * shape.width.max(NODE),
    aggregate_products: |shape| shape.neighborhood.graph_nodes * shape.width.max(NODE),
    attention: |shape| shape.neighborhood.graph_nodes * shape.heads.scored_width().max(NODE),
    attention_scores: |shape| shape.rows.capacity * shape.heads.scored_width(),
    batch_norm: |shape| shape.rows.capacity * shape.width,
    bias_gradient: |shape| shape.rows.capacity * shape.width,
    clock: |_| 1,
    collect_sparse: |shape| shape.neighborhood.graph_nodes * NODE,
    count_not_finite: |shape| shape.len,
    dropout: |shape| shape.graph_nodes * shape.width,
    gather: |shape| shape.graph_nodes * shape.width,
    gemm: |shape| (shape.rows.capacity * shape.inputs.max(shape.outputs)).max(shape.inputs * shape.outputs),
    hide_links: |shape| shape.sources.capacity * NODE,
    layer_norm: |shape| shape.rows.capacity * shape.width,
    lazy_adam: |shape| shape.weight.values(),
    link_loss: |shape| shape.bounds().slots() * shape.width.max(shape.negatives),
    list_pairs: |shape| shape.graph_nodes * NODE,
    loss: |shape| shape.rows.capacity * shape.classes,
    moving_average: |shape| shape.graph_nodes,
    propagate: |shape| shape.neighborhood.graph_nodes * shape.width.max(NODE),
    rearrange: |shape| shape.vector_len(),
    relation_gemm: |shape| shape.rows().capacity * shape.inputs.max(shape.outputs),
    retrieval: |shape| shape.candidates * shape.queries.max(shape.width),
    root_scales: |shape| shape.sources.capacity,
    sample: |shape| shape.graph_nodes * (shape.degrees.typical + 4),
    scatter: |shape| shape.graph_nodes * shape.width,
    select_links: |shape| shape.graph_nodes.max(shape.len * NODE),
    sparse_product: |shape| shape.rows.capacity.max(shape.inputs) * shape.outputs.max(NODE),
    thin_edges: |shape| shape.graph_nodes * NODE,
    transpose: |shape| shape.sources.capacity * NODE,
    weigh_edges: |shape| shape.sources.capacity * NODE,
}
