//! Writes the files that users bring, and imports them.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use vrgnn::data::{Dataset, Labels, npy_header};
use zip::write::SimpleFileOptions;

use crate::support::Sandbox;

pub trait Files {
    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self;
    /// Imports to the folder `store`, and gives the data set and the remarks.
    fn import(&self, arguments: &str) -> (Dataset, String);
    /// An import that must be refused with all of these words, and leave nothing behind.
    fn refuses(&self, arguments: &str, words: &[&str]);
    /// `vrgnn` after shell commands that set its limits.
    fn limited(&self, limits: &str, arguments: &str) -> Command;
    fn leftovers(&self) -> Vec<String>;
}

impl Files for Sandbox {
    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
        self
    }

    fn import(&self, arguments: &str) -> (Dataset, String) {
        let remarks = self.remarks(&format!("import {arguments} --out store --force"));
        (vrgnn::data::open(self.path("store")).unwrap(), remarks)
    }

    fn refuses(&self, arguments: &str, words: &[&str]) {
        self.fails(&format!("import {arguments} --out refused"), 1, words);
        assert!(!self.path("refused").exists() && self.leftovers().is_empty());
    }

    fn limited(&self, limits: &str, arguments: &str) -> Command {
        let (plain, mut shell) = (self.command(arguments), Command::new("sh"));
        shell.arg("-c").arg(format!("{limits}; exec \"$0\" \"$@\""));
        shell.arg(plain.get_program()).args(plain.get_args()).current_dir(self.path(""));
        // Each thread's stack counts against a limit on data.
        shell.env("VRGNN_HOME", self.path("home")).args(["--threads", "2"]);
        shell
    }

    fn leftovers(&self) -> Vec<String> {
        let names = self
            .path("")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.starts_with('.')).collect()
    }
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/fixtures").join(name)
}

/// A sandbox that holds a copy of this folder of fixtures.
pub fn with_fixture(folder: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for entry in fixture(folder).read_dir().unwrap().map(Result::unwrap) {
        sandbox.write(
            &format!("{folder}/{}", entry.file_name().display()),
            std::fs::read(entry.path()).unwrap(),
        );
    }
    sandbox
}

/// A `.npy` file of these numbers, in the order given.
pub fn npy<T: Copy + Into<f64>>(dtype: &str, shape: &[usize], numbers: &[T]) -> Vec<u8> {
    let mut bytes = npy_header(dtype, shape);
    for number in numbers.iter().map(|&number| number.into()) {
        let mut item = match &dtype[1..] {
            "f2" => half::f16::from_f64(number).to_le_bytes().to_vec(),
            "f4" => (number as f32).to_le_bytes().to_vec(),
            "f8" => number.to_le_bytes().to_vec(),
            integer => (number as i64).to_le_bytes()[..integer[1..].parse().unwrap()].to_vec(),
        };
        if dtype.starts_with('>') {
            item.reverse();
        }
        bytes.extend(item);
    }
    bytes
}

pub fn integers(numbers: &[i32]) -> Vec<u8> {
    npy("<i8", &[numbers.len()], numbers)
}

/// A list of strings of one character.
pub fn letters(letters: &str) -> Vec<u8> {
    let units = letters.chars().flat_map(|letter| u32::from(letter).to_le_bytes());
    npy_header("<U1", &[letters.chars().count()]).into_iter().chain(units).collect()
}

pub fn zip(members: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(name.as_ref(), SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes.as_ref()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Of two arrays with one name the later counts, and an empty one is left out.
pub fn npz<'a>(arrays: impl IntoIterator<Item = (&'a str, Vec<u8>)>) -> Vec<u8> {
    let arrays = std::collections::BTreeMap::from_iter(arrays).into_iter();
    zip(arrays
        .filter(|(_, bytes)| !bytes.is_empty())
        .map(|(name, bytes)| (format!("{name}.npy"), bytes)))
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// A data set as plain values, to compare with.
pub trait Plain {
    fn lists(&self) -> Vec<Vec<u32>>;
    fn rows(&self) -> Vec<Vec<f32>>;
    /// Each node's classes with `+` between, or `?`.
    fn classes(&self) -> Vec<String>;
    fn node_ids(&self) -> Vec<String>;
}

fn each_node<T>(dataset: &Dataset, of: impl Fn(u32) -> T) -> Vec<T> {
    (0..dataset.graph.nodes() as u32).map(of).collect()
}

impl Plain for Dataset {
    fn lists(&self) -> Vec<Vec<u32>> {
        each_node(self, |node| self.graph.neighbors_of(node).to_vec())
    }

    fn rows(&self) -> Vec<Vec<f32>> {
        each_node(self, |node| self.features.row(node))
    }

    fn classes(&self) -> Vec<String> {
        let names = &self.class_names;
        each_node(self, |node| match &self.labels {
            labels if !labels.is_known(node as usize, names.len()) => "?".into(),
            Labels::Single(labels) => names[labels[node as usize] as usize].clone(),
            Labels::Quantities(targets) => {
                format!("{:?}", &targets[node as usize * names.len()..][..names.len()])
            }
            Labels::Multi(entries) => {
                let row = names.iter().zip(&entries[node as usize * names.len()..]);
                row.filter(|(_, entry)| **entry == 1)
                    .map(|(name, _)| &**name)
                    .collect::<Vec<_>>()
                    .join("+")
            }
        })
    }

    fn node_ids(&self) -> Vec<String> {
        each_node(self, |node| self.node_id(node).into_owned())
    }
}

#[track_caller]
pub fn mentions(text: &str, words: &[&str]) {
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in:\n{text}"));
}

/// What import's table says that it did with these columns, without its reasons.
#[track_caller]
pub fn roles<'a, const N: usize>(remarks: &'a str, headings: [&str; N]) -> [&'a str; N] {
    headings.map(|heading| {
        let start = format!("  `{heading}` ");
        let line = remarks.lines().find_map(|line| line.strip_prefix(&start));
        let line = line.unwrap_or_else(|| panic!("no line for `{heading}` in:\n{remarks}"));
        let (_, role) = line.trim_start().split_once(' ').unwrap();
        role.trim_start().split(':').next().unwrap()
    })
}
