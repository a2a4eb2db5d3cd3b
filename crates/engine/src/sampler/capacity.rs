//! Provable bounds on the size of a step, so that no block is ever truncated.

/// How many nodes have each degree, the largest degree first.
#[derive(Clone)]
pub struct Degrees {
    counts: Vec<(usize, usize)>,
}

impl Degrees {
    pub fn count(degrees: impl Iterator<Item = usize>) -> Self {
        let mut histogram = Vec::new();
        for degree in degrees {
            if histogram.len() <= degree {
                histogram.resize(degree + 1, 0);
            }
            histogram[degree] += 1;
        }
        Degrees {
            counts: histogram
                .into_iter()
                .enumerate()
                .rev()
                .filter(|&(_, nodes)| nodes > 0)
                .collect(),
        }
    }

    pub fn largest(&self) -> usize {
        self.counts.first().map_or(0, |&(degree, _)| degree)
    }

    /// The most edges that any `rows` distinct nodes have, counting at most `cap` of each.
    pub fn most_edges(&self, mut rows: usize, cap: usize) -> usize {
        let mut edges = 0;
        for &(degree, nodes) in &self.counts {
            edges += nodes.min(rows) * degree.min(cap);
            rows -= nodes.min(rows);
        }
        edges
    }
}

/// What one hop keeps.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Neighbor { fanout: u32 },
    Labor { fanout: u32 },
    Layer { size: usize },
}

impl Rule {
    pub const EVERY_EDGE: Rule = Rule::Neighbor { fanout: u32::MAX };

    /// `None` for a rule that draws nodes, and not edges.
    pub fn fanout(self) -> Option<u32> {
        match self {
            Rule::Neighbor { fanout } | Rule::Labor { fanout } => Some(fanout),
            Rule::Layer { .. } => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct HopCapacity {
    pub rows: usize,
    pub sources: usize,
    pub edges: usize,
    pub longest_row: usize,
    pub candidates: usize,
}

impl HopCapacity {
    /// For at most `rows` rows, in a graph of which a step can reach `nodes` nodes.
    pub fn new(degrees: &Degrees, nodes: usize, rows: usize, rule: Rule) -> Self {
        let (row_cap, most_new, candidates) = match rule {
            Rule::Neighbor { fanout } | Rule::Labor { fanout } => (fanout as usize, usize::MAX, 0),
            Rule::Layer { size } => {
                (rows + size, size, degrees.most_edges(rows, usize::MAX).min(nodes))
            }
        };
        let edges = degrees.most_edges(rows, row_cap);
        let sources = nodes.min(rows + edges.min(most_new));
        HopCapacity {
            rows,
            sources,
            edges,
            longest_row: degrees.largest().min(row_cap),
            candidates,
        }
    }
}
