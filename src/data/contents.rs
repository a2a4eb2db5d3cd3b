//! A data set as a list of named arrays, and their digests.

use std::collections::BTreeMap;

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::element::Element;
use super::{Dataset, FeatureValues, Labels, Split, padded};

pub const OFFSETS: &str = "offsets.npy";
pub const NEIGHBORS: &str = "neighbors.npy";
pub const FEATURES: &str = "features.npy";
pub const LABELS: &str = "labels.npy";
pub const ID_OFFSETS: &str = "id_offsets.npy";
pub const ID_BYTES: &str = "id_bytes.npy";

pub fn split_file(split: usize, part: &str) -> String {
    format!("{part}_{split}.npy")
}

pub struct Content<'a> {
    pub name: String,
    pub dtype: &'static str,
    pub shape: Vec<usize>,
    pub bytes: &'a [u8],
}

impl<'a> Content<'a> {
    fn list<T: Element>(name: &str, values: &'a [T]) -> Self {
        Content {
            name: name.into(),
            dtype: T::DTYPE,
            shape: vec![values.len()],
            bytes: bytemuck::cast_slice(values),
        }
    }

    /// A digest of each mebibyte's CRC-32, which threads compute as fast as memory delivers.
    pub fn checksum(&self) -> String {
        let crc = |chunk: &[u8]| {
            let mut crc = flate2::Crc::new();
            crc.update(chunk);
            crc.sum()
        };
        let crcs: Vec<u32> = self.bytes.par_chunks(1 << 20).map(crc).collect();
        digest(bytemuck::cast_slice(&crcs))
    }
}

pub fn contents(dataset: &Dataset) -> Vec<Content<'_>> {
    let (nodes, stride) = (dataset.graph.nodes(), padded(dataset.features.width));
    let rows = |content, width| Content { shape: vec![nodes, width], ..content };
    let mut contents = vec![
        Content::list(OFFSETS, &dataset.graph.offsets),
        Content::list(NEIGHBORS, &dataset.graph.neighbors),
        match &dataset.features.values {
            FeatureValues::F32(values) => rows(Content::list(FEATURES, values), stride),
            FeatureValues::Bf16(values) => rows(Content::list(FEATURES, values), stride),
            FeatureValues::Sparse(sparse) => Content::list(FEATURES, &sparse.values),
        },
        match &dataset.labels {
            Labels::Single(labels) => Content::list(LABELS, labels),
            Labels::Multi(labels) => rows(Content::list(LABELS, labels), dataset.class_names.len()),
        },
    ];
    for (index, split) in dataset.splits.iter().enumerate() {
        let parts = Split::PARTS.into_iter().zip(split.parts());
        contents.extend(parts.map(|(part, nodes)| Content::list(&split_file(index, part), nodes)));
    }
    if let Some(ids) = &dataset.ids {
        contents
            .extend([Content::list(ID_OFFSETS, &ids.offsets), Content::list(ID_BYTES, &ids.bytes)]);
    }
    contents
}

/// By file name.
pub type Checksums = BTreeMap<String, String>;

pub fn checksums(dataset: &Dataset) -> Checksums {
    contents(dataset).iter().map(|content| (content.name.clone(), content.checksum())).collect()
}

pub fn fingerprint(dataset: &Dataset, checksums: &Checksums) -> String {
    let content = (checksums, dataset.features.width, &dataset.class_names, &dataset.feature_names);
    digest(serde_json::json!(content).to_string().as_bytes())
}

/// The first half of the SHA-256, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    hexadecimal(&Sha256::digest(bytes)[..16])
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
