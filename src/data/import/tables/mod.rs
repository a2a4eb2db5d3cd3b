//! The user's own tables: one of edges, and what is known of the nodes in up to three files.

pub mod edge_table;
mod feature_columns;
mod node_rows;
mod roles;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::feature_entries::FeatureEntries;
use super::features::check_width;
use super::labels::Classes;
use super::{Importer, Parts, UnknownIds, check_rows, read_json, splits};
use crate::data::buffer::{Buffer, Spill};
use crate::data::graph::Edge;
use crate::data::ids::Interner;
use crate::data::npy::Npy;
use crate::data::table::{Columns, cell, open_with_magic, simplified};
use crate::data::wording::{counted, quoted};
use crate::data::{Array, IdLookup, Labels, element};
use node_rows::NodeRows;
use roles::Subject;

/// Without a node table, the file of features or of labels says what the nodes are.
pub fn read(importer: &mut Importer, edges: &Path, nodes: Option<&Path>) -> Result<Parts> {
    let (features, labels) =
        (importer.options.features.clone(), importer.options.label_file.clone());
    let mut reader = Reader { importer, parts: Parts::default(), lookup: None, label: None };
    for (subject, path) in [
        (Subject::Nodes, nodes),
        (Subject::Features, features.as_deref()),
        (Subject::Labels, labels.as_deref()),
    ] {
        let Some(path) = path else { continue };
        // A pipe can be read only once, and is taken for a table.
        let magic = if path.is_file() { open_with_magic(path)?.0 } else { Vec::new() };
        let has_ending = |ending: &str| path.extension().is_some_and(|own| own == ending);
        match subject {
            Subject::Features | Subject::Labels if magic == element::MAGIC || has_ending("npy") => {
                reader.array(Npy::open(path)?, subject)?;
            }
            Subject::Features if magic.starts_with(b"{") || has_ending("json") => {
                reader.feature_lists(path)?
            }
            _ => reader.table(path, subject)?,
        }
    }
    let Reader { importer, mut parts, lookup, label } = reader;
    if let Some(name) =
        parts.feature_names.iter().flatten().find(|name| Some(simplified(name)) == label)
    {
        bail!(
            "{} is the label in one file and would be a feature from another; leave it out with --ignore {name}",
            quoted(name)
        );
    }
    let lookup = lookup.context(
        "nothing says what the nodes are; give --nodes FILE, or --features FILE and --label-file \
         FILE",
    )?;
    (parts.edges, parts.dangling_edges) = edge_table::read(importer, edges, &lookup)?;
    refuse_sums(&lookup, &parts.edges)
        .with_context(|| nodes.unwrap_or(edges).display().to_string())?;
    parts.nodes = lookup.nodes();
    parts.ids = lookup.into_texts()?;
    Ok(parts)
}

/// A spreadsheet's last row of sums would pass for a node without edges.
fn refuse_sums(lookup: &IdLookup, edges: &[Edge]) -> Result<()> {
    let IdLookup::Named(ids) = lookup else { return Ok(()) };
    let last = ids.count() - 1;
    ensure!(
        !cell::is_one_of(ids.get(last), &["total", "totals", "grand total", "sum"])
            || edges.as_flattened().contains(&(last as u32)),
        "the last row, {}, looks like sums and no edge touches it; remove it, or move it up if \
         it is a node",
        quoted(ids.get(last))
    );
    Ok(())
}

struct Reader<'a, 'b> {
    importer: &'a mut Importer<'b>,
    parts: Parts,
    /// Set by the first file.
    lookup: Option<IdLookup>,
    /// As [`roles::Roles::customary_label`].
    label: Option<String>,
}

impl Reader<'_, '_> {
    fn array(&mut self, array: Npy, subject: Subject) -> Result<()> {
        let (rows, place) = (array.matrix()?.0, array.place.clone());
        let nodes = self.lookup.get_or_insert(IdLookup::Rows(rows)).nodes();
        check_rows(rows, nodes, &place)?;
        if subject == Subject::Features {
            self.parts.features = Some(self.importer.features(array)?.1);
            self.importer.note(format!("features: the rows of {place}, in the order of the nodes"));
        } else {
            self.parts.classes = Some(self.importer.classes(array, nodes)?);
            self.importer.note(format!("labels: the rows of {place}, in the order of the nodes"));
        }
        Ok(())
    }

    /// A JSON object from each node's id to the positions of its features that are 1.
    fn feature_lists(&mut self, path: &Path) -> Result<()> {
        let file = path.display().to_string();
        let lookup = self
            .lookup
            .as_ref()
            .with_context(|| format!("{file} needs a node table; give --nodes FILE"))?;
        let lists: BTreeMap<String, Vec<u32>> = read_json(path)?;
        check_rows(lists.len(), lookup.nodes(), &file)?;
        let width = check_width(
            lists.values().flatten().max().map_or(0, |&last| last as usize + 1),
            &file,
        )?;
        let mut features = FeatureEntries::new(self.importer.workspace);
        let mut has_list = vec![false; lookup.nodes()];
        for (id, mut ones) in lists {
            let node = lookup
                .find(&id)
                .with_context(|| format!("{file} has the id {}, which no node has", quoted(&id)))?
                as usize;
            ensure!(!has_list[node], "{file} has two lists for node {}; keep one", quoted(&id));
            has_list[node] = true;
            // A position that is listed twice is still a 1.
            ones.sort_unstable();
            ones.dedup();
            ones.iter().try_for_each(|&column| features.add(node, column as usize, 1.0))?;
        }
        self.parts.features = Some(features.finish(lookup.nodes(), width)?);
        self.importer.note(format!("features: {width} of 0 or 1, from the lists in {file}"));
        Ok(())
    }

