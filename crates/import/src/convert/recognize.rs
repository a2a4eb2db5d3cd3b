//! Tells a source's layout from its files.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use vrgnn_store::ImportOptions;
use vrgnn_store::options::set_flags;
use vrgnn_store::schema::{self, Schema};
use vrgnn_store::wording::{listed, quoted};

use super::infer::{Files, folder};
use super::{
    Importer, Parts, arrays, csr_npz, dgl_ppi, dgl_reddit, graphsage, graphsaint, heterophilous,
    linqs, ogb, planetoid,
};
use crate::npz::{Arrays, file_names};
use crate::table::open_with_magic;

/// How many folders down the files may lie, as PyG's do in `Planetoid/Cora/raw`.
const DEEPEST: usize = 3;

enum Layout {
    /// An `.npz` file, or a folder of `.npy` files.
    Arrays,
    Ogb,
    GraphSaint,
    GraphSage {
        prefix: String,
    },
    Planetoid {
        prefix: String,
    },
    DglReddit,
    DglPpi,
    Linqs {
        name: String,
    },
    Tables {
        files: Vec<String>,
    },
    Schema,
}

pub struct Recognized {
    /// The file or folder that has the layout.
    pub path: PathBuf,
    layout: Layout,
}

pub fn recognize(source: &Path, options: &ImportOptions) -> Result<Recognized> {
    let mut path = source.to_owned();
    for _ in 0..=DEEPEST + 1 {
        if !path.is_dir() {
            return recognize_file(path);
        }
        let files = file_names(&path)?;
        let fits_model = folder::for_model(&path, &files, options).is_some();
        // A model has a schema of its own.
        if files.iter().any(|file| file == schema::FILE_NAME) && !fits_model {
            return recognize_file(path.join(schema::FILE_NAME));
        }
        if let Some(layout) = recognize_folder(&path, &files)? {
            return Ok(Recognized { path, layout });
        }
        if fits_model {
            return Ok(Recognized { path, layout: Layout::Tables { files } });
        }
        let archives: Vec<&String> = files.iter().filter(|file| file.ends_with(".npz")).collect();
        let folders: Vec<&String> =
            files.iter().filter(|file| *file != "__MACOSX" && path.join(file).is_dir()).collect();
        match (&archives[..], &folders[..]) {
            ([only], _) | ([], [only]) => path.push(only),
            ([], _) if path.join("raw").is_dir() => path.push("raw"),
            _ => break,
        }
    }
    let files = file_names(source)?;
    bail!(
        "{} is in no layout that vrgnn knows; it holds {}. Name one .npz file, or tables with \
         `vrgnn import --edges FILE --nodes FILE`; `vrgnn import --help` lists the layouts",
        source.display(),
        if files.is_empty() { "nothing".into() } else { listed(files.iter().map(quoted)) }
    )
}

fn recognize_file(path: PathBuf) -> Result<Recognized> {
    let (file, has_ending) =
        (path.display(), |ending: &str| path.extension().is_some_and(|own| own == ending));
    if has_ending("toml") {
        return Ok(Recognized { path, layout: Layout::Schema });
    }
    ensure!(!has_ending("zip"), "{file} is an archive; unpack it, and name the folder");
    ensure!(
        !has_ending("pt"),
        "{file} takes PyTorch to read; save its edge_index, x and y with numpy.savez"
    );
    ensure!(
        has_ending("npz") || open_with_magic(&path)?.0.starts_with(b"PK"),
        "{file} is not a whole data set; name its folder or an .npz file, or import tables with \
         `vrgnn import --edges FILE --nodes FILE`"
    );
    Ok(Recognized { path, layout: Layout::Arrays })
}

