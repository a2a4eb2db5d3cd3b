//! Two ways to rank links that learn nothing, and that a model should beat. Both read only the training links.

use anyhow::Result;
use rayon::prelude::*;
use vrgnn_store::graph::Edge;
use vrgnn_store::{Graph, Links};

use crate::model::spill::spill_for;
use crate::model::{Exam, Progress, Ranker};

/// A target's score is its number of links, whatever the source.
pub struct Popularity {
    /// By node.
    counts: Vec<u32>,
    /// Those of the candidates, in ascending order.
    sorted: Vec<u32>,
}

impl Popularity {
    pub fn new(links: &Links) -> Self {
        let mut counts = vec![0; links.parts[0].nodes()];
        links.parts[0].neighbors.iter().for_each(|&target| counts[target as usize] += 1);
        let mut sorted =
            Vec::from_iter(links.ends.targets.clone().map(|node| counts[node as usize]));
        sorted.sort_unstable();
        Popularity { counts, sorted }
    }
}

/// How many of some ascending scores are at least this one.
fn at_least<T: PartialOrd>(sorted: &[T], score: T) -> usize {
    sorted.len() - sorted.partition_point(|other| *other < score)
}

impl Ranker for Popularity {
    fn ranks(&mut self, exam: &Exam, sources: &[u32], _: Progress) -> Result<Vec<u32>> {
        let count = |&node: &u32| self.counts[node as usize];
        let mut ranks = Vec::new();
        for &source in sources {
            let mut left_out = Vec::from_iter(exam.left_out(source).iter().map(count));
            left_out.sort_unstable();
            let rank = |own| (at_least(&self.sorted, own) - at_least(&left_out, own)) as u32;
            ranks.extend(exam.targets(source).iter().map(count).map(rank));
        }
        Ok(ranks)
    }

    fn scores(&mut self, pairs: &[Edge], _: Progress) -> Result<Vec<f32>> {
        Ok(pairs.iter().map(|&[_, target]| self.counts[target as usize] as f32).collect())
    }
}

/// Each neighbour of the source gets one unit, and shares it evenly among its own neighbours. A
/// target's score is what reaches it. Between two kinds of node the units are shared once more,
/// since only an odd number of steps ends on the other kind.
pub struct ResourceAllocation {
    /// With every link in both directions.
    graph: Graph,
    sharings: usize,
}

/// What each node holds. `holders` are those that hold anything.
struct Holdings {
    amounts: Vec<f64>,
    holders: Vec<u32>,
}

impl Holdings {
    /// Sums that are equal but for rounding should tie.
    fn score(&self, node: u32) -> f32 {
        self.amounts[node as usize] as f32
    }
}

impl ResourceAllocation {
    pub fn new(links: &Links) -> Result<Self> {
        let spill = spill_for(16 * (links.counts()[0] + links.parts[0].nodes()))?;
        let both_ways =
            links.pairs_of_part(0).flat_map(|[one, other]| [[one, other], [other, one]]);
        let mut both_ways = spill.collect(both_ways)?;
        both_ways.par_sort_unstable();
        let graph = Links::part_of(links.parts[0].nodes(), &both_ways, &spill)?;
        Ok(ResourceAllocation { graph, sharings: if links.ends.are_of_one_kind() { 1 } else { 2 } })
    }

    /// The holdings once the source has given, and those have been shared so many times.
    fn allocate(&self, source: u32, sharings: usize, Holdings { amounts, holders }: &mut Holdings) {
        holders.drain(..).for_each(|node| amounts[node as usize] = 0.0);
        holders.extend(self.graph.neighbors_of(source));
        holders.iter().for_each(|&node| amounts[node as usize] = 1.0);
        for _ in 0..sharings {
            let take = |node: u32| (node, std::mem::take(&mut amounts[node as usize]));
            for (giver, amount) in Vec::from_iter(holders.drain(..).map(take)) {
                let takers = self.graph.neighbors_of(giver);
                let share = amount / takers.len() as f64;
                for &taker in takers {
                    let held = &mut amounts[taker as usize];
                    if *held == 0.0 {
                        holders.push(taker);
                    }
                    *held += share;
                }
            }
        }
    }

    /// Joins what `read` makes of the holdings after each item's source has given.
    fn for_each_source<T: Sync, R: Send>(
        &self,
        items: &[T],
        (source_of, sharings): (impl Fn(&T) -> u32 + Sync, usize),
        progress: Progress,
        read: impl Fn(&T, &Holdings) -> Vec<R> + Sync,
    ) -> Result<Vec<R>> {
        /// All threads' holdings together have at most this many nodes, unless the graph has more.
        const MOST_HELD: usize = 4 << 20;
        const ROUND_SOURCES: usize = 256;
        let nodes = self.graph.nodes();
        let threads = (MOST_HELD / nodes).clamp(1, rayon::current_num_threads());
        let empty = |_| Holdings { amounts: vec![0.0; nodes], holders: Vec::new() };
        let mut holdings = Vec::from_iter((0..threads).map(empty));
        let mut results = Vec::new();
        for (number, round) in items.chunks(threads * ROUND_SOURCES).enumerate() {
            let tasks = round.par_chunks(round.len().div_ceil(threads)).zip(&mut holdings);
            results.par_extend(tasks.flat_map_iter(|(items, holdings)| {
                items.iter().flat_map(|item| {
                    self.allocate(source_of(item), sharings, holdings);
                    read(item, holdings)
                })
            }));
            progress(number * threads * ROUND_SOURCES + round.len(), items.len())?;
        }
        Ok(results)
    }
}

impl Ranker for ResourceAllocation {
    fn ranks(&mut self, exam: &Exam, sources: &[u32], progress: Progress) -> Result<Vec<u32>> {
        self.for_each_source(sources, (u32::clone, self.sharings), progress, |&source, holdings| {
            let left_out = exam.left_out(source);
            let of_targets = exam.targets(source).iter().map(|&target| holdings.score(target));
            // Most holders score less than any target that holds something, and need no sorting.
            let least = of_targets.clone().filter(|&score| score > 0.0).fold(f32::MAX, f32::min);
            let counts = |&&node: &&u32| {
                holdings.score(node) >= least && left_out.binary_search(&node).is_err()
            };
            let rivals = holdings.holders.iter().filter(counts);
            let mut sorted = Vec::from_iter(rivals.map(|&node| holdings.score(node)));
            sorted.sort_unstable_by(f32::total_cmp);
            let candidates = exam.links.ends.targets.len() - left_out.len();
            let rank = |score| if score > 0.0 { at_least(&sorted, score) } else { candidates };
            of_targets.map(|score| rank(score) as u32).collect()
        })
    }

    fn scores(&mut self, pairs: &[Edge], progress: Progress) -> Result<Vec<f32>> {
        let by_source = Vec::from_iter(pairs.chunk_by(|one, other| one[0] == other[0]));
        // Only what reaches the targets is wanted of the last sharing, which is the longest.
        let before_last = (|pairs: &&[Edge]| pairs[0][0], self.sharings - 1);
        self.for_each_source(&by_source, before_last, progress, |pairs, holdings| {
            let share = |&giver: &u32| {
                holdings.amounts[giver as usize] / self.graph.neighbors_of(giver).len() as f64
            };
            let score = |target| self.graph.neighbors_of(target).iter().map(share).sum::<f64>();
            pairs.iter().map(|&[_, target]| score(target) as f32).collect()
        })
    }
}
