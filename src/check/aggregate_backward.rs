//! Cases for `aggregate_backward`.

use anyhow::Result;

use super::{
    Degrees, Loaded, Output, ROW_SHAPES, Random, Size, Sparse, Step, Table, Tolerance, cycle,
    load_prefix, loaded, poisoned_matrix,
};
use crate::backend::{Activation, AggregateBackward, Backend, Gate, OwnRow, Scales};
use crate::data::padded;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub destinations: Size,
    pub sources: Size,
    pub width: usize,
    /// Of the transposed block, whose rows are sources.
    pub degrees: Degrees,
    pub own_row: OwnRow,
    pub gate: Option<Activation>,
}

pub fn shapes() -> Vec<Shape> {
    let shape = |variant: usize, destinations: Size, more: usize, width, degrees| Shape {
        destinations,
        sources: Size::new(destinations.live + more, destinations.capacity + more),
        width,
        degrees,
        own_row: cycle(&[OwnRow::Added, OwnRow::Beside, OwnRow::Omitted], variant),
        gate: cycle(&[None, Some(Activation::Relu), Some(Activation::Elu)], variant + variant / 3),
    };
    let hubs = Degrees::typical(1).with_hubs(&[257, 256, 290]);
    let mut shapes = vec![
        shape(0, Size::new(5, 9), 20, 41, Degrees::NONE),
        shape(4, Size::full(1150), 400, 3, Degrees::HUBS),
        shape(1, Size::full(300), 0, 602, hubs),
    ];
    shapes.extend((0..9).map(|variant| shape(variant, Size::new(300, 310), 100, 11, hubs)));
    for (i, (rows, width)) in ROW_SHAPES.into_iter().enumerate() {
        shapes.extend([0, 1].map(|k| shape(i + k, rows, 13 * k, width, Degrees::typical(4))));
    }
    shapes
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    pub graph: Sparse,
    /// Its row scales are the forward block's column scales, and the other way round.
    pub transposed: Sparse,
    pub gradient: Table,
    pub gate: Table,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { destinations, sources, width, degrees, own_row, .. } = shape;
        let graph_nodes = sources.capacity + 50;
        let stride = padded(width);
        let gradient_width = if own_row == OwnRow::Beside { 2 * stride } else { width };
        let gradient = Table::from_fn(random.precision, destinations, gradient_width, |_, j| {
            if j % stride < width { random.between(-1.0, 1.0) } else { 0.0 }
        });
        Case {
            shape,
            step: Step::new(&[destinations, sources], graph_nodes, random),
            graph: Sparse::graph(graph_nodes, Degrees::typical(1), &[], random),
            transposed: Sparse::block(sources.live, destinations.live, degrees, random).sorted(),
            gradient,
            gate: random.gate(sources, width),
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { destinations, sources, width, own_row, gate, .. } = self.shape;
        let step = self.step.load(backend)?;
        let graph = self.graph.load_graph(backend)?;
        let transposed = self.transposed.load_edges(backend, sources)?;
        let scales = Scales {
            row: load_prefix(backend, &self.transposed.column_scales, destinations.capacity)?,
            column: load_prefix(backend, &self.transposed.row_scales, sources.capacity)?,
        };
        let gradient = self.gradient.load(backend)?;
        let activations = self.gate.load(backend)?;
        let tolerance = Tolerance::of_sum(transposed.longest_row, 2.0);
        loaded(
            poisoned_matrix(backend, self.gradient.precision, sources, width)?,
            move |backend: &mut B, output| {
                backend.aggregate_backward(AggregateBackward {
                    mask: None,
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
                Ok(vec![Output::matrix(backend, "output", output, sources.live, tolerance)?])
            },
        )
    }
}
