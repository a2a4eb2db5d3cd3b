//! Cases for `aggregate_products`.

use anyhow::Result;

use super::{
    Epilogue, EpilogueShape, Loaded, Neighborhood, NeighborhoodShape, OWN_ROWS, Output, Random,
    Route, Table, Tolerance, cycle, loaded,
};
use crate::backend::{AggregateProducts, Backend, OwnRow};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub neighborhood: NeighborhoodShape,
    pub width: usize,
    pub own_row: OwnRow,
    pub epilogue: EpilogueShape,
}

pub fn shapes() -> Vec<Shape> {
    let with_hubs = [(NeighborhoodShape::WITH_HUBS, 11); 16].into_iter();
    let sizes = with_hubs
        .chain(NeighborhoodShape::with_widths())
        .chain([(NeighborhoodShape::GIANT_HUB, 3)]);
    let vary = |(index, (neighborhood, width)): (usize, (NeighborhoodShape, usize))| Shape {
        neighborhood: neighborhood.by(cycle(&Route::ALL, index)),
        width,
        own_row: cycle(&OWN_ROWS, index + index / 4),
        epilogue: EpilogueShape::variant(index),
    };
    sizes.enumerate().map(vary).collect()
}

pub struct Case {
    pub shape: Shape,
    pub neighborhood: Neighborhood,
    pub source: Table,
    pub epilogue: Epilogue,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        Case {
            shape,
            neighborhood: Neighborhood::new(shape.neighborhood, random),
            source: random.parts(
                shape.neighborhood.source_rows(),
                shape.width,
                shape.own_row.is_beside(),
            ),
            epilogue: Epilogue::new(shape.epilogue, shape.width, random),
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { width, own_row, epilogue, .. } = self.shape;
        let rows = self.shape.neighborhood.rows;
        let neighborhood = self.neighborhood.load(backend)?;
        let source = self.source.load(backend)?;
        let weights = self.epilogue.parameters.load(backend)?;
        let tolerance =
            Tolerance::of_sum(self.neighborhood.longest_row(), 4.0 / (1.0 - epilogue.dropout));
        loaded(
            epilogue.output(backend, rows, width)?,
            move |backend: &mut B, output| {
                backend.aggregate_products(AggregateProducts {
                    graph: &neighborhood.graph,
                    rows: neighborhood.step.rows(0),
                    neighbors: neighborhood.neighbors(),
                    source: neighborhood.source(&source),
                    own_row,
                    epilogue: self.epilogue.operands(&weights, &neighborhood.step),
                    output,
                });
            },
            move |backend, output| {
                Ok(vec![Output::matrix(backend, "output", output, rows.live, tolerance)?])
            },
        )
    }
}
