//! A mistaken `--out` or `--force` costs the user no file and no model.

use super::tables::{class, measures};
use crate::data::files::{Files, integers};
use crate::support::Sandbox;

fn trained() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.tables("g", "a,b,label", 0..200, |node| {
        format!("{},{}", measures(node, 2), class(node, 2))
    });
    sandbox.json("import g --out store");
    sandbox.json("train store --epochs 2 --out run");
    sandbox
}

#[test]
fn a_forced_run_can_start_from_the_model_that_it_replaces() {
    let sandbox = trained();
    let further = "train store --epochs 2 --init run/model.safetensors";
    sandbox.json(&format!("{further} --out beside"));
    sandbox.json(&format!("{further} --out run --force"));
    assert!(sandbox.bytes("run/model.safetensors") == sandbox.bytes("beside/model.safetensors"));
    assert_eq!(sandbox.metrics("run"), sandbox.metrics("beside"));
    assert_eq!(sandbox.done("train --resume run --epochs 3")["epochs"], 3);
}

#[test]
fn a_forced_run_that_gets_no_model_leaves_the_old_run_whole() {
    let sandbox = trained();
    let names = ["model.safetensors", "checkpoint.safetensors", "config.toml", "metrics.jsonl"];
    let files = || names.map(|name| std::fs::read(sandbox.path(&format!("run/{name}"))).ok());
    let before = files();
    let diverging = "train store --lr 1e30 --norm none --batch-size 8 --out run --force";
    sandbox.fails(diverging, 1, &["--lr"]);
    assert!(files() == before);
}

#[test]
fn predictions_replace_earlier_ones_and_any_other_file_only_by_force() {
    let sandbox = trained();
    sandbox.write("notes.csv", "node,label\nn1,checked\n").write("notes.parquet", "mine");
    sandbox.write("notes.npy", "mine");
    for name in ["g/nodes.csv", "notes.csv", "notes.parquet", "notes.npy"] {
        let predict = format!("predict run store --out {name}");
        let before = sandbox.bytes(name);
        sandbox.fails(&predict, 1, &[name, "--force"]);
        assert!(sandbox.bytes(name) == before);
        sandbox.json(&format!("{predict} --force"));
        assert!(sandbox.bytes(name) != before);
        sandbox.json(&predict);
    }
}

#[test]
fn an_array_is_replaced_unless_it_belongs_to_a_data_set() {
    let sandbox = trained();
    sandbox.write("spare.npy", integers(&[1, 2, 3]));
    sandbox.json("predict run store --out spare.npy");
    assert_eq!(sandbox.array("spare.npy").0, [200, 2]);

    sandbox.json("export store --out arrays");
    for name in ["arrays/y.npy", "store/labels.npy"] {
        let before = sandbox.bytes(name);
        sandbox.fails(&format!("predict run store --out {name}"), 1, &[name]);
        assert!(sandbox.bytes(name) == before);
    }
}
