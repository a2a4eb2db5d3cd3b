//! Where a data set comes from, as a run records it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::schema::one_or_many;
use super::wording::listed;
use super::{Expectation, ImportOptions};

/// All that it takes to open the same data again, from any working folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    #[serde(rename = "origin")]
    pub location: Location,
    pub options: ImportOptions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Location {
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
    /// The user's own tables.
    pub fn tables(edges: &[PathBuf], nodes: &[PathBuf], options: &ImportOptions) -> Result<Self> {
        let [edges, nodes] = [edges, nodes]
            .map(|paths| paths.iter().map(|path| absolute(path)).collect::<Result<_>>());
        Source::new(Location::Tables { edges: edges?, nodes: nodes? }, options)
    }

    pub fn memory() -> Self {
        Source { location: Location::Memory, options: ImportOptions::default() }
    }

    pub fn new(location: Location, options: &ImportOptions) -> Result<Self> {
        let mut options = options.clone();
        for file in options.files() {
            *file = absolute(file)?;
        }
        Ok(Source { location, options })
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
        let named = match &self.location {
            Location::Demo | Location::Name(_) | Location::Memory => Vec::new(),
            Location::Path(path) => vec![path],
            Location::Tables { edges, nodes } => nodes.iter().chain(edges).collect(),
        };
        let mut options = self.options.clone();
        named.into_iter().cloned().chain(options.files().map(|file| file.clone())).collect()
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.location {
            Location::Demo => formatter.write_str("demo"),
            Location::Memory => formatter.write_str("the data in memory"),
            Location::Name(name) => formatter.write_str(name),
            Location::Path(path) => path.display().fmt(formatter),
            Location::Tables { edges, .. } => {
                listed(edges.iter().map(|path| path.display())).fmt(formatter)
            }
        }
    }
}

/// Links are kept, since a reader may go by the name that the user gave.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    path.metadata()
        .and_then(|_| std::path::absolute(path))
        .with_context(|| format!("cannot read {}", path.display()))
}
