//! The files of a table that Spark, Dask, DuckDB or Arrow wrote as a folder.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use percent_encoding::percent_decode_str;

use crate::npz::file_names;

/// Folders with these in them keep rows that were deleted, and only a log says which.
const LOGS: [(&str, &str); 3] =
    [("_delta_log", "a Delta"), (".hoodie", "a Hudi"), ("metadata", "an Iceberg")];
/// What Hive's convention puts in a folder's name for a null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct PartFile {
    pub path: PathBuf,
    /// The headings and values that its folders give all of its rows, as in `year=2024`.
    pub partition: Vec<(String, String)>,
}

/// At least one.
pub fn parts(path: &Path) -> Result<Vec<PartFile>> {
    let mut found = Vec::new();
    add(path.to_owned(), Vec::new(), &mut found)?;
    ensure!(
        !found.is_empty(),
        "{} is a folder with no Parquet file; name one table",
        path.display()
    );
    Ok(found)
}

fn add(path: PathBuf, partition: Vec<(String, String)>, found: &mut Vec<PartFile>) -> Result<()> {
    if !path.is_dir() {
        found.push(PartFile { path, partition });
        return Ok(());
    }
    if let Some((_, format)) = LOGS.iter().find(|(log, _)| path.join(log).is_dir()) {
        bail!(
            "{} is {format} table, whose files hold deleted rows too; write its live rows as one Parquet file",
            path.display()
        );
    }
    for name in file_names(&path)?.into_iter().filter(|name| !name.starts_with('_')) {
        let inner = path.join(&name);
        let mut partition = partition.clone();
        let is_part = match name.split_once('=').filter(|_| inner.is_dir()) {
            Some((heading, value)) => {
                let decoded =
                    |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
                partition.push((decoded(heading), decoded(if value == NULL { "" } else { value })));
                true
            }
            None => {
                super::open_with_magic(&inner).is_ok_and(|(magic, _)| magic.starts_with(b"PAR1"))
            }
        };
        ensure!(
            is_part,
            "{} is a folder, and {name} in it is neither a Parquet file nor a partition; name one table",
            path.display()
        );
        add(inner, partition, found)?;
    }
    Ok(())
}
