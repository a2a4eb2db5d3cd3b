//! Sampled inference.

use vrgnn::model::Thinning;

use super::graphs::number;
use crate::support::{Sandbox, finish};

const MODELS: [&str; 4] = [
    "--model sage --preaggregate",
    "--model gcn --residual --hidden 2",
    "--model gat --heads 2",
    "--model gcn --layers 3",
];

#[test]
fn each_neighbour_is_kept_equally_often_and_none_twice() {
    const SEEDS: u64 = 20_000;
    let list = Vec::from_iter(0..7);
    let mut counts = [0.0; 7];
    for seed in 0..SEEDS {
        let kept = Vec::from_iter(Thinning::new(Some(3), seed).kept(5, &list));
        assert!(kept.len() == 3 && kept.is_sorted_by(|a, b| a < b), "{kept:?}");
        kept.iter().for_each(|&neighbor| counts[neighbor as usize] += 1.0);
    }
    // Four standard errors.
    assert!(
        counts.iter().all(|count| (count / SEEDS as f64 - 3.0 / 7.0).abs() < 0.014),
        "{counts:?}"
    );
}

#[test]
fn a_linear_layer_is_unbiased() {
    const SEEDS: usize = 60;
    let sandbox = Sandbox::with_graph();
    for model in ["gcn", "sage"] {
        sandbox.json(&format!(
            "train graph --model {model} --layers 1 --head=false --epochs 3 --out run --force"
        ));
        let predict = |flags: &str| {
            sandbox.json(&format!("predict run graph --out logits.npy {flags}"));
            sandbox.array("logits.npy").1
        };
        let exact = predict("");
        let mut mean_errors = vec![0.0; exact.len()];
        let mut variance = 0.0;
        for seed in 0..SEEDS {
            let sampled = predict(&format!("--eval-fanout 2 --seed {seed}"));
            for ((mean, sampled), exact) in mean_errors.iter_mut().zip(sampled).zip(&exact) {
                *mean += (sampled - exact) / SEEDS as f32;
                variance += (sampled - exact).powi(2) / SEEDS as f32;
            }
        }
        // Without a bias, the mean's squared error is the variance over the number of samples.
        let ratio =
            mean_errors.iter().map(|error| error * error).sum::<f32>() * SEEDS as f32 / variance;
        assert!((0.6..1.5).contains(&ratio), "{model}: {ratio}");
    }
}

#[test]
fn every_command_and_placement_reads_the_same_sample_and_says_so() {
    let sandbox = Sandbox::with_graph();
    let sampled = "--eval-fanout 2 --seed 3";
    for model in MODELS {
        let trained = sandbox.done(&format!(
            "train graph --hidden 8 {model} {sampled} --epochs 1 --out run --force"
        ));
        for placement in ["resident", "staged"] {
            let scored =
                sandbox.done(&format!("evaluate run graph {sampled} --placement {placement}"));
            assert_eq!(
                [&scored["test"], &scored["eval_fanout"]],
                [&trained["test"], &trained["eval_fanout"]]
            );
            assert!((number(&scored["train_loss"]) - number(&trained["train_loss"])).abs() < 1e-6);
            assert!(scored["eval_fanout"] == 2 && number(&scored["eval_seconds"]) > 0.0);
        }
        let exact = sandbox.done("evaluate run graph");
        assert!(exact["eval_fanout"].is_null() && exact["train_loss"] != trained["train_loss"]);
        assert_eq!(
            sandbox.done("evaluate run graph --eval-fanout 100000")["train_loss"],
            exact["train_loss"]
        );
    }
    for command in
        ["train graph --epochs 1", "evaluate run graph", "predict run graph --out all.npy"]
    {
        let text = finish(&mut sandbox.command(&format!("{command} {sampled}")), 0).stdout;
        assert!(String::from_utf8(text).unwrap().contains("sampled, not exact"));
    }
    assert!(sandbox.text("run/report.html").contains("a sample of at most 2"));
    sandbox.fails("evaluate run graph --eval-fanout 0", 2, &["--eval-fanout"]);
    sandbox.fails("evaluate run graph --seed 1", 2, &["--eval-fanout"]);
}

#[test]
fn a_few_nodes_get_the_rows_that_all_would() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("nodes.txt"), "1500\n7\n1500\n").unwrap();
    for model in MODELS {
        sandbox.json(&format!("train demo --hidden 8 {model} --max-steps 1 --out run --force"));
        sandbox.json("predict run demo --eval-fanout 3 --out all.npy");
        let (shape, all) = sandbox.array("all.npy");
        let expected =
            [1500, 7, 1500].map(|node| all.chunks(shape[1] as usize).nth(node).unwrap()).concat();
        for placement in ["resident", "staged"] {
            sandbox.json(&format!("predict run demo --eval-fanout 3 --nodes nodes.txt --out few.npy --placement {placement}"));
            assert_eq!(sandbox.array("few.npy").1, expected, "{model}, {placement}");
        }
    }
}

#[test]
#[cfg(feature = "cuda")]
fn a_gpu_reads_the_same_sample() {
    let sandbox = Sandbox::with_graph();
    for model in MODELS {
        sandbox.json(&format!("train graph --hidden 8 {model} --epochs 1 --out run --force"));
        let evaluate = "evaluate run graph --eval-fanout 2 --precision f32";
        let mut on_gpu = sandbox.command(&format!("{evaluate} --device cuda --json"));
        let on_gpu =
            crate::support::json_lines(on_gpu.env("VRGNN_CUDA_DRIVER", crate::emulator::path()));
        assert!(
            (number(&on_gpu[0]["test_loss"]) - number(&sandbox.done(evaluate)["test_loss"])).abs()
                < 1e-5
        );
    }
}

#[test]
fn evaluation_is_timed_apart_from_training() {
    let lines = Sandbox::with_graph().json("train graph --epochs 3 --eval-every 2");
    let seconds = Vec::from_iter(lines.iter().map(|line| number(&line["eval_seconds"])));
    assert!(seconds[0] == 0.0 && seconds[1] > 0.0 && seconds[2] > 0.0, "{seconds:?}");
    assert!(seconds[3] >= seconds[1] + seconds[2], "{seconds:?}");
}
