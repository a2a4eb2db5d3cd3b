//! Decides which columns of an edge table are its ends: by what the user says, by their headings, or
//! by their values where no other column's fit. If two readings remain, it stops.

use anyhow::{Result, bail, ensure};

use crate::data::table::{Columns, Reading, Table, is_index_heading, simplified, words};
use crate::data::{IdLookup, ImportOptions};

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
const ATTRIBUTE_WORDS: [&str; 22] = [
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
];
const OTHER_HEADINGS: [&str; 8] = ["u", "v", "id1", "id2", "node1", "node2", "weight", "edgeid"];
const REMEDY: &str = "name the ends with --source-column and --target-column";

/// Whether a simplified heading customarily stands for the source (0) or the target (1).
fn names_end(heading: &str, end: usize) -> bool {
    END_WORDS[end]
        .iter()
        .any(|word| heading.strip_prefix(word).is_some_and(|suffix| END_SUFFIXES.contains(&suffix)))
}

/// Opens an edge table. Without the nodes, less tells its header from its data.
pub fn open(
    path: &std::path::Path,
    options: &ImportOptions,
    lookup: Option<&IdLookup>,
) -> Result<Table> {
    let named = [&options.source_column, &options.target_column].into_iter().flatten();
    let named: Vec<String> =
        named.filter(|name| name.parse::<usize>().is_err()).map(simplified).collect();
    let is_heading = |cell: &[u8]| {
        let heading = simplified(cell);
        names_end(&heading, 0)
            || names_end(&heading, 1)
            || named.contains(&heading)
            || (OTHER_HEADINGS.contains(&&*heading)
                && lookup.is_none_or(|lookup| lookup.find(cell).is_none()))
    };
    let reading = Reading {
        delimiter: options.delimiter,
        header: options.edges_header,
        skip: options.edges_skip.unwrap_or(0),
        flags: "edges",
        is_heading: &is_heading,
        ids: lookup.map(|lookup| (lookup, 2)),
        keep_empty_rows: false,
    };
    Table::open(path, reading)
}

/// The source's column and the target's. `attributes` are those that flags name for other uses.
pub fn choose(
    table: &Table,
    options: &ImportOptions,
    lookup: &IdLookup,
    attributes: &[usize],
) -> Result<[usize; 2]> {
    let Table { columns, sample, .. } = table;
    let file = &columns.file;
    ensure!(
        columns.width >= 2,
        "{file} has one column, but an edge has two ends; if they are in it, give --delimiter"
    );
    let remembered = options.remembered();
    let named = [
        columns.given_or_remembered(
            &options.source_column,
            &remembered.source_column,
            "--source-column",
        )?,
        columns.given_or_remembered(
            &options.target_column,
            &remembered.target_column,
            "--target-column",
        )?,
    ];
    // A column that lost many of its nodes is still a rival.
    let holds_ids = |&column: &usize| {
        4 * sample.column(column).filter(|id| lookup.find(id).is_some()).count() >= sample.rows()
    };
    let is_free = |column: &usize| !named.contains(&Some(*column)) && !attributes.contains(column);
    let free = Vec::from_iter((0..columns.width).filter(is_free));
    let mut fitting = Vec::from_iter(free.iter().copied().filter(holds_ids));
    if named == [None; 2] {
        fitting = leading_pair(table, &fitting).map_or(fitting, Vec::from);
    }
    let headed = by_headings(table, &free, &fitting);
    let chosen = [0, 1].map(|end| named[end].or(headed[end]));
    let missing = chosen.iter().filter(|end| end.is_none()).count();
    if missing == 2 {
        refuse_matrix(table, lookup, fitting.len())?;
    }

    let is_open = |column: &usize| !chosen.contains(&Some(*column));
    let open = Vec::from_iter(free.into_iter().filter(is_open));
    fitting.retain(is_open);
    let rest = match () {
        _ if missing == 0 => Vec::new(),
        _ if columns.names.is_none() => without_headings(table, open, fitting, missing)?,
        _ => by_values(columns, open, fitting, missing)?,
    };
    let mut rest = rest.into_iter();
    match chosen.map(|end| end.or_else(|| rest.next())) {
        [Some(source), Some(target)] if source != target => Ok([source, target]),
        [Some(both), Some(_)] => bail!(
            "{file}: {} cannot be both ends of an edge; name two columns",
            columns.title(both)
        ),
        _ => bail!("{file} has no two columns left for the ends; {REMEDY}"),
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
    const MOST_CODES: usize = 12;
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
    let is_customary =
        |column, end| columns.name(column).is_some_and(|name| names_end(&simplified(name), end));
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

fn by_values(
    columns: &Columns,
    open: Vec<usize>,
    mut fitting: Vec<usize>,
    missing: usize,
) -> Result<Vec<usize>> {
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
    lookup: &IdLookup,
    fitting: usize,
) -> Result<()> {
    let Columns { file, width, .. } = columns;
    let nodes = lookup.nodes();
    // A wide file's sample has only some of its rows.
    let is_square = (nodes..=nodes + 1).contains(width)
        && (sample.rows() == nodes || (nodes > 100 && sample.rows() < nodes));
    let is_numeric = |column| sample.column(column).all(crate::data::table::cell::is_numeric);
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
