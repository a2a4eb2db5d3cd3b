//! Opens the user's tables. Each is read more than once, so a pipe is first copied to a file.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::{NamedTempFile, TempPath};
use vrgnn_store::schema::Spelling;

use crate::table::{Reading, Table};

#[derive(Default)]
pub struct Opener {
    copies: HashMap<PathBuf, TempPath>,
}

impl Opener {
    /// The copy of a pipe goes into `folder`, and lasts as long as the opener.
    pub fn prepare(&mut self, path: &Path, folder: &Path) -> Result<()> {
        if path.is_file() || path.is_dir() || self.copies.contains_key(path) {
            return Ok(());
        }
        let copy = || {
            let mut pipe = File::open(path)?;
            let mut copy = NamedTempFile::new_in(folder)?;
            std::io::copy(&mut pipe, &mut copy).map(|_| copy.into_temp_path())
        };
        let copy = copy().with_context(|| format!("cannot read {}", path.display()))?;
        self.copies.insert(path.to_owned(), copy);
        Ok(())
    }

    /// Where the bytes are.
    pub fn place<'a>(&'a self, path: &'a Path) -> &'a Path {
        self.copies.get(path).map_or(path, |copy| copy)
    }

    pub fn table(&self, path: &Path, reading: Reading) -> Result<Table> {
        Table::open_as(self.place(path), path.display().to_string(), reading)
    }

    /// `flags` is as [`Reading::flags`].
    pub fn spelt(&self, path: &Path, spelling: Spelling, flags: &'static str) -> Result<Table> {
        self.table(path, Reading::spelt(spelling, flags))
    }

    pub fn top_cells(&self, path: &Path, reading: Reading) -> Result<Vec<Vec<u8>>> {
        Table::top_cells(self.place(path), path.display().to_string(), reading)
    }
}
