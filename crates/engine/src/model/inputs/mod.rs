//! A graph and its features, on a device.

pub(super) mod relations;
pub(super) mod shelf;
pub(super) mod sparse_table;
pub(super) mod subgraph;
pub(super) mod table;
pub(super) mod wiring;

use anyhow::Result;
use rayon::prelude::*;
use vrgnn_store::{Array, Dataset, FeatureValues, Graph};

use crate::backend::*;
use crate::machine::Placement;
use crate::model::scaling::LOAD_VALUES;
use crate::model::{
    Excerpt, Input, LayerPlan, ScaledFeatures, Scaling, Shelf, Shelved, SparseTable, Table,
    Thinning, Weighing, Wiring,
};

/// Sets the first `len` elements to a function of their index, in bounded host memory.
pub fn fill_with<M: Memory, T: Element>(
    memory: &mut M,
    buffer: &mut M::Buffer<T>,
    len: usize,
    value: impl Fn(usize) -> T + Sync,
) -> Result<()> {
    (0..len).step_by(LOAD_VALUES).try_for_each(|start| {
        let range = start..len.min(start + LOAD_VALUES);
        memory.write_with(buffer, range.clone(), |cells| {
            let tasks = cells.par_iter_mut().zip(range).with_min_len(4096);
            tasks.for_each(|(cell, index)| *cell = value(index));
        })
    })
}

/// `wiring` is the subject's or a part of it.
pub fn propagation<M: Memory + 'static>(
    memory: &mut M,
    subject: Subject,
    wiring: &Wiring,
) -> Result<Shelved<Propagation<M>>> {
    let label = (wiring.clone(), subject.placement.edges);
    subject.shelf.take_or_begin(label, || new_propagation(memory, subject, wiring))
}

fn new_propagation<M: Memory>(
    memory: &mut M,
    subject: Subject,
    wiring: &Wiring,
) -> Result<Propagation<M>> {
    let graph = &wiring.lists;
    let nodes = wiring.nodes();
    let lists = wiring.list_count();
    let mut scales = Scales::new(memory, lists, nodes)?;
    let sides = [(&mut scales.row, lists), (&mut scales.column, nodes)];
    for ((buffer, len), rule) in sides.into_iter().zip(wiring.weighing.scale_rules()) {
        fill_with(memory, buffer, len, |list| {
            let (whole, list) = subject.scaling_node(graph, list as u32);
            rule(whole.weighted_degree(list))
        })?;
    }
    let pairs = wiring.pairs.as_ref().map(|pairs| {
        let present = memory.share(&pairs.present)?;
        anyhow::Ok(Pairs { parts: pairs.parts, present, first: memory.share(&pairs.first)? })
    });
    let pairs = pairs.transpose()?;
    let home = subject.placement.edges;
    let edges = Edges {
        offsets: memory.share(&graph.offsets)?,
        columns: placed(memory, home, &graph.neighbors)?,
        weights: graph.weights.as_ref().map(|weights| placed(memory, home, weights)).transpose()?,
        capacity: graph.neighbors.len(),
        longest_row: subject.wiring.longest_list,
        hubs: None,
    };
    let has_unit_column_scales = wiring.weighing != Weighing::Symmetric;
    Ok(Propagation { nodes, lists, pairs, edges, scales, has_unit_column_scales })
}

fn placed<M: Memory, T: Element>(
    memory: &mut M,
    home: Home,
    values: &Array<T>,
) -> Result<M::Buffer<T>> {
    if home == Home::Device {
        return memory.share(values);
    }
    let mut buffer = memory.allocate_overflow(values.len())?;
    memory.write(&mut buffer, 0, values)?;
    Ok(buffer)
}

/// A data set, how a model wants its features, and where they go.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub dataset: &'a Dataset,
    /// The data set's, or the excerpt's if there is one.
    pub wiring: &'a Wiring,
    pub scaling: &'a Scaling,
    /// The data set's column for each of the model's, if they differ.
    pub columns: Option<&'a [usize]>,
    pub placement: Placement,
    /// If there is one, nodes are numbered as it numbers them.
    pub excerpt: Option<&'a Excerpt>,
    /// What inference keeps of the edges. An excerpt has lost the others already.
    pub thinning: Thinning,
    /// Only a subject with all the data set's nodes and columns may have one that keeps anything.
    pub shelf: &'a Shelf,
}

