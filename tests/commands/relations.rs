//! `--relations` from the command: what it learns, and what it needs of other data.

use crate::data::files::Files;
use crate::defaults::tables::{assert_at_least, uniform};
use crate::support::{Sandbox, real_data};
use crate::tables::table;

const NODES: usize = 600;
const KINDS: [&str; 3] = ["likes", "owns", "sold"];
const TRAIN: &str = "--hidden 16 --epochs 30 --dropout 0";

fn edges(kinds: &[&str]) -> String {
    let edge = |row: usize| {
        let kind = KINDS[row % 3];
        let target = (uniform(row, 5) * NODES as f64) as usize;
        if kinds.contains(&kind) { format!("n{},n{target},{kind}", row / 3) } else { String::new() }
    };
    table("source,target,kind", 3 * NODES, edge)
}

/// A node's label is the colour of what it owns. Its other neighbours say nothing.
fn owners() -> Sandbox {
    let colour = |node: usize| u8::from(uniform(node, 1) < 0.5);
    let owned = |node: usize| (uniform(3 * node + 1, 5) * NODES as f64) as usize;
    let node = |row: usize| format!("n{row},{},{}", colour(row), colour(owned(row)));
    let sandbox = Sandbox::new();
    sandbox.write("g/nodes.csv", table("id,colour,label", NODES, node));
    sandbox.write("g/edges.csv", edges(&KINDS));
    sandbox
}

#[test]
fn kinds_and_directions_show_what_one_relation_hides() {
    let sandbox = owners();
    let [none, direction, kind] = ["none", "direction", "kind"]
        .map(|it| sandbox.test_score(&format!("g {TRAIN} --relations {it}")));
    assert!(none < 0.8 && direction < 0.85, "{none} and {direction}");
    assert_at_least(kind, 0.98);
    assert_at_least(sandbox.test_score(&format!("g {TRAIN} --relations kind --model gcn")), 0.98);
}

#[test]
fn a_model_knows_its_kinds_by_name() {
    let sandbox = owners();
    sandbox.remarks(&format!("train g {TRAIN} --relations kind --out run"));
    let write = |folder: &str, edges: String| {
        sandbox.write(&format!("{folder}/nodes.csv"), sandbox.text("g/nodes.csv"));
        sandbox.write(&format!("{folder}/edges.csv"), edges);
    };
    // Each graph has another place for `owns` among its kinds, and the last has no other.
    for (folder, kinds) in [("two", &["owns", "sold"][..]), ("one", &["owns"])] {
        write(folder, edges(kinds));
        sandbox.remarks(&format!("import {folder} --out {folder}-store"));
        for data in [folder.to_owned(), format!("{folder}-store")] {
            let scores = sandbox.json(&format!("evaluate run {data}")).pop().unwrap();
            assert_at_least(scores["test"].as_f64().unwrap(), 0.95);
        }
    }
    sandbox.remarks("train two --init run --epochs 1 --out tuned");
    sandbox.remarks("evaluate tuned g");

    write("new", edges(&KINDS).replace("sold", "rents"));
    sandbox.fails("predict run new --out p.csv", 1, &["`rents`", "`likes`"]);
    sandbox.remarks("import g --ignore kind --out bare");
    sandbox.fails("predict run bare --out p.csv", 1, &["no kinds"]);
}

#[test]
fn an_only_kind_keeps_its_name() {
    let sandbox = owners();
    sandbox.remarks(&format!("train g {TRAIN} --relations kind --out run"));
    sandbox.write("one/nodes.csv", sandbox.text("g/nodes.csv"));
    sandbox.write("one/edges.csv", edges(&["owns"]));
    sandbox.remarks("export one --out arrays");
    sandbox.assert_same_predictions("one", "arrays");
    sandbox.write("owns.csv", edges(&["owns"]));
    sandbox.remarks("import --nodes g/nodes.csv --edges owns.csv --ignore kind --out named");
    sandbox.assert_same_predictions("one", "named");

    sandbox.remarks("train one --relations kind --epochs 1 --out lone");
    sandbox.fails("predict lone g --out p.csv", 1, &["`likes`", "knows only `owns`"]);
    assert!(sandbox.remarks("train named --relations kind --epochs 1").contains("have no kinds"));
}

#[test]
fn a_run_does_not_resume_on_other_kinds_or_directions() {
    let sandbox = owners();
    sandbox.remarks("train g --relations kind --max-steps 1 --out run");
    let swapped = edges(&KINDS).replace("owns", "_").replace("sold", "owns").replace('_', "sold");
    for changed in [swapped, edges(&KINDS).replace("source,target", "target,source")] {
        sandbox.write("g/edges.csv", changed);
        sandbox.fails("train g --resume run --max-steps 2", 1, &["edges have changed"]);
    }
}

#[test]
fn a_run_with_relations_resumes_to_the_same_bits() {
    let sandbox = owners();
    for estimator in ["cvd", "spsc"] {
        let flags = format!(
            "g --hidden 8 --relations kind --project 4 --estimator {estimator} --fanout 1 --batch-size 16 --epochs 2 --force"
        );
        sandbox.remarks(&format!("train {flags} --out whole"));
        sandbox.remarks(&format!("train {flags} --max-steps 11 --out parts"));
        sandbox.remarks("train --resume parts --max-steps 1000");
        let [whole, parts] = ["whole", "parts"]
            .map(|run| std::fs::read(sandbox.path(&format!("{run}/model.safetensors"))).unwrap());
        assert!(whole == parts, "{estimator}");
    }
}

#[test]
fn models_without_relations_refuse_them_by_name() {
    for model in ["gat", "mlp"] {
        Sandbox::new().fails(
            &format!("train demo --model {model} --relations kind"),
            2,
            &["--relations", model],
        );
    }
}

#[test]
fn wordnet_gains_from_its_kinds_of_edge() {
    let Some(data) = real_data("wordnet") else { return };
    let flags = format!("{} --label topic --relations kind --epochs 2", data.display());
    assert_at_least(Sandbox::new().test_score(&flags), 0.955);
}
