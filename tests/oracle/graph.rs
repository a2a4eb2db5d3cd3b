//! The propagation matrix, the samplers, and the sums over their edges.

use std::collections::BTreeMap;

use vrgnn::config::{Config, ModelKind, SamplerKind};
use vrgnn::data::Graph;
use vrgnn::random::{Key, Purpose};

use super::draws::{chosen_by_priority, kept_by_labor, kept_neighbors, sources_of};
use super::functions::{Row, add_scaled};

/// By node.
pub type Rows = BTreeMap<u32, Row>;

pub struct Propagation {
    model: ModelKind,
    pub neighbors: Vec<Vec<u32>>,
    /// `w_uv`, by u and then v.
    edge_weights: Vec<BTreeMap<u32, f64>>,
    /// `None` unless these are the edges of one relation.
    relation: Option<Relation>,
}

pub struct Relation {
    /// By node: its degree under the reverse relation.
    pub reverse_degrees: Vec<f64>,
    /// The number that stands for each node with edges, in draws and in masks.
    pub lists: BTreeMap<u32, u32>,
}

pub struct Block {
    /// For each destination u, the nodes v that it keeps, with the scale `s_uv`.
    pub kept: BTreeMap<u32, Vec<(u32, f64)>>,
    pub sources: Vec<u32>,
    /// `w_uv` of the kept edges, for attention.
    pub edge_weights: BTreeMap<(u32, u32), f64>,
}

impl Propagation {
    fn block(&self, destinations: &[u32], kept_by: impl Fn(u32) -> Vec<(u32, f64)>) -> Block {
        let kept: BTreeMap<_, _> = destinations.iter().map(|&u| (u, kept_by(u))).collect();
        let sources = sources_of(destinations, kept.values().flatten().map(|edge| edge.0));
        let edges = kept.iter().flat_map(|(&u, list)| list.iter().map(move |&(v, _)| (u, v)));
        let edge_weights =
            edges.map(|(u, v)| ((u, v), self.edge_weights[u as usize][&v])).collect();
        Block { kept, sources, edge_weights }
    }

    /// Of the subgraph of the nodes that are `present`. An MLP has no edges, so its P is the identity.
    pub fn new(graph: &Graph, model: ModelKind, present: impl Fn(u32) -> bool) -> Self {
        let present = |node| model != ModelKind::Mlp && present(node);
        let edges_of = |u: u32| {
            let edges = graph.weighted_neighbors_of(u).filter(|&(v, _)| present(u) && present(v));
            BTreeMap::from_iter(edges.map(|(v, weight)| (v, f64::from(weight))))
        };
        Self::of_edges(model, (0..graph.nodes() as u32).map(edges_of).collect(), None)
    }

    pub fn of_edges(
        model: ModelKind,
        edge_weights: Vec<BTreeMap<u32, f64>>,
        relation: Option<Relation>,
    ) -> Self {
        let neighbors = edge_weights.iter().map(|edges| edges.keys().copied().collect()).collect();
        Propagation { model, neighbors, edge_weights, relation }
    }

    /// What stands for a node in draws and in masks. It does not matter for one with no edges.
    pub fn list(&self, u: u32) -> u32 {
        self.relation.as_ref().and_then(|relation| relation.lists.get(&u)).copied().unwrap_or(u)
    }

    /// `P_uv`, for v a neighbour of u or u itself.
    pub fn weight(&self, u: u32, v: u32) -> f64 {
        let degree = |node: u32| self.edge_weights[node as usize].values().sum::<f64>();
        let w = if u == v { 1.0 } else { self.edge_weights[u as usize][&v] };
        match (&self.relation, self.model) {
            (Some(_), _) if u == v => return 0.0,
            (Some(relation), ModelKind::Gcn) => {
                return w / (degree(u) * relation.reverse_degrees[v as usize]).sqrt();
            }
            _ => {}
        }
        match self.model {
            ModelKind::Gcn | ModelKind::Light => w / ((degree(u) + 1.0) * (degree(v) + 1.0)).sqrt(),
            ModelKind::Sage | ModelKind::Gat if u == v => 0.0,
            ModelKind::Sage | ModelKind::Gat => w / degree(u),
            ModelKind::Mlp => 1.0,
        }
    }

    pub fn exact_block(&self, destinations: &[u32]) -> Block {
        self.block(destinations, |u| self.neighbors[u as usize].iter().map(|&v| (v, 1.0)).collect())
    }

    pub fn sample(&self, config: &Config, step: u32, hop: usize, destinations: &[u32]) -> Block {
        self.sample_among(std::slice::from_ref(self), config, (step, hop), destinations)
    }

