//! The score that picks the epoch is one that can tell a useful model from a useless one.

use super::tables::{assert_at_least, class, measures, normal};
use crate::commands::graphs::number;
use crate::support::Sandbox;

/// About one node in fifty, and the features only hint at which.
fn is_positive(node: usize, draw: u32) -> bool {
    normal(node, draw) + 0.5 * normal(node, 10 + draw) > 2.3
}

#[test]
fn rare_positives_are_scored_by_average_precision() {
    let sandbox = Sandbox::new();
    sandbox.tables("g", "a,b,y0,y1", 0..3000, |node| {
        let [first, second] = [0, 1].map(|draw| u8::from(is_positive(node, draw)));
        format!("{},{first},{second}", measures(node, 2))
    });
    for labels in ["--label y0 --ignore y1", "--label y*"] {
        let done = sandbox.done(&format!("train g {labels} --epochs 20"));
        assert_eq!(done["metric"], "average-precision");
        // That is ten times what chance gives.
        assert_at_least(number(&done["test"]), 0.2);
    }
}

#[test]
fn the_validation_loss_breaks_a_tie() {
    let sandbox = Sandbox::new();
    sandbox.tables("g", "a,label", 0..300, |node| {
        format!("{},{}", 10.0 * (node % 2) as f64 + normal(node, 0), node % 2)
    });
    let mut epochs = sandbox.json("train g --epochs 20");
    let done = epochs.pop().unwrap();
    epochs.retain(|epoch| epoch["val"] == done["val"]);
    let loss = |epoch: &&serde_json::Value| number(&epoch["val_loss"]);
    let best = epochs.iter().min_by(|a, b| loss(a).total_cmp(&loss(b))).unwrap();
    assert!(epochs.len() > 5 && best != &epochs[0], "{epochs:?}");
    assert_eq!(done["best_epoch"], best["epoch"]);
}

#[test]
fn with_several_labels_a_node_is_accurate_only_if_all_are_right() {
    let sandbox = Sandbox::new();
    let labels = |node| [class(node, 2) == 0, normal(node, 5) > 0.0];
    sandbox.tables("g", "a,b,y0,y1,split", 0..400, |node| {
        let [first, second] = labels(node).map(u8::from);
        format!("{},{first},{second},{}", measures(node, 2), ["train", "test"][node / 200])
    });
    let accuracy = sandbox.test_score("g --label y* --metric accuracy --epochs 10 --out run");
    sandbox.json("predict run g --out p.npy");
    let logits = sandbox.array("p.npy").1;
    let is_right =
        |node: usize, label: usize| (logits[2 * node + label] > 0.0) == labels(node)[label];
    let wholly_right = (200..400).filter(|&node| is_right(node, 0) && is_right(node, 1));
    assert_eq!(accuracy, wholly_right.count() as f64 / 200.0);
    let right_entries = (400..800).filter(|entry| is_right(entry / 2, entry % 2));
    let by_entry = sandbox.done("evaluate run g --metric entry-accuracy");
    assert_eq!(number(&by_entry["test"]), right_entries.count() as f64 / 400.0);
}
