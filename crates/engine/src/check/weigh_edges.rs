//! Cases for `weigh_edges`.

use anyhow::Result;

use super::{
    Degrees, Loaded, Output, POISON, Random, Size, Sparse, Step, ensure_untouched, loaded,
};
use crate::backend::{Backend, WeighEdges};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub destinations: Size,
    pub sources: Size,
    pub degrees: Degrees,
    pub by_node: bool,
    pub is_transposed: bool,
}

pub fn shapes() -> Vec<Shape> {
    let sizes = [
        (Size::new(20, 30), Size::new(50, 70), Degrees::NONE),
        (Size::full(37), Size::full(37), Degrees::typical(30)),
        (Size::new(170, 200), Size::new(1500, 2000), Degrees::HUBS.with_popular(&[150])),
    ];
    let each_way = |(destinations, sources, degrees)| {
        [(false, false), (true, false), (false, true)].map(|(by_node, is_transposed)| Shape {
            destinations,
            sources,
            degrees,
            by_node,
            is_transposed,
        })
    };
    sizes.into_iter().flat_map(each_way).collect()
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    /// It has the block's edges, and more.
    pub graph: Sparse,
    /// By edge of the graph. An edge and its reverse differ.
    pub graph_weights: Vec<f32>,
    /// As the operation gets it.
    pub block: Sparse,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { destinations, sources, degrees, .. } = shape;
        let graph_nodes = sources.capacity + 50;
        let step = Step::new(&[destinations, sources], graph_nodes, random);
        let mut graph = Sparse::graph(graph_nodes, Degrees::typical(2), &[], random);
        let mut block = Sparse::block(destinations.live, sources.live, degrees, random);
        let node_of = |column: &u32| step.nodes[*column as usize];
        let mut transposed = vec![Vec::new(); sources.live];
        for (row, columns) in (0..).zip(&mut block.rows) {
            let list = &mut graph.rows[node_of(&row) as usize];
            list.extend(columns.iter().map(node_of));
            list.sort_unstable();
            list.dedup();
            columns.iter().for_each(|&column| transposed[column as usize].push(row));
            if shape.by_node {
                *columns = columns.iter().map(node_of).collect();
            }
        }
        if shape.is_transposed {
            block.rows = transposed;
        }
        let graph_weights = random.floats(graph.rows.iter().map(Vec::len).sum(), 0.1, 9.0);
        Case { shape, step, graph, graph_weights, block }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { destinations, sources, by_node, is_transposed, .. } = self.shape;
        let step = self.step.load(backend)?;
        let mut graph = self.graph.load_graph(backend)?;
        graph.edges.weights = Some(backend.upload(&self.graph_weights)?);
        let mut edges =
            self.block.load_edges(backend, if is_transposed { sources } else { destinations })?;
        edges.weights = Some(backend.filled(edges.capacity, POISON)?);
        loaded(
            edges,
            move |backend: &mut B, edges| {
                let rows = step.rows(is_transposed.into());
                backend.weigh_edges(WeighEdges {
                    graph: &graph,
                    rows,
                    columns: step.rows((!is_transposed).into()),
                    by_node,
                    is_transposed,
                    edges,
                });
            },
            move |backend, edges| {
                let buffer = edges.weights.as_ref().expect("the edges have room for weights");
                let mut weights = backend.read(buffer, edges.capacity)?;
                ensure_untouched(
                    "weights",
                    &weights.split_off(self.block.rows.iter().map(Vec::len).sum()),
                )?;
                Ok(vec![Output::exact("weights", weights)])
            },
        )
    }
}
