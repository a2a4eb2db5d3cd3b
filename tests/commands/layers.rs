//! Residuals, batch norm, early dropout, full batches and sparse features, as a user meets them.

use vrgnn::data::{Dataset, FeatureValues, Features, SparseFeatures};
use vrgnn::random::{Key, Purpose};

use super::graphs::{NODES, number, planted};
use crate::support::Sandbox;

const DEEP: &str = "--model gcn --layers 3 --hidden 8 --norm batch --residual --dropout-first";

#[test]
fn running_figures_are_resumed_to_the_bit_and_used_by_evaluate() {
    let sandbox = Sandbox::with_graph();
    for flags in [
        "--batch-size 50 --estimator cvd --epochs 4",
        "--batch-size all --sampler full --epochs 12",
    ] {
        let train = format!("train graph {DEEP} {flags} --force");
        let whole = sandbox.done(&format!("{train} --max-steps 99 --out whole"));
        sandbox.json(&format!("{train} --max-steps 5 --out broken"));
        sandbox.json("train --resume broken --max-steps 99 --threads 3");
        assert!(
            sandbox.bytes("whole/model.safetensors") == sandbox.bytes("broken/model.safetensors")
        );
        assert_eq!(sandbox.done("evaluate whole graph")["test"], whole["test"]);
    }
    assert!(sandbox.text("whole/config.toml").contains("batch-size = \"all\""));
}

#[test]
fn full_batches_and_an_mlp_sample_nothing_in_a_step() {
    let sandbox = Sandbox::with_graph();
    let samples = |flags: &str| {
        let lines = sandbox.json(&format!("train graph --hidden 8 --epochs 3 --profile {flags}"));
        lines
            .iter()
            .any(|line| line["kernel"] == "sample_neighbor" || line["kernel"] == "transpose")
    };
    assert!(samples("--sampler full --batch-size 100") && samples("--batch-size all"));
    assert!(
        !samples("--sampler full --batch-size all") && !samples("--model mlp --batch-size 100")
    );
}

#[test]
fn preaggregation_is_refused_where_the_features_are_dropped_first() {
    let sandbox = Sandbox::with_graph();
    let shared = "graph --dropout-first --input-dropout same --hidden 8 --epochs 1";
    sandbox.fails(&format!("train {shared} --preaggregate"), 2, &["--input-dropout 0"]);
    sandbox.json("train graph --dropout-first --hidden 8 --epochs 1 --preaggregate");
    for study in ["compare SHARED --seeds 1", "variance SHARED --samples 2 --warmup-epochs 1"] {
        let remarks = sandbox.remarks(&study.replace("SHARED", shared));
        assert!(remarks.contains("`CVD+PP` runs without preaggregation"), "{remarks}");
    }
}

/// [`planted`] with four words a node, out of this many.
fn words(width: usize) -> Dataset {
    let key = Key::new(3, Purpose::Check, 0);
    let word =
        |entry: u32| (entry % 4 * 25 + key.at(entry).below(25) as u32) * (width / 100) as u32;
    let sparse = SparseFeatures {
        offsets: Vec::from_iter((0..=u64::from(NODES)).map(|node| 4 * node)).into(),
        columns: Vec::from_iter((0..4 * NODES).map(word)).into(),
        values: vec![1.0; 4 * NODES as usize].into(),
    };
    Dataset { features: Features { values: FeatureValues::Sparse(sparse), width }, ..planted() }
}

#[test]
fn more_columns_cost_only_their_weights() {
    const HIDDEN: usize = 8;
    let sandbox = Sandbox::new();
    let widths = [5_000, 50_000];
    widths.iter().for_each(|&width| sandbox.store(&width.to_string(), words(width)));
    for flags in ["", "--dropout-first", "--preaggregate --estimator cvd"] {
        let [narrow, wide] = widths.map(|width| {
            let train = format!(
                "train {width} --model gcn --hidden {HIDDEN} --epochs 2 --normalize row {flags}"
            );
            number(&sandbox.done(&train)["peak_bytes"])
        });
        // A dense row for each node would be thirty copies of the weights.
        let copies = (wide - narrow) / (4 * HIDDEN * (widths[1] - widths[0])) as f64;
        assert!(copies < 13.5, "{flags}: {copies}");
    }
}

#[test]
fn a_model_predicts_the_same_from_sparse_and_dense_features_and_for_one_node() {
    let sandbox = Sandbox::new();
    let sparse = words(100);
    let rows = Vec::from_iter((0..NODES).flat_map(|node| sparse.features.row(node)));
    sandbox.store("dense", Dataset { features: Features::from_rows(&rows, 100), ..planted() });
    sandbox.store("sparse", sparse);
    std::fs::write(sandbox.path("last.txt"), format!("{}\n", NODES - 1)).unwrap();
    for flags in [DEEP, "--model mlp", "--layers 1 --head=false"] {
        sandbox.json(&format!(
            "train sparse --hidden 8 --epochs 3 --normalize row {flags} --force --out run"
        ));
        let [dense, sparse, last] = ["dense", "sparse", "sparse --nodes last.txt"].map(|data| {
            sandbox.json(&format!("predict run {data} --out logits.npy"));
            sandbox.array("logits.npy").1
        });
        assert!(dense.iter().zip(&sparse).all(|(a, b)| (a - b).abs() < 1e-5), "{flags}");
        assert!(sparse.ends_with(&last), "{flags}");
    }
}
