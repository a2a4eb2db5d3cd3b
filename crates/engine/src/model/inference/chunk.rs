//! Takes any number of nodes a chunk at a time, with their edges.

use std::iter::Peekable;

use anyhow::Result;
use vrgnn_store::Graph;
use vrgnn_store::read_ahead::read_ahead;

use crate::backend::*;
use crate::model::inference::itinerary::{Itinerary, Leg};
use crate::model::inputs::fill_with;
use crate::model::inputs::table::staging;
use crate::model::{NodeSet, Subject, Table, Wiring};

pub struct Chunk<M: Memory> {
    capacity: usize,
    /// As they were asked for, repeats included.
    asked: Vec<u32>,
    nodes: NodeSet,
    nodes_on_device: M::Buffer<u32>,
    count: M::Buffer<u32>,
    /// Those of the nodes, if the graph has pairs.
    pairs: Option<PairRows<M>>,
    lists: Lists,
    staged: Option<StagedBlock<M>>,
    /// Only if some node loses edges. Its columns are nodes.
    thinned: Option<Block<M>>,
    /// Whether the host chose the nodes, and so has listed their edges too.
    is_from_host: bool,
}

/// Where the host finds a chunk's edges.
struct Lists {
    wiring: Wiring,
    thinning: Thinning,
    /// By list, where they do not follow from its length: with weights, and in an excerpt.
    scales: Option<Vec<[f32; 2]>>,
}

/// A chunk's edges and their sources, for a table that operations cannot address. The sources are
/// the chunk's nodes and then one for each edge: in a graph that needs staging, few would repeat.
struct StagedBlock<M: Memory> {
    sources: Vec<u32>,
    /// Edge e has column e.
    edges: Edges<M>,
    scales: Scales<M>,
    rows: Matrix<M>,
}

impl Subject<'_> {
    pub(in crate::model) fn chunk_rows(&self) -> usize {
        self.placement.chunk_rows.min(self.nodes())
    }

    /// The most lists of neighbours that a chunk's nodes have.
    pub(in crate::model) fn chunk_lists(&self) -> usize {
        (self.chunk_rows() * self.wiring.most_lists).min(self.wiring.list_count())
    }

    /// The most sources that a chunk has if the host lists them. Any one node fits.
    pub(in crate::model) fn staged_rows(&self) -> usize {
        const SOURCES_A_ROW: usize = 32;
        let Wiring { most_lists, most_edges, .. } = *self.wiring;
        let longest = 1 + most_edges.min(self.thinning.fanout.saturating_mul(most_lists));
        (SOURCES_A_ROW * self.chunk_rows()).max(longest)
    }

    /// Whether inference must list the edges that it keeps.
    pub(in crate::model) fn is_thinned(&self) -> bool {
        self.wiring.longest_list >= self.thinning.fanout
    }
}