/// One file of a layout is enough, so that its reader can say which others are missing.
fn recognize_folder(folder: &Path, files: &[String]) -> Result<Option<Layout>> {
    let has = |name: &str| files.iter().any(|file| file == name);
    let prefix = |start: &str, endings: &[&str]| {
        let prefix = |file: &String| {
            endings
                .iter()
                .filter_map(|ending| file.strip_suffix(ending))
                .min_by_key(|prefix| prefix.len())
                .map(String::from)
        };
        let mut prefixes: Vec<String> =
            files.iter().filter(|file| file.starts_with(start)).filter_map(prefix).collect();
        prefixes.sort();
        prefixes.dedup();
        ensure!(
            prefixes.len() <= 1,
            "{} holds several data sets ({}); give each a folder",
            folder.display(),
            listed(prefixes.iter().map(quoted))
        );
        Ok(prefixes.pop())
    };
    let planetoid = planetoid::PARTS.map(|part| format!(".{part}"));
    Ok(Some(if ogb::is_ogb(folder) {
        Layout::Ogb
    } else if has("edge_index.npy") {
        Layout::Arrays
    } else if has("adj_full.npz") || has("role.json") {
        Layout::GraphSaint
    } else if dgl_reddit::FILES.into_iter().any(has) {
        Layout::DglReddit
    } else if dgl_ppi::files().any(|file| file.ends_with(".json") && has(&file)) {
        Layout::DglPpi
    } else if let Some(prefix) = prefix("", &["-G.json", "-id_map.json", "-class_map.json"])? {
        Layout::GraphSage { prefix }
    } else if let Some(prefix) = prefix("ind.", &planetoid.each_ref().map(String::as_str))? {
        Layout::Planetoid { prefix: prefix + "." }
    } else if let Some(name) = prefix("", &[".content", ".cites"])? {
        Layout::Linqs { name }
    } else if folder::has_edge_table(files) {
        Layout::Tables { files: files.to_vec() }
    } else if has("x.npy") || has("y.npy") {
        Layout::Arrays
    } else {
        return Ok(None);
    }))
}

pub(super) fn refuse_table_options(options: &ImportOptions, source: &Path) -> Result<()> {
    let rules = set_flags(&options.rules).into_iter().filter(|(flag, _)| {
        flag == "edges-before" || (flag == "drop-dangling" && !options.rules.is_of_links())
    });
    match set_flags(&options.tables).into_iter().chain(rules).map(|(flag, _)| flag).next() {
        Some(flag) => bail!(
            "--{flag} is for tables, and {} has a layout of its own; drop the flag",
            source.display()
        ),
        None => Ok(()),
    }
}

impl Recognized {
    pub(super) fn read(&self, importer: &mut Importer) -> Result<Parts> {
        let path = &self.path;
        if !matches!(self.layout, Layout::Linqs { .. } | Layout::Tables { .. } | Layout::Schema) {
            refuse_table_options(importer.given, path)?;
        }
        match &self.layout {
            Layout::Arrays => {
                let arrays = &mut Arrays::open(path)?;
                if arrays.has("node_features") && !arrays.has("edge_index") {
                    heterophilous::read(importer, arrays)
                } else if arrays.has("adj_indptr") || arrays.has("adj_matrix.indptr") {
                    csr_npz::read(importer, arrays)
                } else {
                    arrays::read(importer, arrays)
                }
            }
            Layout::Ogb => ogb::read(importer, path),
            Layout::GraphSaint => graphsaint::read(importer, path),
            Layout::GraphSage { prefix } => graphsage::read(importer, path, prefix),
            Layout::Planetoid { prefix } => planetoid::read(importer, path, prefix),
            Layout::DglReddit => dgl_reddit::read(importer, path),
            Layout::DglPpi => dgl_ppi::read(importer, path),
            Layout::Linqs { name } => linqs::read(importer, path, name),
            Layout::Tables { files } => {
                let mut flags = importer.given.tables.clone();
                let files = folder::files_in(path, files, importer.given, &mut flags)?;
                importer.tables(&files, &flags)
            }
            Layout::Schema => {
                let given = importer.given;
                ensure!(
                    given.tables.features.is_none() && given.tables.label_file.is_none(),
                    "a schema names its own files; add that of --features or --label-file to it, under [[nodes]]"
                );
                let schema = Schema::read(path)?;
                importer.rules = given.rules_over(&schema.rules);
                importer.tables(&Files::written(schema), &given.tables)
            }
        }
    }

    /// The schema, if the source is one.
    pub fn schema(&self) -> Result<Option<Schema>> {
        matches!(self.layout, Layout::Schema).then(|| Schema::read(&self.path)).transpose()
    }
}
