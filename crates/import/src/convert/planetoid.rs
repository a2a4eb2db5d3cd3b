//! Planetoid's `ind.NAME.PART` files: Cora, Citeseer and PubMed with their public split.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use vrgnn_store::dataset::numbered;
use vrgnn_store::graph::Edge;

use super::feature_entries::FeatureEntries;
use super::features::{check_label_width, check_width};
use super::labels::{from_one_hot, indicator};
use super::pickle::Pickle;
use super::sparse::{Members, Pattern};
use super::{Importer, Parts, check_node_count, edges, require, splits};

pub const PARTS: [&str; 8] = ["allx", "ally", "graph", "test.index", "tx", "ty", "x", "y"];

const VALIDATION_NODES: usize = 500;

/// `prefix` is `ind.NAME.`.
pub fn read(importer: &mut Importer, folder: &Path, prefix: &str) -> Result<Parts> {
    require(folder, "Planetoid", PARTS.map(|part| format!("{prefix}{part}")))?;
    let load = |part: &str| {
        let path = folder.join(format!("{prefix}{part}"));
        let bytes =
            std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        anyhow::Ok(File { name: path.display().to_string(), bytes })
    };
    let (nodes, edges) = read_graph(&load("graph")?)?;
    let spill = &importer.workspace.spill;
    let test =
        splits::from_text(&folder.join(format!("{prefix}test.index")), nodes, spill)?.to_vec();

    // The rows of `allx` and `ally` are the first nodes; those of `tx` and `ty` are the test nodes.
    let [ally, ty, y, allx, tx] = ["ally", "ty", "y", "allx", "tx"].map(load);
    let [ally, ty, y, allx, tx] = [ally?, ty?, y?, allx?, tx?];
    let [known, classes] = ally.shape()?;
    ensure!(known <= nodes, "{} has {known} rows, but the graph has {nodes} nodes", ally.name);
    let first: Vec<u32> = (0..known as u32).collect();
    let mut entries = spill.zeros::<i8>(nodes * check_label_width(classes, &ally.name)?)?;
    for (file, members) in [(&ally, &first), (&ty, &test)] {
        file.check_shape([members.len(), classes])?;
        let pickle = file.parse()?;
        pickle.array(pickle.root)?.for_each(|row, class, number| {
            indicator(number, row, class)
                .map(|entry| entries[members[row] as usize * classes + class] = entry)
        })?;
    }

    let width = check_width(allx.shape()?[1], &allx.name)?;
    let blocks = [(&allx, &first), (&tx, &test)];
    blocks.iter().try_for_each(|(file, members)| file.check_shape([members.len(), width]))?;
    let mut features = FeatureEntries::new(importer.workspace);
    for (file, members) in blocks {
        let pickle = file.parse()?;
        let node_of = |row: usize| members[row] as usize;
        match pickle.sparse_matrix() {
            Some(mut matrix) => {
                let pattern = Pattern::read([members.len(), width], &mut matrix, spill)?;
                pattern.copy_rows(matrix.member("data")?, &mut features, node_of)?
            }
            None => pickle
                .array(pickle.root)?
                .for_each(|row, column, number| features.add(node_of(row), column, number))?,
        }
    }
    let mut width = width;
    // NELL's relations are nodes without a row, and PyG gives each a column of its own.
    if prefix.starts_with("ind.nell") {
        let tested = std::collections::BTreeSet::from_iter(&test);
        for node in (known..nodes).filter(|&node| !tested.contains(&(node as u32))) {
            features.add(node, width, 1.0)?;
            width += 1;
        }
    }
    let features = features.finish(nodes, width).with_context(|| folder.display().to_string())?;

    let training = y.shape()?[0];
    ensure!(training <= known, "{} has more rows than {}", y.name, ally.name);
    let validation = &first[training..known.min(training + VALIDATION_NODES)];
    let split = splits::from_lists([&first[..training], validation, &test], |part| {
        Ok(part.to_vec().into())
    })?;
    let classes = Some(from_one_hot(&entries, numbered(classes), spill)?);
    Ok(Parts {
        nodes,
        edges: edges.into(),
        features: Some(features),
        classes,
        splits: vec![split],
        ..Parts::default()
    })
}

struct File {
    name: String,
    bytes: Vec<u8>,
}

impl File {
    fn parse(&self) -> Result<Pickle<'_>> {
        Pickle::parse(&self.name, &self.bytes)
    }

    fn shape(&self) -> Result<[usize; 2]> {
        let pickle = self.parse()?;
        pickle.sparse_matrix().map_or_else(
            || Ok(pickle.array(pickle.root)?.matrix()?.into()),
            |matrix| matrix.shape(),
        )
    }

    fn check_shape(&self, expected: [usize; 2]) -> Result<()> {
        let shape = self.shape()?;
        ensure!(
            shape == expected,
            "{} has the shape {shape:?}, but the other files call for {expected:?}",
            self.name
        );
        Ok(())
    }
}

fn read_graph(file: &File) -> Result<(usize, Vec<Edge>)> {
    let pickle = file.parse()?;
    let lists = pickle.dictionary(pickle.root)?;
    let nodes = check_node_count(lists.len(), &file.name)?;
    let node =
        |value| edges::node(pickle.index(value)? as f64, nodes).with_context(|| file.name.clone());
    let mut edges = Vec::new();
    for &[source, targets] in lists {
        for &target in pickle.sequence(targets)? {
            edges.push([node(source)?, node(target)?]);
        }
        // Only one long list that the memo gives to every node can break this.
        ensure!(
            edges.len() <= file.bytes.len(),
            "{} stands for more edges than it has bytes",
            file.name
        );
    }
    Ok((nodes, edges))
}
