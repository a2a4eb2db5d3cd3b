//! The weights that a run starts from under `--init`.

use std::path::Path;

use anyhow::{Result, anyhow};
use vrgnn_store::{Array, ClassNames};

use crate::model::{Architecture, Description, Model, TensorFile};

pub struct InitialWeights {
    file: TensorFile,
    /// Only a model that vrgnn wrote has one.
    pub description: Option<Description>,
}

impl InitialWeights {
    pub fn read(path: &Path) -> Result<Self> {
        let file = TensorFile::read(path)?;
        let model = file.has_envelope().then(|| Model::from_file(&file)).transpose()?;
        Ok(InitialWeights { description: model.map(|model| model.description), file })
    }

    /// For each of that model's classes, the file's own. A file with no names has them in the same order.
    pub fn own_classes(&self, wanted: &Description) -> Vec<Option<usize>> {
        let names = &wanted.class_names;
        let Some(description) = &self.description else {
            return (0..names.len()).map(Some).collect();
        };
        // The columns of an embedding are numbered as classes may be, and are none.
        let is_alike = description.links.is_some() == wanted.links.is_some();
        let known = ClassNames::of(&description.class_names);
        names.iter().map(|name| known.find(name).filter(|_| is_alike)).collect()
    }

    /// The flat vector of a model with this description. A class that the file lacks starts from the seed.
    pub fn weights(&self, wanted: &Description, seed: u64) -> Result<Vec<f32>> {
        let architecture = &wanted.architecture;
        let classes = self.description.as_ref().unwrap_or(wanted).architecture.classes;
        let saved = Architecture { classes, ..architecture.clone() };
        let saved_weights = self.saved_weights(&saved)?;

        let own_classes = self.own_classes(wanted);
        let by_class = architecture.plan().last_step().tensors();
        let mut flat = architecture.initial_weights(seed);
        for (tensor, saved_tensor) in architecture.tensors().iter().zip(saved.tensors()) {
            let saved_values = saved_tensor.extract(&saved_weights);
            if by_class.iter().all(|last| last.name != tensor.name) {
                tensor.insert(&mut flat, saved_values);
                continue;
            }
            // A class has a row of a weight, and one value of a vector, for each head.
            let run = if tensor.name.ends_with(".weight") { tensor.shape[1] } else { 1 };
            let mut values = tensor.extract(&flat);
            let heads = values.chunks_mut(run * own_classes.len());
            for (head, saved_head) in heads.zip(saved_values.chunks(run * classes)) {
                for (values, own) in head.chunks_mut(run).zip(&own_classes) {
                    own.inspect(|own| values.copy_from_slice(&saved_head[own * run..][..run]));
                }
            }
            tensor.insert(&mut flat, values);
        }
        Ok(flat)
    }

    /// The flat vector, if the file has this architecture's tensors.
    fn saved_weights(&self, architecture: &Architecture) -> Result<Array<f32>> {
        self.file.weights(architecture).map_err(|error| match &self.description {
            Some(known) => anyhow!(
                "{error:#}; the --init model has {}, so drop the settings that change that",
                known.architecture.differences(architecture).join(", ")
            ),
            None => anyhow!(
                "{error:#}; --init needs the {} of its weights, and as many features and classes",
                Architecture::FLAGS
            ),
        })
    }
}
