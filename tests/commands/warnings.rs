//! Results that would mislead come with a warning, or not at all, and failures name their cause.

use std::os::unix::process::CommandExt;

use vrgnn::data::{Dataset, Features, Graph, Labels, Split};
use vrgnn::model::Model;

use super::graphs::{NODES, WIDTH, number, planted};
use crate::support::{Sandbox, finish};

fn with_features(value: impl Fn(u32, usize, f32) -> f32) -> Dataset {
    let original = planted();
    let row =
        |node| original.features.row(node).into_iter().enumerate().map(move |cell| (node, cell));
    let values = (0..NODES).flat_map(row).map(|(node, (column, old))| value(node, column, old));
    Dataset { features: Features::from_rows(&Vec::from_iter(values), WIDTH), ..planted() }
}

#[test]
fn a_model_trained_further_keeps_its_scaling_unless_told_otherwise() {
    let sandbox = Sandbox::with_graph();
    sandbox.store("shifted", with_features(|_, _, old| old + 5.0));
    sandbox.json("train graph --hidden 8 --epochs 1 --normalize standardize --out run");
    sandbox.fails("train graph --keep-scaling", 2, &["--init"]);
    let scaling = |run: &str| {
        Model::load(&sandbox.path(run).join("model.safetensors")).unwrap().description.scaling
    };
    for (flags, is_kept) in [
        ("", true),
        ("--normalize standardize", true),
        ("--normalize quantile", false),
        ("--normalize standardize --keep-scaling=false", false),
    ] {
        sandbox.json(&format!("train shifted --init run --epochs 1 {flags} --out further --force"));
        assert_eq!(scaling("further") == scaling("run"), is_kept, "{flags}");
    }
}

#[test]
fn an_accuracy_that_the_commonest_class_would_reach_comes_with_a_warning() {
    let sandbox = Sandbox::new();
    let labels = Vec::from_iter((0..NODES).map(|node| i32::from(node % 50 == 0)));
    let class_names = vec!["fine".to_owned(), "fraud".to_owned()];
    sandbox
        .store("rare", Dataset { labels: Labels::Single(labels.into()), class_names, ..planted() });
    let remarks = sandbox.remarks("train rare --hidden 8 --epochs 2 --metric accuracy");
    assert!(remarks.contains("always predicting `fine`"), "{remarks}");
    let remarks = sandbox.remarks("train rare --hidden 8 --epochs 2");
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
