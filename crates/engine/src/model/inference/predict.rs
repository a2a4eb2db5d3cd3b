//! Applies a saved model to a data set, which need not be the one that it was trained on.

use std::borrow::Cow;

use anyhow::Result;
use vrgnn_store::{Dataset, padded};

use crate::backend::{Backend, Home};
use crate::machine::{FeatureNeeds, Machine, Placement, Plan};
use crate::model::retrieval;
use crate::model::scaling::LOAD_VALUES;
use crate::model::spill::HELD_BYTES;
use crate::model::{
    DenseAggregates, DenseStep, Description, Detail, Excerpt, Inference, Inputs, LayerPlan, Model,
    ModelPlan, NotFinite, Objective, Outputs, Progress, Query, Reach, Scorer, Scores, Shelf,
    Subject, Thinning, TrainingNodes, Wiring, inference_plan, loading_bytes,
};

/// A bound on the host memory that inference and scoring take beside the back end's buffers.
/// `plans` are inference's, and then training's if there is any.
pub fn working_bytes(
    model: &Description,
    plans: &[&ModelPlan],
    machine: &Machine,
    subject: Subject,
    scored_nodes: usize,
) -> usize {
    let architecture = &model.architecture;
    // Two reaches at a time, each of a bit a node and level and a list of targets, and an epoch's order.
    let lists = subject.nodes() * (plans[0].inference_levels() + 1) / 4 + 16 * scored_nodes;
    let ranked = if model.metric.ranks() { architecture.classes } else { 0 };
    let ranks = 8 * scored_nodes * (ranked + 3 * usize::from(model.positive_class.is_some()));
    // The scales and the weights that a chunk lists, for evaluation and for preaggregation.
    let weights = subject.wiring.lists.weights.as_ref();
    let of_weights =
        weights.map_or(0, |_| 16 * subject.wiring.list_count() + 8 * subject.staged_rows());
    let of_ids: usize = model.node_ids.iter().flatten().map(|id| 32 + id.len()).sum();
    let of_training_nodes = model.training_nodes.as_ref().map_or(0, TrainingNodes::bytes);
    let of_training_links = model.links.as_ref().map_or(0, |links| links.training_links.bytes());
    // Only training writes it out, which takes several copies.
    let [id_copies, filter_copies] = if plans.len() > 1 { [4, 12] } else { [1, 1] };
    let descriptions = id_copies * of_ids + filter_copies * (of_training_nodes + of_training_links);
    // The embeddings until they spill, a batch of queries, and the list of all nodes.
    let of_links = model.links.as_ref().map_or(0, |_| {
        let row_bytes = 4 * padded(architecture.classes);
        let queries = retrieval::batch_queries(machine.gpu().is_none()).min(subject.nodes());
        let entries = retrieval::BATCH_ENTRIES.min(queries * subject.nodes());
        (row_bytes * subject.nodes()).min(HELD_BYTES)
            + queries * row_bytes
            + 16 * (entries + subject.nodes())
    });
    // A chunk's results on their way to the host, and its lists.
    let staged = [subject.placement.features, subject.placement.tables].contains(&Home::Staged);
    let kept =
        plans[0].layers.iter().filter(|layer| layer.keeps_inputs).map(LayerPlan::source_width);
    let stored = plans[0].table_widths().map(|(_, width)| width).chain(kept).filter(|_| staged);
    let taken = stored.fold(architecture.classes, usize::max);
    let outputs = subject.chunk_rows() * 8 * padded(taken)
        + 32 * subject.chunk_lists()
        + if staged || subject.is_thinned() { 8 * subject.staged_rows() } else { 0 };

    let steps = || plans.iter().flat_map(|plan| plan.dense_steps());
    let widths = steps().map(|step| padded(step.input_width().max(step.products_width())));
    let widest = widths.fold(2 * padded(architecture.hidden.max(architecture.classes)), usize::max);
    let weight_len =
        |step: &DenseStep| padded(step.products_width()) * (padded(step.part_width) + 1);
    let scratch = match machine.gpu() {
        Some(_) => 0,
        None => {
            crate::backend::cpu::scratch_bytes(widest, steps().map(weight_len).max().unwrap_or(0))
        }
    };
    let loading = 8 * (LOAD_VALUES + widest) + subject.sparse_bounds().map_or(0, loading_bytes);
    (lists + ranks + of_weights + descriptions + of_links + outputs + loading)
        .saturating_add(scratch)
}

