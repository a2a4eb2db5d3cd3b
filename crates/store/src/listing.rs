//! How a source listed the edges: in which directions, and under which kinds. A graph has each
//! neighbour once and may have been made symmetric, so this is kept beside it.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::buffer::Spill;
use super::contents::{LISTED_COUNTS, LISTED_KINDS, LISTED_WEIGHTS};
use super::graph::Edge;
use super::{Array, Graph, limits};

/// An *entry* is a stored edge under one of the kinds that it was listed with, in its own
/// direction. The entries follow the stored edges' order, and then the kinds'.
#[derive(Clone, Default)]
pub struct Listing {
    /// Empty if all edges are of one kind.
    pub kind_names: Vec<String>,
    /// For each stored edge, its entries: 0 if it is only the mirror image of a listed one. `None` stands for ones.
    pub counts: Option<Array<u8>>,
    /// By entry, if there are several kinds.
    pub kinds: Option<Array<u16>>,
    /// By entry, unless they are the graph's own or there are none.
    pub weights: Option<Array<f32>>,
}

/// A listed edge, with its repeats under the same kind merged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub source: u32,
    pub target: u32,
    pub kind: u16,
    pub weight: f32,
}

impl Listing {
    /// `graph` was built from `edges`, each of which may have a kind and a weight.
    pub fn of(
        graph: &Graph,
        edges: &[Edge],
        kinds: Option<(Vec<String>, &[u16])>,
        weights: Option<&[f32]>,
        spill: &Spill,
    ) -> Result<Self> {
        let (kind_names, kinds) =
            kinds.map_or((Vec::new(), None), |(names, kinds)| (names, Some(kinds)));
        // The stored edge with the kind below it, and the weight's bits, which fix the order of each sum.
        let mut rows = spill.zeros::<[u64; 2]>(edges.len())?;
        rows.par_iter_mut().enumerate().for_each(|(row, keys)| {
            let [source, target] = edges[row];
            let kind = kinds.map_or(0, |kinds| u64::from(kinds[row]));
            let key = if source == target {
                u64::MAX
            } else {
                (graph.edge(source, target) as u64) << 16 | kind
            };
            *keys = [key, weights.map_or(0, |weights| weights[row].to_bits().into())];
        });
        rows.par_sort_unstable();
        let rows = &rows[..rows.partition_point(|row| row[0] != u64::MAX)];

        let mut counts = spill.zeros::<u8>(graph.neighbors.len())?;
        let mut entry_kinds = spill.empty();
        let mut entry_weights = spill.empty();
        for repeats in rows.chunk_by(|a, b| a[0] == b[0]) {
            let count = &mut counts[(repeats[0][0] >> 16) as usize];
            ensure!(*count < u8::MAX, "one edge has more than {} kinds; group them", u8::MAX);
            *count += 1;
            if kinds.is_some() {
                entry_kinds.push(repeats[0][0] as u16)?;
            }
            if weights.is_some() {
                let sum: f64 =
                    repeats.iter().map(|row| f64::from(f32::from_bits(row[1] as u32))).sum();
                entry_weights.push(sum as f32)?;
            }
        }
        let are_ones = counts.iter().all(|&count| count == 1);
        let has_own_weights =
            weights.is_some() && !(are_ones && graph.weights.as_deref() == Some(&entry_weights));
        Ok(Listing {
            kind_names,
            counts: (!are_ones).then(|| counts.into_array()).transpose()?,
            kinds: kinds.map(|_| entry_kinds.into_array()).transpose()?,
            weights: has_own_weights.then(|| entry_weights.into_array()).transpose()?,
        })
    }

    pub fn count_of(&self, edge: usize) -> usize {
        self.counts.as_ref().map_or(1, |counts| counts[edge].into())
    }

    pub fn entry_count(&self, graph: &Graph) -> usize {
        (0..graph.neighbors.len()).map(|edge| self.count_of(edge)).sum()
    }

    pub fn entries<'a>(&'a self, graph: &'a Graph) -> impl Iterator<Item = Entry> + 'a {
        let edges = (0..graph.nodes() as u32)
            .flat_map(|target| graph.edges_of(target).map(move |edge| (edge, target)));
        let repeated = edges
            .flat_map(|(edge, target)| std::iter::repeat_n((edge, target), self.count_of(edge)));
        repeated.enumerate().map(|(entry, (edge, target))| {
            let own = self.weights.as_ref().map(|weights| weights[entry]);
            Entry {
                source: graph.neighbors[edge],
                target,
                kind: self.kinds.as_ref().map_or(0, |kinds| kinds[entry]),
                weight: own.or(graph.weights.as_ref().map(|weights| weights[edge])).unwrap_or(1.0),
            }
        })
    }

    pub(super) fn validate(&self, graph: &Graph) -> Result<()> {
        ensure!(
            self.counts.as_ref().is_none_or(|counts| counts.len() == graph.neighbors.len()),
            "{LISTED_COUNTS} does not have a count for each edge"
        );
        if self.kinds.is_none() && self.weights.is_none() && self.kind_names.is_empty() {
            return Ok(());
        }
        let entries = self.entry_count(graph);
        let is_named = |&kind: &u16| usize::from(kind) < self.kind_names.len();
        ensure!(
            self.kinds.as_ref().map_or(self.kind_names.is_empty(), |kinds| kinds.len() == entries
                && kinds.iter().all(is_named)),
            "{LISTED_KINDS} does not give each listed edge one of {} kinds",
            self.kind_names.len()
        );
        let is_sound = |weights: &Array<f32>| {
            weights.len() == entries
                && weights.iter().all(|weight| limits::WEIGHTS.contains(weight))
        };
        ensure!(
            self.weights.as_ref().is_none_or(is_sound),
            "{LISTED_WEIGHTS} does not give each listed edge a weight above 0"
        );
        Ok(())
    }
}
