//! The store: a folder with a versioned manifest and `.npy` arrays that are mapped as they lie.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checked::{Check, FileStates};
use super::contents::{
    self, Checksums, FEATURE_COLUMNS, FEATURE_OFFSETS, FEATURE_VALUES, FEATURES, ID_BYTES,
    ID_OFFSETS, LABELS, LISTED_COUNTS, LISTED_KINDS, LISTED_WEIGHTS, NEIGHBORS, OFFSETS, WEIGHTS,
    WHOLE, links_prefix, split_file, text_files,
};
use super::element::{Element, is_our_npy, write_npy};
use super::npy::Npy;
use super::schema::{self, Schema, migrate_recipe};
use super::staging::{Overwrite, Staging};
use super::validate::validate;
use super::workspace::{Resources, Workspace};
use super::{
    Array, Dataset, FeaturePrecision, FeatureValues, Features, Graph, Labels, LinkEnds, Links,
    Listing, Metric, NodeKind, Provenance, SparseFeatures, Split, Texts,
};
use crate::files::resolved;

const MANIFEST: &str = "manifest.json";
const FORMAT: &str = "vrgnn-store";
/// docs/models.md says what each version added.
pub const VERSION: u64 = 3;
const CHECKSUM: &str = "checksum";

/// Larger dense features are not checksummed on opening: no index comes from them, and a run may need few.
const CHECKED_FEATURE_BYTES: usize = 2 << 30;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: String,
    version: u64,
    fingerprint: String,
    features: usize,
    feature_precision: FeaturePrecision,
    feature_names: Option<Vec<String>>,
    multi_label: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    regression: bool,
    class_names: Vec<String>,
    #[serde(default)]
    target_offsets: Vec<f64>,
    #[serde(default)]
    node_kinds: Vec<NodeKind>,
    #[serde(default)]
    edge_kinds: Vec<String>,
    splits: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    links: Option<LinkEnds>,
    metric: Option<Metric>,
    checksums: Checksums,
    provenance: Provenance,
}

/// Whether this is a store, or what is left of one.
pub fn is_store(path: &Path) -> bool {
    let has = |name: &str| is_our_npy(&path.join(name));
    StoreFiles::new(path).manifest().is_ok_and(|manifest| manifest["format"] == FORMAT)
        || (has(OFFSETS) && has(NEIGHBORS) && (has(FEATURES) || has(FEATURE_VALUES)))
}

/// It covers the keys and values and not the bytes, so line ends and spaces do not count.
fn manifest_checksum(manifest: &Value) -> Value {
    contents::digest(manifest.to_string().as_bytes()).into()
}

fn checked(mut manifest: Value) -> Result<Manifest> {
    let recorded = manifest.as_object_mut().and_then(|keys| keys.shift_remove(CHECKSUM));
    let has_none = manifest["version"].as_u64().is_some_and(|version| (1..3).contains(&version));
    ensure!(
        recorded.map_or(has_none, |recorded| recorded == manifest_checksum(&manifest)),
        "{MANIFEST} has changed since it was written: its checksum is wrong"
    );
    if let Some(recipe) = manifest.pointer_mut("/provenance/recipe").filter(|_| has_none) {
        migrate_recipe(recipe);
    }
    let mut manifest: Manifest = serde_json::from_value(manifest).context(MANIFEST)?;
    let provenance = &mut manifest.provenance;
    provenance.has_lost_directions |= has_none && provenance.dropped.mirrored_edges > 0;
    Ok(manifest)
}

/// The user's files that a store was imported from, as far as it knows them.
pub fn source_files(path: &Path) -> Vec<std::path::PathBuf> {
    let schema = Schema::read(&path.join(schema::FILE_NAME));
    schema.map(|mut schema| schema.files().map(|file| file.clone()).collect()).unwrap_or_default()
}

