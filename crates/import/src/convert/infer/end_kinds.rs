//! Decides whether the two ends of an edge are one kind of node or two, and which.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use vrgnn_store::IdLookup;
use vrgnn_store::ids::Interner;
use vrgnn_store::schema::ONLY_KIND;
use vrgnn_store::wording::{listed, quoted};

use super::Inference;
use super::kinds::{Kind, noun};
use super::kinship::{may_name_two_kinds, name_one_kind};
use super::profile::canonical;
use crate::table::{Table, neo4j_tag};

/// Fewer edges with no id in common say nothing.
const LEAST_DISJOINT_ROWS: usize = 4;
/// Two counts end far apart if they differ by so much and by such a factor, for either pair here.
const LEAST_GAPS: [(f64, f64); 2] = [(8.0, 1.15), (5.0, 2.0)];

const NAME_THE_ENDS: &str = "pass --ends different if so, or else --ends same";

fn whole(id: &[u8]) -> Option<u32> {
    IdLookup::Rows(u32::MAX as usize).find(id)
}

/// The whole numbers at one end of the edges.
struct Count {
    first: f64,
    last: f64,
    is_unbroken: bool,
}

/// The two columns of an edge table that hold its ends.
pub struct Ends<'a> {
    pub path: &'a Path,
    pub table: &'a Table,
    pub columns: [usize; 2],
}

impl Ends<'_> {
    fn heading(&self, end: usize) -> Option<&str> {
        self.table.columns.name(self.columns[end])
    }

    fn titles(&self) -> String {
        let [source, target] = self.columns.map(|column| self.table.columns.title(column));
        format!("{}: {source} and {target}", self.table.columns.file)
    }

    fn are_whole_numbers(&self) -> bool {
        let mut ids = self.columns.iter().flat_map(|&column| self.table.sample.column(column));
        ids.all(|id| whole(id).is_some())
    }

    /// The share of an end's first ids that a kind has.
    fn share(&self, end: usize, kind: &Kind) -> f64 {
        let held = self.table.sample.column(self.columns[end]).filter(|id| kind.holds(id));
        held.count() as f64 / self.table.sample.rows().max(1) as f64
    }

    /// What the file itself says: Neo4j's kinds, KONECT's `bip`, or a matrix that is not square.
    fn are_declared_different(&self) -> Option<bool> {
        let kinds =
            [0, 1].map(|end| self.heading(end).and_then(neo4j_tag).and_then(|(_, kind)| kind));
        let is_bipartite = self.table.first_line.trim_start_matches(['%', ' ']).starts_with("bip ");
        match (kinds, self.table.matrix_size) {
            ([Some(source), Some(target)], _) => Some(source != target),
            (_, Some([rows, columns])) => Some(rows != columns),
            _ => is_bipartite.then_some(true),
        }
    }
}

