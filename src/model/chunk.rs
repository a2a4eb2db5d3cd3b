//! Takes any number of nodes a chunk at a time, with all their edges.

use std::iter::Peekable;

use anyhow::Result;

use super::inputs::{fill_with, scale_rules};
use super::table::staging;
use super::{NodeSet, Subject, Table};
use crate::backend::*;
use crate::config::ModelKind;
use crate::data::Graph;
use crate::read_ahead::read_ahead;

pub struct Chunk<M: Memory> {
    capacity: usize,
    /// As they were asked for, repeats included.
    asked: Vec<u32>,
    nodes: NodeSet,
    nodes_on_device: M::Buffer<u32>,
    count: M::Buffer<u32>,
    staged: Option<StagedBlock<M>>,
}

/// A chunk's edges and their sources, for a table that operations cannot address. The sources are
/// the chunk's nodes and then one for each edge: in a graph that needs staging, few would repeat.
struct StagedBlock<M: Memory> {
    graph: Graph,
    /// By node, for an excerpt, whose outermost nodes lack their edges.
    degrees: Option<Vec<usize>>,
    model: ModelKind,
    sources: Vec<u32>,
    /// Edge e has column e.
    edges: Edges<M>,
    scales: Scales<M>,
    rows: Matrix<M>,
}

impl Subject<'_> {
    pub(super) fn chunk_rows(&self) -> usize {
        self.placement.chunk_rows.min(self.graph().nodes())
    }

    /// The most sources that a staged chunk has. Any one node fits.
    pub(super) fn staged_rows(&self) -> usize {
        const SOURCES_A_ROW: usize = 32;
        (SOURCES_A_ROW * self.chunk_rows()).max(self.largest_degree + 1)
    }
}

impl<M: Memory> Chunk<M> {
    /// `graph` is the subject's or a part of it. `staged_width` is that of the widest table to
    /// be read that is not addressable, if there is one.
    pub fn new(
        memory: &mut M,
        subject: Subject,
        (graph, model): (&Graph, ModelKind),
        staged_width: Option<usize>,
    ) -> Result<Self> {
        let (capacity, sources) = (subject.chunk_rows(), subject.staged_rows());
        let staged = staged_width.map(|width| {
            let mut edges = Edges::new(memory, capacity, sources, subject.largest_degree)?;
            fill_with(memory, &mut edges.columns, sources, |edge| edge as u32)?;
            let scales = Scales::new(memory, capacity, sources)?;
            let rows = staging(memory, sources, width)?;
            let sources = Vec::with_capacity(sources);
            let degree = |node| subject.degree(graph, node as u32);
            let degrees = subject.excerpt.map(|_| (0..graph.nodes()).map(degree).collect());
            anyhow::Ok(StagedBlock {
                graph: graph.clone(),
                degrees,
                model,
                sources,
                edges,
                scales,
                rows,
            })
        });
        Ok(Chunk {
            capacity,
            asked: Vec::with_capacity(capacity),
            nodes: NodeSet::default(),
            staged: staged.transpose()?,
            nodes_on_device: memory.allocate(capacity)?,
            count: memory.allocate(1)?,
        })
    }

    pub fn asked(&self) -> &[u32] {
        &self.asked
    }

    /// The node of each row.
    pub fn nodes(&self) -> &NodeSet {
        &self.nodes
    }

    pub fn rows(&self) -> Rows<'_, M> {
        Rows {
            nodes: &self.nodes_on_device,
            counts: &self.count,
            level: 0,
            capacity: self.capacity,
        }
    }

    /// Takes as many of `nodes` as fit, with their neighbours' rows of `table`. False if none are left.
    pub fn advance(
        &mut self,
        memory: &mut M,
        nodes: &mut Peekable<impl Iterator<Item = u32>>,
        table: Option<&Table<M>>,
    ) -> Result<bool> {
        let staged = self.staged.as_mut().zip(table.filter(|table| table.source().is_none()));
        let mut sources = 0;
        let mut fits = |&node: &u32| {
            staged.as_ref().is_none_or(|(staged, _)| {
                sources += 1 + staged.graph.neighbors_of(node).len();
                sources <= staged.edges.capacity
            })
        };
        self.asked.clear();
        self.asked.extend(std::iter::from_fn(|| nodes.next_if(&mut fits)).take(self.capacity));
        self.nodes = NodeSet::new(self.asked.clone());
        if self.nodes.is_empty() {
            return Ok(false);
        }
        staged.map_or(Ok(()), |(staged, table)| staged.fill(memory, &self.nodes, table))?;
        memory.write(&mut self.nodes_on_device, 0, &self.nodes)?;
        memory.write(&mut self.count, 0, &[self.nodes.len() as u32])?;
        Ok(true)
    }
}

impl<M: Memory> StagedBlock<M> {
    fn fill(&mut self, memory: &mut M, nodes: &[u32], table: &Table<M>) -> Result<()> {
        let StagedBlock { graph, degrees, sources, edges, scales, rows, .. } = self;
        let list = |node: usize| graph.offsets[node] as usize..graph.offsets[node + 1] as usize;
        read_ahead(&graph.neighbors, nodes, |node| [list(node as usize)]);
        sources.clear();
        sources.extend(nodes);
        let mut offsets = vec![nodes.len() as u64];
        for &node in nodes {
            sources.extend(graph.neighbors_of(node));
            offsets.push(sources.len() as u64);
        }
        // The slow part comes first, because it alone runs beside the previous chunk.
        table.read_ahead(sources);
        table.stage(memory, sources, rows)?;
        let [row, column] = scale_rules(self.model);
        let degree = |node: u32| match &*degrees {
            Some(degrees) => degrees[node as usize],
            None => graph.neighbors_of(node).len(),
        };
        fill_with(memory, &mut scales.row, nodes.len(), |r| row(degree(nodes[r])))?;
        fill_with(memory, &mut scales.column, sources.len(), |c| column(degree(sources[c])))?;
        memory.write(&mut edges.offsets, 0, &offsets)
    }
}

impl<B: Backend> Chunk<B> {
    /// The edges of its rows, and the rows that they point at. `table` is the one that
    /// [`Chunk::advance`] was given.
    pub fn edges<'a>(&'a self, table: &'a Table<B>) -> (Neighbors<'a, B>, Source<'a, B>) {
        match (table.source(), &self.staged) {
            (Some(source), _) => (Neighbors::All, source),
            (None, Some(StagedBlock { edges, scales, rows, .. })) => (
                Neighbors::Sampled { edges, scales, by_node: false },
                Source { matrix: rows, by_node: false },
            ),
            (None, None) => unreachable!("a chunk is made for the tables that it reads"),
        }
    }

    /// Copies a row for each of the chunk's nodes to the table, which takes on their width.
    pub fn store(&self, backend: &mut B, source: &Matrix<B>, table: &mut Table<B>) -> Result<()> {
        match table {
            Table::Addressable(table) => {
                table.width = source.width;
                backend.scatter(Scatter { rows: self.rows(), source, table });
            }
            Table::Spilled(table) => {
                table.width = source.width;
                table.read_ahead(&self.nodes, |node| [node]);
                let values = source.read(backend, self.nodes.len())?;
                let rows = self.nodes.iter().zip(values.chunks(source.stride()));
                rows.for_each(|(&node, row)| table.store_row(node as usize, row));
            }
            Table::Stored(_) => unreachable!("the store is never written"),
        }
        Ok(())
    }
}
