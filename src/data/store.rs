//! The store: a folder with a versioned manifest and `.npy` arrays that are mapped as they lie.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use serde::{Deserialize, Serialize};

use super::contents::{
    self, Checksums, FEATURES, ID_BYTES, ID_OFFSETS, LABELS, NEIGHBORS, OFFSETS, split_file,
};
use super::element::{Element, is_our_npy, write_npy};
use super::npy::Npy;
use super::staging::{Overwrite, Staging};
use super::validate::validate;
use super::workspace::{Resources, Workspace};
use super::{
    Array, Dataset, FeaturePrecision, FeatureValues, Features, Graph, Labels, Metric, Provenance,
    Split, Texts,
};
use crate::files::resolved;

const MANIFEST: &str = "manifest.json";
const FORMAT: &str = "vrgnn-store";
pub const VERSION: u64 = 1;

/// Larger features are not checksummed on opening: no index comes from them, and a run may need few.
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
    class_names: Vec<String>,
    splits: usize,
    metric: Option<Metric>,
    checksums: Checksums,
    provenance: Provenance,
}

/// Whether this is a store, or what is left of one.
pub fn is_store(path: &Path) -> bool {
    read_manifest(path).is_ok_and(|manifest| manifest["format"] == FORMAT)
        || [OFFSETS, NEIGHBORS, FEATURES].iter().all(|name| is_our_npy(&path.join(name)))
}

/// Something in a store's folder that is no part of a store, such as a run.
fn foreign_entry(path: &Path) -> Option<std::path::PathBuf> {
    let is_ours = |name: &str| {
        let split = name.strip_suffix(".npy").and_then(|stem| stem.split_once('_'));
        [MANIFEST, OFFSETS, NEIGHBORS, FEATURES, LABELS, ID_OFFSETS, ID_BYTES, ".DS_Store"]
            .contains(&name)
            || split.is_some_and(|(part, number)| {
                Split::PARTS.contains(&part) && number.parse::<usize>().is_ok()
            })
    };
    let mut entries = path.read_dir().ok()?.flatten();
    entries.find(|entry| !entry.file_name().to_str().is_some_and(is_ours)).map(|entry| entry.path())
}

/// Writes a data set as the store at `path`, in place of any other there.
pub fn save(dataset: Dataset, path: &Path) -> Result<Dataset> {
    create(path, true, dataset.features.precision(), Resources::default(), |_| Ok(dataset))
}

/// Makes a store at `path` of what `build` returns. On any failure, what was there stays.
pub(super) fn create(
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
        feature_precision: dataset.features.precision(),
        feature_names: dataset.feature_names.clone(),
        multi_label: dataset.labels.is_multi(),
        class_names: dataset.class_names.clone(),
        splits: dataset.splits.len(),
        metric: dataset.metric,
        checksums,
        provenance: dataset.provenance.clone(),
    };
    let path = folder.join(MANIFEST);
    fs::write(&path, serde_json::to_string_pretty(&manifest)? + "\n")
        .with_context(|| format!("cannot write {}", path.display()))
}

pub fn open(path: &Path) -> Result<Dataset> {
    let damaged =
        || format!("the store {} is damaged, so import or generate it again", path.display());
    let manifest = read_manifest(path).with_context(damaged)?;
    if let Some(version) = manifest["version"].as_u64().filter(|&version| version > VERSION) {
        bail!(
            "the store {} has version {version}, newer than the {VERSION} that this vrgnn reads; \
             upgrade vrgnn, or import the data again",
            path.display()
        );
    }
    let loaded = serde_json::from_value(manifest)
        .context(MANIFEST)
        .and_then(|manifest| load(path, manifest));
    loaded.map_err(|error| {
        if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::OutOfMemory) {
            error.context(format!("cannot map the store {}; raise `ulimit -v`", path.display()))
        } else {
            error.context(damaged())
        }
    })
}

fn read_manifest(folder: &Path) -> Result<serde_json::Value> {
    serde_json::from_slice(&fs::read(folder.join(MANIFEST)).context(MANIFEST)?).context(MANIFEST)
}

fn load(folder: &Path, manifest: Manifest) -> Result<Dataset> {
    ensure!(
        manifest.format == FORMAT && manifest.version == VERSION,
        "{MANIFEST} names an unknown format"
    );
    let split = |index| {
        let [train, val, test] = Split::PARTS.map(|part| map(folder, &split_file(index, part)));
        Ok(Split { train: train?, val: val?, test: test? })
    };
    let ids =
        || anyhow::Ok(Texts { offsets: map(folder, ID_OFFSETS)?, bytes: map(folder, ID_BYTES)? });
    let values = match manifest.feature_precision {
        FeaturePrecision::F32 => FeatureValues::F32(map(folder, FEATURES)?),
        FeaturePrecision::Bf16 => FeatureValues::Bf16(map(folder, FEATURES)?),
    };
    let dataset = Dataset {
        graph: Graph { offsets: map(folder, OFFSETS)?, neighbors: map(folder, NEIGHBORS)? },
        features: Features { values, width: manifest.features },
        labels: if manifest.multi_label {
            Labels::Multi(map(folder, LABELS)?)
        } else {
            Labels::Single(map(folder, LABELS)?)
        },
        class_names: manifest.class_names,
        splits: (0..manifest.splits).map(split).collect::<Result<_>>()?,
        ids: manifest.checksums.contains_key(ID_BYTES).then(ids).transpose()?,
        feature_names: manifest.feature_names,
        metric: manifest.metric,
        fingerprint: manifest.fingerprint,
        provenance: manifest.provenance,
    };
    validate(&dataset)?;

    let contents = contents::contents(&dataset);
    for content in contents
        .iter()
        .filter(|content| content.name != FEATURES || content.bytes.len() <= CHECKED_FEATURE_BYTES)
    {
        let name = &content.name;
        ensure!(
            manifest.checksums.get(name) == Some(&content.checksum()),
            "{name} has changed since it was written"
        );
    }
    ensure!(
        contents.len() == manifest.checksums.len()
            && contents::fingerprint(&dataset, &manifest.checksums) == dataset.fingerprint,
        "{MANIFEST} has changed since it was written"
    );
    Ok(dataset)
}

fn map<T: Element>(folder: &Path, name: &str) -> Result<Array<T>> {
    let cannot_read = || format!("cannot read {name}");
    let file = File::open(folder.join(name)).with_context(cannot_read)?;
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
