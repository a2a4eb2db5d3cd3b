//! When the lazy update is the default, and what may not change its bits.

use vrgnn::config::Config;
use vrgnn::data::{Dataset, FeatureValues, Features, SparseFeatures};

use super::graphs::{NODES, planted};
use crate::support::Sandbox;

/// With the store `ids`, in which each node has a feature of its own and one of its class.
fn with_ids() -> Sandbox {
    let width = NODES as usize + 3;
    let cell = |cell: usize| {
        let node = cell / width;
        f32::from(cell % width == 3 + node || cell % width == node % 3)
    };
    let cells = Vec::from_iter((0..NODES as usize * width).map(cell));
    let values = FeatureValues::Sparse(SparseFeatures::from_rows(&cells, width));
    let sandbox = Sandbox::with_graph();
    sandbox.store("ids", Dataset { features: Features { values, width }, ..planted() });
    sandbox
}

const FEW_ROWS: &str = "--batch-size 4 --fanout 2 --hidden 40";

#[test]
fn it_is_the_default_only_where_a_step_uses_few_sparse_features() {
    let sandbox = with_ids();
    for (arguments, is_lazy) in [
        (format!("ids {FEW_ROWS}"), true),
        ("ids".to_owned(), false),
        (format!("graph {FEW_ROWS}"), false),
        (format!("ids {FEW_ROWS} --weight-decay 1e-4"), false),
        (format!("ids {FEW_ROWS} --preset ogb-sage"), false),
        (format!("ids {FEW_ROWS} --lazy-adam=false"), false),
        ("ids --lazy-adam".to_owned(), true),
    ] {
        let profile =
            sandbox.json(&format!("train {arguments} --max-steps 1 --profile --out run --force"));
        let config = Config::from_toml(&sandbox.text("run/config.toml")).unwrap();
        assert_eq!(config.lazy_adam, Some(is_lazy), "{arguments}");
        let profile = serde_json::to_string(&profile).unwrap();
        assert_eq!(profile.contains("lazy_adam"), is_lazy, "{arguments}");
    }
    let remarks = sandbox.remarks(&format!("train ids {FEW_ROWS} --max-steps 1"));
    assert!(remarks.contains("(--lazy-adam)"), "{remarks}");
    let remarks = sandbox.remarks("train ids --lazy-adam --weight-decay 1e-4 --max-steps 1");
    assert!(remarks.contains("only the features that a step uses decay"), "{remarks}");
    let remarks = sandbox.remarks("train graph --lazy-adam --max-steps 1");
    assert!(remarks.contains("--lazy-adam does nothing"), "{remarks}");
}

#[test]
fn threads_and_resuming_change_no_bit() {
    let sandbox = with_ids();
    for flags in
        ["", "--model gcn --precision bf16", "--input-dropout 0.3", "--model gat --heads 2"]
    {
        let train = format!("train ids {FEW_ROWS} {flags} --epochs 3 --force");
        sandbox.json(&format!("{train} --threads 1 --max-steps 999 --out whole"));
        sandbox.json(&format!("{train} --threads 2 --max-steps 50 --out broken"));
        sandbox.json("train --resume broken --max-steps 999 --threads 3");
        sandbox.json(&format!("{train} --lazy-adam=false --out dense"));
        let model = |run: &str| sandbox.bytes(&format!("{run}/model.safetensors"));
        assert!(model("whole") == model("broken"), "{train}");
        assert!(model("whole") != model("dense"), "{train}");
    }
}

#[test]
fn the_variants_of_a_study_have_the_dense_update_unless_they_name_the_other() {
    let sandbox = with_ids();
    let lines = sandbox.json(&format!(
        "compare ids {FEW_ROWS} --epochs 2 --seeds 1 --variant plain:lr=0.01 \
         --variant dense:lazy-adam=false --variant lazy:lazy-adam=true"
    ));
    let trials = lines.iter().filter(|line| line["event"] == "run");
    let losses = Vec::from_iter(trials.map(|line| line["train_loss"].as_f64().unwrap()));
    assert!(losses[0] == losses[1] && losses[1] != losses[2], "{losses:?}");
}
