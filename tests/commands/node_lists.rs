//! `predict --nodes` gives the full prediction's rows, at a cost that follows the nodes.

use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed, TestRunner};
use vrgnn::data::{Dataset, Features, Graph, Labels, Split};
use vrgnn::random::{Key, Purpose};

use super::graphs::number;
use crate::support::{Sandbox, json_lines};

const CLASSES: usize = 3;

/// A ring with a few chords and one hub, so that some lists reach little of it and others much.
fn ring(nodes: u32) -> Dataset {
    let key = Key::new(2, Purpose::Check, 0);
    let around = (0..nodes).map(|node| [node, (node + 1) % nodes]);
    let chords = (0..nodes / 10).map(|node| [10 * node, key.at(node).below(nodes.into()) as u32]);
    let spokes = (1..nodes / 8).map(|node| [0, node]);
    let edges = Vec::from_iter(around.chain(chords).chain(spokes));
    let features = Vec::from_iter((0..5 * nodes).map(|cell| key.at(nodes + cell).unit()));
    Dataset::new(
        Graph::from_edges(nodes as usize, &edges, false),
        Features::from_rows(&features, 5),
        Labels::Single(Vec::from_iter((0..nodes as i32).map(|node| node % 3)).into()),
        CLASSES,
        Split::from([0..60, 60..80, 80..100].map(Vec::from_iter)),
    )
}

fn write_list(sandbox: &Sandbox, nodes: &[u32]) {
    let lines = nodes.iter().map(|node| format!("{node}\n"));
    std::fs::write(sandbox.path("list.txt"), lines.collect::<String>()).unwrap();
}

/// Short lists, long ones, and lists of a few nodes with exactly as many entries as the graph has nodes.
fn lists(nodes: u32) -> impl Strategy<Value = Vec<u32>> {
    let count = nodes as usize;
    prop_oneof![
        prop::collection::vec(0..nodes, 1..4).prop_map(|list| list.repeat(2)),
        prop::collection::vec(0..nodes, 1..2 * count),
        prop::collection::vec(nodes / 2..nodes / 2 + 9, count),
    ]
}

/// Each case has a limit between the two of `limits`.
fn assert_rows_match(device: &str, cases: u32, limit_flag: &str, limits: [f64; 2]) {
    const NODES: u32 = 1200;
    let sandbox = Sandbox::new();
    sandbox.store("graph", ring(NODES));
    let predict = |model: &str, flags: &str| {
        let outputs = "--out logits.npy --embeddings embeddings.npy";
        let mut command = sandbox
            .command(&format!("predict {model} graph {outputs} --device {device} {flags} --json"));
        if device == "cuda" {
            command.env("VRGNN_CUDA_DRIVER", crate::emulator::path());
        }
        let output = command.output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() || message.contains("these settings need"), "{message}");
        let read = || ["logits.npy", "embeddings.npy"].map(|name| sandbox.array(name).1);
        output.status.success().then(read)
    };
    let models = ["gcn", "sage", "gat"];
    let full = models.map(|model| {
        let shape = "--layers 3 --hidden 9 --normalize standardize --epochs 1";
        // Without a head, a GAT's embeddings take a table of their own.
        let head = model != "gat";
        sandbox.json(&format!(
            "train graph --model {model} {shape} --heads 3 --head={head} --out {model}"
        ));
        predict(model, "").unwrap()
    });

    let placements = prop::sample::select(&["auto", "resident", "overflow", "staged"]);
    let strategy = (lists(NODES), 0..models.len(), placements, limits[0].ln()..limits[1].ln());
    let settings = Cases {
        cases,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 8,
        failure_persistence: None,
        ..Cases::default()
    };
    let outcome =
        TestRunner::new(settings).run(&strategy, |(list, model, placement, log_limit)| {
            write_list(&sandbox, &list);
            let limit = log_limit.exp() as u64;
            let flags = format!(
                "--nodes list.txt --placement {placement} {limit_flag} {limit} --threads 2"
            );
            let Some(found) = predict(models[model], &flags) else {
                return Err(TestCaseError::reject("the limit is too low for any placement"));
            };
            for (found, full) in found.iter().zip(&full[model]) {
                let width = full.len() / NODES as usize;
                let rows = list.iter().flat_map(|&node| &full[node as usize * width..][..width]);
                prop_assert!(found.iter().eq(rows), "{flags}");
            }
            Ok(())
        });
    outcome.unwrap();
}

#[test]
fn any_list_gets_the_full_predictions_rows_on_the_cpu() {
    assert_rows_match("cpu", 60, "--memory-limit", [2e6, 2e7]);
}

#[test]
#[cfg(feature = "cuda")]
fn any_list_gets_the_full_predictions_rows_on_the_emulator() {
    assert_rows_match("cuda", 16, "--gpu-memory-limit", [5e4, 2e6]);
}

#[test]
fn one_node_takes_no_more_memory_in_a_larger_graph() {
    let sandbox = Sandbox::new();
    sandbox.store("small", ring(2_000));
    sandbox.store("large", ring(200_000));
    sandbox.json("train small --normalize standardize --epochs 1 --out run");
    let [small, large] = ["small", "large"].map(|graph| {
        let graph_nodes = if graph == "small" { 2_000 } else { 200_000 };
        write_list(&sandbox, &[graph_nodes - 5]);
        let mut predict =
            sandbox.command(&format!("predict run {graph} --nodes list.txt --out a.npy --json"));
        number(&json_lines(&mut predict)[0]["peak_bytes"])
    });
    assert!(large < 1.2 * small, "{large} against {small}");
}