impl<M: Memory> Chunk<M> {
    /// `wiring` is the subject's or a part of it. `staged_width` is that of the widest table to
    /// be read that is not addressable, if there is one.
    pub fn new(
        memory: &mut M,
        subject: Subject,
        wiring: &Wiring,
        staged_width: Option<usize>,
    ) -> Result<Self> {
        let capacity = subject.chunk_rows();
        let sources = subject.staged_rows();
        let graph = &wiring.lists;
        let most_lists = subject.chunk_lists();
        let longest_row = subject.wiring.longest_list.min(subject.thinning.fanout);
        let is_weighted = graph.weights.is_some();
        let new_edges = |memory: &mut M| {
            Edges::new(memory, most_lists, sources, longest_row)?.with_weights(memory, is_weighted)
        };
        let staged = staged_width.map(|width| {
            let mut edges = new_edges(memory)?;
            fill_with(memory, &mut edges.columns, sources, |edge| edge as u32)?;
            let scales = Scales::new(memory, most_lists, sources)?;
            let rows = staging(memory, sources, width)?;
            anyhow::Ok(StagedBlock { sources: Vec::with_capacity(sources), edges, scales, rows })
        });
        let staged = staged.transpose()?;
        let thinned = subject.is_thinned().then(|| {
            let edges = new_edges(memory)?;
            anyhow::Ok(Block { edges, scales: Scales::new(memory, most_lists, 0)?, by_node: true })
        });
        let mut lists = Lists { wiring: wiring.clone(), thinning: subject.thinning, scales: None };
        if (is_weighted || subject.excerpt.is_some()) && (staged.is_some() || thinned.is_some()) {
            let scales_of = |node: u32| {
                let (whole, node) = subject.scaling_node(graph, node);
                lists.scales_in(whole, node)
            };
            lists.scales = Some((0..graph.nodes() as u32).map(scales_of).collect());
        }
        let pairs = wiring.parts().map(|parts| PairRows::new(memory, parts, capacity, most_lists));
        Ok(Chunk {
            pairs: pairs.transpose()?,
            capacity,
            asked: Vec::with_capacity(capacity),
            nodes: NodeSet::default(),
            lists,
            staged,
            thinned: thinned.transpose()?,
            is_from_host: false,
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

    pub fn stages_rows(&self) -> bool {
        self.staged.is_some()
    }

    /// How many of `len` nodes each chunk takes, where no table is staged.
    pub fn cuts(&self, len: usize, nodes: impl Iterator<Item = u32>) -> Vec<usize> {
        let Some(room) = self.thinned.as_ref().map(|block| block.edges.capacity) else {
            let starts = (0..len).step_by(self.capacity);
            return starts.map(|start| self.capacity.min(len - start)).collect();
        };
        let mut cuts = Vec::new();
        let mut edges = 0;
        for node in nodes {
            let own = self.lists.kept_edges(node);
            edges += own;
            match cuts.last_mut() {
                Some(count) if *count < self.capacity && edges <= room => *count += 1,
                _ => {
                    cuts.push(1);
                    edges = own;
                }
            }
        }
        cuts
    }

    /// Takes a leg's nodes, of which the host learns nothing. Queued, and can be recorded.
    pub fn take(&mut self, memory: &mut M, itinerary: &Itinerary<M>, leg: &Leg) {
        self.is_from_host = false;
        itinerary.copy_leg(memory, leg, [&mut self.nodes_on_device, &mut self.count]);
    }

    /// Takes as many of `nodes` as fit, with their neighbours' rows of `table`. False if none are left.
    pub fn advance(
        &mut self,
        memory: &mut M,
        nodes: &mut Peekable<impl Iterator<Item = u32>>,
        table: Option<&Table<M>>,
    ) -> Result<bool> {
        self.is_from_host = true;
        let lists = &self.lists;
        let staged = self.staged.as_mut().zip(table.filter(|table| table.source().is_none()));
        let thinned = self.thinned.as_mut().filter(|_| table.is_some() && staged.is_none());
        let listed = staged
            .as_ref()
            .map(|(staged, _)| &staged.edges)
            .or(thinned.as_ref().map(|block| &block.edges));
        let room = listed.map(|edges| edges.capacity);
        let mut sources = 0;
        let mut fits = |&node: &u32| {
            room.is_none_or(|room| {
                sources += 1 + lists.kept_edges(node);
                sources <= room
            })
        };
        self.asked.clear();
        self.asked.extend(std::iter::from_fn(|| nodes.next_if(&mut fits)).take(self.capacity));
        self.nodes = NodeSet::new(self.asked.clone());
        if self.nodes.is_empty() {
            return Ok(false);
        }
        staged.map_or(Ok(()), |(staged, table)| staged.fill(memory, lists, &self.nodes, table))?;
        thinned.map_or(Ok(()), |block| lists.fill(memory, &self.nodes, block))?;
        memory.write(&mut self.nodes_on_device, 0, &self.nodes)?;
        memory.write(&mut self.count, 0, &[self.nodes.len() as u32])?;
        Ok(true)
    }
}

impl Lists {
    fn kept(&self, list: u32) -> impl ExactSizeIterator<Item = u32> {
        self.thinning.kept(list, self.wiring.lists.neighbors_of(list))
    }

    /// In all of a node's lists.
    fn kept_edges(&self, node: u32) -> usize {
        let degrees =
            self.wiring.lists_of(node).map(|list| self.wiring.lists.neighbors_of(list).len());
        degrees.map(|degree| degree.min(self.thinning.fanout)).sum()
    }

    /// A list's scale, which makes up for the edges that are left out, and that of the node with its number.
    fn scales_in(&self, graph: &Graph, list: u32) -> [f32; 2] {
        let factor = self.thinning.factor(graph.neighbors_of(list).len());
        let rules = self.wiring.weighing.scale_rules();
        let [row, column] = rules.map(|rule| rule(graph.weighted_degree(list)));
        [row * factor, column]
    }

    fn scales(&self, list: u32) -> [f32; 2] {
        match &self.scales {
            Some(scales) => scales[list as usize],
            None => self.scales_in(&self.wiring.lists, list),
        }
    }

    /// Writes the weights of the lists' edges, if they have any, from this edge on.
    fn weigh<M: Memory>(
        &self,
        memory: &mut M,
        lists: &[u32],
        edges: &mut Edges<M>,
        first: usize,
    ) -> Result<()> {
        let Some(buffer) = &mut edges.weights else { return Ok(()) };
        let graph = &self.wiring.lists;
        let of_list = |&list: &u32| self.kept(list).map(move |source| graph.weight(source, list));
        memory.write(buffer, first, &Vec::from_iter(lists.iter().flat_map(of_list)))
    }

    /// Appends the lists' neighbours to `sources`, and gives where each list's start, and the last end.
    fn append(&self, lists: &[u32], sources: &mut Vec<u32>) -> Vec<u64> {
        let graph = &self.wiring.lists;
        read_ahead(&graph.neighbors, lists, |list| [graph.edges_of(list)]);
        let mut offsets = vec![sources.len() as u64];
        for &list in lists {
            sources.extend(self.kept(list));
            offsets.push(sources.len() as u64);
        }
        offsets
    }

    fn fill<M: Memory>(&self, memory: &mut M, nodes: &[u32], block: &mut Block<M>) -> Result<()> {
        let lists = &*self.wiring.in_rows(nodes);
        let mut columns = Vec::with_capacity(block.edges.capacity);
        let offsets = self.append(lists, &mut columns);
        memory.write(&mut block.edges.columns, 0, &columns)?;
        fill_with(memory, &mut block.scales.row, lists.len(), |r| self.scales(lists[r])[0])?;
        self.weigh(memory, lists, &mut block.edges, 0)?;
        memory.write(&mut block.edges.offsets, 0, &offsets)
    }
}

impl<M: Memory> StagedBlock<M> {
    fn fill(
        &mut self,
        memory: &mut M,
        lists: &Lists,
        nodes: &[u32],
        table: &Table<M>,
    ) -> Result<()> {
        let StagedBlock { sources, edges, scales, rows } = self;
        let summed = &*lists.wiring.in_rows(nodes);
        sources.clear();
        sources.extend(nodes);
        let offsets = lists.append(summed, sources);
        // The slow part comes first, because it alone runs beside the previous chunk.
        table.read_ahead(sources);
        table.stage(memory, sources, rows)?;
        fill_with(memory, &mut scales.row, summed.len(), |r| lists.scales(summed[r])[0])?;
        fill_with(memory, &mut scales.column, sources.len(), |c| lists.scales(sources[c])[1])?;
        lists.weigh(memory, summed, edges, nodes.len())?;
        memory.write(&mut edges.offsets, 0, &offsets)
    }
}

impl<B: Backend> Chunk<B> {
    /// Must precede a sum over the edges, where the graph has pairs.
    pub fn list_pairs(&mut self, backend: &mut B, graph: &Propagation<B>) {
        if let Some(mut output) = self.pairs.take() {
            backend.list_pairs(ListPairs { graph, rows: self.rows(), output: &mut output });
            self.pairs = Some(output);
        }
    }

    /// Must follow [`Chunk::list_pairs`] before a sum over the edges.
    pub fn thin_edges(&mut self, backend: &mut B, graph: &Propagation<B>) {
        if let Some(mut output) = self.thinned.take_if(|_| !self.is_from_host) {
            let rows = self.pairs.as_ref().map_or(self.rows(), PairRows::rows);
            let thinning = self.lists.thinning;
            backend.thin_edges(ThinEdges { graph, rows, thinning, output: &mut output });
            self.thinned = Some(output);
        }
    }

    pub fn pairs(&self) -> Option<&PairRows<B>> {
        self.pairs.as_ref()
    }

    /// The edges of its rows, and the rows that they point at. `table` is the one that
    /// [`Chunk::advance`] was given.
    pub fn edges<'a>(&'a self, table: &'a Table<B>) -> (Neighbors<'a, B>, Source<'a, B>) {
        let sources = self.rows();
        match (table.source(), &self.staged) {
            (Some(source), _) => match &self.thinned {
                Some(Block { edges, scales, .. }) => {
                    (Neighbors::Sampled { edges, scales, sources, by_node: true }, source)
                }
                None => (Neighbors::All, source),
            },
            (None, Some(StagedBlock { edges, scales, rows, .. })) => (
                Neighbors::Sampled { edges, scales, sources, by_node: false },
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
