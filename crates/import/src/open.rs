//! Opens what DATA stands for: a store, files to convert, a public data set's name, or `demo`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use vrgnn_store::files::{Missing, refuse_overlap};
use vrgnn_store::options::{NO_WEIGHTS, set_flags};
use vrgnn_store::source::{Location, Source, absolute};
use vrgnn_store::workspace::Workspace;
use vrgnn_store::{
    Check, Dataset, FeaturePrecision, ImportOptions, Resources, Rules, cache, demo, layout, store,
};

use crate::convert;
use crate::download::catalog::{self, CATALOG};
use crate::download::download;
use crate::npz::file_names;

/// Opens a store, converts any other source once into the cache, fetches a public data set by its
/// name, or generates `demo`.
pub fn open(name_or_path: impl AsRef<Path>) -> Result<Dataset> {
    Source::resolve(name_or_path.as_ref(), &ImportOptions::default())?.open(Resources::default())
}

const NOT_KEPT: &str = "this run's data came from a program's memory; give the same data again: to `train` \
    in that program, or as DATA, from a store that `Dataset.save` wrote";

/// Opens a [`Source`], which by itself only says where the data is.
pub trait OpenSource: Sized {
    /// An existing path wins over a name.
    fn resolve(data: &Path, options: &ImportOptions) -> Result<Self>;

    /// Each file that a reader might take, within the folders too.
    fn files_read(&self) -> Result<Vec<PathBuf>>;

    fn open(&self, resources: Resources) -> Result<Dataset> {
        self.open_with(Check::Always, resources)
    }

    fn open_with(&self, check: Check, resources: Resources) -> Result<Dataset>;

    /// Converts the source to a store at `out`.
    fn import(&self, out: &Path, force: bool, resources: Resources) -> Result<Dataset>;
}

impl OpenSource for Source {
    fn resolve(data: &Path, options: &ImportOptions) -> Result<Self> {
        let location = if data.exists() {
            Location::Path(absolute(data)?)
        } else if data == Path::new("demo") {
            Location::Demo
        } else if let Some(public) = data.to_str().and_then(catalog::find) {
            Location::Name(public.name.into())
        } else {
            let names = CATALOG.iter().map(|public| public.name).chain(["demo"]);
            let close = names
                .clone()
                .find(|name| strsim::damerau_levenshtein(name, &data.to_string_lossy()) == 1);
            let hint = close.map(|name| format!(" (did you mean {name}?)")).unwrap_or_default();
            let names = names.collect::<Vec<_>>().join(", ");
            bail!(Missing(format!(
                "{} does not exist, and is no data set's name{hint}; the names are {names}",
                data.display()
            )))
        };
        Source::new(location, options)
    }

    fn files_read(&self) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for path in self.files() {
            let is_layout =
                self.location == Location::Path(path.clone()) && !store::is_store(&path);
            if !is_layout {
                find_files(path, 0, &mut found)?;
                continue;
            }
            let recognized = convert::recognize(&path, &self.options)?;
            let mut schema = recognized.schema()?.unwrap_or_default();
            let mut named = schema.files().map(|file| file.clone()).chain([recognized.path]);
            named.try_for_each(|path| find_files(path, 0, &mut found))?;
        }
        Ok(found)
    }

    fn open_with(&self, check: Check, resources: Resources) -> Result<Dataset> {
        // The store that training cached then serves, and a large source is not converted twice.
        if let Some(expectation) = self.options.expectation().filter(|expected| expected.is_plain)
            && let Ok(dataset) = self.clone().expecting(None).open_with(check, resources)
            && expectation.is_met_by(&dataset)
            && dataset.graph.weights.is_none()
            && dataset.provenance.recipe.is_none()
        {
            return Ok(dataset);
        }
        let mut finished = ready_made(self, check)?;
        let serves = |dataset: &mut Dataset| {
            self.options.rules.feature_layout.is_none_or(|layout| layout.is_met_by(dataset))
                && !lacks_links(&self.options, dataset)
                && self
                    .options
                    .expectation()
                    .is_none_or(|expectation| expectation.is_met_by(dataset))
        };
        if let Some(dataset) = finished.take_if(serves) {
            return Ok(dataset);
        }
        let files = self.files_read()?;
        let fill = |workspace: &Workspace| convert(self, finished, workspace);
        let dataset =
            cache::open(&format!("{self:?}"), &files, precision(self)?, check, resources, fill)?;
        dataset.provenance.notes.iter().for_each(|note| resources.observer.remark(note));
        Ok(dataset)
    }

    fn import(&self, out: &Path, force: bool, resources: Resources) -> Result<Dataset> {
        refuse_overlap(out, self.files_read()?)?;
        let dataset = store::create(out, force, precision(self)?, resources, |workspace| {
            convert(self, ready_made(self, Check::Always)?, workspace)
        })?;
        dataset.provenance.notes.iter().for_each(|note| resources.observer.remark(note));
        Ok(dataset)
    }
}

