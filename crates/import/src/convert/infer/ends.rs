//! Decides which columns of an edge table are its ends: by what the user says, by their headings, or
//! by their values where no other column's fit. If two readings remain, it stops.

use anyhow::{Result, bail, ensure};

use super::column_types::{ID_WORDS, is_headed_as_key};
use super::keys::is_quantity;
use super::kinds::Kind;
use crate::table::{Columns, Table, cell, dates, is_index_heading, neo4j_tag, simplified, words};

const END_WORDS: [&[&str]; 2] = [
    &["source", "src", "from", "start"],
    &["target", "dst", "dest", "destination", "tgt", "to", "end"],
];
const END_SUFFIXES: [&str; 7] = ["", "id", "node", "nodeid", "idx", "index", "vertex"];
/// Words that name an end only above a column of ids.
const ROLE_WORDS: [&[&str]; 2] =
    [&["payer", "sender", "orig", "origin"], &["payee", "receiver", "recipient"]];
/// Two headings such as `node_1` and `node_2` mark the ends without saying which is which.
const TWIN_WORDS: [&str; 5] = ["id", "node", "vertex", "user", "account"];
const TWIN_ENDINGS: [[&str; 2]; 5] = [["1", "2"], ["0", "1"], ["a", "b"], ["u", "v"], ["i", "j"]];
/// Headings of what an edge has, whose small numbers may pass for ids.
const ATTRIBUTE_WORDS: [&str; 32] = [
    "weight",
    "w",
    "amount",
    "value",
    "rating",
    "score",
    "count",
    "cost",
    "distance",
    "length",
    "sign",
    "type",
    "relation",
    "label",
    "key",
    "time",
    "timestamp",
    "date",
    "day",
    "step",
    "year",
    "edge",
    "plays",
    "clicks",
    "views",
    "visits",
    "quantity",
    "qty",
    "price",
    "frequency",
    "duration",
    "total",
];
/// A column with no more values than this holds codes, and not the ids of nodes.
const MOST_CODES: usize = 12;
const OTHER_HEADINGS: [&str; 8] = ["u", "v", "id1", "id2", "node1", "node2", "weight", "edgeid"];
const REMEDY: &str = "name the ends with --source-column and --target-column";

/// Whether a heading customarily stands for the source (0) or the target (1).
fn names_end(heading: &str, end: usize) -> bool {
    let simple = simplified(heading);
    let has_suffix = |word: &&str| {
        simple.strip_prefix(word).is_some_and(|suffix| END_SUFFIXES.contains(&suffix))
    };
    neo4j_tag(heading).is_some_and(|(tag, _)| tag == ["START_ID", "END_ID"][end])
        || END_WORDS[end].iter().any(has_suffix)
}

/// Whether a cell is surely an end's heading.
pub fn is_end_heading(cell: &[u8]) -> bool {
    (0..2).any(|end| names_end(&String::from_utf8_lossy(cell), end))
}

/// Whether a cell is a heading, unless a node has that id.
pub fn may_be_heading(cell: &[u8]) -> bool {
    OTHER_HEADINGS.contains(&&*simplified(cell))
}

/// Whether a word of a heading says what a node is, and not only that it is an id or an end.
pub fn is_noun(word: &str) -> bool {
    let mut others =
        END_WORDS.into_iter().chain(ROLE_WORDS).flatten().chain(&END_SUFFIXES).chain(&ID_WORDS);
    word.chars().count() > 1 && word.parse::<u64>().is_err() && !others.any(|other| *other == word)
}

/// The source's column and the target's. `named` has those that are settled, and `free` the columns with no role.
pub fn choose(
    table: &Table,
    named: [Option<usize>; 2],
    free: Vec<usize>,
    kinds: &[Kind],
) -> Result<[usize; 2]> {
    let Table { columns, sample, .. } = table;
    let file = &columns.file;
    ensure!(
        columns.width >= 2,
        "{file} has one column, but an edge has two ends; if they are in it, give --delimiter"
    );
    // A column that lost many of its nodes is still a rival.
    let holds_ids = |&column: &usize| {
        let known = sample.column(column).filter(|id| kinds.iter().any(|kind| kind.holds(id)));
        4 * known.count() >= sample.rows()
    };
    let mut fitting = Vec::from_iter(free.iter().copied().filter(holds_ids));
    if named == [None; 2] {
        fitting = leading_pair(table, &fitting).map_or(fitting, Vec::from);
    }
    let mut headed = by_headings(table, &free, &fitting);
    if headed == [None; 2] && named == [None; 2] {
        headed = by_kinds(columns, &free, kinds);
    }
    let chosen = [0, 1].map(|end| named[end].or(headed[end]));
    let missing = chosen.iter().filter(|end| end.is_none()).count();
    if missing == 2 {
        refuse_matrix(table, kinds.first().map_or(0, |kind| kind.rows), fitting.len())?;
    }

    let is_open = |column: &usize| !chosen.contains(&Some(*column));
    let open = Vec::from_iter(free.into_iter().filter(is_open));
    fitting.retain(is_open);
    let rest = match () {
        _ if missing == 0 => Vec::new(),
        _ if columns.names.is_none() => without_headings(table, open.clone(), fitting, missing)?,
        _ => by_values(table, open.clone(), fitting, missing)?,
    };
    let mut rest = rest.into_iter();
    match chosen.map(|end| end.or_else(|| rest.next())) {
        [Some(source), Some(target)] if source != target => {
            if missing > 0 {
                refuse_skipped_names(table, source.min(target), source.max(target), &open)?;
            }
            Ok([source, target])
        }
        [Some(both), Some(_)] => bail!(
            "{file}: {} cannot be both ends of an edge; name two columns",
            columns.title(both)
        ),
        _ => bail!("{file} has no two columns left for the ends; {REMEDY}"),
    }
}

