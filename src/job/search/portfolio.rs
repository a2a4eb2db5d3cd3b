//! Which models a search tries, and how it trains them. docs/choosing.md gives the reasons.

use anyhow::Result;

use super::budget::Budget;
use super::{Request, link_recipes};
use crate::backend::Home;
use crate::cluster::World;
use crate::config::{Config, EstimatorKind, ModelKind, Norm, Relations};
use crate::data::Links;
use crate::job::tasks::BaseTask;
use crate::machine::{Machine, Plan};
use crate::train::{Task, plan};

const FULL_BATCH: &str = "--sampler full --batch-size all --dropout-first --hidden 64 --norm batch";
const RESIDUAL_GCN: &str = "--model gcn --residual";
/// It smooths over the neighbours and holds its weights small, which suits few labels and many words.
const SMOOTHING_GCN: &str =
    "--model gcn --norm none --head=false --hidden 128 --dropout 0.8 --weight-decay 5e-4";

const PLAIN: &str = "--fanout 10";
const PREAGGREGATED: &str = "--preaggregate --fanout 10";
const CONTROL_VARIATE: &str = "--preaggregate --estimator cv --fanout 2";
const MOVING_AVERAGE: &str = "--preaggregate --estimator spsc --beta-schedule constant --fanout 5";

/// Labels are few if under one node in this many has one.
const FEW_LABELS: usize = 10;
/// A history goes stale unless one node in this many is trained on.
const FRESH_HISTORY: usize = 4;
/// At a lower mean degree there is little to sample, and so little to save.
const LEAST_SAMPLED_DEGREE: usize = 5;
const MOST_DROPOUT: f64 = 0.5;

/// `None` if it has no meaning for these settings.
pub type Change = fn(&Config) -> Option<Config>;

pub struct Portfolio<'a> {
    pub request: &'a Request,
    /// The request as one run.
    pub base: &'a BaseTask,
    pub machine: &'a Machine,
}

