//! Takes a task's steps one at a time, for studies that look inside them.

use anyhow::Result;

use crate::machine::Machine;
use crate::train::{Engine, Task, start};

pub struct Stepper<'a> {
    task: &'a Task,
    pub engine: Box<dyn Engine>,
    next: u32,
}

impl<'a> Stepper<'a> {
    /// The first step has the batch, the samples and the masks of this epoch's, counted from 0.
    pub fn new(task: &'a Task, machine: &Machine, weights: &[f32], epoch: u32) -> Result<Self> {
        let (mut engine, next) = (start(task, machine)?, epoch * task.steps_per_epoch);
        engine.set_weights(weights)?;
        engine.set_step(next)?;
        Ok(Stepper { task, engine, next })
    }

    /// Gives the size of the step's batch.
    pub fn step(&mut self) -> Result<usize> {
        let batch = self.begin_step()?;
        self.engine.step().map(|()| batch)
    }

    /// The same, but the caller has the engine take the step.
    pub fn begin_step(&mut self) -> Result<usize> {
        let Task { steps_per_epoch, batch_size, .. } = *self.task;
        let (epoch, within) = (self.next / steps_per_epoch, self.next % steps_per_epoch);
        if within == 0 {
            self.engine.set_order(&self.task.order(epoch))?;
        }
        self.next += 1;
        Ok(batch_size.min(self.task.examples() - within as usize * batch_size))
    }
}
