//! Decides which columns of an edge table hold its ends, weights, kinds and dates.

use anyhow::{Result, bail, ensure};
use vrgnn_store::IdLookup;
use vrgnn_store::options::{COUNT, NO_WEIGHTS};
use vrgnn_store::schema::{Column, EdgeTable, Role, Type};
use vrgnn_store::wording::quoted;

use super::draft::{Draft, IGNORED};
use super::end_kinds::Ends;
use super::files::EdgeFile;
use super::profile::Probes;
use super::sought::Place;
use super::{Inference, ends};
use crate::table::{Placed, Reading, Table, cell, dates, neo4j_tag, simplified};

const KIND_HEADINGS: [&str; 9] = [
    "kind",
    "type",
    "relation",
    "edgekind",
    "edgetype",
    "relationtype",
    "relationshiptype",
    "relationship",
    "reltype",
];

impl<'a> Inference<'a> {
    fn edge_reading(&self) -> Reading<'static> {
        Reading {
            delimiter: self.flags.delimiter,
            header: self.flags.edges_header,
            skip: self.flags.edges_skip.unwrap_or(0),
            flags: "edges",
            ..Reading::BARE
        }
    }

    pub(super) fn gather_probes(&self) -> Result<Probes> {
        let mut probes = Probes::default();
        // A Matrix Market file counts from 1, unless the nodes do too.
        probes.add(b"0".to_vec());
        let of_edges = self
            .files
            .edges
            .iter()
            .map(|file| (&file.path, file.known.as_ref().map(|known| known.spelling)));
        let of_nodes = self
            .files
            .nodes
            .iter()
            .map(|file| (&file.path, file.known.as_ref().map(|known| known.spelling)));
        for (path, known) in of_edges.chain(of_nodes.skip(1)) {
            let delimiter = self.flags.delimiter.or(known.and_then(|known| known.delimiter));
            let reading = Reading { delimiter, skip: 0, ..self.edge_reading() };
            // A file that cannot be read gets its message when its turn comes.
            let cells = self.opener.top_cells(path, reading).unwrap_or_default();
            cells.into_iter().for_each(|cell| probes.add(cell));
        }
        Ok(probes)
    }

    /// The edge tables as they read before the nodes are known, as far as they can.
    pub(super) fn edge_tops(&self) -> impl Iterator<Item = Table> {
        self.files.edges.iter().filter_map(|file| {
            let is_heading = |cell: &[u8]| self.is_edge_heading(file, cell, None);
            let reading = Reading { is_heading: &is_heading, ..self.edge_reading() };
            let with_header = Reading { header: Some(true), ..reading };
            self.opener
                .table(&file.path, reading)
                .or_else(|_| self.opener.table(&file.path, with_header))
                .ok()
        })
    }

    fn is_edge_heading(&self, file: &EdgeFile, cell: &[u8], ids: Option<&IdLookup>) -> bool {
        let of_flags = [&self.flags.source_column, &self.flags.target_column].into_iter().flatten();
        let known = file.known.iter().filter(|known| known.spelling.header != Some(false));
        let of_kinds = self.kinds.iter().filter_map(|kind| kind.id_heading.as_ref());
        let named = of_flags.chain(known.flat_map(|known| known.columns.keys())).chain(of_kinds);
        let heading = simplified(cell);
        let is_named = !heading.is_empty()
            && heading.parse::<u64>().is_err()
            && named.into_iter().any(|name| simplified(name) == heading);
        let is_no_id = ids.is_none_or(|ids| ids.find(cell).is_none());
        ends::is_end_heading(cell) || (is_no_id && (is_named || ends::may_be_heading(cell)))
    }

    fn open_edge_table(&mut self, file: &EdgeFile) -> Result<Table> {
        let ids =
            self.probes.lookup(|id| self.kinds.iter().any(|kind| kind.holds(id)), self.spill)?;
        let headings = self.opener.top_cells(&file.path, self.edge_reading())?;
        let headings = std::collections::HashSet::<Vec<u8>>::from_iter(
            headings.into_iter().filter(|cell| self.is_edge_heading(file, cell, Some(&ids))),
        );
        let is_heading = |cell: &[u8]| headings.contains(cell) || ends::is_end_heading(cell);
        // Where the edges say what the nodes are, no id is unknown, and ids cannot tell a header.
        let knows_ids = self.kinds.iter().any(|kind| !kind.is_open);
        let reading = Reading {
            is_heading: &is_heading,
            ids: knows_ids.then_some((&ids, 2)),
            ..self.edge_reading()
        };
        self.open(
            &file.path,
            reading,
            file.known.as_ref().map(|known| (known.spelling, &known.columns)),
        )
    }

    pub(super) fn add_edge_table(&mut self, index: usize) -> Result<()> {
        let file = &self.files.edges[index];
        let table = self.open_edge_table(file)?;
        let columns = &table.columns;
        let mut described = EdgeTable {
            kind: file.kind.clone(),
            file: Some(file.path.clone()),
            spelling: table.spelling,
            count_rows: !self.flags.edge_summary.is_empty(),
            ..file.known.clone().unwrap_or_default()
        };
        described.count_rows |= file.known.as_ref().is_some_and(|known| known.count_rows);
        if table.sample.rows() == 0 {
            return self.add_empty_edge_table(described);
        }
        let known = match &file.known {
            Some(known) if self.files.are_written => Placed::all(&known.columns, columns)?,
            Some(known) => Placed::present(&known.columns, columns),
            None => Placed(Vec::new()),
        };
        let mut draft = Draft::new(columns, known);
        self.follow_edge_flags(&mut draft, file)?;
        let named = [Role::Source, Role::Target].map(|role| draft.with(role).pop());
        let ends = ends::choose(&table, named, draft.free(), &self.kinds)?;
        draft.give(Role::Source, [ends[0]])?;
        draft.give(Role::Target, [ends[1]])?;
        self.find_attributes(&mut draft, &table, file)?;
        self.settle_time(&mut draft, &table, file)?;
        draft.leave_out_rest("--edge-weight, --edge-summary and --edge-kind take such columns");
        described.count_rows |= draft.has(Role::Summary);

        let ends = Ends { path: &file.path, table: &table, columns: ends };
        let said = match &self.flags.ends[..] {
            [] => None,
            [only] => Some(&**only),
            each if each.len() == self.files.edges.len() => Some(&*each[index]),
            _ => bail!("give --ends once, or once for each table of edges"),
        };
        if said.is_some() || file.known.is_none() {
            [described.from, described.to] = self.kinds_at(&ends, said)?;
        }
        let kinds = || {
            self.kinds.iter().filter(|kind| {
                described.from.contains(&kind.name) || described.to.contains(&kind.name)
            })
        };
        if !self.files.are_written {
            described.counts_from_one =
                table.matrix_size.is_some() && kinds().any(|kind| kind.holds(b"0"));
            described.symmetric =
                table.first_line.contains("%matrixmarket") && !table.first_line.contains("general");
        }
        ensure!(
            !table.first_line.contains("%matrixmarket") || table.first_line.contains("coordinate"),
            "{} is a dense Matrix Market file; save the matrix as a sparse one",
            columns.file
        );
        if table.matrix_size.is_none() {
            self.refuse_unsure_origin(&ends, &described)?;
        }
        described.columns = draft.finish(|column, roles, named| {
            Column::new(
                named.unwrap_or_else(|| edge_column_type(&table, column, roles)),
                Vec::new(),
            )
        });
        self.schema.edges.push(described);
        Ok(())
    }

    /// A table without rows shows nothing, but still gives the features that the user has asked for.
    fn add_empty_edge_table(&mut self, mut described: EdgeTable) -> Result<()> {
        let summarised = self.flags.edge_summary.iter().filter(|name| *name != COUNT);
        for name in summarised {
            described.columns.insert(name.clone(), Column::new(Type::Number, vec![Role::Summary]));
        }
        if described.from.is_empty() {
            let Some(first) = self.kinds.first() else {
                bail!(
                    "there are no edges and no table of nodes, so there are no nodes; give --nodes FILE"
                );
            };
            described.from = vec![first.name.clone()];
            described.to = described.from.clone();
        }
        self.schema.edges.push(described);
        Ok(())
    }

    fn follow_edge_flags(&mut self, draft: &mut Draft, file: &EdgeFile) -> Result<()> {
        let flags = self.flags;
        let columns = draft.columns;
        let place = Place { columns, table: &file.kind, takes_positions: true };
        let is_column = |name: &String| {
            ![COUNT, NO_WEIGHTS].contains(&&**name) || !columns.named(name).is_empty()
        };
        let weight = self.given.rules.edge_weight.clone().filter(is_column);
        let summarised =
            Vec::from_iter(flags.edge_summary.iter().filter(|name| is_column(name)).cloned());
        let sought = &mut self.sought;
        let ignored =
            sought.find(Place { takes_positions: false, ..place }, &flags.ignore, "--ignore");
        let source = sought.find_one(place, &flags.source_column, "--source-column");
        let target = sought.find_one(place, &flags.target_column, "--target-column");
        let weight = sought.find_one(place, &weight, "--edge-weight");
        let kind = sought.find_one(place, &flags.edge_kind, "--edge-kind");
        let time = sought.find_one(place, &flags.edge_time, "--edge-time");
        let split_by = flags.split_by.clone().filter(|_| self.rules.is_of_links());
        let order = sought.find_one(place, &split_by, "--split-by");
        let summarised = sought.find(place, &summarised, "--edge-summary");
        if self.files.edges.len() == 1 {
            sought.finish_but_for("--ignore")?;
        }
        ensure!(
            source.is_none() || source != target,
            "{}: {} cannot be both ends of an edge; name two columns",
            columns.file,
            columns.titles(source)
        );
        // A node table's column, such as `target`, may share its heading with an end.
        let is_end = |&column: &usize| {
            columns.name(column).is_some_and(|name| ends::is_end_heading(name.as_bytes()))
        };
        draft.leave_out(ignored.into_iter().filter(|column| !is_end(column)), IGNORED);
        draft.give(Role::Source, source)?;
        draft.give(Role::Target, target)?;
        draft.give(Role::Weight, weight)?;
        draft.give(Role::Kind, kind)?;
        draft.give(Role::Time, time)?;
        draft.give(Role::Order, order)?;
        draft.give(Role::Summary, summarised)?;

        let keeps_weights = self.given.rules.edge_weight.is_none();
        let keeps_time = self.rules.edges_before.is_some();
        let roles = [Role::Source, Role::Target, Role::Kind, Role::Summary].into_iter();
        let roles = roles
            .chain(keeps_weights.then_some(Role::Weight))
            .chain(keeps_time.then_some(Role::Time))
            .chain(self.needs_labels().then_some(Role::Order));
        roles.into_iter().try_for_each(|role| draft.give_as_known(role))?;
        let known = file
            .known
            .iter()
            .flat_map(|known| vrgnn_store::schema::keys_with(&known.columns, Role::Weight));
        if let Some(name) =
            known.into_iter().next().filter(|_| keeps_weights && !draft.has(Role::Weight))
        {
            ensure!(
                flags.ignore.iter().any(|ignored| ignored.eq_ignore_ascii_case(name)),
                "{} has no column {}, which gave the model's edges their weights; add it",
                columns.file,
                quoted(name)
            );
        }
        Ok(())
    }

    fn find_attributes(&self, draft: &mut Draft, table: &Table, file: &EdgeFile) -> Result<()> {
        if self.has_precedent() || file.known.is_some() {
            return Ok(());
        }
        let columns = &table.columns;
        // Neo4j writes a type after a heading, and has only the tag above an edge's kind.
        let headed = |headings: &[&str]| {
            let is_headed = |name: &str| match neo4j_tag(name) {
                Some(("TYPE", _)) => headings.contains(&"type"),
                _ => headings.contains(&&*simplified(name.split(':').next().unwrap_or(name))),
            };
            let mut found = columns.matching(is_headed);
            found.sort_by_key(|&column| columns.name(column).map(simplified));
            found
        };
        if self.given.rules.edge_weight.is_none() {
            let is_open = |column: &usize| {
                (draft.is_free(*column) || draft.with(Role::Summary).contains(column))
                    && !table.sample.column(*column).all(cell::is_missing)
            };
            let weight = headed(&["weight", "weights", "edgeweight"]).into_iter().find(is_open);
            draft.give(Role::Weight, weight)?;
        }
        if self.flags.edge_kind.is_none() {
            let kind = headed(&KIND_HEADINGS).into_iter().find(|&column| draft.is_free(column));
            draft.give(Role::Kind, kind)?;
        }
        Ok(())
    }

    /// Edges that never name the row 0 may count from 1, and each node would then get the next one's row.
    fn refuse_unsure_origin(&self, ends: &Ends, described: &EdgeTable) -> Result<()> {
        for kind in self.kinds.iter().filter(|kind| kind.has_unsure_origin) {
            let at_ends = [&described.from, &described.to].map(|kinds| kinds.contains(&kind.name));
            let columns =
                Vec::from_iter((0..2).filter(|&end| at_ends[end]).map(|end| ends.columns[end]));
            let mut is_named = self.spill.zeros::<u8>(kind.rows + 1)?;
            let rows = IdLookup::Rows(kind.rows + 1);
            let names_first =
                self.opener.spelt(ends.path, ends.table.spelling, "edges")?.any_batch(|batch| {
                    let named = columns.iter().flat_map(|&column| batch.column(column));
                    named.filter_map(|id| rows.find(id)).for_each(|row| is_named[row as usize] = 1);
                    Ok(is_named[0] == 1 || columns.is_empty())
                })?;
            let named = is_named.iter().filter(|&&is_named| is_named == 1).count();
            ensure!(
                names_first || (is_named[kind.rows] == 0 && (2 * named < kind.rows || named <= 2)),
                "{}: no edge names the node 0, and the nodes have no ids of their own, so the edges may count \
                 their rows from 1; pass --first-id 1 if they do, or else --first-id 0",
                ends.table.columns.file
            );
        }
        Ok(())
    }
}

/// Only a role gives an edge's column a use, so its first rows are enough to go by.
fn edge_column_type(table: &Table, column: usize, roles: &[Role]) -> Type {
    let mut filled = table.sample.column(column).filter(|cell| !cell::is_missing(cell));
    match roles {
        [Role::Source | Role::Target] => Type::Key,
        [Role::Kind] => Type::Category,
        _ if filled.clone().next().is_none() => Type::Other,
        _ if filled.clone().any(dates::is_date) && !filled.clone().any(cell::is_numeric) => {
            Type::Date
        }
        _ if !roles.is_empty() || filled.all(cell::is_numeric) => Type::Number,
        _ => Type::Category,
    }
}
