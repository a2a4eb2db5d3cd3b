//! The metrics of links: how high something ranks the held-out ones among all candidates.

use anyhow::{Result, ensure};
use vrgnn_store::graph::Edge;
use vrgnn_store::random::{Key, Purpose};
use vrgnn_store::{Links, Metric};

use super::link_baselines::{Popularity, ResourceAllocation};
use crate::cluster::World;
use crate::model::{Detail, NotFinite, Progress, Scores};

/// For validation and for the test: the most scores to work out, and the fewest nodes to rank for.
const MOST_SCORES: [usize; 2] = [1 << 29, 1 << 31];
const LEAST_NODES: [usize; 2] = [2048, 4096];
/// Reports show these beside a run's own metric.
const SHOWN: [Metric; 4] = [Metric::OF_LINKS, Metric::Ndcg(20), Metric::Mrr, Metric::Hits(100)];

/// A model, or a baseline.
pub trait Ranker {
    /// For each held-out link of these sources in turn: how many candidates score at least as high
    /// as its target, which is one of them.
    fn ranks(&mut self, exam: &Exam, sources: &[u32], progress: Progress) -> Result<Vec<u32>>;

    /// The pairs ascend.
    fn scores(&mut self, pairs: &[Edge], progress: Progress) -> Result<Vec<f32>>;
}

/// One held-out part of the links, and the nodes that are ranked for.
pub struct Exam<'a> {
    pub links: &'a Links,
    part: usize,
    /// The first is the run's own.
    metrics: Vec<Metric>,
    /// They ascend. On a large graph they are a sample, which no run's seed changes.
    pub sources: Vec<u32>,
    /// How many have a link in the part.
    all_sources: usize,
}

/// A metric's mean, before the ranks have added up theirs: the sum of its terms, and their number.
type Sum = [f64; 2];

/// Scores on one part of the links.
#[derive(Clone, Debug)]
pub struct LinkTable {
    pub part: usize,
    pub links: usize,
    /// How many nodes were ranked for, and how many have a link in the part.
    pub ranked_nodes: usize,
    pub nodes: usize,
    pub metrics: Vec<Metric>,
    /// The model and then any baselines, each with its name and a score for each metric.
    pub rows: Vec<(&'static str, Vec<Option<f64>>)>,
}

impl<'a> Exam<'a> {
    /// `part` is 1 for validation, and 2 for the test.
    pub fn new(links: &'a Links, part: usize, metric: Metric, detail: Detail) -> Self {
        let has_links = |&source: &u32| !links.parts[part].neighbors_of(source).is_empty();
        let mut sources = Vec::from_iter(links.ends.sources.clone().filter(has_links));
        let all_sources = sources.len();
        let most = (MOST_SCORES[part - 1] / links.ends.targets.len()).max(LEAST_NODES[part - 1]);
        if all_sources > most {
            let key = Key::new(0, Purpose::Exam, 0);
            sources.select_nth_unstable_by_key(most, |&source| key.at(source).0);
            sources.truncate(most);
            sources.sort_unstable();
            sources.shrink_to_fit();
        }
        let others = SHOWN.into_iter().filter(|&other| detail == Detail::Full && other != metric);
        let metrics = [metric].into_iter().chain(others).collect();
        Exam { links, part, metrics, sources, all_sources }
    }

    pub fn targets(&self, source: u32) -> &'a [u32] {
        self.links.parts[self.part].neighbors_of(source)
    }

    /// The nodes that are no candidates for a source, in ascending order.
    pub fn left_out(&self, source: u32) -> Vec<u32> {
        self.links.known_targets(self.part, source)
    }

    /// This rank's share of each metric, and last of the loss: the mean logarithm of the ranks. That
    /// still tells two models apart where candidates are so few that both have every link in the top K.
    pub fn sums(
        &self,
        ranker: &mut dyn Ranker,
        world: World,
        progress: Progress,
    ) -> Result<Vec<Sum>> {
        let is_hits = |metric: &Metric| matches!(metric, Metric::Hits(_));
        let end_of = |rank: usize| self.sources.len() * rank / world.size;
        let sources = &self.sources[end_of(world.rank)..end_of(world.rank + 1)];
        let ranks = ranker.ranks(self, sources, progress)?;
        // Only a score that is NaN is not as high as itself.
        ensure!(!ranks.contains(&0), NotFinite);
        let mut later = &ranks[..];
        let of_source = |&source: &u32| later.split_off(..self.targets(source).len());
        let by_source = Vec::from_iter(sources.iter().filter_map(of_source));

        let mut of_pairs = [Vec::new(), Vec::new()];
        if world.is_first() && self.metrics.iter().any(is_hits) {
            let pairs = Vec::from_iter(self.links.pairs_of_part(self.part));
            let non_links = self.non_links(pairs.len());
            of_pairs = [ranker.scores(&pairs, progress)?, ranker.scores(&non_links, progress)?];
            ensure!(of_pairs.iter().flatten().all(|score| score.is_finite()), NotFinite);
            of_pairs[1].sort_unstable_by(|one, other| other.total_cmp(one));
        }
        let sum = |metric: &Metric| match *metric {
            Metric::Recall(places) => mean(by_source.iter().map(|ranks| recall(ranks, places))),
            Metric::Ndcg(places) => mean(by_source.iter().map(|ranks| ndcg(ranks, places))),
            Metric::Hits(places) => {
                let [of_links, of_non_links] = &of_pairs;
                let bar = of_non_links.get(places as usize - 1);
                let is_hit = |score: &f32| Some(f64::from(score > bar?));
                mean(of_links.iter().filter_map(is_hit))
            }
            _ => mean(ranks.iter().map(|&rank| 1.0 / f64::from(rank))),
        };
        let loss = mean(ranks.iter().map(|&rank| f64::from(rank).ln()));
        Ok(self.metrics.iter().map(sum).chain([loss]).collect())
    }

