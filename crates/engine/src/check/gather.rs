//! Cases for `gather`.

use anyhow::Result;

use super::operands::poisoned_matrix;
use super::{Loaded, Output, ROW_SHAPES, Random, Size, Step, Table, Tolerance, cycle, loaded};
use crate::backend::{Backend, Cache, Gather, Home, Matrix, NONE};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub rows: Size,
    pub graph_nodes: usize,
    pub cached: usize,
    pub width: usize,
}

pub fn shapes() -> Vec<Shape> {
    let shape = |(index, (rows, width)): (usize, (Size, usize))| {
        let cached = rows.capacity * cycle(&[1, 0, 1, 2], index);
        Shape { rows, graph_nodes: 2 * rows.capacity, cached, width }
    };
    ROW_SHAPES.into_iter().enumerate().map(shape).collect()
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    pub table: Table,
    pub slot_of: Vec<u32>,
    /// Unlike the table's rows, so that reading the wrong one shows.
    pub cache: Table,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { rows, graph_nodes, cached, width } = shape;
        let mut slot_of = vec![NONE; graph_nodes];
        for (node, slot) in random.distinct(cached, graph_nodes).into_iter().zip(0..) {
            slot_of[node as usize] = slot;
        }
        Case {
            shape,
            step: Step::new(&[rows], graph_nodes, random),
            table: random.table(Size::full(graph_nodes), width),
            slot_of,
            cache: random.table(Size::full(cached), width),
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { rows, graph_nodes, width, .. } = self.shape;
        let step = self.step.load(backend)?;
        // The CPU's overflow memory is a file, which a check has no business writing.
        let home = if B::IS_HOST { Home::Device } else { Home::Overflow };
        let mut table = Matrix::at(backend, home, graph_nodes, width)?;
        table.write(backend, 0, &self.table.values)?;
        let cache =
            Cache { slot_of: backend.upload(&self.slot_of)?, rows: self.cache.load(backend)? };
        loaded(
            poisoned_matrix(backend, self.table.precision, rows, width)?,
            move |backend: &mut B, output| {
                backend.gather(Gather { rows: step.rows(0), table: &table, cache: &cache, output });
            },
            move |backend, output| {
                Ok(vec![Output::matrix(backend, "output", output, rows.live, Tolerance::EXACT)?])
            },
        )
    }
}
