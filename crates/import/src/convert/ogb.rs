//! A node task of the Open Graph Benchmark, in its CSV or its binary form.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::dataset::numbered;
use vrgnn_store::graph::Edge;
use vrgnn_store::npy::whole_below;
use vrgnn_store::{Features, IdLookup, Metric, Split};

use super::features::{check_label_width, check_width, finite};
use super::labels::{self, Classes, indicator};
use super::read::edge_rows;
use super::{Importer, Parts, check_node_count, check_rows, require, splits};
use crate::npz::{Arrays, file_names};
use crate::table::{Reading, Table};

const HETEROGENEOUS: [&str; 3] =
    ["triplet-type-list.csv.gz", "edge_index_dict.npz", "num-node-dict.csv.gz"];

pub fn is_ogb(folder: &Path) -> bool {
    let raw = folder.join("raw");
    let is_binary = raw.join("data.npz").exists() && folder.join("split").is_dir();
    let has_table =
        ["edge", "num-node-list", "node-label"].iter().any(|name| table_path(&raw, name).exists());
    is_binary
        || has_table
        || HETEROGENEOUS.iter().chain(&["node-label.npz"]).any(|name| raw.join(name).exists())
}

pub fn read(importer: &mut Importer, folder: &Path) -> Result<Parts> {
    let raw = folder.join("raw");
    ensure!(
        !HETEROGENEOUS.iter().any(|name| raw.join(name).exists()),
        "{} is a heterogeneous OGB data set, and vrgnn reads one type of node and edge; write \
         that part as tables or arrays",
        folder.display()
    );
    let mut parts = if raw.join("data.npz").exists() {
        read_binary(importer, folder)?
    } else {
        read_text(importer, folder)?
    };
    parts.splits = read_splits(importer, &folder.join("split"), parts.nodes)?;
    // ogbn-products and ogbn-proteins, known by their splits, to which OGB's loader adds the inverse edges.
    parts.is_symmetric =
        ["sales_ranking", "species"].iter().any(|name| folder.join("split").join(name).is_dir());
    // OGB scores several binary tasks by their mean ROC-AUC.
    parts.metric = parts
        .classes
        .as_ref()
        .is_some_and(|classes| classes.labels.is_multi())
        .then_some(Metric::RocAuc);
    Ok(parts)
}

/// The gzipped file, unless the user has unpacked it.
fn table_path(folder: &Path, name: &str) -> PathBuf {
    let [packed, plain] = [".csv.gz", ".csv"].map(|ending| folder.join(format!("{name}{ending}")));
    if plain.exists() && !packed.exists() { plain } else { packed }
}

/// The one entry of a list that has one for each graph.
fn only_entry(counts: &[f64], folder: &Path, what: &str) -> Result<usize> {
    let folder = folder.display();
    match *counts {
        [count] => whole_below(count, usize::MAX)
            .with_context(|| format!("{folder} claims {count} {what}")),
        _ => bail!(
            "{folder} holds {} graphs, as OGB's graph-level data sets do; vrgnn classifies the \
             nodes of one graph, so choose an ogbn data set",
            counts.len()
        ),
    }
}

