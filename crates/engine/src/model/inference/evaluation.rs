//! Scores a run's weights without their leaving the device.
//!
//! Where the device holds all that inference reads, an evaluation that comes again is one replay.
//! Only counters come back, or the logits if the metric ranks them or they are quantities.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::itinerary::{Itinerary, Leg};
use crate::backend::*;
use crate::model::{
    Inference, Inputs, Layout, ModelPlan, NotFinite, Outputs, Progress, Reach, Scorer, Subject,
};

/// The training, validation and test nodes.
const MOST_LISTS: usize = 3;

/// What training has on the device.
pub struct Trained<'a, M: Memory> {
    pub weights: &'a Weights<M>,
    pub layout: Layout,
    /// Each norm's running figures, and their place in the flat vector.
    pub running_figures: Vec<(&'a M::Buffer<f32>, Range<usize>)>,
    /// Links have none, and nothing counts their answers.
    pub targets: Option<&'a Targets<M>>,
    pub class_weights: Option<&'a M::Buffer<f32>>,
    /// As in [`Inference::run`].
    pub preaggregated: Option<Source<'a, M>>,
}

/// The recording comes first, so that it is dropped before the buffers that it names.
pub struct Evaluation<B: Backend> {
    recording: Option<B::Recording>,
    /// Whether the reach will be scored more than once.
    repeats: bool,
    reach: Option<Reach>,
    scoring: Scoring<B>,
    /// Laid out as inference has its weights.
    best_weights: B::Buffer<f32>,
}

/// All that a recording writes.
struct Scoring<B: Backend> {
    inference: Inference<B>,
    /// `None` if the host has a part in each chunk.
    itinerary: Option<Itinerary<B>>,
    /// Those of one list of targets after another.
    counters: B::Buffer<u64>,
    counters_inbox: B::Buffer<u64>,
    counters_len: usize,
    /// A chunk's. Empty if no scorer needs any, or there is no itinerary.
    logits_inbox: B::Buffer<f32>,
}

/// What one evaluation reads.
struct Request<'a, M: Memory> {
    inputs: &'a Inputs<M>,
    trained: &'a Trained<'a, M>,
    /// Whether it takes training's weights, and not those that inference has.
    takes_latest: bool,
    reach: &'a Reach,
    /// `None` if the scorer needs the logits.
    counters: Option<Counters>,
}

type Receive<'a> = &'a mut dyn FnMut(Outputs) -> Result<()>;

impl<B: Backend> Evaluation<B> {
    /// `scorers` are one of each kind that it may be given. Without any, only its inference is used.
    pub fn new(
        memory: &mut B,
        model: &ModelPlan,
        subject: Subject,
        scorers: &mut [Scorer],
    ) -> Result<Self> {
        let inference = Inference::new(memory, model, subject)?;
        let needs_host = scorers.is_empty()
            || subject.placement.tables != Home::Device
            || inference.chunk.stages_rows()
            || inference.staged_features.is_some();
        let itinerary = (!needs_host).then(|| Itinerary::new(memory, subject.nodes()));
        let itinerary = itinerary.transpose()?;
        let shapes = Vec::from_iter(scorers.iter_mut().map(Scorer::counters));
        let counters_len =
            shapes.iter().flatten().map(|shape| MOST_LISTS * shape.count()).fold(1, usize::max);
        let counters = memory.allocate(counters_len)?;
        let counters_inbox = memory.allocate_inbox(counters_len)?;
        let logit_rows =
            if !needs_host && shapes.contains(&None) { subject.chunk_rows() } else { 0 };
        let logits_inbox = memory.allocate_inbox(logit_rows * inference.logits().stride())?;
        memory.account_to(Part::Parameters);
        Ok(Evaluation {
            recording: None,
            repeats: false,
            reach: None,
            scoring: Scoring {
                inference,
                itinerary,
                counters,
                counters_inbox,
                counters_len,
                logits_inbox,
            },
            best_weights: memory.allocate(model.flat_len)?,
        })
    }

    pub fn inference(&mut self) -> &mut Inference<B> {
        &mut self.scoring.inference
    }

