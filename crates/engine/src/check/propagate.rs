//! Cases for `propagate`.

use anyhow::Result;
use vrgnn_store::padded;

use super::{
    Degrees, Loaded, Neighborhood, NeighborhoodShape, Output, Random, Route, Size, Table,
    Tolerance, cycle, loaded, output_precision, poisoned_matrix,
};
use crate::backend::{Backend, Propagate};

/// Where a layer stands among the light model's.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub is_first: bool,
    pub is_last: bool,
}

impl Place {
    pub(super) fn variant(index: usize) -> Self {
        Place { is_first: index % 2 == 1, is_last: index % 4 > 1 }
    }

    pub fn factor(self) -> f32 {
        if self.is_last { 0.25 } else { 1.0 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub neighborhood: NeighborhoodShape,
    pub width: usize,
    pub place: Place,
}

pub fn shapes() -> Vec<Shape> {
    // No cache holds this one's source.
    let far = NeighborhoodShape {
        sources: Size::full(13_000),
        graph_nodes: 13_000,
        degrees: Degrees::HUBS,
        ..NeighborhoodShape::WITH_HUBS
    };
    let sizes = [(NeighborhoodShape::WITH_HUBS, 11); 16]
        .into_iter()
        .chain([(far, 128); 2])
        .chain(NeighborhoodShape::with_widths())
        .chain([(NeighborhoodShape::GIANT_HUB, 3)]);
    let vary = |(index, (neighborhood, width)): (usize, (NeighborhoodShape, usize))| Shape {
        neighborhood: neighborhood.by(cycle(&Route::ALL, index)),
        width,
        place: Place::variant(index + index / 4),
    };
    sizes.enumerate().map(vary).collect()
}

pub struct Case {
    pub shape: Shape,
    pub neighborhood: Neighborhood,
    pub source: Table,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let neighborhood = Neighborhood::new(shape.neighborhood, random);
        let source =
            random.parts(shape.neighborhood.source_rows(), shape.width, !shape.place.is_first);
        Case { shape, neighborhood, source }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { width, place, .. } = self.shape;
        let rows = self.shape.neighborhood.rows;
        let neighborhood = self.neighborhood.load(backend)?;
        let source = self.source.load(backend)?;
        let tolerance = Tolerance::of_sum(self.neighborhood.longest_row(), 3.0);
        let precision = output_precision(backend, place.is_last);
        let output_width = if place.is_last { width } else { 2 * padded(width) };
        loaded(
            poisoned_matrix(backend, precision, rows, output_width)?,
            move |backend: &mut B, output| {
                backend.propagate(Propagate {
                    graph: &neighborhood.graph,
                    rows: neighborhood.step.rows(0),
                    neighbors: neighborhood.neighbors(),
                    source: neighborhood.source(&source),
                    width,
                    factor: place.factor(),
                    output,
                });
            },
            move |backend, output| {
                Ok(vec![Output::side_by_side(
                    backend, "output", output, rows.live, width, tolerance,
                )?])
            },
        )
    }
}
