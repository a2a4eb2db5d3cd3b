//! What each operation that reads a mapped file at random asks for before it starts.

use vrgnn_store::read_ahead::{read_ahead, row};

use super::Cpu;
use crate::backend::{Edges, Matrix, Neighbors, Propagation, Rows, Source, Values};

impl Edges<Cpu> {
    /// For the graph's own edges.
    pub(super) fn read_ahead(&self, nodes: &[u32]) {
        let list = |node: usize| self.offsets[node] as usize..self.offsets[node + 1] as usize;
        read_ahead(&self.columns, nodes, |node| [list(node as usize)]);
    }
}

impl Matrix<Cpu> {
    /// For a matrix with a row a node: asks for the rows that `wanted` gives for each of `nodes`.
    pub fn read_ahead<Wanted: IntoIterator<Item = u32>>(
        &self,
        nodes: &[u32],
        wanted: impl Fn(u32) -> Wanted + Sync,
    ) {
        let stride = self.stride();
        let ranges = |node| wanted(node).into_iter().map(move |node| row(node, stride));
        match &self.values {
            Values::F32(values) => read_ahead(values, nodes, ranges),
            Values::Bf16(values) => read_ahead(values, nodes, ranges),
        }
    }
}

/// For a sum of the source's rows over these edges.
pub fn read_neighbors_ahead(
    graph: &Propagation<Cpu>,
    rows: Rows<Cpu>,
    neighbors: Neighbors<Cpu>,
    source: Source<Cpu>,
) {
    if !source.by_node {
        return;
    }
    let nodes = rows.live();
    match neighbors {
        Neighbors::All => {
            graph.edges.read_ahead(nodes);
            source
                .matrix
                .read_ahead(nodes, |node| graph.edges.of_row(node as usize).iter().copied());
        }
        Neighbors::Sampled { edges, sources, by_node, .. } => {
            let live = edges.offsets[0] as usize..edges.offsets[nodes.len()] as usize;
            let all = &**sources.nodes;
            let node = |column| [if by_node { column } else { all[column as usize] }];
            source.matrix.read_ahead(&edges.columns[live], node);
        }
    }
    // A pair's own row is among its node's edges.
    if graph.pairs.is_none() {
        source.matrix.read_ahead(nodes, |node| [node]);
    }
}
