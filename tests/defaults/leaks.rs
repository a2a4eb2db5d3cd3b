//! No score comes from nodes that a model was trained on, or from a column that gives the label away.

use std::collections::BTreeSet;

use serde_json::Value;
use vrgnn::data::Dataset;

use super::tables::{class, measures, normal, uniform};
use crate::commands::graphs::number;
use crate::data::files::{Files, Plain};
use crate::support::Sandbox;
use crate::tables::table;

/// The labels are noise, which a model can only learn by heart.
fn label(node: usize) -> usize {
    (3.0 * uniform(node, 50)) as usize
}

/// Imports a version of a table that is sorted, extended, thinned and edited as its number says.
fn import_version(sandbox: &Sandbox, version: usize) -> Dataset {
    let chance = |draw: u32| uniform(version, 60 + draw);
    let kept = |&node: &usize| uniform(node, 70 + version as u32) >= 0.3 * chance(0);
    let mut nodes = Vec::from_iter((0..300 + (200.0 * chance(1)) as usize).filter(kept));
    if chance(2) < 0.7 {
        nodes.sort_by_key(|&node| uniform(node, 80 + version as u32).to_bits());
    }
    let years = if chance(3) < 0.7 { version } else { 0 };
    sandbox.tables("g", "a,b,c,age,label", nodes, |node| {
        format!("{},{},{}", measures(node, 3), node % 40 + years, label(node))
    });
    sandbox.import("g").0
}

fn ids<'a>(dataset: &'a Dataset, nodes: &'a [u32]) -> impl Iterator<Item = String> + 'a {
    nodes.iter().map(|&node| dataset.node_id(node).into_owned())
}

/// Holds reported scores to those of the run's predictions for the nodes that it has not `seen`.
#[track_caller]
fn assert_fair(sandbox: &Sandbox, reported: &Value, dataset: &Dataset, seen: &BTreeSet<String>) {
    sandbox.json("predict run store --out p.csv");
    let predictions = sandbox.cells("p.csv");
    let classes = dataset.classes();
    let split = &dataset.splits[0];
    for (part, nodes) in [("val", &split.val), ("test", &split.test)] {
        let unseen = nodes.iter().filter(|&&node| !seen.contains(&*dataset.node_id(node)));
        let is_right = |&&node: &&u32| predictions[node as usize][1] == classes[node as usize];
        let count = unseen.clone().count();
        let expected = (count > 0).then(|| unseen.filter(is_right).count() as f64 / count as f64);
        assert_eq!(reported[part].as_f64(), expected, "{part}, of {count} nodes");
    }
}

#[test]
fn no_node_that_a_model_or_its_ancestors_trained_on_is_ever_scored() {
    const TRAIN: &str = "train store --hidden 16 --epochs 5 --out run --force";
    for first in (0..24).step_by(4) {
        let sandbox = Sandbox::new();
        let original = import_version(&sandbox, first);
        sandbox.json(TRAIN);
        let mut seen = BTreeSet::from_iter(ids(&original, &original.splits[0].train));
        for version in first + 1..first + 4 {
            let dataset = import_version(&sandbox, version);
            assert_fair(&sandbox, &sandbox.done("evaluate run store"), &dataset, &seen);

            std::fs::rename(sandbox.path("run/model.safetensors"), sandbox.path("old")).unwrap();
            let trained = sandbox.done(&format!("{TRAIN} --init old"));
            seen.extend(ids(&dataset, &dataset.splits[0].train));
            assert_fair(&sandbox, &trained, &dataset, &seen);
            let evaluated = sandbox.done("evaluate run store");
            assert_fair(&sandbox, &evaluated, &dataset, &seen);
            assert_eq!(evaluated["own_split"], false);
        }
    }
}

#[test]
fn a_model_that_starts_from_another_inherits_its_training_nodes() {
    let sandbox = Sandbox::new();
    let original = import_version(&sandbox, 0);
    sandbox.json("train store --epochs 5 --out old");
    let dataset = import_version(&sandbox, 1);
    let trained = sandbox.done("train store --epochs 2 --init old/model.safetensors --out run");
    let seen = BTreeSet::from_iter(ids(&original, &original.splits[0].train));
    assert_fair(&sandbox, &trained, &dataset, &seen);
}

#[test]
fn a_column_that_is_one_to_one_with_the_classes_stops_import() {
    let copies: [fn(usize) -> String; 3] = [
        |class| (10 * class + 3).to_string(),
        |class| [0.5, -2.25, 7.0][class].to_string(),
        |class| ["k", "d", "f"][class].to_owned(),
    ];
    for copy in copies {
        let sandbox = Sandbox::new();
        sandbox.tables("g", "a,label,code", 0..300, |node| {
            let class = class(node, 3);
            format!("{},{},{}", measures(node, 1), ["cat", "dog", "fox"][class], copy(class))
        });
        for source in ["g", "g --categorical auto"] {
            sandbox.refuses(source, &["`code`", "--ignore", "--allow-label-copy"]);
        }
        assert_eq!(sandbox.import("g --ignore code").0.features.width, 1);
        assert!(sandbox.import("g --categorical auto --allow-label-copy").0.features.width > 1);
    }
}

