//! The product's code, driven one step at a time.

use vrgnn::backend::*;
use vrgnn::config::Config;
use vrgnn::data::{Dataset, padded};
use vrgnn::estimator::{Estimator, Role, Site};
use vrgnn::model::{
    Architecture, DenseAggregates, Inference, Inputs, Outputs, Query, Reach, inference_plan,
};
use vrgnn::train::{Step, Task};

use crate::oracle::functions::widen;
use crate::oracle::graph::Rows as ByNode;
use crate::oracle::model::Parameters;

pub fn cpu() -> cpu::Cpu {
    cpu::Cpu::new(Precision::F32)
}

/// The tensors of a flat vector, whose padding must be zero.
pub fn named(architecture: &Architecture, flat: &[f32]) -> Parameters {
    let mut padding = flat.to_vec();
    let mut parameters = Parameters::new();
    for tensor in architecture.tensors() {
        parameters.insert(tensor.name.clone(), widen(&tensor.extract(flat)));
        tensor.insert(&mut padding, std::iter::repeat(0.0));
    }
    assert!(padding.iter().all(|&value| value == 0.0), "the padding of the parameters is not zero");
    parameters
}

/// The initial weights, shifted so that no bias is 0 and no norm's weight is 1.
pub fn generic_weights(architecture: &Architecture) -> Vec<f32> {
    let mut flat = architecture.initial_weights(11);
    for position in architecture.tensors().iter().flat_map(|tensor| tensor.positions()) {
        flat[position] += 0.1 * (position as f32).sin();
    }
    flat
}

pub struct Trainer<'a, B: Backend> {
    backend: &'a mut B,
    pub task: Task,
    inputs: Inputs<B>,
    step: Step<B>,
    done: u32,
}

impl<'a, B: Backend> Trainer<'a, B> {
    pub fn new(backend: &'a mut B, dataset: &Dataset, config: &Config) -> Self {
        let task = Task::new(dataset, config).unwrap();
        let mut inputs = Inputs::new(backend, task.subject(), &task.feature_readers()).unwrap();
        inputs.load(backend, task.subject()).unwrap();
        let mut step = Step::new(backend, &task).unwrap();
        step.load(backend, &task, &inputs).unwrap();
        step.set_weights(backend, &generic_weights(task.architecture())).unwrap();
        Trainer { backend, task, inputs, step, done: 0 }
    }

    fn shuffle_if_due(&mut self) {
        if self.done.is_multiple_of(self.task.steps_per_epoch) {
            let order = self.task.order(self.done / self.task.steps_per_epoch);
            self.backend.write(&mut self.step.sampler.order, 0, &order).unwrap();
        }
    }

    /// Takes a step, and gives its loss.
    pub fn step(&mut self) -> f64 {
        self.shuffle_if_due();
        self.step.run(self.backend, &self.inputs);
        let index = (self.done % self.task.steps_per_epoch) as usize;
        self.done += 1;
        self.backend.read(&self.step.goal.losses, index + 1).unwrap()[index].into()
    }

    /// The losses of all steps.
    pub fn train(&mut self) -> Vec<f64> {
        (self.done..self.task.total_steps).map(|_| self.step()).collect()
    }

    /// The nodes of the latest step, up to this many hops from the batch.
    pub fn nodes(&mut self, level: usize) -> Vec<u32> {
        let frontier = &self.step.draws[0].frontier;
        let count = self.backend.read(&frontier.counts, level + 1).unwrap()[level];
        self.backend.read(&frontier.nodes, count as usize).unwrap()
    }

    fn flat_weights(&mut self) -> Vec<f32> {
        self.step.read_weights(self.backend, self.task.world).unwrap()
    }

    pub fn weights(&mut self) -> Parameters {
        let flat = self.flat_weights();
        named(self.task.architecture(), &flat)
    }

    pub fn gradients(&mut self) -> Parameters {
        let flat = self.step.read_gradients(self.backend).unwrap();
        named(self.task.architecture(), &flat)
    }

    /// The exact logits and embeddings of these nodes.
    pub fn infer(&mut self, targets: &[u32]) -> (ByNode, ByNode) {
        let logits = self.infer_rows(targets, DenseAggregates::Nowhere);
        if self.task.config.model == vrgnn::config::ModelKind::Light {
            return (logits.clone(), logits);
        }
        (logits, self.infer_rows(targets, DenseAggregates::InLastLayer))
    }

