//! What a step's outputs are held against: from them to the loss and its gradient.

use anyhow::Result;

use super::Task;
use crate::backend::*;
use crate::model::fill_with;
use crate::sampler::{Draw, LinkDraw};

pub struct Goal<M: Memory> {
    steps_per_epoch: u32,
    /// Of this epoch's steps.
    pub losses: M::Buffer<f32>,
    /// It has these or `links`.
    pub targets: Option<Targets<M>>,
    pub class_weights: Option<M::Buffer<f32>>,
    /// As [`Loss::total_weights`], if several ranks share the labels.
    pub total_weights: Option<M::Buffer<f32>>,
    links: Option<LinkGoal<M>>,
}

struct LinkGoal<M: Memory> {
    temperature: f32,
    slot_gradient: Matrix<M>,
    /// All are 1, so that a node's gradient is the plain sum of its slots'.
    scales: Scales<M>,
}

impl<M: Memory> Goal<M> {
    pub fn new(memory: &mut M, task: &Task) -> Result<Self> {
        let steps = task.steps_per_epoch as usize;
        memory.account_to(Part::Data);
        let targets = task.objective.targets(memory)?;
        memory.account_to(Part::Activations);
        let links = task.link_plan().map(|plan| {
            let [slots, nodes] = [plan.bounds.slots(), plan.bounds.nodes()];
            let mut scales = Scales::new(memory, slots, nodes)?;
            fill_with(memory, &mut scales.row, slots, |_| 1.0)?;
            fill_with(memory, &mut scales.column, nodes, |_| 1.0)?;
            anyhow::Ok(LinkGoal {
                temperature: task.config.link_settings().temperature as f32,
                slot_gradient: Matrix::new(memory, slots, task.architecture().classes)?,
                scales,
            })
        });
        let links = links.transpose()?;
        memory.account_to(Part::Parameters);
        let class_weights = task.objective.class_weights().map(|weights| memory.upload(weights));
        let class_weights = class_weights.transpose()?;
        let total_weights =
            (task.world.size > 1 && targets.is_some()).then(|| memory.allocate(steps));
        Ok(Goal {
            steps_per_epoch: task.steps_per_epoch,
            total_weights: total_weights.transpose()?,
            losses: memory.filled(steps, 0)?,
            targets,
            class_weights,
            links,
        })
    }
}

impl<B: Backend> Goal<B> {
    /// Writes the step's loss, and the gradient of the outputs.
    pub fn judge(
        &mut self,
        backend: &mut B,
        (graph, draw): (&Propagation<B>, &Draw<B>),
        clock: &Clock<B>,
        (outputs, gradient): (&Matrix<B>, &mut Matrix<B>),
    ) {
        let Goal { steps_per_epoch, ref mut losses, .. } = *self;
        if let Some(targets) = &self.targets {
            return backend.loss(Loss {
                rows: draw.frontier.rows(0),
                logits: outputs,
                targets,
                class_weights: self.class_weights.as_ref(),
                total_weights: self.total_weights.as_ref(),
                clock,
                losses,
                steps_per_epoch,
                gradient,
            });
        }
        let (goal, LinkDraw { batch, slots_by_node }) =
            self.links.as_mut().zip(draw.links.as_ref()).expect("a step has labels or links");
        backend.link_loss(LinkLoss {
            batch,
            embeddings: outputs,
            temperature: goal.temperature,
            clock,
            losses,
            steps_per_epoch,
            gradient: &mut goal.slot_gradient,
        });
        backend.aggregate_products_backward(AggregateProductsBackward {
            graph,
            destinations: batch.slot_rows(),
            sources: batch.node_rows(),
            transposed: slots_by_node,
            scales: &goal.scales,
            own_row: OwnRow::Omitted,
            gradient: &goal.slot_gradient,
            output: gradient,
        });
    }
}
