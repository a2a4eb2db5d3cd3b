//! Writes the array layout, with PyG's names and types, as the trainer sees the graph.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use vrgnn_store::buffer::ensure_room;
use vrgnn_store::dataset::numbered;
use vrgnn_store::element::{Element, is_our_npy, write_npy};
use vrgnn_store::files::resolved;
use vrgnn_store::staging::{Overwrite, Staging};
use vrgnn_store::store::is_store;
use vrgnn_store::{Dataset, Features, Labels, Split};

use crate::convert::arrays::{
    CLASS_NAMES, EDGE_LISTED, EDGE_TYPE, EDGE_WEIGHT, FEATURE_NAMES, LINKS, NODE_IDS, NODE_TYPE,
    SPARSE_X,
};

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
        write_sparse_x(features, dataset.feature_offsets(), nodes, staging.path())?;
    } else {
        write_dense_x(features, dataset.feature_offsets(), nodes, staging.path())?;
    }
    if let Some(links) = &dataset.links {
        for (part, name) in LINKS.into_iter().enumerate() {
            let end = |end: usize| links.of_part(part).map(move |link| i64::from(link[end]));
            let shape = [2, links.counts()[part]];
            write_numbers(&file(name), &shape, end(0).chain(end(1)))?;
        }
    }
    match dataset.listing.kind_names.is_empty() {
        true => write_stored_edges(dataset, &file)?,
        false => write_listed_edges(dataset, &file)?,
    }
    write_edge_kinds(dataset, &file)?;
    if !dataset.node_kinds.is_empty() {
        let numbers = dataset
            .node_kinds
            .iter()
            .zip(0i64..)
            .flat_map(|(kind, number)| std::iter::repeat_n(number, kind.nodes));
        write_numbers(&file(NODE_TYPE[0]), &[nodes], numbers)?;
        write_texts(&file(NODE_TYPE[1]), dataset.node_kinds.iter().map(|kind| &kind.name))?;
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
        Labels::Quantities(targets) if dataset.target_offsets.is_empty() => {
            write_numbers(&file("y"), &[nodes, class_names.len()], targets.iter().copied())?
        }
        Labels::Quantities(targets) => {
            let offsets = dataset.target_offsets.iter().cycle();
            let whole =
                targets.iter().zip(offsets).map(|(&target, offset)| f64::from(target) + offset);
            write_numbers(&file("y"), &[nodes, class_names.len()], whole)?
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

/// As the trainer sees them, with what tells the listed ones from their mirror images.
fn write_stored_edges(
    Dataset { graph, listing, .. }: &Dataset,
    file: &dyn Fn(&str) -> PathBuf,
) -> Result<()> {
    let count = graph.neighbors.len();
    let sources = graph.neighbors.iter().map(|&source| i64::from(source));
    let targets =
        graph.degrees().zip(0..).flat_map(|(degree, target)| std::iter::repeat_n(target, degree));
    write_numbers(&file("edge_index"), &[2, count], sources.chain(targets))?;
    if let Some(weights) = &graph.weights {
        write_numbers(&file(EDGE_WEIGHT), &[count], weights.iter().copied())?;
    }
    if listing.counts.is_none() && listing.weights.is_none() {
        return Ok(());
    }
    let mut entries = listing.entries(graph);
    let as_listed = |edge: usize| {
        entries.by_ref().take(listing.count_of(edge)).fold(0.0, |sum, entry| sum + entry.weight)
    };
    write_numbers(&file(EDGE_LISTED), &[count], (0..count).map(as_listed))
}

/// A kind belongs to an edge in the direction in which it was listed, so these have no mirror images.
fn write_listed_edges(
    Dataset { graph, listing, .. }: &Dataset,
    file: &dyn Fn(&str) -> PathBuf,
) -> Result<()> {
    let count = listing.entry_count(graph);
    let entries = || listing.entries(graph);
    let ends = entries().map(|entry| entry.source).chain(entries().map(|entry| entry.target));
    write_numbers(&file("edge_index"), &[2, count], ends.map(i64::from))?;
    if graph.weights.is_some() {
        write_numbers(&file(EDGE_WEIGHT), &[count], entries().map(|entry| entry.weight))?;
    }
    Ok(())
}

fn write_edge_kinds(dataset: &Dataset, file: &dyn Fn(&str) -> PathBuf) -> Result<()> {
    let names = dataset.edge_kind_names();
    if names.is_empty() {
        return Ok(());
    }
    // Kinds that are named by numbers keep those.
    let own: Option<Vec<i64>> = names
        .iter()
        .map(|name| {
            name.parse()
                .ok()
                .filter(|number: &i64| (0..1 << 31).contains(number) && number.to_string() == *name)
        })
        .collect();
    let number = |kind: u16| own.as_ref().map_or(kind.into(), |own| own[usize::from(kind)]);
    let kinds = dataset.listing.kinds.as_deref();
    // An only kind goes with the stored edges, mirror images included.
    let count = kinds.map_or(dataset.graph.neighbors.len(), <[_]>::len);
    let numbers = (0..count).map(|edge| number(kinds.map_or(0, |kinds| kinds[edge])));
    write_numbers(&file(EDGE_TYPE[0]), &[count], numbers)?;
    if own.is_some() { Ok(()) } else { write_texts(&file(EDGE_TYPE[1]), names.iter()) }
}

/// The rows as the source had them, which takes float64.
fn with_offsets<'a>(
    features: &'a Features,
    offsets: &'a [f64],
    nodes: usize,
) -> impl Iterator<Item = Vec<f64>> + Clone {
    (0..nodes as u32).map(move |node| {
        let offsets = offsets.iter().chain(std::iter::repeat(&0.0));
        features
            .row(node)
            .iter()
            .zip(offsets)
            .map(|(&value, offset)| f64::from(value) + offset)
            .collect()
    })
}

fn write_dense_x(features: &Features, offsets: &[f64], nodes: usize, folder: &Path) -> Result<()> {
    let path = folder.join("x.npy");
    let shape = [nodes, features.width];
    let value_bytes = if offsets.is_empty() { size_of::<f32>() } else { size_of::<f64>() };
    ensure_room(folder, (nodes * features.width * value_bytes) as u64, "x.npy")
        .context("cannot write dense features (--sparse leaves out their zeros)")?;
    if !offsets.is_empty() {
        return write_numbers(&path, &shape, with_offsets(features, offsets, nodes).flatten());
    }
    write_npy(&path, f32::DTYPE, &shape, |file| {
        let mut row = vec![0.0; features.width];
        (0..nodes as u32).try_for_each(|node| {
            features.read_row(node, &mut row);
            file.write_all(bytemuck::cast_slice(&row))
        })
    })
}

fn write_sparse_x(features: &Features, offsets: &[f64], nodes: usize, folder: &Path) -> Result<()> {
    let [data, indices, indptr, shape] = SPARSE_X.map(|name| folder.join(format!("{name}.npy")));
    let shifts =
        Vec::from_iter((0..).zip(offsets.iter().copied()).filter(|&(_, offset)| offset != 0.0));
    let row = |node: u32| features.shifted_nonzeros(node, &shifts);
    let entries = || (0..nodes as u32).flat_map(row);
    let ends = (0..nodes as u32).scan(0, |end, node| {
        *end += row(node).len() as i64;
        Some(*end)
    });
    let count = entries().count();
    match offsets.is_empty() {
        true => write_numbers(&data, &[count], entries().map(|(_, value)| value as f32))?,
        false => write_numbers(&data, &[count], entries().map(|(_, value)| value))?,
    }
    write_numbers(&indices, &[count], entries().map(|(column, _)| i64::from(column)))?;
    write_numbers(&indptr, &[nodes + 1], std::iter::once(0).chain(ends))?;
    write_numbers(&shape, &[2], [nodes as i64, features.width as i64].into_iter())
}

/// Every export has these arrays.
const ALWAYS: [&str; 5] = ["edge_index", "y", "train_idx", "val_idx", "test_idx"];
const SOMETIMES: [&str; 13] = [
    LINKS[0],
    LINKS[1],
    LINKS[2],
    "x",
    EDGE_WEIGHT,
    EDGE_LISTED,
    EDGE_TYPE[0],
    EDGE_TYPE[1],
    NODE_TYPE[0],
    NODE_TYPE[1],
    NODE_IDS,
    CLASS_NAMES,
    FEATURE_NAMES,
];

/// Whether a file is part of a store, or of a folder in the array layout.
pub fn is_array_of_a_data_set(path: &Path) -> bool {
    let path = resolved(path);
    let Some((folder, name)) = path.parent().zip(path.file_stem().and_then(|name| name.to_str()))
    else {
        return false;
    };
    let has_layouts_name =
        ALWAYS.into_iter().chain(SOMETIMES).chain(SPARSE_X).any(|known| known == name)
            || name.ends_with("_mask")
            || name.ends_with("_idx");
    (is_store(folder) && is_our_npy(&path))
        || (has_layouts_name && folder.join("edge_index.npy").exists())
}

/// Whether a folder holds an export and nothing else. The user's own arrays have the same names.
fn is_export(folder: &Path) -> bool {
    let file = |name: &str| folder.join(format!("{name}.npy"));
    let names = ALWAYS.into_iter().chain(SOMETIMES).chain(SPARSE_X);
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
