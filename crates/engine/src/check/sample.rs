//! Cases for `select_batch`, `sample_neighbor`, `sample_labor` and `sample_layer`.
//!
//! A launch builds all of a step's blocks. Loading runs the step before, so the launch starts from
//! whatever that one left in the frontier and the scratch.

use anyhow::{Result, ensure};
use vrgnn_store::random::Key;

use super::{
    Degrees, Loaded, Output, POISON, Random, Size, Sparse, cycle, ensure_hubs_are_listed,
    load_prefix, loaded,
};
use crate::backend::{
    Backend, Block, Clock, Edges, Frontier, Hop, Memory, Rows, SampleLabor, SampleLayer,
    SampleNeighbor, Scales, Scores, SelectBatch, Selection,
};

#[derive(Clone, Debug)]
pub struct Shape {
    pub graph_nodes: usize,
    pub degrees: Degrees,
    /// The nodes that batches are cut from.
    pub order_len: usize,
    pub batch_size: usize,
    /// At least 1.
    pub step: u32,
    pub hops: Vec<Sampler>,
    /// Makes most priorities of the first hop equal, or apart only in their last bits.
    pub ties: bool,
    /// Whether the batch is given as rows, and not as a chunk of the order.
    pub is_given: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Sampler {
    /// Only the last hop may be `by_node`.
    Neighbor {
        fanout: u32,
        by_node: bool,
        is_labor: bool,
    },
    Layer {
        size: usize,
        fixed_scores: bool,
    },
}

/// Graph nodes, degrees, order length, batch size and step.
const SETTINGS: [(usize, Degrees, usize, usize, u32); 9] = [
    (1, Degrees::NONE, 1, 4, 1),
    (65, Degrees::NONE, 40, 16, 3),
    // A last batch of one node.
    (130, Degrees::typical(3).with_hubs(&[100]), 33, 16, 5),
    // Every node is in the batch, so there is no candidate.
    (64, Degrees::typical(5), 64, 100, 2),
    // Nearly complete, so every level is at its capacity.
    (40, Degrees::typical(200), 30, 3, 14),
    (1500, Degrees::HUBS.with_popular(&[1400]), 100, 50, 7),
    (5000, Degrees::typical(3), 2500, 1100, 4),
    // More than a thousand words of marks, and ids above 2¹⁶.
    (140_000, Degrees::typical(1).with_hubs(&[3000, 40]), 70, 70, 9),
    // Three tiles of marks, in a graph that is still small enough for the short check.
    (17_000, Degrees::typical(1), 40, 40, 6),
];

fn on_every_graph(hops: impl Fn(usize) -> Vec<Sampler>) -> impl Iterator<Item = Shape> {
    (0..).zip(SETTINGS).map(move |(i, (graph_nodes, degrees, order_len, batch_size, step))| Shape {
        graph_nodes,
        degrees,
        order_len,
        batch_size,
        step,
        hops: hops(i),
        ties: false,
        is_given: false,
    })
}

pub fn batch_shapes() -> Vec<Shape> {
    // The old frontier holds most of the new batch, at other rows.
    let overlapping = Shape {
        graph_nodes: 700,
        degrees: Degrees::typical(4),
        order_len: 600,
        batch_size: 300,
        step: 1,
        hops: vec![Sampler::Neighbor { fanout: u32::MAX, by_node: false, is_labor: false }],
        ties: false,
        is_given: false,
    };
    let chunks = Vec::from_iter(on_every_graph(|_| vec![]).chain([overlapping]));
    let given = chunks.iter().map(|shape| Shape { is_given: true, ..shape.clone() });
    given.chain(chunks.clone()).collect()
}

pub fn neighbor_shapes(is_labor: bool) -> Vec<Shape> {
    let hop = move |fanout, by_node| Sampler::Neighbor { fanout, by_node, is_labor };
    // A fan-out may exceed a warp's lanes, a block's threads, or every degree.
    let wide = |i| cycle(&[300, 15, 33], i + 1);
    on_every_graph(move |_| vec![hop(3, false), hop(1, false), hop(2, true)])
        .chain(on_every_graph(move |i| vec![hop(wide(i), false)]))
        .chain(on_every_graph(move |i| vec![hop(wide(i + 2), true)]))
        .chain(on_every_graph(move |i| vec![hop(u32::MAX, false), hop(u32::MAX, i % 2 == 0)]))
        .collect()
}

pub fn layer_shapes() -> Vec<Shape> {
    let hop = |size, fixed_scores| Sampler::Layer { size, fixed_scores };
    let mut shapes = vec![];
    for fixed in [false, true] {
        let size = move |i| if i < 5 { 7 } else { 300 };
        shapes.extend(on_every_graph(move |i| vec![hop(size(i), fixed), hop(1, fixed)]));
        shapes.extend(on_every_graph(move |_| vec![hop(200_000, fixed)]).take(6));
        let tied = on_every_graph(move |i| vec![hop(size(i), fixed)]).skip(4);
        shapes.extend(tied.map(|shape| Shape { ties: true, ..shape }));
    }
    let weighted = on_every_graph(move |_| vec![hop(7, false)]).take(7).skip(2);
    shapes
        .extend(weighted.map(|shape| Shape { degrees: shape.degrees.with_weights(true), ..shape }));
    shapes
}

pub struct Case {
    pub shape: Shape,
    pub graph: Sparse,
    pub order: Vec<u32>,
    /// One a hop.
    pub keys: Vec<Key>,
    pub fixed_scores: Vec<u64>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let order = random.distinct(shape.order_len, shape.graph_nodes);
        let batches = order.chunks(shape.batch_size);
        let batch = batches.cycle().nth(shape.step as usize).unwrap_or(&order);
        let mut graph = Sparse::graph(shape.graph_nodes, shape.degrees, batch, random);
        let keys: Vec<Key> = shape.hops.iter().map(|_| random.key()).collect();
        let mut fixed_scores: Vec<u64> = (0..shape.graph_nodes)
            .map(|_| 1 + (random.key().0 >> (20 + random.below(44))))
            .collect();
        if shape.ties {
            // A score in proportion to the node's own random number cancels it.
            graph.row_scales.fill(1.0);
            for (node, score) in fixed_scores.iter_mut().enumerate() {
                let unit = keys[0].at(shape.step).at(node as u32).unit();
                *score = ((unit * (1 << 24) as f32) as u64) << usize::from(random.below(9) == 0);
                graph.column_scales[node] = unit.sqrt();
            }
        }
        // Half of the graphs are scaled as GraphSAGE's are, for which a kernel may skip the scales.
        if !shape.ties && shape.step.is_multiple_of(2) {
            graph.column_scales.fill(1.0);
        }
        Case { shape, graph, order, keys, fixed_scores }
    }

