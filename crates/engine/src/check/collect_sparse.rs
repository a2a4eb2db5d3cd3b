//! Cases for `collect_sparse`.

use anyhow::{Result, ensure};

use super::{
    Degrees, Loaded, Masking, Neighborhood, NeighborhoodShape, OWN_ROWS, Output, POISON, Random,
    Route, Size, SparseRows, Tolerance, cycle, ensure_untouched, loaded,
};
use crate::backend::{
    Backend, CollectSparse, Memory, OwnRow, SparseBounds, SparseMatrix, SparseMixing,
};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub neighborhood: NeighborhoodShape,
    /// `None` copies the rows, and reads no edge.
    pub own_row: Option<OwnRow>,
    pub width: usize,
    /// How the table's entries spread over its rows.
    pub entries: Degrees,
    pub dropout: f32,
}

pub fn shapes() -> Vec<Shape> {
    let own_rows: Vec<_> = OWN_ROWS.map(Some).into_iter().chain([None]).collect();
    let routes = [Route::Graph, Route::RowsToNodes, Route::Nodes];
    let vary = |(index, (neighborhood, width)): (usize, (NeighborhoodShape, usize))| Shape {
        neighborhood: neighborhood.by(cycle(&routes, index)),
        own_row: cycle(&own_rows, index),
        width,
        entries: Degrees::typical(3).with_hubs(&[16, 17, 300]),
        dropout: cycle(&[0.0, 0.3], index),
    };
    let mut shapes: Vec<_> = NeighborhoodShape::with_widths().enumerate().map(vary).collect();
    // The rows that need more than one pass of a grid, with no edges read and then with no entries.
    shapes.push(Shape { own_row: None, ..shapes[11] });
    shapes.push(Shape { entries: Degrees::NONE, ..shapes[11] });
    shapes.push(Shape {
        neighborhood: NeighborhoodShape::GIANT_HUB,
        entries: Degrees::typical(1),
        ..shapes[3]
    });
    shapes
}

pub struct Case {
    pub shape: Shape,
    pub neighborhood: Neighborhood,
    pub table: SparseRows,
    pub mask: Option<Masking>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let nodes = Size::full(shape.neighborhood.graph_nodes);
        Case {
            shape,
            neighborhood: Neighborhood::new(shape.neighborhood, random),
            table: SparseRows::new(nodes, shape.width, shape.entries, random),
            mask: random.masking(shape.dropout),
        }
    }

    /// The tightest bounds on the output.
    pub fn bounds(&self) -> SparseBounds {
        let len = |node: u32| self.table.rows[node as usize].len();
        let row_len = |(row, &node): (usize, &u32)| {
            let Some(own_row) = self.shape.own_row else { return len(node) };
            let columns = self.neighborhood.columns_of(row).iter();
            let of_edges: usize =
                columns.map(|&column| len(self.neighborhood.node_of(column))).sum();
            of_edges
                + len(node) * (usize::from(own_row.is_added()) + usize::from(own_row.is_beside()))
        };
        SparseBounds::of(self.neighborhood.row_nodes().iter().enumerate().map(row_len))
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let own_row = self.shape.own_row;
        let neighborhood = self.neighborhood.load(backend)?;
        let table = self.table.load(backend)?;
        let mut bounds = self.bounds();
        bounds.entries += 5;
        let output = SparseMatrix {
            offsets: backend.filled(self.shape.neighborhood.rows.capacity + 1, POISON)?,
            columns: backend.filled(bounds.entries, POISON)?,
            values: backend.filled(bounds.entries, POISON)?,
            width: table.width * if own_row.is_some_and(OwnRow::is_beside) { 2 } else { 1 },
            bounds,
        };
        loaded(
            output,
            move |backend: &mut B, output| {
                let graph = &neighborhood.graph;
                let neighbors = neighborhood.neighbors();
                backend.collect_sparse(CollectSparse {
                    rows: neighborhood.step.rows(0),
                    table: &table,
                    mixing: own_row.map(|own_row| SparseMixing { graph, neighbors, own_row }),
                    mask: neighborhood.step.mask(self.mask),
                    output,
                });
            },
            |backend, output| self.read(backend, output),
        )
    }

    fn read<M: Memory>(&self, memory: &mut M, output: &SparseMatrix<M>) -> Result<Vec<Output>> {
        let rows = self.shape.neighborhood.rows.live;
        let offsets = memory.read(&output.offsets, rows + 1)?;
        let len = offsets[rows] as usize;
        let capacity = output.bounds.entries;
        ensure!(
            len <= capacity,
            "the rows end at entry {len}, beyond their capacity of {capacity}"
        );
        let mut values = memory.read(&output.values, capacity)?;
        ensure_untouched("values", &values.split_off(len))?;
        Ok(vec![
            Output::exact("offsets", offsets.iter().map(|&offset| offset as f64)),
            Output::exact("columns", memory.read(&output.columns, len)?),
            Output::vector(
                "values",
                values,
                Tolerance { relative: 4.0 * f64::from(f32::EPSILON), absolute: 0.0 },
            ),
        ])
    }
}
