//! Everything that training keeps on the device, and the phases of a step.

use anyhow::Result;

use super::Task;
use super::checkpoint::State;
use super::goal::Goal;
use super::network::{Batch, Network};
use super::optimizer::Optimizer;
use super::sources::Sources;
use crate::backend::*;
use crate::cluster::World;
use crate::config::{EstimatorKind, SamplerKind};
use crate::model::{BackwardPass, Inputs, Layout, Shelved, Trained, propagation};
use crate::sampler::{Draw, LinkDraw, Sampler, fixed_scores};

/// A step's place in the pipeline. Each step samples the next one's blocks beside its own
/// arithmetic, into the other of two draws, unless the next one is in another epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    pub draw: usize,
    pub samples_own: bool,
    pub samples_next: bool,
    /// Whether its blocks are those of the step before.
    pub repeats_blocks: bool,
}

impl Turn {
    /// For blocks that have just been built.
    pub const READY: Turn =
        Turn { draw: 0, samples_own: false, samples_next: false, repeats_blocks: false };
    pub const ALONE: Turn = Turn { samples_own: true, ..Turn::READY };
    pub const REPEATING: Turn = Turn { repeats_blocks: true, ..Turn::READY };

    pub fn next(self, samples_next: bool) -> Turn {
        let draw = if self.samples_next { 1 - self.draw } else { 0 };
        Turn { draw, samples_own: !self.samples_next, samples_next, repeats_blocks: false }
    }
}

pub struct Step<M: Backend> {
    steps_per_epoch: u32,
    pub clock: Clock<M>,
    /// The graph to sample, if it is not the whole one.
    subgraph: Option<Shelved<Propagation<M>>>,
    pub goal: Goal<M>,
    pub sampler: Sampler<M>,
    /// Two, unless no step is sampled ahead.
    pub draws: Vec<Draw<M>>,
    pub(super) sources: Sources<M>,
    network: Network<M>,
    /// That of the weights, and of all that is laid out as they are.
    layout: Layout,
    pub weights: Weights<M>,
    /// The weights before the latest update, for SCSC.
    previous_weights: Option<Weights<M>>,
    pub gradients: M::Buffer<f32>,
    optimizer: Optimizer<M>,
}

impl<M: Backend> Step<M> {
    pub fn new(memory: &mut M, task: &Task) -> Result<Self> {
        let (config, len) = (&task.config, task.architecture().flat_len());
        memory.account_to(Part::Data);
        let subgraph = task
            .inductive_wiring
            .as_ref()
            .map(|wiring| propagation(memory, task.subject(), wiring))
            .transpose()?;
        let goal = Goal::new(memory, task)?;

        memory.account_to(Part::Blocks);
        let (nodes, fixed) = (task.dataset.graph.nodes(), config.sampler == SamplerKind::Fastgcn);
        let sampler =
            Sampler::new(memory, nodes, task.own_batches(), &task.shape.hops, fixed, config.seed)?;
        let draws = (0..1 + usize::from(task.samples_ahead())).map(|_| {
            let links =
                task.link_plan().map(|plan| LinkDraw::new(memory, plan.bounds)).transpose()?;
            Ok(Draw { links, ..Draw::new(memory, nodes, task.largest_share(), &task.shape.hops)? })
        });
        let draws = draws.collect::<Result<Vec<_>>>()?;
        let capacities = &draws[0].frontier.capacities;
        let sources = Sources::new(memory, task, capacities[task.shape.hops.len()])?;
        let network = Network::new(memory, task)?;
        memory.account_to(Part::Parameters);
        Ok(Step {
            steps_per_epoch: task.steps_per_epoch,
            clock: Clock::new(memory, 0)?,
            subgraph,
            goal,
            sampler,
            draws,
            sources,
            network,
            layout: task.shape.model.layout(),
            weights: Weights::new(memory, len)?,
            previous_weights: (config.estimator == EstimatorKind::Scsc)
                .then(|| Weights::new(memory, len))
                .transpose()?,
            gradients: memory.filled(len, 0)?,
            optimizer: Optimizer::new(memory, task)?,
        })
    }

    pub fn set_weights(&mut self, memory: &mut M, values: &[f32]) -> Result<()> {
        let values = &self.layout.for_device(values);
        let mut all = std::iter::once(&mut self.weights).chain(&mut self.previous_weights);
        all.try_for_each(|weights| weights.write(memory, values))?;
        let mut figures = self.network.running_figures();
        figures.try_for_each(|figures| memory.write(figures.buffer, 0, &values[figures.stored]))
    }

    /// The flat vector. Its running figures are the mean of the ranks', so every rank must call this.
    pub fn read_weights(&mut self, memory: &mut M, world: World) -> Result<Vec<f32>> {
        let on_device = memory.inspect(&self.weights.master, self.weights.len)?;
        let mut flat = self.layout.for_host(on_device).into_owned();
        for figures in self.network.running_figures() {
            let mut values = memory.read(figures.buffer, figures.stored.len())?;
            world.sum(&mut values);
            flat[figures.stored]
                .iter_mut()
                .zip(values)
                .for_each(|(mean, sum)| *mean = sum / world.size as f32);
        }
        Ok(flat)
    }

    /// The latest step's, laid out as [`Step::read_weights`] gives the weights.
    pub fn read_gradients(&self, memory: &mut M) -> Result<Vec<f32>> {
        let as_written = memory.read(&self.gradients, self.weights.len)?;
        let whole = self.optimizer.with_every_row(memory, as_written)?;
        Ok(self.layout.for_host(whole.into()).into_owned())
    }

