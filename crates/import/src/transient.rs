//! Data sets that have no store, and last only as long as the program holds them.

use std::path::PathBuf;

use anyhow::{Context, Result};
use vrgnn_store::workspace::Workspace;
use vrgnn_store::{Dataset, Expectation, ImportOptions, Resources, Rules, contents, layout};

use crate::StreamedArray;
use crate::convert::{Importer, identities};
use crate::npz::Arrays;
use crate::open::with_any_links;

pub fn from_arrays(
    arrays: &[StreamedArray],
    options: &ImportOptions,
    resources: Resources,
) -> Result<Dataset> {
    build(options, resources, |importer| importer.import_arrays(&mut Arrays::in_memory(arrays)))
}

pub fn from_tables(
    edges: &[PathBuf],
    nodes: &[PathBuf],
    options: &ImportOptions,
    resources: Resources,
) -> Result<Dataset> {
    build(options, resources, |importer| importer.import_tables(edges, nodes))
}

/// The same data set with the features that a model expects.
pub fn recoded(
    dataset: &Dataset,
    expectation: Expectation,
    resources: Resources,
) -> Result<Dataset> {
    let feature_precision = Some(dataset.feature_precision());
    let rules = Rules { feature_precision, ..Rules::default() };
    let options =
        ImportOptions { rules, expectation: Some(expectation.into()), ..ImportOptions::default() };
    build(&options, resources, |importer| {
        let dataset = with_any_links(&options, dataset.clone(), importer.workspace)?;
        importer.recode(dataset)
    })
}

/// The same data set of links with one more feature for each node, as `--identity-features` adds.
pub fn with_identities(dataset: &Dataset, resources: Resources) -> Result<Dataset> {
    let mut recipe = dataset.recipe();
    recipe.encoding.identities = Some(identities(dataset));
    let expectation = Expectation {
        recipe,
        node_ids: None,
        class_names: Vec::new(),
        multi_label: false,
        weighted: dataset.graph.weights.is_some(),
        needs_labels: true,
        is_plain: false,
    };
    recoded(dataset, expectation, resources)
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
