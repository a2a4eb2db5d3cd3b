//! Seeded property tests: whatever is done to a file, its reader ends soon, within bounded memory,
//! with a sound store or a refusal.

use std::fs;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::files::{Files, Plain, fixture, npz, with_fixture};
use super::{arrays, dialects, layouts, tables};
use crate::support::{Sandbox, finish};

fn check<S: Strategy>(
    cases: u32,
    strategy: S,
    test: impl Fn(S::Value) -> Result<(), TestCaseError>,
) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    };
    TestRunner::new(config).run(&strategy, test).unwrap();
}

#[derive(Clone, Debug)]
enum Edit {
    Set(u8),
    Insert(u8),
    Remove,
    Truncate,
}

/// Edits one file of the folder `source` at a time.
fn survives_edits(sandbox: &Sandbox, source: &str) {
    let mut files: Vec<_> =
        sandbox.path(source).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let byte = || prop_oneof![any::<u8>(), select(&b"\0\x01\xff09,;\"\n #[(-."[..])];
    let edit = prop_oneof![6 => byte().prop_map(Edit::Set), 2 => byte().prop_map(Edit::Insert), 1 => Just(Edit::Remove), 1 => Just(Edit::Truncate)];
    check(
        150,
        (select(files), prop::collection::vec((any::<Index>(), edit), 1..4)),
        |(file, edits)| {
            let original = fs::read(&file).unwrap();
            let mut bytes = original.clone();
            for (place, edit) in edits {
                match (place.index(bytes.len().max(1)), edit) {
                    (at, Edit::Insert(byte)) => bytes.insert(at, byte),
                    _ if bytes.is_empty() => {}
                    (at, Edit::Set(byte)) => bytes[at] = byte,
                    (at, Edit::Remove) => _ = bytes.remove(at),
                    (at, Edit::Truncate) => bytes.truncate(at),
                }
            }
            fs::write(&file, bytes).unwrap();
            let output = sandbox
                .limited(
                    "ulimit -d 200000; ulimit -t 20",
                    &format!("import {source} --out out --force"),
                )
                .output()
                .unwrap();
            fs::write(&file, original).unwrap();
            let message = String::from_utf8_lossy(&output.stderr);
            match output.status.code() {
                Some(0) => _ = vrgnn::data::open(sandbox.path("out")).unwrap(),
                Some(1) => prop_assert!(
                    message.contains(source) && !message.contains("panicked"),
                    "{message}"
                ),
                _ => prop_assert!(false, "{}: {message}", output.status),
            }
            Ok(())
        },
    );
}

fn holding(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Sandbox {
    let sandbox = Sandbox::new();
    files.into_iter().for_each(|(name, bytes)| _ = sandbox.write(&format!("source/{name}"), bytes));
    sandbox
}

#[test]
fn stores() {
    survives_edits(&with_fixture("store-1"), "store-1");
}

#[test]
fn pickles() {
    survives_edits(&with_fixture("planetoid"), "planetoid");
}

#[test]
fn npy_files() {
    survives_edits(
        &holding(arrays::clean().into_iter().map(|(name, bytes)| (format!("{name}.npy"), bytes))),
        "source",
    );
}

#[test]
fn archives_and_json() {
    survives_edits(&holding([("g.npz".into(), npz(arrays::clean()))]), "source");
    survives_edits(&holding(layouts::graphsaint()), "source");
}

#[test]
fn text_tables() {
    survives_edits(
        &holding([
            ("edges.csv".into(), dialects::EDGES.into()),
            ("nodes.csv".into(), dialects::NODES.into()),
        ]),
        "source",
    );
}

#[test]
fn parquet_tables() {
    survives_edits(
        &holding(
            ["edges.parquet", "nodes.parquet"]
                .map(|name| (name.into(), fs::read(fixture(name)).unwrap())),
        ),
        "source",
    );
}

#[test]
fn an_assertion_of_the_parquet_library_is_a_plain_refusal() {
    // This makes an offset in the footer negative.
    let mut nodes = fs::read(fixture("nodes.parquet")).unwrap();
    nodes[2091] ^= 1;
    let sandbox = holding([("nodes.parquet".into(), nodes), ("edges.csv".into(), Vec::new())]);
    let message =
        String::from_utf8(finish(&mut sandbox.command("import source --out out"), 1).stderr)
            .unwrap();
    assert!(message.contains("make no sense") && !message.contains("panicked"), "{message}");
}

#[test]
fn any_ids_and_numbers_come_back_from_any_dialect() {
    let letter = select(
        &['a', 'B', '0', '7', 'é', '中', ',', ';', '\t', '"', '\'', ' ', '#', '.', '|', '\n'][..],
    );
    let id = prop::collection::vec(letter, 1..6)
        .prop_map(|letters| String::from_iter(letters).trim().to_owned());
    let rows = prop::collection::btree_map(
        id.prop_filter("an id is not empty", |id| !id.is_empty()),
        prop::num::f32::NORMAL,
        2..12,
    );
    let sandbox = Sandbox::new();
    check(100, (rows, select(&b",;\t"[..]), any::<bool>()), |(rows, delimiter, is_crlf)| {
        let write = |name: &str, records: Vec<[String; 2]>| {
            let line_end =
                if is_crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
            let mut writer = csv::WriterBuilder::new()
                .delimiter(delimiter)
                .terminator(line_end)
                .from_path(sandbox.path(name))
                .unwrap();
            records.iter().for_each(|record| writer.write_record(record).unwrap());
        };
        let ids: Vec<String> = rows.keys().cloned().collect();
        let nodes = rows.iter().map(|(id, value)| [id.clone(), value.to_string()]);
        write("n.csv", [["id".into(), "f".into()]].into_iter().chain(nodes).collect());
        let edges = ids.windows(2).map(|pair| [pair[0].clone(), pair[1].clone()]);
        write("e.csv", [["source".into(), "target".into()]].into_iter().chain(edges).collect());
        let dataset = sandbox.import(&format!("{} --directed", tables::FILES)).0;
        prop_assert_eq!(dataset.rows().concat(), Vec::from_iter(rows.values().copied()));
        prop_assert_eq!(dataset.lists().concat(), Vec::from_iter(0..ids.len() as u32 - 1));
        prop_assert_eq!(dataset.node_ids(), ids);
        Ok(())
    });
}
