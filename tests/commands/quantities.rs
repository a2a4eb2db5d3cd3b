//! Regression, and edge weights in every way that inference takes.

use vrgnn::data::{Dataset, Labels};

use super::graphs::{NODES, number, planted};
use crate::support::seeds::seeds;
use crate::support::{Sandbox, real_data};

/// A price that follows the first feature, far from 0 and below it.
fn priced() -> Dataset {
    let dataset = planted();
    let prices = (0..NODES).map(|node| -5000.0 + 300.0 * dataset.features.row(node)[0]);
    Dataset {
        labels: Labels::Quantities(Vec::from_iter(prices).into()),
        class_names: vec!["price".into()],
        ..dataset
    }
}

#[test]
fn predictions_and_errors_are_in_the_users_units_and_the_least_error_wins() {
    let sandbox = Sandbox::new();
    sandbox.store("graph", priced());
    let lines =
        sandbox.json("train graph --model mlp --norm none --layers 1 --dropout 0 --epochs 60 --metric MAE --out run");
    let (done, epochs) = lines.split_last().unwrap();
    let least = epochs.iter().map(|epoch| number(&epoch["val"])).fold(f64::INFINITY, f64::min);
    assert!(
        number(&done["val"]) == least && least < 40.0 && number(&epochs[0]["val_loss"]) > 0.0,
        "{done}"
    );
    assert!(sandbox.text("run/report.html").contains("Predicted against true price"));

    sandbox.remarks("predict run graph --out p.npy");
    let Labels::Quantities(prices) = priced().labels else { unreachable!() };
    let errors = sandbox
        .array("p.npy")
        .1
        .into_iter()
        .zip(&*prices)
        .map(|(found, price)| f64::from(found - price).abs());
    let test = errors.skip(190).sum::<f64>() / f64::from(NODES - 190);
    assert!((test - number(&done["test"])).abs() < 1e-2, "{test} and {done}");
    sandbox.remarks("predict run graph --out p.csv");
    assert!(sandbox.text("p.csv").starts_with("node,price\n0,-"));
    assert!(number(&sandbox.done("evaluate run graph --metric r2")["test"]) > 0.9);
    sandbox.fails("evaluate run graph --metric accuracy", 2, &["r2, mae or rmse"]);
    sandbox.fails("train graph --class-weights balanced", 2, &["quantities"]);
    sandbox.fails("train demo --metric r2", 2, &["--regression"]);

    sandbox.remarks("train graph --model mlp --norm none --layers 1 --dropout 0 --epochs 20 --metric mae --beta-schedule constant --out resumed");
    sandbox.remarks("train --resume resumed --epochs 60");
    assert!(sandbox.bytes("resumed/model.safetensors") == sandbox.bytes("run/model.safetensors"));
}

#[test]
fn weights_hold_in_every_placement_excerpt_and_sample() {
    let sandbox = Sandbox::with_graph();
    let mut dataset = planted();
    let weights = (0..dataset.graph.neighbors.len()).map(|edge| 0.1 + (edge % 13) as f32);
    dataset.graph.weights = Some(Vec::from_iter(weights).into());
    let ones = Some(vec![1.0; dataset.graph.neighbors.len()].into());
    sandbox.store("weighted", dataset.clone());
    dataset.graph.weights = ones;
    sandbox.store("even", dataset);
    std::fs::write(sandbox.path("one.txt"), "7\n").unwrap();
    for model in ["gcn --layers 1", "sage --preaggregate", "gat"] {
        let train = format!("train weighted --model {model} --hidden 8 --epochs 1 --force");
        sandbox.remarks(&format!("{train} --out run"));
        sandbox.remarks(&format!("{train} --placement staged --out staged"));
        assert_eq!(
            sandbox.bytes("run/model.safetensors"),
            sandbox.bytes("staged/model.safetensors"),
            "{model}"
        );
        let logits = |flags: &str| {
            sandbox.remarks(&format!("predict run {flags} --out p.npy"));
            sandbox.array("p.npy").1
        };
        assert_ne!(logits("weighted"), logits("even"));
        for sample in ["", "--eval-fanout 3"] {
            let all = logits(&format!("weighted {sample}"));
            assert_eq!(
                logits(&format!("weighted {sample} --placement staged")),
                all,
                "{model} {sample}"
            );
            assert_eq!(
                logits(&format!("weighted {sample} --nodes one.txt")),
                all[21..24],
                "{model} {sample}"
            );
        }
    }
}

#[test]
fn regression_explains_the_traffic_of_chameleon() {
    let Some(path) = real_data("arrays/chameleon-traffic.npz") else { return };
    let sandbox = Sandbox::new();
    let settings = "--regression --model gcn --layers 2 --hidden 64 --norm layer --residual --dropout-first --dropout 0.3 \
        --input-dropout 0 --normalize none --sampler full --batch-size all --epochs 100";
    let scores = Vec::from_iter((0..seeds(3)).map(|seed| {
        number(&sandbox.done(&format!("train {} {settings} --seed {seed}", path.display()))["test"])
    }));
    assert!(scores.iter().sum::<f64>() / scores.len() as f64 >= 0.68, "{scores:?}");
}
