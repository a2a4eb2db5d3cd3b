//! Cases for `aggregate_backward`, `aggregate_products_backward` and `propagate_backward`.

use anyhow::Result;

use super::propagate::Place;
use super::{
    Degrees, Loaded, Masking, OWN_ROWS, Output, ROW_SHAPES, Random, Size, Sparse, Step, Table,
    Tolerance, cycle, load_prefix, loaded, poisoned_matrix, side_by_side_width,
};
use crate::backend::{
    Activation, AggregateBackward, AggregateProductsBackward, Backend, Gate, OwnRow,
    PropagateBackward, Scales,
};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub destinations: Size,
    pub sources: Size,
    pub width: usize,
    /// Of the transposed block, whose rows are sources.
    pub degrees: Degrees,
    pub own_row: OwnRow,
    pub gate: Option<Activation>,
    pub dropout: f32,
    /// Whether it is `aggregate_products_backward`, whose output and not whose input has two parts.
    pub of_products: bool,
    /// With this it is `propagate_backward`, and the own row is added.
    pub propagates: Option<Place>,
}

pub fn shapes() -> Vec<Shape> {
    let shape = |variant: usize, destinations: Size, more: usize, width, degrees: Degrees| Shape {
        destinations,
        sources: Size::new(destinations.live + more, destinations.capacity + more),
        width,
        degrees: degrees.with_weights(variant % 5 > 2),
        own_row: cycle(&OWN_ROWS, variant),
        dropout: cycle(&[0.0, 0.3], variant + variant / 4),
        of_products: false,
        propagates: None,
        gate: cycle(&[None, Some(Activation::Relu), Some(Activation::Elu)], variant),
    };
    let hubs = Degrees::typical(1).with_hubs(&[257, 256, 290]);
    let mut shapes = vec![
        shape(0, Size::new(5, 9), 20, 41, Degrees::NONE),
        shape(4, Size::full(1150), 400, 3, Degrees::HUBS),
        shape(1, Size::full(300), 0, 602, hubs),
    ];
    shapes.extend((0..12).map(|variant| shape(variant, Size::new(300, 310), 100, 11, hubs)));
    for (i, (rows, width)) in ROW_SHAPES.into_iter().enumerate() {
        shapes.extend([0, 1].map(|k| shape(i + k, rows, 13 * k, width, Degrees::typical(4))));
    }
    shapes
}

pub fn products_shapes() -> Vec<Shape> {
    let bare = |shape| Shape { gate: None, dropout: 0.0, of_products: true, ..shape };
    shapes().into_iter().map(bare).collect()
}

pub fn propagate_shapes() -> Vec<Shape> {
    let placed = |(index, shape)| Shape {
        own_row: OwnRow::Added,
        propagates: Some(Place::variant(index + index / 4)),
        ..shape
    };
    products_shapes().into_iter().enumerate().map(placed).collect()
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    pub graph: Sparse,
    /// Its row scales are the forward block's column scales, and the other way round.
    pub transposed: Sparse,
    pub gradient: Table,
    pub gate: Table,
    pub mask: Option<Masking>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { destinations, sources, width, degrees, own_row, .. } = shape;
        let graph_nodes = sources.capacity + 50;
        let has_two_parts = own_row.is_beside() && !shape.of_products;
        let has_two_parts = shape.propagates.map_or(has_two_parts, |place| !place.is_last);
        let gradient = random.parts(destinations, width, has_two_parts);
        Case {
            shape,
            step: Step::new(&[destinations, sources], graph_nodes, random),
            graph: Sparse::graph(graph_nodes, Degrees::typical(1), &[], random),
            transposed: Sparse::block(sources.live, destinations.live, degrees, random).sorted(),
            gradient,
            gate: random.gate(sources, width),
            mask: random.masking(shape.dropout),
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { destinations, sources, width, own_row, gate, dropout, of_products, .. } =
            self.shape;
        let step = self.step.load(backend)?;
        let graph = self.graph.load_graph(backend)?;
        let transposed = self.transposed.load_edges(backend, sources)?;
        let scales = Scales {
            row: load_prefix(backend, &self.transposed.column_scales, destinations.capacity)?,
            column: load_prefix(backend, &self.transposed.row_scales, sources.capacity)?,
        };
        let gradient = self.gradient.load(backend)?;
        let activations = self.gate.load(backend)?;
        let tolerance = Tolerance::of_sum(transposed.longest_row, 2.0 / (1.0 - dropout));
        let output_width = match self.shape.propagates {
            Some(Place { is_first: false, .. }) => 2 * vrgnn_store::padded(width),
            _ if of_products => side_by_side_width(own_row, width),
            _ => width,
        };
        loaded(
            poisoned_matrix(backend, self.gradient.precision, sources, output_width)?,
            move |backend: &mut B, output| {
                if let Some(place) = self.shape.propagates {
                    return backend.propagate_backward(PropagateBackward {
                        graph: &graph,
                        destinations: step.rows(0),
                        sources: step.rows(1),
                        transposed: &transposed,
                        scales: &scales,
                        width,
                        factor: place.factor(),
                        gradient: &gradient,
                        output,
                    });
                }
                if of_products {
                    return backend.aggregate_products_backward(AggregateProductsBackward {
                        graph: &graph,
                        destinations: step.rows(0),
                        sources: step.rows(1),
                        transposed: &transposed,
                        scales: &scales,
                        own_row,
                        gradient: &gradient,
                        output,
                    });
                }
                backend.aggregate_backward(AggregateBackward {
                    mask: step.mask(self.mask),
                    graph: &graph,
                    destinations: step.rows(0),
                    sources: step.rows(1),
                    transposed: &transposed,
                    scales: &scales,
                    own_row,
                    gradient: &gradient,
                    gate: gate.map(|activation| Gate { activation, output: &activations }),
                    output,
                });
            },
            move |backend, output| {
                Ok(vec![Output::side_by_side(
                    backend,
                    "output",
                    output,
                    sources.live,
                    width,
                    tolerance,
                )?])
            },
        )
    }
}
