//! How much work a run does, counted from the data and the settings alone.
//!
//! The unit is a multiply-add in a dense product. The other weights were fitted to times on a CPU.

use super::Task;
use crate::model::{
    DenseStep, Detail, Exam, FETCHED_VALUE, LayerPlan, LayerSize, Mixing, ModelPlan, Thinning,
    Wiring, link_ends,
};
use crate::sampler::Rule;

/// The norm, the activation and dropout of one value.
const FINISHED_VALUE: f64 = 60.0;
/// Sampling one edge, or collecting one sparse value.
const LISTED_ITEM: f64 = 1000.0;
/// Adam's update of one parameter.
const UPDATED_PARAMETER: f64 = 60.0;

#[derive(Clone, Copy, Debug)]
pub struct Work {
    /// Before the first step.
    pub setup: f64,
    pub epoch: f64,
    pub validation: f64,
}

/// Some nodes, and those that they come to depend on, hop by hop. Neither the seed nor the number
/// of ranks changes it.
pub(super) struct Walk<'a> {
    wiring: &'a Wiring,
    pub nodes: Vec<u32>,
    is_reached: Vec<bool>,
}

impl<'a> Walk<'a> {
    fn new(wiring: &'a Wiring, nodes: Vec<u32>) -> Self {
        let mut is_reached = vec![false; wiring.nodes()];
        nodes.iter().for_each(|&node| is_reached[node as usize] = true);
        Walk { wiring, nodes, is_reached }
    }

    /// Adds the sources that the rule keeps, and gives the size of that hop.
    pub fn hop(&mut self, rule: Rule) -> LayerSize {
        let rows = self.nodes.len();
        let thinning = Thinning::new(rule.fanout(), 0);
        let most = if let Rule::Layer { size } = rule { size } else { usize::MAX };
        let mut new = Vec::new();
        let mut edges = 0;
        for source in self.nodes.iter().flat_map(|&node| self.wiring.kept(thinning, node)) {
            let is_reached = &mut self.is_reached[source as usize];
            if !*is_reached && new.len() < most {
                *is_reached = true;
                new.push(source);
            }
            edges += usize::from(*is_reached);
        }
        self.nodes.extend(new);
        LayerSize { rows, sources: self.nodes.len(), edges }
    }

    fn every_edge(&self) -> usize {
        self.nodes.iter().map(|&node| self.wiring.edge_count(node)).sum()
    }

    fn lists(&self) -> usize {
        self.nodes.iter().map(|&node| self.wiring.lists_of(node).count()).sum()
    }

    fn without_edges(&self) -> LayerSize {
        LayerSize { rows: self.nodes.len(), sources: self.nodes.len(), edges: 0 }
    }
}

/// `lists` are those of its rows.
fn forward_work(layer: &LayerPlan, size: LayerSize, lists: usize) -> f64 {
    let first = layer.cost_by_list(size, lists);
    let rows = size.rows as f64;
    let per_value = |step: &DenseStep| if step.has_weight { FINISHED_VALUE } else { FETCHED_VALUE };
    let finished = layer.steps.iter().map(|step| per_value(step) * step.outputs as f64);
    let later = layer.steps[1..].iter().map(|step| (step.inputs() * step.outputs) as f64);
    first + rows * (finished.sum::<f64>() + later.sum::<f64>())
}

impl Task {
    /// It starts from evenly spaced training nodes, as many as a batch has.
    pub(super) fn made_up_step(&self) -> Walk<'_> {
        let train = self.split().train.iter().copied();
        let of_labels = || train.step_by(self.steps_per_epoch as usize).collect();
        Walk::new(self.training_wiring(), self.made_up_link_nodes().unwrap_or_else(of_labels))
    }

    pub(super) fn rule_of_hop(&self, hop: usize) -> Rule {
        self.shape.hops.get(hop).map_or(Rule::EVERY_EDGE, |hop| hop.rule)
    }

    /// It may read every edge once for each layer.
    pub fn work(&self) -> Work {
        let first = &self.shape.model.layers[0];
        let graph = &self.training_wiring().lists;
        let summed = if first.is_preaggregated { graph.neighbors.len() } else { 0 };
        Work {
            setup: FETCHED_VALUE * (graph.nodes() + summed) as f64 * first.row_values(),
            epoch: f64::from(self.steps_per_epoch) * self.step_work(),
            validation: self.validation_work(&self.inference),
        }
    }

    fn step_work(&self) -> f64 {
        let model = &self.shape.model;
        let mut walk = self.made_up_step();
        let mut work = 0.0;
        for (hop, (index, layer)) in model.layers.iter().enumerate().rev().enumerate() {
            if self.shape.estimator(&self.config, index).is_control_variate() {
                work += FETCHED_VALUE * (walk.every_edge() * layer.source_width()) as f64;
            }
            let lists = walk.lists();
            let size = match layer.own_row() {
                Some(_) => walk.hop(self.rule_of_hop(hop)),
                None => walk.without_edges(),
            };
            // The features need no gradient.
            let passes = if index == 0 { 2.0 } else { 3.0 };
            work += passes * forward_work(layer, size, lists);
            if !self.has_fixed_blocks() {
                work += LISTED_ITEM * size.edges as f64;
            }
            if layer.is_sparse() {
                work += LISTED_ITEM * size.sources as f64 * layer.row_values();
            }
        }
        if let Some(plan) = self.link_plan() {
            // The scores of the negatives, and two gradients.
            let width = self.architecture().classes as f64;
            work += plan.batch_size as f64
                * plan.bounds.negatives as f64
                * (3.0 * width + FINISHED_VALUE);
        }
        let lazy = self.lazy_rows().map_or(0, |rows| rows.values());
        work + UPDATED_PARAMETER * (model.flat_len - lazy) as f64
    }

    fn validation_work(&self, model: &ModelPlan) -> f64 {
        let links = self.objective.links();
        let mut walk = Walk::new(&self.wiring, links.map_or(self.split().val.to_vec(), link_ends));
        let ranking = links.map_or(0.0, |links| {
            let ranked = Exam::new(links, 1, self.description.metric, Detail::Scores).sources.len();
            ranked as f64 * links.ends.targets.len() as f64 * self.architecture().classes as f64
        });
        let rule = Rule::Neighbor { fanout: self.config.eval_fanout.unwrap_or(u32::MAX) };
        let has_aggregates = self.evaluates_on_aggregates();
        let of_layer = |(index, layer): (usize, &LayerPlan)| {
            let reads_edges = layer.mixing != Mixing::None && !(index == 0 && has_aggregates);
            let lists = walk.lists();
            let size = if reads_edges { walk.hop(rule) } else { walk.without_edges() };
            forward_work(layer, size, lists)
        };
        model.layers.iter().enumerate().rev().map(of_layer).sum::<f64>() + ranking
    }
}
