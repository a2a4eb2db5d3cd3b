//! The user's own tables: one of edges, and what is known of the nodes in up to three files.

mod counters;
mod edge_summary;
pub mod edge_table;
pub mod ends;
mod feature_columns;
mod feature_json;
mod keys;
mod node_rows;
mod roles;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::categories::NO_VALUE;
use super::labels::Classes;
use super::{Importer, Parts, UnknownIds, check_rows, splits};
use crate::data::buffer::{Buffer, Spill};
use crate::data::graph::Edge;
use crate::data::ids::Interner;
use crate::data::npy::Npy;
use crate::data::table::{Columns, cell, open_with_magic, simplified};
use crate::data::wording::{counted, quoted};
use crate::data::{IdLookup, Labels, element};
use node_rows::NodeRows;
use roles::{Earlier, Sought, Subject};

/// Without a node table, the file of features or of labels says what the nodes are.
pub fn read(importer: &mut Importer, edges: &Path, nodes: Option<&Path>) -> Result<Parts> {
    let features = importer.options.features.clone();
    let is_needed = importer.options.needs_labels() || (nodes.is_none() && features.is_none());
    let labels = importer.options.label_file.clone().filter(|_| is_needed);
    let parts = Parts { are_tables: true, ..Parts::default() };
    let mut reader = Reader {
        importer,
        edges,
        parts,
        lookup: None,
        has_order: true,
        label: None,
        sought: Sought::default(),
    };
    for (subject, path) in [
        (Subject::Nodes, nodes),
        (Subject::Features, features.as_deref()),
        (Subject::Labels, labels.as_deref()),
    ] {
        path.map_or(Ok(()), |path| reader.file(path, subject))?;
    }
    let Reader { importer, mut parts, lookup, label, sought, .. } = reader;
    sought.finish()?;
    let names = parts
        .feature_names
        .iter()
        .flatten()
        .chain(parts.categories.iter().map(|column| &column.name));
    if let Some(name) = names.into_iter().find(|name| Some(simplified(name)) == label) {
        bail!(
            "{} is the label in one file and would be a feature from another; leave it out with --ignore {name}",
            quoted(name)
        );
    }
    let lookup = lookup.context(
        "nothing says what the nodes are; give --nodes FILE, or --features FILE and --label-file \
         FILE",
    )?;
    edge_table::read(importer, edges, &lookup, &mut parts)?;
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
    edges: &'a Path,
    parts: Parts,
    /// Set by the first file.
    lookup: Option<IdLookup>,
    /// Whether the nodes have an order that another file's rows can follow.
    has_order: bool,
    /// As [`roles::Roles::customary_label`].
    label: Option<String>,
    sought: Sought,
}

impl Reader<'_, '_> {
    fn file(&mut self, path: &Path, subject: Subject) -> Result<()> {
        // A pipe can be read only once, and is taken for a table.
        let magic = if path.is_file() { open_with_magic(path)?.0 } else { Vec::new() };
        let has_ending = |ending: &str| path.extension().is_some_and(|own| own == ending);
        let is_array = subject != Subject::Nodes && (magic == element::MAGIC || has_ending("npy"));
        let is_json =
            subject == Subject::Features && (magic.starts_with(b"{") || has_ending("json"));
        let options = &self.importer.options;
        if !is_array && !is_json {
            return self.headed_table(path, subject);
        }
        let (flag, columns) = match subject {
            Subject::Labels => ("--label", &options.label),
            _ => ("--feature-columns", &options.feature_columns),
        };
        ensure!(
            columns.is_empty(),
            "{flag} names a table's columns, and {} is no table; drop one of the two",
            path.display()
        );
        if is_array {
            return self.array(path, subject);
        }
        let is_first = self.lookup.is_none();
        feature_json::read(self.importer, path, &mut self.lookup, &mut self.parts)?;
        self.has_order = !is_first || matches!(self.lookup, Some(IdLookup::Rows(_)));
        Ok(())
    }

    /// `--nodes-header` is about the first file. It holds for a later one only if that cannot be read without it.
    fn headed_table(&mut self, path: &Path, subject: Subject) -> Result<()> {
        let options = &self.importer.options;
        let shared = options.nodes_header;
        let own = match subject {
            Subject::Nodes => shared,
            Subject::Features => options.preparation.features_header,
            Subject::Labels => options.preparation.labels_header,
        };
        if self.lookup.is_none() || own.is_some() || shared.is_none() || !keys::can_reread(path) {
            return self.table(path, subject, own.or(shared));
        }
        let notes = self.importer.notes.len();
        self.table(path, subject, None).or_else(|error| {
            self.importer.notes.truncate(notes);
            self.table(path, subject, shared).map_err(|_| error)
        })
    }

