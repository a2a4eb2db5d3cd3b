//! What DATA stands for: a store, files to convert, a public data set's name, or `demo`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::Rules;
use super::download::catalog::{self, CATALOG};
use super::download::download;
use super::npz::file_names;
use super::options::{NO_WEIGHTS, set_flags};
use super::schema::one_or_many;
use super::wording::listed;
use super::workspace::Workspace;
use super::{
    Check, Dataset, Expectation, FeaturePrecision, ImportOptions, Resources, cache, demo, import,
    layout, store,
};
use crate::files::{Missing, refuse_overlap};

/// Opens a store, converts any other source once into the cache, fetches a public data set by its
/// name, or generates `demo`.
pub fn open(name_or_path: impl AsRef<Path>) -> Result<Dataset> {
    Source::resolve(name_or_path.as_ref(), &ImportOptions::default())?.open(Resources::default())
}

const NOT_KEPT: &str = "this run's data came from a program's memory; give the same data again: to `train` \
    in that program, or as DATA, from a store that `Dataset.save` wrote";

/// All that it takes to open the same data again, from any working folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    origin: Origin,
    options: ImportOptions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Origin {
    Demo,
    Name(String),
    Path(PathBuf),
    Tables {
        #[serde(with = "one_or_many")]
        edges: Vec<PathBuf>,
        #[serde(with = "one_or_many")]
        nodes: Vec<PathBuf>,
    },
    /// A program gave it, and only that program can give it again.
    Memory,
}

impl Source {
    /// An existing path wins over a name.
    pub fn resolve(data: &Path, options: &ImportOptions) -> Result<Self> {
        let origin = if data.exists() {
            Origin::Path(absolute(data)?)
        } else if data == Path::new("demo") {
            Origin::Demo
        } else if let Some(public) = data.to_str().and_then(catalog::find) {
            Origin::Name(public.name.into())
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
        Source::new(origin, options)
    }

    /// The user's own tables.
    pub fn tables(edges: &[PathBuf], nodes: &[PathBuf], options: &ImportOptions) -> Result<Self> {
        let [edges, nodes] = [edges, nodes]
            .map(|paths| paths.iter().map(|path| absolute(path)).collect::<Result<_>>());
        Source::new(Origin::Tables { edges: edges?, nodes: nodes? }, options)
    }

    pub fn memory() -> Self {
        Source { origin: Origin::Memory, options: ImportOptions::default() }
    }

    fn new(origin: Origin, options: &ImportOptions) -> Result<Self> {
        let mut options = options.clone();
        for file in options.files() {
            *file = absolute(file)?;
        }
        Ok(Source { origin, options })
    }

    /// The same source, to be read as a model's own data was.
    pub fn expecting(mut self, expectation: Option<Expectation>) -> Self {
        self.options.expectation = expectation.map(Arc::new);
        self
    }

    pub fn has_expectation(&self) -> bool {
        self.options.expectation().is_some()
    }

    /// The files and folders that the user named.
    pub fn files(&self) -> Vec<PathBuf> {
        let named = match &self.origin {
            Origin::Demo | Origin::Name(_) | Origin::Memory => Vec::new(),
            Origin::Path(path) => vec![path],
            Origin::Tables { edges, nodes } => nodes.iter().chain(edges).collect(),
        };
        let mut options = self.options.clone();
        named.into_iter().cloned().chain(options.files().map(|file| file.clone())).collect()
    }

    /// Each file that a reader might take, within the folders too.
    pub fn files_read(&self) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for path in self.files() {
            let is_layout = self.origin == Origin::Path(path.clone()) && !store::is_store(&path);
            if !is_layout {
                find_files(path, 0, &mut found)?;
                continue;
            }
            let recognized = import::recognize(&path, &self.options)?;
            let mut schema = recognized.schema()?.unwrap_or_default();
            let mut named = schema.files().map(|file| file.clone()).chain([recognized.path]);
            named.try_for_each(|path| find_files(path, 0, &mut found))?;
        }
        Ok(found)
    }

    /// A schema may give it in place of the flag.
    fn precision(&self) -> Result<FeaturePrecision> {
        let schema = match &self.origin {
            Origin::Path(path) if !store::is_store(path) => {
                import::recognize(path, &self.options)?.schema()?
            }
            _ => None,
        };
        let of_schema = schema.and_then(|schema| schema.rules.feature_precision);
        Ok(self.options.settled_rules().feature_precision.or(of_schema).unwrap_or_default())
    }

    pub fn open(&self, resources: Resources) -> Result<Dataset> {
        self.open_with(Check::Always, resources)
    }

