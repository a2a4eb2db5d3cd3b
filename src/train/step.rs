//! Everything that training keeps on the device, and the three phases of a step.

use anyhow::Result;

use super::Task;
use super::network::{Batch, Network};
use crate::backend::*;
use crate::config::{EstimatorKind, SamplerKind};
use crate::data::Labels;
use crate::model::{Inputs, propagation, propagation_scales};
use crate::sampler::{Sampler, fixed_scores};

pub struct Step<M: Memory> {
    learning_rate: f32,
    weight_decay: f32,
    steps_per_epoch: u32,
    pub clock: Clock<M>,
    /// The graph to sample, if it is not the whole one.
    subgraph: Option<Propagation<M>>,
    targets: Targets<M>,
    class_weights: Option<M::Buffer<f32>>,
    pub sampler: Sampler<M>,
    network: Network<M>,
    pub weights: Weights<M>,
    /// The weights before the latest update, for SCSC.
    previous_weights: Option<Weights<M>>,
    pub gradients: M::Buffer<f32>,
    moments: [M::Buffer<f32>; 2],
    /// Of this epoch's steps.
    pub losses: M::Buffer<f32>,
}

impl<M: Memory> Step<M> {
    pub fn new(memory: &mut M, task: &Task) -> Result<Self> {
        let (config, len) = (&task.config, task.architecture().flat_len());
        memory.account_to(Part::Data);
        let subgraph = task
            .subgraph
            .as_ref()
            .map(|graph| propagation(memory, graph, config.model))
            .transpose()?;
        let targets = match &task.dataset.labels {
            Labels::Single(labels) => Targets::Single(memory.share(labels)?),
            Labels::Multi(labels) => Targets::Multi(memory.share(labels)?),
        };
        memory.account_to(Part::Blocks);
        let (sizes, fixed) =
            ((task.split().train.len(), task.batch_size), config.sampler == SamplerKind::Fastgcn);
        let sampler = Sampler::new(
            memory,
            task.dataset.graph.nodes(),
            sizes,
            &task.hops,
            fixed,
            config.seed,
        )?;
        let network = Network::new(memory, task, &sampler.frontier.capacities)?;
        memory.account_to(Part::Parameters);
        Ok(Step {
            learning_rate: config.lr as f32,
            weight_decay: config.weight_decay as f32,
            steps_per_epoch: task.steps_per_epoch,
            clock: Clock::new(memory, 0)?,
            subgraph,
            targets,
            class_weights: task
                .class_weights()
                .map(|weights| memory.upload(&weights))
                .transpose()?,
            sampler,
            network,
            weights: Weights::new(memory, len)?,
            previous_weights: (config.estimator == EstimatorKind::Scsc)
                .then(|| Weights::new(memory, len))
                .transpose()?,
            gradients: memory.filled(len, 0)?,
            moments: [memory.filled(len, 0)?, memory.filled(len, 0)?],
            losses: memory.filled(task.steps_per_epoch as usize, 0)?,
        })
    }

    pub fn set_weights(&mut self, memory: &mut M, values: &[f32]) -> Result<()> {
        let mut all = std::iter::once(&mut self.weights).chain(&mut self.previous_weights);
        all.try_for_each(|weights| weights.write(memory, values))
    }

    /// All that the next step depends on, but for the clock and the order of the nodes.
    pub fn state(&mut self, graph_nodes: usize) -> Vec<Named<'_, M>> {
        let (len, [first_moments, second_moments]) = (self.weights.len, &mut self.moments);
        let vector =
            |name: &str, len, buffer| Named::vector(name.to_owned(), len, AnyBuffer::F32(buffer));
        let mut state = vec![
            vector("weights", len, &mut self.weights.master),
            vector("adam.first_moments", len, first_moments),
            vector("adam.second_moments", len, second_moments),
            vector("losses", self.steps_per_epoch as usize, &mut self.losses),
        ];
        state.extend(
            self.previous_weights
                .as_mut()
                .map(|weights| vector("previous_weights", len, &mut weights.master)),
        );
        for (hop, estimator) in self.network.feeds.estimators.iter_mut().enumerate() {
            state.extend(estimator.state(&format!("hops.{hop}"), graph_nodes));
        }
        state
    }

    /// Rounds the shadows again, after the state has been overwritten.
    pub fn refresh_shadows(&mut self, memory: &mut M) -> Result<()> {
        std::iter::once(&mut self.weights).chain(&mut self.previous_weights).try_for_each(
            |weights| {
                let values = memory.read(&weights.master, weights.len)?;
                weights.write(memory, &values)
            },
        )
    }
}

impl<B: Backend> Step<B> {
    /// The work that is done once, before the first step.
    pub fn load(&mut self, backend: &mut B, task: &Task, inputs: &Inputs<B>) -> Result<()> {
        if self.sampler.uses_fixed_scores() {
            let scales = propagation_scales(task.training_graph(), task.config.model);
            let scores =
                fixed_scores(task.training_graph(), &scales, task.architecture().own_row());
            backend.write(&mut self.sampler.scores.of_node, 0, &scores)?;
        }
        self.network.feeds.preaggregate(
            backend,
            self.subgraph.as_ref().unwrap_or(&inputs.graph),
            &inputs.features,
        )
    }

    pub fn run(&mut self, backend: &mut B, inputs: &Inputs<B>) {
        self.prepare(backend, inputs);
        self.gradient(backend, inputs);
        self.update(backend);
    }

    fn prepare(&mut self, backend: &mut B, inputs: &Inputs<B>) {
        self.sampler.sample(backend, self.subgraph.as_ref().unwrap_or(&inputs.graph), &self.clock);
    }

    fn gradient(&mut self, backend: &mut B, inputs: &Inputs<B>) {
        let graph = self.subgraph.as_ref().unwrap_or(&inputs.graph);
        let batch =
            Batch { graph, features: &inputs.features, sampler: &self.sampler, clock: &self.clock };
        self.network.forward(
            backend,
            &batch,
            &self.weights,
            self.previous_weights.as_ref().unwrap_or(&self.weights),
        );
        let (logits, gradient) = self.network.logits_and_gradient();
        backend.loss(Loss {
            rows: self.sampler.frontier.rows(0),
            logits,
            targets: &self.targets,
            class_weights: self.class_weights.as_ref(),
            clock: &self.clock,
            losses: &mut self.losses,
            steps_per_epoch: self.steps_per_epoch,
            gradient,
        });
        self.network.backward(backend, &batch, &self.weights, &mut self.gradients);
    }

    fn update(&mut self, backend: &mut B) {
        if let Some(previous) = &mut self.previous_weights {
            backend.copy(&self.weights.master, &mut previous.master);
            backend.copy(&self.weights.shadow, &mut previous.shadow);
        }
        let [first_moments, second_moments] = &mut self.moments;
        backend.adam(Adam {
            learning_rate: self.learning_rate,
            weight_decay: self.weight_decay,
            clock: &self.clock,
            gradients: &self.gradients,
            first_moments,
            second_moments,
            weights: &mut self.weights,
        });
        backend.advance_clock(&mut self.clock);
    }
}
