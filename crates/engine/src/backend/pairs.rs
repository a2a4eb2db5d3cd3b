//! Operands for a graph in which a node has several lists of neighbours.
//!
//! A *pair* is a node with one of its lists, and its *part* says which: 0 for the list that holds only
//! the node itself, and from 1 on for the others. Samplers, sums and estimators take a row of a pair
//! as they take that of a node.

use anyhow::Result;

use super::{Edges, Memory, Neighbors, Propagation, Rows, Scales};

/// Those beside part 0, which have a bit each.
pub const MOST_OTHER_PARTS: usize = 64;

/// Which pairs a graph has. List u is node u's part 0, and the others follow node by node, and then by part.
pub struct Pairs<M: Memory> {
    /// With part 0.
    pub parts: usize,
    /// By node: bit `part − 1` for each other part that it has.
    pub present: M::Buffer<u64>,
    /// By node: the list of the first of those.
    pub first: M::Buffer<u32>,
}

/// Those of one entry of [`Pairs::present`], in ascending order.
#[inline]
pub fn other_parts(present: u64) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(present), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| 1 + rest.trailing_zeros() as usize)
}

/// The pairs of some rows, part by part, and within a part in the order of those rows. So the rows
/// themselves come first.
pub struct PairRows<M: Memory> {
    pub parts: usize,
    pub capacity: usize,
    /// By row: its list in the graph.
    pub lists: M::Buffer<u32>,
    /// By row: its node's place among the given rows.
    pub owners: M::Buffer<u32>,
    /// Where each part's rows start, and where the last one's end.
    pub starts: M::Buffer<u32>,
    /// For each of the given rows, those of its pairs, in ascending order.
    pub by_owner: Edges<M>,
    /// All are 1.
    unit_scales: Scales<M>,
}

impl<M: Memory> PairRows<M> {
    /// For at most `capacity` pairs of at most `rows` rows.
    pub fn new(memory: &mut M, parts: usize, rows: usize, capacity: usize) -> Result<Self> {
        let mut ones = |len: usize| {
            let mut buffer = memory.allocate(len)?;
            memory.write_with(&mut buffer, 0..len, |cells| cells.fill(1.0))?;
            anyhow::Ok(buffer)
        };
        Ok(PairRows {
            parts,
            capacity,
            unit_scales: Scales { row: ones(rows)?, column: ones(capacity)? },
            lists: memory.allocate(capacity)?,
            owners: memory.allocate(capacity)?,
            starts: memory.allocate(parts + 1)?,
            by_owner: Edges::new(memory, rows, capacity, parts)?,
        })
    }

    /// Its `nodes` are lists.
    pub fn rows(&self) -> Rows<'_, M> {
        Rows {
            nodes: &self.lists,
            counts: &self.starts,
            level: self.parts,
            capacity: self.capacity,
        }
    }

    /// For reading a matrix of the given rows as if by node, once for each pair. These `nodes` repeat.
    pub fn owner_rows(&self) -> Rows<'_, M> {
        Rows { nodes: &self.owners, ..self.rows() }
    }

    /// The edges that sum each node's pairs.
    pub fn of_each_owner(&self) -> Neighbors<'_, M> {
        Neighbors::Sampled {
            edges: &self.by_owner,
            scales: &self.unit_scales,
            sources: self.rows(),
            by_node: false,
        }
    }
}

/// Lists the pairs of these rows, on a graph that has pairs.
pub struct ListPairs<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub rows: Rows<'a, M>,
    pub output: &'a mut PairRows<M>,
}