/// Small numbers pass for ids, so in `7,Miles Davis,3` the names are as likely an end as the count.
fn refuse_skipped_names(table: &Table, first: usize, last: usize, open: &[usize]) -> Result<()> {
    let Table { columns, sample, .. } = table;
    let has_names = |&&column: &&usize| {
        (first + 1..last).contains(&column)
            && !is_attribute(columns, column)
            && !sample.column(column).any(|cell| is_quantity(cell) || dates::is_date(cell))
            && table.variety(column) > MOST_CODES.max(table.variety(last) / 5)
    };
    let may_be_count = sample.column(last).all(cell::is_numeric)
        && !is_headed_as_key(columns, last)
        && !(0..2).any(|end| has_end_word(columns, last, end));
    match open.iter().find(has_names).filter(|_| may_be_count) {
        Some(&names) => bail!(
            "{}: any of {} may be an end; {REMEDY}",
            columns.file,
            columns.titles([first, names, last])
        ),
        None => Ok(()),
    }
}

fn has_end_word(columns: &Columns, column: usize, end: usize) -> bool {
    columns.has_word(column, END_WORDS[end]) || columns.has_word(column, ROLE_WORDS[end])
}

fn is_attribute(columns: &Columns, column: usize) -> bool {
    columns.name(column).is_some_and(is_index_heading) || columns.has_word(column, &ATTRIBUTE_WORDS)
}

/// The first two of these columns, if all the others hold only a few codes beside them.
fn leading_pair(table: &Table, fitting: &[usize]) -> Option<[usize; 2]> {
    let columns = &table.columns;
    let mut rivals = fitting.iter().copied().filter(|&column| !is_attribute(columns, column));
    let pair = [rivals.next()?, rivals.next()?];
    let most = MOST_CODES.min(table.variety(pair[0]).min(table.variety(pair[1])) / 5);
    let is_directed = |&column: &usize| (0..2).any(|end| has_end_word(columns, column, end));
    let stands_out = columns.names.is_some()
        && pair.iter().filter(|column| is_directed(column)).count() != 1
        && rivals.all(|column| table.variety(column) <= most);
    stands_out.then_some(pair)
}

/// The ends that one heading alone names.
fn by_headings(table: &Table, free: &[usize], fitting: &[usize]) -> [Option<usize>; 2] {
    let columns = &table.columns;
    let only = |found: Vec<usize>| found.first().copied().filter(|_| found.len() == 1);
    let among = |list: &[usize], test: &dyn Fn(usize) -> bool| {
        only(list.iter().copied().filter(|&column| test(column)).collect())
    };
    let is_customary = |column, end| columns.name(column).is_some_and(|name| names_end(name, end));
    // A word such as `from` also heads banks and ports, whose few numbers may pass for ids.
    let is_outdone = |column| {
        let is_rival = |&&other: &&usize| {
            !is_attribute(columns, other) && table.variety(other) > table.variety(column)
        };
        fitting.iter().take(64).filter(is_rival).count() >= 2
    };
    let found = [0, 1].map(|end| {
        let by_word = |column| {
            has_end_word(columns, column, end)
                && !has_end_word(columns, column, 1 - end)
                && !is_outdone(column)
                && !columns.has_word(column, &ATTRIBUTE_WORDS)
        };
        among(fitting, &|column| is_customary(column, end)).or(among(fitting, &by_word))
    });
    // A customary pair holds whatever its values, so that unknown ids are reported as such. One such
    // heading alone may mean something else, such as where an edge was learnt from.
    let customary =
        [0, 1].map(|end| found[end].or(among(free, &|column| is_customary(column, end))));
    if customary.iter().all(Option::is_some) { customary } else { found }
}

