//! The neighbours that inference reads of each node: all of them, or a seeded sample.

use vrgnn_store::random::{Key, Purpose};

use super::{Block, Memory, Propagation, Rows};

/// Keeps at most `fanout` neighbours of a node, evenly spaced in its list from a random start, so each
/// is as likely as any other. They depend on the seed and the node alone, and serve every layer.
#[derive(Clone, Copy)]
pub struct Thinning {
    pub fanout: usize,
    pub key: Key,
}

impl Thinning {
    /// Keeps every neighbour.
    pub const NONE: Thinning = Thinning { fanout: usize::MAX, key: Key(0) };

    pub fn new(fanout: Option<u32>, seed: u64) -> Self {
        let key = Key::new(seed, Purpose::Evaluation, 0);
        fanout.map_or(Self::NONE, |fanout| Thinning { fanout: fanout as usize, key })
    }

    /// `None` if it keeps all.
    pub fn most_neighbors(self) -> Option<u32> {
        (self.fanout < Self::NONE.fanout).then_some(self.fanout as u32)
    }

    /// Where the kept neighbours stand in a node's list, in ascending order.
    #[inline]
    pub fn places(self, node: u32, degree: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        let count = degree.min(self.fanout);
        let start =
            if count < degree { self.key.at(node).below(degree as u64) as usize } else { 0 };
        (0..count)
            .map(move |draw| if count < degree { (start + draw * degree) / count } else { draw })
    }

    /// Those that are kept of a node's list, in its order.
    #[inline]
    pub fn kept(self, node: u32, list: &[u32]) -> impl ExactSizeIterator<Item = u32> + Clone {
        self.places(node, list.len()).map(move |place| list[place])
    }

    /// What makes up for the edges that a list of this length loses.
    pub fn factor(self, degree: usize) -> f32 {
        (degree as f32 / self.fanout as f32).max(1.0)
    }
}

/// Writes the edges that are kept of each row's list, with their weights if the graph has any. A
/// row's scale is the graph's times [`Thinning::factor`].
pub struct ThinEdges<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub rows: Rows<'a, M>,
    pub thinning: Thinning,
    /// By node, with room for them all.
    pub output: &'a mut Block<M>,
}
