//! Results that would mislead come with a warning, or not at all, and failures name their cause.

use std::fmt::Write;
use std::os::unix::process::CommandExt;

use vrgnn::data::{Dataset, Features, Graph, Labels, Split};
use vrgnn::model::Model;
use vrgnn::random::{Key, Purpose};

use super::graphs::{NODES, WIDTH, number, planted};
use crate::support::{Sandbox, finish};

/// Imports these rows of a table whose labels are noise, with no split column.
fn import_noise(sandbox: &Sandbox, store: &str, seed: u64, rows: impl Iterator<Item = u32>) {
    let mut table = String::from("id,a,b,label\n");
    for node in rows {
        let key = Key::new(seed, Purpose::Check, 0).at(node);
        let [a, b] = [0u32, 1].map(|column| key.at(column).unit());
        writeln!(table, "{node},{a},{b},{}", key.below(2)).unwrap();
    }
    std::fs::write(sandbox.path("nodes.csv"), table).unwrap();
    std::fs::write(sandbox.path("edges.csv"), "source,target\n0,1\n2,3\n").unwrap();
    sandbox
        .json(&format!("import --edges edges.csv --nodes nodes.csv --label label --out {store}"));
}

#[test]
fn training_nodes_are_never_scored_as_test_nodes() {
    let sandbox = Sandbox::new();
    import_noise(&sandbox, "original", 0, 0..200);
    import_noise(&sandbox, "sorted", 0, (0..200).rev());
    import_noise(&sandbox, "longer", 0, [200].into_iter().chain(0..200));
    import_noise(&sandbox, "sister", 1, 0..300);
    let trained = sandbox.done("train original --hidden 8 --epochs 2 --out run");

    let own = sandbox.done("evaluate run original");
    assert!(own["own_split"] == true && own["test"] == trained["test"]);
    for store in ["sorted", "longer"] {
        let evaluate = format!("evaluate run/model.safetensors {store}");
        let scores = sandbox.done(&evaluate);
        assert!(scores["test"].is_null() && scores["val"].is_null(), "{scores}");
        assert!(sandbox.remarks(&evaluate).contains("warning: this is another split"));
    }
    // Its ids are the same numbers, but its nodes are others.
    let sister = sandbox.done("evaluate run sister");
    assert!(sister["own_split"] == false && sister["test"].is_number(), "{sister}");
}

fn with_features(value: impl Fn(u32, usize, f32) -> f32) -> Dataset {
    let original = planted();
    let row =
        |node| original.features.row(node).into_iter().enumerate().map(move |cell| (node, cell));
    let values = (0..NODES).flat_map(row).map(|(node, (column, old))| value(node, column, old));
    Dataset { features: Features::from_rows(&Vec::from_iter(values), WIDTH), ..planted() }
}

#[test]
fn a_model_trained_further_says_what_changed_and_can_keep_its_scaling() {
    let sandbox = Sandbox::with_graph();
    sandbox.store("shifted", with_features(|_, _, old| old + 5.0));
    sandbox.store(
        "wider",
        Dataset { class_names: ["0", "1", "2", "3"].map(String::from).to_vec(), ..planted() },
    );
    let shape = "--hidden 8 --epochs 1 --normalize standardize";
    sandbox.json(&format!("train graph {shape} --out first"));
    let further = format!("{shape} --init first/model.safetensors");

    assert!(sandbox.remarks(&format!("train shifted {further}")).contains("--keep-scaling"));
    assert!(
        sandbox.remarks(&format!("train graph {further} --activation elu")).contains("activation")
    );
    sandbox.fails(&format!("train wider {further}"), 1, &["classes 3 against 4"]);
    sandbox.fails("train graph --keep-scaling", 2, &["--init"]);

    let scaling = |run: &str| {
        Model::load(&sandbox.path(&format!("{run}/model.safetensors"))).unwrap().description.scaling
    };
    let first = scaling("first");
    let remarks = sandbox.remarks(&format!("train shifted {further} --keep-scaling --out kept"));
    assert!(!remarks.contains("scaled afresh"), "{remarks}");
    std::fs::remove_dir_all(sandbox.path("first")).unwrap();
    sandbox.json("train --resume kept --epochs 2");
    assert_eq!(scaling("kept"), first);
}

