//! Applies a saved model to a data set, which need not be the one that it was trained on.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::scaling::LOAD_VALUES;
use super::{
    Description, Inference, Inputs, Model, Outputs, Progress, Query, Reach, Scorer, Scores, Subject,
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
    let lists = subject.dataset.graph.nodes() * architecture.layers / 4 + 16 * scored_nodes;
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

    fn subject<'a>(&'a self, dataset: &'a Dataset, columns: Option<&'a [usize]>) -> Subject<'a> {
        let (scaling, placement) = (&self.description.scaling, Placement::resident(1));
        let largest_degree = dataset.graph.degrees().max().unwrap_or(0);
        Subject { dataset, largest_degree, scaling, columns, placement }
    }

    fn plan(&self, subject: Subject, machine: &Machine) -> Result<Plan> {
        let plan = Plan::choose(machine, None, |planner, placement| {
            let subject = Subject { placement, ..subject };
            planner.add_working(working_bytes(&self.description, machine, subject, 0));
            self.allocate(planner, subject).map(drop)
        })?;
        plan.check(machine).map(|()| plan)
    }

    /// Hands `receive` the exact outputs for these distinct nodes, in their order, and gives the
    /// plan that it followed.
    pub fn predict(
        &self,
        (dataset, machine): (&Dataset, &Machine),
        nodes: Vec<u32>,
        embeddings: bool,
        progress: Progress,
        receive: &mut dyn FnMut(Outputs) -> Result<()>,
    ) -> Result<Plan> {
        let columns = self.feature_columns(dataset)?;
        let subject = self.subject(dataset, columns.as_deref());
        let plan = self.plan(subject, machine)?;
        let subject = Subject { placement: plan.placement, ..subject };
        let reach = Reach::new(&dataset.graph, self.description.architecture.layers, nodes);
        let query = Query { weights: &self.weights, reach: &reach, embeddings, progress, receive };
        crate::with_backend!(machine, |backend| self.infer(backend, subject, query))?;
        Ok(plan)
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
        on: (&Dataset, &Machine),
        lists: &[&[u32]],
        progress: Progress,
    ) -> Result<(Vec<Scores>, Plan)> {
        let labels = self.labels(on.0, lists)?;
        let mut scorer = Scorer::new(&self.description, &labels, None, lists);
        let plan = self.predict(on, lists.concat(), false, progress, &mut |outputs| {
            scorer.add(&outputs);
            Ok(())
        })?;
        Ok((scorer.finish(), plan))
    }
}
