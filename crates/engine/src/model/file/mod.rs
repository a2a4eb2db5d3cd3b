//! `model.safetensors`.

pub(super) mod id_filter;
pub(super) mod initial;
pub(super) mod other_data;
pub(super) mod tensor_file;
pub(super) mod tensors;
pub(super) mod training_links;
pub(super) mod training_nodes;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use vrgnn_store::schema::migrate_recipe;
use vrgnn_store::wording::quoted;
use vrgnn_store::{Array, Metric};

use crate::model::spill::spill_for;
use crate::model::{Architecture, Description, Envelope, Model, Tensor, TensorFile};

const FORMAT: &str = "model";
const VERSION: u32 = 3;
const CHECKSUM: &str = "checksum";

impl TensorFile {
    pub(in crate::model) fn weights(&self, architecture: &Architecture) -> Result<Array<f32>> {
        let path = self.path.display();
        let mut tensors = architecture.tensors();
        // A file from elsewhere may lack the untrained figures, which then start afresh.
        let names = self.names();
        tensors.retain(|tensor| {
            tensor.is_trained || self.has_envelope() || names.contains(&tensor.name)
        });
        // Shapes first: they prove that the flat vector is no larger than the file warrants.
        let found = tensors
            .iter()
            .map(|tensor| self.tensor(&tensor.name, &tensor.shape))
            .collect::<Result<Vec<_>>>()?;
        // A file from elsewhere may hold more than a model.
        let is_parameter = |name: &str| {
            let is_ours =
                ["layers.", "head.", "projection."].iter().any(|ours| name.starts_with(ours));
            self.has_envelope() || (is_ours && !name.ends_with(".num_batches_tracked"))
        };
        let has_place = |name: &str| tensors.iter().any(|tensor| tensor.name == name);
        if let Some(name) = names.iter().find(|name| is_parameter(name) && !has_place(name)) {
            bail!("{path} has the tensor {}, for which the model has no place", quoted(name));
        }

        let len = architecture.flat_len();
        let mut flat = spill_for(4 * len)?.zeros(len)?;
        architecture.set_initial_constants(&mut flat);
        for (tensor, (dtype, bytes)) in tensors.iter().zip(found) {
            let place = (tensor, &mut flat[..]);
            match dtype {
                Dtype::F32 => decode(bytes, f32::from_le_bytes, place),
                Dtype::F64 => decode(bytes, |bytes| f64::from_le_bytes(bytes) as f32, place),
                Dtype::F16 => decode(bytes, |bytes| f16::from_le_bytes(bytes).to_f32(), place),
                Dtype::BF16 => decode(bytes, |bytes| bf16::from_le_bytes(bytes).to_f32(), place),
                _ => bail!(
                    "{path}: `{}` holds {dtype}, and weights must be floating-point",
                    tensor.name
                ),
            }
            ensure!(
                tensor.runs(&flat).flatten().all(|value| value.is_finite()),
                "{path}: `{}` holds NaN or an infinity",
                tensor.name
            );
        }
        flat.into_array()
    }
}

fn decode<const N: usize>(
    bytes: &[u8],
    value: impl Fn([u8; N]) -> f32,
    (tensor, flat): (&Tensor, &mut [f32]),
) {
    tensor.insert(flat, bytes.as_chunks().0.iter().copied().map(value));
}

impl Description {
    /// Whether the parts agree, as they do in every file that vrgnn wrote.
    pub fn is_sound(&self) -> bool {
        let Architecture { features, classes, .. } = self.architecture;
        self.architecture.is_sound()
            && classes == self.class_names.len()
            && self.feature_names.as_ref().is_none_or(|names| names.len() == features)
            && self.scaling.is_sound(features)
            && self.class_numbers.as_ref().is_none_or(|numbers| numbers.len() == classes)
            && [0, classes].contains(&self.units.len())
            && self.units.is_empty() != self.metric.is_of_quantities()
            && self.links.is_some() == self.metric.is_of_links()
            && self.positive_class.is_none_or(|class| class < classes && classes == 2)
            && self.recipe.as_ref().is_none_or(|recipe| recipe.is_sound(features))
            && self.node_ids.as_ref().is_none_or(|ids| ids.len() <= features)
    }
}

impl Model {
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_file(&TensorFile::read(path)?)
    }

    pub fn from_file(file: &TensorFile) -> Result<Self> {
        let path = file.path.display();
        let mut envelope = file.envelope(FORMAT, VERSION)?;
        let recorded = envelope.contents.shift_remove(CHECKSUM);
        let described = serde_json::to_vec(&envelope)?;
        if envelope.version < 3 {
            migrate_from_version_2(&mut envelope.contents);
        }
        let description: Description = file.parse(envelope)?;
        ensure!(description.is_sound(), "{path} is damaged: its description contradicts itself");
        let model = Model { weights: file.weights(&description.architecture)?, description };
        ensure!(
            recorded.is_none_or(
                |recorded| recorded == model.description.checksum(&described, &model.weights)
            ),
            "{path} is damaged: its checksum is wrong; copy it again, or if you have edited it, \
             remove `{CHECKSUM}` from its metadata"
        );
        Ok(model)
    }

    /// Replaces whatever is there.
    pub fn save(&self, path: &Path) -> Result<()> {
        vrgnn_store::files::replace(path, self.description.model_bytes(&self.weights)?)
    }

    pub fn is_model_file(path: &Path) -> bool {
        TensorFile::map(path).is_ok_and(|file| file.envelope(FORMAT, VERSION).is_ok())
    }
}

fn migrate_from_version_2(description: &mut Map<String, Value>) {
    // It records one run's training nodes, where version 3 has a list.
    if let Some(record) = description.get_mut("training-nodes").filter(|record| record.is_object())
    {
        *record = json!([record]);
    }
    description.get_mut("recipe").into_iter().for_each(migrate_recipe);
    let is_multi_label = description.get("multi-label") == Some(&json!(true));
    if let Some(metric) = description.get_mut("metric")
        && let Ok(named) = Metric::deserialize(&*metric)
    {
        *metric = json!(named.as_release_2_meant_it(is_multi_label));
    }
}

impl Description {
    /// It covers the meaning and not the bytes, so a file that another library has saved again passes.
    fn checksum(&self, described: &[u8], weights: &[f32]) -> String {
        let mut digest = Sha256::new_with_prefix(described);
        for tensor in self.architecture.tensors() {
            tensor
                .runs(weights)
                .for_each(|run| digest.update(bytemuck::cast_slice::<f32, u8>(run)));
        }
        digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The file of the model with this flat vector.
    pub fn model_bytes(&self, weights: &[f32]) -> Result<Vec<u8>> {
        let tensors = self.architecture.tensors();
        let values = Vec::from_iter(tensors.iter().map(|tensor| tensor.extract(weights)));
        let mut envelope = Envelope::new(FORMAT, VERSION, self)?;
        let described = serde_json::to_vec(&envelope)?;
        envelope.contents.insert(CHECKSUM.to_owned(), self.checksum(&described, weights).into());
        let views = tensors.iter().zip(&values).map(|(tensor, values)| {
            let bytes = bytemuck::cast_slice(values);
            Ok((&tensor.name, TensorView::new(Dtype::F32, tensor.shape.clone(), bytes)?))
        });
        Ok(safetensors::serialize(views.collect::<Result<Vec<_>>>()?, envelope.to_metadata()?)?)
    }
}
