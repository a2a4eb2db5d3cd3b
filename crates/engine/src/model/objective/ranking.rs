//! Scores of the order in which a model puts the nodes for one class.

use serde::Serialize;

/// Each node's score and whether it has the class, the highest first.
#[derive(Clone, Debug)]
pub struct Ranking(Vec<(f32, bool)>);

/// What comes of taking the nodes from some score up.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Cut {
    pub threshold: f32,
    pub taken: usize,
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
}

impl Ranking {
    pub fn new(mut scores: Vec<(f32, bool)>) -> Self {
        scores.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        Ranking(scores)
    }

    pub fn nodes(&self) -> usize {
        self.0.len()
    }

    pub fn positives(&self) -> usize {
        self.0.iter().filter(|(_, is_positive)| *is_positive).count()
    }

    /// For each score: the nodes that have it, and the positives among them.
    fn ties(&self) -> impl Iterator<Item = (f32, usize, usize)> {
        let ties = self.0.chunk_by(|a, b| a.0 == b.0);
        ties.map(|tied| {
            (tied[0].0, tied.len(), tied.iter().filter(|(_, is_positive)| *is_positive).count())
        })
    }

    /// The chance that a positive outranks a negative, a tie counting half; `None` without both.
    pub fn roc_auc(&self) -> Option<f64> {
        let mut positives = 0.0;
        let mut wins = 0.0;
        for (_, tied, tied_positives) in self.ties() {
            wins += (tied - tied_positives) as f64 * (positives + tied_positives as f64 / 2.0);
            positives += tied_positives as f64;
        }
        let pairs = positives * (self.nodes() as f64 - positives);
        (pairs > 0.0).then(|| wins / pairs)
    }

    fn cut(threshold: f32, taken: usize, hits: usize, positives: usize) -> Cut {
        let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        Cut {
            threshold,
            taken,
            precision: share(hits, taken),
            recall: share(hits, positives),
            f1: share(2 * hits, taken + positives),
        }
    }

    /// At each score, from the highest down.
    pub fn cuts(&self) -> impl Iterator<Item = Cut> {
        let positives = self.positives();
        self.ties().scan((0, 0), move |(taken, hits), (score, tied, tied_positives)| {
            *taken += tied;
            *hits += tied_positives;
            Some(Self::cut(score, *taken, *hits, positives))
        })
    }

    pub fn cut_at(&self, threshold: f32) -> Cut {
        let taken = &self.0[..self.0.partition_point(|&(score, _)| score >= threshold)];
        let hits = taken.iter().filter(|(_, is_positive)| *is_positive).count();
        Self::cut(threshold, taken.len(), hits, self.positives())
    }

    /// The highest of those with the best F1. `None` without a positive.
    pub fn best_cut(&self) -> Option<Cut> {
        self.cuts()
            .filter(|cut| cut.f1 > 0.0)
            .reduce(|best, cut| if cut.f1 > best.f1 { cut } else { best })
    }

    /// Each cut's precision, weighted by the recall that it adds. `None` without a positive.
    pub fn average_precision(&self) -> Option<f64> {
        let (total, recall) = self.cuts().fold((0.0, 0.0), |(total, recall), cut| {
            (total + cut.precision * (cut.recall - recall), cut.recall)
        });
        (recall > 0.0).then_some(total)
    }

    /// Among the first `count` nodes. Those that tie with the last count by their share.
    pub fn precision_at(&self, count: usize) -> f64 {
        let mut left = count;
        let mut hits = 0.0;
        for (_, tied, tied_positives) in self.ties() {
            hits += (tied_positives * left.min(tied)) as f64 / tied as f64;
            left = left.saturating_sub(tied);
        }
        hits / count as f64
    }
}
