//! The limits and the file systems of a cluster's nodes.

use std::process::Command;

use serde_json::Value;

use super::files::{Files, mentions};
use super::mock_system::{MockSystem, write_cgroups};
use crate::support::{Sandbox, finish, json_lines};

const TOO_LARGE: &str = "train demo --hidden 4096 --max-steps 1";

fn refusal(command: &mut Command) -> String {
    String::from_utf8(finish(command, 1).stderr).unwrap()
}

fn last_line(command: &mut Command) -> Value {
    json_lines(command.arg("--json")).pop().unwrap()
}

#[test]
fn the_tightest_control_group_above_the_process_bounds_a_plan() {
    // Each leaves 32 MiB, of which a sixteenth is the margin. The file cache does not count.
    let slurm_v2 = [
        ("slurm/memory.max", "1073741824\n"),
        ("slurm/job/memory.max", "67108864\n"),
        ("slurm/job/memory.stat", "anon 25165824\nanon_thp 9\nfile 30000000\nshmem 8388608\n"),
        ("slurm/job/task/memory.max", "max\n"),
    ];
    let slurm_v1 = [
        ("memory/slurm/job/memory.limit_in_bytes", "67108864\n"),
        ("memory/slurm/job/memory.stat", "rss 0\ntotal_cache 30000000\ntotal_rss 33554432\n"),
        ("memory/slurm/job/task/memory.limit_in_bytes", "9223372036854771712\n"),
    ];
    let systemd = [("a:b.scope/memory.max", "max\n"), ("a:b.scope/memory.high", "33554432\n")];
    let container = [("memory/memory.limit_in_bytes", "33554432\n")];
    for (memberships, files, group) in [
        ("0::/slurm/job/task\n", &slurm_v2[..], "/slurm/job"),
        ("5:cpu:/other\n4:memory,pids:/slurm/job/task\n0::/\n", &slurm_v1, "/slurm/job"),
        ("0::/a:b.scope\n", &systemd, "/a:b.scope"),
        ("4:memory:/docker/unseen\n", &container, "/"),
    ] {
        let sandbox = Sandbox::new();
        write_cgroups(&sandbox, memberships, files);
        for flags in ["", "--memory-limit 64GiB"] {
            let mut command = sandbox.command(&format!("{TOO_LARGE} {flags}"));
            let words = format!("control group {group} leaves 30.");
            mentions(&refusal(command.in_cgroups_of(&sandbox)), &[&words]);
        }
    }
}

#[test]
fn a_run_too_large_for_a_ulimit_is_refused_by_its_name() {
    let sandbox = Sandbox::new();
    for limit in ["ulimit -d", "ulimit -m", "ulimit -v"] {
        let mut command = sandbox.limited(&format!("{limit} 400000"), TOO_LARGE);
        mentions(&refusal(&mut command), &["of host memory", limit]);
    }
}

#[test]
fn a_run_under_a_ulimit_takes_a_placement_that_fits() {
    let sandbox = Sandbox::new();
    sandbox.json("generate papers100m --scale 0.0003 --out graph");
    let train = "train graph --estimator cv --hidden 64 --layers 3 --normalize standardize \
                 --preaggregate --fanout 2 --batch-size 32 --max-steps 2";
    let free = last_line(&mut sandbox.limited("true", train));
    let bound = last_line(&mut sandbox.limited("ulimit -d 40000", train));
    assert!(free["peak_bytes"].as_u64().unwrap() > 40000 << 10);
    assert_eq!(free["train_loss"], bound["train_loss"]);
}

#[test]
fn a_conversion_keeps_to_the_systems_limits_unasked() {
    let sandbox = Sandbox::new();
    let free = last_line(&mut sandbox.command("generate demo --scale 60 --out free"));
    assert!(free["peak_bytes"].as_u64().unwrap() > 40000 << 10);
    sandbox.json("export free --out arrays");

    write_cgroups(&sandbox, "0::/job\n", &[("job/memory.max", "16777216")]);
    let bound = last_line(sandbox.command("import arrays --out bound").in_cgroups_of(&sandbox));
    assert!(bound["peak_bytes"].as_u64().unwrap() < 16 << 20);
    assert_eq!(bound["fingerprint"], free["fingerprint"]);
    let converted = last_line(&mut sandbox.limited("ulimit -d 40000", "info arrays"));
    assert_eq!(converted["fingerprint"], free["fingerprint"]);
}

#[test]
fn a_store_too_large_to_map_is_not_called_damaged() {
    let sandbox = Sandbox::new();
    sandbox.json("generate demo --out store");
    let features = std::fs::File::options().write(true).open(sandbox.path("store/features.npy"));
    features.unwrap().set_len(1 << 30).unwrap();
    let refusal = refusal(&mut sandbox.limited("ulimit -v 400000", "info store"));
    assert!(refusal.contains("ulimit -v") && !refusal.contains("damaged"), "{refusal}");
}

#[test]
fn imports_and_runs_spill_to_a_file_system_without_fallocate() {
    let sandbox = Sandbox::new();
    let free = last_line(&mut sandbox.command("generate demo --scale 8 --out free"));
    sandbox.json("export free --out arrays");
    let mut import = sandbox.command("import arrays --memory-limit 16MiB --out store");
    assert_eq!(last_line(import.without_fallocate())["fingerprint"], free["fingerprint"]);

    let train = "train demo --hidden 8 --max-steps 2 --placement overflow";
    let spilled = last_line(sandbox.command(train).without_fallocate());
    assert_eq!(spilled["placement"]["tables"], "overflow");
    assert_eq!(spilled["train_loss"], last_line(&mut sandbox.command(train))["train_loss"]);
}