/// A schema may give it in place of the flag.
fn precision(source: &Source) -> Result<FeaturePrecision> {
    let schema = match &source.location {
        Location::Path(path) if !store::is_store(path) => {
            convert::recognize(path, &source.options)?.schema()?
        }
        _ => None,
    };
    let of_schema = schema.and_then(|schema| schema.rules.feature_precision);
    Ok(source.options.settled_rules().feature_precision.or(of_schema).unwrap_or_default())
}

/// The data set, if there are no files of another format to read.
fn ready_made(source: &Source, check: Check) -> Result<Option<Dataset>> {
    let dataset = match &source.location {
        Location::Demo => demo(),
        Location::Path(path) if store::is_store(path) => store::open_with(path, check)?,
        Location::Memory => bail!(NOT_KEPT),
        _ => return Ok(None),
    };
    let recorded = set_flags(&dataset.provenance.options);
    let schema = dataset.provenance.recipe.as_ref().map(|recipe| &recipe.schema);
    let rules = serde_json::json!(Rules::default());
    // Only the layout and a first split of the links need no original files.
    const OF_LINKS: [&str; 7] = [
        "task",
        "link-kind",
        "split-shares",
        "split-seed",
        "val-edges",
        "test-edges",
        "drop-dangling",
    ];
    let can_change = |flag: &str| {
        flag == "feature-layout"
            || (OF_LINKS.contains(&flag) && lacks_links(&source.options, &dataset))
    };
    for (flag, value) in
        set_flags(&source.options).into_iter().filter(|(flag, _)| !can_change(flag))
    {
        let is_in_schema = (rules.get(&flag).is_none() || flag == "edge-weight")
            && schema.is_some_and(|schema| schema.agrees_with(&flag, &value));
        let is_default = value == false
            || value == "f32"
            || (flag == "task" && value == "labels")
            || (value == NO_WEIGHTS && dataset.graph.weights.is_none());
        ensure!(
            is_in_schema || recorded.get(&flag).map_or(is_default, |recorded| *recorded == value),
            "{source} is already converted, and not with this --{flag}; drop the flag, or \
                 import the original files with it"
        );
    }
    Ok(Some(dataset))
}

fn lacks_links(options: &ImportOptions, dataset: &Dataset) -> bool {
    dataset.links.is_none() && options.settled_rules().is_of_links()
}

/// Splits a finished data set's links, if the options ask for that.
pub(crate) fn with_any_links(
    options: &ImportOptions,
    dataset: Dataset,
    workspace: &Workspace,
) -> Result<Dataset> {
    match lacks_links(options, &dataset) {
        true => convert::Importer::new(options, workspace).relink(dataset),
        false => Ok(dataset),
    }
}

fn convert(source: &Source, ready_made: Option<Dataset>, workspace: &Workspace) -> Result<Dataset> {
    let ready_made = ready_made.map(|dataset| with_any_links(&source.options, dataset, workspace));
    let ready_made = ready_made.transpose().with_context(|| source.to_string())?;
    let mut dataset = match (ready_made, source.options.expectation()) {
        (None, _) => read(source, workspace)?,
        (Some(dataset), Some(expectation)) if !expectation.is_met_by(&dataset) => {
            let workspace = &workspace.with_precision(dataset.feature_precision());
            convert::Importer::new(&source.options, workspace)
                .recode(dataset)
                .with_context(|| source.to_string())?
        }
        (Some(dataset), _) => dataset,
    };
    let recorded = &mut dataset.provenance.options.rules.feature_layout;
    *recorded = source.options.rules.feature_layout.or(*recorded);
    layout::arrange(dataset, workspace).with_context(|| source.to_string())
}

fn read(source: &Source, workspace: &Workspace) -> Result<Dataset> {
    let importer = convert::Importer::new(&source.options, workspace);
    match &source.location {
        Location::Demo => Ok(demo()),
        Location::Memory => bail!(NOT_KEPT),
        Location::Name(name) => {
            let public = catalog::find(name)
                .with_context(|| format!("this vrgnn knows no data set {name}; upgrade it"))?;
            importer.import(&download(public, workspace.observer)?)
        }
        Location::Path(path) => importer.import(path),
        Location::Tables { edges, nodes } => importer.import_tables(edges, nodes),
    }
}

/// Only OGB and Parquet in parts have folders within their own, so a run or a store that is kept beside the data is no part
/// of it.
fn find_files(path: PathBuf, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
    let is_data_folder =
        match depth {
            1 => {
                path.ends_with("raw")
                    || path.ends_with("split")
                    || path.extension().is_some_and(|ending| ending == "parquet")
            }
            2 => true,
            _ => false,
        } || path.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'='));
    if !path.is_dir() {
        found.extend(path.exists().then_some(path));
    } else if depth == 0 || is_data_folder {
        for name in file_names(&path)? {
            find_files(path.join(name), depth + 1, found)?;
        }
    }
    Ok(())
}
