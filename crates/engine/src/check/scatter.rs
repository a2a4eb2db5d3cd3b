//! Cases for `scatter`.

use anyhow::Result;

use super::{Loaded, Output, ROW_SHAPES, Random, Size, Step, Table, Tolerance, loaded};
use crate::backend::{Backend, Scatter};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub rows: Size,
    pub graph_nodes: usize,
    pub width: usize,
}

pub fn shapes() -> Vec<Shape> {
    ROW_SHAPES.map(|(rows, width)| Shape { rows, graph_nodes: 2 * rows.capacity, width }).into()
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    pub source: Table,
    pub table: Table,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { rows, graph_nodes, width } = shape;
        Case {
            shape,
            step: Step::new(&[rows], graph_nodes, random),
            source: random.table(rows, width),
            table: random.table(Size::full(graph_nodes), width),
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let step = self.step.load(backend)?;
        let source = self.source.load(backend)?;
        loaded(
            self.table.load(backend)?,
            move |backend: &mut B, table| {
                backend.scatter(Scatter { rows: step.rows(0), source: &source, table });
            },
            |backend, table| {
                Ok(vec![Output::matrix(backend, "table", table, table.rows, Tolerance::EXACT)?])
            },
        )
    }
}
