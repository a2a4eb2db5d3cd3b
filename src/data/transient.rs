//! Data sets that have no store, and last only as long as the program holds them.

use std::path::Path;

use anyhow::{Context, Result};

use super::import::Importer;
use super::npz::Arrays;
use super::workspace::Workspace;
use super::{Dataset, ImportOptions, Resources, StreamedArray, contents, layout};

pub fn from_arrays(
    arrays: &[StreamedArray],
    options: &ImportOptions,
    resources: Resources,
) -> Result<Dataset> {
    build(options, resources, |importer| importer.import_arrays(&mut Arrays::in_memory(arrays)))
}

pub fn from_tables(
    edges: &Path,
    nodes: Option<&Path>,
    options: &ImportOptions,
    resources: Resources,
) -> Result<Dataset> {
    build(options, resources, |importer| importer.import_tables(edges, nodes))
}

/// With the features that the options' model expects, or `None` if it has those already.
pub fn recoded(
    dataset: &Dataset,
    options: &ImportOptions,
    resources: Resources,
) -> Result<Option<Dataset>> {
    let options =
        &ImportOptions { feature_precision: Some(dataset.feature_precision()), ..options.clone() };
    let unmet = options.expectation().filter(|expectation| !expectation.is_met_by(dataset));
    unmet
        .map(|_| build(options, resources, |importer| importer.recode(dataset.clone())))
        .transpose()
}

/// Large arrays are mapped files, as in a store, so the system can take their pages back once a run
/// has loaded them. The mappings outlive the folder.
fn build(
    options: &ImportOptions,
    resources: Resources,
    read: impl FnOnce(Importer) -> Result<Dataset>,
) -> Result<Dataset> {
    let folder = tempfile::tempdir()
        .context("cannot make a temporary folder; set TMPDIR to one with room")?;
    let workspace = &Workspace::in_folder(folder.path(), resources, options.precision());
    let mut dataset = layout::arrange(read(Importer::new(options, workspace))?, workspace)?;
    dataset.fingerprint = contents::fingerprint(&dataset, &contents::checksums(&dataset));
    Ok(dataset)
}
