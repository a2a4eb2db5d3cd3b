//! A task on its device. Above this file nothing is generic over the back end.

use std::io::Write;

use anyhow::Result;

use super::Task;
use super::checkpoint::{self, Checkpoint, Snapshot};
use super::plan::fitting_plan;
use super::step::{Step, Turn};
use crate::backend::{Backend, Flops, Timings};
use crate::machine::{Machine, Plan};
use crate::model::{
    Detail, Embeddings, Evaluation, Inputs, Progress, Query, Ranker, Reach, Retrieval, Scorer,
};

pub trait Engine {
    fn plan(&self) -> &Plan;
    /// Takes the flat vector.
    fn set_weights(&mut self, weights: &[f32]) -> Result<()>;
    /// Takes [`Task::order`], which is that of all ranks.
    fn set_order(&mut self, order: &[u32]) -> Result<()>;
    /// Sets the next step's number, which keys its batch, samples and masks. `set_order` must follow.
    fn set_step(&mut self, step: u32) -> Result<()>;
    /// Queues one step. A failure of the device may surface only in a later call.
    fn step(&mut self) -> Result<()>;
    /// Takes one step, an operation at a time.
    fn profile_step(&mut self) -> Result<Timings>;
    /// Takes one step, and counts its arithmetic.
    fn count_step(&mut self) -> Result<Flops>;
    /// What carries the gradients between the ranks, if there are several.
    fn transport(&self) -> Option<&str>;
    /// Those of the epoch's first `steps` steps.
    fn losses(&mut self, steps: usize) -> Result<Vec<f32>>;
    fn weights(&mut self) -> Result<Vec<f32>>;
    /// The latest step's, laid out as the weights.
    fn gradients(&mut self) -> Result<Vec<f32>>;
    /// The latest step's nodes, and how many of the first of them each level has, from the batch outward.
    fn sample(&mut self) -> Result<(Vec<u32>, Vec<u32>)>;
    /// For each row of the latest step's hop, the rows of the level below that it keeps an edge from.
    fn kept_sources(&mut self, hop: usize) -> Result<Vec<Vec<u32>>>;
    /// Takes the latest step's forward pass again, with the dropout masks of this step. Gives the
    /// padded rows of each layer but the last. `set_step` must precede any further step.
    fn hidden_rows(&mut self, step: u32) -> Result<Vec<Vec<f32>>>;
    /// On the whole graph.
    fn infer(&mut self, query: Query) -> Result<()>;
    /// Ranks links by these embeddings, on the device.
    fn ranker<'a>(&'a mut self, embeddings: &'a Embeddings) -> Result<Box<dyn Ranker + 'a>>;
    /// Chooses the nodes that `score` scores, as [`Evaluation::set_reach`] does.
    fn set_reach(&mut self, reach: Reach, repeats: bool) -> Result<()>;
    /// Under this flat vector, or else the latest weights. Every rank must call it.
    fn score(
        &mut self,
        given: Option<&[f32]>,
        scorer: &mut Scorer,
        progress: Progress,
    ) -> Result<()>;
    /// Keeps the weights that were scored or inferred with last as the best.
    fn keep_as_best(&mut self);
    fn set_best_weights(&mut self, weights: &[f32]) -> Result<()>;
    fn best_weights(&mut self) -> Result<Vec<f32>>;
    fn write_checkpoint(
        &mut self,
        snapshot: Option<&Snapshot>,
        best_weights: &[f32],
        file: &mut dyn Write,
    ) -> Result<()>;
    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()>;
}

pub(super) struct Buffers<M: Backend> {
    /// Its recording names the others' buffers, so it is dropped first.
    evaluation: Evaluation<M>,
    inputs: Inputs<M>,
    step: Step<M>,
}

impl<M: Backend> Buffers<M> {
    pub fn new(memory: &mut M, task: &Task) -> Result<Self> {
        let scorer = |detail| Scorer::new(&task.objective, task.description.metric, detail, &[&[]]);
        let details = [Detail::Scores, Detail::Full].into_iter();
        let scorers =
            &mut Vec::from_iter(details.filter(|_| task.dataset.links.is_none()).map(scorer));
        Ok(Buffers {
            inputs: Inputs::new(memory, task.subject(), &task.feature_readers())?,
            step: Step::new(memory, task)?,
            evaluation: Evaluation::new(
                memory,
                &task.inference,
                task.evaluated_subject(),
                scorers,
            )?,
        })
    }
}

