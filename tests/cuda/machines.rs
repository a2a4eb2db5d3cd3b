//! Machines on which CUDA cannot be used: `auto` says why and takes the CPU, and `cuda` fails.

use super::emulated;
use crate::support::{Sandbox, finish, json_lines};

const TRAIN: &str = "train demo --layers 1 --max-steps 1 --json";

fn fails(variables: &str, device: &str, words: &[&str]) {
    let sandbox = Sandbox::new();
    let output =
        finish(&mut emulated(&sandbox, variables, &format!("{TRAIN} --device {device}")), 1);
    let message = String::from_utf8(output.stderr).unwrap();
    let printed: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        printed["event"] == "error" && words.iter().all(|word| message.contains(word)),
        "{message}"
    );
}

fn is_unusable(variables: &str, words: &[&str]) {
    fails(variables, "cuda", words);
    let sandbox = Sandbox::new();
    let output = finish(&mut emulated(&sandbox, variables, TRAIN), 0);
    let remarks = String::from_utf8(output.stderr).unwrap();
    assert!(remarks.contains(words[0]), "{remarks}");
    assert!(String::from_utf8(output.stdout).unwrap().contains(r#""device":"cpu""#));
}

#[test]
fn no_driver() {
    is_unusable("VRGNN_CUDA_DRIVER=./absent.so", &["no CUDA driver", "install", "absent.so"]);
}

#[test]
fn having_no_driver_takes_one_short_line_and_doctor_has_the_rest() {
    let sandbox = Sandbox::new();
    let remarks = sandbox.remarks(TRAIN);
    let line = remarks.lines().next().unwrap();
    assert!(line.ends_with("no GPU is usable: no CUDA driver; see `vrgnn doctor`"), "{remarks}");
    assert!(!remarks.contains("no-driver.so"), "{remarks}");
    let cuda = &sandbox.json("doctor")[1];
    assert!(cuda["reason"].as_str().unwrap().contains("no-driver.so"), "{cuda}");
}

#[test]
fn a_cap_that_is_no_number() {
    for cap in ["0", "-1", "all"] {
        let variables = format!("VRGNN_CUDA_MULTIPROCESSORS={cap}");
        is_unusable(&variables, &[&format!("VRGNN_CUDA_MULTIPROCESSORS is `{cap}`"), "from 1 up"]);
    }
}

#[test]
fn a_library_that_is_no_driver() {
    is_unusable("VRGNN_CUDA_DRIVER=libm.so.6", &["libm.so.6 is not a driver", "update", "cuInit"]);
}

#[test]
fn no_device() {
    is_unusable("VRGNN_EMULATOR_DEVICES=0", &["no CUDA device", "nvidia-smi", "error 100"]);
}

#[test]
fn an_old_chip() {
    is_unusable("VRGNN_EMULATOR_CAPABILITY=70", &["sm_70", "sm_75", "--device cpu"]);
}

#[test]
fn a_turing_chip_takes_float32_and_refuses_bf16() {
    let turing = "VRGNN_EMULATOR_CAPABILITY=75";
    let sandbox = Sandbox::new();
    let done = json_lines(&mut emulated(&sandbox, turing, TRAIN)).pop().unwrap();
    assert_eq!([&done["device"], &done["precision"]], ["cuda", "f32"]);
    for device in ["cuda", "auto"] {
        fails(turing, &format!("{device} --precision bf16"), &["no bf16", "--precision f32"]);
    }
    let products = "doctor gemm gemm_input_gradient gemm_weight_gradient adam --short --json";
    let done = json_lines(&mut emulated(&sandbox, turing, products)).pop().unwrap();
    assert_eq!([&done["passed"], &done["failed"]], [4, 0]);
}

#[test]
fn kernels_that_the_driver_cannot_load() {
    let words = match vrgnn::backend::cuda::architectures() {
        "" => ["built without CUDA", "nvcc"],
        _ => ["cannot load the kernels", "update"],
    };
    is_unusable("VRGNN_EMULATOR_REFUSE_IMAGE=1", &words);
}

#[test]
fn an_ordinal_past_the_last_device() {
    fails("VRGNN_EMULATOR_DEVICES=2", "cuda:2", &["no CUDA device 2", "cuda:1"]);
}

#[test]
fn too_little_memory() {
    fails("VRGNN_EMULATOR_MEMORY=100000", "cuda", &["GPU memory", "97.66 KiB", "try"]);
}

#[test]
fn a_usable_device_is_the_default_and_takes_bf16() {
    let done = json_lines(&mut emulated(&Sandbox::new(), "", TRAIN)).pop().unwrap();
    assert_eq!([&done["device"], &done["precision"]], ["cuda", "bf16"]);
}
