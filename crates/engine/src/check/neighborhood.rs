//! A step's rows with their edges, which every case of a forward sum over edges starts from.

use anyhow::Result;

use super::{Degrees, LoadedStep, ROW_SHAPES, Random, Size, Sparse, Step};
use crate::backend::{Edges, Matrix, Memory, Neighbors, Propagation, Scales, Source};

/// How an edge leads to a row of the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Every edge of the graph; the source is by node.
    Graph,
    /// A block whose columns are rows of the step, as the source's rows are.
    Rows,
    /// The same block, over a source that is by node.
    RowsToNodes,
    /// A block whose columns are node ids.
    Nodes,
}

impl Route {
    pub const ALL: [Route; 4] = [Route::Graph, Route::Rows, Route::RowsToNodes, Route::Nodes];

    pub fn reads_by_node(self) -> bool {
        self != Route::Rows
    }
}

#[derive(Clone, Copy, Debug)]
pub struct NeighborhoodShape {
    pub rows: Size,
    pub sources: Size,
    pub graph_nodes: usize,
    pub degrees: Degrees,
    pub route: Route,
}

impl NeighborhoodShape {
    pub(super) const WITH_HUBS: Self = NeighborhoodShape {
        rows: Size::new(23, 30),
        sources: Size::new(1150, 1200),
        graph_nodes: 1300,
        degrees: Degrees::HUBS,
        route: Route::Graph,
    };

    pub(super) const GIANT_HUB: Self = NeighborhoodShape {
        rows: Size::new(2, 3),
        sources: Size::full(100_001),
        graph_nodes: 100_001,
        degrees: Degrees::NONE.with_hubs(&[100_000]),
        route: Route::Graph,
    };

    /// Every width, with a row past one chunk; then no edges, and hubs in every row.
    pub(super) fn with_widths() -> impl Iterator<Item = (Self, usize)> {
        let widths = ROW_SHAPES.map(|(rows, width)| {
            let sources = Size::new(rows.live + 310, rows.capacity + 310);
            let graph_nodes = sources.capacity + 50;
            let degrees = Degrees::typical(4).with_hubs(&[300]);
            (Self { rows, sources, graph_nodes, degrees, route: Route::Graph }, width)
        });
        let others = [Degrees::NONE, Degrees::typical(20), Degrees::typical(500)];
        let all = widths
            .into_iter()
            .chain(others.map(|degrees| (Self { degrees, ..Self::WITH_HUBS }, 11)));
        all.enumerate()
            .map(|(index, (shape, width))| (shape.with_weights(index % 5 % 2 == 1), width))
    }

    pub(super) fn with_weights(self, is_weighted: bool) -> Self {
        Self { degrees: self.degrees.with_weights(is_weighted), ..self }
    }

    pub(super) fn by(self, route: Route) -> Self {
        Self { route, ..self }
    }

    /// The rows of a matrix that has one for every node, or one for each source.
    pub fn table_rows(self, by_node: bool) -> Size {
        if by_node { Size::full(self.graph_nodes) } else { self.sources }
    }

    pub fn source_rows(self) -> Size {
        self.table_rows(self.route.reads_by_node())
    }
}

pub struct Neighborhood {
    pub shape: NeighborhoodShape,
    pub step: Step,
    pub graph: Sparse,
    /// Without edges on [`Route::Graph`], and without column scales on [`Route::Nodes`].
    pub block: Sparse,
}

impl Neighborhood {
    pub fn new(shape: NeighborhoodShape, random: &mut Random) -> Self {
        let NeighborhoodShape { rows, sources, graph_nodes, degrees, route } = shape;
        let step = Step::new(&[rows, sources], graph_nodes, random);
        let (graph_degrees, block_degrees) = match route {
            Route::Graph => (degrees, Degrees::NONE),
            _ => (Degrees::typical(1), degrees),
        };
        let graph = Sparse::graph(graph_nodes, graph_degrees, &step.nodes[..rows.live], random);
        let columns = if route == Route::Nodes { graph_nodes } else { sources.live };
        let mut block = Sparse::block(rows.live, columns, block_degrees, random);
        if route == Route::Nodes {
            block.column_scales.clear();
        }
        Neighborhood { shape, step, graph, block }
    }

    /// The nodes of the live rows.
    pub fn row_nodes(&self) -> &[u32] {
        &self.step.nodes[..self.shape.rows.live]
    }

    /// The columns of a live row's edges.
    pub fn columns_of(&self, row: usize) -> &[u32] {
        match self.shape.route {
            Route::Graph => &self.graph.rows[self.step.nodes[row] as usize],
            _ => &self.block.rows[row],
        }
    }

    pub fn node_of(&self, column: u32) -> u32 {
        match self.shape.route {
            Route::Graph | Route::Nodes => column,
            Route::Rows | Route::RowsToNodes => self.step.nodes[column as usize],
        }
    }

    pub fn longest_row(&self) -> usize {
        self.graph.longest_row().max(self.block.longest_row())
    }

    pub(super) fn load<M: Memory>(&self, memory: &mut M) -> Result<LoadedNeighborhood<M>> {
        let NeighborhoodShape { rows, sources, route, .. } = self.shape;
        let columns = if route == Route::Nodes { Size::full(0) } else { sources };
        Ok(LoadedNeighborhood {
            step: self.step.load(memory)?,
            graph: self.graph.load_graph(memory)?,
            edges: self.block.load_edges(memory, rows)?,
            scales: self.block.load_scales(memory, rows, columns)?,
            route,
        })
    }
}

pub(super) struct LoadedNeighborhood<M: Memory> {
    pub step: LoadedStep<M>,
    pub graph: Propagation<M>,
    pub edges: Edges<M>,
    pub scales: Scales<M>,
    route: Route,
}

impl<M: Memory> LoadedNeighborhood<M> {
    pub fn neighbors(&self) -> Neighbors<'_, M> {
        let by_node = self.route == Route::Nodes;
        match self.route {
            Route::Graph => Neighbors::All,
            _ => Neighbors::Sampled {
                edges: &self.edges,
                scales: &self.scales,
                sources: self.step.rows(1),
                by_node,
            },
        }
    }

    pub fn source<'a>(&self, matrix: &'a Matrix<M>) -> Source<'a, M> {
        Source { matrix, by_node: self.route.reads_by_node() }
    }
}