/// Refuses a task that does not fit, and otherwise readies it for its first step, but for the weights.
pub fn start(task: &Task, machine: &Machine) -> Result<Box<dyn Engine>> {
    start_as_planned(task, machine, fitting_plan(task, machine)?)
}

pub fn start_as_planned(task: &Task, machine: &Machine, plan: Plan) -> Result<Box<dyn Engine>> {
    let task = &task.placed(task.config.clone(), plan.placement)?;
    crate::with_backend!(machine, |backend| Ok(Box::new(OnDevice::new(backend, task, plan)?)))
}

/// Fields drop in order: the recordings before the buffers that they name, and those before their device.
struct OnDevice<B: Backend> {
    /// Empty if the back end runs operations directly.
    recordings: Vec<(Work, B::Recording)>,
    buffers: Buffers<B>,
    backend: B,
    task: Task,
    plan: Plan,
    transport: Option<String>,
    /// The host's copy of the clock.
    steps: u32,
    /// The latest step's.
    turn: Turn,
    /// Whether blocks that never change have been built.
    has_blocks: bool,
}

/// What one replay does. A step is split only where the host must stage rows, or the ranks must
/// sum their gradients.
#[derive(Clone, Copy, PartialEq)]
enum Work {
    Sample { draw: usize, ahead: bool },
    Whole(Turn),
    Gradient(Turn),
    Update,
}

impl<B: Backend> Buffers<B> {
    /// Gives a planner each operation of a step, with the next step's sampling, and of an evaluation.
    pub fn rehearse(&mut self, planner: &mut B) {
        self.queue(planner, Work::Whole(Turn::ALONE.next(true)));
        self.evaluation.inference().rehearse(planner, &self.inputs);
    }

    fn queue(&mut self, backend: &mut B, work: Work) {
        if let Work::Sample { draw, ahead } = work {
            self.step.sample(backend, &self.inputs, draw, ahead);
        }
        if let Work::Whole(turn) | Work::Gradient(turn) = work {
            self.step.gradient(backend, &self.inputs, turn);
        }
        if let Work::Whole(_) | Work::Update = work {
            self.step.update(backend);
        }
    }
}

impl<B: Backend> OnDevice<B> {
    fn new(mut backend: B, task: &Task, plan: Plan) -> Result<Self> {
        let mut buffers = Buffers::new(&mut backend, task)?;
        buffers.inputs.load(&mut backend, task.subject())?;
        buffers.step.load(&mut backend, task, &buffers.inputs)?;
        let transport =
            (task.world.size > 1).then(|| backend.join_ranks(task.world)).transpose()?;

        let mut turns = vec![if task.has_fixed_blocks() { Turn::REPEATING } else { Turn::ALONE }];
        if task.samples_ahead() {
            let first = Turn::ALONE.next(true);
            let second = first.next(true);
            turns.extend([first, second, second.next(true), first.next(false), second.next(false)]);
        }
        let mut works = Vec::new();
        if buffers.step.sources.are_staged() && !task.has_fixed_blocks() {
            let draws = 0..buffers.step.draws.len();
            works.push(Work::Sample { draw: 0, ahead: false });
            works.extend(draws.clone().map(|draw| Work::Sample { draw, ahead: true }));
            turns = draws.map(|draw| Turn { draw, ..Turn::READY }).collect();
        }
        match transport {
            None => works.extend(turns.into_iter().map(Work::Whole)),
            Some(_) => works.extend(turns.into_iter().map(Work::Gradient).chain([Work::Update])),
        }
        let mut recordings = Vec::new();
        for work in works {
            recordings.extend(
                backend
                    .record(|backend| buffers.queue(backend, work))?
                    .map(|recording| (work, recording)),
            );
        }
        Ok(OnDevice {
            recordings,
            buffers,
            backend,
            task: task.clone(),
            plan,
            transport,
            steps: 0,
            turn: Turn::ALONE,
            has_blocks: false,
        })
    }

    fn queue(&mut self, work: Work) {
        match self.recordings.iter().find(|(recorded, _)| *recorded == work) {
            // SAFETY: the recording names only `self.buffers`, none of which is ever replaced.
            Some((_, recording)) => unsafe { self.backend.replay(recording) },
            None => self.buffers.queue(&mut self.backend, work),
        }
    }