    /// A layer sampler draws its nodes once for all the `relations`, of which this is one.
    pub fn sample_among(
        &self,
        relations: &[Propagation],
        config: &Config,
        (step, hop): (u32, usize),
        destinations: &[u32],
    ) -> Block {
        let key = |purpose| Key::new(config.seed, purpose, hop).at(step);
        let scored_by = match config.sampler {
            SamplerKind::Full => return self.exact_block(destinations),
            SamplerKind::Neighbor | SamplerKind::Labor => {
                let fanouts = &config.fanout.0;
                let fanout =
                    usize::try_from(fanouts[hop.min(fanouts.len() - 1)]).unwrap_or(usize::MAX);
                return self.block(destinations, |u| {
                    let all = &self.neighbors[u as usize];
                    let kept = match config.sampler {
                        SamplerKind::Labor => kept_by_labor(key(Purpose::Labor), all, fanout),
                        _ => kept_neighbors(key(Purpose::Neighbor), self.list(u), all, fanout),
                    };
                    kept.iter().map(|&v| (v, all.len() as f64 / kept.len() as f64)).collect()
                });
            }
            SamplerKind::Ladies => destinations.to_vec(),
            SamplerKind::Fastgcn => (0..self.neighbors.len() as u32).collect(),
        };
        let reached = relations.iter().flat_map(|graph| graph.exact_block(destinations).sources);
        let candidates = &sources_of(destinations, reached)[destinations.len()..];
        let mut scores: BTreeMap<u32, u64> = candidates.iter().map(|&v| (v, 0)).collect();
        let mut score = |v: u32, weight: f64| {
            let term = (weight.min(1.0).powi(2) * 2f64.powi(40)).ceil() as u64;
            scores.entry(v).and_modify(|score| *score += term);
        };
        for u in scored_by {
            score(u, if self.relation.is_some() { 1.0 } else { self.weight(u, u) });
            for graph in relations {
                graph.neighbors[u as usize].iter().for_each(|&v| score(v, graph.weight(u, v)));
            }
        }
        let mut scales = chosen_by_priority(key(Purpose::Priority), &scores, config.layer_size);
        scales.extend(destinations.iter().map(|&u| (u, 1.0)));
        let block = self.block(destinations, |u| {
            let scaled = |v: &u32| Some((*v, f64::from(*scales.get(v)?)));
            self.neighbors[u as usize].iter().filter_map(scaled).collect()
        });
        Block { sources: sources_of(destinations, scales.into_keys()), ..block }
    }

    /// Row u's kept edges and their weights, `P_uv s_uv` or with `root` `P_uv sqrt(s_uv)`.
    fn edges(&self, block: &Block, root: bool, u: u32) -> Vec<(u32, f64)> {
        let weighted =
            |&(v, s): &(u32, f64)| (v, self.weight(u, v) * if root { s.sqrt() } else { s });
        block.kept[&u].iter().map(weighted).collect()
    }

    /// The sum over a block's edges, without the self term.
    pub fn sum(&self, block: &Block, root: bool, rows: &Rows) -> Rows {
        let sum_of = |&u: &u32| {
            let mut sum = vec![0.0; rows[&u].len()];
            for (v, weight) in self.edges(block, root, u) {
                add_scaled(&mut sum, weight, &rows[&v]);
            }
            (u, sum)
        };
        block.kept.keys().map(sum_of).collect()
    }

    /// `P_uu h_u`, plus the sum over the block's edges, plus the offset.
    pub fn aggregate(&self, block: &Block, root: bool, h: &Rows, offset: Option<&Rows>) -> Rows {
        let mut z = self.sum(block, root, h);
        for (&u, row) in &mut z {
            add_scaled(row, self.weight(u, u), &h[&u]);
            offset.inspect(|offset| add_scaled(row, 1.0, &offset[&u]));
        }
        z
    }

    /// The gradient of the sources' rows: that which comes through z, added to `gradient`.
    pub fn aggregate_backward(
        &self,
        block: &Block,
        root: bool,
        of_z: &Rows,
        mut gradient: Rows,
    ) -> Rows {
        for (&u, row) in of_z {
            for (v, weight) in
                self.edges(block, root, u).into_iter().chain([(u, self.weight(u, u))])
            {
                add_scaled(gradient.entry(v).or_insert(vec![0.0; row.len()]), weight, row);
            }
        }
        gradient
    }
}

/// `a + factor · b`, for the nodes of a.
pub fn plus(mut a: Rows, factor: f64, b: &Rows) -> Rows {
    a.iter_mut().for_each(|(node, row)| add_scaled(row, factor, &b[node]));
    a
}