    /// Seeded pairs, in ascending order, that have no link in this part or an earlier one. They are
    /// fewer only where nearly all pairs have.
    fn non_links(&self, count: usize) -> Vec<Edge> {
        const DRAWS_A_PAIR: usize = 64;
        let key = Key::new(0, Purpose::Exam, self.part);
        let draw = |number: usize| {
            let ends = [(0u32, &self.links.ends.sources), (1, &self.links.ends.targets)];
            ends.map(|(end, nodes)| {
                nodes.start + key.at(number as u64).at(end).below(nodes.len() as u64) as u32
            })
        };
        let is_free = |&[source, target]: &Edge| {
            let is_linked = |link| self.links.has(self.part + 1, link);
            source != target && !is_linked([source, target]) && !is_linked([target, source])
        };
        let mut pairs =
            Vec::from_iter((0..DRAWS_A_PAIR * count).map(draw).filter(is_free).take(count));
        pairs.sort_unstable();
        pairs
    }

    fn means(sums: &[Sum], world: World) -> Vec<Option<f64>> {
        let of_ranks = world.all_gather(sums);
        let mean = |metric: usize| {
            let [sum, count] =
                [0, 1].map(|half| of_ranks.iter().map(|it| it[metric][half]).sum::<f64>());
            (count > 0.0).then(|| sum / count)
        };
        (0..sums.len()).map(mean).collect()
    }

    /// A model's scores, from each rank's sums. Every rank must call it.
    pub fn finish(self, sums: &[Sum], world: World) -> Scores {
        let mut means = Self::means(sums, world);
        let loss = means.pop().flatten();
        let table = LinkTable {
            part: self.part,
            links: self.links.counts()[self.part],
            ranked_nodes: self.sources.len(),
            nodes: self.all_sources,
            metrics: self.metrics,
            rows: vec![("model", means.clone())],
        };
        Scores { score: means[0], loss, links: Some(table), ..Scores::default() }
    }

    /// The first metric's score of ranking every target by its number of training links.
    pub fn blind_score(&self) -> Option<f64> {
        let sums = self.sums(&mut Popularity::new(self.links), World::ALONE, &mut |_, _| Ok(()));
        Self::means(&sums.ok()?, World::ALONE)[0]
    }
}

impl LinkTable {
    /// `links` are those that the model was scored on.
    pub fn add_baselines(&mut self, links: &Links, progress: Progress) -> Result<()> {
        let exam = Exam::new(links, self.part, self.metrics[0], Detail::Full);
        let baselines: [(_, &mut dyn Ranker); 2] = [
            ("popularity", &mut Popularity::new(links)),
            ("resource allocation", &mut ResourceAllocation::new(links)?),
        ];
        for (name, baseline) in baselines {
            let sums = exam.sums(baseline, World::ALONE, progress)?;
            self.rows.push((name, Exam::means(&sums[..self.metrics.len()], World::ALONE)));
        }
        Ok(())
    }

    /// How the baselines do by the first metric, as a warning if one does better than the model.
    pub fn verdict(&self) -> Option<String> {
        let first = |(name, scores): &(&'static str, Vec<Option<f64>>)| Some((*name, scores[0]?));
        let scores = self.rows.iter().map(first).collect::<Option<Vec<_>>>()?;
        let [(_, own), baselines @ ..] = &scores[..] else { return None };
        let (best, to_beat) = baselines.iter().max_by(|one, other| one.1.total_cmp(&other.1))?;
        let listed = baselines.iter().map(|(name, score)| format!("{name} scores {score:.4}"));
        let part = if self.part == 1 { "validation" } else { "test" };
        let facts = format!("on the {part} links, {}", Vec::from_iter(listed).join(" and "));
        Some(match own < to_beat {
            true => format!("warning: {facts}, so {best} does better than the model's {own:.4}"),
            false => facts,
        })
    }
}

fn mean(terms: impl Iterator<Item = f64>) -> Sum {
    terms.fold([0.0; 2], |[sum, count], term| [sum + term, count + 1.0])
}

fn recall(ranks: &[u32], places: u32) -> f64 {
    ranks.iter().filter(|&&rank| rank <= places).count() as f64 / ranks.len() as f64
}

fn ndcg(ranks: &[u32], places: u32) -> f64 {
    let gain = |rank: u32| if rank <= places { 1.0 / f64::from(rank + 1).log2() } else { 0.0 };
    let at_best: f64 = (1..=ranks.len() as u32).map(gain).sum();
    ranks.iter().copied().map(gain).fold(0.0, |sum, gain| sum + gain) / at_best
}
