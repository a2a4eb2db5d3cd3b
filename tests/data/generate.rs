//! Generated graphs, and the building of neighbour lists.

use std::collections::BTreeSet;

use vrgnn::data::generate::{Shape, generate};
use vrgnn::data::workspace::Workspace;
use vrgnn::data::{Dataset, Graph, Labels, demo, describe};
use vrgnn::random::{Key, Purpose};

use super::files::{Files, Plain};
use crate::support::Sandbox;

#[test]
fn neighbor_lists_equal_sets_built_one_edge_at_a_time() {
    let key = Key::new(0, Purpose::Check, 0);
    for (nodes, count) in [(1, 3), (2, 9), (1025, 200_000), (70_001, 100_000)] {
        let edges: Vec<[u32; 2]> = (0..count)
            .map(|edge: u32| [0u32, 1].map(|end| key.at(edge).at(end).below(nodes) as u32))
            .collect();
        for directed in [false, true] {
            let mut sets = vec![BTreeSet::new(); nodes as usize];
            for &[source, target] in edges.iter().filter(|[source, target]| source != target) {
                sets[target as usize].insert(source);
                sets[source as usize].extend((!directed).then_some(target));
            }
            let graph = Graph::from_edges(nodes as usize, &edges, directed);
            assert!(
                graph.nodes() == sets.len()
                    && sets
                        .iter()
                        .zip(0..)
                        .all(|(set, node)| set.iter().eq(graph.neighbors_of(node)))
            );
        }
    }
}

#[test]
fn every_shape_has_its_sizes() {
    for (shape, scale, expected, is_multi) in [
        (Shape::Arxiv, 0.01, [1693, 11_600, 128, 40, 914, 305, 474], false),
        (Shape::Reddit, 0.01, [2330, 116_000, 602, 41, 1538, 233, 559], false),
        (Shape::Yelp, 0.002, [1434, 14_000, 300, 100, 1076, 215, 143], true),
        (Shape::Proteins, 0.02, [2651, 792_000, 8, 112, 1723, 424, 504], true),
        (Shape::Products, 0.001, [2449, 61_900, 100, 47, 196, 49, 2204], false),
        (Shape::Papers100m, 0.0001, [11_106, 161_600, 128, 172, 122, 11, 22], false),
    ] {
        let sizes = describe(
            &generate(&shape.plan(scale).unwrap(), 1, &Workspace::in_memory()).unwrap(),
            0,
        )
        .unwrap();
        let found = [
            sizes.nodes,
            sizes.edges / 2,
            sizes.features,
            sizes.classes,
            sizes.train,
            sizes.val,
            sizes.test,
        ];
        assert_eq!((found, sizes.multi_label), (expected, is_multi), "{shape:?}");
    }
}

#[test]
fn the_bytes_depend_on_the_seed_and_not_on_the_threads() {
    let sandbox = Sandbox::new();
    let fingerprint = |flags: &str| {
        sandbox.json(&format!("generate arxiv --scale 0.1 {flags} --out store --force"))[0]["fingerprint"].clone()
    };
    let first = fingerprint("--threads 1");
    assert!(
        fingerprint("--threads 2") == first
            && fingerprint("--threads 5") == first
            && fingerprint("--seed 1") != first
    );
    // Runs record this, so a new `rand` must not change it unnoticed.
    assert_eq!(demo().fingerprint, "a609a4123e0d235c41de7ccfd60f974c");
}

#[test]
fn degrees_follow_a_power_law_and_ids_tell_nothing() {
    let dataset = generate(&Shape::Arxiv.plan(0.2).unwrap(), 0, &Workspace::in_memory()).unwrap();
    let above = |least| dataset.graph.degrees().filter(|&degree| degree >= least).count() as f64;
    // A tail of exponent 3 loses three quarters at each doubling; a thin one loses ever more.
    for least in [20, 40, 80] {
        assert!((2.5..7.0).contains(&(above(least) / above(2 * least))), "{least}");
    }
    let nodes = dataset.graph.nodes() as f64;
    let gaps = dataset.lists().into_iter().zip(0u32..).flat_map(|(list, node)| {
        list.into_iter().map(move |other| f64::from(node.abs_diff(other)))
    });
    let mean_gap = gaps.sum::<f64>() / dataset.graph.neighbors.len() as f64;
    assert!((mean_gap / nodes - 1.0 / 3.0).abs() < 0.01, "{mean_gap}");
}

/// The test accuracy of choosing the class whose mean training row is nearest.
fn nearest_mean_accuracy(dataset: &Dataset, rows: &[Vec<f32>]) -> f64 {
    let (Labels::Single(labels), [train, _, test]) = (&dataset.labels, dataset.splits[0].parts())
    else {
        unreachable!()
    };
    let mean_of =
        |class| mean(rows, train.iter().copied().filter(|&node| labels[node as usize] == class));
    let means: Vec<Vec<f32>> = (0..dataset.class_names.len() as i32).map(mean_of).collect();
    let is_right = |&&node: &&u32| {
        let distance = |mean: &Vec<f32>| {
            mean.iter().zip(&rows[node as usize]).map(|(a, b)| (a - b).powi(2)).sum::<f32>()
        };
        means.iter().all(|mean| distance(mean) >= distance(&means[labels[node as usize] as usize]))
    };
    test.iter().filter(is_right).count() as f64 / test.len() as f64
}

fn mean(rows: &[Vec<f32>], nodes: impl Iterator<Item = u32> + Clone) -> Vec<f32> {
    let count = nodes.clone().count() as f32;
    (0..rows[0].len())
        .map(|column| nodes.clone().map(|node| rows[node as usize][column]).sum::<f32>() / count)
        .collect()
}

#[test]
fn the_demos_graph_tells_more_than_its_features_and_neither_tells_all() {
    let dataset = demo();
    let rows = dataset.rows();
    let smoothed: Vec<_> = dataset
        .lists()
        .into_iter()
        .zip(0..)
        .map(|(list, node)| mean(&rows, list.into_iter().chain([node])))
        .collect();
    let [alone, with_graph] = [&rows, &smoothed].map(|rows| nearest_mean_accuracy(&dataset, rows));
    assert!(alone > 0.35 && with_graph > alone + 0.15 && with_graph < 0.95, "{alone} {with_graph}");
}

#[test]
fn impossible_sizes_are_refused_before_any_work() {
    let sandbox = Sandbox::new();
    sandbox.fails("generate reddit --scale 18000 --out store", 1, &["TiB", "free", "--scale"]);
    sandbox.fails("generate papers100m --scale 40 --out store", 1, &["--scale 40", "nodes"]);
    sandbox.fails("generate arxiv --scale 0.00001 --out store", 1, &["from 16"]);
    for scale in ["0", "-1", "NaN"] {
        sandbox.fails(&format!("generate arxiv --scale {scale} --out store"), 2, &["above 0"]);
    }
    assert!(!sandbox.path("store").exists() && sandbox.leftovers().is_empty());
}
