//! On a device as large as an H100, the checks still reach what only large work would.

use std::collections::BTreeMap;
use std::fs;

use super::emulated;
use crate::support::{Sandbox, finish};

/// The blocks of a launch on one multiprocessor, at most.
const CAPPED_BLOCKS: u32 = 2;

/// Each kernel's grids, in blocks, from the trace that the emulator wrote to `calls`.
pub fn launches(sandbox: &Sandbox) -> BTreeMap<String, Vec<u32>> {
    let mut launches = BTreeMap::<_, Vec<_>>::new();
    let calls = fs::read_to_string(sandbox.path("calls")).unwrap();
    for launch in calls.lines().filter_map(|call| call.strip_prefix("cuLaunchKernel ")) {
        let (kernel, blocks) = launch.split_once(' ').unwrap();
        launches.entry(kernel.to_owned()).or_default().push(blocks.parse().unwrap());
    }
    launches
}

/// A kernel has gone round its loop again if work that fills a larger grid also ran on a capped one.
/// The large tiles of a product run only under the cap.
pub fn assert_every_kernel_loops(launches: &BTreeMap<String, Vec<u32>>) {
    for kernel in vrgnn::backend::cuda::kernel_names().filter(|name| !name.starts_with("probe")) {
        let grids = launches.get(kernel).unwrap_or_else(|| panic!("{kernel} is never launched"));
        let has_large_work = grids.iter().any(|&blocks| blocks > CAPPED_BLOCKS);
        let fills_the_cap = grids.contains(&CAPPED_BLOCKS);
        let loops = fills_the_cap && (has_large_work || kernel.contains("_large_"));
        assert!(loops || kernel == "advance_clock", "no case of {kernel} needs a second pass");
    }
}

fn launches_on_132_sms(variables: &str, arguments: &str) -> BTreeMap<String, Vec<u32>> {
    let sandbox = Sandbox::new();
    let variables = format!("VRGNN_EMULATOR_SMS=132 VRGNN_EMULATOR_TRACE=calls {variables}");
    finish(&mut emulated(&sandbox, &variables, arguments), 0);
    launches(&sandbox)
}

#[test]
fn doctor_runs_each_case_on_the_whole_device_and_on_one_multiprocessor() {
    let launches = launches_on_132_sms("", "doctor gemm adam");
    for kernel in ["gemm_small_f32", "gemm_small_bf16", "gemm_large_f32", "gemm_large_bf16"] {
        assert!(launches.contains_key(kernel), "{kernel} is never launched");
    }
    let pairs = launches["adam"].chunks(2);
    assert!(pairs.clone().all(|pair| pair[1] == pair[0].min(CAPPED_BLOCKS)), "{launches:?}");
    assert!(pairs.clone().any(|pair| pair[0] > CAPPED_BLOCKS), "{launches:?}");
}

#[test]
fn a_variable_caps_the_multiprocessors_of_a_run() {
    let train = "train demo --layers 2 --hidden 72 --batch-size 64 --max-steps 1 --device cuda";
    let widest = |launches: &BTreeMap<_, Vec<u32>>| launches.values().flatten().copied().max();
    let whole = launches_on_132_sms("", train);
    assert!(widest(&whole) > Some(CAPPED_BLOCKS) && !whole.contains_key("gemm_large_bf16"));
    let capped = launches_on_132_sms("VRGNN_CUDA_MULTIPROCESSORS=1", train);
    assert!(widest(&capped) == Some(CAPPED_BLOCKS) && capped.contains_key("gemm_large_bf16"));
}
