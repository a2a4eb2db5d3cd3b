//! The neighbours that inference reads of each node: all of them, or a seeded sample.

use vrgnn_store::random::{Key, Purpose};

use crate::config::Config;

/// Keeps at most `fanout` neighbours of a node, evenly spaced in its list from a random start, so each
/// is as likely as any other. They depend on the seed and the node alone, and serve every layer.
#[derive(Clone, Copy)]
pub struct Thinning {
    pub fanout: usize,
    key: Key,
}

impl Thinning {
    /// Keeps every neighbour.
    pub const NONE: Thinning = Thinning { fanout: usize::MAX, key: Key(0) };

    pub fn new(fanout: Option<u32>, seed: u64) -> Self {
        let key = Key::new(seed, Purpose::Evaluation, 0);
        fanout.map_or(Self::NONE, |fanout| Thinning { fanout: fanout as usize, key })
    }

    pub fn of(config: &Config) -> Self {
        Self::new(config.eval_fanout, config.seed)
    }

    /// Those that are kept of a node's list, in its order.
    #[inline]
    pub fn kept(self, node: u32, list: &[u32]) -> impl ExactSizeIterator<Item = u32> + Clone {
        let degree = list.len();
        let count = degree.min(self.fanout);
        let start =
            if count < degree { self.key.at(node).below(degree as u64) as usize } else { 0 };
        (0..count).map(move |draw| {
            list[if count < degree { (start + draw * degree) / count } else { draw }]
        })
    }
}
