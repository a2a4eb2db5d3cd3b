//! Applies a saved model to a data set, which need not be the one that it was trained on.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::scaling::LOAD_VALUES;
use super::{
    Description, Excerpt, Inference, Inputs, Model, NotFinite, Outputs, Progress, Query, Reach,
    Scorer, Scores, Subject,
};
use crate::backend::{Backend, Home, Memory};
use crate::data::wording::{counted, quoted};
use crate::data::{Dataset, Labels, Metric, padded};
use crate::machine::{Machine, Placement, Plan};

/// A bound on the host memory that inference and scoring take beside the back end's buffers.
pub fn working_bytes(
    model: &Description,
    machine: &Machine,
    subject: Subject,
    scored_nodes: usize,
) -> usize {
    let architecture = &model.architecture;
    let widest = architecture
        .steps()
        .iter()
        .map(|step| padded(step.input_width().max(step.outputs)))
        .max()
        .unwrap_or(0);
    // Two reaches at a time, each of a bit a node and layer and a list of targets, and an epoch's order.
    let lists = subject.graph().nodes() * (architecture.layers + 1) / 4 + 16 * scored_nodes;
    let ranks =
        if model.metric == Metric::RocAuc { 8 * scored_nodes * architecture.classes } else { 0 };
    // A chunk's results on their way to the host, and its lists.
    let staged = [subject.placement.features, subject.placement.tables].contains(&Home::Staged);
    let taken =
        if staged { architecture.hidden.max(architecture.classes) } else { architecture.classes };
    let outputs = subject.chunk_rows() * (8 * padded(taken) + 32)
        + if staged { 8 * subject.staged_rows() } else { 0 };
    let scratch = match machine.gpu() {
        Some(_) => 0,
        None => crate::backend::cpu::scratch_bytes(widest, architecture.flat_len()),
    };
    (lists + ranks + outputs + 8 * (LOAD_VALUES + widest)).saturating_add(scratch)
}

/// For each wanted name, its position among those found.
fn positions(wanted: &[String], found: &[String]) -> Result<Vec<usize>, String> {
    let found: HashMap<&String, usize> = found.iter().zip(0..).collect();
    wanted.iter().map(|name| found.get(name).copied().ok_or_else(|| quoted(name))).collect()
}

impl Model {
    /// The data set's column for each of the model's, unless they are in the same order.
    fn feature_columns(&self, dataset: &Dataset) -> Result<Option<Vec<usize>>> {
        let (expected, found) = (self.description.architecture.features, dataset.features.width);
        let names = self.description.feature_names.as_ref().zip(dataset.feature_names.as_ref());
        let columns =
            names.filter(|(model, data)| model != data).map(|(model, data)| positions(model, data));
        let remedy = "import the graph with the feature columns that the model was trained on";
        let columns = columns
            .transpose()
            .map_err(|name| anyhow::anyhow!("the data set has no feature {name}; {remedy}"))?;
        ensure!(
            columns.is_some() || expected == found,
            "the model takes {}, and the data set has {found}; {remedy}",
            counted(expected, "feature")
        );
        Ok(columns)
    }

    /// The data set's labels in the model's numbering of the classes.
    fn labels(&self, dataset: &Dataset, lists: &[&[u32]]) -> Result<Labels> {
        let (model, found) = (&self.description.class_names, &dataset.class_names);
        ensure!(
            !found.is_empty(),
            "the data set has no labels to score against; import it with --label, or use `vrgnn predict`"
        );
        ensure!(
            self.description.multi_label == dataset.labels.is_multi(),
            "one of the model and the data set is multi-label and the other is not; import the data as for training"
        );
        Ok(match &dataset.labels {
            same if model == found => same.clone(),
            Labels::Single(labels) => {
                let known: HashMap<&String, i32> = model.iter().zip(0..).collect();
                let mut renumbered = vec![-1; labels.len()];
                for &node in lists.iter().copied().flatten() {
                    let name = &found[labels[node as usize] as usize];
                    renumbered[node as usize] = *known.get(name).with_context(|| {
                        let (node, name) = (quoted(&*dataset.node_id(node)), quoted(name));
                        format!("node {node} has the class {name}, which the model does not know; leave its label empty")
                    })?;
                }
                Labels::Single(renumbered.into())
            }
            Labels::Multi(labels) => {
                let columns = positions(model, found)
                    .map_err(|name| anyhow::anyhow!("the data set has no label column {name}"))?;
                let rows = labels
                    .chunks(found.len())
                    .flat_map(|row| columns.iter().map(|&column| row[column]));
                Labels::Multi(rows.collect::<Vec<_>>().into())
            }
        })
    }

