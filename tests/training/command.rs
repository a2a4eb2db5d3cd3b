//! `vrgnn train` against an oracle that runs free from the same initial weights. This covers what
//! lies around the step: the shuffles, graph replay, evaluation and the reported figures.

use serde_json::Value;
use vrgnn::data::{Dataset, Labels, demo};
use vrgnn::model::Architecture;

use super::product::named;
use super::settings;
use super::statistics::{flat, largest};
use crate::emulator;
use crate::oracle::Oracle;
use crate::oracle::functions::Optimized;
use crate::oracle::graph::Rows;
use crate::support::{Sandbox, json_lines};

const TOLERANCE: f64 = 1e-4;

#[track_caller]
fn assert_figure(line: &Value, key: &str, expected: f64, tolerance: f64) {
    let error = (line[key].as_f64().unwrap() - expected).abs();
    assert!(error <= tolerance, "{key} should be {expected}: {line}");
}

fn accuracy(dataset: &Dataset, logits: &Rows, nodes: &[u32]) -> f64 {
    let Labels::Single(labels) = &dataset.labels else { panic!("demo has one class a node") };
    let is_right = |node: &&u32| {
        let row = &logits[node];
        row.iter().all(|&logit| logit <= row[labels[**node as usize] as usize])
    };
    nodes.iter().filter(is_right).count() as f64 / nodes.len() as f64
}

fn follow(device: &str, flags: &str) {
    let (dataset, sandbox) = (demo(), Sandbox::new());
    let config = settings(&format!("{flags} --layer-size 300 --dropout 0.2"));
    std::fs::write(sandbox.path("settings.toml"), config.to_toml().unwrap()).unwrap();
    let mut command = sandbox.command(&format!(
        "train demo --config settings.toml --device {device} --precision f32 --json"
    ));
    if device == "cuda" {
        command.env("VRGNN_CUDA_DRIVER", emulator::path());
    }
    let lines = json_lines(&mut command);
    let epochs: Vec<&Value> = lines.iter().filter(|line| line["event"] == "epoch").collect();
    assert_eq!(epochs.len(), config.epochs as usize);

    let (mut oracle, split) = (Oracle::new(&dataset, &config), &dataset.splits[0]);
    let architecture =
        Architecture::new(&config, dataset.features.width, dataset.class_names.len());
    let mut weights = named(&architecture, &architecture.initial_weights(config.seed));
    let zeros = flat(&oracle.model.zeros());
    let mut adam =
        Optimized { weights: flat(&weights), first_moments: zeros.clone(), second_moments: zeros };
    // A rounding may change the predicted class of one node.
    let one_node = |nodes: &[u32]| 1.5 / nodes.len() as f64;
    let (mut updates, mut logits_by_epoch) = (0.0, vec![]);
    for line in &epochs {
        let (steps, mut total) = (oracle.steps_per_epoch(), 0.0);
        for _ in 0..steps {
            let frozen = oracle.advance(&weights);
            let (loss, gradients) = oracle.loss_and_gradients(&frozen, &weights);
            (total, updates) = (total + loss, updates + 1.0);
            adam.update(&flat(&gradients), updates, config.lr, config.weight_decay);
            weights.values_mut().flatten().zip(&adam.weights).for_each(|(old, new)| *old = *new);
        }
        assert_eq!(line["steps"], steps);
        assert_figure(line, "loss", total / f64::from(steps), TOLERANCE);
        let logits = oracle.infer(&weights).0;
        assert_figure(line, "val", accuracy(&dataset, &logits, &split.val), one_node(&split.val));
        logits_by_epoch.push(logits);
    }

    let done = &lines[lines.len() - 1];
    let train_loss = oracle.loss(&logits_by_epoch[epochs.len() - 1], &split.train, None).0;
    assert_figure(done, "train_loss", train_loss, TOLERANCE);
    let best = &logits_by_epoch[done["best_epoch"].as_u64().unwrap() as usize - 1];
    assert_figure(done, "test", accuracy(&dataset, best, &split.test), one_node(&split.test));
    assert!(epochs.iter().all(|line| line["val"].as_f64() <= done["val"].as_f64()), "{done}");
}

/// None has a batch norm: Adam turns the roundings in the gradient of the bias before it into whole
/// steps, which evaluation sees, so no oracle that runs free could follow.
const RUNS: [&str; 4] = [
    "--model sage --sampler ladies --estimator scsc --norm layer --head --normalize standardize \
        --batch-size 700",
    "--model gcn --sampler neighbor --estimator cvd --preaggregate --inductive --weight-decay 0.01 \
        --batch-size 700",
    "--model gcn --sampler full --residual --dropout-first --batch-size all",
    "--model gcn --sampler fastgcn --estimator spsc --debias=false --epochs 5 --batch-size 700",
];

#[test]
fn the_command_follows_the_oracle_on_the_cpu() {
    RUNS.iter().for_each(|flags| follow("cpu", flags));
}

#[test]
#[cfg(feature = "cuda")]
fn the_command_follows_the_oracle_on_cuda() {
    RUNS[..3].iter().for_each(|flags| follow("cuda", flags));
}

#[test]
fn weights_start_glorot_uniform_with_biases_at_0() {
    let config = settings("--model sage --hidden 100 --norm layer");
    let architecture = Architecture::new(&config, 150, 50);
    let weights = named(&architecture, &architecture.initial_weights(1));
    for (layer, inputs, outputs) in [(0, 300.0, 100.0), (1, 200.0, 50.0)] {
        let tensor = |part| &weights[&format!("layers.{layer}.dense.0.{part}")];
        let (values, bound) = (tensor("weight"), f64::sqrt(6.0 / (inputs + outputs)));
        assert!((0.999..1.000_001).contains(&(largest(values) / bound)));
        // Each quarter of the range holds a quarter of the values, within five standard errors.
        for quarter in 0..4 {
            let inside = values.iter().filter(|&&w| ((w / bound + 1.0) * 2.0) as i32 == quarter);
            let share = inside.count() as f64 / values.len() as f64;
            assert!(
                (share - 0.25).abs() < 5.0 * f64::sqrt(0.1875 / values.len() as f64),
                "{share}"
            );
        }
        assert_eq!(largest(tensor("bias")), 0.0);
    }
    assert!(weights["layers.0.dense.0.norm.weight"].iter().all(|&weight| weight == 1.0));
    assert_eq!(largest(&weights["layers.0.dense.0.norm.bias"]), 0.0);
}

#[test]
fn running_means_start_at_0_and_variances_at_1() {
    let architecture = Architecture::new(&settings("--norm batch"), 5, 3);
    let weights = named(&architecture, &architecture.initial_weights(1));
    assert_eq!(weights["layers.0.dense.0.norm.running_mean"], [0.0; 9]);
    assert_eq!(weights["layers.0.dense.0.norm.running_var"], [1.0; 9]);
    assert_eq!(weights["layers.0.dense.0.norm.weight"], [1.0; 9]);
}