    fn check_order(&self, rows: usize, nodes: usize, place: &str) -> Result<()> {
        ensure!(
            self.has_order,
            "{place} has no ids, and the nodes of a JSON file have no order; add a column of ids"
        );
        check_rows(rows, nodes, place)
    }

    fn array(&mut self, path: &Path, subject: Subject) -> Result<()> {
        let array = Npy::open(path)?;
        let (rows, place) = (array.matrix()?.0, array.place.clone());
        let nodes = self.lookup.get_or_insert(IdLookup::Rows(rows)).nodes();
        self.check_order(rows, nodes, &place)?;
        if subject == Subject::Features {
            let mut numbers = self.importer.numbers(array, &[])?;
            if !numbers.offsets.is_empty() {
                numbers = self.importer.numbers(Npy::open(path)?, &numbers.offsets)?;
            }
            self.parts.features = Some(numbers.features);
            self.parts.feature_offsets = numbers.offsets;
            self.importer.note(format!("features: the rows of {place}, in the order of the nodes"));
        } else {
            self.parts.classes = Some(self.importer.classes(array, nodes)?);
            self.importer.note(format!("labels: the rows of {place}, in the order of the nodes"));
        }
        Ok(())
    }

    fn table(&mut self, path: &Path, subject: Subject, header: Option<bool>) -> Result<()> {
        let earlier = Earlier {
            edges: self.edges,
            lookup: self.lookup.as_ref(),
            id_heading: self.parts.id_column.as_deref(),
            sought: &mut self.sought,
        };
        let (table, roles) = roles::open(self.importer, path, subject, header, earlier)?;
        let columns = table.columns.clone();
        self.label = roles.customary_label(&columns).or(self.label.take());
        let NodeRows { ids, lines, classes, split_parts, split_keys, features, mut categories } =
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
                self.check_order(rows, lookup.nodes(), &columns.file)?;
                spill.collect(0..rows as u32)?
            }
            (None, ids) => {
                self.parts.id_column = roles.id.and_then(|id| columns.name(id)).map(String::from);
                roles.id.inspect(|&id| self.importer.remember("id", columns.reference(id)));
                spill.collect(0..self.lookup.insert(ids.simplified()).nodes() as u32)?
            }
        };
        let nodes = self.lookup.as_ref().map_or(0, IdLookup::nodes);

        let taken = features.finish(self.importer, &columns, &node_of_row)?;
        categories.retain(|(column, _)| !taken.columns.contains(column));
        roles.explain(
            self.importer,
            &columns,
            &taken,
            &Vec::from_iter(categories.iter().map(|(column, _)| *column)),
        );
        if taken.features.is_some() {
            self.parts.features = taken.features;
            self.parts.feature_names = taken.names;
            self.parts.feature_offsets = taken.offsets;
        } else if subject == Subject::Features && categories.is_empty() {
            bail!("{} has no numeric column, so it gives no features", columns.file);
        }
        // A column that two files have is one category.
        categories.retain(|(_, new)| self.parts.categories.iter().all(|old| old.name != new.name));
        for (_, mut category) in categories {
            category.codes = spread(&category.codes, NO_VALUE, &node_of_row, nodes, spill)?;
            self.parts.categories.push(category);
        }
        if let Some(Classes { labels, names, offsets }) = classes {
            let labels = match labels {
                Labels::Single(labels) => {
                    Labels::Single(spread(&labels, -1, &node_of_row, nodes, spill)?.into_array()?)
                }
                Labels::Multi(labels) => {
                    Labels::Multi(spread(&labels, -1, &node_of_row, nodes, spill)?.into_array()?)
                }
                Labels::Quantities(targets) => Labels::Quantities(
                    spread(&targets, f32::NAN, &node_of_row, nodes, spill)?.into_array()?,
                ),
            };
            self.parts.classes = Some(Classes { labels, names, offsets });
            self.importer.remember(
                "label",
                Vec::from_iter(roles.labels.iter().map(|&column| columns.reference(column))),
            );
        }
        if let Some(keys) = split_keys {
            self.parts.split_keys = Some(spread(&keys, f64::NAN, &node_of_row, nodes, spill)?);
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

/// Moves each row's entries to its node. Nodes without a row get `absent`.
fn spread<T: bytemuck::Pod>(
    entries: &[T],
    absent: T,
    node_of_row: &[u32],
    nodes: usize,
    spill: &Spill,
) -> Result<Buffer<T>> {
    let width = entries.len() / node_of_row.len();
    let mut moved = spill.zeros(nodes * width)?;
    moved.fill(absent);
    for (row, &node) in entries.chunks(width).zip(node_of_row) {
        moved[node as usize * width..][..width].copy_from_slice(row);
    }
    Ok(moved)
}
