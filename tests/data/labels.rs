//! The warnings about labels that are not what they seem.

use super::files::{Files, mentions};
use crate::support::Sandbox;

/// A folder `g` of 600 nodes, whose first half is for training.
fn with_labels(label: impl Fn(usize) -> String) -> Sandbox {
    let row = |node| {
        let part = ["train", "train", "val", "test"][node / 150];
        format!("{node},{},{},{part}\n", label(node), node % 7)
    };
    let sandbox = Sandbox::new();
    let rows: String = (0..600).map(row).collect();
    sandbox.write("g/nodes.csv", format!("id,label,size,split\n{rows}"));
    sandbox.write("g/edges.csv", "source,target\n0,1\n");
    sandbox
}

fn warnings(flags: &str, label: impl Fn(usize) -> String) -> Vec<String> {
    let remarks = with_labels(label).import(&format!("g {flags}")).1;
    remarks.lines().filter(|line| line.starts_with("warning")).map(String::from).collect()
}

#[track_caller]
fn warns_once(flags: &str, label: impl Fn(usize) -> String, words: &[&str]) {
    let warnings = warnings(flags, label);
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    mentions(&warnings[0], words);
}

#[test]
fn a_display_name_is_warned_of() {
    warns_once("", |node| format!("Page {}", node % 500), &["as names", "--label"]);
}

#[test]
fn a_class_without_a_training_node_is_warned_of() {
    let late = |node: usize| if node > 590 { "emu" } else { ["cat", "dog"][node % 2] };
    warns_once("", |node| late(node).into(), &["no training node", "`emu`", "training split"]);
    warns_once("--multi-label", |node| format!("pet;{}", late(node)), &["class `emu`"]);
}

#[test]
fn ordinary_classes_bring_no_warning() {
    assert_eq!(warnings("", |node| (node % 100).to_string()), [""; 0]);
    assert_eq!(warnings("", |node| (node % 5 * 100).to_string()), [""; 0]);
    assert_eq!(warnings("", |node| format!("topic {}", node % 40)), [""; 0]);
}

#[test]
fn each_command_gives_a_warning_once() {
    let sandbox =
        with_labels(|node| if node > 590 { "emu" } else { ["cat", "dog"][node % 2] }.into());
    for command in [
        "import g --out store",
        "info g",
        "train store --hidden 8 --epochs 2",
        "compare g --hidden 8 --epochs 1 --seeds 2 --variant A: --variant B:",
        "variance g --hidden 8 --samples 2 --train-steps 1 --variant NS",
    ] {
        assert_eq!(sandbox.remarks(command).matches("class `emu`").count(), 1, "{command}");
    }
}
