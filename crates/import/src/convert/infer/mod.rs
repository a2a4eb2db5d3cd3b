//! Makes a schema of some files. Every guess about tables is made here, and none in `read`.
//!
//! For each question a flag counts first, then an earlier schema, then what a file declares and
//! its headings say, and last its values. Where two readings are left, it stops.

mod column_types;
mod counters;
mod draft;
mod edge_roles;
mod edge_times;
mod end_kinds;
pub(crate) mod ends;
mod files;
pub mod folder;
mod keys;
mod kinds;
mod kinship;
mod node_features;
mod node_files;
mod node_roles;
mod profile;
mod sought;
mod spelling;

use anyhow::{Result, bail, ensure};
use vrgnn_store::buffer::Spill;
use vrgnn_store::options::COUNT;
use vrgnn_store::schema::{NodeTable, ONLY_EDGES, ONLY_KIND, Role, Schema};
use vrgnn_store::wording::{listed, quoted};
use vrgnn_store::{Expectation, ImportOptions, Rules, TableFlags};

use super::Importer;
use super::opener::Opener;
pub use files::Files;
use kinds::Kind;
use profile::Probes;
use sought::Sought;

struct Inference<'a> {
    given: &'a ImportOptions,
    /// The given ones, with those that a folder or a layout implies.
    flags: &'a TableFlags,
    rules: &'a Rules,
    model: Option<&'a Expectation>,
    files: &'a Files,
    opener: &'a Opener,
    spill: &'a Spill,
    probes: Probes,
    sought: Sought,
    kinds: Vec<Kind>,
    schema: Schema,
}

pub fn infer(importer: &mut Importer, files: &Files, flags: &TableFlags) -> Result<Schema> {
    let spill = &importer.workspace.spill;
    files.paths().try_for_each(|path| importer.opener.prepare(path, &spill.folder))?;
    let mut inference = Inference {
        given: importer.given,
        flags,
        rules: &importer.rules,
        model: importer.given.expectation(),
        files,
        opener: &importer.opener,
        spill,
        probes: Probes::default(),
        sought: Sought::default(),
        kinds: Vec::new(),
        schema: Schema { notes: files.notes.clone(), ..Schema::default() },
    };
    inference.probes = inference.gather_probes()?;
    files.nodes.iter().try_for_each(|file| inference.add_node_table(file))?;
    inference.sought.finish_but_for("--ignore")?;
    inference.put_labels_first()?;
    inference.kinds.extend(files.kinds_without_files.iter().cloned().map(Kind::without_table));
    (0..files.edges.len()).try_for_each(|index| inference.add_edge_table(index))?;
    inference.sought.finish_but_for("")?;
    inference.refuse_unreached_kinds()?;
    inference.finish()
}

impl Inference<'_> {
    /// Whether an earlier schema or a model says which columns count, so that no other does.
    fn has_precedent(&self) -> bool {
        self.files.are_written || self.model.is_some()
    }

    fn needs_labels(&self) -> bool {
        self.model.is_none_or(|model| model.needs_labels)
    }

    fn note(&mut self, text: String) {
        if !self.schema.notes.contains(&text) {
            self.schema.notes.push(text);
        }
    }

    /// Predictions are for the first kind of node.
    fn put_labels_first(&mut self) -> Result<()> {
        let labelled = Vec::from_iter(self.schema.nodes.iter().filter(|table| table.has_labels()));
        let Some(first) = labelled.first() else { return Ok(()) };
        if labelled.len() > 1 {
            let files = labelled.iter().filter_map(|table| table.file.as_deref());
            bail!(
                "{} each have labels, and only one table may; name its column as in --label {}.COLUMN, \
                 or join them if their nodes are of one kind",
                listed(files.map(std::path::Path::display)),
                first.kind
            );
        }
        let kind = first.kind.clone();
        self.schema.nodes.sort_by_key(|table| table.kind != kind);
        Ok(())
    }

    fn finish(self) -> Result<Schema> {
        let mut schema = self.schema;
        for kind in self.kinds {
            if schema.nodes.iter().all(|table| table.kind != kind.name) {
                schema.nodes.push(NodeTable {
                    kind: kind.name,
                    open: true,
                    ..NodeTable::default()
                });
            }
        }
        schema.rules = self.rules.clone();
        let splits = [Role::Split, Role::Order].into_iter().chain(Role::MASKS);
        let has_split = splits.into_iter().any(|role| schema.keys_with(role).next().is_some());
        if !has_split
            && !schema.rules.asks_for_split()
            && !schema.rules.is_of_links()
            && schema.nodes.iter().any(NodeTable::has_labels)
        {
            [schema.rules.train_nodes, schema.rules.val_nodes, schema.rules.test_nodes] =
                self.files.lists.clone();
        }
        let taken = Vec::from_iter(
            schema.files().map(|file| file.clone()).chain(self.flags.label_file.clone()),
        );
        let unused =
            self.files.others.iter().filter(|file| !taken.contains(file) && self.model.is_none());
        let unused =
            listed(unused.filter_map(|file| Some(quoted(file.file_name()?.as_encoded_bytes()))));
        schema.notes.extend(
            (!unused.is_empty()).then(|| format!("warning: left unused the files {unused}")),
        );
        // A column of weights has that role, and needs no rule.
        let has_weights = schema.keys_with(Role::Weight).next().is_some();
        schema.rules.edge_weight.take_if(|name| name != COUNT || has_weights);
        if let Some(cutoff) = &schema.rules.edges_before {
            ensure!(
                schema.keys_with(Role::Time).next().is_some(),
                "--edges-before {} needs a column of dates in a table of edges; name it with --edge-time, or drop the flag",
                quoted(cutoff)
            );
        }
        // A name that tells nothing apart is left out, so that a model does not depend on its files' names.
        if schema.kinds().len() == 1 {
            schema.nodes.iter_mut().for_each(|table| table.kind = ONLY_KIND.into());
            for table in &mut schema.edges {
                table.from = vec![ONLY_KIND.into()];
                table.to = vec![ONLY_KIND.into()];
            }
        }
        if let [only] = &mut schema.edges[..] {
            only.kind = ONLY_EDGES.into();
        }
        Ok(schema)
    }
}
