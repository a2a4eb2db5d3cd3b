//! Cases for `root_scales`.

use anyhow::Result;

use super::{
    Degrees, Loaded, Output, POISON, Random, Size, Sparse, Step, ensure_untouched, loaded,
};
use crate::backend::{Backend, RootScales, Scales};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub destinations: Size,
    pub sources: Size,
}

pub fn shapes() -> Vec<Shape> {
    [
        (Size::full(1), Size::full(1)),
        (Size::new(1, 40), Size::new(37, 50)),
        (Size::new(1100, 1500), Size::full(9000)),
    ]
    .map(|(destinations, sources)| Shape { destinations, sources })
    .into()
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    pub graph: Sparse,
    pub block: Sparse,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { destinations, sources } = shape;
        let graph_nodes = 2 * sources.capacity;
        Case {
            shape,
            step: Step::new(&[destinations, sources], graph_nodes, random),
            graph: Sparse::graph(graph_nodes, Degrees::NONE, &[], random),
            block: Sparse::block(destinations.live, sources.live, Degrees::NONE, random),
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { destinations, sources } = self.shape;
        let step = self.step.load(backend)?;
        let graph = self.graph.load_graph(backend)?;
        let scales = self.block.load_scales(backend, destinations, sources)?;
        let row = backend.filled(destinations.capacity, POISON)?;
        loaded(
            Scales { row, column: backend.filled(sources.capacity, POISON)? },
            move |backend: &mut B, roots| {
                backend.root_scales(RootScales {
                    graph: &graph,
                    destinations: step.rows(0),
                    sources: step.rows(1),
                    scales: &scales,
                    roots,
                });
            },
            move |backend, roots| {
                let parts = [("row", &roots.row, destinations), ("column", &roots.column, sources)];
                let read = |(name, buffer, size): (&str, &B::Buffer<f32>, Size)| {
                    let mut values = backend.read(buffer, size.capacity)?;
                    ensure_untouched(name, &values.split_off(size.live))?;
                    Ok(Output::exact(name, values))
                };
                parts.into_iter().map(read).collect()
            },
        )
    }
}
