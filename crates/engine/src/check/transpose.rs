//! Cases for `transpose`.

use anyhow::Result;

use super::{
    Degrees, Loaded, Output, POISON, Random, Size, Sparse, Step, ensure_hubs_are_listed, loaded,
};
use crate::backend::{Backend, Edges, Transpose};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub destinations: Size,
    pub sources: Size,
    pub degrees: Degrees,
}

pub fn shapes() -> Vec<Shape> {
    let popular = Degrees::typical(2).with_popular(&[31, 33, 257, 1100, 2500]);
    [
        (Size::full(1), Size::full(1), Degrees::NONE),
        (Size::new(20, 30), Size::new(50, 70), Degrees::NONE),
        (Size::new(1, 9), Size::new(300, 400), Degrees::typical(0).with_hubs(&[280])),
        (Size::full(37), Size::full(37), Degrees::typical(30)),
        (Size::new(70, 200), Size::new(1500, 2000), Degrees::HUBS),
        (Size::new(2600, 2700), Size::full(3000), popular),
        // Long lists that span more than 2¹⁵ destinations.
        (
            Size::full(34_000),
            Size::full(34_100),
            Degrees::NONE.with_popular(&[256, 257, 3000, 34_000]),
        ),
        // Sources that need more than 16 bits.
        (Size::full(300), Size::new(70_000, 70_001), Degrees::typical(8).with_popular(&[300])),
    ]
    .map(|(destinations, sources, degrees)| Shape { destinations, sources, degrees })
    .into()
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    pub block: Sparse,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { destinations, sources, degrees } = shape;
        Case {
            shape,
            step: Step::new(&[destinations, sources], sources.capacity, random),
            block: Sparse::block(destinations.live, sources.live, degrees, random),
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { destinations, sources, .. } = self.shape;
        let step = self.step.load(backend)?;
        let edges = self.block.load_edges(backend, destinations)?;
        let transposed = Edges {
            offsets: backend.filled(sources.capacity + 1, POISON)?,
            columns: backend.filled(edges.capacity, POISON)?,
            weights: None,
            capacity: edges.capacity,
            longest_row: destinations.capacity.min(edges.capacity),
            hubs: None,
        }
        .with_hub_list(backend, sources.capacity)?;
        loaded(
            transposed,
            move |backend: &mut B, transposed| {
                let (destinations, sources) = (step.rows(0), step.rows(1));
                backend.transpose(Transpose { destinations, sources, edges: &edges, transposed });
            },
            move |backend, transposed| {
                ensure_hubs_are_listed(backend, transposed, sources)?;
                Ok(Output::edges(backend, "transposed", transposed, sources.live)?.into())
            },
        )
    }
}