fn read_text(importer: &mut Importer, folder: &Path) -> Result<Parts> {
    let spill = &importer.workspace.spill;
    let path = |name: &str| table_path(&folder.join("raw"), name);
    let open = |name: &str| {
        Table::open(&path(name), Reading { keep_empty_rows: name == "node-label", ..Reading::BARE })
    };
    let count = |name: &str, what| only_entry(&read_numbers(open(name)?, spill)?, folder, what);
    let claimed =
        path("num-node-list").exists().then(|| count("num-node-list", "nodes")).transpose()?;
    let needs_features =
        !path("edge-feat").exists() && importer.rules.degree_features != Some(true);
    let needed = ["num-node-list", "edge", "node-label"]
        .into_iter()
        .chain(needs_features.then_some("node-feat"));
    require(
        folder,
        "OGB",
        needed
            .map(|name| table_path(Path::new("raw"), name))
            .filter(|file| !folder.join(file).with_extension("").exists()),
    )?;
    let nodes =
        check_node_count(claimed.unwrap_or(0), &path("num-node-list").display().to_string())?;

    // The labels come first, because their rows prove the number of nodes before it sizes anything.
    let table = open("node-label")?;
    let (file, tasks) = (table.columns.file.clone(), table.columns.width.max(1));
    let numbers = read_numbers(table, spill)?;
    check_rows(numbers.len() / tasks, nodes, &file)?;
    let classes = classes(&numbers, tasks, spill).context(file)?;
    drop(numbers);

    let table = open("edge")?;
    let (columns, lookup) = (table.columns.clone(), IdLookup::Rows(nodes));
    ensure!(
        matches!(columns.width, 0 | 2),
        "{} has {} columns, but an edge has two ends",
        columns.file,
        columns.width
    );
    let (edges, unknown) = edge_rows::look_up(table, &lookup, importer.workspace)?;
    unknown.refuse(&columns, &lookup, "edge", "download the data set again")?;
    if path("num-edge-list").exists() {
        let claimed = count("num-edge-list", "edges")?;
        ensure!(
            claimed == edges.len(),
            "{} has {} edges, not the {claimed} of num-edge-list; download it again",
            columns.file,
            edges.len()
        );
    }

    let features = if path("node-feat").exists() {
        let table = open("node-feat")?;
        let file = table.columns.file.clone();
        let width = check_width(table.columns.width, &file)?;
        Some(importer.workspace.features(nodes, width, |rows| {
            let count = table.for_each_number(|node, column, number| {
                if node < nodes {
                    rows.set(node, column, finite(number, node, column)?);
                }
                Ok(())
            })?;
            check_rows(count, nodes, &file)
        })?)
    } else if path("edge-feat").exists() {
        let table = open("edge-feat")?;
        let (file, width) = (table.columns.file.clone(), table.columns.width);
        let mut means = EdgeMeans::new(&edges, nodes, width, &file, spill)?;
        let rows = table.for_each_number(|edge, column, number| means.add(edge, column, number))?;
        Some(means.finish(importer, rows, &file)?)
    } else {
        None
    };
    Ok(Parts { nodes, edges, features, classes: Some(classes), ..Parts::default() })
}

fn read_binary(importer: &mut Importer, folder: &Path) -> Result<Parts> {
    let spill = &importer.workspace.spill;
    let mut data = Arrays::open(&folder.join("raw/data.npz"))?;
    let nodes = only_entry(&data.get("num_nodes_list")?.numbers(spill)?, folder, "nodes")?;
    check_node_count(nodes, &data.path.display().to_string())?;
    require(folder, "OGB", ["raw/node-label.npz"])?;
    let width = data
        .optional("node_feat")?
        .map_or(Ok(1), |array| check_width(array.matrix()?.1, &array.place))?;
    let edges = data.get("edge_index")?.count() / 2;
    importer.workspace.ensure_room_to_import(
        nodes,
        importer.workspace.feature_bytes(nodes, width),
        edges,
        importer.rules.is_directed(),
    )?;
    let mut labels = Arrays::open(&folder.join("raw/node-label.npz"))?;
    let labels = labels.get("node_label")?;
    let (place, (rows, tasks)) = (labels.place.clone(), labels.matrix()?);
    check_rows(rows, nodes, &place)?;
    let classes = classes(&labels.numbers(spill)?, check_label_width(tasks, &place)?, spill)
        .context(place)?;

    let edges = importer.edges(data.get("edge_index")?, nodes, false)?;
    let features = if data.has("node_feat") {
        Some(importer.features_of(data.get("node_feat")?, nodes)?)
    } else if let Some(array) = data.optional("edge_feat")? {
        let (place, (rows, width)) = (array.place.clone(), array.matrix()?);
        let mut means = EdgeMeans::new(&edges, nodes, width, &place, spill)?;
        array.for_each(|edge, column, number| means.add(edge, column, number))?;
        Some(means.finish(importer, rows, &place)?)
    } else {
        None
    };
    Ok(Parts { nodes, edges, features, classes: Some(classes), ..Parts::default() })
}

