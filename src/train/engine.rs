//! A task on its device. Above this file nothing is generic over the back end.

use std::io::Write;

use anyhow::Result;

use super::Task;
use super::checkpoint::{self, Checkpoint, Snapshot};
use super::step::Step;
use crate::backend::{Backend, Memory, Part};
use crate::machine::{Machine, Plan, Planner};
use crate::model::{Inference, Inputs, Query, working_bytes};

/// The live size of one hop of a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HopSize {
    pub rows: usize,
    pub edges: usize,
}

pub trait Engine {
    /// Takes the flat vector.
    fn set_weights(&mut self, weights: &[f32]) -> Result<()>;
    /// Takes this epoch's training nodes.
    fn set_order(&mut self, order: &[u32]) -> Result<()>;
    /// Queues one step. A failure surfaces in the next call that gives a `Result`.
    fn step(&mut self);
    /// Those of the epoch's first `steps` steps.
    fn losses(&mut self, steps: usize) -> Result<Vec<f32>>;
    fn weights(&mut self) -> Result<Vec<f32>>;
    /// The latest step's, laid out as the weights.
    fn gradients(&mut self) -> Result<Vec<f32>>;
    /// The latest step's nodes, of which each hop's rows are a prefix, and its hops from the batch outward.
    fn sample(&mut self) -> Result<(Vec<u32>, Vec<HopSize>)>;
    /// On the whole graph.
    fn infer(&mut self, query: Query) -> Result<()>;
    fn write_checkpoint(
        &mut self,
        snapshot: &Snapshot,
        best_weights: &[f32],
        file: &mut dyn Write,
    ) -> Result<()>;
    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()>;
}

struct Buffers<M: Memory> {
    inputs: Inputs<M>,
    step: Step<M>,
    inference: Inference<M>,
}

impl<M: Memory> Buffers<M> {
    fn new(memory: &mut M, task: &Task, machine: &Machine) -> Result<Self> {
        Ok(Buffers {
            inputs: Inputs::new(memory, task.subject(), task.config.model)?,
            step: Step::new(memory, task)?,
            inference: Inference::new(
                memory,
                task.architecture(),
                task.dataset.graph.nodes(),
                machine.chunk_rows(),
            )?,
        })
    }
}

/// The memory that training would take.
pub fn plan(task: &Task, machine: &Machine) -> Result<Plan> {
    let mut planner = Planner::new(machine);
    Buffers::new(&mut planner, task, machine)?;
    let (nodes, split) = (task.dataset.graph.nodes(), task.split());
    let scored = split.parts().iter().map(|part| part.len()).sum();
    planner.plan.add(Part::Working, working_bytes(&task.description, machine, nodes, scored));
    // The current and the best weights, and three more copies while a model is written.
    planner.plan.add(Part::Working, task.architecture().flat_len().saturating_mul(5 * 4));
    Ok(planner.plan)
}

/// Refuses a task that does not fit, and otherwise readies it for its first step, but for the weights.
pub fn start(task: &Task, machine: &Machine) -> Result<Box<dyn Engine>> {
    plan(task, machine)?.check(machine)?;
    crate::with_backend!(machine, |backend| Ok(Box::new(OnDevice::new(backend, task, machine)?)))
}

/// Fields drop in order: the recording before the buffers that it names, and those before their device.
struct OnDevice<B: Backend> {
    recording: Option<B::Recording>,
    buffers: Buffers<B>,
    backend: B,
}

impl<B: Backend> OnDevice<B> {
    fn new(mut backend: B, task: &Task, machine: &Machine) -> Result<Self> {
        let mut buffers = Buffers::new(&mut backend, task, machine)?;
        buffers.inputs.load(&mut backend, task.subject())?;
        buffers.step.load(&mut backend, task, &buffers.inputs)?;
        let recording = backend.record(|backend| buffers.step.run(backend, &buffers.inputs))?;
        Ok(OnDevice { recording, buffers, backend })
    }
}

impl<B: Backend> Engine for OnDevice<B> {
    fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        self.buffers.step.set_weights(&mut self.backend, weights)
    }

    fn set_order(&mut self, order: &[u32]) -> Result<()> {
        self.backend.write(&mut self.buffers.step.sampler.order, 0, order)
    }

    fn step(&mut self) {
        match &self.recording {
            // SAFETY: the recording names only `self.buffers`, none of which is ever replaced.
            Some(recording) => unsafe { self.backend.replay(recording) },
            None => self.buffers.step.run(&mut self.backend, &self.buffers.inputs),
        }
    }

    fn losses(&mut self, steps: usize) -> Result<Vec<f32>> {
        self.backend.read(&self.buffers.step.losses, steps)
    }

    fn weights(&mut self) -> Result<Vec<f32>> {
        self.backend.read(&self.buffers.step.weights.master, self.buffers.step.weights.len)
    }

    fn gradients(&mut self) -> Result<Vec<f32>> {
        self.backend.read(&self.buffers.step.gradients, self.buffers.step.weights.len)
    }

    fn sample(&mut self) -> Result<(Vec<u32>, Vec<HopSize>)> {
        let sampler = &self.buffers.step.sampler;
        let counts = self.backend.read(&sampler.frontier.counts, sampler.samples.len() + 1)?;
        let hops = sampler.samples.iter().zip(&counts).map(|(sample, &rows)| {
            let offsets = self.backend.inspect(&sample.block.edges.offsets, rows as usize + 1)?;
            Ok(HopSize { rows: rows as usize, edges: offsets[rows as usize] as usize })
        });
        let hops = hops.collect::<Result<_>>()?;
        Ok((
            self.backend.read(&sampler.frontier.nodes, counts[sampler.samples.len()] as usize)?,
            hops,
        ))
    }

    fn infer(&mut self, query: Query) -> Result<()> {
        self.buffers.inference.run(&mut self.backend, &self.buffers.inputs, query)
    }

    fn write_checkpoint(
        &mut self,
        snapshot: &Snapshot,
        best_weights: &[f32],
        file: &mut dyn Write,
    ) -> Result<()> {
        let state = self.buffers.step.state(self.buffers.inputs.graph.nodes);
        checkpoint::write(&mut self.backend, snapshot, &state, best_weights, file)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let step = &mut self.buffers.step;
        checkpoint.restore(&mut self.backend, step.state(self.buffers.inputs.graph.nodes))?;
        self.backend.write(&mut step.clock.step, 0, &[checkpoint.snapshot.progress.steps])?;
        step.refresh_shadows(&mut self.backend)
    }
}
