//! The store and the cache: whole or absent, and never trusted.

use std::fs;
use std::process::Stdio;

use serde_json::json;
use vrgnn::data::{ImportOptions, OpenSource, Resources, Source, describe};

use super::dialects::{EDGES, NODES};
use super::files::{Files, Plain, fixture, mentions, npy, with_fixture};
use crate::support::{Sandbox, finish};

fn with_tables() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("g/edges.csv", EDGES).write("g/nodes.csv", NODES);
    sandbox
}

#[test]
fn a_store_of_version_1_opens_whole_and_its_source_keeps_its_fingerprint() {
    let dataset = vrgnn::data::open(fixture("store-1")).unwrap();
    assert_eq!(dataset.lists(), [&[1, 3][..], &[0, 2], &[1], &[0]]);
    assert_eq!(dataset.rows(), [[0.5, 3.0], [1.25, 4.0], [-2.5, 5.0], [10.5, 6.0]]);
    assert_eq!(
        (dataset.classes().concat(), dataset.node_ids().concat()),
        ("catdogcatdog".into(), "n1n2n3n4".into())
    );
    assert_eq!(with_tables().import("g").0.fingerprint, dataset.fingerprint);
}

#[test]
fn a_description_has_the_sizes_degrees_and_balance() {
    let description = describe(&vrgnn::data::open(fixture("store-1")).unwrap(), 0).unwrap();
    let record = json!(description);
    let keys =
        ["nodes", "edges", "features", "classes", "train", "val", "test", "class_sizes", "degree"];
    let degree = json!({"mean": 1.5, "median": 2, "max": 2, "isolated": 0});
    assert_eq!(json!(keys.map(|key| &record[key])), json!([4, 6, 2, 2, 2, 1, 1, [2, 2], degree]));
    mentions(
        &description.to_string(),
        &["3 undirected edges", "`cat` 50.0%", "`size`, `count`", "made symmetric"],
    );
}

#[test]
fn damage_is_refused_by_the_name_of_its_file() {
    let manifest = fs::read_to_string(fixture("store-1/manifest.json")).unwrap();
    let features = fs::read(fixture("store-1/features.npy")).unwrap();
    let edited = |from: &str, to: &str| manifest.replacen(from, to, 1).into_bytes();
    for (file, bytes, word) in [
        ("offsets.npy", npy("<u8", &[5], &[0, 9, 4, 5, 6]), "offsets.npy does not ascend"),
        ("offsets.npy", npy::<i32>("<u8", &[0], &[]), "offsets.npy does not ascend"),
        ("neighbors.npy", npy("<u4", &[6], &[1, 4, 0, 2, 1, 0]), "neighbours of node 0"),
        ("neighbors.npy", npy("<u4", &[6], &[1, 3, 2, 0, 1, 0]), "neighbours of node 1"),
        ("neighbors.npy", npy("<u4", &[6], &[1, 3, 0, 2, 2, 0]), "neighbours of node 2"),
        ("neighbors.npy", npy("<u4", &[6], &[1, 2, 0, 2, 1, 0]), "neighbors.npy has changed"),
        ("neighbors.npy", npy("<i8", &[3], &[1, 2, 0]), "neighbors.npy does not hold <u4"),
        ("labels.npy", npy("<i4", &[4], &[0, 1, 2, 1]), "labels.npy does not give"),
        ("test_0.npy", npy("<u4", &[1], &[4]), "node 4, which does not exist"),
        ("id_offsets.npy", npy("<u8", &[5], &[0, 2, 4, 6, 99]), "id_offsets.npy"),
        ("features.npy", features[..features.len() - 4].to_vec(), "features.npy is truncated"),
        ("features.npy", npy("<f4", &[4, 8], &[f64::NAN; 32]), "features.npy has changed"),
        (
            "manifest.json",
            edited("\"features\": 2", "\"features\": 9"),
            "features.npy does not have",
        ),
        ("manifest.json", edited("\"cat\"", "\"cow\""), "manifest.json has changed"),
        ("manifest.json", edited("\"splits\": 1", "\"splits\": 999999999999"), "train_1.npy"),
        ("manifest.json", edited("\"version\": 1", "\"version\": 99"), "upgrade vrgnn"),
        ("manifest.json", Vec::new(), "manifest.json"),
    ] {
        with_fixture("store-1").write(&format!("store-1/{file}"), bytes).fails(
            "info store-1",
            1,
            &["store-1", word],
        );
    }
}

#[test]
fn only_a_store_is_replaced_and_only_with_force() {
    let sandbox = with_tables();
    sandbox.remarks("import g --out deep/store");
    sandbox.fails("generate demo --out deep/store", 1, &["exists", "--force"]);
    assert_eq!(sandbox.json("info deep/store")[0]["nodes"], 4);
    sandbox.remarks("generate demo --out deep/store --force");
    assert_eq!(sandbox.json("info deep/store")[0]["nodes"], 4000);
    for other in ["g", "g/nodes.csv"] {
        sandbox.fails(&format!("import demo --out {other} --force"), 1, &["is no store"]);
    }
    assert_eq!(fs::read_to_string(sandbox.path("g/nodes.csv")).unwrap(), NODES);
}

