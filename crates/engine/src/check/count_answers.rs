//! Cases for `count_answers`.

use anyhow::{Result, ensure};
use vrgnn_store::{Labels, padded};

use super::loss::{self, Task};
use super::{Loaded, Output, POISON, Random, Tolerance, loaded};
use crate::backend::{Backend, CountAnswers, Counters, Targets};

/// The counters before the case's own, which it must leave alone.
const START: usize = 3;

pub type Shape = loss::Shape;

pub fn shapes() -> Vec<Shape> {
    let is_counted =
        |shape: &Shape| shape.total_weight.is_none() && !matches!(shape.task, Task::Quantities);
    loss::shapes().into_iter().filter(is_counted).collect()
}

pub struct Case {
    pub shape: Shape,
    pub counters: Counters,
    /// Every other row's logits are whole numbers, which tie with each other and with 0. Rows 5
    /// and 16 have one that is not finite.
    pub answers: loss::Case,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let classes = shape.classes;
        let mut answers = loss::Case::new(shape, random);
        for (row, logits) in answers.logits.values.chunks_mut(padded(classes)).enumerate() {
            match row {
                5 => logits[classes - 1] = f32::NAN,
                16 => logits[0] = f32::NEG_INFINITY,
                _ if row % 2 == 0 => logits.iter_mut().for_each(|logit| *logit = logit.round()),
                _ => {}
            }
        }
        let has_confusion = matches!(shape.task, Task::Single) && classes < 50;
        Case { shape, counters: Counters { classes, has_confusion }, answers }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let shape = self.counters;
        let step = self.answers.step.load(backend)?;
        let logits = self.answers.logits.load(backend)?;
        let (targets, terms) = match &self.answers.labels {
            Labels::Single(labels) => (Targets::Single(backend.share(labels)?), 1),
            Labels::Multi(labels) => (Targets::Multi(backend.share(labels)?), shape.classes),
            Labels::Quantities(_) => unreachable!("no shape has quantities"),
        };
        let class_weights = self.answers.class_weights.as_ref();
        let class_weights = class_weights.map(|weights| backend.upload(weights)).transpose()?;
        let len = START + shape.count() + 1;
        let mut counters = backend.filled(len, POISON)?;
        backend.write(&mut counters, START, &vec![0u64; shape.count()])?;
        loaded(
            counters,
            move |backend: &mut B, counters| {
                backend.count_answers(CountAnswers {
                    rows: step.rows(0),
                    logits: &logits,
                    targets: &targets,
                    class_weights: class_weights.as_ref(),
                    shape,
                    start: START,
                    counters,
                });
            },
            move |backend, counters| {
                let mut all = backend.read(counters, len)?;
                let own = Vec::from_iter(all.drain(START..len - 1));
                ensure!(all == [u64::MAX; START + 1], "other counters were written");
                let mean_loss = Counters::loss(&own) / (self.shape.rows.live * terms) as f64;
                let tolerance = Tolerance::of_sum(shape.classes, 2.0 * self.shape.largest_logit);
                let counts = own[..Counters::LOSS].iter().chain(&own[Counters::CLASSES..]);
                Ok(vec![
                    Output::vector("mean loss", [mean_loss], tolerance),
                    Output::exact("counts", counts.map(|&count| count as f64)),
                ])
            },
        )
    }
}