/// Something in a store's folder that is no part of a store, such as a run.
fn foreign_entry(path: &Path) -> Option<std::path::PathBuf> {
    let is_ours = |name: &str| {
        let split = name.strip_suffix(".npy").and_then(|stem| stem.split_once('_'));
        [MANIFEST, OFFSETS, NEIGHBORS, FEATURES, LABELS, ID_OFFSETS, ID_BYTES, ".DS_Store"]
            .contains(&name)
            || [FEATURE_OFFSETS, FEATURE_COLUMNS, FEATURE_VALUES, WEIGHTS, schema::FILE_NAME]
                .contains(&name)
            || ((contents::is_about_source(name) || name.starts_with("links_"))
                && is_our_npy(&path.join(name)))
            || split.is_some_and(|(part, number)| {
                Split::PARTS.contains(&part) && number.parse::<usize>().is_ok()
            })
    };
    let mut entries = path.read_dir().ok()?.flatten();
    entries.find(|entry| !entry.file_name().to_str().is_some_and(is_ours)).map(|entry| entry.path())
}

/// Writes a data set as the store at `path`, in place of any other there.
pub fn save(dataset: Dataset, path: &Path) -> Result<Dataset> {
    create(path, true, dataset.feature_precision(), Resources::default(), |_| Ok(dataset))
}

/// Makes a store at `path` of what `build` returns. On any failure, what was there stays.
pub fn create(
    path: &Path,
    force: bool,
    precision: FeaturePrecision,
    resources: Resources,
    build: impl FnOnce(&Workspace) -> Result<Dataset>,
) -> Result<Dataset> {
    let target = resolved(path);
    if let Some(other) = foreign_entry(&target).filter(|_| force && is_store(&target)) {
        bail!(
            "replacing the store would lose {}; move that out of it, or choose another --out",
            other.display()
        );
    }
    let staging = Staging::new(path, Overwrite { force, kind: "store", is_of_kind: is_store })?;
    let mut dataset = build(&Workspace::in_folder(staging.path(), resources, precision))?;
    resources.observer.progress("writing the store", 0, None);
    write(&mut dataset, staging.path())?;
    staging
        .commit(|other| open(other).is_ok_and(|other| other.fingerprint == dataset.fingerprint))?;
    Ok(dataset)
}

fn write(dataset: &mut Dataset, folder: &Path) -> Result<()> {
    for content in contents::contents(dataset) {
        let path = folder.join(&content.name);
        // The large arrays have been built in place.
        if !path.exists() {
            write_npy(&path, content.dtype, &content.shape, |file| file.write_all(content.bytes))?;
        }
    }
    let checksums = contents::checksums(dataset);
    dataset.fingerprint = contents::fingerprint(dataset, &checksums);
    let manifest = Manifest {
        format: FORMAT.into(),
        version: VERSION,
        fingerprint: dataset.fingerprint.clone(),
        features: dataset.features.width,
        feature_precision: dataset.feature_precision(),
        feature_names: dataset.feature_names.clone(),
        multi_label: dataset.labels.is_multi(),
        regression: dataset.labels.are_quantities(),
        class_names: dataset.class_names.clone(),
        target_offsets: dataset.target_offsets.clone(),
        node_kinds: dataset.node_kinds.clone(),
        edge_kinds: dataset.listing.kind_names.clone(),
        splits: dataset.splits.len(),
        links: dataset.links.as_ref().map(|links| links.ends.clone()),
        metric: dataset.metric,
        checksums,
        provenance: dataset.provenance.clone(),
    };
    let mut manifest = serde_json::to_value(manifest)?;
    manifest[CHECKSUM] = manifest_checksum(&manifest);
    let write = |name: &str, text: String| {
        let path = folder.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    };
    let schema = dataset.provenance.recipe.as_ref().map(|recipe| &recipe.schema);
    if let Some(schema) =
        schema.filter(|schema| schema.edges.iter().any(|table| table.file.is_some()))
    {
        write(schema::FILE_NAME, schema.to_toml()?)?;
    }
    write(MANIFEST, serde_json::to_string_pretty(&manifest)? + "\n")
}

