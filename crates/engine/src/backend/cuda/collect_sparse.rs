//! Launches `kernels/collect_sparse.cu`.

use super::Cuda;
use super::gather_rows::Neighborhood;
use super::kernels::{
    COLLECT_LANES, COLLECT_SPARSE, COLLECT_SPARSE_COUNT, COLLECT_SPARSE_TERMS, CollectSparseArgs,
    Gather,
};
use super::launch::Work;
use super::prefix::{prefix, prefix_bytes};
use crate::backend::CollectSparse;

/// For `collect_sparse`. `edges` is the smaller of the edges' capacity and `rows` times their
/// longest row, or 0 with no mixing.
pub fn scratch_bytes(rows: usize, edges: usize) -> usize {
    prefix_bytes(rows) + prefix_bytes(most_terms(rows, edges))
}

/// A row's own node can make two terms.
fn most_terms(rows: usize, edges: usize) -> usize {
    edges + 2 * rows
}

pub fn collect_sparse(cuda: &mut Cuda, op: CollectSparse<Cuda>) {
    let rows = op.rows.capacity;
    let is_beside = op.mixing.as_ref().is_some_and(|mixing| mixing.own_row.is_beside());
    assert_eq!(op.output.width, op.table.width * if is_beside { 2 } else { 1 });
    let mut arguments = CollectSparseArgs {
        gather: Gather { rows: op.rows.into(), ..Default::default() },
        table: op.table.input(op.table.offsets.len() - 1),
        table_width: op.table.width as u32,
        mask: op.mask.into(),
        output: op.output.output(rows),
        ..Default::default()
    };
    let mut terms = rows;
    if let Some(mixing) = op.mixing {
        assert!(op.table.offsets.len() > mixing.graph.nodes);
        let Neighborhood { lists, column_nodes, .. } =
            Neighborhood::new(mixing.graph, op.rows, mixing.neighbors, 0);
        terms = most_terms(rows, lists.edges.min(rows.saturating_mul(lists.longest_row)));
        let (row_terms, each_row) = prefix(cuda, ["row terms", "row term tiles"], rows);
        arguments.gather = lists.gather;
        arguments.column_nodes = column_nodes.unwrap_or_default();
        arguments.graph_scales = mixing.graph.input().1;
        arguments.own_row = mixing.own_row.into();
        arguments.terms = row_terms;
        cuda.launch(COLLECT_SPARSE_TERMS, each_row, arguments);
    }
    let (term_entries, each_term) = prefix(cuda, ["term entries", "term entry tiles"], terms);
    arguments.entries = term_entries;
    cuda.launch(COLLECT_SPARSE_COUNT, each_term, arguments);
    cuda.launch(COLLECT_SPARSE, Work::Threads(terms * COLLECT_LANES as usize), arguments);
}
