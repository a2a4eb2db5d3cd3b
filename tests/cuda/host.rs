//! What the host asks of a GPU, as the null driver counts it.

use std::process::Command;

use serde_json::Value;

use crate::support::{Sandbox, finish};

fn counts(sandbox: &Sandbox, arguments: &str) -> Value {
    let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/null-driver"));
    let driver = finish(build.args(["printenv", "VRGNN_CUDA_DRIVER"]), 0).stdout;
    let mut command = sandbox.command(&format!("{arguments} --device cuda"));
    command.env("VRGNN_CUDA_DRIVER", String::from_utf8(driver).unwrap().trim_end());
    finish(command.env("VRGNN_NULL_DRIVER_COUNTS", "counts.json"), 0);
    serde_json::from_str(&sandbox.text("counts.json")).unwrap()
}

#[test]
fn an_epoch_with_its_validation_is_replays_and_a_few_waits() {
    let sandbox = Sandbox::new();
    let train_nodes =
        sandbox.done("generate arxiv --scale 0.02 --out graph")["train"].as_u64().unwrap();
    // A sampled epoch also sends its order, and a ranking metric also waits for the logits.
    for (settings, steps, waits) in [
        ("--preset tuned-gcn", 1, 2),
        ("--preset deep-gcn", 1, 2),
        ("--preset ogb-sage", 2, 3),
        ("--preset ogb-sage --eval-fanout 3", 2, 3),
        ("--relations direction --metric roc-auc", 4, 4),
    ] {
        let run =
            |epochs: u64| counts(&sandbox, &format!("train graph {settings} --epochs {epochs}"));
        let short = run(3);
        let long = run(4);
        let an_epoch = |name: &str| long[name].as_u64().unwrap() - short[name].as_u64().unwrap();
        assert_eq!(an_epoch("waits"), waits, "{settings}");
        assert_eq!(an_epoch("replays"), steps + 1, "{settings}");
        assert_eq!(an_epoch("direct_launches"), 0, "{settings}");
        assert_eq!(an_epoch("downloaded_bytes"), 4 * steps, "{settings}");
        assert_eq!(
            an_epoch("uploaded_bytes"),
            if steps == 1 { 0 } else { 4 * train_nodes },
            "{settings}"
        );
        assert_eq!(long["modules"], 1, "{settings}");
    }
}