/// The only two columns whose headings name kinds of node, or else end in a word for an id.
fn by_kinds(columns: &Columns, free: &[usize], kinds: &[Kind]) -> [Option<usize>; 2] {
    let names_kind = |column: usize| {
        let heading = columns.name(column).filter(|_| !is_attribute(columns, column));
        heading.is_some_and(|heading| kinds.iter().any(|kind| kind.is_named_by(heading)))
    };
    let is_key = |column: usize| {
        names_kind(column)
            || (is_headed_as_key(columns, column)
                && !is_attribute(columns, column)
                && columns.name(column).is_some_and(|name| !super::kinds::noun(name).is_empty()))
    };
    let pair = |test: &dyn Fn(usize) -> bool| {
        <[usize; 2]>::try_from(Vec::from_iter(free.iter().copied().filter(|&column| test(column))))
            .ok()
    };
    let of_keys = pair(&is_key)
        .filter(|pair| pair.iter().any(|&column| names_kind(column)) && free[..2] == *pair);
    pair(&names_kind).or(of_keys).map_or([None; 2], |pair| pair.map(Some))
}

fn by_values(
    table: &Table,
    open: Vec<usize>,
    mut fitting: Vec<usize>,
    missing: usize,
) -> Result<Vec<usize>> {
    let columns = &table.columns;
    if open.len() <= missing {
        return Ok(open);
    }
    if let Some(twins) = twins(columns, &fitting).filter(|_| missing == 2) {
        return Ok(twins.into());
    }
    fitting.retain(|&column| !is_attribute(columns, column));
    let file = &columns.file;
    ensure!(
        fitting.len() <= missing,
        "{file}: any of {} may be an end, since each holds ids of nodes; {REMEDY}",
        columns.titles(fitting)
    );
    // An end may be a kind of node that has no table.
    let could_be_end = |&column: &usize| {
        let is_measure = |cell| is_quantity(cell) || dates::is_date(cell);
        fitting.contains(&column)
            || !(is_attribute(columns, column) || table.sample.column(column).any(is_measure))
    };
    let possible = Vec::from_iter(open.into_iter().filter(could_be_end));
    let fitting = if possible.len() == missing { possible } else { fitting };
    ensure!(
        fitting.len() == missing,
        "{file}: no two of {} hold ids that the nodes have; {REMEDY}, or the nodes' column with --id",
        columns.titles(0..columns.width)
    );
    Ok(fitting)
}

/// The one pair of these columns whose headings differ only as those of two ends do.
fn twins(columns: &Columns, fitting: &[usize]) -> Option<[usize; 2]> {
    let are_twins = |&[first, second]: &[usize; 2]| {
        let [first, second] =
            [first, second].map(|column| words(columns.name(column).unwrap_or_default()));
        let (Some((first, stem)), Some((second, other_stem))) =
            (first.split_last(), second.split_last())
        else {
            return false;
        };
        let endings = [first.as_str(), second.as_str()];
        stem == other_stem
            && TWIN_ENDINGS.contains(&endings)
            && (stem.iter().any(|word| TWIN_WORDS.contains(&word.as_str()))
                || (stem.is_empty() && endings == ["u", "v"]))
    };
    let some = &fitting[..fitting.len().min(16)];
    let mut pairs = some
        .iter()
        .flat_map(|&first| some.iter().map(move |&second| [first, second]))
        .filter(are_twins);
    let mut pair = pairs.next().filter(|_| pairs.next().is_none())?;
    pair.sort_unstable();
    Some(pair)
}

/// An edge list has its ends first, unless those columns hold no ids.
fn without_headings(
    table: &Table,
    open: Vec<usize>,
    fitting: Vec<usize>,
    missing: usize,
) -> Result<Vec<usize>> {
    let Table { columns, sample, .. } = table;
    ensure!(
        !(missing == 2
            && fitting.len() > 2
            && fitting[0] == 0
            && sample.rows() > 2
            && sample.counts_rows(0)),
        "{}: {} may hold sources or count the rows; {REMEDY}",
        columns.file,
        columns.title(0)
    );
    Ok(if fitting.len() >= missing { fitting } else { open })
}

fn refuse_matrix(
    Table { columns, sample, .. }: &Table,
    nodes: usize,
    fitting: usize,
) -> Result<()> {
    let Columns { file, width, .. } = columns;
    // A wide file's sample has only some of its rows.
    let is_square = (nodes..=nodes + 1).contains(width)
        && (sample.rows() == nodes || (nodes > 100 && sample.rows() < nodes));
    let is_numeric = |column| sample.column(column).all(cell::is_numeric);
    ensure!(
        !(is_square && nodes > 3 && (1..*width).all(is_numeric)),
        "{file} is shaped like an adjacency matrix; write a row for each edge, or {REMEDY}"
    );
    ensure!(
        !(sample.rows() == 2 && *width > 3 && fitting == *width && columns.names.is_none()),
        "{file} is shaped like a matrix with a column for each edge; transpose it, or {REMEDY}"
    );
    Ok(())
}
