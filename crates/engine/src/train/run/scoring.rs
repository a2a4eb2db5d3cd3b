//! Scores a run's weights, with each rank taking its share of the nodes.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::{Interrupted, Run, RunObserver};
use crate::cluster::World;
use crate::model::{Detail, NotFinite, Reach, Scorer, Scores};

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// It comes again after each epoch, so its reach is kept.
    Validation,
    /// It happens once, and gives every detail.
    End,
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

    /// Under these weights, or else the latest.
    pub(super) fn evaluate(
        &mut self,
        weights: Option<&[f32]>,
        lists: &[&[u32]],
        occasion: Occasion,
        observer: &mut dyn RunObserver,
    ) -> Result<Vec<Scores>> {
        let task = self.task;
        let start = Instant::now();
        let validates = occasion == Occasion::Validation;
        let had_validation_reach = std::mem::replace(&mut self.has_validation_reach, validates);
        if !(validates && had_validation_reach) {
            self.engine.set_reach(self.reach(lists), validates)?;
        }
        let detail = if validates { Detail::Scores } else { Detail::Full };
        let mut scorer =
            Scorer::new(&task.objective, task.description.metric, detail, &self.own_parts(lists));
        let result = self.engine.score(weights, &mut scorer, &mut |done, total| {
            observer.evaluated(done, total);
            ensure!(!observer.interrupted(), Interrupted::default());
            Ok(())
        });
        // The ranks must all leave by the same way.
        let (overflowed, interrupted) = match result {
            Ok(()) => (false, false),
            Err(error) if error.is::<NotFinite>() => (true, false),
            Err(error) if error.is::<Interrupted>() => (false, true),
            Err(error) => return Err(error),
        };
        let [overflowed, interrupted] = task.world.any([overflowed, interrupted]);
        ensure!(!overflowed, NotFinite);
        ensure!(!interrupted, Interrupted::default());
        scorer.merge(task.world);
        let scores = scorer.finish();
        self.eval_seconds += start.elapsed().as_secs_f64();
        Ok(scores)
    }
}
