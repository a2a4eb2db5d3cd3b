//! Operands of the operations that build a step's blocks. Every back end gives the same bits.

use anyhow::Result;
use vrgnn_store::random::Key;

use super::{Clock, Memory, Pairs, Rows};

/// The graph and its propagation matrix, `P_uv = scales.row[u] · scales.column[v]`, times the edge's weight.
/// A model with a self term has `P_uu = scales.row[u] · scales.column[u]`.
pub struct Propagation<M: Memory> {
    pub nodes: usize,
    /// The rows of `edges` and of `scales.row`: one for each pair if it has pairs, or else for each node.
    pub lists: usize,
    pub pairs: Option<Pairs<M>>,
    pub edges: Edges<M>,
    pub scales: Scales<M>,
    /// Whether every column's scale is 1, so that a back end need not read them.
    pub has_unit_column_scales: bool,
}

/// A row with more edges is a hub.
pub const HUB_EDGES: usize = 64;
/// A hub with more edges is a giant.
pub const GIANT_EDGES: usize = 1024;

/// Compressed sparse rows.
pub struct Edges<M: Memory> {
    /// Valid up to and including the live row count.
    pub offsets: M::Buffer<u64>,
    pub columns: M::Buffer<u32>,
    /// By edge, if the graph has them. Every sum over edges multiplies each term by its own.
    pub weights: Option<M::Buffer<f32>>,
    /// A bound on the number of edges.
    pub capacity: usize,
    /// A bound on the edges of one row, so that a back end can skip its handling of hubs.
    pub longest_row: usize,
    /// If present, a GPU lists the hubs here as it writes the edges: the numbers of ordinary hubs and of
    /// giants, and then room for every row, with the former from its start and the latter from its end.
    pub hubs: Option<M::Buffer<u32>>,
}

impl<M: Memory> Edges<M> {
    pub fn new(memory: &mut M, rows: usize, capacity: usize, longest_row: usize) -> Result<Self> {
        Ok(Edges {
            offsets: memory.allocate(rows + 1)?,
            columns: memory.allocate(capacity)?,
            weights: None,
            capacity,
            longest_row,
            hubs: None,
        })
    }

    pub fn with_weights(self, memory: &mut M, is_weighted: bool) -> Result<Self> {
        let weights = is_weighted.then(|| memory.allocate(self.capacity));
        Ok(Edges { weights: weights.transpose()?, ..self })
    }

    /// For edges that only `transpose` or a sampler will write.
    pub fn with_hub_list(self, memory: &mut M, rows: usize) -> Result<Self> {
        let hubs = (self.longest_row > HUB_EDGES).then(|| memory.filled(2 + rows, 0xFF));
        Ok(Edges { hubs: hubs.transpose()?, ..self })
    }
}

/// An edge counts by the product of its row's scale and its column's.
pub struct Scales<M: Memory> {
    pub row: M::Buffer<f32>,
    pub column: M::Buffer<f32>,
}

impl<M: Memory> Scales<M> {
    pub fn new(memory: &mut M, rows: usize, columns: usize) -> Result<Self> {
        Ok(Scales { row: memory.allocate(rows)?, column: memory.allocate(columns)? })
    }
}

/// The edges that one layer keeps. Its rows are level `hop` of the frontier or their pairs, and its columns are
/// rows of level `hop + 1`.
pub struct Block<M: Memory> {
    pub edges: Edges<M>,
    pub scales: Scales<M>,
    /// The columns are node ids instead, the graph's column scales apply in place of the block's,
    /// and the frontier does not grow. This spares the input layer the relabelling.
    pub by_node: bool,
}

/// The nodes of a step. Level 0 is the batch; each further level is the one before followed by
/// the newly sampled nodes in ascending order, so that every level is a prefix of `nodes`.
pub struct Frontier<M: Memory> {
    pub nodes: M::Buffer<u32>,
    /// The size of each level; zeros at first.
    pub counts: M::Buffer<u32>,
    /// A bound on the size of each level.
    pub capacities: Vec<usize>,
    /// For each node of the graph, its index in `nodes`, or `NONE`.
    pub position: M::Buffer<u32>,
    /// One bit a node, rounded up to whole words; all zero between operations.
    pub marks: M::Buffer<u64>,
}

impl<M: Memory> Frontier<M> {
    pub fn new(memory: &mut M, graph_nodes: usize, capacities: Vec<usize>) -> Result<Self> {
        Ok(Frontier {
            nodes: memory.allocate(capacities[capacities.len() - 1])?,
            counts: memory.filled(capacities.len(), 0)?,
            position: memory.filled(graph_nodes, 0xFF)?,
            marks: memory.filled(graph_nodes.div_ceil(64), 0)?,
            capacities,
        })
    }

    pub fn rows(&self, level: usize) -> Rows<'_, M> {
        Rows { nodes: &self.nodes, counts: &self.counts, level, capacity: self.capacities[level] }
    }
}

/// Forgets the positions of the frontier's last level, then makes level 0 the selected nodes. Every
/// level must be sampled between two calls.
pub struct SelectBatch<'a, M: Memory> {
    pub selection: Selection<'a, M>,
    pub frontier: &'a mut Frontier<M>,
}

