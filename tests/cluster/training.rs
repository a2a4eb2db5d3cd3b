use serde_json::Value;

use crate::support::seeds::seeds;
use crate::support::{Sandbox, real_data};

/// Every loss and score agrees within 1e-4.
pub fn assert_same_figures(alone: &[Value], together: &[Value], context: &str) {
    assert_eq!(alone.len(), together.len(), "{context}");
    for (alone, together) in alone.iter().zip(together) {
        for key in ["steps", "loss", "val", "test", "train_loss"]
            .into_iter()
            .filter(|&key| !alone[key].is_null())
        {
            let difference = alone[key].as_f64().unwrap() - together[key].as_f64().unwrap();
            assert!(difference.abs() < 1e-4, "{context}: {alone} against {together}");
        }
    }
}

#[test]
fn ranks_give_one_processs_losses_and_scores() {
    let sandbox = Sandbox::new();
    sandbox.json("generate yelp --scale 0.0005 --out multi-label");
    // Each node of the ring has a feature of its own.
    let edges = (0..300).map(|node| format!("{node},{}\n", (node + 1) % 300));
    let labels = (0..300).map(|node| format!("{node},{}\n", ["a", "b", "c"][node / 100]));
    std::fs::write(
        sandbox.path("edges.csv"),
        format!("source,target\n{}", String::from_iter(edges)),
    )
    .unwrap();
    std::fs::write(sandbox.path("nodes.csv"), format!("id,label\n{}", String::from_iter(labels)))
        .unwrap();
    sandbox.json("import --edges edges.csv --nodes nodes.csv --identity-features --out ids");
    for flags in [
        "ids --lazy-adam --batch-size 12 --epochs 2",
        // The last batch is one node, which leaves the other shares empty.
        "demo --batch-size 533 --epochs 2",
        "demo --model gcn --batch-size 2 --max-steps 9 --class-weights balanced --metric roc-auc",
        "demo --model gat --heads 2 --residual --batch-size 300 --max-steps 9",
        "demo --relations direction --project 8 --batch-size 300 --max-steps 9",
        "multi-label --batch-size 100 --epochs 2 --class-weights balanced --metric roc-auc",
    ] {
        let train = format!(
            "train {flags} --sampler neighbor --fanout 3 --estimator plain --hidden 16 --activation elu"
        );
        let alone = sandbox.json(&train);
        for ranks in [2, 3] {
            let together = sandbox.json_on(ranks, &train);
            assert_eq!(together[together.len() - 1]["ranks"], ranks);
            assert_same_figures(&alone, &together, &train);
        }
    }
}

/// Each rank draws negatives of its own, so the losses are only near one process's.
#[test]
fn ranks_learn_links_together_and_resume() {
    let sandbox = Sandbox::new();
    sandbox.json("import demo --task links --out links");
    for flags in ["--sampler full --batch-size 2000", "--fanout 3 --batch-size 2000"] {
        let train = format!("train links --model light --hidden 16 --epochs 2 {flags} --force");
        let alone = sandbox.json(&train);
        let together = sandbox.json_on(3, &format!("{train} --max-steps 999 --out whole"));
        let loss = |lines: &[Value]| lines[1]["loss"].as_f64().unwrap();
        assert!((loss(&together) / loss(&alone) - 1.0).abs() < 0.02, "{alone:?} {together:?}");
        let scores = sandbox.json("evaluate whole links").pop().unwrap();
        let difference = scores["test"].as_f64().unwrap() - together[2]["test"].as_f64().unwrap();
        assert!(difference.abs() < 1e-9);
        sandbox.json_on(3, &format!("{train} --max-steps 2 --out broken"));
        sandbox.json_on(3, "train --resume broken --max-steps 999");
        let model = |run: &str| std::fs::read(sandbox.path(run).join("model.safetensors")).unwrap();
        assert!(model("whole") == model("broken"));
    }
}

#[test]
fn state_kept_by_rank_costs_less_than_a_point() {
    let Some(data) = real_data("arrays/amazon-computers.npz") else { return };
    let sandbox = Sandbox::new();
    sandbox.json(&format!("import {} --out graph", data.display()));
    for flags in [
        "--estimator spsc --sampler ladies --layer-size 512",
        "--estimator cvd --sampler neighbor --fanout 1",
    ] {
        let train = format!(
            "train graph {flags} --model gcn --layers 2 --hidden 64 --norm layer --head --dropout 0.1 --normalize none \
             --preaggregate --lr 0.01 --weight-decay 0 --batch-size 256 --epochs 15 --threads 1"
        );
        let mean = |run: &dyn Fn(&str) -> Vec<Value>| {
            (0..seeds(3))
                .map(|seed| {
                    run(&format!("{train} --seed {seed}")).pop().unwrap()["test"].as_f64().unwrap()
                })
                .sum::<f64>()
                / f64::from(seeds(3))
        };
        let (alone, together) =
            (mean(&|train| sandbox.json(train)), mean(&|train| sandbox.json_on(2, train)));
        println!("{flags}: {alone:.4} alone, {together:.4} on two ranks");
        assert!((alone - together).abs() < 0.01);
    }
}

#[test]
fn the_model_gets_the_mean_of_the_ranks_running_figures() {
    let sandbox = Sandbox::new();
    // After one step the running mean is linear in the rows, so equal shares give the whole batch's.
    let train =
        "train demo --model mlp --norm batch --hidden 8 --dropout 0 --batch-size 64 --max-steps 1";
    sandbox.json(&format!("{train} --out alone"));
    sandbox.json_on(2, &format!("{train} --out together"));
    let [alone, together] = ["alone", "together"].map(|run| {
        let bytes = std::fs::read(sandbox.path(&format!("{run}/model.safetensors"))).unwrap();
        let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
        let means = tensors.tensor("layers.0.dense.0.norm.running_mean").unwrap();
        bytemuck::pod_collect_to_vec::<u8, f32>(means.data())
    });
    assert!(alone.iter().any(|mean| mean.abs() > 1e-3));
    assert!(
        alone.iter().zip(&together).all(|(a, b)| (a - b).abs() < 1e-6),
        "{alone:?} {together:?}"
    );
}

#[test]
fn ranks_search_together_and_the_winners_settings_give_it_again() {
    let sandbox = Sandbox::new();
    let lines = sandbox.json_on(2, "train demo --effort 0.1 --out found");
    assert!(lines.iter().filter(|line| line["event"] == "candidate").count() > 1);
    sandbox.json_on(2, "train demo --config found/config.toml --out again");
    let model = |run: &str| std::fs::read(sandbox.path(run).join("model.safetensors")).unwrap();
    assert!(model("found") == model("again"));
}
