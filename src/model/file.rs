//! `model.safetensors`, and what it shares with checkpoints.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::tensor::{Metadata, TensorView};
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Architecture, Description, Model, Scaling};
use crate::config::Config;

const MODEL_VERSION: u32 = 1;
/// The only metadata key, because several are written in no fixed order.
const KEY: &str = "vrgnn";

#[derive(Serialize, serde::Deserialize)]
struct Versioned<T> {
    format: String,
    version: u32,
    #[serde(flatten)]
    contents: T,
}

/// A mapped safetensors file whose header is sound.
pub struct TensorFile {
    pub path: PathBuf,
    pub bytes: Mmap,
    data_start: usize,
    header: Metadata,
}

impl TensorFile {
    pub fn open(path: &Path) -> Result<Self> {
        let failure = || format!("cannot read {}", path.display());
        ensure!(!path.is_dir(), "{}: it is a folder, not a .safetensors file", failure());
        let file = File::open(path).with_context(failure)?;
        // SAFETY: vrgnn replaces these files by renaming, and never changes one in place.
        let bytes = unsafe { Mmap::map(&file) }.with_context(failure)?;
        let (header_len, header) = SafeTensors::read_metadata(&bytes).map_err(|error| {
            anyhow::anyhow!(
                "{} is damaged, or is not a safetensors file ({error}); copy or write it again",
                path.display()
            )
        })?;
        Ok(TensorFile { path: path.to_owned(), bytes, data_start: 8 + header_len, header })
    }

    /// The metadata for a file of this format.
    pub fn metadata(
        format: &str,
        version: u32,
        contents: &impl Serialize,
    ) -> Result<Option<HashMap<String, String>>> {
        let text =
            serde_json::to_string(&Versioned { format: format.to_owned(), version, contents })?;
        Ok(Some(HashMap::from([(KEY.to_owned(), text)])))
    }

    /// The inverse of [`TensorFile::metadata`], for versions up to `newest`.
    pub fn contents<T: DeserializeOwned>(&self, format: &str, newest: u32) -> Result<T> {
        let path = self.path.display();
        let text = self.header.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
        let text = text.with_context(|| {
            format!("{path} is not a vrgnn {format}; to train from other weights, use --init")
        })?;
        let damaged = || format!("{path} is damaged");
        let found: Versioned<serde_json::Value> =
            serde_json::from_str(text).with_context(damaged)?;
        ensure!(found.format == format, "{path} is a {}, not a {format}", found.format);
        ensure!(
            (1..=newest).contains(&found.version),
            "{path} is a {format} of version {}, and this vrgnn reads up to {newest}; install a newer one",
            found.version
        );
        serde_json::from_value(found.contents).with_context(damaged)
    }

    /// The type and bytes of a tensor that must have this shape.
    pub fn tensor(&self, name: &str, shape: &[usize]) -> Result<(Dtype, &[u8])> {
        let path = self.path.display();
        let info =
            self.header.info(name).with_context(|| format!("{path} has no tensor `{name}`"))?;
        ensure!(
            info.shape == shape,
            "{path}: `{name}` has the shape {:?}, and the model needs {shape:?}",
            info.shape
        );
        Ok((info.dtype, &self.bytes[self.data_start..][info.data_offsets.0..info.data_offsets.1]))
    }

    fn weights(&self, architecture: &Architecture) -> Result<Vec<f32>> {
        let (path, tensors) = (self.path.display(), architecture.tensors());
        // Shapes first: they prove that the flat vector is no larger than the file warrants.
        let found = tensors
            .iter()
            .map(|tensor| self.tensor(&tensor.name, &tensor.shape))
            .collect::<Result<Vec<_>>>()?;
        let is_parameter = |name: &str| name.starts_with("layers.") || name.starts_with("head.");
        let mut names = self.header.offset_keys().into_iter();
        if let Some(name) = names
            .find(|name| is_parameter(name) && tensors.iter().all(|tensor| tensor.name != *name))
        {
            bail!("{path} has the tensor `{name}`, for which the model has no place");
        }
        let mut flat = vec![0.0; architecture.flat_len()];
        for (tensor, (dtype, bytes)) in tensors.iter().zip(found) {
            let values = match dtype {
                Dtype::F32 => decode(bytes, f32::from_le_bytes),
                Dtype::F64 => decode(bytes, |bytes| f64::from_le_bytes(bytes) as f32),
                Dtype::F16 => decode(bytes, |bytes| f16::from_le_bytes(bytes).to_f32()),
                Dtype::BF16 => decode(bytes, |bytes| bf16::from_le_bytes(bytes).to_f32()),
                _ => bail!(
                    "{path}: `{}` holds {dtype}, and weights must be floating-point",
                    tensor.name
                ),
            };
            ensure!(
                values.iter().all(|value| value.is_finite()),
                "{path}: `{}` holds NaN or an infinity",
                tensor.name
            );
            tensor.insert(&mut flat, values);
        }
        Ok(flat)
    }
}

fn decode<const N: usize>(bytes: &[u8], value: fn([u8; N]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(value).collect()
}

/// The flat vector from any safetensors file that has the architecture's tensors.
pub fn read_weights(path: &Path, architecture: &Architecture) -> Result<Vec<f32>> {
    TensorFile::open(path)?.weights(architecture).map_err(|error| {
        anyhow::anyhow!("{error:#}; --init needs the --model, --layers, --dense-layers, --hidden, --norm and --head of its weights")
    })
}

impl Description {
    /// Whether the parts agree, as they do in every file that vrgnn wrote.
    fn is_sound(&self) -> bool {
        let Architecture { layers, dense_layers, hidden, features, classes, .. } =
            self.architecture;
        let scaled = match &self.scaling {
            Scaling::Standardize { mean, deviation } => {
                mean.len() == features
                    && deviation.len() == features
                    && deviation.iter().all(|&deviation| deviation > 0.0)
            }
            _ => true,
        };
        Config::from_flags(&format!(
            "--layers {layers} --dense-layers {dense_layers} --hidden {hidden}"
        ))
        .is_ok()
            && (1..1 << 31).contains(&features)
            && classes > 0
            && classes == self.class_names.len()
            && self.feature_names.as_ref().is_none_or(|names| names.len() == features)
            && scaled
    }
}

impl Model {
    pub fn load(path: &Path) -> Result<Self> {
        let file = TensorFile::open(path)?;
        let description: Description = file.contents("model", MODEL_VERSION)?;
        ensure!(
            description.is_sound(),
            "{} is damaged: its description contradicts itself",
            path.display()
        );
        Ok(Model { weights: file.weights(&description.architecture)?, description })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let tensors = self.description.architecture.tensors();
        let values: Vec<Vec<f32>> =
            tensors.iter().map(|tensor| tensor.extract(&self.weights)).collect();
        let views = tensors.iter().zip(&values).map(|(tensor, values)| {
            Ok((
                &tensor.name,
                TensorView::new(Dtype::F32, tensor.shape.clone(), bytemuck::cast_slice(values))?,
            ))
        });
        let metadata = TensorFile::metadata("model", MODEL_VERSION, &self.description)?;
        crate::files::replace(
            path,
            safetensors::serialize(views.collect::<Result<Vec<_>>>()?, metadata)?,
        )
    }
}
