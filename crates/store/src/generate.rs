//! Learnable power-law graphs with the sizes of well-known ones.
//!
//! Nodes arrive in the order of a hidden rank, and each links to distinct earlier ones, favouring
//! the earliest and those of its own community. That gives hubs, and exactly the number of edges
//! asked for. A community has a class, which shows faintly in its members' features. Ids are a
//! shuffle of the ranks. Every draw is keyed by its node, so threads cannot change a byte.

use std::path::Path;

use anyhow::{Result, ensure};
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::buffer::{Buffer, Spill, ensure_room, pieces};
use super::contents::LABELS;
use super::dataset::numbered;
use super::graph::{self, Edge};
use super::workspace::{Resources, Workspace};
use super::{
    Dataset, FeaturePrecision, Features, Labels, Metric, Provenance, Split, contents, store,
};
use crate::random::{Key, Purpose};

/// The share of a node's links that aim at its own community.
const HOMOPHILY: f32 = 0.6;
/// The length of a class's mean feature vector, against noise of deviation 1 in each feature.
const SIGNAL: f32 = 1.5;
/// The share of nodes whose label is that of a random class, so that no model scores 100%.
const LABEL_NOISE: f32 = 0.1;
/// In a multi-label task: how many sets of labels there are, and the share of the labels in each.
const LABEL_SETS: usize = 24;
const LABEL_DENSITY: f32 = 0.15;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Shape {
    Arxiv,
    Reddit,
    Yelp,
    Proteins,
    Products,
    Papers100m,
    Demo,
}

/// The sizes of a graph to generate.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub nodes: usize,
    /// Undirected pairs.
    pub edges: usize,
    pub features: usize,
    pub classes: usize,
    pub multi_label: bool,
    /// The shares of train, val and test.
    pub split: [f64; 3],
    pub metric: Option<Metric>,
}

impl Shape {
    pub fn plan(self, scale: f64) -> Result<Plan> {
        let (nodes, edges, features, classes, split): (u32, u32, _, _, _) = match self {
            Shape::Arxiv => (169_343, 1_160_000, 128, 40, [0.54, 0.18, 0.28]),
            Shape::Reddit => (232_965, 11_600_000, 602, 41, [0.66, 0.10, 0.24]),
            Shape::Yelp => (716_847, 7_000_000, 300, 100, [0.75, 0.15, 0.10]),
            Shape::Proteins => (132_534, 39_600_000, 8, 112, [0.65, 0.16, 0.19]),
            Shape::Products => (2_449_029, 61_900_000, 100, 47, [0.08, 0.02, 0.90]),
            Shape::Papers100m => (111_059_956, 1_616_000_000, 128, 172, [0.011, 0.001, 0.002]),
            Shape::Demo => (4_000, 20_000, 32, 7, [0.4, 0.2, 0.4]),
        };
        let [nodes, edges] =
            [nodes, edges].map(|count| (f64::from(count) * scale).round() as usize);
        ensure!(
            (16..u32::MAX as usize).contains(&nodes),
            "--scale {scale} gives {nodes} nodes; choose one that gives from 16 to {}",
            u32::MAX - 1
        );
        // A dense shape scaled far down has too few pairs of nodes for its edges.
        let edges = edges.min(nodes * nodes / 8);
        let multi_label = matches!(self, Shape::Yelp | Shape::Proteins);
        let metric = (self == Shape::Proteins).then_some(Metric::RocAuc);
        Ok(Plan { nodes, edges, features, classes, multi_label, split, metric })
    }
}

impl Plan {
    /// The most that generating holds on disk at one time.
    fn disk_bytes(&self, workspace: &Workspace) -> u64 {
        let (nodes, edges) = (self.nodes as u64, self.edges as u64);
        let label_bytes = if self.multi_label { self.classes as u64 } else { 4 };
        let (graph, sorting) = (8 * nodes + 8 * edges, 24 * edges);
        // The edges are sorted, and their scratch files gone, before the features are written.
        graph
            + 13 * nodes
            + sorting.max(workspace.feature_bytes(self.nodes, self.features) + nodes * label_bytes)
    }
}

/// A small graph that needs no files. Its edges tell more than its features.
pub fn demo() -> Dataset {
    let generate = || generate(&Shape::Demo.plan(1.0)?, 0, &Workspace::in_memory());
    let mut dataset = generate().expect("nothing is written to disk");
    dataset.fingerprint = contents::fingerprint(&dataset, &contents::checksums(&dataset));
    dataset
}

