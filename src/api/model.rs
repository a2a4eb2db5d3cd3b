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

/// What [`Model::predict`] gives for each node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// Quantities are in the user's units.
    Logits,
    /// The quantities less [`Model::offsets`], which float32 can always tell apart.
    Remainders,
    /// The input of the last dense step, or the output of a model of links or of `light`.
    Embeddings,
}

/// What to predict. Settings that stand alone ask for the logits of every node. Beside the machine's
/// settings, `eval-fanout` and its `seed` count.
pub struct Prediction<'a> {
    settings: &'a Settings,
    nodes: Option<&'a [usize]>,
    output: Output,
    observer: Option<&'a mut dyn Observer>,
}

impl<'a> From<&'a Settings> for Prediction<'a> {
    fn from(settings: &'a Settings) -> Self {
        Prediction { settings, nodes: None, output: Output::Logits, observer: None }
    }
}

impl<'a> Prediction<'a> {
    /// By their positions. `None` is all.
    pub fn nodes(self, nodes: Option<&'a [usize]>) -> Self {
        Prediction { nodes, ..self }
    }

    pub fn output(self, output: Output) -> Self {
        Prediction { output, ..self }
    }

    pub fn observer(self, observer: &'a mut dyn Observer) -> Self {
        Prediction { observer: Some(observer), ..self }
    }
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

    /// What to add to each column of [`Output::Remainders`]. It is empty unless the quantities lie
    /// so far from 0 that they need float64.
    pub fn offsets(&self) -> Vec<f64> {
        let description = &self.0.description;
        let units = description.units.iter().filter(|_| description.needs_float64());
        units.map(|unit| unit.offset).collect()
    }

    /// The values in a node's row.
    pub fn width(&self, output: Output) -> usize {
        let description = &self.0.description;
        match output {
            Output::Embeddings => description.embedding_width(),
            Output::Logits | Output::Remainders => description.architecture.classes,
        }
    }

    /// How many nodes it has rows for: those of the labelled kind, or of every kind if it predicts links.
    pub fn predicted_nodes(&self, dataset: &Dataset) -> usize {
        self.0.description.predicted_nodes(&dataset.data)
    }

    /// A row for each node, end to end.
    pub fn predict<'a>(
        &self,
        dataset: &Dataset,
        prediction: impl Into<Prediction<'a>>,
    ) -> Result<Vec<f32>, Error> {
        let Prediction { settings, nodes, output, observer } = prediction.into();
        let nobody = &mut ();
        let observer = observer.unwrap_or(nobody);
        let count = self.predicted_nodes(dataset);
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
        let embeds = output == Output::Embeddings;
        settings.run(|config| {
            let relay = &mut Relay::new(observer);
            let applied =
                Applied::new(&self.0, dataset.for_job(), Purpose::Prediction, config, relay)?;
            let mut values = Vec::new();
            values.try_reserve_exact(nodes.len() * self.width(output))?;
            let thinning = Thinning::new(settings.0.flags.eval_fanout, config.seed);
            applied.predict(nodes, thinning, embeds, relay, &mut |outputs| {
                values.extend_from_slice(if embeds { outputs.embeddings } else { outputs.logits });
                Ok(())
            })?;
            if output == Output::Logits {
                for (value, offset) in values.iter_mut().zip(self.offsets().iter().cycle()) {
                    *value = (f64::from(*value) + offset) as f32;
                }
            }
            Ok(values)
        })
    }

    /// Does what `vrgnn evaluate` does. The settings count as in a [`Prediction`], and so do `metric` and `split`.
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
