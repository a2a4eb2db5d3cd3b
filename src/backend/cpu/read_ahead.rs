//! What each operation that reads a mapped file at random asks for before it starts.

use super::Cpu;
use crate::backend::{Aggregate, Edges, Matrix, Neighbors, Values};
use crate::read_ahead::{read_ahead, row};

impl Edges<Cpu> {
    /// For the graph's own edges.
    pub(super) fn read_ahead(&self, nodes: &[u32]) {
        let list = |node: usize| self.offsets[node] as usize..self.offsets[node + 1] as usize;
        read_ahead(&self.columns, nodes, |node| [list(node as usize)]);
    }
}

impl Matrix<Cpu> {
    /// For a matrix with a row a node: asks for the rows that `wanted` gives for each of `nodes`.
    pub fn read_ahead<Rows: IntoIterator<Item = u32>>(
        &self,
        nodes: &[u32],
        wanted: impl Fn(u32) -> Rows + Sync,
    ) {
        let stride = self.stride();
        let ranges = |node| wanted(node).into_iter().map(move |node| row(node, stride));
        match &self.values {
            Values::F32(values) => read_ahead(values, nodes, ranges),
            Values::Bf16(values) => read_ahead(values, nodes, ranges),
        }
    }
}

impl Aggregate<'_, Cpu> {
    pub(super) fn read_ahead(&self) {
        let (graph, nodes, source) = (&self.graph.edges, self.rows.live(), self.source.matrix);
        if !self.source.by_node {
            return;
        }
        match self.neighbors {
            Neighbors::All => {
                graph.read_ahead(nodes);
                source.read_ahead(nodes, |node| graph.of_row(node as usize).iter().copied());
            }
            Neighbors::Sampled { edges, by_node, .. } => {
                let live = edges.offsets[0] as usize..edges.offsets[nodes.len()] as usize;
                let all = &**self.rows.nodes;
                let node = |column| [if by_node { column } else { all[column as usize] }];
                source.read_ahead(&edges.columns[live], node);
            }
        }
        source.read_ahead(nodes, |node| [node]);
    }
}