impl Model {
    /// Plans the inference of these nodes, of which `scored` are also to be scored.
    fn prepare<'a>(
        &'a self,
        dataset: &'a Dataset,
        machine: &'a Machine,
        thinning: Thinning,
        mut targets: Vec<u32>,
        scored: usize,
        embeddings: bool,
    ) -> Result<Prediction<'a>> {
        /// An excerpt pays for its making only if it is a small part of the graph.
        const EXCERPT_SHARE: usize = 8;
        /// Making an excerpt precedes the plan, so its entries get a small part of any limit.
        const LIMIT_BYTES_AN_ENTRY: u64 = 256;
        let whole = &dataset.graph;
        let room =
            machine.memory_limit.map_or_else(vrgnn_store::host::free_memory, |limit| limit.0);
        let most_entries =
            (whole.nodes() / EXCERPT_SHARE).min((room / LIMIT_BYTES_AN_ENTRY) as usize);
        let architecture = &self.description.architecture;
        let hops = architecture.plan().hops();
        // Finding a graph's pairs takes a pass over all of it anyway.
        let excerpt = (!targets.is_empty() && !architecture.has_pairs())
            .then(|| Excerpt::around(whole, thinning, &targets, hops, most_entries))
            .flatten();
        if let Some(excerpt) = &excerpt {
            targets.iter_mut().for_each(|node| *node = excerpt.nodes.row_of(*node) as u32);
        }

        let columns = self.description.feature_columns(dataset)?;
        let wiring = match &excerpt {
            Some(excerpt) => Wiring::plain(excerpt.graph.clone(), architecture.model),
            None => architecture.wiring(dataset, None)?,
        };
        let mut prediction = Prediction {
            model: self,
            dataset,
            machine,
            columns,
            excerpt,
            thinning,
            wiring,
            targets,
            embeddings,
            layers: architecture.plan(),
            plan: Plan::new(Placement::resident(1)),
        };
        let wanted =
            if embeddings { DenseAggregates::InLastLayer } else { DenseAggregates::Nowhere };
        prediction.layers = inference_plan(architecture, prediction.subject(), wanted);
        let layers = &prediction.layers;
        let stage = !layers.layers[0].is_sparse() && prediction.subject().is_too_sparse_to_copy();
        let needs = FeatureNeeds { cached_row_bytes: None, stage };
        prediction.plan = Plan::choose(machine, needs, |planner, placement| {
            let subject = Subject { placement, ..prediction.subject() };
            planner.add_working(working_bytes(
                &self.description,
                &[layers],
                machine,
                subject,
                scored,
            ));
            let (inputs, mut inference) = self.allocate(planner, layers, subject)?;
            inference.rehearse(planner, &inputs);
            Ok(())
        })?;
        prediction.plan.check(machine)?;
        Ok(prediction)
    }

    /// Hands `receive` the outputs for these nodes, in their order, and gives the plan that
    /// it followed. Quantities are in the user's units, less their [`crate::model::Unit::offset`].
    pub fn predict(
        &self,
        (dataset, machine): (&Dataset, &Machine),
        thinning: Thinning,
        nodes: Vec<u32>,
        embeddings: bool,
        progress: Progress,
        receive: &mut dyn FnMut(Outputs) -> Result<()>,
    ) -> Result<Plan> {
        let description = &self.description;
        let units = &description.units;
        let are_outputs = description.outputs_are_embeddings();
        let prediction =
            self.prepare(dataset, machine, thinning, nodes, 0, embeddings && !are_outputs)?;
        prediction.run(progress, &mut |outputs| {
            let mut scaled = Cow::Borrowed(outputs.logits);
            if let Some(links) = &description.links {
                let rows = scaled.to_mut().chunks_mut(description.architecture.classes);
                rows.for_each(|row| links.score.scale(row));
            }
            let restored = scaled.iter().zip(units.iter().cycle());
            let restored =
                Vec::from_iter(restored.map(|(&output, unit)| unit.restore(output) as f32));
            receive(Outputs {
                nodes: outputs.nodes,
                logits: if units.is_empty() { &scaled } else { &restored },
                embeddings: if embeddings && are_outputs { &scaled } else { outputs.embeddings },
            })
        })
    }

    fn allocate<M: Backend>(
        &self,
        memory: &mut M,
        layers: &ModelPlan,
        subject: Subject,
    ) -> Result<(Inputs<M>, Inference<M>)> {
        let inputs = Inputs::new(memory, subject, &[&layers.layers[0]])?;
        Ok((inputs, Inference::new(memory, layers, subject)?))
    }

    fn infer<B: Backend>(
        &self,
        mut backend: B,
        layers: &ModelPlan,
        subject: Subject,
        query: Query,
    ) -> Result<()> {
        let (mut inputs, mut inference) = self.allocate(&mut backend, layers, subject)?;
        inputs.load(&mut backend, subject)?;
        inference.run(&mut backend, &inputs, None, query)
    }

    /// The scores of each of these disjoint lists of labelled nodes.
    pub fn evaluate(
        &self,
        (dataset, machine): (&Dataset, &Machine),
        thinning: Thinning,
        lists: &[&[u32]],
        progress: Progress,
    ) -> Result<(Vec<Scores>, Plan)> {
        let objective = Objective::matching(&self.description, dataset, lists)?;
        let scored = lists.iter().map(|list| list.len()).sum();
        let prediction = self.prepare(dataset, machine, thinning, lists.concat(), scored, false)?;
        let mut scorer = Scorer::new(&objective, self.description.metric, Detail::Full, lists);
        let plan = prediction.run(progress, &mut |outputs| {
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
    thinning: Thinning,
    wiring: Wiring,
    /// Numbered as in the subject.
    targets: Vec<u32>,
    embeddings: bool,
    layers: ModelPlan,
    plan: Plan,
}

impl Prediction<'_> {
    fn subject(&self) -> Subject<'_> {
        Subject {
            dataset: self.dataset,
            wiring: &self.wiring,
            scaling: &self.model.description.scaling,
            columns: self.columns.as_deref(),
            placement: self.plan.placement,
            excerpt: self.excerpt.as_ref(),
            thinning: self.thinning,
            shelf: Shelf::NONE,
        }
    }

    fn run(
        mut self,
        progress: Progress,
        receive: &mut dyn FnMut(Outputs) -> Result<()>,
    ) -> Result<Plan> {
        let targets = std::mem::take(&mut self.targets);
        let subject = self.subject();
        let model = self.model;
        let reach =
            &Reach::new(subject.wiring, self.thinning, self.layers.inference_levels(), targets);
        let receive = &mut |outputs: Outputs| {
            let Some(excerpt) = subject.excerpt else { return receive(outputs) };
            let nodes = outputs.nodes.iter().map(|&node| excerpt.nodes[node as usize]);
            receive(Outputs { nodes: &Vec::from_iter(nodes), ..outputs })
        };
        let query = Query {
            weights: &model.weights,
            reach,
            embeddings: self.embeddings,
            progress,
            receive,
        };
        match crate::with_backend!(self.machine, |backend| model.infer(
            backend,
            &self.layers,
            subject,
            query
        )) {
            Err(error) if error.is::<NotFinite>() => Err(subject.overflow_cause().unwrap_or(error)),
            result => result.map(|()| self.plan),
        }
    }
}