pub enum Selection<'a, M: Memory> {
    /// Chunk `step mod ⌈len / batch_size⌉` of `order`.
    Chunk { order: &'a M::Buffer<u32>, len: usize, batch_size: usize, clock: &'a Clock<M> },
    /// A level of another frontier.
    Rows(Rows<'a, M>),
}

/// One hop of sampling, from level `hop` of the frontier to the next.
pub struct Hop<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub hop: usize,
    /// Those of the level, if the graph has pairs. They then stand for its rows and their nodes in
    /// the samplers' contracts.
    pub pairs: Option<Rows<'a, M>>,
    pub key: Key,
    pub clock: &'a Clock<M>,
    pub frontier: &'a mut Frontier<M>,
    pub block: &'a mut Block<M>,
}

/// Keeps k = `fanout` neighbours of each row. A node u of degree d ≤ k keeps all, in the graph's
/// order, and the graph's row scale. Otherwise Floyd's algorithm picks positions in its list: draw
/// i of k has `j = d − k + i` and `t = key.at(step).at(u).at(i).below(j + 1)`, and takes t, or j if
/// t is taken. Edges stand in draw order, and the row scale is multiplied by `d as f32 / k as f32`.
/// Column scales are the graph's.
pub struct SampleNeighbor<'a, M: Memory> {
    pub hop: Hop<'a, M>,
    /// `u32::MAX` keeps every edge.
    pub fanout: u32,
}

/// As [`SampleNeighbor`], but a node of more than `fanout` neighbours keeps those v with the smallest
/// `key.at(step).pair_bits(v)`, in the graph's order. That is a bijection, so there are no ties.
pub struct SampleLabor<'a, M: Memory> {
    pub hop: Hop<'a, M>,
    pub fanout: u32,
}

/// Priority sampling of `layer_size` nodes among the rows' neighbours that are not rows themselves.
///
/// Candidate v has the weight `w = score as f32` and the priority `w / key.at(step).at(v).unit()`.
/// The largest priorities are kept, the smaller id on a tie. With τ the largest one not kept (0 if
/// all are), a kept node's column scale is the graph's times `max(1, τ / w)`. Other scales are the
/// graph's. Each row keeps its edges to the new level, in the graph's order. Never `by_node`.
pub struct SampleLayer<'a, M: Memory> {
    pub hop: Hop<'a, M>,
    pub layer_size: usize,
    pub scores: &'a mut Scores<M>,
}

pub struct Scores<M: Memory> {
    /// One a node.
    pub of_node: M::Buffer<u64>,
    /// Whether `of_node` is given (FastGCN). If not (LADIES), a candidate's score is the sum of
    /// [`score_term`] over its edges to the rows, and `of_node` is all zero between operations.
    pub fixed: bool,
    /// Scratch with room for every candidate of a hop.
    pub candidates: M::Buffer<u64>,
    pub capacity: usize,
}

/// `P_uv²` in fixed point, rounded up so that none is 0. Integer sums do not depend on order.
#[inline(always)]
pub fn score_term(row_scale: f32, column_scale: f32) -> u64 {
    let weight = row_scale * column_scale;
    (weight * weight * (1u64 << 40) as f32).ceil() as i64 as u64
}

/// The same for an edge with a weight. On a directed graph `P_uv` may then exceed 1, and on any its
/// square may vanish. A sampler is unbiased under any positive scores, so the term is clamped.
#[inline(always)]
pub fn weighted_score_term(row_scale: f32, column_scale: f32, weight: f32) -> u64 {
    score_term((row_scale * weight * column_scale).min(1.0), 1.0).max(1)
}

/// Gives each edge of a block, or of its transpose, the weight that it has in the graph.
pub struct WeighEdges<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    /// Those of `edges`.
    pub rows: Rows<'a, M>,
    /// What its columns stand for, unless they are `by_node`.
    pub columns: Rows<'a, M>,
    pub by_node: bool,
    /// Whether the rows are the edges' sources.
    pub is_transposed: bool,
    pub edges: &'a mut Edges<M>,
}

/// Lists, for each source, the destinations that keep an edge from it, in ascending order.
pub struct Transpose<'a, M: Memory> {
    pub destinations: Rows<'a, M>,
    pub sources: Rows<'a, M>,
    pub edges: &'a Edges<M>,
    pub transposed: &'a mut Edges<M>,
}

/// The scales of CVD's weights `P_uv · sqrt(s_uv)`: each is `sqrt(block's scale · graph's scale)`.
pub struct RootScales<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub destinations: Rows<'a, M>,
    pub sources: Rows<'a, M>,
    pub scales: &'a Scales<M>,
    pub roots: &'a mut Scales<M>,
}

impl<M: Memory> Hop<'_, M> {
    /// A bound on the rows whose edges it samples.
    pub fn rows(&self) -> usize {
        self.pairs.map_or(self.frontier.capacities[self.hop], |pairs| pairs.capacity)
    }
}