pub fn open(path: &Path) -> Result<Dataset> {
    open_with(path, Check::Always)
}

pub fn open_with(path: &Path, check: Check) -> Result<Dataset> {
    let damaged =
        || format!("the store {} is damaged, so import or generate it again", path.display());
    let mut files = StoreFiles::new(path);
    let manifest = files.manifest().with_context(damaged)?;
    if let Some(version) = manifest["version"].as_u64().filter(|&version| version > VERSION) {
        bail!(
            "the store {} has version {version}, newer than the {VERSION} that this vrgnn reads; \
             upgrade vrgnn, or import the data again",
            path.display()
        );
    }
    let loaded = checked(manifest).and_then(|manifest| load(files, manifest, check));
    loaded.map_err(|error| {
        if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::OutOfMemory) {
            error.context(format!("cannot map the store {}; raise `ulimit -v`", path.display()))
        } else {
            error.context(damaged())
        }
    })
}

fn load(mut files: StoreFiles, manifest: Manifest, check: Check) -> Result<Dataset> {
    ensure!(manifest.format == FORMAT, "{MANIFEST} names an unknown format");
    let has = |name: &str| manifest.checksums.contains_key(name);
    let values = match manifest.feature_precision {
        _ if has(FEATURE_VALUES) => FeatureValues::Sparse(SparseFeatures {
            offsets: files.map(FEATURE_OFFSETS)?,
            columns: files.map(FEATURE_COLUMNS)?,
            values: files.map(FEATURE_VALUES)?,
        }),
        FeaturePrecision::F32 => FeatureValues::F32(files.map(FEATURES)?),
        FeaturePrecision::Bf16 => FeatureValues::Bf16(files.map(FEATURES)?),
    };
    let text_columns =
        manifest.provenance.recipe.as_ref().map_or(0, |recipe| recipe.encoding.texts.len());
    let mut graph_under =
        |prefix: &str| files.graph(prefix, &manifest.checksums, &manifest.edge_kinds);
    let (graph, listing) = graph_under("")?;
    let links = manifest.links.map(|ends| {
        let [train, val, test] = Split::PARTS.map(|part| graph_under(&links_prefix(part)));
        let whole = has(&format!("{WHOLE}{OFFSETS}")).then(|| graph_under(WHOLE));
        anyhow::Ok(Links { ends, parts: [train?.0, val?.0, test?.0], whole: whole.transpose()? })
    });
    let dataset = Dataset {
        graph,
        listing,
        links: links.transpose()?,
        node_kinds: manifest.node_kinds,
        texts: (0..text_columns)
            .map(|column| files.texts(text_files(column)))
            .collect::<Result<_>>()?,
        features: Features { values, width: manifest.features },
        labels: if manifest.regression {
            Labels::Quantities(files.map(LABELS)?)
        } else if manifest.multi_label {
            Labels::Multi(files.map(LABELS)?)
        } else {
            Labels::Single(files.map(LABELS)?)
        },
        class_names: manifest.class_names,
        target_offsets: manifest.target_offsets,
        splits: (0..manifest.splits).map(|index| files.split(index)).collect::<Result<_>>()?,
        ids: has(ID_BYTES).then(|| files.texts([ID_OFFSETS, ID_BYTES])).transpose()?,
        feature_names: manifest.feature_names,
        metric: manifest.metric,
        fingerprint: manifest.fingerprint,
        provenance: manifest.provenance,
    };
    ensure!(
        manifest.feature_precision == dataset.feature_precision()
            && dataset
                .provenance
                .recipe
                .as_ref()
                .is_none_or(|recipe| recipe.is_sound(dataset.features.width)),
        "{MANIFEST} has changed since it was written"
    );
    files.states.check(files.folder, check, || verify(&dataset, &manifest.checksums))?;
    Ok(dataset)
}

