use serde_json::{Value, json};
use vrgnn::data::{Dataset, Features, Graph, Labels, Split};

use super::graphs::{NODES, WIDTH, multi_label, number, planted};
use crate::support::Sandbox;

#[test]
fn the_defaults_learn_the_demo() {
    let sandbox = Sandbox::new();
    let learnt = number(&sandbox.done("train demo")["test"]);
    let untrained = number(&sandbox.done("train demo --epochs 1 --lr 0")["test"]);
    assert!(learnt > 0.8 && untrained < 0.4, "{learnt} after training, {untrained} before");
}

#[test]
fn prints_each_epoch_and_keeps_the_earliest_best() {
    let sandbox = Sandbox::with_graph();
    let lines = sandbox.json("train graph --epochs 12 --batch-size 64 --hidden 8 --out run");
    let (done, epochs) = lines.split_last().unwrap();
    assert_eq!(epochs.len(), 12);
    for (index, epoch) in epochs.iter().enumerate() {
        assert_eq!(
            [&epoch["event"], &epoch["epoch"], &epoch["steps"]],
            [&json!("epoch"), &json!(index + 1), &json!(3)]
        );
        assert!(number(&epoch["train_seconds"]) > 0.0 && number(&epoch["loss"]) > 0.0);
    }
    let highest = epochs.iter().map(|epoch| number(&epoch["val"])).fold(0.0, f64::max);
    let best = epochs.iter().find(|epoch| epoch["val"] == highest).unwrap();
    assert_eq!((&done["best_epoch"], &done["val"]), (&best["epoch"], &best["val"]));
    assert_eq!([&done["event"], &done["metric"], &done["device"]], ["done", "accuracy", "cpu"]);
    assert_eq!(
        sandbox.text("run/metrics.jsonl"),
        lines.iter().map(|line| format!("{line}\n")).collect::<String>()
    );

    let saved = sandbox.done("evaluate run graph");
    assert_eq!((&saved["val"], &saved["test"]), (&done["val"], &done["test"]));
    let stopped_there =
        sandbox.done(&format!("train graph --epochs {} --batch-size 64 --hidden 8", best["epoch"]));
    assert_eq!(
        (&stopped_there["test"], &stopped_there["train_loss"]),
        (&done["test"], &saved["train_loss"])
    );
}

#[test]
fn the_model_has_the_same_bytes_at_any_thread_count() {
    let sandbox = Sandbox::new();
    for flags in [
        "--sampler ladies --layer-size 900 --estimator spsc --layers 3 --head --normalize standardize",
        "--model gcn --estimator cvd --fanout 3 --norm none --precision bf16",
        "--sampler full --batch-size 3000 --activation elu --preaggregate --estimator scsc",
    ] {
        let models = [1, 2, 5].map(|threads| {
            sandbox.json(&format!(
                "train demo --hidden 72 --epochs 2 {flags} --threads {threads} --out run --force"
            ));
            sandbox.bytes("run/model.safetensors")
        });
        assert!(models[0] == models[1] && models[0] == models[2], "{flags}");
        sandbox
            .json(&format!("train demo --hidden 72 --epochs 2 {flags} --seed 1 --out run --force"));
        assert!(models[0] != sandbox.bytes("run/model.safetensors"), "{flags}");
    }
}

#[test]
fn a_cut_epoch_is_reported_and_the_last_is_always_evaluated() {
    let sandbox = Sandbox::with_graph();
    let summary = |flags: &str| -> Vec<(u64, bool)> {
        let lines = sandbox.json(&format!("train graph --batch-size 50 --epochs 5 {flags}"));
        lines[..lines.len() - 1]
            .iter()
            .map(|line| (line["steps"].as_u64().unwrap(), line["val"].is_f64()))
            .collect()
    };
    assert_eq!(summary("--max-steps 7 --eval-every 0"), [(3, false), (3, false), (1, true)]);
    assert_eq!(
        summary("--eval-every 2"),
        [(3, false), (3, true), (3, false), (3, true), (3, true)]
    );
}

#[test]
fn patience_counts_epochs_since_the_best() {
    let done = Sandbox::with_graph().done("train graph --epochs 500 --patience 4");
    assert_eq!(number(&done["epochs"]), number(&done["best_epoch"]) + 4.0);
}

