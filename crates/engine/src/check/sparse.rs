//! Graphs and blocks on the host, and their copies on a device.

use anyhow::Result;
use vrgnn_store::Graph;
use vrgnn_store::random::Key;

use super::{Random, Size, load_prefix};
use crate::backend::{Edges, Memory, Propagation, Scales};

/// How edges spread over rows. No row gets more than there are other columns.
#[derive(Clone, Copy, Debug)]
pub struct Degrees {
    /// A fifth of the rows are empty, and the rest have up to twice as many edges as this.
    pub typical: usize,
    /// The edge counts of a few long rows.
    pub hubs: &'static [usize],
    /// The edge counts of a few columns, which are the transpose's long rows.
    pub popular: &'static [usize],
    /// Each row's columns, in place of random ones.
    pub given: Option<Lists>,
    pub is_weighted: bool,
}

#[derive(Clone, Copy)]
pub struct Lists(pub &'static Graph);

impl std::fmt::Debug for Lists {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} edges", self.0.neighbors.len())
    }
}

impl Degrees {
    pub const NONE: Self = Self::typical(0);
    /// Rows at, just past and well past the 256 edges at which a back end may cut them.
    pub const HUBS: Self = Self::typical(4).with_hubs(&[256, 257, 33, 1100, 512]);

    pub const fn typical(typical: usize) -> Self {
        Degrees { typical, hubs: &[], popular: &[], given: None, is_weighted: false }
    }

    pub const fn with_weights(self, is_weighted: bool) -> Self {
        Degrees { is_weighted, ..self }
    }

    pub const fn with_hubs(self, hubs: &'static [usize]) -> Self {
        Degrees { hubs, ..self }
    }

    pub const fn with_popular(self, popular: &'static [usize]) -> Self {
        Degrees { popular, ..self }
    }

    fn draw(self, rows: usize, columns: usize, busy: &[u32], random: &mut Random) -> Vec<Vec<u32>> {
        let mut lengths: Vec<usize> = (0..rows)
            .map(|_| if random.below(5) == 0 { 0 } else { random.below(2 * self.typical + 1) })
            .collect();
        for (i, &length) in self.hubs.iter().enumerate() {
            // The last hub takes the last busy row, where an off-by-one would hide it.
            lengths[busy[((i + 1) * busy.len() - 1) / self.hubs.len()] as usize] = length;
        }
        let mut lists: Vec<Vec<u32>> = (0..)
            .zip(lengths)
            .map(|(row, length)| {
                let others = random.distinct(length.min(columns - 1), columns - 1);
                others.into_iter().map(|column| column + u32::from(column >= row)).collect()
            })
            .collect();
        for &length in self.popular {
            let column = random.below(columns) as u32;
            for row in random.distinct(length.min(rows), rows) {
                if row != column && !lists[row as usize].contains(&column) {
                    lists[row as usize].push(column);
                }
            }
        }
        lists
    }
}

/// Each row's columns, with a scale for every row and column.
#[derive(Clone)]
pub struct Sparse {
    pub rows: Vec<Vec<u32>>,
    pub row_scales: Vec<f32>,
    pub column_scales: Vec<f32>,
    pub is_weighted: bool,
}

impl Sparse {
    /// Columns in random order, and scales under which a row's weights sum to at most 1. The hubs
    /// are among the rows in `busy`.
    pub fn new(
        rows: usize,
        columns: usize,
        degrees: Degrees,
        busy: &[u32],
        random: &mut Random,
    ) -> Self {
        let lists = match degrees.given {
            Some(Lists(given)) => {
                (0..rows as u32).map(|row| given.neighbors_of(row).to_vec()).collect()
            }
            None => degrees.draw(rows, columns, busy, random),
        };
        let row_scale = |list: &Vec<u32>| random.between(0.5, 1.0) / list.len().max(1) as f32;
        Sparse {
            row_scales: lists.iter().map(row_scale).collect(),
            column_scales: random.floats(columns, 0.5, 1.0),
            rows: lists,
            is_weighted: degrees.is_weighted,
        }
    }

    /// A block, or its transpose, with hubs anywhere.
    pub fn block(rows: usize, columns: usize, degrees: Degrees, random: &mut Random) -> Self {
        Self::new(rows, columns, degrees, &Vec::from_iter(0..rows as u32), random)
    }

    pub fn graph(nodes: usize, degrees: Degrees, busy: &[u32], random: &mut Random) -> Self {
        Self::new(nodes, nodes, degrees, busy, random).sorted()
    }

    pub fn sorted(mut self) -> Self {
        self.rows.iter_mut().for_each(|row| row.sort_unstable());
        self
    }

    /// From 0.25 to 1. It is symmetric, so a transpose has the same.
    pub fn weight(&self, row: usize, column: u32) -> f32 {
        let ends = (row as u64 + 1) * (u64::from(column) + 1);
        if self.is_weighted { 0.25 + 0.75 * Key(0).at(ends).unit() } else { 1.0 }
    }

    pub fn longest_row(&self) -> usize {
        self.rows.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// Has spare room for edges if it has any for rows.
    pub(super) fn load_edges<M: Memory>(&self, memory: &mut M, rows: Size) -> Result<Edges<M>> {
        let columns = self.rows.concat();
        let mut offsets = vec![0];
        for row in &self.rows {
            offsets.push(offsets[offsets.len() - 1] + row.len() as u64);
        }
        let longest_row = self.longest_row();
        let capacity = columns.len() + (rows.capacity - rows.live) * longest_row.min(3);
        let weights = self.is_weighted.then(|| {
            let lists = self.rows.iter().enumerate();
            let weights = lists
                .flat_map(|(row, list)| list.iter().map(move |&column| self.weight(row, column)));
            load_prefix(memory, &Vec::from_iter(weights), capacity)
        });
        Ok(Edges {
            weights: weights.transpose()?,
            offsets: load_prefix(memory, &offsets, rows.capacity + 1)?,
            columns: load_prefix(memory, &columns, capacity)?,
            capacity,
            longest_row,
            hubs: None,
        })
    }

    pub(super) fn load_scales<M: Memory>(
        &self,
        memory: &mut M,
        rows: Size,
        columns: Size,
    ) -> Result<Scales<M>> {
        Ok(Scales {
            row: load_prefix(memory, &self.row_scales, rows.capacity)?,
            column: load_prefix(memory, &self.column_scales, columns.capacity)?,
        })
    }

    pub(super) fn load_graph<M: Memory>(&self, memory: &mut M) -> Result<Propagation<M>> {
        let nodes = Size::full(self.rows.len());
        Ok(Propagation {
            nodes: nodes.live,
            lists: nodes.live,
            pairs: None,
            edges: self.load_edges(memory, nodes)?,
            scales: self.load_scales(memory, nodes, nodes)?,
            has_unit_column_scales: self.column_scales.iter().all(|&scale| scale == 1.0),
        })
    }
}
