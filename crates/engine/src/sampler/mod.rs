//! Builds a step's blocks, from the batch outward.

mod capacity;
mod links;

use std::borrow::Cow;
use std::collections::BTreeSet;

use anyhow::Result;

pub use capacity::{Degrees, HopCapacity, Rule};
use links::Hiding;
pub use links::{LinkDraw, LinkPlan};

use vrgnn_store::random::{Key, Purpose};

use crate::backend::*;
use crate::model::Wiring;

/// Sums of more terms than this could overflow a layer sampler's fixed-point scores.
pub const MOST_SCORED_ROWS: usize = (1 << 24) - 1;

#[derive(Clone, Copy, Debug)]
pub struct HopPlan {
    pub rule: Rule,
    pub capacity: HopCapacity,
    /// The rows of a chunk of SpSC's ring. Checkpoints hold the ring as it lies, so this bound
    /// follows from the whole graph's degrees, and must never change.
    pub ring_rows: usize,
    /// As [`Block::by_node`].
    pub by_node: bool,
    /// Whether a gradient flows back over this hop.
    pub transposed: bool,
    pub is_weighted: bool,
    /// The parts of the graph's pairs, if it has any.
    pub parts: Option<usize>,
    /// The bounds on all the rows' edges, if a step lists those too.
    pub whole: Option<HopCapacity>,
}

impl HopPlan {
    /// The one hop of [`Sample::whole`].
    pub fn whole_hop(&self) -> Option<HopPlan> {
        self.whole.map(|capacity| HopPlan {
            rule: Rule::EVERY_EDGE,
            capacity,
            whole: None,
            ..*self
        })
    }
}

/// One hop's edges, both ways.
pub struct Sample<M: Memory> {
    /// The block's rows, if the graph has pairs.
    pub pairs: Option<PairRows<M>>,
    pub block: Block<M>,
    pub transposed: Option<Edges<M>>,
    /// Every edge of the same rows, whose other ends are numbered in a frontier of their own.
    pub whole: Option<Box<Draw<M>>>,
}

impl<M: Memory> Sample<M> {
    /// The rows of the block, which was sampled for these.
    pub fn lists<'a>(&'a self, destinations: Rows<'a, M>) -> Rows<'a, M> {
        self.pairs.as_ref().map_or(destinations, PairRows::rows)
    }

    pub fn neighbors<'a>(&'a self, sources: Rows<'a, M>) -> Neighbors<'a, M> {
        let Block { edges, scales, by_node } = &self.block;
        Neighbors::Sampled { edges, scales, sources, by_node: *by_node }
    }

    pub fn transposed(&self) -> &Edges<M> {
        self.transposed.as_ref().expect("every hop with a gradient is transposed")
    }
}

/// One step's nodes and blocks.
pub struct Draw<M: Memory> {
    pub frontier: Frontier<M>,
    pub samples: Vec<Sample<M>>,
    /// If it learns from links. Their nodes are then level 0.
    pub links: Option<LinkDraw<M>>,
}

impl<M: Memory> Draw<M> {
    pub fn new(
        memory: &mut M,
        graph_nodes: usize,
        batch_capacity: usize,
        plans: &[HopPlan],
    ) -> Result<Self> {
        let level =
            |plan: &HopPlan| if plan.by_node { plan.capacity.rows } else { plan.capacity.sources };
        let capacities = std::iter::once(batch_capacity).chain(plans.iter().map(level)).collect();
        let mut samples = Vec::new();
        for plan in plans {
            let HopCapacity { rows, lists, sources, edges, longest_row, .. } = plan.capacity;
            let block = Block {
                edges: Edges::new(memory, lists, edges, longest_row)?
                    .with_weights(memory, plan.is_weighted)?
                    .with_hub_list(memory, lists)?,
                scales: Scales::new(memory, lists, if plan.by_node { 0 } else { sources })?,
                by_node: plan.by_node,
            };
            let transposed = plan.transposed.then(|| {
                Edges::new(memory, sources, edges, lists.min(edges))?
                    .with_weights(memory, plan.is_weighted)?
                    .with_hub_list(memory, sources)
            });
            let whole = plan
                .whole_hop()
                .map(|hop| Draw::new(memory, graph_nodes, rows, &[hop]).map(Box::new));
            let pairs = plan.parts.map(|parts| PairRows::new(memory, parts, rows, lists));
            samples.push(Sample {
                pairs: pairs.transpose()?,
                block,
                transposed: transposed.transpose()?,
                whole: whole.transpose()?,
            });
        }
        Ok(Draw { frontier: Frontier::new(memory, graph_nodes, capacities)?, samples, links: None })
    }