#[test]
fn trains_with_no_validation_or_test_nodes() {
    let sandbox = Sandbox::new();
    sandbox.store(
        "graph",
        Dataset {
            splits: vec![Split::from([Vec::from_iter(0..NODES), vec![], vec![]])],
            ..planted()
        },
    );
    let done = sandbox.done("train graph --epochs 3 --out run");
    assert_eq!(
        [&done["val"], &done["test"], &done["best_epoch"]],
        [&Value::Null, &Value::Null, &json!(3)]
    );
    assert_eq!(sandbox.done("evaluate run graph")["train_loss"], done["train_loss"]);
    assert!(
        sandbox
            .remarks("train graph --epochs 1")
            .contains("no validation nodes, so the last epoch is kept")
    );

    sandbox.store(
        "graph",
        Dataset { splits: vec![Split::from([vec![], vec![0], vec![1]])], ..planted() },
    );
    sandbox.fails("train graph", 1, &["no training nodes"]);
    sandbox.fails("train demo --split 3", 1, &["split 3"]);
}

#[test]
fn trains_with_no_edges_zero_rows_and_constant_columns() {
    let sandbox = Sandbox::new();
    let cell =
        |cell: usize| if cell < WIDTH || cell % WIDTH == 1 { 0.0 } else { (cell % 7) as f32 };
    let features =
        Features::from_rows(&Vec::from_iter((0..NODES as usize * WIDTH).map(cell)), WIDTH);
    sandbox.store(
        "graph",
        Dataset { graph: Graph::from_edges(NODES as usize, &[], false), features, ..planted() },
    );
    for flags in [
        "--normalize row --sampler ladies --estimator scsc",
        "--normalize standardize --sampler fastgcn --estimator cvd --model gcn",
        "--sampler full --inductive --batch-size 139",
    ] {
        assert!(
            number(&sandbox.done(&format!("train graph --epochs 2 {flags}"))["train_loss"])
                .is_finite()
        );
    }
}

#[test]
fn multi_label_tasks_are_scored_by_micro_f1() {
    let sandbox = Sandbox::new();
    sandbox.store("graph", multi_label());
    let done = sandbox.done("train graph --epochs 30");
    assert_eq!(done["metric"], "micro-f1");
    // Saying yes to everything scores 0.8.
    assert!(number(&done["test"]) > 0.87, "{done}");
}

#[test]
fn balanced_class_weights_ignore_how_common_a_class_is() {
    // With equal features and no edges a model can only learn the prior: 0.9, or balanced 0.5.
    let sandbox = Sandbox::new();
    let labels = Labels::Single(Vec::from_iter((0..100).map(|node| i32::from(node < 10))).into());
    let (graph, features) =
        (Graph::from_edges(100, &[], false), Features::from_rows(&[1.0; 100], 1));
    sandbox.store(
        "graph",
        Dataset::new(
            graph,
            features,
            labels,
            2,
            Split::from([Vec::from_iter(0..100), vec![], vec![]]),
        ),
    );
    for (weights, prior) in [("none", 0.9), ("balanced", 0.5)] {
        sandbox.json(&format!("train graph --layers 1 --head=false --dropout 0 --lr 0.05 --epochs 300 --class-weights {weights} --out {weights}"));
        sandbox.json(&format!("predict {weights} graph --out logits.npy"));
        let logits = sandbox.array("logits.npy").1;
        let learnt = 1.0 / (1.0 + (logits[1] - logits[0]).exp());
        assert!((learnt - prior).abs() < 1e-3, "{weights}: {learnt}");
    }
}

#[test]
fn a_diverged_run_stops_and_keeps_its_best_model() {
    let sandbox = Sandbox::with_graph();
    // Each step multiplies the logits, until they overflow some epochs in.
    sandbox.fails(
        "train graph --lr 3e11 --layers 3 --head=false --norm none --activation elu --out run",
        1,
        &["diverged", "NaN", "--lr", "kept"],
    );
    let best = sandbox.metrics("run").iter().map(|epoch| number(&epoch["val"])).fold(0.0, f64::max);
    assert_eq!(sandbox.done("evaluate run graph")["val"], best);
    sandbox.fails("train graph --lr 1e38 --norm none --out never", 1, &["diverged in epoch 1"]);
    assert!(!sandbox.path("never/model.safetensors").exists());
}

#[test]
fn what_cannot_fit_is_refused_before_anything_is_written() {
    let sandbox = Sandbox::with_graph();
    sandbox.fails(
        "train demo --hidden 4096 --memory-limit 64MiB --out run",
        1,
        &["64.00 MiB", "activations", "--hidden"],
    );
    sandbox.fails("train graph --hidden 1000000 --layers 200 --out run", 1, &["PiB", "parameters"]);
    assert!(!sandbox.path("run").exists());
}

