//! What the commands choose, announce and refuse under limits on memory.

use std::process::Command;

use serde_json::Value;

use crate::support::{Sandbox, json_lines};

fn with_graph(shape: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("generate {shape} --out graph"));
    sandbox
}

fn last_line(mut command: Command) -> Value {
    json_lines(command.arg("--json")).pop().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The names of the arrays that are not on the device, each with its home.
fn moved(placement: &Value) -> String {
    let homes = placement.as_object().unwrap().iter();
    let homes = homes.filter_map(|(name, home)| Some((name, home.as_str()?)));
    let moved = homes.filter(|(_, home)| *home != "device");
    moved.map(|(name, home)| format!("{name}:{home} ")).collect()
}

/// Lowers a limit until nothing fits. Gives the least limit under which each choice of homes is made.
fn descend(info: impl Fn(u64) -> Value, needed: impl Fn(&Value) -> u64) -> Vec<(String, u64)> {
    let (mut limit, mut steps) = (1 << 32, Vec::<(String, u64)>::new());
    loop {
        let memory = &info(limit)["memory"];
        if memory["fits"] == false {
            return steps;
        }
        let homes = moved(&memory["placement"]);
        steps.pop_if(|(last, _)| *last == homes);
        steps.push((homes, needed(memory)));
        limit = needed(memory) - needed(memory) / 20;
    }
}

/// A run's model, and its logits.
fn files(sandbox: &Sandbox) -> [Vec<u8>; 2] {
    ["run/model.safetensors", "logits.npy"].map(|name| std::fs::read(sandbox.path(name)).unwrap())
}

#[test]
fn every_host_limit_holds_and_gives_the_same_files() {
    let sandbox = with_graph("papers100m --scale 0.0003");
    let flags = "--estimator cv --preaggregate --hidden 64 --normalize standardize --fanout 2 \
                 --batch-size 64 --epochs 2 --threads 2";
    let steps = descend(
        |limit| last_line(sandbox.command(&format!("info graph {flags} --memory-limit {limit}"))),
        |memory| number(&memory["host_bytes"]),
    );
    let mut all = steps.iter().map(|(homes, needed)| {
        // The commands hold slightly different amounts when they plan.
        let limit = needed + 200_000;
        let [trained, predicted] = [
            format!("train graph {flags} --out run --force"),
            "predict run graph --out logits.npy --threads 2".to_owned(),
        ]
        .map(|command| last_line(sandbox.command(&format!("{command} --memory-limit {limit}"))));
        assert_eq!(moved(&trained["placement"]), *homes);
        assert!([trained, predicted].iter().all(|done| number(&done["peak_bytes"]) <= limit));
        files(&sandbox)
    });
    let first = all.next().unwrap();
    assert!(all.all(|other| other == first));
    assert_eq!(steps[0].0, "");
    assert!(steps.iter().any(|(homes, _)| homes.starts_with("features:staged")), "{steps:?}");
    let leanest = "features:overflow preaggregated:overflow histories:overflow tables:overflow ";
    assert_eq!(steps.last().unwrap().0, leanest);
    assert_eq!(std::fs::read_dir(sandbox.path("home/spill")).unwrap().count(), 0);
}

#[test]
#[cfg(feature = "cuda")]
fn a_small_gpu_suffices_and_gives_the_same_files() {
    let sandbox = with_graph("papers100m --scale 0.00003");
    std::fs::write(sandbox.path("nodes.txt"), "5\n3\n").unwrap();
    let flags = "--estimator sco --hidden 32 --fanout 2 --batch-size 16 --epochs 1";
    let on_gpu = |arguments: &str, bytes: u64| {
        let mut command = sandbox.command(&format!("{arguments} --device cuda"));
        command.env("VRGNN_CUDA_DRIVER", crate::emulator::path());
        command.env("VRGNN_EMULATOR_MEMORY", bytes.to_string());
        command
    };
    let steps = descend(
        |limit| {
            last_line(on_gpu(&format!("info graph {flags} --gpu-memory-limit {limit}"), 1 << 33))
        },
        |memory| number(&memory["device_bytes"]) * 33 / 32,
    );
    // The emulator refuses any byte beyond its size.
    let run = |bytes, more: &str| {
        let mut train = on_gpu(&format!("train graph {flags} {more} --out run --force"), bytes);
        let remarks = String::from_utf8(crate::support::finish(&mut train, 0).stderr).unwrap();
        let predict = format!("predict run graph --nodes nodes.txt --out logits.npy {more}");
        last_line(on_gpu(&predict, bytes));
        (remarks, files(&sandbox))
    };
    let (remarks, expected) = run(steps[0].1, "");
    assert!(remarks.contains("placement: everything on the GPU"), "{remarks}");
    let pinned = steps.iter().find(|(homes, _)| homes.starts_with("features:overflow")).unwrap();
    for (bytes, more, words) in [
        (pinned.1, "", "features in pinned host memory"),
        (steps[0].1, "--placement overflow", "behind a cache of"),
        (steps.last().unwrap().1, "", "state in pinned host memory, edges in pinned host memory"),
        (4 << 20, "--placement staged", "staged from the store, evaluation's tables on disk"),
    ] {
        let (remarks, files) = run(bytes, more);
        assert!(remarks.contains(words), "{remarks}");
        assert!(files == expected, "{remarks}");
    }
}

#[test]
fn a_run_resumes_under_another_placement() {
    let sandbox = with_graph("arxiv --scale 0.01");
    let train =
        "train graph --estimator cv --hidden 16 --batch-size 200 --normalize row --epochs 2";
    sandbox.json(&format!("{train} --out whole"));
    sandbox.json(&format!("{train} --max-steps 3 --placement staged --out parts"));
    sandbox.json("train --resume parts --max-steps 6 --placement overflow");
    sandbox.json("train --resume parts --max-steps 100 --placement staged");
    let model = |run| std::fs::read(sandbox.path(&format!("{run}/model.safetensors"))).unwrap();
    assert!(model("whole") == model("parts"));
}

#[test]
fn what_no_placement_fits_is_refused_with_an_estimator_that_would() {
    let sandbox = with_graph("papers100m --scale 0.0003");
    let train =
        "train graph --estimator cv --fanout 2 --batch-size 32 --memory-limit 24MiB --threads 2";
    let words = ["24.00 MiB", "estimator state", "with --estimator spsc, the run would fit"];
    sandbox.fails(&format!("{train} --hidden 64 --layers 3 --placement staged"), 1, &words);
    sandbox.json(&format!(
        "{train} --hidden 64 --layers 3 --placement staged --estimator spsc --epochs 1"
    ));

    std::fs::remove_dir_all(sandbox.path("home")).unwrap();
    std::fs::write(sandbox.path("home"), "no folder").unwrap();
    sandbox.fails("train graph --placement staged", 1, &["disk space", "VRGNN_HOME"]);
}

/// The batch's buffers have the same bounds in both graphs, so the rest is what grows.
#[test]
fn training_takes_at_most_64_bytes_a_node() {
    let graphs =
        ["0.0004", "0.0012"].map(|scale| with_graph(&format!("papers100m --scale {scale}")));
    for estimator in ["spsc", "plain"] {
        let flags = format!(
            "graph --preset spsc --estimator {estimator} --hidden 8 --batch-size 16 --layer-size 16 \
             --max-steps 2 --placement staged --threads 2"
        );
        let [small, large] = graphs.each_ref().map(|sandbox| {
            let nodes = number(&last_line(sandbox.command(&format!("info {flags}")))["nodes"]);
            (nodes, number(&last_line(sandbox.command(&format!("train {flags}")))["peak_bytes"]))
        });
        let per_node = (large.1 - small.1) / (large.0 - small.0);
        assert!((20..=64).contains(&per_node), "{estimator} takes {per_node} bytes a node");
    }
}