impl Inference<'_> {
    /// The kinds that each end may be. `said` is this table's `--ends`.
    pub(super) fn kinds_at(&mut self, ends: &Ends, said: Option<&str>) -> Result<[Vec<String>; 2]> {
        let named = [0, 1].map(|end| self.named_kind(ends, end));
        let are_different = match said {
            Some("same") => false,
            Some("different") => true,
            Some(names) => {
                let Some((source, target)) = names.split_once(',') else {
                    bail!(
                        "--ends takes `same`, `different`, or two kinds of node such as `customers,merchants`"
                    );
                };
                return Ok([source, target].map(|name| vec![self.kind_called(name.trim())]));
            }
            None => self.are_different(ends, named)?,
        };
        if are_different {
            return Ok(self.two_kinds(ends, named)?.map(|kind| vec![kind]));
        }
        let kinds = self.shared_kinds(ends, named)?;
        Ok([kinds.clone(), kinds])
    }

    fn named_kind(&self, ends: &Ends, end: usize) -> Option<usize> {
        let heading = ends.heading(end)?;
        let mut named = (0..self.kinds.len()).filter(|&kind| self.kinds[kind].is_named_by(heading));
        named.next().filter(|_| named.next().is_none())
    }

    /// Adds the kind if it has no table.
    fn kind_called(&mut self, name: &str) -> String {
        let found = self.kinds.iter().position(|kind| kind.name.eq_ignore_ascii_case(name));
        let index = found.unwrap_or_else(|| {
            self.kinds.push(Kind::without_table(name.to_owned()));
            self.kinds.len() - 1
        });
        self.kinds[index].name.clone()
    }

    /// By the first rule that applies, as docs/tables.md lists them.
    fn are_different(&self, ends: &Ends, named: [Option<usize>; 2]) -> Result<bool> {
        if let Some(declared) = ends.are_declared_different() {
            return Ok(declared);
        }
        if let [Some(source), Some(target)] = named {
            return Ok(source != target);
        }
        let headings = ends.heading(0).zip(ends.heading(1)).map(<[&str; 2]>::from);
        // Links are often between two kinds that are each numbered from the start.
        let is_of_links = self.rules.is_of_links();
        if is_of_links && headings.iter().flatten().all(|heading| noun(heading).is_empty()) {
            self.refuse_counts_apart(ends)?;
        }
        if headings.is_some_and(name_one_kind) {
            return Ok(false);
        }
        let with_tables = self.kinds.iter().filter(|kind| kind.rows > 0);
        let is_held = |end: usize| with_tables.clone().any(|kind| ends.share(end, kind) > 0.0);
        let shares_table =
            with_tables.clone().any(|kind| (0..2).all(|end| ends.share(end, kind) > 0.0));
        let may_differ = !shares_table
            && (is_held(0) || is_held(1) || with_tables.count() == 0)
            && ends.table.sample.rows() >= LEAST_DISJOINT_ROWS;
        if may_differ && self.are_disjoint(ends)? {
            return Ok(true);
        }
        if headings.is_some_and(may_name_two_kinds) {
            ensure!(
                !(is_of_links && ends.are_whole_numbers()),
                "{} share their numbers, but may be two kinds of node; {NAME_THE_ENDS}",
                ends.titles()
            );
            self.refuse_counts_apart(ends)?;
        }
        Ok(false)
    }

    fn refuse_counts_apart(&self, ends: &Ends) -> Result<()> {
        ensure!(
            !self.count_apart(ends)?,
            "{} count to very different ends, so they may be two kinds of node that share their numbers; \
             {NAME_THE_ENDS}",
            ends.titles()
        );
        Ok(())
    }

    /// Whether no id occurs at both ends.
    fn are_disjoint(&self, ends: &Ends) -> Result<bool> {
        let mut ids = Interner::new(self.spill)?;
        let mut first_ends = self.spill.empty::<u8>();
        let table = self.opener.spelt(ends.path, ends.table.spelling, "edges")?;
        let columns = ends.columns;
        let overlap = table.any_batch(|batch| {
            for (end, column) in (0..).zip(columns) {
                for id in batch.column(column) {
                    match ids.insert(&canonical(id))? {
                        (_, true) => first_ends.push(end)?,
                        (number, false) if first_ends[number as usize] != end => return Ok(true),
                        _ => {}
                    }
                }
            }
            Ok(false)
        });
        Ok(!overlap?)
    }

    /// Whether one end is a count of its own, from 0 or 1 with hardly a gap, which shares numbers
    /// with the other and ends far from it.
    fn count_apart(&self, ends: &Ends) -> Result<bool> {
        if !ends.are_whole_numbers() {
            return Ok(false);
        }
        let open = || self.opener.spelt(ends.path, ends.table.spelling, "edges");
        let are_far = |[one, other]: [f64; 2]| {
            let near = one.min(other);
            LEAST_GAPS
                .iter()
                .any(|(difference, ratio)| one.max(other) >= (near + difference).max(ratio * near))
        };
        // Most files have one kind, and soon show that both ends reach the last rows of its table.
        let rows = self
            .kinds
            .iter()
            .filter(|kind| kind.counts_from.is_some())
            .map(|kind| kind.rows as f64)
            .reduce(f64::max);
        let mut lasts = [0.0f64; 2];
        let columns = ends.columns;
        open()?.any_batch(|batch| {
            for (last, column) in lasts.iter_mut().zip(columns) {
                *last = last.max(batch.column(column).filter_map(whole).max().unwrap_or(0).into());
            }
            Ok(rows.is_some_and(|rows| {
                lasts.iter().all(|&last| last <= rows && !are_far([last, rows]))
            }))
        })?;
        if !are_far(lasts) {
            return Ok(false);
        }
        let mut seen = [self.spill.empty::<u32>(), self.spill.empty()];
        open()?.for_each_batch(|batch| {
            for (seen, column) in seen.iter_mut().zip(columns) {
                batch.column(column).filter_map(whole).try_for_each(|id| seen.push(id))?;
            }
            Ok(())
        })?;
        let [source, target] = seen.map(|mut ids| {
            ids.sort_unstable();
            let last = f64::from(ids.last().copied().unwrap_or(0));
            let distinct = ids.chunk_by(|a, b| a == b).count() as f64;
            let first = f64::from(ids.first().copied().unwrap_or(0));
            Count { first, last, is_unbroken: first <= 1.0 && distinct >= 0.9 * last }
        });
        Ok((source.is_unbroken || target.is_unbroken)
            && source.first.max(target.first) <= source.last.min(target.last))
    }

    fn two_kinds(&mut self, ends: &Ends, mut chosen: [Option<usize>; 2]) -> Result<[String; 2]> {
        // The kinds that hold most of an end's ids, but for the other end's.
        let holders = |end: usize, taken: Option<usize>| {
            let open = (0..self.kinds.len()).filter(|&kind| Some(kind) != taken);
            let share = |kind: usize| ends.share(end, &self.kinds[kind]);
            let most = open.clone().map(share).fold(0.0, f64::max);
            (most, Vec::from_iter(open.filter(|&kind| most > 0.0 && share(kind) == most)))
        };
        let is_declared = |end: usize| {
            ends.heading(end).and_then(neo4j_tag).is_some_and(|(_, kind)| kind.is_some())
        };
        if chosen[0].is_some() && chosen[0] == chosen[1] {
            chosen = [None; 2];
        }
        // An end that has one holder frees the other end of it, so two rounds settle both.
        for end in [0, 1, 0] {
            let (share, found) = holders(end, chosen[1 - end]);
            let (other_share, others) = holders(1 - end, None);
            let is_contested = chosen[1 - end].is_none() && others == found && other_share >= share;
            if let ([only], None) = (&found[..], chosen[end])
                && !is_contested
                && !(is_declared(end)
                    && self.kinds[*only]
                        .id_heading
                        .as_deref()
                        .is_some_and(|own| !noun(own).is_empty()))
            {
                chosen[end] = Some(*only);
            }
        }
        let is_doubtful = |end: usize| {
            chosen[end].is_none()
                && !is_declared(end)
                && !holders(end, chosen[1 - end]).1.is_empty()
        };
        if is_doubtful(0) || is_doubtful(1) {
            return Err(self.doubt(ends));
        }
        Ok([0, 1].map(|end| match chosen[end] {
            Some(kind) => self.kinds[kind].name.clone(),
            None => {
                let declared = ends.heading(end).and_then(neo4j_tag).and_then(|(_, kind)| kind);
                let own = ends.heading(end).map(noun).filter(|own| {
                    !own.is_empty() && Some(own) != ends.heading(1 - end).map(noun).as_ref()
                });
                self.kind_called(declared.or(own.as_deref()).unwrap_or(["sources", "targets"][end]))
            }
        }))
    }

    /// Where both ends have their ids from one space, several tables may share that.
    fn shared_kinds(&mut self, ends: &Ends, named: [Option<usize>; 2]) -> Result<Vec<String>> {
        if let Some(kind) = named[0].or(named[1]) {
            return Ok(vec![self.kinds[kind].name.clone()]);
        }
        let with_tables = Vec::from_iter(self.kinds.iter().filter(|kind| kind.rows > 0));
        let own =
            ends.heading(0).map(noun).filter(|own| !own.is_empty() && self.files.edges.len() > 1);
        let is_held = with_tables.iter().any(|kind| (0..2).any(|end| ends.share(end, kind) > 0.0));
        // Another table of edges may join this kind to those that have tables.
        let recurs = |own: &String| {
            let has_it =
                |table: &Table| !table.columns.matching(|name| noun(name) == *own).is_empty();
            self.edge_tops().filter(has_it).count() > 1
        };
        if with_tables.is_empty() || (!is_held && own.as_ref().is_some_and(recurs)) {
            return Ok(vec![self.kind_called(own.as_deref().unwrap_or(ONLY_KIND))]);
        }
        let ids = ends.columns.into_iter().flat_map(|column| ends.table.sample.column(column));
        let overlap =
            ids.into_iter().any(|id| with_tables.iter().filter(|kind| kind.holds(id)).count() > 1);
        let holds_all = |kind: &&&Kind| (0..2).all(|end| ends.share(end, kind) == 1.0);
        match Vec::from_iter(with_tables.iter().filter(holds_all))[..] {
            _ if !overlap => Ok(with_tables.iter().map(|kind| kind.name.clone()).collect()),
            [only]
                if ends.heading(0).map(noun) != ends.heading(1).map(noun)
                    || self.flags.ends.iter().any(|said| said == "same") =>
            {
                Ok(vec![only.name.clone()])
            }
            _ => Err(self.doubt(ends)),
        }
    }

    /// The user gave each table for the edges to reach, so one that they miss shows a misread end.
    pub(super) fn refuse_unreached_kinds(&self) -> Result<()> {
        let edges = &self.schema.edges;
        let is_reached = |kind: &&Kind| {
            edges
                .iter()
                .any(|table| table.from.contains(&kind.name) || table.to.contains(&kind.name))
        };
        let is_settled = self.has_precedent() || !self.flags.ends.is_empty();
        match self.kinds.iter().find(|kind| !is_settled && !is_reached(kind)) {
            Some(kind) => bail!(
                "by their headings and ids, no edges reach the nodes of {}; name each table's ends as in \
                 --ends {},{}, or leave those nodes out",
                quoted(&kind.name),
                edges[0].from[0],
                kind.name
            ),
            None => Ok(()),
        }
    }

    fn doubt(&self, ends: &Ends) -> anyhow::Error {
        let names = || self.kinds.iter().map(|kind| &*kind.name);
        let [first, second] = [0, 1].map(|place| names().nth(place).unwrap_or("others"));
        anyhow::anyhow!(
            "{} could each be of several kinds of node; name the two as in --ends {first},{second} (the \
             tables are {}, and another name is a kind without one)",
            ends.titles(),
            listed(names().map(quoted))
        )
    }
}
