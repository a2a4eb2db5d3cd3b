//! Readies the operands of `kernels/common/gather.cuh`, which every sum over edges shares.

use super::Cuda;
use super::kernels::{AGGREGATE_HUBS, Gather, Hubs, ScalesIn, THREAD_EDGES, TILE, Table};
use super::launch::Work;
use super::memory::Ptr;
use crate::backend::{Edges, Neighbors, OwnRow, Precision, Propagation, Rows, Scales, Source};

/// A [`Gather`], with the bounds that size its launch.
pub struct RowLists {
    pub gather: Gather,
    pub rows: usize,
    pub edges: usize,
    pub longest_row: usize,
}

/// The edges of each row of a forward pass.
pub struct Neighborhood {
    pub lists: RowLists,
    /// Each column's node, unless that is the column itself.
    pub column_nodes: Option<Ptr<u32>>,
    graph_nodes: usize,
    /// The least rows of a source that is not by node.
    source_rows: usize,
}

impl Neighborhood {
    /// For sums of `stride` columns.
    pub fn new(
        graph: &Propagation<Cuda>,
        rows: Rows<Cuda>,
        neighbors: Neighbors<Cuda>,
        stride: usize,
    ) -> Self {
        let (graph_edges, graph_scales) = graph.input();
        let mut gather = Gather {
            rows: rows.into(),
            edges: graph_edges,
            scales: graph_scales,
            stride: stride as u32,
            ..Default::default()
        };
        let mut column_nodes = None;
        let mut source_rows = rows.capacity;
        let edges = match neighbors {
            Neighbors::All => {
                gather.lists = gather.rows.nodes;
                &graph.edges
            }
            Neighbors::Sampled { edges, scales, sources, by_node } => {
                gather.edges = edges.input(rows.capacity);
                if by_node {
                    gather.scales.row = scales.input(rows.capacity, 0).row;
                } else {
                    gather.scales = scales.input(rows.capacity, sources.capacity);
                    column_nodes = Some(sources.nodes.ptr());
                    source_rows = sources.capacity;
                }
                edges
            }
        };
        let lists = RowLists::of_edges(gather, rows.capacity, edges);
        Neighborhood { lists, column_nodes, graph_nodes: graph.nodes, source_rows }
    }

    /// The rows that the edges point at, from `first_column` on.
    pub fn table(&self, source: Source<Cuda>, precision: Precision, first_column: usize) -> Table {
        assert_eq!(source.matrix.stride(), first_column + self.lists.gather.stride as usize);
        self.inner_table(source, precision, first_column)
    }

    /// The same for rows that go on after the columns that are summed.
    pub fn inner_table(
        &self,
        source: Source<Cuda>,
        precision: Precision,
        first_column: usize,
    ) -> Table {
        assert!(source.matrix.stride() >= first_column + self.lists.gather.stride as usize);
        assert!(source.by_node || self.column_nodes.is_some());
        let rows = if source.by_node { self.graph_nodes } else { self.source_rows };
        Table {
            matrix: source.matrix.input(precision, rows),
            first_column: first_column as u32,
            rows: self.column_nodes.filter(|_| source.by_node).unwrap_or_default(),
        }
    }
}

impl RowLists {
    fn of_edges(gather: Gather, rows: usize, edges: &Edges<Cuda>) -> Self {
        let gather = Gather { hubs: edges.hub_list(rows), values: edges.weight_input(), ..gather };
        RowLists { gather, rows, edges: edges.capacity, longest_row: edges.longest_row }
    }

    /// The edges of each source of a backward pass. `scales` are the forward block's.
    pub fn transposed(
        destinations: Rows<Cuda>,
        sources: Rows<Cuda>,
        transposed: &Edges<Cuda>,
        scales: &Scales<Cuda>,
        stride: usize,
    ) -> Self {
        let forward = scales.input(destinations.capacity, sources.capacity);
        let gather = Gather {
            rows: sources.into(),
            edges: transposed.input(sources.capacity),
            scales: ScalesIn { row: forward.column, column: forward.row },
            stride: stride as u32,
            ..Default::default()
        };
        Self::of_edges(gather, sources.capacity, transposed)
    }

    /// Lists the hubs, unless there can be none or they came listed. The gather is then ready to launch.
    pub fn list_hubs(&mut self, cuda: &mut Cuda) {
        if self.can_have_hubs() && self.gather.hubs.capacity == 0 {
            self.start_hub_list(cuda);
            cuda.launch(AGGREGATE_HUBS, Work::Threads(self.rows), self.gather);
        }
    }

    /// Gives the gather an empty list of hubs, in scratch.
    pub fn start_hub_list(&mut self, cuda: &mut Cuda) {
        self.gather.hubs = Hubs::new(cuda.scratch_with_zeros("hubs", 2 + self.rows, 2), self.rows);
    }

    /// The work of the whole gather.
    pub fn work(&self) -> Work {
        let units = self.rows * self.gather.stride as usize / 8;
        if !self.can_have_hubs() {
            return Work::Threads(units);
        }
        Work::Blocks(units.div_ceil(TILE as usize).max(self.edges / THREAD_EDGES as usize))
    }

    fn can_have_hubs(&self) -> bool {
        self.longest_row > THREAD_EDGES as usize
    }
}

/// The scratch of a gather over this many rows.
pub fn hub_bytes(rows: usize) -> usize {
    (2 + rows) * size_of::<u32>()
}

/// Where the neighbours' part starts in a row that may have the own row's part beside it.
pub fn first_sum_column(own_row: OwnRow, stride: usize) -> usize {
    if own_row.is_beside() { stride } else { 0 }
}