#[test]
fn a_store_refuses_options_that_it_was_not_made_with() {
    let sandbox = with_tables();
    sandbox.import("g --directed");
    assert_eq!(sandbox.json("info store --directed")[0]["edges"], 3);
    sandbox.fails("info store --directed=false", 1, &["already converted", "--directed"]);
    sandbox.fails("info demo --directed", 1, &["--directed"]);
}

#[test]
fn a_full_disk_leaves_the_old_store_whole() {
    let sandbox = with_tables();
    let old = sandbox.import("g").0.fingerprint;
    // A limit on file size fails writes as a full disk does: plain ones, and the reserving of mapped files.
    for flags in ["", "--scale 4 --memory-limit 16MiB"] {
        let mut command = sandbox.limited(
            "trap '' XFSZ; ulimit -f 100",
            &format!("generate demo {flags} --out store --force"),
        );
        mentions(&String::from_utf8(finish(&mut command, 1).stderr).unwrap(), &["cannot write"]);
        assert_eq!(vrgnn::data::open(sandbox.path("store")).unwrap().fingerprint, old);
        assert!(sandbox.leftovers().is_empty());
    }
}

#[test]
fn what_a_killed_import_left_is_cleared_by_the_next() {
    let sandbox = with_tables();
    sandbox.write(".store.partial-killed/features.npy", "half").import("g");
    assert!(sandbox.leftovers().is_empty());
}

#[test]
fn two_imports_of_one_source_at_once_both_succeed() {
    let sandbox = with_tables();
    sandbox.remarks("export demo --out arrays");
    for arguments in ["info arrays", "import arrays --out store --force"] {
        let spawn = |_| sandbox.command(arguments).stdout(Stdio::null()).spawn().unwrap();
        assert!([(); 4].map(spawn).into_iter().all(|mut child| child.wait().unwrap().success()));
    }
    assert_eq!(sandbox.path("home/stores").read_dir().unwrap().count(), 1);
    assert_eq!(
        vrgnn::data::open(sandbox.path("store")).unwrap().fingerprint,
        vrgnn::data::demo().fingerprint
    );

    // This one finds its place free, and then waits for its edges until the other has finished.
    let arguments = |edges| format!("import --edges {edges} --nodes g/nodes.csv --out shared");
    let mut slow = sandbox
        .command(&arguments("/dev/stdin"))
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    while sandbox.leftovers().is_empty() {
        assert!(slow.try_wait().unwrap().is_none());
        std::thread::yield_now();
    }
    sandbox.remarks(&arguments("g/edges.csv"));
    std::io::Write::write_all(&mut slow.stdin.take().unwrap(), EDGES.as_bytes()).unwrap();
    assert!(slow.wait().unwrap().success() && sandbox.leftovers().is_empty());
}

#[test]
fn a_source_is_converted_once_for_each_set_of_options_until_it_changes() {
    let sandbox = with_tables();
    let stores = || {
        Vec::from_iter(
            sandbox.path("home/stores").read_dir().unwrap().map(|entry| entry.unwrap().path()),
        )
    };
    let edges = |flags: &str| sandbox.json(&format!("info g {flags}"))[0]["edges"].clone();
    assert_eq!(edges(""), 6);
    let (marker, labels) = (stores()[0].join("marker"), stores()[0].join("labels.npy"));
    fs::write(&marker, "").unwrap();
    mentions(&sandbox.write("g/run/metrics.jsonl", "").remarks("info g"), &["60/20/20"]);
    assert_eq!((edges("--directed"), stores().len(), marker.exists()), (json!(3), 2, true));

    sandbox.write("g/edges.csv", format!("{EDGES}n3,n4\n"));
    assert_eq!((edges(""), stores().len(), marker.exists()), (json!(8), 2, false));
    fs::write(labels, "damaged").unwrap();
    assert_eq!(edges(""), 8);
}

#[test]
fn other_files_of_the_same_sizes_and_times_are_converted_anew() {
    let sandbox = Sandbox::new();
    let write = |folder: &str, class: &str| {
        sandbox.write(&format!("{folder}/edges.csv"), EDGES);
        sandbox.write(&format!("{folder}/nodes.csv"), NODES.replace("cat", class));
        for name in ["edges.csv", "nodes.csv"] {
            let file = fs::File::open(sandbox.path(folder).join(name)).unwrap();
            file.set_modified(std::time::UNIX_EPOCH).unwrap();
        }
    };
    let first_class = || sandbox.json("info current")[0]["class_names"][0].clone();
    for class in ["ant", "bee"] {
        write(class, class);
        std::os::unix::fs::symlink(class, sandbox.path("next")).unwrap();
        fs::rename(sandbox.path("next"), sandbox.path("current")).unwrap();
        assert_eq!(first_class(), class);
    }
    // This is what `cp -p` over the files does.
    write("bee", "cow");
    assert_eq!(first_class(), "cow");
}

#[test]
fn a_source_can_be_recorded_and_opened_again() {
    let source =
        Source::resolve("tests/data/fixtures/store-1".as_ref(), &ImportOptions::default()).unwrap();
    let recorded = json!(source);
    assert_eq!(recorded["origin"]["path"], json!(fixture("store-1")));
    assert_eq!(
        serde_json::from_value::<Source>(recorded)
            .unwrap()
            .open(Resources::default())
            .unwrap()
            .graph
            .nodes(),
        4
    );
}
