//! Cases for `thin_edges`.

use anyhow::Result;

use super::{
    Degrees, Loaded, Output, POISON, Random, Size, Sparse, Step, ensure_untouched, loaded,
};
use crate::backend::{Backend, Block, Edges, Scales, ThinEdges, Thinning};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub rows: Size,
    pub graph_nodes: usize,
    pub degrees: Degrees,
    pub fanout: usize,
}

pub fn shapes() -> Vec<Shape> {
    let sizes = [
        (Size::new(1, 9), 20, Degrees::NONE, 3),
        (Size::full(37), 37, Degrees::typical(5), 1),
        (Size::new(256, 300), 1500, Degrees::HUBS, 33),
        (Size::new(1100, 1200), 1300, Degrees::HUBS, 5),
    ];
    let each_way = |(rows, graph_nodes, degrees, fanout): (_, _, Degrees, _)| {
        [false, true].map(|is_weighted| Shape {
            rows,
            graph_nodes,
            degrees: degrees.with_weights(is_weighted),
            fanout,
        })
    };
    sizes.into_iter().flat_map(each_way).collect()
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    pub graph: Sparse,
    pub thinning: Thinning,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let step = Step::new(&[shape.rows], shape.graph_nodes, random);
        let graph = Sparse::graph(shape.graph_nodes, shape.degrees, &step.nodes, random);
        Case { shape, step, graph, thinning: Thinning { fanout: shape.fanout, key: random.key() } }
    }

    /// How many edges the rows keep.
    pub fn kept(&self) -> usize {
        let degrees = self.step.nodes.iter().map(|&node| self.graph.rows[node as usize].len());
        degrees.map(|degree| degree.min(self.shape.fanout)).sum()
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { rows, degrees, fanout, .. } = self.shape;
        let step = self.step.load(backend)?;
        let graph = self.graph.load_graph(backend)?;
        let capacity = self.kept() + 1;
        let mut edges = Edges::new(backend, rows.capacity, capacity, fanout)?;
        edges.weights =
            degrees.is_weighted.then(|| backend.filled(capacity, POISON)).transpose()?;
        let scales =
            Scales { row: backend.filled(rows.capacity, POISON)?, column: backend.allocate(0)? };
        loaded(
            Block { edges, scales, by_node: true },
            move |backend: &mut B, output| {
                let thinning = self.thinning;
                backend.thin_edges(ThinEdges {
                    graph: &graph,
                    rows: step.rows(0),
                    thinning,
                    output,
                });
            },
            move |backend, Block { edges, scales, .. }| {
                let mut outputs = Vec::from(Output::edges(backend, "kept", edges, rows.live)?);
                let mut row_scales = backend.read(&scales.row, rows.capacity)?;
                ensure_untouched("scales", &row_scales.split_off(rows.live))?;
                outputs.push(Output::exact("scales", row_scales));
                if let Some(weights) = &edges.weights {
                    let mut weights = backend.read(weights, capacity)?;
                    ensure_untouched("weights", &weights.split_off(capacity - 1))?;
                    outputs.push(Output::exact("weights", weights));
                }
                Ok(outputs)
            },
        )
    }
}