/// Generates a store at `out`, unless the disk is too small for it.
pub fn generate_store(
    plan: &Plan,
    seed: u64,
    precision: FeaturePrecision,
    out: &Path,
    force: bool,
    resources: Resources,
) -> Result<Dataset> {
    store::create(out, force, precision, resources, |workspace| {
        ensure_room(
            &workspace.spill.folder,
            plan.disk_bytes(workspace),
            "at this --scale the graph",
        )?;
        generate(plan, seed, workspace)
    })
}

/// The fingerprint is left for the store to fill in.
pub fn generate(plan: &Plan, seed: u64, workspace: &Workspace) -> Result<Dataset> {
    let groups = if plan.multi_label { LABEL_SETS } else { plan.classes };
    let generator = Generator { plan, seed, groups, communities: 2 * groups as u32 };

    let mut ids = workspace.spill.zeros::<u32>(plan.nodes)?;
    ids.iter_mut().zip(0..).for_each(|(id, rank)| *id = rank);
    ids.shuffle(&mut generator.key(Draw::Ids).stream());
    let mut edges = workspace.spill.zeros::<Edge>(plan.edges)?;
    workspace.observer.progress("drawing edges", 0, None);
    generator.link(&ids, &generator.quotas(&workspace.spill)?, &mut edges);
    let graph = graph::build(plan.nodes, &edges, false, false, workspace)?.graph;
    drop(edges);

    let mut group_of = workspace.spill.zeros(plan.nodes)?;
    ids.iter().zip(0..).for_each(|(&id, rank)| group_of[id as usize] = generator.group(rank));
    Ok(Dataset {
        graph,
        features: generator.features(&group_of, workspace)?,
        target_offsets: Vec::new(),
        listing: Default::default(),
        node_kinds: Vec::new(),
        texts: Vec::new(),
        labels: generator.labels(&group_of, workspace)?,
        class_names: numbered(plan.classes),
        splits: vec![generator.split(&workspace.spill)?],
        links: None,
        ids: None,
        feature_names: None,
        metric: plan.metric,
        fingerprint: String::new(),
        provenance: Provenance::default(),
    })
}

#[derive(Clone, Copy)]
enum Draw {
    Ids,
    Appetite,
    Links,
    Groups,
    Centres,
    Noise,
    Labels,
    LabelSets,
    Split,
}

struct Generator<'a> {
    plan: &'a Plan,
    seed: u64,
    /// Classes, or sets of labels.
    groups: usize,
    /// A rank's community is its remainder by this.
    communities: u32,
}