    /// Its lists of targets must be disjoint. If it `repeats`, each call of [`Evaluation::score`]
    /// must have the same operands, but for their values.
    pub fn set_reach(&mut self, backend: &mut B, reach: Reach, repeats: bool) -> Result<()> {
        assert!(reach.targets().len() <= MOST_LISTS);
        self.recording = None;
        self.repeats = repeats;
        let reach = self.reach.insert(reach);
        let Scoring { itinerary, inference, .. } = &mut self.scoring;
        itinerary.as_mut().map_or(Ok(()), |it| it.follow(backend, reach, &inference.chunk))
    }

    /// Gives the scorer all of the reach's targets, under the `given` flat vector or else training's weights.
    ///
    /// # Safety
    /// Until the next [`Evaluation::set_reach`], each call must name the same buffers.
    pub unsafe fn score(
        &mut self,
        backend: &mut B,
        (inputs, trained): (&Inputs<B>, &Trained<B>),
        given: Option<&[f32]>,
        scorer: &mut Scorer,
        progress: Progress,
    ) -> Result<()> {
        let scoring = &mut self.scoring;
        let reach = self.reach.as_ref().expect("the nodes have been chosen");
        if let Some(flat) = given {
            scoring.inference.write_weights(backend, flat)?;
        }
        let counters = scorer.counters();
        let request = &Request { inputs, trained, takes_latest: given.is_none(), reach, counters };
        let last_legs = scoring.itinerary.as_ref().map(|itinerary| itinerary.legs[0].len());
        let never_waits = last_legs.is_some_and(|legs| counters.is_some() || legs <= 1);
        if self.repeats && never_waits && self.recording.is_none() {
            let mut queued = Ok(());
            self.recording = backend.record(|backend| {
                queued = scoring.queue(backend, request, &mut |_, _| Ok(()), &mut |_| Ok(()));
            })?;
            queued?;
        }
        let receive: Receive = &mut |outputs| {
            scorer.add(&outputs);
            Ok(())
        };
        match &self.recording {
            // SAFETY: it names buffers of the caller's, who vouches for them, and of `scoring`,
            // which are replaced only after the recording is dropped.
            Some(recording) => unsafe { backend.replay(recording) },
            None => scoring.queue(backend, request, progress, receive)?,
        }
        let last_leg = scoring.itinerary.as_ref().and_then(|itinerary| itinerary.legs[0].last());
        if let Some(leg) = last_leg.filter(|_| counters.is_none()) {
            hand_on(
                backend,
                &scoring.logits_inbox,
                scoring.inference.logits(),
                reach,
                leg,
                receive,
            )?;
        }
        let counted = backend.inspect(&scoring.counters_inbox, scoring.counters_len)?;
        let mut of_lists = counted.chunks(counters.map_or(counted.len(), Counters::count));
        ensure!(of_lists.all(|counters| counters[Counters::NOT_FINITE] == 0), NotFinite);
        scorer.set_counters(&counted);
        Ok(())
    }

    /// Keeps the weights that were scored last as the best.
    pub fn keep_as_best(&mut self, backend: &mut B) {
        backend.copy(&self.scoring.inference.weights.master, &mut self.best_weights);
    }

    pub fn set_best(&mut self, backend: &mut B, flat: &[f32]) -> Result<()> {
        backend.write(&mut self.best_weights, 0, &self.scoring.inference.layout.for_device(flat))
    }

    /// The flat vector.
    pub fn read_best(&self, backend: &mut B) -> Result<Vec<f32>> {
        let Inference { weights, layout, .. } = &self.scoring.inference;
        Ok(layout.for_host(backend.inspect(&self.best_weights, weights.len)?).into_owned())
    }
}

