//! GAT and LABOR, as a user meets them.

use std::collections::BTreeSet;

use vrgnn::config::Config;
use vrgnn::machine::Machine;
use vrgnn::train::{Task, start};

use super::graphs::number;
use crate::support::seeds::seeds;
use crate::support::{Sandbox, real_data};

const GAT: &str = "graph --model gat --heads 2 --hidden 6 --residual";

#[test]
fn a_run_is_resumed_to_the_bit_and_scored_alike_by_evaluate() {
    let sandbox = Sandbox::with_graph();
    for flags in [
        "--estimator cv --sampler labor --fanout 2",
        "--sampler ladies --precision bf16 --head=false",
    ] {
        let train = format!("train {GAT} {flags} --batch-size 50 --epochs 4 --force");
        sandbox.json(&format!("{train} --max-steps 99 --out whole"));
        sandbox.json(&format!("{train} --max-steps 5 --out broken"));
        sandbox.json("train --resume broken --max-steps 99 --threads 3");
        assert!(
            sandbox.bytes("whole/model.safetensors") == sandbox.bytes("broken/model.safetensors")
        );
    }
    let trained = sandbox.done(&format!("train {GAT} --epochs 5 --out run"));
    assert_eq!(sandbox.done("evaluate run graph")["test"], trained["test"]);
}

#[test]
fn undefined_settings_are_refused_and_the_line_up_skips_them() {
    let sandbox = Sandbox::with_graph();
    for estimator in ["cvd", "sco", "spsc", "scsc"] {
        sandbox.fails(
            &format!("train {GAT} --estimator {estimator}"),
            2,
            &[estimator, "plain or cv"],
        );
    }
    sandbox.fails(
        &format!("train {GAT} --preaggregate --input-dropout 0"),
        2,
        &["--preaggregate=false"],
    );
    sandbox.fails(&format!("train {GAT} --heads 4"), 2, &["--hidden 6", "--heads"]);
    sandbox.fails(
        &format!("compare {GAT} --variant NS --variant SpSC"),
        2,
        &["`SpSC`", "plain or cv"],
    );
    for study in ["compare GAT --seeds 1", "variance GAT --samples 2 --warmup-epochs 1"] {
        let study = format!("{} --epochs 1", study.replace("GAT", GAT));
        let remarks = sandbox.remarks(&study);
        assert!(
            remarks.contains("`SpSC` is skipped")
                && remarks.contains("`CV+PP` runs without preaggregation"),
            "{remarks}"
        );
        let lines = sandbox.json(&study);
        assert_eq!(lines.iter().filter(|line| line["status"] == "ok").count(), 6);
    }
}

#[test]
fn the_control_variate_lowers_the_loss_on_tolokers() {
    const FLAGS: &str = "--model gat --layers 2 --hidden 32 --heads 2 --residual --norm layer --dropout 0 \
        --normalize standardize --sampler neighbor --fanout 1 --batch-size 512 --epochs 20 --metric roc-auc --eval-every 0 --threads 1";
    let Some(path) = real_data("tolokers/tolokers.npz") else { return };
    let sandbox = Sandbox::new();
    let [plain, controlled] = ["plain", "cv"].map(|estimator| {
        let train = |seed| {
            format!("train {} {FLAGS} --estimator {estimator} --seed {seed}", path.display())
        };
        let losses = (0..seeds(3)).map(|seed| number(&sandbox.done(&train(seed))["train_loss"]));
        losses.sum::<f64>() / f64::from(seeds(3))
    });
    assert!(controlled <= plain - 0.035, "{controlled} against {plain}");
}

#[test]
fn labor_reaches_fewer_nodes_on_tolokers() {
    let Some(path) = real_data("tolokers/tolokers.npz") else { return };
    let sandbox = Sandbox::new();
    sandbox.json(&format!("import {} --out graph", path.display()));
    let dataset = vrgnn::data::store::open(&sandbox.path("graph")).unwrap();
    for (sampler, expected) in [("neighbor", 7080.0), ("labor", 4150.0)] {
        // A GAT lists the first layer's sources, which the other models read by node.
        let flags = format!(
            "--model gat --hidden 8 --sampler {sampler} --fanout 10,10 --batch-size 512 --device cpu"
        );
        let config = Config::from_flags(&flags).unwrap();
        let task = Task::new(&dataset, &config).unwrap();
        let mut engine = start(&task, &Machine::choose(&config).unwrap()).unwrap();
        engine.set_weights(&task.architecture().initial_weights(0)).unwrap();
        engine.set_order(&task.order(0)).unwrap();
        let reached = (0..10).map(|_| {
            engine.step().unwrap();
            BTreeSet::from_iter(engine.sample().unwrap().0).len() as f64
        });
        let mean = reached.sum::<f64>() / 10.0;
        println!("{sampler} reaches {mean} nodes");
        assert!((mean / expected - 1.0).abs() < 0.02, "{sampler} reaches {mean} nodes");
    }
}