fn read_numbers(table: Table, spill: &Spill) -> Result<Buffer<f64>> {
    let mut numbers = spill.empty();
    table.for_each_number(|_, _, number| numbers.push(number))?;
    Ok(numbers)
}

/// One column holds classes; several are binary tasks.
fn classes(numbers: &[f64], tasks: usize, spill: &Spill) -> Result<Classes> {
    if tasks == 1 {
        return labels::from_numbers(numbers, spill);
    }
    let mut entries = spill.empty();
    for (index, &number) in numbers.iter().enumerate() {
        entries.push(indicator(number, index / tasks, index % tasks)?)?;
    }
    Classes::multi(entries, numbered(tasks))
}

/// The mean of the features of each node's edges, which OGB's baselines use where nodes have none.
struct EdgeMeans<'a> {
    edges: &'a [Edge],
    width: usize,
    sums: Buffer<f64>,
}

impl<'a> EdgeMeans<'a> {
    fn new(
        edges: &'a [Edge],
        nodes: usize,
        width: usize,
        place: &str,
        spill: &Spill,
    ) -> Result<Self> {
        Ok(EdgeMeans { edges, width, sums: spill.zeros(nodes * check_width(width, place)?)? })
    }

    fn add(&mut self, edge: usize, column: usize, number: f64) -> Result<()> {
        ensure!(
            (number as f32).is_finite(),
            "edge {edge} has {number} in column {column}; features must be finite"
        );
        self.edges
            .get(edge)
            .into_iter()
            .flatten()
            .for_each(|&end| self.sums[end as usize * self.width + column] += number);
        Ok(())
    }

    fn finish(self, importer: &mut Importer, rows: usize, place: &str) -> Result<Features> {
        ensure!(
            rows == self.edges.len(),
            "{place} has {rows} rows, but there are {} edges",
            self.edges.len()
        );
        importer.note("features: the mean of the features of each node's edges");
        let mut degrees = importer.workspace.spill.zeros::<u64>(self.sums.len() / self.width)?;
        self.edges.as_flattened().iter().for_each(|&end| degrees[end as usize] += 1);
        importer.workspace.features(degrees.len(), self.width, |rows| {
            rows.set_all(|node, row| {
                let sums = &self.sums[node * self.width..];
                row.iter_mut()
                    .zip(sums)
                    .for_each(|(value, sum)| *value = (sum / degrees[node].max(1) as f64) as f32);
            });
            Ok(())
        })
    }
}

/// One split for each folder in `split/`, in the order of their names.
fn read_splits(importer: &mut Importer, folder: &Path, nodes: usize) -> Result<Vec<Split>> {
    ensure!(folder.is_dir(), "the OGB data set lacks {}; download it again", folder.display());
    let mut names = file_names(folder)?;
    names.retain(|name| folder.join(name).is_dir());
    if names.len() > 1 {
        importer.note(format!("the splits, from 0, are {}", names.join(", ")));
    }
    let read = |name: &String| {
        let folder = folder.join(name);
        ensure!(
            table_path(&folder, "train").exists() || !folder.join("split_dict.pt").exists(),
            "{} has only split_dict.pt, which takes PyTorch to read; write its lists there as \
             train.csv, valid.csv and test.csv, one id a line",
            folder.display()
        );
        splits::from_lists(["train", "valid", "test"], |part| {
            splits::from_text(&table_path(&folder, part), nodes, &importer.workspace.spill)
        })
    };
    names.iter().map(read).collect()
}
