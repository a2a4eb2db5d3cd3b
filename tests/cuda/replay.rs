//! A step is one replay, whose bits depend on nothing but the settings.

use std::fs;

use vrgnn::backend::{Device, Precision};
use vrgnn::check::OPERATIONS;

use super::grids::launches;
use super::{SMALL, emulated, with_graphs};
use crate::emulator;
use crate::support::{Sandbox, finish};

const SPSC: &str = "sparse --model sage --layers 2 --hidden 72 --norm layer --activation elu --head \
                    --sampler ladies --estimator spsc --preaggregate=false";
const CVD: &str = "dense --model gcn --layers 2 --hidden 20 --norm none --activation relu \
                   --sampler neighbor --estimator cvd --preaggregate=false --precision f32";

const GAT: &str =
    "dense --model gat --heads 3 --hidden 12 --residual --sampler labor --estimator cv";

/// Runs a command that keeps its run in `run`, and gives the model's bytes.
fn model(sandbox: &Sandbox, variables: &str, arguments: &str) -> Vec<u8> {
    finish(&mut emulated(sandbox, variables, arguments), 0);
    fs::read(sandbox.path("run/model.safetensors")).unwrap()
}

#[test]
fn no_bit_depends_on_scheduling_grids_replay_or_profiling() {
    let sandbox = with_graphs();
    for settings in [SPSC, CVD, GAT] {
        let train = format!("train {settings} {SMALL} --device cuda --out run --force");
        let expected = model(&sandbox, "", &train);
        for variables in [
            "VRGNN_CUDA_GRAPHS=0",
            "VRGNN_EMULATOR_SEED=1 VRGNN_CUDA_GRAPHS=0",
            "VRGNN_EMULATOR_SEED=1 VRGNN_CUDA_OVERLAP=0",
            "VRGNN_EMULATOR_SEED=2 VRGNN_EMULATOR_SMS=1",
            "VRGNN_EMULATOR_SEED=3 VRGNN_EMULATOR_SMS=132",
            "VRGNN_EMULATOR_SMS=132 VRGNN_CUDA_MULTIPROCESSORS=1",
        ] {
            assert!(
                model(&sandbox, variables, &train) == expected,
                "{variables} changes `{train}`"
            );
        }
        assert!(
            model(&sandbox, "", &format!("{train} --profile")) == expected,
            "--profile changes `{train}`"
        );
    }
}

#[test]
fn chips_with_less_shared_memory_take_small_tiles_and_give_the_same_bits() {
    let sandbox = with_graphs();
    for (precision, chips) in [("f32", [75, 86]), ("bf16", [80, 120])] {
        let train = format!(
            "train dense --hidden 72 --layers 3 --batch-size 64 --fanout 3 --max-steps 2 --eval-every 0 \
             --precision {precision} --device cuda --out run --force"
        );
        let on = |chip| {
            let variables = format!(
                "VRGNN_EMULATOR_CAPABILITY={chip} VRGNN_EMULATOR_SMS=1 VRGNN_EMULATOR_TRACE=calls"
            );
            let model = model(&sandbox, &variables, &train);
            (model, launches(&sandbox).keys().filter(|kernel| kernel.contains("_large_")).count())
        };
        let (expected, large_kernels) = on(90);
        assert_eq!(large_kernels, 3);
        for chip in chips {
            assert!(on(chip) == (expected.clone(), 0), "sm_{chip} differs");
        }
    }
}

#[test]
fn a_step_of_each_standard_workload_has_few_kernel_nodes() {
    let sandbox = Sandbox::new();
    sandbox.json("generate products --scale 0.002 --out products");
    for (settings, most) in
        [("--preset ogb-sage", 36), ("--preset spsc --model gcn --layer-size 100", 60)]
    {
        let train = format!(
            "train products {settings} --batch-size 100 --hidden 40 --max-steps 1 --eval-every 0 --device cuda"
        );
        finish(&mut emulated(&sandbox, "VRGNN_EMULATOR_TRACE=calls", &train), 0);
        // The first recording samples its own blocks and ends with Adam, and so holds each kernel once.
        let calls = fs::read_to_string(sandbox.path("calls")).unwrap();
        let kernels = calls.lines().filter_map(|call| call.strip_prefix("cuLaunchKernel "));
        let step = kernels.skip_while(|kernel| !kernel.starts_with("select_batch "));
        let nodes = 1 + step.take_while(|kernel| !kernel.starts_with("adam ")).count();
        println!("{settings}: {nodes} kernel nodes");
        assert!((most / 2..=most).contains(&nodes), "{settings} has {nodes}");
    }
}