    pub fn open_with(&self, check: Check, resources: Resources) -> Result<Dataset> {
        // The store that training cached then serves, and a large source is not converted twice.
        if let Some(expectation) = self.options.expectation().filter(|expected| expected.is_plain)
            && let Ok(dataset) = self.clone().expecting(None).open_with(check, resources)
            && expectation.is_met_by(&dataset)
            && dataset.graph.weights.is_none()
            && dataset.provenance.recipe.is_none()
        {
            return Ok(dataset);
        }
        let mut ready_made = self.ready_made(check)?;
        let serves = |dataset: &mut Dataset| {
            self.options.rules.feature_layout.is_none_or(|layout| layout.is_met_by(dataset))
                && self
                    .options
                    .expectation()
                    .is_none_or(|expectation| expectation.is_met_by(dataset))
        };
        if let Some(dataset) = ready_made.take_if(serves) {
            return Ok(dataset);
        }
        let files = self.files_read()?;
        let convert = |workspace: &Workspace| self.convert(ready_made, workspace);
        let dataset = cache::open(
            &format!("{self:?}"),
            &files,
            self.precision()?,
            check,
            resources,
            convert,
        )?;
        dataset.provenance.notes.iter().for_each(|note| resources.observer.remark(note));
        Ok(dataset)
    }

    /// Converts the source to a store at `out`.
    pub fn import(&self, out: &Path, force: bool, resources: Resources) -> Result<Dataset> {
        refuse_overlap(out, self.files_read()?)?;
        let dataset = store::create(out, force, self.precision()?, resources, |workspace| {
            self.convert(self.ready_made(Check::Always)?, workspace)
        })?;
        dataset.provenance.notes.iter().for_each(|note| resources.observer.remark(note));
        Ok(dataset)
    }

    /// The data set, if there are no files of another format to read.
    fn ready_made(&self, check: Check) -> Result<Option<Dataset>> {
        let dataset = match &self.origin {
            Origin::Demo => demo(),
            Origin::Path(path) if store::is_store(path) => store::open_with(path, check)?,
            Origin::Memory => bail!(NOT_KEPT),
            _ => return Ok(None),
        };
        let recorded = set_flags(&dataset.provenance.options);
        let schema = dataset.provenance.recipe.as_ref().map(|recipe| &recipe.schema);
        let rules = serde_json::json!(Rules::default());
        // The layout alone can be changed without the original files.
        for (flag, value) in
            set_flags(&self.options).into_iter().filter(|(flag, _)| flag != "feature-layout")
        {
            let is_in_schema = (rules.get(&flag).is_none() || flag == "edge-weight")
                && schema.is_some_and(|schema| schema.agrees_with(&flag, &value));
            let is_default = value == false
                || value == "f32"
                || (value == NO_WEIGHTS && dataset.graph.weights.is_none());
            ensure!(
                is_in_schema
                    || recorded.get(&flag).map_or(is_default, |recorded| *recorded == value),
                "{self} is already converted, and not with this --{flag}; drop the flag, or \
                 import the original files with it"
            );
        }
        Ok(Some(dataset))
    }

    fn convert(&self, ready_made: Option<Dataset>, workspace: &Workspace) -> Result<Dataset> {
        let mut dataset = match (ready_made, self.options.expectation()) {
            (None, _) => self.read(workspace)?,
            (Some(dataset), Some(expectation)) if !expectation.is_met_by(&dataset) => {
                let workspace = &workspace.with_precision(dataset.feature_precision());
                import::Importer::new(&self.options, workspace)
                    .recode(dataset)
                    .with_context(|| self.to_string())?
            }
            (Some(dataset), _) => dataset,
        };
        let recorded = &mut dataset.provenance.options.rules.feature_layout;
        *recorded = self.options.rules.feature_layout.or(*recorded);
        layout::arrange(dataset, workspace).with_context(|| self.to_string())
    }

    fn read(&self, workspace: &Workspace) -> Result<Dataset> {
        let importer = import::Importer::new(&self.options, workspace);
        match &self.origin {
            Origin::Demo => Ok(demo()),
            Origin::Memory => bail!(NOT_KEPT),
            Origin::Name(name) => {
                let public = catalog::find(name)
                    .with_context(|| format!("this vrgnn knows no data set {name}; upgrade it"))?;
                importer.import(&download(public, workspace.observer)?)
            }
            Origin::Path(path) => importer.import(path),
            Origin::Tables { edges, nodes } => importer.import_tables(edges, nodes),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.origin {
            Origin::Demo => formatter.write_str("demo"),
            Origin::Memory => formatter.write_str("the data in memory"),
            Origin::Name(name) => formatter.write_str(name),
            Origin::Path(path) => path.display().fmt(formatter),
            Origin::Tables { edges, .. } => {
                listed(edges.iter().map(|path| path.display())).fmt(formatter)
            }
        }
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

/// Links are kept, since a reader may go by the name that the user gave.
fn absolute(path: &Path) -> Result<PathBuf> {
    path.metadata()
        .and_then(|_| std::path::absolute(path))
        .with_context(|| format!("cannot read {}", path.display()))
}