#[test]
fn a_column_that_only_predicts_well_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.tables("g", "hint,label", 0..300, |node| {
        format!("{},{}", if node == 7 { 0 } else { node % 2 }, node % 2)
    });
    assert_eq!(sandbox.import("g").0.features.width, 1);
}

#[test]
fn a_counter_of_rows_is_left_out_in_any_order() {
    for step in [1, 7] {
        let sandbox = Sandbox::new();
        let rows = (0..300).map(|row| row * step % 300);
        sandbox.tables("g", "a,row_number,label", rows, |node| {
            format!("{},{},{}", normal(node, 0), node + 1, node / 100)
        });
        let (dataset, remarks) = sandbox.import("g");
        assert_eq!(dataset.feature_names.unwrap(), ["a"]);
        assert!(remarks.contains("`row_number`"), "{remarks}");
        assert_eq!(sandbox.import("g --feature-columns a,row_number").0.features.width, 2);
    }
}

#[test]
fn a_split_by_date_cuts_between_dates() {
    let sandbox = Sandbox::new();
    let day = |node: usize| 1 + node % 7;
    sandbox.tables("g", "a,opened,label", 0..700, |node| {
        format!("{},2024-01-0{},{}", normal(node, 0), day(node), label(node))
    });
    let dataset = sandbox.import("g --split-by opened").0;
    let days = |nodes: &[u32]| BTreeSet::from_iter(nodes.iter().map(|&node| day(node as usize)));
    let parts = dataset.splits[0].parts().map(|nodes| Vec::from_iter(days(nodes)));
    assert_eq!(parts.concat(), Vec::from_iter(1..=7), "{parts:?}");
    assert!(parts[0].len() == 4 && parts.iter().all(|days| !days.is_empty()), "{parts:?}");
}

#[test]
fn namesakes_in_another_graph_of_row_numbers_are_scored() {
    let sandbox = Sandbox::new();
    for (folder, first) in [("own", 0), ("other", 1000)] {
        let rows =
            (first..first + 300).map(|node| format!("{},{}\n", measures(node, 2), label(node)));
        sandbox.write(
            &format!("{folder}/nodes.csv"),
            format!("a,b,label\n{}", String::from_iter(rows)),
        );
        let edges = (0..100).map(|node| format!("{node},{}\n", node + 1 + first / 10));
        sandbox.write(
            &format!("{folder}/edges.csv"),
            format!("source,target\n{}", String::from_iter(edges)),
        );
    }
    sandbox.json("train own --epochs 2 --out run");
    let scores = sandbox.done("evaluate run other --split-seed 1");
    assert_eq!(number(&scores["test_nodes"]), 60.0);
}

#[test]
fn a_set_of_columns_that_each_mark_a_class_stops_import() {
    let sandbox = Sandbox::new();
    sandbox.tables("g", "a,is_cat,is_dog,label", 0..300, |node| {
        let [cat, dog] = [0, 1].map(|class| u8::from(label(node) == class));
        format!("{},{cat},{dog},{}", measures(node, 1), ["cat", "dog", "fox"][label(node)])
    });
    sandbox.refuses("g", &["`is_cat`", "`is_dog`", "--allow-label-copy"]);
}

#[test]
fn a_column_that_is_filled_in_for_only_one_class_stops_import() {
    let reasons: [fn(usize) -> String; 3] = [
        |node| format!("{node}.5"),
        |node| ["price", "service"][node % 2].to_owned(),
        |node| format!("they left in week {node}"),
    ];
    for reason in reasons {
        let sandbox = Sandbox::new();
        sandbox.tables("g", "a,reason,label", 0..300, |node| {
            let reason = if class(node, 2) == 1 { reason(node) } else { String::new() };
            format!("{},{reason},{}", measures(node, 1), class(node, 2))
        });
        sandbox.refuses("g", &["`reason`", "filled in", "--ignore"]);
    }
}

#[test]
fn a_node_is_still_known_once_pandas_has_made_its_id_a_float() {
    let sandbox = Sandbox::new();
    let export = |folder: &str, ending: &str, step: usize| {
        let id = |node: usize| format!("{}{ending}", 1000 + node % 300);
        let node = |row: usize| {
            format!(
                "{},{},{}",
                id(row * step),
                measures(row * step % 300, 2),
                label(row * step % 300)
            )
        };
        sandbox.write(&format!("{folder}/nodes.csv"), table("id,a,b,label", 300, node));
        let edge = |row: usize| format!("{},{}", id(row), id(row + 1));
        sandbox.write(&format!("{folder}/edges.csv"), table("source,target", 300, edge));
    };
    export("whole", "", 7);
    export("floats", ".0", 7);
    sandbox.json("train whole --epochs 1 --out run");
    let tested = |data: &str| {
        sandbox.done(&format!("evaluate run {data} --split-seed 1"))["test_nodes"].clone()
    };
    assert!(number(&tested("whole")) < 40.0);
    assert_eq!(tested("floats"), tested("whole"));
}
