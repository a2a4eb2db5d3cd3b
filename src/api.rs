//! The supported library interface. Everything here is a promise, so it stays small.

use std::path::Path;

use crate::config::{Config, Overlay};
use crate::machine::Machine;
use crate::train::{Run, Task};

/// Its message, with those of its sources, names the cause and the remedy.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// A graph with its features, labels and splits.
pub struct Dataset(crate::data::Dataset);

impl Dataset {
    /// Opens whatever the commands take as DATA: a store, a source to convert, a public data set's
    /// name, or `demo`.
    pub fn open(name_or_path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Dataset(crate::data::open(name_or_path)?))
    }

    pub fn nodes(&self) -> usize {
        self.0.graph.nodes()
    }
}

/// The defaults, under any settings given since.
#[derive(Clone, Debug, Default)]
pub struct Settings(Overlay);

impl Settings {
    /// Sets what the flag `--key=value` sets.
    pub fn with(mut self, key: &str, value: impl ToString) -> Result<Self, Error> {
        self.0.set(key, &value.to_string())?;
        Ok(self)
    }

    /// Runs `work` on the device and the threads that the settings ask for.
    fn run<T: Send>(
        &self,
        work: impl FnOnce(&Config, &Machine) -> anyhow::Result<T> + Send,
    ) -> Result<T, Error> {
        let config = self.0.resolve(None)?;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(config.threads.into()).build()?;
        Ok(pool.install(|| work(&config, &Machine::choose(&config)?))?)
    }
}

/// What [`train`] gives.
#[non_exhaustive]
pub struct Trained {
    /// That of the epoch with the best validation score.
    pub model: Model,
    /// The model's scores, where the data set has such nodes.
    pub val: Option<f64>,
    pub test: Option<f64>,
}

/// Does what `vrgnn train` does, and prints and writes nothing.
pub fn train(dataset: &Dataset, settings: &Settings) -> Result<Trained, Error> {
    settings.run(|config, machine| {
        let task = Task::new(&dataset.0, &machine.settle(config))?;
        let outcome = Run::new(&task, machine, None)?.finish(None, &mut ())?;
        Ok(Trained {
            model: Model(outcome.model),
            val: outcome.summary.val,
            test: outcome.summary.test,
        })
    })
}

/// Weights, with all that prediction needs.
pub struct Model(crate::model::Model);

impl Model {
    /// From a model file, or from a run's folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Model(crate::model::Model::load(&crate::train::folder::model_path(path.as_ref())?)?))
    }

    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        Ok(self.0.save(path.as_ref())?)
    }

    /// In the order of the logits.
    pub fn class_names(&self) -> &[String] {
        &self.0.description.class_names
    }

    /// The exact logits, a row a node. Of the settings only the machine's count.
    pub fn predict(&self, dataset: &Dataset, settings: &Settings) -> Result<Vec<f32>, Error> {
        settings.run(|_, machine| {
            let (nodes, mut logits) = ((0..dataset.nodes() as u32).collect(), Vec::new());
            self.0.predict(
                (&dataset.0, machine),
                crate::model::Thinning::NONE,
                nodes,
                false,
                &mut |_, _| Ok(()),
                &mut |outputs| {
                    logits.extend_from_slice(outputs.logits);
                    Ok(())
                },
            )?;
            Ok(logits)
        })
    }
}