impl Portfolio<'_> {
    /// The first candidates, the most promising first. The last is the MLP.
    pub fn openers(&self, budget: &Budget) -> Result<Vec<Config>> {
        let recipes = match &self.base.dataset.links {
            Some(links) => self.link_recipes(links)?,
            None if self.trains_full_batches(budget)? => self.full_batch_recipes()?,
            None => self.sampled_recipes()?,
        };
        let mut configs =
            Vec::from_iter(self.request.is_candidate.then(|| self.request.config.clone()));
        for recipe in recipes {
            configs.extend(self.request.candidate(&Config::from_flags(&recipe)?)?);
        }
        Ok(configs)
    }

    /// `None` if the task does not fit on some rank.
    pub fn fitting_plan(&self, task: &Task) -> Result<Option<Plan>> {
        let plan = plan(task, self.machine)?;
        let [fails] = task.world.any([plan.check(self.machine).is_err()]);
        Ok((!fails).then_some(plan))
    }

    fn task_of(&self, world: World, recipe: &str) -> Result<Option<Task>> {
        let config = self.request.candidate(&Config::from_flags(recipe)?)?;
        config.map(|config| self.base.candidate(world, &config)).transpose()
    }

    /// Whether a run would fit, with any histories in the device's own memory.
    fn fits_on_device(&self, recipe: &str) -> Result<bool> {
        let Some(task) = self.task_of(self.base.world, recipe)? else { return Ok(false) };
        let is_away = self
            .fitting_plan(&task)?
            .is_none_or(|Plan { placement, .. }| placement.histories != Home::Device);
        Ok(task.world.any([is_away]) == [false])
    }

    fn asks_for_samples(&self) -> bool {
        let estimator = self.request.config.estimator;
        self.request.fixes("fanout")
            || (self.request.fixes("estimator") && estimator != EstimatorKind::Plain)
    }

    /// Steps over every edge are the cheaper way wherever they fit.
    fn link_recipes(&self, links: &Links) -> Result<Vec<String>> {
        let recipes = |way| link_recipes::recipes(&self.base.dataset, links, way);
        let way = link_recipes::with_every_edge(links);
        let full = recipes(&way);
        let is_full = !self.asks_for_samples() && self.fits_on_device(&full[0])?;
        Ok(if is_full { full } else { recipes(link_recipes::SAMPLED) })
    }

    fn trains_full_batches(&self, budget: &Budget) -> Result<bool> {
        if self.asks_for_samples() {
            return Ok(false);
        }
        let recipe = format!("{FULL_BATCH} {RESIDUAL_GCN}");
        let Some(task) = self.task_of(World::ALONE, &recipe)? else { return Ok(false) };
        // On a small graph, the narrow model's full batch can take less memory than a sampled step.
        Ok(task.has_fixed_blocks()
            && (budget.affords_full_batches(task.work())
                || !self.fits_on_device(&format!("--model gcn {PLAIN}"))?)
            && self.fits_on_device(&recipe)?)
    }

    fn has_labels_on(&self, one_node_in: usize) -> bool {
        one_node_in * self.base.split().train.len() >= self.base.dataset.predicted_nodes()
    }

    /// A model for the kinds of edge, if there are several. Each has a weight, so a narrow model will do.
    fn by_kind(&self) -> Option<String> {
        let has_kinds = self.base.dataset.edge_kind_names().len() > 1;
        has_kinds.then(|| "--model sage --hidden 64 --relations kind".to_owned())
    }

    /// What is tried on the leader after more layers.
    pub fn last_changes(&self) -> Vec<Change> {
        let dataset = &self.base.dataset;
        if dataset.links.is_some() {
            return vec![link_recipes::wider];
        }
        // Undirected edges are listed both ways, or once with their ends in order.
        let has_edge = |goes_up: bool| {
            dataset
                .listing
                .entries(&dataset.graph)
                .any(|edge| (edge.source < edge.target) == goes_up)
        };
        let has_one_way_edges =
            dataset.listing.counts.is_some() && has_edge(true) && has_edge(false);
        match dataset.is_directed() || has_one_way_edges {
            true => vec![by_direction, with_more_dropout, without_dropout],
            false => vec![with_more_dropout, without_dropout],
        }
    }

    fn full_batch_recipes(&self) -> Result<Vec<String>> {
        let has_words = self.base.has_only_words()?;
        let usual = [RESIDUAL_GCN.to_owned(), "--model sage".to_owned()];
        let mut models = Vec::from_iter(self.by_kind().into_iter().chain(usual));
        match (self.has_labels_on(FEW_LABELS), has_words) {
            (false, true) => models.insert(0, format!("{SMOOTHING_GCN} --normalize row")),
            (false, false) => models.insert(0, SMOOTHING_GCN.to_owned()),
            (true, true) => models.push(SMOOTHING_GCN.to_owned()),
            (true, false) => {}
        }
        // Batch norm's running figures lag behind a model that learns fast, and only depth needs it.
        models.push("--model mlp --norm layer".to_owned());
        Ok(models.iter().map(|model| format!("{FULL_BATCH} {model}")).collect())
    }

    fn sampled_recipes(&self) -> Result<Vec<String>> {
        let graph = &self.base.dataset.graph;
        let is_sparse = graph.neighbors.len() < LEAST_SAMPLED_DEGREE * graph.nodes();
        let way = if is_sparse || !self.fits_on_device(PREAGGREGATED)? {
            PLAIN
        } else if !self.has_labels_on(FRESH_HISTORY) {
            PREAGGREGATED
        } else if self.fits_on_device(CONTROL_VARIATE)? {
            CONTROL_VARIATE
        } else {
            MOVING_AVERAGE
        };
        let others = ["gcn", "sage", "mlp"].map(|model| format!("--model {model} {way}"));
        Ok(self.by_kind().into_iter().chain(others).collect())
    }
}

/// With batch norm and a path for each node's own row a model can be twice as deep. Any other gains one layer.
pub fn deeper(config: &Config) -> Option<Config> {
    let has_own_path = config.residual || config.model == ModelKind::Sage;
    let deeper = match config.norm == Norm::Batch && has_own_path {
        true => Config { layers: 2 * config.layers, head: false, dropout: 0.2, ..config.clone() },
        false => Config { layers: config.layers + 1, ..config.clone() },
    };
    config.model.reads_edges().then_some(deeper)
}

fn by_direction(config: &Config) -> Option<Config> {
    let applies = config.model.takes_relations() && config.relations.is_none();
    applies.then(|| Config { relations: Relations::Direction, ..config.clone() })
}

fn with_more_dropout(config: &Config) -> Option<Config> {
    (config.dropout < MOST_DROPOUT).then(|| Config { dropout: MOST_DROPOUT, ..config.clone() })
}

/// Only where more has not helped.
fn without_dropout(config: &Config) -> Option<Config> {
    (config.dropout < MOST_DROPOUT).then(|| Config { dropout: 0.0, ..config.clone() })
}
