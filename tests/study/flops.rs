//! Counts of arithmetic, against sums done by hand.

use vrgnn::config::Config;
use vrgnn::data::{Dataset, Features, Graph, Labels};
use vrgnn::machine::Machine;
use vrgnn::study::flops_of_epoch;
use vrgnn::train::Task;

const NODES: u32 = 60;

/// A ring in which each node has 4 neighbours, 24 features and one of 16 classes. All train.
fn ring() -> Dataset {
    let neighbors = (0..NODES).flat_map(|node| {
        let mut row = [1, 2, NODES - 2, NODES - 1].map(|hop| (node + hop) % NODES);
        row.sort();
        row
    });
    let offsets = Vec::from_iter((0..=u64::from(NODES)).map(|node| 4 * node));
    Dataset::new(
        Graph {
            offsets: offsets.into(),
            neighbors: Vec::from_iter(neighbors).into(),
            weights: None,
        },
        Features::from_rows(&[1.0; 24 * NODES as usize], 24),
        Labels::Single(Vec::from_iter((0..NODES as i32).map(|node| node % 16)).into()),
        16,
        [Vec::from_iter(0..NODES), Vec::new(), Vec::new()].into(),
    )
}

/// Sparse and dense multiply-adds for each training node, with eight columns counted as one.
fn per_node(flags: &str) -> [f64; 2] {
    let base = "--model gcn --layers 2 --dense-layers 1 --hidden 40 --head=false --batch-size 60 \
        --sampler neighbor --fanout 1 --estimator plain --preaggregate=false --device cpu \
        --input-dropout same";
    let config = Config::from_flags(&format!("{base} {flags}")).unwrap();
    let task = Task::new(&ring(), &config).unwrap();
    let flops = flops_of_epoch(&task, &Machine::choose(&config).unwrap()).unwrap();
    [flops.sparse / 8.0, flops.dense / 64.0].map(|flops| flops / 2.0 / f64::from(NODES))
}

#[test]
fn every_pass_is_counted() {
    // Widths are 3, 5 and 2 eights. The first layer has no backward pass to its input.
    let dense = 2 * 15 + 3 * 10;
    for (flags, expected) in [
        ("", [2 * 3 + 2 * 2 * 5, dense]),
        ("--sampler full", [5 * 3 + 2 * 5 * 5, dense]),
        ("--preaggregate", [2 * 2 * 5, dense]),
        ("--model sage", [3 + 2 * 5, 2 * dense]),
        ("--preaggregate --estimator cv", [(2 * 2 + 4) * 5, dense]),
        ("--model mlp", [0, dense]),
        // Attention multiplies first, and its history takes every edge, forward and backward.
        ("--model gat", [2 * 2 * 5 + 2 * 2 * 2, dense]),
        ("--model gat --estimator cv", [2 * (2 + 5) * (5 + 2), dense + 2 * (15 + 10)]),
        // The last layer narrows, so with no dropout in the way it sums its products.
        ("--sampler full --dropout 0", [5 * 3 + 2 * 5 * 2, dense]),
        ("--estimator cvd", [2 * 5 * 3 + (3 * 2 + 4) * 5, dense + 15]),
        ("--estimator scsc", [2 * 2 * 3 + 3 * 2 * 5, dense + 15]),
    ] {
        assert_eq!(per_node(flags), expected.map(f64::from), "{flags}");
    }
}

#[test]
fn sizes_are_live_and_a_long_epoch_is_scaled_up() {
    // Each of the 60 steps has one node, and it and its 4 neighbours in the first layer.
    let expected = [5 * 5 * 3 + 2 * 5 * 5, 5 * 2 * 15 + 3 * 10];
    assert_eq!(per_node("--sampler full --batch-size 1"), expected.map(f64::from));
}