    /// Those of the last level, after all queued work.
    pub fn nodes(&self, memory: &mut M) -> Result<Cow<'_, [u32]>> {
        let last = self.samples.len();
        let count = memory.inspect(&self.frontier.counts, last + 1)?[last];
        memory.inspect(&self.frontier.nodes, count as usize)
    }

    /// For each row of a hop, the columns of its edges. A row with pairs has each once, and not its own.
    pub fn kept_sources(&self, memory: &mut M, hop: usize) -> Result<Vec<Vec<u32>>> {
        let sample = &self.samples[hop];
        let mut live =
            |rows: Rows<M>| anyhow::Ok(memory.read(rows.counts, rows.level + 1)?[rows.level]);
        let rows = live(self.frontier.rows(hop))? as usize;
        let lists = live(sample.lists(self.frontier.rows(hop)))? as usize;
        let offsets = memory.read(&sample.block.edges.offsets, lists + 1)?;
        let columns = memory.read(&sample.block.edges.columns, offsets[lists] as usize)?;
        let by_list = offsets.windows(2).map(|ends| &columns[ends[0] as usize..ends[1] as usize]);
        let Some(pairs) = &sample.pairs else { return Ok(by_list.map(Vec::from).collect()) };
        let mut kept = vec![BTreeSet::new(); rows];
        for (owner, list) in memory.read(&pairs.owners, lists)?.into_iter().zip(by_list).skip(rows)
        {
            kept[owner as usize].extend(list.iter().copied());
        }
        Ok(kept.into_iter().map(Vec::from_iter).collect())
    }
}

/// How an epoch is cut into batches.
#[derive(Clone, Debug)]
pub enum Batches {
    /// Those of this rank.
    Nodes {
        len: usize,
        size: usize,
    },
    Links(LinkPlan),
}

pub struct Sampler<M: Memory> {
    seed: u64,
    plans: Vec<HopPlan>,
    batches: Batches,
    hiding: Option<Hiding<M>>,
    /// This epoch's training nodes, or the two ends of each of its links.
    pub order: M::Buffer<u32>,
    /// The step to sample next, which may be ahead of the step that is being computed.
    pub clock: Clock<M>,
    pub scores: Scores<M>,
}

impl<M: Memory> Sampler<M> {
    /// With `fixed_scores`, the caller must fill `scores.of_node`.
    pub fn new(
        memory: &mut M,
        graph_nodes: usize,
        batches: Batches,
        plans: &[HopPlan],
        fixed_scores: bool,
        seed: u64,
    ) -> Result<Self> {
        let scored = plans.iter().any(|plan| matches!(plan.rule, Rule::Layer { .. }));
        let capacity = plans.iter().map(|plan| plan.capacity.candidates).max().unwrap_or(0);
        let (order_len, hiding) = match &batches {
            Batches::Nodes { len, .. } => (*len, None),
            Batches::Links(plan) => {
                (2 * plan.len, plan.hides.then(|| Hiding::new(memory, plan.batch_size, plans)))
            }
        };
        Ok(Sampler {
            hiding: hiding.transpose()?,
            seed,
            plans: plans.to_vec(),
            batches,
            order: memory.allocate(order_len)?,
            clock: Clock::new(memory, 0)?,
            scores: Scores {
                of_node: memory.filled(if scored { graph_nodes } else { 0 }, 0)?,
                fixed: fixed_scores,
                candidates: memory.allocate(capacity)?,
                capacity,
            },
        })
    }

    pub fn uses_fixed_scores(&self) -> bool {
        self.scores.fixed && self.plans.iter().any(|plan| matches!(plan.rule, Rule::Layer { .. }))
    }
}

impl<B: Backend> Sampler<B> {
    /// Samples the step that the sampler's clock shows, and advances that clock.
    pub fn sample(&mut self, backend: &mut B, graph: &Propagation<B>, draw: &mut Draw<B>) {
        self.select_links(backend, draw);
        let Draw { frontier, samples, links } = draw;
        let selection = match (&self.batches, &*links) {
            (&Batches::Nodes { len, size }, _) => {
                Selection::Chunk { order: &self.order, len, batch_size: size, clock: &self.clock }
            }
            (_, links) => Selection::Rows(links.as_ref().expect("it has them").batch.node_rows()),
        };
        let mut hops = Hops {
            graph,
            seed: self.seed,
            clock: &self.clock,
            scores: &mut self.scores,
            hiding: self.hiding.as_mut(),
        };
        hops.sample(backend, selection, &self.plans, 0, (frontier, samples));
        backend.attribute_to(None);
        backend.advance_clock(&mut self.clock);
    }

    /// The links of that step, if it has any. That is all it needs where the blocks never change.
    pub fn select_links(&mut self, backend: &mut B, draw: &mut Draw<B>) {
        if let (Batches::Links(plan), Some(links)) = (&self.batches, &mut draw.links) {
            let hidden = self.hiding.as_mut().map(|hiding| &mut hiding.hidden);
            plan.select(
                backend,
                (&self.order, &self.clock),
                &mut draw.frontier.marks,
                hidden,
                links,
            );
        }
    }
}

