//! Sparse features on a device, and their exact aggregates.

use anyhow::Result;
use rayon::prelude::*;
use vrgnn_store::{Graph, SparseFeatures, padded};

use crate::backend::{Home, Memory, OwnRow, SparseBounds, SparseMatrix};
use crate::config::Normalize;
use crate::model::scaling::LOAD_VALUES;
use crate::model::{ScaledFeatures, Subject, Wiring};

/// A column and its value.
pub type Entry = (u32, f32);

impl SparseBounds {
    pub fn of(row_lens: impl Iterator<Item = usize>) -> Self {
        row_lens.fold(SparseBounds { entries: 0, longest_row: 0 }, |bounds, len| SparseBounds {
            entries: bounds.entries + len,
            longest_row: bounds.longest_row.max(len),
        })
    }

    /// For any `rows` distinct rows of these.
    pub fn of_some(self, rows: usize) -> Self {
        SparseBounds { entries: self.entries.min(rows.saturating_mul(self.longest_row)), ..self }
    }
}

/// How long the rows of sparse features are once they are scaled.
#[derive(Clone, Copy)]
pub struct SparseRows<'a> {
    stored: &'a SparseFeatures,
    /// The number of [`crate::model::Scaling::filled_columns`].
    filled: usize,
}

impl SparseRows<'_> {
    /// A bound on a node's values.
    fn len_of(self, node: u32) -> usize {
        self.stored.row(node).0.len() + self.filled
    }

    pub fn mean_len(self) -> f64 {
        self.stored.values.len() as f64 / (self.stored.offsets.len() - 1) as f64
            + self.filled as f64
    }
}

impl<'a> Subject<'a> {
    /// The features, if they are sparse and stay so when they are scaled.
    pub fn sparse_features(&self) -> Option<SparseRows<'a>> {
        /// A named scaling may fill one column in this many.
        const COLUMNS_A_FILLED_ONE: usize = 8;
        let stored = self.dataset.features.sparse()?;
        let filled = self.scaling.filled_columns().len();
        let width = self.columns.map_or(self.dataset.features.width, <[_]>::len);
        // `by-column` fills only columns that were half full already.
        let is_by_column = self.scaling.kind() == Normalize::ByColumn;
        (is_by_column || COLUMNS_A_FILLED_ONE * filled <= width)
            .then_some(SparseRows { stored, filled })
    }

    /// The number of stored values of each of its nodes, if they are sparse.
    pub(in crate::model) fn sparse_row_lens(self) -> Option<impl Iterator<Item = usize> + 'a> {
        let features = self.sparse_features()?;
        let stored =
            move |node: u32| self.excerpt.map_or(node, |excerpt| excerpt.nodes[node as usize]);
        Some((0..self.nodes() as u32).map(move |node| features.len_of(stored(node))))
    }

    pub fn sparse_bounds(self) -> Option<SparseBounds> {
        self.sparse_row_lens().map(SparseBounds::of)
    }
}

/// For each node: the values of its own row that stand beside its aggregate, and those that are
/// summed into it.
pub fn term_counts(
    graph: &Graph,
    features: SparseRows,
    own_row: OwnRow,
) -> impl Iterator<Item = [usize; 2]> {
    let len = move |node: u32| features.len_of(node);
    (0..graph.nodes() as u32).map(move |node| {
        let of_neighbors: usize =
            graph.neighbors_of(node).iter().map(|&neighbor| len(neighbor)).sum();
        let own = |is_there: bool| if is_there { len(node) } else { 0 };
        [own(own_row.is_beside()), of_neighbors + own(own_row.is_added())]
    })
}

/// A bound on the host memory that filling a table takes.
pub fn loading_bytes(bounds: SparseBounds) -> usize {
    24 * bounds.entries.min(LOAD_VALUES + bounds.longest_row)
}

/// A sparse matrix with a row for every node, which the host fills.
pub struct SparseTable<M: Memory> {
    pub matrix: SparseMatrix<M>,
}

