//! Scores a run's weights, with each rank taking its share of the nodes.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use vrgnn_store::Links;

use super::{Interrupted, Run, RunObserver};
use crate::cluster::World;
use crate::model::{
    Detail, Embeddings, Exam, NotFinite, Outputs, Progress, Query, Reach, Scorer, Scores, link_ends,
};
use crate::train::Task;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// It comes again after each epoch, so its reach is kept.
    Validation,
    /// It happens once, and gives every detail.
    End,
}

impl Occasion {
    fn detail(self) -> Detail {
        if self == Occasion::Validation { Detail::Scores } else { Detail::Full }
    }
}

impl Run<'_> {
    /// The part of each list that this rank scores.
    fn own_parts<'b>(&self, lists: &[&'b [u32]]) -> Vec<&'b [u32]> {
        let World { rank, size, .. } = self.task.world;
        lists
            .iter()
            .map(|list| &list[list.len() * rank / size..list.len() * (rank + 1) / size])
            .collect()
    }

    fn reach(&self, lists: &[&[u32]]) -> Reach {
        Reach::of_lists(
            &self.task.wiring,
            self.task.config.thinning(),
            self.task.inference.inference_levels(),
            self.own_parts(lists).into_iter().map(<[u32]>::to_vec).collect(),
        )
    }

    /// On these parts of the split, under these weights or else the latest.
    pub(super) fn evaluate(
        &mut self,
        weights: Option<&[f32]>,
        parts: Range<usize>,
        occasion: Occasion,
        observer: &mut dyn RunObserver,
    ) -> Result<Vec<Scores>> {
        let start = Instant::now();
        let progress: Progress = &mut |done, total| {
            observer.evaluated(done, total);
            ensure!(!observer.interrupted(), Interrupted::default());
            Ok(())
        };
        let scores = match self.task.objective.links() {
            Some(links) => self.score_links(weights, links, parts, occasion, progress)?,
            None => {
                self.score_nodes(weights, &self.task.split().parts()[parts], occasion, progress)?
            }
        };
        self.eval_seconds += start.elapsed().as_secs_f64();
        Ok(scores)
    }

    fn score_nodes(
        &mut self,
        weights: Option<&[f32]>,
        lists: &[&[u32]],
        occasion: Occasion,
        progress: Progress,
    ) -> Result<Vec<Scores>> {
        let task = self.task;
        let validates = occasion == Occasion::Validation;
        let had_validation_reach = std::mem::replace(&mut self.has_validation_reach, validates);
        if !(validates && had_validation_reach) {
            self.engine.set_reach(self.reach(lists), validates)?;
        }
        let metric = task.description.metric;
        let mut scorer =
            Scorer::new(&task.objective, metric, occasion.detail(), &self.own_parts(lists));
        on_all_ranks(task.world, self.engine.score(weights, &mut scorer, progress))?;
        scorer.merge(task.world);
        Ok(scorer.finish())
    }

    /// The training links get no score: their ends are each other's neighbours.
    fn score_links(
        &mut self,
        weights: Option<&[f32]>,
        links: &Links,
        parts: Range<usize>,
        occasion: Occasion,
        progress: Progress,
    ) -> Result<Vec<Scores>> {
        let world = self.task.world;
        let metric = self.task.description.metric;
        let is_scored = |&part: &usize| part > 0 && links.counts()[part] > 0;
        let mut scores = vec![Scores::default(); parts.len()];
        if !parts.clone().any(|part| is_scored(&part)) {
            return Ok(scores);
        }
        let latest = weights.is_none().then(|| self.finite_weights()).transpose()?;
        let weights = weights.or(latest.as_deref()).expect("one of the two is there");
        let embeddings = on_all_ranks(world, self.embed(weights, links, progress))?;
        let ranker = &mut *self.engine.ranker(&embeddings)?;
        for part in parts.clone().filter(is_scored) {
            let exam = Exam::new(links, part, metric, occasion.detail());
            let sums = on_all_ranks(world, exam.sums(ranker, world, progress))?;
            scores[part - parts.start] = exam.finish(&sums, world);
        }
        Ok(scores)
    }

    /// Every rank needs those of all candidates, and so works them all out.
    fn embed(&mut self, weights: &[f32], links: &Links, progress: Progress) -> Result<Embeddings> {
        let Task { wiring, config, description, inference, .. } = self.task;
        let reach =
            &Reach::new(wiring, config.thinning(), inference.inference_levels(), link_ends(links));
        let shape = [wiring.nodes(), description.embedding_width()];
        let collected = Embeddings::collect(shape, description.link_score(), |receive| {
            let receive =
                &mut |outputs: Outputs| receive(Outputs { embeddings: outputs.logits, ..outputs });
            self.engine.infer(Query { weights, reach, embeddings: false, progress, receive })
        });
        Ok(collected?.0)
    }
}

/// The ranks must all leave by the same way.
fn on_all_ranks<T>(world: World, result: Result<T>) -> Result<T> {
    let error = result.as_ref().err();
    let overflowed = error.is_some_and(anyhow::Error::is::<NotFinite>);
    let interrupted = error.is_some_and(anyhow::Error::is::<Interrupted>);
    if error.is_some() && !overflowed && !interrupted {
        return result;
    }
    let [overflowed, interrupted] = world.any([overflowed, interrupted]);
    ensure!(!overflowed, NotFinite);
    ensure!(!interrupted, Interrupted::default());
    result
}