#[test]
fn resuming_changes_no_bit_with_any_estimator() {
    let sandbox = with_graphs();
    for estimator in ["plain", "cv", "cvd", "sco", "spsc", "scsc"] {
        let train = format!(
            "train sparse {SMALL} --layers 2 --hidden 8 --sampler neighbor --estimator {estimator} \
             --preaggregate=false --device cuda --out run --force"
        );
        let expected = model(&sandbox, "", &train);
        assert!(model(&sandbox, "", &format!("{train} --max-steps 4")) != expected);
        let resumed = model(&sandbox, "", "train --resume run --max-steps 12");
        assert!(resumed == expected, "resuming changes `{train}`");
    }
}

/// The driver calls of a run that queue, wait or allocate.
fn driver_calls(variables: &str) -> Vec<String> {
    let sandbox = with_graphs();
    let variables = format!("{variables} VRGNN_EMULATOR_TRACE=calls");
    finish(&mut emulated(&sandbox, &variables, &format!("train {SPSC} {SMALL} --device cuda")), 0);
    let calls = fs::read_to_string(sandbox.path("calls")).unwrap();
    calls.lines().map(|line| line.trim_end().to_owned()).collect()
}

#[test]
fn a_step_is_one_graph_launch_with_no_allocation_or_wait() {
    let calls = driver_calls("");
    let is_replay = |call: &String| call == "cuGraphLaunch";
    let runs = calls.chunk_by(|a, b| a == b).filter(|run| is_replay(&run[0]));
    assert_eq!(
        runs.map(<[_]>::len).collect::<Vec<_>>(),
        [3; 4],
        "an epoch's steps are not back to back"
    );

    let [first, last] = [calls.iter().position(is_replay), calls.iter().rposition(is_replay)];
    for call in &calls[first.unwrap()..last.unwrap()] {
        let between_epochs = ["cuMemcpyHtoD", "cuMemcpyDtoH", "cuStreamSynchronize"];
        assert!(
            is_replay(call) || between_epochs.iter().any(|name| call.starts_with(name)),
            "{call}"
        );
    }
}

#[test]
fn graphs_can_be_turned_off() {
    let calls = driver_calls("VRGNN_CUDA_GRAPHS=0");
    assert!(!calls.iter().any(|call| call.starts_with("cuGraph")));
    assert_eq!(calls.iter().filter(|call| call.starts_with("cuLaunchKernel adam ")).count(), 12);
}

/// Later cases need more scratch than earlier ones, so it grows during and after their recordings.
#[test]
fn a_recording_survives_the_growth_of_scratch() {
    for name in ["loss", "transpose"] {
        let operation = OPERATIONS.iter().find(|operation| operation.name == name).unwrap();
        let cases = operation.cases(0, Precision::F32);
        let [mut cuda, mut direct] = [Precision::F32; 2].map(emulator::open);
        let mut recorded = Vec::new();
        for case in &cases {
            let mut loaded = case.load(&mut cuda).unwrap();
            let recording = cuda.record(|cuda| loaded.launch(cuda)).unwrap().unwrap();
            recorded.push((case, loaded, recording));
        }
        // Backward, so that no recording can rely on an earlier one to have cleared the scratch.
        for (case, loaded, recording) in recorded.iter().rev() {
            // SAFETY: `loaded` owns the buffers.
            unsafe { cuda.replay(recording) };
            assert!(
                loaded.read(&mut cuda).unwrap() == case.run(&mut direct).unwrap(),
                "{:?}",
                case.shape()
            );
        }
    }
}
