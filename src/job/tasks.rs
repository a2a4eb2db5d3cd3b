//! Gives a run the features that its settings ask for, which may not be the data's own.

use std::cell::OnceCell;
use std::ops::Deref;

use anyhow::{Result, ensure};

use super::Task;
use crate::cluster::World;
use crate::config::{Config, Usage};
use crate::data::{Dataset, Resources, transient};
use crate::model::Shelf;
use crate::train::{Checkpoint, initial_model};

/// A new run's task, on the features that its `--init` model expects.
pub fn new_task(dataset: &Dataset, config: &Config) -> Result<Task> {
    task_among(World::ALONE, dataset, config, None, Shelf::NONE)
}

fn lacks_embeddings(dataset: &Dataset, config: &Config) -> bool {
    config.node_embeddings == Some(true) && dataset.links.is_some() && !dataset.has_identities()
}

pub(super) fn task_among(
    world: World,
    dataset: &Dataset,
    config: &Config,
    resumed: Option<&Checkpoint>,
    shelf: &Shelf,
) -> Result<Task> {
    let model = resumed
        .map_or_else(|| initial_model(config), |resumed| Ok(resumed.snapshot.model.clone()))?;
    let resources = Resources::within(config.memory_limit);
    let recoded = match model {
        Some(model) if !model.suits_training(dataset)? => {
            Some(transient::recoded(dataset, model.expectation_of_init(), resources)?)
        }
        None if lacks_embeddings(dataset, config) => {
            Some(transient::with_identities(dataset, resources)?)
        }
        _ => None,
    };
    let dataset = recoded.as_ref().unwrap_or(dataset);
    ensure!(
        !lacks_embeddings(dataset, config),
        Usage(
            "the --init model has no row for each node; drop it, or --node-embeddings".to_owned()
        )
    );
    Task::among(world, dataset, config, resumed, shelf)
}

/// A search's request as one run, from which each candidate takes its prepared data.
pub struct BaseTask {
    task: Task,
    /// It has features of its own, and is made for the first candidate that needs them.
    with_embeddings: OnceCell<Task>,
}

impl BaseTask {
    pub(super) fn new(world: World, dataset: &Dataset, config: &Config) -> Result<Self> {
        let task = task_among(world, dataset, config, None, &Shelf::empty())?;
        Ok(BaseTask { task, with_embeddings: OnceCell::new() })
    }

    /// As [`Task::varied`].
    pub fn candidate(&self, world: World, config: &Config) -> Result<Task> {
        if !lacks_embeddings(&self.dataset, config) {
            return self.task.varied(world, config);
        }
        if let Some(task) = self.with_embeddings.get() {
            return task.varied(world, config);
        }
        let task = task_among(world, &self.dataset, config, None, &Shelf::empty())?;
        self.with_embeddings.get_or_init(|| task).varied(world, config)
    }
}

impl Deref for BaseTask {
    type Target = Task;

    fn deref(&self) -> &Task {
        &self.task
    }
}