impl<'a> Subject<'a> {
    pub fn nodes(&self) -> usize {
        self.wiring.nodes()
    }

    /// Where a node of `graph`, which is the subject's or a part of it, has the edges that scale it.
    pub(in crate::model) fn scaling_node(&self, graph: &'a Graph, node: u32) -> (&'a Graph, u32) {
        self.excerpt
            .map_or((graph, node), |excerpt| (&self.dataset.graph, excerpt.nodes[node as usize]))
    }
}

impl Subject<'_> {
    /// Whether a dense copy of all the features would be large, though the data set is not.
    pub fn is_too_sparse_to_copy(&self) -> bool {
        const MOST_CELLS: usize = 64 << 20;
        let features = &self.dataset.features;
        features.sparse().is_some() && self.nodes().saturating_mul(features.width) > MOST_CELLS
    }
}

pub struct Inputs<M: Memory> {
    pub graph: Shelved<Propagation<M>>,
    /// Dense rows. They stay in the store if no layer reads any.
    pub features: Shelved<Table<M>>,
    sparse_features: Option<Shelved<SparseTable<M>>>,
    /// Whether the dense rows are a scaled copy, which [`Inputs::load`] makes.
    copies_features: bool,
}

impl<M: Memory + 'static> Inputs<M> {
    /// With the features in the form that each of these first layers reads.
    pub fn new(memory: &mut M, subject: Subject, readers: &[&LayerPlan]) -> Result<Self> {
        memory.account_to(Part::Data);
        let Subject { shelf, scaling, .. } = subject;
        let home = subject.placement.features;
        let scaled = ScaledFeatures::of(subject);
        let rows = subject.nodes();
        let width = scaled.width();

        let reads_sparse = readers.iter().any(|layer| layer.is_sparse() && !layer.is_preaggregated);
        let bounds = reads_sparse.then(|| subject.sparse_bounds()).flatten();
        let sparse_features = bounds.map(|bounds| {
            let label = (scaling.clone(), home);
            shelf.take_or_begin(label, || SparseTable::new(memory, home, rows, width, bounds))
        });

        let reads_dense = readers.iter().any(|layer| !layer.is_sparse());
        let dense_home = if reads_dense { home } else { Home::Staged };
        let is_as_stored = *scaling == Scaling::None
            && subject.columns.is_none()
            && subject.excerpt.is_none()
            && memory.precision() == Precision::F32
            && dense_home == Home::Device;
        let as_stored = match &subject.dataset.features.values {
            FeatureValues::F32(values) if is_as_stored => Some(values),
            _ => None,
        };
        let features = shelf.take_or_begin((scaling.clone(), dense_home), || match as_stored {
            Some(values) => {
                let values = Values::F32(memory.share(values)?);
                Ok(Table::Addressable(Matrix { values, rows, width }))
            }
            None if dense_home == Home::Staged => Ok(Table::Stored(scaled)),
            None => Table::new(memory, home, rows, width),
        })?;
        Ok(Inputs {
            sparse_features: sparse_features.transpose()?,
            graph: propagation(memory, subject, subject.wiring)?,
            features,
            copies_features: as_stored.is_none(),
        })
    }

    /// The slow part, which sizing a run leaves out.
    pub fn load(&mut self, memory: &mut M, subject: Subject) -> Result<()> {
        let scaled = ScaledFeatures::of(subject);
        self.graph.finish(|_| Ok(()))?;
        if let Some((table, row_lens)) =
            self.sparse_features.as_mut().zip(subject.sparse_row_lens())
        {
            table.finish(|table| {
                table.fill(memory, row_lens, |node, entries| scaled.append_sparse(node, entries))
            })?;
        }
        self.features.finish(|features| match features {
            Table::Addressable(matrix) if self.copies_features => {
                scaled.load(memory, matrix, |row| row as u32)
            }
            _ => Ok(()),
        })
    }

    /// The features as this layer reads them, unless they must be staged.
    pub fn by_node(&self, layer: &LayerPlan) -> Option<Input<'_, M>> {
        match layer.is_sparse() {
            true => self.sparse_features.as_ref().map(|table| Input::Sparse(&table.matrix)),
            false => self.features.source().map(Input::Dense),
        }
    }
}
