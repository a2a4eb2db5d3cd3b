//! The CUDA back end on several ranks: the emulator, with its stand-in for NCCL.

use std::fs;
use std::process::Command;

use crate::emulator;
use crate::support::{Sandbox, finish};
use crate::training::assert_same_figures;

const TRAIN: &str = "train graph --sampler neighbor --fanout 3 --estimator plain --hidden 16 \
                     --activation elu --batch-size 91 --epochs 2 --precision f32";

fn with_graph() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.json("generate arxiv --scale 0.002 --out graph");
    sandbox
}

fn on_gpus(sandbox: &Sandbox, ranks: usize, gpus: usize, flags: &str) -> Command {
    let arguments = format!("{TRAIN} --device cuda --json {flags}");
    let mut mpirun = sandbox.mpirun(&vec![arguments.as_str(); ranks]);
    mpirun.envs(["VRGNN_CUDA_DRIVER", "VRGNN_NCCL_LIBRARY"].map(|name| (name, emulator::path())));
    mpirun.env("VRGNN_EMULATOR_DEVICES", gpus.to_string());
    mpirun
}

fn gives_one_cpus_losses(sandbox: &Sandbox, mpirun: &mut Command, transport: &str) {
    let output = finish(mpirun, 0);
    let remarks = String::from_utf8(output.stderr).unwrap();
    assert!(remarks.contains(&format!("through {transport}")), "{remarks}");
    let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let together: Vec<_> = lines.map(Result::unwrap).collect();
    assert_same_figures(&sandbox.json(&format!("{TRAIN} --device cpu")), &together, transport);
}

#[test]
fn ranks_with_a_gpu_each_sum_through_nccl() {
    let sandbox = with_graph();
    for ranks in [2, 3] {
        gives_one_cpus_losses(&sandbox, &mut on_gpus(&sandbox, ranks, ranks, ""), "NCCL");
    }
}

#[test]
fn ranks_that_share_a_gpu_or_lack_nccl_sum_through_mpi_and_say_why() {
    let sandbox = with_graph();
    let shared = "MPI, because NCCL refuses ranks that share a GPU";
    gives_one_cpus_losses(&sandbox, &mut on_gpus(&sandbox, 3, 2, ""), shared);
    for library in ["", "./absent.so"] {
        let mut mpirun = on_gpus(&sandbox, 2, 2, "");
        mpirun.env("VRGNN_NCCL_LIBRARY", library);
        gives_one_cpus_losses(&sandbox, &mut mpirun, "MPI, because rank 0 has no NCCL");
    }
}

#[test]
fn a_failed_sum_ends_the_job_and_resuming_gives_the_same_bytes() {
    let sandbox = with_graph();
    let model = |run: &str| fs::read(sandbox.path(run).join("model.safetensors")).unwrap();
    finish(&mut on_gpus(&sandbox, 2, 2, "--out whole"), 0);

    let mut failing = on_gpus(&sandbox, 2, 2, "--out broken --checkpoint-every 0");
    let output = finish(failing.env("VRGNN_EMULATOR_NCCL_FAILS_AT", "5"), 1);
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("NCCL: remote process exited"), "{message}");

    finish(&mut on_gpus(&sandbox, 2, 2, "--resume broken"), 0);
    assert!(model("broken") == model("whole"));
}

#[test]
fn a_dead_rank_that_nccl_does_not_report_ends_the_job_at_the_time_limit() {
    let sandbox = with_graph();
    let mut stalled = on_gpus(&sandbox, 2, 2, "");
    stalled.env("VRGNN_EMULATOR_NCCL_FAILS_AT", "2").env("VRGNN_EMULATOR_NCCL_SILENT", "1");
    let output = finish(stalled.env("VRGNN_NCCL_TIMEOUT", "1"), 1);
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        message.contains("no answer in 1 s") && message.contains("raise VRGNN_NCCL_TIMEOUT"),
        "{message}"
    );

    let output = finish(stalled.env("VRGNN_NCCL_TIMEOUT", "soon"), 1);
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("VRGNN_NCCL_TIMEOUT is `soon`"), "{message}");
}