    /// Plans the inference of these nodes, of which `scored` are also to be scored.
    fn prepare<'a>(
        &'a self,
        dataset: &'a Dataset,
        machine: &'a Machine,
        mut targets: Vec<u32>,
        scored: usize,
    ) -> Result<Prediction<'a>> {
        /// An excerpt pays for its making only if it is a small part of the graph.
        const EXCERPT_SHARE: usize = 8;
        /// Making an excerpt precedes the plan, so its entries get a small part of any limit.
        const LIMIT_BYTES_AN_ENTRY: u64 = 256;
        let whole = &dataset.graph;
        let room = machine.memory_limit.map_or_else(crate::host::free_memory, |limit| limit.0);
        let most_entries =
            (whole.nodes() / EXCERPT_SHARE).min((room / LIMIT_BYTES_AN_ENTRY) as usize);
        let hops = self.description.architecture.layers;
        let excerpt =
            Excerpt::around(whole, &targets, hops, most_entries).filter(|_| !targets.is_empty());
        if let Some(excerpt) = &excerpt {
            targets.iter_mut().for_each(|node| *node = excerpt.nodes.row_of(*node) as u32);
        }

        let columns = self.feature_columns(dataset)?;
        let graph = excerpt.as_ref().map_or(whole, |excerpt| &excerpt.graph);
        let largest_degree = graph.degrees().max().unwrap_or(0);
        let mut prediction = Prediction {
            model: self,
            dataset,
            machine,
            columns,
            excerpt,
            largest_degree,
            targets,
            plan: Plan::new(Placement::resident(1)),
        };
        prediction.plan = Plan::choose(machine, None, |planner, placement| {
            let subject = Subject { placement, ..prediction.subject() };
            planner.add_working(working_bytes(&self.description, machine, subject, scored));
            self.allocate(planner, subject).map(drop)
        })?;
        prediction.plan.check(machine)?;
        Ok(prediction)
    }

    /// Hands `receive` the exact outputs for these nodes, in their order, and gives the plan that
    /// it followed.
    pub fn predict(
        &self,
        (dataset, machine): (&Dataset, &Machine),
        nodes: Vec<u32>,
        embeddings: bool,
        progress: Progress,
        receive: &mut dyn FnMut(Outputs) -> Result<()>,
    ) -> Result<Plan> {
        self.prepare(dataset, machine, nodes, 0)?.run(embeddings, progress, receive)
    }

    fn allocate<M: Memory>(
        &self,
        memory: &mut M,
        subject: Subject,
    ) -> Result<(Inputs<M>, Inference<M>)> {
        let architecture = &self.description.architecture;
        let inputs = Inputs::new(memory, subject, architecture.model)?;
        Ok((inputs, Inference::new(memory, architecture, subject)?))
    }

    fn infer<B: Backend>(&self, mut backend: B, subject: Subject, query: Query) -> Result<()> {
        let (mut inputs, mut inference) = self.allocate(&mut backend, subject)?;
        inputs.load(&mut backend, subject)?;
        inference.run(&mut backend, &inputs, None, query)
    }

    /// The scores of each of these disjoint lists of labelled nodes.
    pub fn evaluate(
        &self,
        (dataset, machine): (&Dataset, &Machine),
        lists: &[&[u32]],
        progress: Progress,
    ) -> Result<(Vec<Scores>, Plan)> {
        let labels = self.labels(dataset, lists)?;
        let scored = lists.iter().map(|list| list.len()).sum();
        let prediction = self.prepare(dataset, machine, lists.concat(), scored)?;
        let mut scorer = Scorer::new(&self.description, &labels, None, lists);
        let plan = prediction.run(false, progress, &mut |outputs| {
            scorer.add(&outputs);
            Ok(())
        })?;
        Ok((scorer.finish(), plan))
    }
}

/// An inference that is known to fit.
struct Prediction<'a> {
    model: &'a Model,
    dataset: &'a Dataset,
    machine: &'a Machine,
    columns: Option<Vec<usize>>,
    excerpt: Option<Excerpt>,
    largest_degree: usize,
    /// Numbered as in the subject.
    targets: Vec<u32>,
    plan: Plan,
}

impl Prediction<'_> {
    fn subject(&self) -> Subject<'_> {
        Subject {
            dataset: self.dataset,
            largest_degree: self.largest_degree,
            scaling: &self.model.description.scaling,
            columns: self.columns.as_deref(),
            placement: self.plan.placement,
            excerpt: self.excerpt.as_ref(),
        }
    }

    fn run(
        mut self,
        embeddings: bool,
        progress: Progress,
        receive: &mut dyn FnMut(Outputs) -> Result<()>,
    ) -> Result<Plan> {
        let targets = std::mem::take(&mut self.targets);
        let subject = self.subject();
        let model = self.model;
        let reach = &Reach::new(subject.graph(), model.description.architecture.layers, targets);
        let receive = &mut |outputs: Outputs| {
            let Some(excerpt) = subject.excerpt else { return receive(outputs) };
            let nodes = outputs.nodes.iter().map(|&node| excerpt.nodes[node as usize]);
            receive(Outputs { nodes: &Vec::from_iter(nodes), ..outputs })
        };
        let query = Query { weights: &model.weights, reach, embeddings, progress, receive };
        match crate::with_backend!(self.machine, |backend| model.infer(backend, subject, query)) {
            Err(error) if error.is::<NotFinite>() => Err(subject.overflow_cause().unwrap_or(error)),
            result => result.map(|()| self.plan),
        }
    }
}