    /// What evaluation reads of it.
    pub fn trained(&mut self, task: &Task) -> Trained<'_, M> {
        let figures = self.network.running_figures();
        let of_whole_graph =
            |aggregates: &Source<M>| aggregates.by_node && task.shares_aggregates();
        Trained {
            weights: &self.weights,
            layout: self.layout,
            running_figures: figures.map(|figures| (&*figures.buffer, figures.stored)).collect(),
            targets: self.goal.targets.as_ref(),
            class_weights: self.goal.class_weights.as_ref(),
            preaggregated: self.sources.preaggregated().filter(of_whole_graph),
        }
    }

    /// All that the next step depends on, but for the clock and the order of the nodes.
    pub fn state(&mut self, graph_lists: usize) -> State<'_, M> {
        let [first_moments, second_moments] = &mut self.optimizer.moments;
        let mut common = vec![
            ("weights", &mut self.weights.master),
            ("adam.first_moments", first_moments),
            ("adam.second_moments", second_moments),
        ];
        let previous = self.previous_weights.as_mut();
        common.extend(previous.map(|weights| ("previous_weights", &mut weights.master)));
        let losses = AnyBuffer::F32(&mut self.goal.losses);
        let mut own =
            vec![Named::vector("losses".to_owned(), self.steps_per_epoch as usize, losses)];
        own.extend(self.network.state(graph_lists));
        State { common, layout: self.layout, own }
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
        if let Some(own_row) = task.shape.model.last_layer().mixing.own_row()
            && self.sampler.uses_fixed_scores()
        {
            let scores = fixed_scores(task.training_wiring(), own_row);
            backend.write(&mut self.sampler.scores.of_node, 0, &scores)?;
        }
        self.network.load(backend, task)?;
        self.subgraph.iter_mut().try_for_each(|subgraph| subgraph.finish(|_| Ok(())))?;
        let graph = self.subgraph.as_ref().unwrap_or(&inputs.graph);
        self.sources.load(backend, task, graph, &inputs.features)
    }

    /// A whole step, with nothing sampled ahead or staged.
    pub fn run(&mut self, backend: &mut B, inputs: &Inputs<B>) {
        self.gradient(backend, inputs, Turn::ALONE);
        self.update(backend);
    }

    /// Samples the step that the clock shows into a draw, or with `ahead` the next one unsampled.
    pub fn sample(&mut self, backend: &mut B, inputs: &Inputs<B>, draw: usize, ahead: bool) {
        if !ahead {
            backend.copy(&self.clock.step, &mut self.sampler.clock.step);
        }
        let graph = self.subgraph.as_ref().unwrap_or(&inputs.graph);
        self.sampler.sample(backend, graph, &mut self.draws[draw]);
    }

    /// Samples what the turn says, and computes the loss and the gradients.
    pub fn gradient(&mut self, backend: &mut B, inputs: &Inputs<B>, turn: Turn) {
        if turn.samples_own {
            self.sample(backend, inputs, turn.draw, false);
        } else if turn.repeats_blocks && self.draws[0].links.is_some() {
            backend.copy(&self.clock.step, &mut self.sampler.clock.step);
            self.sampler.select_links(backend, &mut self.draws[0]);
        }
        let (graph, clock, sampler) =
            (self.subgraph.as_ref().unwrap_or(&inputs.graph), &self.clock, &mut self.sampler);
        let (draw, next) = match (&mut self.draws[..], turn.draw) {
            ([first, rest @ ..], 0) => (first, rest.first_mut()),
            ([first, second], 1) => (second, Some(first)),
            _ => unreachable!("a turn names one of the draws"),
        };
        self.sources.gather(backend, inputs, draw);
        let sources = &self.sources;
        let mut compute = |backend: &mut B| {
            let batch = Batch {
                graph,
                features: sources.input(inputs),
                draw,
                repeats_blocks: turn.repeats_blocks,
                clock,
            };
            self.network.forward(
                backend,
                &batch,
                &self.weights,
                self.previous_weights.as_ref().unwrap_or(&self.weights),
            );
            self.goal.judge(backend, (graph, draw), clock, self.network.logits_and_gradient());
            let pass = &mut BackwardPass {
                weights: &self.weights,
                gradients: &mut self.gradients,
                touched: self.optimizer.touched.as_mut(),
                repeats_blocks: turn.repeats_blocks,
                clock,
            };
            backend.defer_sums(|backend| self.network.backward(backend, &batch, pass));
        };
        let Some(next) = next.filter(|_| turn.samples_next) else { return compute(backend) };
        let sample_next = |backend: &mut B| {
            sampler.sample(backend, graph, next);
            // A GPU's nodes are not known until the host waits for them.
            if !B::QUEUES_WORK
                && let Ok(nodes) = next.nodes(backend)
            {
                sources.read_ahead(inputs, &nodes);
            }
        };
        backend.overlap(sample_next, compute);
    }

    /// The forward pass alone, over a draw that is ready. Gives each layer's output.
    pub fn forward(
        &mut self,
        backend: &mut B,
        inputs: &Inputs<B>,
        draw: usize,
    ) -> impl Iterator<Item = &Matrix<B>> + use<'_, B> {
        let draw = &self.draws[draw];
        self.sources.gather(backend, inputs, draw);
        let graph = self.subgraph.as_ref().unwrap_or(&inputs.graph);
        let batch = Batch {
            graph,
            features: self.sources.input(inputs),
            draw,
            repeats_blocks: false,
            clock: &self.clock,
        };
        self.network.forward(backend, &batch, &self.weights, &self.weights);
        self.network.outputs()
    }

    pub fn update(&mut self, backend: &mut B) {
        if let Some(previous) = &mut self.previous_weights {
            backend.copy(&self.weights.master, &mut previous.master);
            backend.copy(&self.weights.shadow, &mut previous.shadow);
        }
        self.optimizer.update(backend, &mut self.clock, &self.gradients, &mut self.weights);
    }
}