#[test]
fn a_run_stays_within_the_memory_that_info_plans() {
    let sandbox = Sandbox::new();
    for flags in [
        "",
        "--preset spsc",
        "--preset vrgcn-reddit --metric roc-auc",
        "--estimator scsc --hidden 1024 --precision bf16",
    ] {
        let planned = number(&sandbox.done(&format!("info demo {flags}"))["memory"]["host_bytes"]);
        let peak = number(
            &sandbox.done(&format!("train demo {flags} --max-steps 2 --out run --force"))["peak_bytes"],
        );
        assert!(
            planned / 2.0 < peak && peak <= planned,
            "{flags}: {peak} against a plan of {planned}"
        );
    }
}

#[test]
fn a_run_is_never_overwritten_unasked() {
    let sandbox = Sandbox::with_graph();
    sandbox.json("train graph --epochs 1 --out run");
    std::fs::write(sandbox.path("run/notes.txt"), "mine").unwrap();
    let model = sandbox.bytes("run/model.safetensors");
    sandbox.fails("train graph --out run", 1, &["--force", "--resume"]);
    sandbox.fails(
        "train graph --out run --force --init missing.safetensors",
        1,
        &["missing.safetensors"],
    );
    assert!(sandbox.bytes("run/model.safetensors") == model);
    sandbox.json("train graph --epochs 2 --seed 5 --out run --force");
    assert!(sandbox.bytes("run/model.safetensors") != model);
    assert_eq!(
        (sandbox.metrics("run").len(), sandbox.text("run/notes.txt")),
        (3, "mine".to_owned())
    );
    sandbox.fails("train graph --out run/notes.txt", 1, &["notes.txt"]);
}

#[test]
fn init_takes_exactly_the_models_tensors() {
    let sandbox = Sandbox::with_graph();
    sandbox.json("train graph --epochs 2 --head --out first");
    sandbox.json(
        "train graph --epochs 1 --head --lr 0 --seed 9 --init first/model.safetensors --out second",
    );
    assert!(sandbox.bytes("first/model.safetensors") == sandbox.bytes("second/model.safetensors"));
    sandbox.fails(
        "train graph --head --hidden 7 --init first/model.safetensors",
        1,
        &["layers.0.dense.0.weight", "[7, 10]"],
    );
    sandbox.fails(
        "train graph --head --norm none --init first/model.safetensors",
        1,
        &["norm.", "no place"],
    );
    sandbox.fails("train graph --init first/config.toml", 1, &["config.toml", "safetensors"]);
}

#[test]
fn a_profile_covers_the_step_and_changes_nothing() {
    let sandbox = Sandbox::with_graph();
    let train = "train graph --preset spsc --hidden 8 --batch-size 32 --epochs 2";
    let lines = sandbox.json(&format!("{train} --profile --out profiled"));
    let profile = Vec::from_iter(lines.iter().filter(|line| line["event"] == "profile"));
    let calls = |kernel: &str| {
        number(&profile.iter().find(|line| line["kernel"] == kernel).unwrap()["calls"])
    };
    assert_eq!(
        ["aggregate", "gemm", "gemm_input_gradient", "adam"].map(calls),
        [3.0, 4.0, 3.0, 1.0]
    );
    // The first of the ten steps is left out, and it sampled for two.
    assert_eq!(calls("sample_layer"), 3.0 * 8.0 / 9.0);
    assert!((profile.iter().map(|line| number(&line["share"])).sum::<f64>() - 1.0).abs() < 1e-9);
    let by_layer = Vec::from_iter(lines.iter().filter(|line| line["event"] == "layer_profile"));
    let layers_of = |kernel: &str| {
        let lines = by_layer.iter().filter(|line| line["kernel"] == kernel);
        serde_json::Value::from_iter(
            lines.map(|line| serde_json::json!([line["layer"], line["calls"]])),
        )
        .to_string()
    };
    assert_eq!(layers_of("gemm_input_gradient"), "[[2,1.0],[3,2.0]]");
    assert_eq!(layers_of("adam"), "[[null,1.0]]");
    let saved = sandbox.text("profiled/profile.jsonl");
    assert_eq!(saved.lines().count(), 1 + profile.len() + by_layer.len());
    assert!(saved.lines().next().unwrap().ends_with(r#""repeats":9}"#));
    assert!(sandbox.text("profiled/report.html").contains("<th>layer 3</th>"));
    sandbox.json(&format!("{train} --out plain"));
    assert!(
        sandbox.bytes("profiled/model.safetensors") == sandbox.bytes("plain/model.safetensors")
    );
}

#[test]
fn with_no_driver_auto_explains_and_cuda_fails() {
    let sandbox = Sandbox::with_graph();
    assert!(sandbox.remarks("train graph --epochs 1").contains("because no GPU is usable"));
    sandbox.fails("train graph --device cuda", 1, &["--device cpu"]);
}
