//! Cases for `dropout`.

use anyhow::Result;
use vrgnn_store::padded;

use super::{
    Loaded, Masking, Output, ROW_SHAPES, Random, Size, Step, Table, Tolerance, cycle, loaded,
};
use crate::backend::{Backend, Dropout, Source};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub rows: Size,
    pub graph_nodes: usize,
    pub width: usize,
    pub by_node: bool,
    pub rate: f32,
    /// Which half to fill, of an output that has two.
    pub half: Option<usize>,
}

pub fn shapes() -> Vec<Shape> {
    let mut shapes = vec![];
    for (i, (rows, width)) in ROW_SHAPES.into_iter().enumerate() {
        for (k, half) in [None, Some(0), Some(1)].into_iter().enumerate() {
            let (by_node, rate) = ((i + k) % 2 == 0, cycle(&[0.5, 0.0, 0.1, 0.99999, 0.3], i + k));
            shapes.push(Shape { rows, graph_nodes: 2 * rows.capacity, width, by_node, rate, half });
        }
    }
    shapes
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    pub source: Table,
    pub mask: Option<Masking>,
    /// The output before the launch: NaN where the source goes, and values to keep elsewhere.
    pub before: Table,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { rows, graph_nodes, width, by_node, rate, half } = shape;
        let stride = padded(width);
        let before = match half {
            None => random.table(Size::new(0, rows.capacity), width),
            Some(half) => Table::from_fn(random.precision, rows, 2 * stride, |_, j| match j {
                _ if j / stride == half => f32::NAN,
                _ if j % stride < width => random.between(-1.0, 1.0),
                _ => 0.0,
            }),
        };
        Case {
            shape,
            step: Step::new(&[rows], graph_nodes, random),
            source: random.table(if by_node { Size::full(graph_nodes) } else { rows }, width),
            mask: random.masking(rate),
            before,
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { rows, width, by_node, half, .. } = self.shape;
        let step = self.step.load(backend)?;
        let source = self.source.load(backend)?;
        // The scale may be huge, and the other half of a row is not scaled, so each value has a
        // bound of its own size.
        let scaled = Tolerance { relative: 8.0 * f64::from(f32::EPSILON), absolute: 0.0 };
        let tolerance = self.mask.map_or(Tolerance::EXACT, |_| scaled);
        loaded(
            self.before.load(backend)?,
            move |backend: &mut B, output| {
                backend.dropout(Dropout {
                    rows: step.rows(0),
                    source: Source { matrix: &source, by_node },
                    mask: step.mask(self.mask),
                    first_column: half.unwrap_or(0) * padded(width),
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