/// The full check, which reads every array.
fn verify(dataset: &Dataset, checksums: &Checksums) -> Result<()> {
    validate(dataset)?;
    let contents = contents::contents(dataset);
    for content in contents
        .iter()
        .filter(|content| content.name != FEATURES || content.bytes.len() <= CHECKED_FEATURE_BYTES)
    {
        let name = &content.name;
        ensure!(
            checksums.get(name) == Some(&content.checksum()),
            "{name} has changed since it was written"
        );
    }
    ensure!(
        contents.len() == checksums.len()
            && contents::fingerprint(dataset, checksums) == dataset.fingerprint,
        "{MANIFEST} has changed since it was written"
    );
    Ok(())
}

/// Opens the files of a store, and notes the state of each.
struct StoreFiles<'a> {
    folder: &'a Path,
    states: FileStates,
}

impl<'a> StoreFiles<'a> {
    fn new(folder: &'a Path) -> Self {
        StoreFiles { folder, states: FileStates::new() }
    }

    fn open(&mut self, name: &str) -> std::io::Result<File> {
        let file = File::open(self.folder.join(name))?;
        self.states.add(file.metadata()?);
        Ok(file)
    }

    fn manifest(&mut self) -> Result<Value> {
        let mut bytes = Vec::new();
        self.open(MANIFEST).and_then(|mut file| file.read_to_end(&mut bytes)).context(MANIFEST)?;
        serde_json::from_slice(&bytes).context(MANIFEST)
    }

    /// From the files whose names begin so.
    fn graph(
        &mut self,
        prefix: &str,
        checksums: &Checksums,
        kind_names: &[String],
    ) -> Result<(Graph, Listing)> {
        let file = |name: &str| format!("{prefix}{name}");
        let listed = |name: &str| Some(file(name)).filter(|file| checksums.contains_key(file));
        let graph = Graph {
            offsets: self.map(&file(OFFSETS))?,
            neighbors: self.map(&file(NEIGHBORS))?,
            weights: listed(WEIGHTS).map(|file| self.map(&file)).transpose()?,
        };
        let listing = Listing {
            kind_names: kind_names.to_vec(),
            counts: listed(LISTED_COUNTS).map(|file| self.map(&file)).transpose()?,
            kinds: listed(LISTED_KINDS).map(|file| self.map(&file)).transpose()?,
            weights: listed(LISTED_WEIGHTS).map(|file| self.map(&file)).transpose()?,
        };
        Ok((graph, listing))
    }

    fn split(&mut self, index: usize) -> Result<Split> {
        let [train, val, test] = Split::PARTS.map(|part| self.map(&split_file(index, part)));
        Ok(Split { train: train?, val: val?, test: test? })
    }

    fn texts(&mut self, [offsets, bytes]: [impl AsRef<str>; 2]) -> Result<Texts> {
        Ok(Texts { offsets: self.map(offsets.as_ref())?, bytes: self.map(bytes.as_ref())? })
    }

    fn map<T: Element>(&mut self, name: &str) -> Result<Array<T>> {
        let cannot_read = || format!("cannot read {name}");
        let file = self.open(name).with_context(cannot_read)?;
        // SAFETY: vrgnn never writes to a finished store. It replaces the whole folder, which leaves
        // these pages as they are; the docs tell users not to edit a store that is in use.
        let map = unsafe { Mmap::map(&file) }.with_context(cannot_read)?;
        let array = Npy::new(name.into(), &map[..], map.len() as u64)?;
        ensure!(
            array.dtype.to_string() == T::DTYPE && !array.fortran_order,
            "{name} does not hold {} in C order",
            T::DTYPE
        );
        let start = map.len() - array.count() * size_of::<T>();
        drop(array);
        Array::mapped(map, start).with_context(|| format!("the data of {name} is not aligned"))
    }
}