impl Generator<'_> {
    fn key(&self, draw: Draw) -> Key {
        Key::new(self.seed, Purpose::Generate, draw as usize)
    }

    /// Each group has one community, and the others go mostly to the first groups.
    fn group(&self, rank: u32) -> u8 {
        let community = rank % self.communities;
        let skewed =
            || self.key(Draw::Groups).at(community).unit().powi(2) * (self.groups - 1) as f32;
        if (community as usize) < self.groups { community as u8 } else { skewed() as u8 }
    }

    /// How many links each rank makes: one at least, and heavy-tailed shares of the rest.
    fn quotas(&self, spill: &Spill) -> Result<Buffer<u32>> {
        let key = self.key(Draw::Appetite);
        let appetite = |rank: u32| {
            f64::from(key.at(rank).at(0u32).unit() / key.at(rank).at(1u32).unit().sqrt())
        };
        let nodes = self.plan.nodes as u32;
        let (mut appetite_left, mut edges_left) =
            ((0..nodes).map(appetite).sum::<f64>(), self.plan.edges);
        let quota = |rank: u32| {
            let spare = edges_left.saturating_sub((nodes - rank) as usize);
            let share = (spare as f64 * appetite(rank) / appetite_left).round() as usize;
            // Beyond half of the earlier ranks, finding distinct ones would take too many draws.
            let quota = (1 + share.min(spare)).min(rank.div_ceil(2) as usize).min(edges_left);
            appetite_left -= appetite(rank);
            edges_left -= quota;
            quota as u32
        };
        let mut quotas = spill.collect((0..nodes).map(quota))?;
        // In a dense graph, the last ranks may have had no room for their shares.
        for (rank, quota) in quotas.iter_mut().enumerate().rev() {
            let added = (rank.div_ceil(2) - *quota as usize).min(edges_left);
            *quota += added as u32;
            edges_left -= added;
        }
        Ok(quotas)
    }

    fn link(&self, ids: &[u32], quotas: &[u32], edges: &mut [Edge]) {
        const RANKS_A_TASK: usize = 4096;

        let sizes: Vec<usize> = quotas
            .chunks(RANKS_A_TASK)
            .map(|quotas| quotas.iter().map(|&quota| quota as usize).sum())
            .collect();
        let tasks = pieces(edges, sizes).into_par_iter().zip(quotas.par_chunks(RANKS_A_TASK));
        tasks.enumerate().for_each(|(task, (edges, quotas))| {
            let (mut edges, mut partners) = (edges.iter_mut(), Vec::new());
            for (&quota, rank) in quotas.iter().zip((task * RANKS_A_TASK) as u32..) {
                self.choose_partners(rank, quota as usize, &mut partners);
                for (&partner, edge) in partners.iter().zip(&mut edges) {
                    *edge = [ids[rank as usize], ids[partner as usize]];
                }
            }
        });
    }

    fn choose_partners(&self, rank: u32, quota: usize, partners: &mut Vec<u32>) {
        let key = self.key(Draw::Links).at(rank);
        let mut draws = (0u64..).map(|draw| {
            let bits = key.at(draw);
            // The square of a uniform number has the density 1/√x of preferential attachment.
            let uniform = f64::from(bits.0 as u32) / (1u64 << 32) as f64;
            let anyone = (uniform * uniform * f64::from(rank)) as u32;
            let alike = anyone - anyone % self.communities + rank % self.communities;
            if bits.unit() <= HOMOPHILY && alike < rank { alike } else { anyone }
        });
        partners.clear();
        while partners.len() < quota {
            partners.extend(draws.by_ref().take(quota - partners.len()));
            partners.sort_unstable();
            partners.dedup();
        }
    }

    fn features(&self, group_of: &[u8], workspace: &Workspace) -> Result<Features> {
        let width = self.plan.features;
        let centres: Vec<f32> = (0..(self.groups * width) as u64)
            .map(|index| bell(self.key(Draw::Centres).at(index)) * SIGNAL / (width as f32).sqrt())
            .collect();
        let noise = self.key(Draw::Noise);
        workspace.features(self.plan.nodes, width, |rows| {
            rows.set_all(|node, row| {
                let (key, centre) =
                    (noise.at(node as u64), &centres[group_of[node] as usize * width..][..width]);
                for ((value, centre), column) in row.iter_mut().zip(centre).zip(0u32..) {
                    *value = centre + bell(key.at(column));
                }
            });
            Ok(())
        })
    }

    fn labels(&self, group_of: &[u8], workspace: &Workspace) -> Result<Labels> {
        let Plan { nodes, classes, .. } = *self.plan;
        let noisy_group = |node: usize| {
            let key = self.key(Draw::Labels).at(node as u64);
            if key.unit() <= LABEL_NOISE {
                key.at(0u32).below(self.groups as u64) as usize
            } else {
                group_of[node].into()
            }
        };
        if !self.plan.multi_label {
            let mut labels = workspace.spill.array::<i32>(LABELS, &[nodes])?;
            labels
                .par_iter_mut()
                .enumerate()
                .for_each(|(node, label)| *label = noisy_group(node) as i32);
            return Ok(Labels::Single(labels.into_array()?));
        }
        let in_set = |index: usize| {
            let (set, class) = (index / classes, index % classes);
            class % self.groups == set
                || self.key(Draw::LabelSets).at(index as u64).unit() <= LABEL_DENSITY
        };
        let sets: Vec<i8> = (0..self.groups * classes).map(|index| in_set(index).into()).collect();
        let mut labels = workspace.spill.array::<i8>(LABELS, &[nodes, classes])?;
        labels.par_chunks_mut(classes).enumerate().for_each(|(node, row)| {
            row.copy_from_slice(&sets[noisy_group(node) * classes..][..classes]);
        });
        Ok(Labels::Multi(labels.into_array()?))
    }

    /// Deals each node to a part with the odds of the places left in it.
    fn split(&self, spill: &Spill) -> Result<Split> {
        let (nodes, key) = (self.plan.nodes as u64, self.key(Draw::Split));
        let mut share = 0.0;
        let mut ends = self.plan.split.map(|part| {
            share += part;
            ((share * nodes as f64).round() as u64).clamp(1, nodes)
        });
        let mut parts = [(); 3].map(|()| spill.empty());
        for node in 0..nodes {
            let place = key.at(node).below(nodes - node);
            if let Some(part) = ends.iter().position(|&end| place < end) {
                parts[part].push(node as u32)?;
                ends[part..].iter_mut().for_each(|end| *end -= 1);
            }
        }
        let [train, val, test] = parts.map(Buffer::into_array);
        Ok(Split { train: train?, val: val?, test: test? })
    }
}

/// Nearly normal with deviation 1: a sum of four uniform numbers, which rounds alike everywhere.
fn bell(key: Key) -> f32 {
    let sum: i32 = (0..4).map(|quarter| i32::from((key.0 >> (16 * quarter)) as u16)).sum();
    (sum - 2 * 65_535) as f32 * (3f32.sqrt() / 65_536.0)
}