    fn table(&mut self, path: &Path, subject: Subject) -> Result<()> {
        let (table, roles) = roles::open(
            self.importer,
            path,
            subject,
            self.lookup.as_ref(),
            self.parts.id_column.as_deref(),
        )?;
        let columns = table.columns.clone();
        self.label = roles.customary_label(&columns).or(self.label.take());
        let NodeRows { ids, lines, classes, split_parts, features } =
            node_rows::read(self.importer, table, &roles)?;
        let spill = &self.importer.workspace.spill;
        let node_of_row = match (&self.lookup, ids) {
            (Some(lookup), IdLookup::Named(ids)) => {
                let nodes = join(&ids, &lines, lookup, &columns, spill)?;
                if subject == Subject::Features {
                    check_rows(nodes.len(), lookup.nodes(), &columns.file)?;
                }
                nodes
            }
            (Some(lookup), without_ids) => {
                let rows = without_ids.nodes();
                check_rows(rows, lookup.nodes(), &columns.file)?;
                spill.collect(0..rows as u32)?
            }
            (None, ids) => {
                self.parts.id_column = roles.id.and_then(|id| columns.name(id)).map(String::from);
                spill.collect(0..self.lookup.insert(ids.simplified()).nodes() as u32)?
            }
        };
        let nodes = self.lookup.as_ref().map_or(0, IdLookup::nodes);

        let taken = features.finish(self.importer, &columns, &node_of_row)?;
        roles.explain(self.importer, &columns, &taken);
        if taken.features.is_some() {
            (self.parts.features, self.parts.feature_names) = (taken.features, taken.names);
        } else if subject == Subject::Features {
            bail!("{} has no numeric column, so it gives no features", columns.file);
        }
        if let Some(classes) = classes {
            self.parts.classes = Some(spread(classes, &node_of_row, nodes, spill)?);
        }
        if let Some(split_parts) = split_parts {
            ensure!(
                self.parts.splits.is_empty(),
                "{} gives a second split; keep one",
                columns.file
            );
            let split = splits::from_parts(
                node_of_row.iter().copied().zip(split_parts.iter().copied()),
                spill,
            )?;
            if split.train.is_empty() {
                self.importer.note(format!(
                    "warning: {} has no training node among its {}",
                    columns.file,
                    counted(nodes, "node")
                ));
            }
            self.parts.splits.push(split);
        }
        Ok(())
    }
}

/// The node of each row of a table that has ids of its own.
fn join(
    ids: &Interner,
    lines: &[u64],
    lookup: &IdLookup,
    columns: &Columns,
    spill: &Spill,
) -> Result<Buffer<u32>> {
    let (mut nodes, mut unknown, mut seen) =
        (spill.empty(), UnknownIds::default(), spill.zeros::<u8>(lookup.nodes())?);
    for (row, &line) in lines.iter().enumerate() {
        let Some(node) = lookup.find(ids.get(row)) else {
            unknown.add(line, [ids.get(row)]);
            continue;
        };
        let is_repeat = std::mem::replace(&mut seen[node as usize], 1) == 1;
        ensure!(
            !is_repeat,
            "{}: node {} has a row already; keep one",
            columns.place(line),
            quoted(ids.get(row))
        );
        nodes.push(node)?;
    }
    unknown.refuse(columns, lookup, "row", "add these nodes, or remove the rows")?;
    Ok(nodes)
}

/// Moves each row's labels to its node. Nodes without a row are unlabelled.
fn spread(
    Classes { labels, names }: Classes,
    node_of_row: &[u32],
    nodes: usize,
    spill: &Spill,
) -> Result<Classes> {
    fn moved<T: bytemuck::Pod + From<i8>>(
        entries: &[T],
        node_of_row: &[u32],
        nodes: usize,
        spill: &Spill,
    ) -> Result<Array<T>> {
        let width = entries.len() / node_of_row.len();
        let mut moved = spill.zeros(nodes * width)?;
        moved.fill(T::from(-1));
        for (row, &node) in entries.chunks(width).zip(node_of_row) {
            moved[node as usize * width..][..width].copy_from_slice(row);
        }
        moved.into_array()
    }
    let labels = match labels {
        Labels::Single(labels) => Labels::Single(moved(&labels, node_of_row, nodes, spill)?),
        Labels::Multi(labels) => Labels::Multi(moved(&labels, node_of_row, nodes, spill)?),
    };
    Ok(Classes { labels, names })
}
