//! `--init` goes on from a model as it is: its features and classes by name, its scaling and its shape.

use vrgnn::model::Model;

use super::tables::{assert_at_least, class, normal};
use crate::commands::graphs::number;
use crate::support::Sandbox;

/// With this, a run reports the model that it started from.
const UNCHANGED: &str = "--epochs 1 --lr 1e-12";

fn cell(node: usize, draw: u32) -> f64 {
    [400.0, 0.0, -3.0][draw as usize] + [100.0, 1.0, 0.01][draw as usize] * normal(node, draw)
}

/// The run `first`, on three columns and three classes.
fn trained(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.tables("old", "a,b,c,label", 0..1000, |node| {
        let label = ["cat", "dog", "fox"][class(node, 3)];
        format!("{},{},{},{label}", cell(node, 0), cell(node, 1), cell(node, 2))
    });
    assert_at_least(sandbox.test_score(&format!("old --epochs 20 {flags} --out first")), 0.9);
    sandbox
}

fn model(sandbox: &Sandbox, run: &str) -> Model {
    Model::load(&sandbox.path(&format!("{run}/model.safetensors"))).unwrap()
}

#[test]
fn features_and_classes_are_matched_by_name_and_the_scaling_is_kept() {
    let sandbox = trained("");
    // The new class sorts first, which moves every other.
    sandbox.tables("new", "c,label,extra,b,a", 1000..2000, |node| {
        let label = if node % 100 == 0 { "ant" } else { ["cat", "dog", "fox"][class(node, 3)] };
        format!("{},{label},{},{},{}", cell(node, 2), normal(node, 7), cell(node, 1), cell(node, 0))
    });
    sandbox.json("import new --out store");
    for data in ["new", "store"] {
        let further =
            format!("{data} --init first/model.safetensors {UNCHANGED} --out run --force");
        assert_at_least(sandbox.test_score(&further), 0.85);
        let [first, second] = ["first", "run"].map(|run| model(&sandbox, run).description);
        assert_eq!(second.class_names, ["ant", "cat", "dog", "fox"]);
        assert_eq!(second.scaling, first.scaling);
    }
}

#[test]
fn the_architecture_needs_no_flags_and_a_contrary_one_is_named() {
    let sandbox =
        trained("--model gat --heads 2 --hidden 24 --layers 1 --residual --activation elu");
    let further = format!("train old --init first/model.safetensors {UNCHANGED}");
    let done = sandbox.done(&format!("{further} --out run"));
    assert_eq!(done["test"], sandbox.done("evaluate first old")["test"]);
    let [first, second] = ["first", "run"].map(|run| model(&sandbox, run).description);
    assert_eq!(second.architecture, first.architecture);
    sandbox.fails(&format!("{further} --hidden 8"), 1, &["hidden", "24"]);
}

#[test]
fn such_a_run_resumes_without_the_model_that_it_started_from() {
    let sandbox = trained("");
    sandbox.tables("new", "c,b,a,label", 1000..1500, |node| {
        let label = ["cat", "dog", "fox"][class(node, 3)];
        format!("{},{},{},{label}", cell(node, 2), cell(node, 1), cell(node, 0))
    });
    let further = "train new --init first/model.safetensors --epochs 4";
    let whole = sandbox.done(&format!("{further} --out whole"));
    sandbox.json(&format!("{further} --max-steps 2 --out run"));
    std::fs::remove_dir_all(sandbox.path("first")).unwrap();
    let resumed = sandbox.done("train --resume run --max-steps 99");
    assert_at_least(number(&resumed["test"]), 0.85);
    assert_eq!(resumed["train_loss"], whole["train_loss"]);
    assert_eq!(model(&sandbox, "run"), model(&sandbox, "whole"));
}