    /// A frontier and blocks at the tightest capacities that hold for every batch.
    fn allocate<M: Memory>(&self, memory: &mut M) -> Result<Blocks<M>> {
        let nodes = self.shape.graph_nodes;
        let mut degrees: Vec<usize> = self.graph.rows.iter().map(Vec::len).collect();
        degrees.sort_unstable_by(|a, b| b.cmp(a));
        let mut levels = vec![self.shape.batch_size.min(self.shape.order_len)];
        let (mut blocks, mut scores) = (vec![], vec![]);
        for &sampler in &self.shape.hops {
            let rows = levels[levels.len() - 1];
            let (most_kept, most_new, by_node, fixed) = match sampler {
                Sampler::Neighbor { fanout, by_node, .. } => {
                    (fanout as usize, nodes, by_node, false)
                }
                Sampler::Layer { size, fixed_scores } => (nodes, size, false, fixed_scores),
            };
            let capacity = degrees[..rows].iter().map(|&degree| degree.min(most_kept)).sum();
            let columns = if by_node { 0 } else { nodes.min(rows + most_new.min(capacity)) };
            levels.push(if by_node { rows } else { columns });
            let edges = Edges {
                offsets: memory.filled(rows + 1, POISON)?,
                columns: memory.filled(capacity, POISON)?,
                weights: None,
                capacity,
                longest_row: degrees[0].min(most_kept),
                hubs: None,
            }
            .with_hub_list(memory, rows)?;
            let scales = Scales {
                row: memory.filled(rows, POISON)?,
                column: memory.filled(columns, POISON)?,
            };
            blocks.push(Block { edges, scales, by_node });
            let of_node = match fixed {
                true => memory.upload(&self.fixed_scores)?,
                false => memory.filled(nodes, 0)?,
            };
            let capacity = capacity.min(nodes);
            let candidates = memory.filled(capacity, POISON)?;
            scores.push(Scores { of_node, fixed, candidates, capacity });
        }
        Ok(Blocks { frontier: Frontier::new(memory, nodes, levels)?, blocks, scores })
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { order_len: len, batch_size, step, .. } = self.shape;
        let graph = self.graph.load_graph(backend)?;
        let order = backend.upload(&self.order)?;
        let batch = self.order.chunks(batch_size).cycle().nth(step as usize).unwrap_or_default();
        let capacity = batch_size.min(len);
        let given_nodes = load_prefix(backend, batch, capacity)?;
        let given_counts = backend.upload(&[0, batch.len() as u32])?;
        let sample =
            move |backend: &mut B, clock: &Clock<B>, is_given: bool, written: &mut Blocks<B>| {
                let Blocks { frontier, blocks, scores } = written;
                let selection = match is_given {
                    true => Selection::Rows(Rows {
                        nodes: &given_nodes,
                        counts: &given_counts,
                        level: 1,
                        capacity,
                    }),
                    false => Selection::Chunk { order: &order, len, batch_size, clock },
                };
                backend.select_batch(SelectBatch { selection, frontier });
                for (i, (block, scores)) in blocks.iter_mut().zip(scores).enumerate() {
                    let hop = Hop {
                        graph: &graph,
                        hop: i,
                        pairs: None,
                        key: self.keys[i],
                        clock,
                        frontier,
                        block,
                    };
                    match self.shape.hops[i] {
                        Sampler::Neighbor { fanout, is_labor: true, .. } => {
                            backend.sample_labor(SampleLabor { hop, fanout });
                        }
                        Sampler::Neighbor { fanout, .. } => {
                            backend.sample_neighbor(SampleNeighbor { hop, fanout });
                        }
                        Sampler::Layer { size, .. } => {
                            backend.sample_layer(SampleLayer { hop, layer_size: size, scores });
                        }
                    }
                }
            };
        let mut blocks = self.allocate(backend)?;
        let mut clock = Clock::new(backend, step - 1)?;
        sample(backend, &clock, false, &mut blocks);
        backend.write(&mut clock.step, 0, &[step])?;
        loaded(
            blocks,
            move |backend, blocks| sample(backend, &clock, self.shape.is_given, blocks),
            |backend, blocks| self.read(backend, blocks),
        )
    }

