//! Data sets.

use std::path::{Path, PathBuf};

use super::settings::on_threads;
use super::{Arrays, Error, Options};
use crate::data::{self, OpenSource, Resources, Source, store, transient};
use crate::job::{Data, Prepared};

/// A graph with its features, labels and splits. A clone shares its arrays.
#[derive(Clone)]
pub struct Dataset {
    pub(super) data: data::Dataset,
    pub(super) source: Source,
}

/// A name or a path, with the options to read it by. One that stands alone has the default options.
pub struct Location {
    name_or_path: PathBuf,
    options: Options,
}

impl<P: AsRef<Path>> From<P> for Location {
    fn from(name_or_path: P) -> Self {
        Options::default().at(name_or_path)
    }
}

impl Options {
    /// For [`Dataset::open`].
    pub fn at(&self, name_or_path: impl AsRef<Path>) -> Location {
        Location { name_or_path: name_or_path.as_ref().to_owned(), options: self.clone() }
    }
}

impl Dataset {
    /// Opens whatever the commands take as DATA: a store, a source to convert, a public data set's
    /// name, or `demo`.
    pub fn open(location: impl Into<Location>) -> Result<Self, Error> {
        let Location { name_or_path, options } = location.into();
        on_threads(options.threads, || {
            let source = Source::resolve(&name_or_path, &options.import)?;
            Ok(Dataset { data: source.open(options.resources())?, source })
        })
    }

    /// Copies the arrays once, through the checks that files get.
    pub fn from_arrays(arrays: &Arrays, options: &Options) -> Result<Self, Error> {
        Self::build(options, || {
            transient::from_arrays(&arrays.0, &options.import, options.resources())
        })
    }

    /// Reads tables as `vrgnn import --edges --nodes` does, and needs the files no longer. A file's
    /// name is that of its kind.
    pub fn from_tables(
        edges: &[PathBuf],
        nodes: &[PathBuf],
        options: &Options,
    ) -> Result<Self, Error> {
        Self::build(options, || {
            transient::from_tables(edges, nodes, &options.import, options.resources())
        })
    }

    pub(super) fn for_job(&self) -> Data {
        Prepared { dataset: self.data.clone(), source: self.source.clone() }.into()
    }

    fn build(
        options: &Options,
        read: impl FnOnce() -> anyhow::Result<data::Dataset> + Send,
    ) -> Result<Self, Error> {
        Ok(Dataset { data: on_threads(options.threads, read)?, source: Source::memory() })
    }

    /// Writes a store, which replaces another only with `force`.
    pub fn save(&self, path: impl AsRef<Path>, force: bool) -> Result<(), Error> {
        let path = path.as_ref();
        on_threads(0, || {
            crate::files::refuse_overlap(path, self.source.files_read()?)?;
            let precision = self.data.feature_precision();
            store::create(path, force, precision, Resources::default(), |_| Ok(self.data.clone()))
                .map(drop)
        })
    }

    pub fn nodes(&self) -> usize {
        self.data.graph.nodes()
    }

    /// How many nodes a model's outputs are for: all, or those of the kind that has the labels. They come first.
    pub fn predicted_nodes(&self) -> usize {
        self.data.predicted_nodes()
    }

    /// The user's own id of each of those, in the order of the outputs.
    pub fn node_ids(&self) -> impl Iterator<Item = String> {
        (0..self.predicted_nodes() as u32).map(|node| self.data.node_id(node).into_owned())
    }

    pub fn class_names(&self) -> &[String] {
        &self.data.class_names
    }

    /// What import assumed, dropped or left unused. The graver ones start with `warning`.
    pub fn remarks(&self) -> &[String] {
        &self.data.provenance.notes
    }

    /// Its sizes, in a line.
    pub fn summary(&self) -> String {
        data::describe(&self.data, 0).map(|description| description.summary()).unwrap_or_default()
    }
}
