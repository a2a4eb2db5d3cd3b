//! `vrgnn doctor` with no driver, with the emulator, and with a driver whose kernels do nothing.

use std::process::Command;

use serde_json::{Value, json};

use crate::emulator;
use crate::support::{Sandbox, finish, json_lines};

fn stdout(command: &mut Command, status: i32) -> String {
    String::from_utf8(finish(command, status).stdout).unwrap()
}

#[test]
fn having_no_driver_is_explained_and_is_no_failure() {
    let sandbox = Sandbox::new();
    let text = stdout(&mut sandbox.command("doctor"), 0);
    assert!(text.contains("no CUDA driver") && text.contains("runs on the CPU"), "{text}");
    let lines = sandbox.json("doctor");
    let usable = |line: &Value| (line["name"].clone(), line["usable"].clone());
    assert_eq!(usable(&lines[0]), (json!("cpu"), json!(true)));
    assert_eq!(usable(&lines[1]), (json!("cuda"), json!(false)));
    assert_eq!(lines[2..], [json!({"event": "done", "passed": 0, "failed": 0})]);
}

#[test]
fn the_named_kernels_pass_in_both_precisions() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("doctor adam dropout --json");
    let lines = json_lines(command.env("VRGNN_CUDA_DRIVER", emulator::path()));
    assert_eq!((&lines[2]["event"], &lines[2]["device"]), (&json!("device"), &json!("cuda:0")));
    let checks: Vec<_> = lines[3..7]
        .iter()
        .map(|line| json!([line["kernel"], line["precision"], line["passed"]]))
        .collect();
    let expected =
        ["f32", "bf16"].map(|p| ["dropout", "adam"].map(|kernel| json!([kernel, p, true])));
    assert_eq!(checks, expected.concat());
    assert_eq!(lines[7..], [json!({"event": "done", "passed": 4, "failed": 0})]);
}

#[test]
fn every_check_fails_when_kernels_do_nothing() {
    let sandbox = Sandbox::new();
    // Every other symbol is found in the emulator, which this library depends on.
    std::fs::write(sandbox.path("idle.cpp"), "extern \"C\" int cuLaunchKernel() { return 0; }")
        .unwrap();
    let mut compile = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
    compile.current_dir(sandbox.path("")).args(["-shared", "-fPIC", "-o", "idle.so", "idle.cpp"]);
    compile.args(cfg!(target_os = "linux").then_some("-Wl,--no-as-needed"));
    finish(compile.arg(emulator::path()), 0);

    let mut command = sandbox.command("doctor");
    let text = stdout(command.env("VRGNN_CUDA_DRIVER", sandbox.path("idle.so")), 1);
    let checks = 2 * vrgnn::check::OPERATIONS.len();
    assert_eq!(text.matches("FAILED").count(), checks, "{text}");
    assert!(text.contains(&format!("0 of {checks} checks passed")), "{text}");
}

#[test]
fn an_unknown_kernel_is_wrong_usage() {
    Sandbox::new().fails("doctor agregate", 2, &["aggregate"]);
}
