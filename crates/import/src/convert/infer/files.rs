//! The files that a schema is made of, each with what an earlier schema says of it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use vrgnn_store::files::stem;
use vrgnn_store::schema::{EdgeTable, Holds, NodeTable, Schema};
use vrgnn_store::wording::{listed, quoted};
use vrgnn_store::{Expectation, TableFlags};

#[derive(Default)]
pub struct Files {
    pub nodes: Vec<NodeFile>,
    pub edges: Vec<EdgeFile>,
    /// The kinds of node that an earlier schema has, and no file.
    pub kinds_without_files: Vec<String>,
    /// Whether they come from a schema file, which must fit them exactly.
    pub are_written: bool,
    pub notes: Vec<String>,
    /// A folder's lists of the training, validation and test nodes, which count if no table has a split.
    pub lists: [Option<PathBuf>; 3],
    /// All that a folder holds of files which could have been used.
    pub others: Vec<PathBuf>,
}

/// What a file was given for.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Nodes,
    Features,
    Labels,
}

pub struct NodeFile {
    pub path: PathBuf,
    pub kind: String,
    pub subject: Subject,
    pub known: Option<NodeTable>,
}

pub struct EdgeFile {
    pub path: PathBuf,
    pub kind: String,
    pub known: Option<EdgeTable>,
}

/// Files with one stem are told apart by their folders.
fn names(paths: &[PathBuf], flag: &str) -> Result<Vec<String>> {
    let name = |path: &PathBuf| match paths.iter().filter(|other| stem(other) == stem(path)).count()
    {
        1 => stem(path),
        _ => format!("{}-{}", path.parent().map(stem).unwrap_or_default(), stem(path)),
    };
    let names = Vec::from_iter(paths.iter().map(name));
    for (index, name) in names.iter().enumerate() {
        ensure!(
            !names[..index].contains(name),
            "{flag} has two tables that would be called {}; give each once, and rename one if both are meant",
            quoted(name)
        );
    }
    Ok(names)
}

impl Files {
    /// Those that the user names. The files of features and of labels are about the first nodes.
    pub fn named(
        edges: &[PathBuf],
        nodes: &[PathBuf],
        flags: &TableFlags,
        model: Option<&Expectation>,
    ) -> Result<Self> {
        let edges = edges.iter().cloned().zip(names(edges, "--edges")?).collect();
        let nodes = nodes.iter().cloned().zip(names(nodes, "--nodes")?).collect();
        Self::called(edges, nodes, flags, model)
    }

    /// The same, where each file comes with the name of its kind.
    pub fn called(
        edges: Vec<(PathBuf, String)>,
        nodes: Vec<(PathBuf, String)>,
        flags: &TableFlags,
        model: Option<&Expectation>,
    ) -> Result<Self> {
        let mut files = Files::default();
        for (path, kind) in nodes {
            files.nodes.push(NodeFile { path, kind, subject: Subject::Nodes, known: None });
        }
        let is_needed = model.is_none_or(|model| model.needs_labels)
            || (files.nodes.is_empty() && flags.features.is_none());
        let labels = flags.label_file.as_ref().filter(|_| is_needed);
        for (path, subject) in
            [(flags.features.as_ref(), Subject::Features), (labels, Subject::Labels)]
        {
            let Some(path) = path.cloned() else { continue };
            let kind = files.nodes.first().map_or_else(|| stem(&path), |first| first.kind.clone());
            files.nodes.push(NodeFile { path, kind, subject, known: None });
        }
        for (path, kind) in edges {
            files.edges.push(EdgeFile { path, kind, known: None });
        }
        model.map_or(Ok(()), |model| files.pair_with(model)).map(|()| files)
    }