#[test]
fn accuracy_on_rare_positives_comes_with_a_warning() {
    let sandbox = Sandbox::new();
    let labels = Vec::from_iter((0..NODES).map(|node| i32::from(node % 50 == 0)));
    let class_names = vec!["fine".to_owned(), "fraud".to_owned()];
    sandbox
        .store("rare", Dataset { labels: Labels::Single(labels.into()), class_names, ..planted() });
    let remarks = sandbox.remarks("train rare --hidden 8 --epochs 2");
    assert!(remarks.contains("--class-weights") && remarks.contains("--metric"), "{remarks}");
    let remarks = sandbox.remarks("train rare --hidden 8 --epochs 2 --metric roc-auc");
    assert!(!remarks.contains("always predicting"), "{remarks}");
}

#[test]
fn a_huge_feature_is_named_and_not_called_divergence() {
    let sandbox = Sandbox::with_graph();
    sandbox.store(
        "huge",
        with_features(
            |node, column, old| if (node, column) == (200, 3) { 3e38 } else { 1e-2 * old },
        ),
    );
    sandbox.store("small", with_features(|_, _, old| 1e-2 * old));
    let train = "--hidden 8 --epochs 2 --normalize standardize";
    sandbox.json(&format!("train small {train} --out run"));
    for command in
        [&format!("train huge {train}"), "evaluate run huge", "predict run huge --out a.csv"]
    {
        sandbox.fails(command, 1, &["node `200`", "3e38", "feature 3"]);
    }
}

/// A star whose hub is the last node.
fn star(nodes: u32, classes: usize, split: Split) -> Dataset {
    let spokes = Vec::from_iter((0..nodes - 1).map(|leaf| [leaf, nodes - 1]));
    Dataset::new(
        Graph::from_edges(nodes as usize, &spokes, false),
        Features::from_rows(&vec![1.0; nodes as usize], 1),
        Labels::Single(Vec::from_iter((0..nodes as i32).map(|node| node % classes as i32)).into()),
        classes,
        split,
    )
}

#[test]
fn a_hub_that_no_batch_can_hold_is_not_planned_for() {
    let sandbox = Sandbox::new();
    sandbox.store("star", star(200_000, 2, Split::from([0..1000, 0..0, 0..0].map(Vec::from_iter))));
    let parts = &sandbox.done("info star --sampler full")["memory"]["parts"];
    assert!(number(&parts["activations"]) < 8e6, "{parts}");
}

#[test]
fn ranks_for_roc_auc_are_planned_before_they_are_allocated() {
    let sandbox = Sandbox::new();
    sandbox.store("small", star(1000, 500, Split::from([0..1000, 0..0, 0..0].map(Vec::from_iter))));
    sandbox.store(
        "large",
        star(200_000, 500, Split::from([0..0, 0..0, 0..200_000].map(Vec::from_iter))),
    );
    sandbox.json("train small --hidden 8 --epochs 1 --out run");
    let mut evaluate =
        sandbox.command("evaluate run large --metric roc-auc --memory-limit 200MiB --threads 1");
    let limit = libc::rlimit { rlim_cur: 256 << 20, rlim_max: 256 << 20 };
    // SAFETY: the call is safe between fork and exec.
    unsafe {
        evaluate.pre_exec(move || {
            libc::setrlimit(libc::RLIMIT_DATA, &limit);
            Ok(())
        })
    };
    let message = String::from_utf8(finish(&mut evaluate, 1).stderr).unwrap();
    assert!(message.contains("these settings need"), "{message}");
}
