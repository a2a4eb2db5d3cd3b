//! A data set as the trainer sees it. Whatever builds one has checked every invariant stated here,
//! because kernels index with these values.

use super::Array;

/// Rows of every matrix are padded with zeros to a multiple of eight, for 16-byte loads.
pub const fn padded(width: usize) -> usize {
    width.next_multiple_of(8)
}

#[derive(Clone)]
pub struct Dataset {
    pub graph: Graph,
    pub features: Features,
    pub labels: Labels,
    /// The user's own name for each class, or for each column of a multi-label task.
    pub class_names: Vec<String>,
    /// At least one.
    pub splits: Vec<Split>,
}

/// For each node, the nodes that it receives from: ascending, distinct, and never itself.
#[derive(Clone)]
pub struct Graph {
    /// One more than there are nodes, which are fewer than `u32::MAX`.
    pub offsets: Array<u64>,
    pub neighbors: Array<u32>,
}

impl Graph {
    pub fn nodes(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn neighbors_of(&self, node: u32) -> &[u32] {
        let bounds = &self.offsets[node as usize..][..2];
        &self.neighbors[bounds[0] as usize..bounds[1] as usize]
    }

    pub fn degrees(&self) -> impl Iterator<Item = usize> {
        self.offsets.windows(2).map(|bounds| (bounds[1] - bounds[0]) as usize)
    }
}

#[derive(Clone)]
pub struct Features {
    /// One row a node, each `padded(width)` long.
    pub values: Array<f32>,
    /// At least one.
    pub width: usize,
}

impl Features {
    pub fn row(&self, node: u32) -> &[f32] {
        &self.values[node as usize * padded(self.width)..][..self.width]
    }
}

#[derive(Clone)]
pub enum Labels {
    /// Each node's index into the class names, or -1 if it has none.
    Single(Array<i32>),
    /// One unpadded row a node with an entry for each class: 0, 1, or -1 if unknown.
    Multi(Array<i8>),
}

/// Disjoint lists of distinct, labelled nodes. `val` and `test` may be empty.
#[derive(Clone)]
pub struct Split {
    pub train: Array<u32>,
    pub val: Array<u32>,
    pub test: Array<u32>,
}