    fn read<M: Backend>(&self, memory: &mut M, written: &Blocks<M>) -> Result<Vec<Output>> {
        let Blocks { frontier, blocks, scores } = written;
        let (nodes, capacities) = (self.shape.graph_nodes, &frontier.capacities);
        let counts = memory.read(&frontier.counts, capacities.len())?;
        let sizes: Vec<usize> = counts.iter().map(|&count| count as usize).collect();
        let fits = sizes.iter().zip(capacities).all(|(size, capacity)| size <= capacity);
        ensure!(fits, "the levels have {sizes:?} nodes, but room for {capacities:?}");
        let marks = memory.read(&frontier.marks, nodes.div_ceil(64))?;
        ensure!(marks.iter().all(|&word| word == 0), "the marks were not cleared");
        let mut outputs = vec![
            Output::exact("counts", counts),
            Output::exact("nodes", memory.read(&frontier.nodes, sizes[sizes.len() - 1])?),
            Output::exact("position", memory.read(&frontier.position, nodes)?),
        ];
        for (hop, (block, scores)) in blocks.iter().zip(scores).enumerate() {
            let name = format!("hop {hop}");
            let columns = if block.by_node { 0 } else { sizes[hop + 1] };
            outputs.extend(Output::edges(memory, &name, &block.edges, sizes[hop])?);
            ensure_hubs_are_listed(memory, &block.edges, Size::new(sizes[hop], capacities[hop]))?;
            let Scales { row, column } = &block.scales;
            outputs.extend([
                Output::exact(format!("{name} row scales"), memory.read(row, sizes[hop])?),
                Output::exact(format!("{name} column scales"), memory.read(column, columns)?),
            ]);
            let left = memory.read(&scores.of_node, nodes)?;
            match scores.fixed {
                true => ensure!(left == self.fixed_scores, "{name} changed the fixed scores"),
                false => ensure!(left.iter().all(|&s| s == 0), "{name} did not clear its scores"),
            }
        }
        Ok(outputs)
    }
}

struct Blocks<M: Memory> {
    frontier: Frontier<M>,
    blocks: Vec<Block<M>>,
    scores: Vec<Scores<M>>,
}
