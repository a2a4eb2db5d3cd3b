//! Provable bounds on the size of a step, so that no block is ever truncated.

use crate::model::Wiring;

/// What some nodes have to sum.
#[derive(Clone)]
pub struct Degrees {
    /// The lists of each node.
    lists: Histogram,
    /// The edges of each of those lists.
    by_list: Histogram,
    /// The edges in all of a node's lists.
    by_node: Histogram,
}

impl Degrees {
    pub fn count(wiring: &Wiring, nodes: impl Iterator<Item = u32> + Clone) -> Self {
        let lists = nodes.clone().flat_map(|node| wiring.lists_of(node));
        Degrees {
            by_list: Histogram::of(lists.map(|list| wiring.lists.neighbors_of(list).len())),
            lists: Histogram::of(nodes.clone().map(|node| wiring.lists_of(node).count())),
            by_node: Histogram::of(nodes.map(|node| wiring.edge_count(node))),
        }
    }
}

/// How many rows have each degree, the largest degree first.
#[derive(Clone)]
struct Histogram {
    counts: Vec<(usize, usize)>,
}

impl Histogram {
    fn of(degrees: impl Iterator<Item = usize>) -> Self {
        let mut histogram = Vec::new();
        for degree in degrees {
            if histogram.len() <= degree {
                histogram.resize(degree + 1, 0);
            }
            histogram[degree] += 1;
        }
        Histogram {
            counts: histogram
                .into_iter()
                .enumerate()
                .rev()
                .filter(|&(_, nodes)| nodes > 0)
                .collect(),
        }
    }

    fn largest(&self) -> usize {
        self.counts.first().map_or(0, |&(degree, _)| degree)
    }

    /// The most entries that any `rows` distinct rows have, counting at most `cap` of each.
    fn most_entries(&self, mut rows: usize, cap: usize) -> usize {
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
    /// The rows of the block: one for each list of neighbours that the `rows` have.
    pub lists: usize,
    pub sources: usize,
    pub edges: usize,
    pub longest_row: usize,
    pub candidates: usize,
}

impl HopCapacity {
    /// For at most `rows` rows, in a graph of which a step can reach `nodes` nodes.
    pub fn new(degrees: &Degrees, nodes: usize, rows: usize, rule: Rule) -> Self {
        let all_edges = degrees.by_node.most_entries(rows, usize::MAX);
        let (list_cap, most_new, candidates) = match rule {
            Rule::Neighbor { fanout } | Rule::Labor { fanout } => (fanout as usize, usize::MAX, 0),
            Rule::Layer { size } => (rows + size, size, all_edges.min(nodes)),
        };
        let lists = degrees.lists.most_entries(rows, usize::MAX);
        let edges = degrees.by_list.most_entries(lists, list_cap).min(all_edges);
        let sources = nodes.min(rows + edges.min(most_new));
        HopCapacity {
            rows,
            lists,
            sources,
            edges,
            longest_row: degrees.by_list.largest().min(list_cap),
            candidates,
        }
    }
}
