//! Named arrays: the members of an `.npz` archive, the `.npy` files of a folder, or a caller's own.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use vrgnn_store::limits;
use vrgnn_store::npy::Npy;
use vrgnn_store::wording::{listed, quoted};
use zip::ZipArchive;

/// An array of the caller's, whose items are read in C order.
pub struct StreamedArray<'a> {
    pub name: String,
    /// As NumPy spells it, such as `<f4`.
    pub dtype: String,
    pub shape: Vec<usize>,
    pub bytes: u64,
    pub items: Box<dyn Reopen + 'a>,
}

pub trait Reopen: Send + Sync {
    /// Starts from the first byte.
    fn reopen(&self) -> Box<dyn Read + '_>;
}

impl<'a> Reopen for Box<dyn Fn() -> Box<dyn Read + 'a> + Send + Sync + 'a> {
    fn reopen(&self) -> Box<dyn Read + '_> {
        self()
    }
}

impl StreamedArray<'_> {
    fn read(&self, place: String) -> Result<Npy<'_>> {
        let dtype = self.dtype.parse().ok().with_context(|| {
            format!("{place} has the type {}; convert it to numbers or strings", self.dtype)
        })?;
        Npy::from_parts(place, dtype, self.shape.clone(), false, self.items.reopen(), self.bytes)
    }
}

enum Container<'a> {
    Folder,
    Archive(ZipArchive<BufReader<File>>),
    Memory(&'a [StreamedArray<'a>]),
}

pub struct Arrays<'a> {
    /// What messages call them.
    pub path: PathBuf,
    container: Container<'a>,
    /// Each array's name, and whether it has been read.
    names: Vec<(String, bool)>,
}

impl<'a> Arrays<'a> {
    pub fn in_memory(arrays: &'a [StreamedArray<'a>]) -> Self {
        let names = arrays.iter().map(|array| (array.name.clone(), false)).collect();
        Arrays { path: "the data".into(), container: Container::Memory(arrays), names }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let (container, files) = if path.is_dir() {
            (Container::Folder, file_names(path)?)
        } else {
            let archive = open_zip(path)?;
            let files = archive.file_names().flatten().map(String::from).collect();
            (Container::Archive(archive), files)
        };
        let names = files
            .iter()
            .filter_map(|file| Some((file.strip_suffix(".npy")?.to_owned(), false)))
            .collect();
        Ok(Arrays { path: path.to_owned(), container, names })
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|(own, _)| own == name)
    }

    pub fn get(&mut self, name: &str) -> Result<Npy<'_>> {
        let path = self.path.display();
        ensure!(self.has(name), "{path} lacks the array `{name}`; it has {}", self.list(|_| true));
        self.names.iter_mut().for_each(|(own, read)| *read |= own == name);
        let file = format!("{name}.npy");
        let place = format!("`{name}` in {path}");
        let archive = match &mut self.container {
            Container::Folder => return Npy::open(&self.path.join(file)),
            Container::Archive(archive) => archive,
            Container::Memory(arrays) => {
                let array = arrays.iter().rfind(|array| array.name == name);
                return array.expect("the names are those of the arrays").read(place);
            }
        };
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