impl<M: Memory> SparseTable<M> {
    pub fn new(
        memory: &mut M,
        home: Home,
        nodes: usize,
        width: usize,
        bounds: SparseBounds,
    ) -> Result<Self> {
        let matrix = SparseMatrix::new(memory, home, nodes, padded(width), bounds)?;
        Ok(SparseTable { matrix })
    }

    /// `row_lens` has a bound for each node, and `append` adds a node's entries to a list.
    pub fn fill(
        &mut self,
        memory: &mut M,
        row_lens: impl Iterator<Item = usize>,
        append: impl Fn(u32, &mut Vec<Entry>) + Sync,
    ) -> Result<()> {
        let tasks = rayon::current_num_threads();
        let mut remaining = (0u32..).zip(row_lens).peekable();
        let mut filled = 0;
        memory.write(&mut self.matrix.offsets, 0, &[0])?;
        while let Some(&(first, _)) = remaining.peek() {
            let mut nodes = Vec::new();
            let mut taken = 0;
            while let Some((node, len)) = remaining.next_if(|_| taken < LOAD_VALUES) {
                nodes.push(node);
                taken += 1 + len;
            }
            let make = |nodes: &[u32]| {
                let mut entries = Vec::new();
                let mut ends = Vec::new();
                for &node in nodes {
                    append(node, &mut entries);
                    ends.push(entries.len());
                }
                (entries, ends)
            };
            let parts: Vec<_> = nodes.par_chunks(nodes.len().div_ceil(tasks)).map(make).collect();
            let mut done = first as usize;
            for (entries, ends) in parts {
                let (columns, values): (Vec<u32>, Vec<f32>) = entries.into_iter().unzip();
                let offsets = Vec::from_iter(ends.iter().map(|end| (filled + end) as u64));
                memory.write(&mut self.matrix.offsets, done + 1, &offsets)?;
                memory.write(&mut self.matrix.columns, filled, &columns)?;
                memory.write(&mut self.matrix.values, filled, &values)?;
                filled += values.len();
                done += ends.len();
            }
        }
        Ok(())
    }

    /// Fills the table with what a first layer's first step reads: each node's exact aggregate,
    /// after its own row if that stands beside.
    pub fn preaggregate(
        &mut self,
        memory: &mut M,
        subject: Subject,
        wiring: &Wiring,
        own_row: OwnRow,
    ) -> Result<()> {
        let graph = &wiring.lists;
        let features = ScaledFeatures::of(subject);
        let stored = subject.sparse_features().expect("the features are sparse");
        let row_lens = term_counts(graph, stored, own_row).map(|[own, summed]| own + summed);
        let [row_rule, column_rule] = wiring.weighing.scale_rules();
        let degree = |node: u32| graph.weighted_degree(node);
        // A weighted degree is a sum, so each is taken once.
        let weighted_scales = graph.weights.as_ref().map(|_| {
            Vec::from_iter((0..graph.nodes() as u32).map(|node| column_rule(degree(node))))
        });
        let column_scale = |node: u32| {
            weighted_scales
                .as_ref()
                .map_or_else(|| column_rule(degree(node)), |scales| scales[node as usize])
        };
        let first_column = if own_row.is_beside() { padded(features.width()) as u32 } else { 0 };
        self.fill(memory, row_lens, |node, entries| {
            if own_row.is_beside() {
                features.append_sparse(node, entries);
            }
            let mut terms = Vec::new();
            for (source, weight) in
                graph.weighted_neighbors_of(node).chain(own_row.is_added().then_some((node, 1.0)))
            {
                let start = terms.len();
                features.append_sparse(source, &mut terms);
                let scale = weight * column_scale(source);
                terms[start..].iter_mut().for_each(|(_, value)| *value *= scale);
            }
            // A stable sort keeps each column's terms in the order of the edges.
            terms.sort_by_key(|&(column, _)| column);
            let row_scale = f64::from(row_rule(degree(node)));
            entries.extend(terms.chunk_by(|a, b| a.0 == b.0).map(|same| {
                let sum: f64 = same.iter().map(|&(_, value)| f64::from(value)).sum();
                (first_column + same[0].0, (row_scale * sum) as f32)
            }));
        })
    }
}
