//! A data set as a list of named arrays, and their digests.

use std::collections::BTreeMap;

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::element::Element;
use super::{Dataset, FeatureValues, Features, Graph, Labels, Listing, Split, padded};

pub const OFFSETS: &str = "offsets.npy";
pub const NEIGHBORS: &str = "neighbors.npy";
pub const WEIGHTS: &str = "weights.npy";
pub const FEATURES: &str = "features.npy";
pub const FEATURE_OFFSETS: &str = "feature_offsets.npy";
pub const FEATURE_COLUMNS: &str = "feature_columns.npy";
pub const FEATURE_VALUES: &str = "feature_values.npy";
pub const LABELS: &str = "labels.npy";
pub const ID_OFFSETS: &str = "id_offsets.npy";
pub const ID_BYTES: &str = "id_bytes.npy";
pub const LISTED_COUNTS: &str = "listed_counts.npy";
pub const LISTED_KINDS: &str = "listed_kinds.npy";
pub const LISTED_WEIGHTS: &str = "listed_weights.npy";

/// What the files of the graph with the held-out links begin with.
pub const WHOLE: &str = "links_whole_";

/// What those of one part of the links begin with.
pub fn links_prefix(part: &str) -> String {
    format!("links_{part}_")
}

/// The offsets and the bytes of a column of text.
pub fn text_files(column: usize) -> [String; 2] {
    ["offsets", "bytes"].map(|part| format!("text_{part}_{column}.npy"))
}

/// Whether an array only tells more of the source than the graph and its features do.
pub fn is_about_source(name: &str) -> bool {
    name.starts_with("listed_") || name.starts_with("text_")
}

/// The bytes that each CRC of a checksum covers.
const CHUNK_BYTES: usize = 1 << 20;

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
    pub fn list<T: Element>(name: &str, values: &'a [T]) -> Self {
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
        let crcs: Vec<u32> = self.bytes.par_chunks(CHUNK_BYTES).map(crc).collect();
        digest(bytemuck::cast_slice(&crcs))
    }
}

/// What [`Content::checksum`] gives, for bytes that come in pieces and are never all in memory.
#[derive(Default)]
pub struct RunningChecksum {
    crcs: Vec<u32>,
    chunk: flate2::Crc,
    chunk_bytes: usize,
}

impl RunningChecksum {
    pub fn add<T: Element>(&mut self, values: &[T]) {
        let mut bytes: &[u8] = bytemuck::cast_slice(values);
        while !bytes.is_empty() {
            let taken = bytes.len().min(CHUNK_BYTES - self.chunk_bytes);
            self.chunk.update(&bytes[..taken]);
            self.chunk_bytes += taken;
            bytes = &bytes[taken..];
            if self.chunk_bytes == CHUNK_BYTES {
                self.end_chunk();
            }
        }
    }

    pub fn add_zeros(&mut self, bytes: usize) {
        static ZEROS: [u8; 1 << 14] = [0; 1 << 14];
        for start in (0..bytes).step_by(ZEROS.len()) {
            self.add(&ZEROS[..ZEROS.len().min(bytes - start)]);
        }
    }

    fn end_chunk(&mut self) {
        self.crcs.push(self.chunk.sum());
        self.chunk.reset();
        self.chunk_bytes = 0;
    }

    pub fn finish(mut self) -> String {
        if self.chunk_bytes > 0 {
            self.end_chunk();
        }
        digest(bytemuck::cast_slice(&self.crcs))
    }
}

pub fn contents(dataset: &Dataset) -> Vec<Content<'_>> {
    let mut contents = contents_without_features(dataset);
    contents.extend(feature_contents(&dataset.features, dataset.graph.nodes()));
    contents
}

pub fn feature_contents(features: &Features, nodes: usize) -> Vec<Content<'_>> {
    let rows = |content| vec![Content { shape: vec![nodes, padded(features.width)], ..content }];
    match &features.values {
        FeatureValues::F32(values) => rows(Content::list(FEATURES, values)),
        FeatureValues::Bf16(values) => rows(Content::list(FEATURES, values)),
        FeatureValues::Sparse(sparse) => vec![
            Content::list(FEATURE_OFFSETS, &sparse.offsets),
            Content::list(FEATURE_COLUMNS, &sparse.columns),
            Content::list(FEATURE_VALUES, &sparse.values),
        ],
    }
}

fn graph_contents<'a>(
    prefix: &str,
    graph: &'a Graph,
    listing: Option<&'a Listing>,
) -> Vec<Content<'a>> {
    let mut contents =
        vec![Content::list(OFFSETS, &graph.offsets), Content::list(NEIGHBORS, &graph.neighbors)];
    contents.extend(graph.weights.as_ref().map(|weights| Content::list(WEIGHTS, weights)));
    if let Some(Listing { counts, kinds, weights, .. }) = listing {
        contents.extend(counts.as_ref().map(|counts| Content::list(LISTED_COUNTS, counts)));
        contents.extend(kinds.as_ref().map(|kinds| Content::list(LISTED_KINDS, kinds)));
        contents.extend(weights.as_ref().map(|weights| Content::list(LISTED_WEIGHTS, weights)));
    }
    contents.iter_mut().for_each(|content| content.name.insert_str(0, prefix));
    contents
}

pub fn contents_without_features(dataset: &Dataset) -> Vec<Content<'_>> {
    let by_class = |content| Content {
        shape: vec![dataset.graph.nodes(), dataset.class_names.len()],
        ..content
    };
    let mut contents = graph_contents("", &dataset.graph, Some(&dataset.listing));
    contents.push(match &dataset.labels {
        Labels::Single(labels) => Content::list(LABELS, labels),
        Labels::Multi(labels) => by_class(Content::list(LABELS, labels)),
        Labels::Quantities(targets) => by_class(Content::list(LABELS, targets)),
    });
    if let Some(links) = &dataset.links {
        for (name, part) in Split::PARTS.iter().zip(&links.parts) {
            contents.extend(graph_contents(&links_prefix(name), part, None));
        }
        let whole = links.whole.iter();
        contents
            .extend(whole.flat_map(|(graph, listing)| graph_contents(WHOLE, graph, Some(listing))));
    }
    for (column, texts) in dataset.texts.iter().enumerate() {
        let [offsets, bytes] = text_files(column);
        contents
            .extend([Content::list(&offsets, &texts.offsets), Content::list(&bytes, &texts.bytes)]);
    }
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
    let checksums =
        BTreeMap::from_iter(checksums.iter().filter(|(name, _)| !is_about_source(name)));
    let content = (checksums, dataset.features.width, &dataset.class_names, &dataset.feature_names);
    let mut text = serde_json::json!(content).to_string();
    let offsets = [dataset.feature_offsets(), &dataset.target_offsets];
    if offsets.iter().any(|offsets| !offsets.is_empty()) {
        text += &serde_json::json!(offsets).to_string();
    }
    digest(text.as_bytes())
}

/// The first half of the SHA-256, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    hexadecimal(&Sha256::digest(bytes)[..16])
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
