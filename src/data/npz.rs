//! Named arrays: the members of an `.npz` archive, or the `.npy` files of a folder.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use super::limits;
use super::npy::Npy;
use super::wording::{listed, quoted};

pub struct Arrays {
    pub path: PathBuf,
    archive: Option<ZipArchive<BufReader<File>>>,
    /// Each array's name, and whether it has been read.
    names: Vec<(String, bool)>,
}

impl Arrays {
    pub fn open(path: &Path) -> Result<Self> {
        let (archive, files) = if path.is_dir() {
            (None, file_names(path)?)
        } else {
            let archive = open_zip(path)?;
            let files = archive.file_names().flatten().map(String::from).collect();
            (Some(archive), files)
        };
        let names = files
            .iter()
            .filter_map(|file| Some((file.strip_suffix(".npy")?.to_owned(), false)))
            .collect();
        Ok(Arrays { path: path.to_owned(), archive, names })
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|(own, _)| own == name)
    }

    pub fn get(&mut self, name: &str) -> Result<Npy<'_>> {
        let path = self.path.display();
        ensure!(self.has(name), "{path} lacks the array `{name}`; it has {}", self.list(|_| true));
        self.names.iter_mut().for_each(|(own, read)| *read |= own == name);
        let file = format!("{name}.npy");
        let Some(archive) = &mut self.archive else { return Npy::open(&self.path.join(file)) };
        let place = format!("`{name}` in {path}");
        let member = archive.by_name(&file).with_context(|| format!("cannot read {place}"))?;
        let length = member.size();
        Npy::new(place, member, length)
    }

    pub fn optional(&mut self, name: &str) -> Result<Option<Npy<'_>>> {
        self.has(name).then(|| self.get(name)).transpose()
    }

    /// The arrays that have not been read, for a message.
    pub fn unread(&self) -> Option<String> {
        self.names.iter().any(|(_, read)| !read).then(|| self.list(|read| !read))
    }

    fn list(&self, wanted: impl Fn(bool) -> bool) -> String {
        let list = listed(
            self.names.iter().filter(|(_, read)| wanted(*read)).map(|(name, _)| quoted(name)),
        );
        if list.is_empty() { "no arrays".into() } else { list }
    }
}

/// An archive whose members claim no more bytes than its own could unpack to.
pub fn open_zip(path: &Path) -> Result<ZipArchive<BufReader<File>>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let most = u128::from(file.metadata()?.len()) * u128::from(limits::DEFLATE_RATIO);
    let damaged = || {
        format!("{} is truncated, damaged or no ZIP archive; save or copy it again", path.display())
    };
    let archive = ZipArchive::new(BufReader::new(file)).with_context(damaged)?;
    ensure!(unpacked_bytes(&archive) <= most, damaged());
    Ok(archive)
}

pub fn unpacked_bytes(archive: &ZipArchive<BufReader<File>>) -> u128 {
    (0..archive.len())
        .flat_map(|index| archive.by_index_data(index))
        .map(|member| u128::from(member.size()))
        .sum()
}

/// What a folder holds, in order, without hidden files.
pub fn file_names(folder: &Path) -> Result<Vec<String>> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut names: Vec<String> =
        entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    Ok(names)
}
