//! What models and checkpoints share: a safetensors file with one versioned JSON description.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use memmap2::Mmap;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use vrgnn_store::Array;
use vrgnn_store::wording::quoted;

use crate::model::spill::{HELD_BYTES, spill_for};

/// The only metadata key, because several are written in no fixed order.
const KEY: &str = "vrgnn";
/// How the two kinds of file that `torch.save` writes begin: a zip archive, and a pickle.
const PYTORCH_MARKS: [&[u8]; 2] = [b"PK\x03\x04", b"\x80\x02\x8a\x0a"];

/// The JSON description of a file.
#[derive(Serialize, serde::Deserialize)]
pub struct Envelope {
    pub format: String,
    pub version: u32,
    #[serde(flatten)]
    pub contents: Map<String, Value>,
}

impl Envelope {
    pub fn new(format: &str, version: u32, contents: &impl Serialize) -> Result<Self> {
        let contents = match serde_json::to_value(contents)? {
            Value::Object(contents) => contents,
            _ => Map::new(),
        };
        Ok(Envelope { format: format.to_owned(), version, contents })
    }

    pub fn to_metadata(&self) -> Result<Option<HashMap<String, String>>> {
        Ok(Some(HashMap::from([(KEY.to_owned(), serde_json::to_string(self)?)])))
    }
}

/// A safetensors file whose header is sound.
pub struct TensorFile {
    pub path: PathBuf,
    pub bytes: Array<u8>,
    data_start: usize,
    header: Metadata,
}

impl TensorFile {
    /// Takes a copy, so that no other process can change what was checked.
    pub fn read(path: &Path) -> Result<Self> {
        let len = std::fs::metadata(path).map_or(0, |file| file.len() as usize);
        if len <= HELD_BYTES {
            return Self::new(path, std::fs::read(path).map(Array::from));
        }
        let mut bytes = spill_for(len)?.zeros(len)?;
        let read = File::open(path).and_then(|mut file| file.read_exact(&mut bytes));
        let bytes = bytes.into_array()?;
        Self::new(path, read.map(|()| bytes))
    }

    /// For a file that vrgnn alone writes, and that may be most of the machine's memory.
    pub fn map(path: &Path) -> Result<Self> {
        // SAFETY: vrgnn replaces these files by renaming, and never changes one in place.
        let map = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
        Self::new(path, map.map(|map| Array::mapped(map, 0).expect("bytes need no alignment")))
    }

    /// `path` is what messages call it.
    pub fn new(path: &Path, bytes: std::io::Result<Array<u8>>) -> Result<Self> {
        let name = path.display();
        ensure!(!path.is_dir(), "cannot read {name}: it is a folder, not a .safetensors file");
        let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
        let (header_len, header) = SafeTensors::read_metadata(&bytes).map_err(|error| {
            if PYTORCH_MARKS.iter().any(|mark| bytes.starts_with(mark)) {
                return anyhow!(
                    "{name} looks like a PyTorch file, and vrgnn reads only safetensors; save its \
                     tensors with `safetensors.torch.save_file`, and give that file to `train --init`"
                );
            }
            anyhow!("{name} is damaged, or is not a safetensors file ({error}); copy or write it again")
        })?;
        Ok(TensorFile { path: path.to_owned(), bytes, data_start: 8 + header_len, header })
    }

    /// Whether vrgnn wrote the file.
    pub fn has_envelope(&self) -> bool {
        self.envelope_text().is_some()
    }

    fn envelope_text(&self) -> Option<&String> {
        self.header.metadata().as_ref()?.get(KEY)
    }

    /// Refuses another format, and a version above `newest`.
    pub fn envelope(&self, format: &str, newest: u32) -> Result<Envelope> {
        let path = self.path.display();
        let text = self.envelope_text().with_context(|| {
            format!("{path} is not a vrgnn {format}; to train from other weights, use --init")
        })?;
        let found: Envelope =
            serde_json::from_str(text).with_context(|| format!("{path} is damaged"))?;
        ensure!(
            found.format == format,
            "{path} is a {}, not a {format}",
            found.format.escape_debug()
        );
        ensure!(
            (1..=newest).contains(&found.version),
            "{path} is a {format} of version {}, and this vrgnn reads up to {newest}; install a newer one",
            found.version
        );
        Ok(found)
    }

    /// Refuses a key that `T` has no place for, since ignoring it could change the results.
    pub fn parse<T: Serialize + DeserializeOwned>(&self, envelope: Envelope) -> Result<T> {
        let path = self.path.display();
        let found = Value::Object(envelope.contents);
        let parsed = T::deserialize(&found).with_context(|| format!("{path} is damaged"))?;
        if let Some(key) = unknown_key(&found, &serde_json::to_value(&parsed)?) {
            bail!(
                "{path} has the key {}, which this vrgnn does not know; it is damaged, or needs a newer vrgnn",
                quoted(key)
            );
        }
        Ok(parsed)
    }

    /// Every tensor's name, in alphabetical order.
    pub fn names(&self) -> Vec<String> {
        let mut names = self.header.offset_keys();
        names.sort();
        names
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
}

/// A key of `found`, at any depth, that `known` lacks.
fn unknown_key<'a>(found: &'a Value, known: &Value) -> Option<&'a str> {
    match found {
        Value::Object(entries) => entries.iter().find_map(|(key, value)| match known.get(key) {
            Some(known) => unknown_key(value, known),
            None => Some(key),
        }),
        Value::Array(values) => {
            values.iter().enumerate().find_map(|(index, value)| unknown_key(value, &known[index]))
        }
        _ => None,
    }
}