    /// `run` queues the work that it is given.
    fn take_step(&mut self, mut run: impl FnMut(&mut Self, Work) -> Result<()>) -> Result<()> {
        self.steps += 1;
        if self.task.has_fixed_blocks() {
            if std::mem::replace(&mut self.has_blocks, true) {
                return self.compute(Turn::REPEATING, run);
            }
            run(self, Work::Sample { draw: 0, ahead: false })?;
            let nodes = self.request_rows(0)?;
            self.stage(&nodes)?;
            return self.compute(Turn::READY, run);
        }
        self.turn = self.turn.next(!self.steps.is_multiple_of(self.task.steps_per_epoch));
        let Turn { draw, samples_own, samples_next, .. } = self.turn;
        if !self.buffers.step.sources.are_staged() {
            return self.compute(self.turn, run);
        }
        if samples_own {
            run(self, Work::Sample { draw, ahead: false })?;
            let nodes = self.request_rows(draw)?;
            self.stage(&nodes)?;
        }
        let turn = Turn { samples_own: false, ..self.turn };
        if !samples_next {
            self.compute(turn, run)
        } else if !B::QUEUES_WORK {
            self.compute(turn, run)?;
            let Buffers { step, inputs, .. } = &mut self.buffers;
            let nodes = step.draws[1 - draw].nodes(&mut self.backend)?;
            step.sources.stage(&mut self.backend, inputs, &nodes)
        } else {
            // The host learns the next step's nodes first, and so stages them while the GPU computes.
            run(self, Work::Sample { draw: 1 - draw, ahead: true })?;
            let nodes = self.request_rows(1 - draw)?;
            self.compute(Turn { samples_next: false, ..turn }, run)?;
            self.stage(&nodes)
        }
    }

    /// Waits for a draw's nodes, and starts reading their rows from disk.
    fn request_rows(&mut self, draw: usize) -> Result<Vec<u32>> {
        let Buffers { step, inputs, .. } = &self.buffers;
        let nodes = step.draws[draw].nodes(&mut self.backend)?.into_owned();
        step.sources.read_ahead(inputs, &nodes);
        Ok(nodes)
    }

    fn stage(&mut self, nodes: &[u32]) -> Result<()> {
        self.buffers.step.sources.stage(&mut self.backend, &self.buffers.inputs, nodes)
    }

    fn compute(
        &mut self,
        turn: Turn,
        mut run: impl FnMut(&mut Self, Work) -> Result<()>,
    ) -> Result<()> {
        if self.transport.is_none() {
            return run(self, Work::Whole(turn));
        }
        run(self, Work::Gradient(turn))?;
        let step = &mut self.buffers.step;
        self.backend.sum_over_ranks(self.task.world, &mut step.gradients, step.weights.len)?;
        run(self, Work::Update)
    }
}