impl<B: Backend> Scoring<B> {
    /// Leaves the counters in their inbox. If the logits are wanted, `receive` gets them, but for
    /// those of an itinerary's last leg, which stay in theirs.
    fn queue(
        &mut self,
        backend: &mut B,
        request: &Request<B>,
        progress: Progress,
        receive: Receive,
    ) -> Result<()> {
        let Scoring { inference, itinerary, counters, counters_inbox, logits_inbox, .. } = self;
        let Request { inputs, trained, reach, .. } = *request;
        let weights = &mut inference.weights;
        if request.takes_latest {
            inference.layout.copy(backend, (trained.weights, trained.layout), weights);
            for (figures, place) in &trained.running_figures {
                backend.copy_part((figures, 0..place.len()), &mut weights.master, place.start);
            }
        }
        backend.fill_bytes(counters, 0);
        // A weight that is not finite may spoil no logit of these nodes, and yet be kept as the best.
        backend.count_not_finite(CountNotFinite {
            values: &weights.master,
            len: weights.len,
            counters,
        });
        inference.load_weights(backend);

        let mut count =
            |inference: &Inference<B>, backend: &mut B, shape: Counters, list: usize| {
                backend.count_answers(CountAnswers {
                    rows: inference.chunk.rows(),
                    logits: inference.logits(),
                    targets: trained.targets.expect("only labels have counters"),
                    class_weights: trained.class_weights,
                    shape,
                    start: list * shape.count(),
                    counters,
                });
            };
        match itinerary {
            None => inference.sweep_from_host(
                backend,
                inputs,
                trained.preaggregated,
                reach,
                progress,
                &mut |inference, backend, list| {
                    let Some(shape) = request.counters else {
                        return inference.deliver(backend, false, receive);
                    };
                    count(inference, backend, shape, list);
                    Ok(())
                },
            )?,
            Some(itinerary) => {
                let mut waiting = None;
                inference.sweep_along(
                    backend,
                    request,
                    itinerary,
                    progress,
                    &mut |inference, backend, leg| {
                        if let Some(shape) = request.counters {
                            count(inference, backend, shape, leg.list);
                            return Ok(());
                        }
                        let logits = inference.logits();
                        if let Some(earlier) = waiting.replace(leg.clone()) {
                            hand_on(backend, logits_inbox, logits, reach, &earlier, receive)?;
                        }
                        let Values::F32(values) = &logits.values else {
                            unreachable!("logits are float32")
                        };
                        backend.copy_part(
                            (values, 0..leg.places.len() * logits.stride()),
                            logits_inbox,
                            0,
                        );
                        Ok(())
                    },
                )?
            }
        }
        backend.copy(counters, counters_inbox);
        Ok(())
    }
}

impl<B: Backend> Inference<B> {
    /// As [`Inference::sweep_from_host`], but it waits for nothing.
    fn sweep_along(
        &mut self,
        backend: &mut B,
        request: &Request<B>,
        itinerary: &Itinerary<B>,
        progress: Progress,
        finish: &mut dyn FnMut(&Self, &mut B, &Leg) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0;
        let total = request.reach.rows();
        for sweep in self.sweeps() {
            let layers_left = self.layers.len() - sweep.0;
            for leg in &itinerary.legs[layers_left] {
                self.chunk.take(backend, itinerary, leg);
                self.compute(backend, request.inputs, request.trained.preaggregated, sweep);
                match layers_left {
                    0 => finish(self, backend, leg)?,
                    _ => self.store(backend, request.inputs, sweep)?,
                }
                done += leg.places.len();
                progress(done, total)?;
            }
        }
        Ok(())
    }
}

/// Waits for a leg's logits, which lie in the inbox as they did in `logits`.
fn hand_on<M: Memory>(
    memory: &mut M,
    inbox: &M::Buffer<f32>,
    logits: &Matrix<M>,
    reach: &Reach,
    leg: &Leg,
    receive: Receive,
) -> Result<()> {
    let nodes = &reach.targets()[leg.list][leg.start_in_list..][..leg.places.len()];
    let padded_rows = memory.inspect(inbox, nodes.len() * logits.stride())?;
    let rows = padded_rows.chunks(logits.stride()).flat_map(|row| &row[..logits.width]);
    let logits = Vec::from_iter(rows.copied());
    ensure!(logits.iter().all(|logit| logit.is_finite()), NotFinite);
    receive(Outputs { nodes, logits: &logits, embeddings: &[] })
}