    /// The embeddings if the last layer keeps its aggregates, and otherwise the logits.
    fn infer_rows(&mut self, targets: &[u32], wanted: DenseAggregates) -> ByNode {
        let weights = &self.flat_weights();
        let architecture = self.task.architecture();
        let graph = &self.task.wiring;
        // Chunks this small make every layer take several, and a short one last.
        let mut subject = self.task.subject();
        subject.placement.chunk_rows = graph.nodes() / 4 + 1;
        let plan = inference_plan(architecture, subject, wanted);

        let embeddings = wanted == DenseAggregates::InLastLayer;
        let mut all = ByNode::new();
        let receive = &mut |outputs: Outputs| {
            let rows = if embeddings { outputs.embeddings } else { outputs.logits };
            let rows = rows.chunks(rows.len() / outputs.nodes.len()).map(widen);
            all.extend(outputs.nodes.iter().copied().zip(rows));
            Ok(())
        };
        let reach = &Reach::new(
            graph,
            vrgnn::model::Thinning::NONE,
            plan.inference_levels(),
            targets.to_vec(),
        );
        let query = Query { weights, reach, embeddings, progress: &mut |_, _| Ok(()), receive };
        let mut inputs = Inputs::new(self.backend, subject, &[&plan.layers[0]]).unwrap();
        inputs.load(self.backend, subject).unwrap();
        let mut inference = Inference::new(self.backend, &plan, subject).unwrap();
        inference.run(self.backend, &inputs, None, query).unwrap();
        all
    }
}

/// The sampler and the last layer's estimator alone, fed with rows of the test's choosing.
pub struct Aggregator<'a, B: Backend> {
    trainer: Trainer<'a, B>,
    pub estimator: Estimator<B>,
    own_row: OwnRow,
    source: Matrix<B>,
    companion_source: Matrix<B>,
    output: Matrix<B>,
}

impl<'a, B: Backend> Aggregator<'a, B> {
    /// Rows are `config.hidden` wide.
    pub fn new(backend: &'a mut B, dataset: &Dataset, config: &Config, own_row: OwnRow) -> Self {
        let trainer = Trainer::new(backend, dataset, config);
        let (backend, task, width) = (&mut *trainer.backend, &trainer.task, config.hidden);
        let hop = task.shape.hops[0].capacity;
        Aggregator {
            estimator: Estimator::new(
                backend,
                vrgnn::backend::Home::Device,
                config,
                task.beta(),
                &task.wiring,
                &task.shape.hops[0],
                width,
            )
            .unwrap(),
            own_row,
            source: Matrix::new(backend, hop.sources, width).unwrap(),
            companion_source: Matrix::new(backend, hop.sources, width).unwrap(),
            output: Matrix::new(backend, hop.rows, width).unwrap(),
            trainer,
        }
    }

    /// Overwrites a control variate's history, which has a row for every node.
    pub fn set_history(&mut self, rows: &ByNode) {
        if let Estimator::Control { history, .. } = &mut self.estimator {
            write_rows(self.trainer.backend, history, rows, &Vec::from_iter(rows.keys().copied()));
        }
    }

    /// Samples a step's block, and gives the batch's aggregates of h. `companion` is CVD's μ, or
    /// SCSC's rows under the previous weights.
    pub fn step(&mut self, h: &ByNode, companion: Option<&ByNode>) -> ByNode {
        self.trainer.shuffle_if_due();
        let Trainer { backend, step, inputs, .. } = &mut self.trainer;
        step.sampler.sample(backend, &inputs.graph, &mut step.draws[0]);
        let (batch, sources) = (self.trainer.nodes(0), self.trainer.nodes(1));

        let Trainer { backend, step, inputs, done, .. } = &mut self.trainer;
        let frontier = &step.draws[0].frontier;
        let site = Site {
            graph: &inputs.graph,
            destinations: frontier.rows(0),
            sources: frontier.rows(1),
            position: &frontier.position,
            sample: &step.draws[0].samples[0],
            own_row: self.own_row,
            clock: &step.clock,
        };
        let by_row = |matrix| Source { matrix, by_node: false };
        let companion = companion.map(|rows| {
            write_rows(*backend, &mut self.companion_source, rows, &sources);
            by_row(&self.companion_source)
        });
        if let Some(source) = companion {
            self.estimator.forward(
                backend,
                &site,
                &Role::Companion,
                source,
                (&mut self.output, None),
            );
        }
        write_rows(*backend, &mut self.source, h, &sources);
        let (role, source) = (Role::Main(companion), by_row(&self.source));
        self.estimator.forward(backend, &site, &role, source, (&mut self.output, None));
        backend.advance_clock(&mut step.clock);
        *done += 1;

        let values = self.output.read(backend, batch.len()).unwrap();
        let rows = values.chunks(self.output.stride()).map(|row| widen(&row[..self.output.width]));
        batch.into_iter().zip(rows).collect()
    }
}

fn write_rows<M: Memory>(memory: &mut M, matrix: &mut Matrix<M>, rows: &ByNode, nodes: &[u32]) {
    let mut values = vec![];
    for node in nodes {
        values.extend(rows[node].iter().map(|&value| value as f32));
        values.resize(padded(values.len()), 0.0);
    }
    matrix.write(memory, 0, &values).unwrap();
}
