//! Writes the array layout, with PyG's names and types, as the trainer sees the graph.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use super::buffer::{Spill, ensure_room};
use super::dataset::numbered;
use super::element::{Element, is_our_npy, write_npy};
use super::import::arrays::{CLASS_NAMES, EDGE_WEIGHT, FEATURE_NAMES, NODE_IDS, SPARSE_X};
use super::layout::compress;
use super::staging::{Overwrite, Staging};
use super::{Dataset, Features, Labels, Split};

/// Writes the data set, with the stored split of this number, to the folder `out`. With `sparse`,
/// the features are compressed rows, and otherwise a dense `x`, however the data set holds them.
pub fn export(
    dataset: &Dataset,
    split: usize,
    sparse: bool,
    out: &Path,
    force: bool,
) -> Result<()> {
    let split = dataset.split(split)?;
    let staging = Staging::new(out, Overwrite { force, kind: "export", is_of_kind: is_export })?;
    let file = |name: &str| staging.path().join(format!("{name}.npy"));
    let Dataset { graph, features, class_names, .. } = dataset;
    let nodes = graph.nodes();

    if sparse {
        write_sparse_x(features, nodes, staging.path())?;
    } else {
        write_dense_x(features, nodes, staging.path())?;
    }
    let sources = graph.neighbors.iter().map(|&source| i64::from(source));
    let targets =
        graph.degrees().zip(0..).flat_map(|(degree, target)| std::iter::repeat_n(target, degree));
    write_numbers(&file("edge_index"), &[2, graph.neighbors.len()], sources.chain(targets))?;
    if let Some(weights) = &graph.weights {
        write_numbers(&file(EDGE_WEIGHT), &[weights.len()], weights.iter().copied())?;
    }
    match &dataset.labels {
        Labels::Single(labels) => {
            write_numbers(&file("y"), &[nodes], labels.iter().map(|&label| i64::from(label)))?
        }
        Labels::Multi(labels) => {
            let entries =
                labels.iter().map(|&entry| if entry < 0 { f32::NAN } else { entry.into() });
            write_numbers(&file("y"), &[nodes, class_names.len()], entries)?;
        }
        Labels::Quantities(targets) => {
            write_numbers(&file("y"), &[nodes, class_names.len()], targets.iter().copied())?
        }
    }
    for (part, members) in Split::PARTS.into_iter().zip(split.parts()) {
        write_numbers(
            &file(&format!("{part}_idx")),
            &[members.len()],
            members.iter().map(|&node| i64::from(node)),
        )?;
    }

    if let Some(ids) = &dataset.ids {
        write_texts(&file(NODE_IDS), (0..nodes).map(|node| ids.get(node)))?;
    }
    if *class_names != numbered(class_names.len()) {
        write_texts(&file(CLASS_NAMES), class_names.iter())?;
    }
    if let Some(names) = &dataset.feature_names {
        write_texts(&file(FEATURE_NAMES), names.iter())?;
    }
    staging.commit(|_| false)
}

fn write_dense_x(features: &Features, nodes: usize, folder: &Path) -> Result<()> {
    let bytes = nodes * features.width * size_of::<f32>();
    ensure_room(folder, bytes as u64, "x.npy")
        .context("cannot write dense features (--sparse leaves out their zeros)")?;
    write_npy(&folder.join("x.npy"), f32::DTYPE, &[nodes, features.width], |file| {
        let mut row = vec![0.0; features.width];
        (0..nodes as u32).try_for_each(|node| {
            features.read_row(node, &mut row);
            file.write_all(bytemuck::cast_slice(&row))
        })
    })
}

fn write_sparse_x(features: &Features, nodes: usize, folder: &Path) -> Result<()> {
    // Dense features are compressed through files, so this keeps to any memory limit.
    let sparse = compress(features, nodes, &Spill { folder: folder.to_owned(), above: 0 })?;
    let [data, indices, indptr, shape] = SPARSE_X.map(|name| folder.join(format!("{name}.npy")));
    let count = sparse.values.len();
    write_numbers(&data, &[count], sparse.values.iter().copied())?;
    write_numbers(&indices, &[count], sparse.columns.iter().map(|&column| i64::from(column)))?;
    write_numbers(&indptr, &[nodes + 1], sparse.offsets.iter().map(|&offset| offset as i64))?;
    write_numbers(&shape, &[2], [nodes as i64, features.width as i64].into_iter())
}

/// Whether a folder holds an export and nothing else. The user's own arrays have the same names.
fn is_export(folder: &Path) -> bool {
    const ALWAYS: [&str; 5] = ["edge_index", "y", "train_idx", "val_idx", "test_idx"];
    let file = |name: &str| folder.join(format!("{name}.npy"));
    let names = ALWAYS.into_iter().chain(SPARSE_X).chain([
        "x",
        EDGE_WEIGHT,
        NODE_IDS,
        CLASS_NAMES,
        FEATURE_NAMES,
    ]);
    let is_ours = |path: &Path| {
        path.ends_with(".DS_Store")
            || (names.clone().any(|name| file(name) == path) && is_our_npy(path))
    };
    ALWAYS.into_iter().all(|name| file(name).exists())
        && folder
            .read_dir()
            .is_ok_and(|entries| entries.flatten().all(|entry| is_ours(&entry.path())))
}

fn write_numbers<T: Element>(
    path: &Path,
    shape: &[usize],
    mut values: impl Iterator<Item = T>,
) -> Result<()> {
    write_npy(path, T::DTYPE, shape, |file| {
        values.try_for_each(|value| file.write_all(bytemuck::bytes_of(&value)))
    })
}

fn write_texts(
    path: &Path,
    texts: impl ExactSizeIterator<Item = impl AsRef<str>> + Clone,
) -> Result<()> {
    let width = texts.clone().map(|text| text.as_ref().chars().count()).fold(1, usize::max);
    write_npy(path, &format!("<U{width}"), &[texts.len()], |file| {
        texts.into_iter().try_for_each(|text| {
            let mut units =
                text.as_ref().chars().map(u32::from).chain(std::iter::repeat(0)).take(width);
            units.try_for_each(|unit| file.write_all(&unit.to_le_bytes()))
        })
    })
}
