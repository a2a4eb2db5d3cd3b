//! Trained models.

use std::path::Path;

use super::failure::failure;
use super::relay::Relay;
use super::{Dataset, Error, Observer, Settings};
use crate::config::Usage;
use crate::data;
use crate::files::refuse_foreign;
use crate::job::{Applied, Purpose, model_path};
use crate::model::{TensorFile, Thinning};
use crate::report::evaluation::Request;

/// Weights, with all that prediction needs.
#[derive(Clone)]
pub struct Model(pub(super) crate::model::Model);

/// What [`Model::infer`] gives for each node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// Quantities are in the user's units.
    Logits,
    /// The input of the last dense step.
    Embeddings,
}

/// A row for each node, end to end.
#[non_exhaustive]
pub struct Rows {
    pub values: Vec<f32>,
    pub width: usize,
    /// The same, for quantities that lie so far from 0 that float32 cannot tell them apart.
    pub precise_values: Option<Vec<f64>>,
}

/// A model's scores, where the data set has such nodes and they are fair.
#[non_exhaustive]
pub struct Evaluation {
    pub train: Option<f64>,
    pub val: Option<f64>,
    pub test: Option<f64>,
    /// All that `vrgnn evaluate --json` prints.
    pub json: String,
}

impl Model {
    /// From a model file, or from a run's folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let loaded = model_path(path.as_ref()).and_then(|path| crate::model::Model::load(&path));
        loaded.map(Model).map_err(failure)
    }

    /// It replaces a model, and refuses to replace any other file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let is_model = crate::model::Model::is_model_file;
        refuse_foreign(path.as_ref(), "model", is_model).map_err(failure)?;
        self.save_over(path)
    }

    /// It replaces any file.
    pub fn save_over(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.0.save(path.as_ref()).map_err(failure)
    }

    /// From the contents of a model file.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        let file = TensorFile::new(Path::new("the model"), Ok(bytes.into()));
        file.and_then(|file| crate::model::Model::from_file(&file)).map(Model).map_err(failure)
    }

    /// The contents of its file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        self.0.description.model_bytes(&self.0.weights).map_err(failure)
    }

    /// In the order of the logits.
    pub fn class_names(&self) -> &[String] {
        &self.0.description.class_names
    }

    /// The logits or the quantities, a row a node. The settings count as in [`Model::infer`].
    pub fn predict(&self, dataset: &Dataset, settings: &Settings) -> Result<Vec<f32>, Error> {
        Ok(self.infer(dataset, None, Output::Logits, settings, &mut ())?.values)
    }

    /// The outputs of the nodes at these positions, or of all. Beside the machine's settings,
    /// `eval-fanout` and its `seed` count.
    pub fn infer(
        &self,
        dataset: &Dataset,
        nodes: Option<&[usize]>,
        output: Output,
        settings: &Settings,
        observer: &mut dyn Observer,
    ) -> Result<Rows, Error> {
        let count = dataset.predicted_nodes();
        if let Some(node) = nodes.into_iter().flatten().find(|&&node| node >= count) {
            return Err(failure(Usage(format!(
                "there is no node {node}; the positions run from 0 to {}",
                count - 1
            ))));
        }
        let nodes: Vec<u32> = match nodes {
            Some(nodes) => nodes.iter().map(|&node| node as u32).collect(),
            None => (0..count as u32).collect(),
        };
        let architecture = &self.0.description.architecture;
        let embeds = output == Output::Embeddings;
        let width =
            if embeds { architecture.plan().embedding_width() } else { architecture.classes };
        settings.run(|config| {
            let relay = &mut Relay::new(observer);
            let applied =
                Applied::new(&self.0, dataset.for_job(), Purpose::Prediction, config, relay)?;
            let mut values = Vec::new();
            values.try_reserve_exact(nodes.len() * width)?;
            let thinning = Thinning::new(settings.0.flags.eval_fanout, config.seed);
            applied.predict(nodes, thinning, embeds, relay, &mut |outputs| {
                values.extend_from_slice(if embeds { outputs.embeddings } else { outputs.logits });
                Ok(())
            })?;
            let description = &self.0.description;
            let precise_values = (!embeds && description.needs_float64())
                .then(|| Vec::from_iter(description.with_offsets(&values)));
            for (value, &precise) in values.iter_mut().zip(precise_values.iter().flatten()) {
                *value = precise as f32;
            }
            Ok(Rows { values, width, precise_values })
        })
    }

    /// Does what `vrgnn evaluate` does. The settings count as in [`Model::infer`], and so do `metric` and `split`.
    pub fn evaluate(
        &self,
        dataset: &Dataset,
        settings: &Settings,
        observer: &mut dyn Observer,
    ) -> Result<Evaluation, Error> {
        settings.run(|config| {
            let relay = &mut Relay::new(observer);
            let applied =
                Applied::new(&self.0, dataset.for_job(), Purpose::Evaluation, config, relay)?;
            let flags = &settings.0.flags;
            let request = Request {
                run: None,
                metric: flags.metric,
                split: flags.split,
                eval_fanout: flags.eval_fanout,
                seed: config.seed,
            };
            let evaluation = applied.evaluate(&request, relay)?;
            let [train, val, test] =
                data::Split::PARTS.map(|part| evaluation.record[part].as_f64());
            Ok(Evaluation { train, val, test, json: evaluation.record.to_string() })
        })
    }
}