impl<B: Backend> Engine for OnDevice<B> {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        self.buffers.step.set_weights(&mut self.backend, weights)
    }

    fn set_order(&mut self, order: &[u32]) -> Result<()> {
        // Blocks that never change have the first epoch's order of nodes for good.
        if self.has_blocks && self.task.dataset.links.is_none() {
            return Ok(());
        }
        // Whatever was sampled ahead came from the old order.
        self.turn.samples_next = false;
        let Step { sampler, goal, .. } = &mut self.buffers.step;
        let Some(total_weights) = &mut goal.total_weights else {
            return self.backend.write(&mut sampler.order, 0, order);
        };
        let (nodes, totals) = self.task.share(order);
        self.backend.write(total_weights, 0, &totals)?;
        self.backend.write(&mut sampler.order, 0, &nodes)
    }

    fn set_step(&mut self, step: u32) -> Result<()> {
        self.steps = step;
        self.backend.write(&mut self.buffers.step.clock.step, 0, &[step])
    }

    fn step(&mut self) -> Result<()> {
        self.take_step(|engine, work| {
            engine.queue(work);
            Ok(())
        })
    }

    fn profile_step(&mut self) -> Result<Timings> {
        let mut timings = Vec::new();
        self.take_step(|OnDevice { backend, buffers, .. }, work| {
            timings.extend(backend.profile(|backend| buffers.queue(backend, work))?);
            Ok(())
        })?;
        Ok(timings)
    }

    fn count_step(&mut self) -> Result<Flops> {
        let mut flops = Flops::default();
        self.take_step(|OnDevice { backend, buffers, .. }, work| {
            flops = flops + backend.count_flops(|backend| buffers.queue(backend, work))?;
            Ok(())
        })?;
        Ok(flops)
    }

    fn transport(&self) -> Option<&str> {
        self.transport.as_deref()
    }

    fn losses(&mut self, steps: usize) -> Result<Vec<f32>> {
        let mut losses = self.backend.read(&self.buffers.step.goal.losses, steps)?;
        self.task.world.sum(&mut losses);
        Ok(losses)
    }

    fn weights(&mut self) -> Result<Vec<f32>> {
        self.buffers.step.read_weights(&mut self.backend, self.task.world)
    }

    fn gradients(&mut self) -> Result<Vec<f32>> {
        self.buffers.step.read_gradients(&mut self.backend)
    }

    fn sample(&mut self) -> Result<(Vec<u32>, Vec<u32>)> {
        let draw = &self.buffers.step.draws[self.turn.draw];
        let counts = self.backend.read(&draw.frontier.counts, draw.samples.len() + 1)?;
        Ok((draw.nodes(&mut self.backend)?.into_owned(), counts))
    }

    fn kept_sources(&mut self, hop: usize) -> Result<Vec<Vec<u32>>> {
        self.buffers.step.draws[self.turn.draw].kept_sources(&mut self.backend, hop)
    }

    fn hidden_rows(&mut self, step: u32) -> Result<Vec<Vec<f32>>> {
        let draw = self.turn.draw;
        self.set_step(step)?;
        // The next step's rows may have been staged since.
        let nodes = self.request_rows(draw)?;
        if self.buffers.step.sources.are_staged() {
            self.stage(&nodes)?;
        }
        let Buffers { step, inputs, .. } = &mut self.buffers;
        let layers = self.task.shape.model.layers.len();
        let counts = self.backend.read(&step.draws[draw].frontier.counts, layers)?;
        let outputs = step.forward(&mut self.backend, inputs, draw);
        let hidden = outputs.zip(counts[1..].iter().rev());
        hidden.map(|(output, &rows)| output.read(&mut self.backend, rows as usize)).collect()
    }

    fn infer(&mut self, query: Query) -> Result<()> {
        let Buffers { inputs, step, evaluation } = &mut self.buffers;
        let preaggregated = step.trained(&self.task).preaggregated;
        evaluation.inference().run(&mut self.backend, inputs, preaggregated, query)
    }

    fn ranker<'a>(&'a mut self, embeddings: &'a Embeddings) -> Result<Box<dyn Ranker + 'a>> {
        Ok(Box::new(Retrieval::new(&mut self.backend, embeddings, self.task.placement.tables)?))
    }

    fn set_reach(&mut self, reach: Reach, repeats: bool) -> Result<()> {
        self.buffers.evaluation.set_reach(&mut self.backend, reach, repeats)
    }

    fn score(
        &mut self,
        given: Option<&[f32]>,
        scorer: &mut Scorer,
        progress: Progress,
    ) -> Result<()> {
        let has_running_figures = !self.buffers.step.trained(&self.task).running_figures.is_empty();
        // Only the host can take the mean of the ranks' running figures.
        let needs_mean = given.is_none() && has_running_figures && self.task.world.size > 1;
        let mean = needs_mean.then(|| self.weights()).transpose()?;
        let Buffers { inputs, step, evaluation } = &mut self.buffers;
        let trained = &step.trained(&self.task);
        let given = given.or(mean.as_deref());
        // SAFETY: they are all `self.buffers`, none of which is ever replaced.
        unsafe { evaluation.score(&mut self.backend, (inputs, trained), given, scorer, progress) }
    }

    fn keep_as_best(&mut self) {
        self.buffers.evaluation.keep_as_best(&mut self.backend);
    }

    fn set_best_weights(&mut self, weights: &[f32]) -> Result<()> {
        self.buffers.evaluation.set_best(&mut self.backend, weights)
    }

    fn best_weights(&mut self) -> Result<Vec<f32>> {
        self.buffers.evaluation.read_best(&mut self.backend)
    }

    fn write_checkpoint(
        &mut self,
        snapshot: Option<&Snapshot>,
        best_weights: &[f32],
        file: &mut dyn Write,
    ) -> Result<()> {
        let state = self.buffers.step.state(self.task.training_wiring().list_count());
        checkpoint::write(
            &mut self.backend,
            self.task.world,
            snapshot,
            self.task.architecture(),
            &state,
            best_weights,
            file,
        )
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let step = &mut self.buffers.step;
        self.steps = checkpoint.snapshot.progress.steps;
        checkpoint.restore(
            &mut self.backend,
            self.task.world,
            self.task.architecture(),
            step.state(self.task.training_wiring().list_count()),
        )?;
        self.backend.write(&mut step.clock.step, 0, &[self.steps])?;
        step.refresh_shadows(&mut self.backend)
    }
}