/// What every hop of a step is sampled with.
struct Hops<'a, M: Memory> {
    graph: &'a Propagation<M>,
    seed: u64,
    clock: &'a Clock<M>,
    scores: &'a mut Scores<M>,
    hiding: Option<&'a mut Hiding<M>>,
}

impl<B: Backend> Hops<'_, B> {
    fn sample(
        &mut self,
        backend: &mut B,
        selection: Selection<B>,
        plans: &[HopPlan],
        first_hop: usize,
        (frontier, samples): (&mut Frontier<B>, &mut [Sample<B>]),
    ) {
        backend.select_batch(SelectBatch { selection, frontier });
        for (index, (plan, sample)) in plans.iter().zip(samples).enumerate() {
            backend.attribute_to(Some(first_hop + index));
            let purpose = match plan.rule {
                Rule::Neighbor { .. } => Purpose::Neighbor,
                Rule::Labor { .. } => Purpose::Labor,
                Rule::Layer { .. } => Purpose::Priority,
            };
            let key = Key::new(self.seed, purpose, index);
            if let Some(output) = &mut sample.pairs {
                backend.list_pairs(ListPairs {
                    graph: self.graph,
                    rows: frontier.rows(index),
                    output,
                });
            }
            let pairs = sample.pairs.as_ref().map(PairRows::rows);
            // The sampler writes to the block, so for that long the block has the spare edges.
            let swap = |hiding: &mut Option<&mut Hiding<B>>, block: &mut Block<B>| {
                hiding
                    .iter_mut()
                    .for_each(|it| std::mem::swap(&mut it.sampled[index], &mut block.edges));
            };
            swap(&mut self.hiding, &mut sample.block);
            let hop = Hop {
                graph: self.graph,
                hop: index,
                pairs,
                key,
                clock: self.clock,
                frontier,
                block: &mut sample.block,
            };
            match plan.rule {
                Rule::Neighbor { fanout } => {
                    backend.sample_neighbor(SampleNeighbor { hop, fanout })
                }
                Rule::Labor { fanout } => backend.sample_labor(SampleLabor { hop, fanout }),
                Rule::Layer { size } => {
                    backend.sample_layer(SampleLayer { hop, layer_size: size, scores: self.scores })
                }
            }
            let destinations = frontier.rows(index);
            let lists = pairs.unwrap_or(destinations);
            let sources = frontier.rows(index + 1);
            swap(&mut self.hiding, &mut sample.block);
            if let Some(Hiding { hidden, sampled }) = self.hiding.as_deref() {
                backend.hide_links(HideLinks {
                    hidden,
                    rows: lists,
                    owners: sample.pairs.as_ref().map(|pairs| &pairs.owners),
                    batch: frontier.rows(0),
                    by_node: plan.by_node,
                    edges: &sampled[index],
                    output: &mut sample.block.edges,
                });
            }
            if let Some(transposed) = &mut sample.transposed {
                backend.transpose(Transpose {
                    destinations: lists,
                    sources,
                    edges: &sample.block.edges,
                    transposed,
                });
            }
            let forward = ([lists, sources], false, &mut sample.block.edges);
            let backward = sample.transposed.as_mut().map(|edges| ([sources, lists], true, edges));
            for ([rows, columns], is_transposed, edges) in
                [forward].into_iter().chain(backward).filter(|_| plan.is_weighted)
            {
                let by_node = plan.by_node;
                backend.weigh_edges(WeighEdges {
                    graph: self.graph,
                    rows,
                    columns,
                    by_node,
                    is_transposed,
                    edges,
                });
            }
            if let Some((hop, whole)) = plan.whole_hop().zip(sample.whole.as_deref_mut()) {
                let whole = (&mut whole.frontier, &mut whole.samples[..]);
                self.sample(backend, Selection::Rows(destinations), &[hop], index, whole);
            }
        }
    }
}

/// FastGCN's score of each node: the sum of its squared weights to all nodes, itself among them in a GCN.
pub fn fixed_scores(wiring: &Wiring, own_row: OwnRow) -> Vec<u64> {
    let graph = &wiring.lists;
    let [row_scales, column_scales] = wiring.scales();
    let mut scores = vec![0u64; wiring.nodes()];
    for (node, &row_scale) in row_scales.iter().enumerate() {
        let own = own_row.is_added().then_some((node as u32, 1.0));
        for (neighbor, weight) in graph.weighted_neighbors_of(node as u32).chain(own) {
            let term = weighted_score_term(row_scale, column_scales[neighbor as usize], weight);
            let score = &mut scores[neighbor as usize];
            *score = score.saturating_add(term);
        }
    }
    scores
}