    pub fn written(schema: Schema) -> Self {
        let mut files = Files { are_written: true, notes: schema.notes, ..Files::default() };
        for table in schema.nodes {
            let Some(path) = table.file.clone() else {
                files.kinds_without_files.push(table.kind);
                continue;
            };
            let is_first = files.nodes.iter().all(|file| file.kind != table.kind);
            let subject = match table.holds {
                None if is_first => Subject::Nodes,
                Some(Holds::Features | Holds::Positions) => Subject::Features,
                _ if table.has_labels() => Subject::Labels,
                _ => Subject::Features,
            };
            files.nodes.push(NodeFile {
                path,
                kind: table.kind.clone(),
                subject,
                known: Some(table),
            });
        }
        for table in schema.edges {
            let path = table.file.clone().unwrap_or_default();
            files.edges.push(EdgeFile { path, kind: table.kind.clone(), known: Some(table) });
        }
        files
    }

    /// Gives each file its table in a model's schema. That goes by name, unless the model has only one.
    fn pair_with(&mut self, model: &Expectation) -> Result<()> {
        let schema = &model.recipe.schema;
        if schema.edges.is_empty() {
            let known = model.recipe.number_names.as_deref().map(NodeTable::of_features);
            self.nodes.iter_mut().for_each(|file| file.known = known.clone());
            return Ok(());
        }
        let mut kinds = schema.kinds();
        kinds.retain(|&kind| {
            let has_file = schema.nodes.iter().any(|table| table.kind == kind && table.has_file());
            self.kinds_without_files.extend((!has_file).then(|| kind.to_owned()));
            has_file
        });
        let mut given = Vec::from_iter(self.nodes.iter().map(|file| file.kind.clone()));
        given.sort();
        given.dedup();
        let paired = pair(&given, &kinds, "nodes")?;
        for index in 0..self.nodes.len() {
            let earlier = self.nodes[..index].iter().filter(|file| file.known.is_some());
            let kind = paired[given.binary_search(&self.nodes[index].kind).unwrap_or_default()];
            let place = earlier.filter(|file| file.kind == kind).count();
            self.nodes[index].kind = kind.to_owned();
            self.nodes[index].known = Some(merged(schema, kind, place));
        }
        self.nodes.sort_by_key(|file| kinds.iter().position(|&kind| kind == file.kind));

        let given = Vec::from_iter(self.edges.iter().map(|file| file.kind.clone()));
        let wanted = Vec::from_iter(schema.edges.iter().map(|table| &*table.kind));
        for (file, kind) in self.edges.iter_mut().zip(pair(&given, &wanted, "edges")?) {
            file.kind = kind.to_owned();
            file.known = schema.edges.iter().find(|table| table.kind == kind).cloned();
        }
        self.edges.sort_by_key(|file| wanted.iter().position(|&kind| kind == file.kind));
        Ok(())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.nodes.iter().map(|file| &*file.path).chain(self.edges.iter().map(|file| &*file.path))
    }

    /// Whether a kind of node has a file that was given for this.
    pub fn has(&self, kind: &str, subject: Subject) -> bool {
        self.nodes.iter().any(|file| file.kind == kind && file.subject == subject)
    }
}

/// The wanted name for each given one.
fn pair<'a>(given: &[String], wanted: &[&'a str], tables: &str) -> Result<Vec<&'a str>> {
    let find = |name: &String| match wanted {
        [only] => Some(*only),
        _ => wanted.iter().copied().find(|wanted| wanted.eq_ignore_ascii_case(name)),
    };
    let found =
        given.iter().map(find).collect::<Option<_>>().filter(|_| given.len() == wanted.len());
    found.with_context(|| {
        let [wanted, given] = [listed(wanted.iter().map(quoted)), listed(given.iter().map(quoted))];
        format!("the model's tables of {tables} are [{wanted}], and these are [{given}]; give the same ones, though a table of edges may have no rows")
    })
}

/// The kind's table at this place, with the headings of its others too, since a new export may
/// share its columns out among the files in another way.
fn merged(schema: &Schema, kind: &str, place: usize) -> NodeTable {
    let tables = Vec::from_iter(schema.nodes.iter().filter(|table| table.kind == kind));
    let mut table = tables.get(place).map_or_else(NodeTable::default, |&table| table.clone());
    for other in tables.iter().filter(|other| other.spelling.header != Some(false)) {
        for (key, column) in &other.columns {
            table.columns.entry(key.clone()).or_insert_with(|| column.clone());
        }
    }
    table
}
