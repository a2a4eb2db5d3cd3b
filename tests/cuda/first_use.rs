//! The check of a GPU that a binary has not met before.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use vrgnn::backend::Precision;
use vrgnn::check::Extent;

use super::emulated;
use crate::emulator;
use crate::support::{Sandbox, finish, json_lines};

const TRAIN: &str = "train demo --layers 1 --max-steps 1 --json";
const CHECKED: &str = "its kernels were checked against the CPU";

/// As [`emulated`], but without the variable that skips the check.
fn checking(sandbox: &Sandbox, variables: &str, arguments: &str) -> Command {
    let mut command = emulated(sandbox, variables, arguments);
    command.env_remove("VRGNN_SKIP_GPU_CHECK");
    command
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Builds the emulator again in the sandbox, from a copy of the kernels in which `select_batch`,
/// which the check reaches early, skips the second pass of its loop. Gives the variables that load it.
fn plant_bug(sandbox: &Sandbox) -> &'static str {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let copy = |from: &Path, to: &str| {
        fs::create_dir_all(sandbox.path(to)).unwrap();
        finish(Command::new("cp").arg("-R").arg(from).arg(sandbox.path(to)), 0);
    };
    copy(&root.join("kernels"), "source");
    copy(&root.join("scripts/emulate"), "source/scripts");
    copy(&root.join("tests/emulator"), "source/tests");
    // With these objects, only the changed kernel is compiled.
    copy(emulator::path().parent().unwrap(), "build");

    let kernel = sandbox.path("source/kernels/select_batch.cu");
    let source = fs::read_to_string(&kernel).unwrap();
    let planted = source.replace("row += threads_in_grid()", "row += 2 * threads_in_grid()");
    assert!(planted != source, "the kernel has changed: plant another bug");
    fs::write(&kernel, planted).unwrap();
    let mut build = Command::new(sandbox.path("source/scripts/emulate"));
    finish(build.arg("true").env("CARGO_TARGET_DIR", sandbox.path("build")), 0);
    // On so large a device only the capped launches show the bug.
    "VRGNN_CUDA_DRIVER=build/emulator/libcuda-emulator.so VRGNN_EMULATOR_SMS=132"
}

#[test]
fn a_bug_planted_in_a_kernel_is_named_and_nothing_is_computed_there() {
    let sandbox = Sandbox::new();
    let buggy = plant_bug(&sandbox);
    let named = "the kernel select_batch fails its check in f32";
    sandbox.json("train demo --layers 1 --max-steps 1 --out run");
    for arguments in [
        "train demo --out refused",
        "predict run demo --out refused.csv",
        "evaluate run demo",
        "compare demo --out refused",
        "variance demo --out refused",
    ] {
        let refusal =
            finish(&mut checking(&sandbox, buggy, &format!("{arguments} --device cuda")), 1);
        let message = stderr(&refusal);
        for words in [named, "VRGNN_SKIP_GPU_CHECK=1", "--device cpu"] {
            assert!(message.contains(words), "{message}");
        }
        assert!(refusal.stdout.is_empty());
        assert!(!sandbox.path("refused").exists() && !sandbox.path("refused.csv").exists());
    }

    let automatic = finish(&mut checking(&sandbox, buggy, TRAIN), 0);
    assert!(stderr(&automatic).contains(named), "{}", stderr(&automatic));
    assert!(String::from_utf8(automatic.stdout).unwrap().contains(r#""device":"cpu""#));

    let skipping = json_lines(&mut emulated(&sandbox, buggy, TRAIN));
    assert_eq!(skipping.last().unwrap()["device"], "cuda");

    let bench = "bench select_batch --rows 2000 --flush-size 64KiB --device cuda";
    for (arguments, verdict) in [("doctor select_batch", "FAILED"), (bench, "WRONG")] {
        let report = finish(checking(&sandbox, buggy, arguments).env("VRGNN_EMULATOR_SMS", "1"), 1);
        let report = String::from_utf8(report.stdout).unwrap();
        let reports_it = |line: &str| line.contains("select_batch") && line.contains(verdict);
        assert!(report.lines().any(reports_it), "{report}");
    }
}

#[test]
fn a_pass_is_remembered_for_one_binary_device_and_driver_and_costs_the_run_no_memory() {
    let sandbox = Sandbox::new();
    let train = format!("{TRAIN} --threads 1 --device cuda");
    let peak = |output: &Output| {
        let done = String::from_utf8_lossy(&output.stdout);
        let done: serde_json::Value = serde_json::from_str(done.lines().last().unwrap()).unwrap();
        done["peak_bytes"].as_u64().unwrap()
    };
    // The check needs more memory than a run on so small a graph.
    sandbox.json("generate demo --scale 0.01 --out tiny");
    let tiny = train.replace("demo", "tiny --hidden 8");
    let first = finish(&mut checking(&sandbox, "VRGNN_EMULATOR_MEMORY=8388608", &tiny), 0);
    assert!(stderr(&first).contains(CHECKED), "{}", stderr(&first));
    let second = finish(&mut checking(&sandbox, "", &tiny), 0);
    assert!(!stderr(&second).contains(CHECKED), "{}", stderr(&second));
    assert!(peak(&first).abs_diff(peak(&second)) < 16 << 10, "{} {}", peak(&first), peak(&second));

    // A full GPU stops a check at once, which shows that one was due without the cost of running it.
    let full = "VRGNN_EMULATOR_MEMORY=4000000 VRGNN_EMULATOR_DEVICES=2";
    let is_due = |command: &mut Command| {
        stderr(&command.output().unwrap()).contains("too little to check its kernels")
    };
    assert!(!is_due(&mut checking(&sandbox, full, &tiny)));
    assert!(is_due(&mut checking(&sandbox, full, &tiny.replace("cuda", "cuda:1"))));

    fs::copy(emulator::path(), sandbox.path("updated.so")).unwrap();
    assert!(is_due(checking(&sandbox, full, &tiny).env("VRGNN_CUDA_DRIVER", "./updated.so")));

    // Another process writes the copy, because no thread of this one may hold it open while it runs.
    let usual = checking(&sandbox, full, &tiny);
    let in_shell = |script: &str| {
        let mut shell = Command::new("sh");
        shell.current_dir(sandbox.path("")).args(["-c", script]).arg(usual.get_program());
        shell.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env_remove("VRGNN_SKIP_GPU_CHECK");
        shell
    };
    finish(&mut in_shell(r#"cp "$0" copy && cp "$0" changed && echo >> changed"#), 0);
    finish(&mut in_shell(&format!("./copy {tiny}")), 0);
    assert!(is_due(&mut in_shell(&format!("./changed {tiny}"))));
}

/// `compare` chooses its device several times. The trace also shows what the short check reaches.
#[test]
fn with_no_cache_to_write_to_a_process_checks_every_kernel_once_and_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.json("generate demo --scale 0.01 --out tiny");
    fs::write(sandbox.path("file"), "").unwrap();
    let variables = "VRGNN_HOME=file VRGNN_EMULATOR_SMS=132 VRGNN_EMULATOR_TRACE=calls";
    let compare = "compare tiny --variant LADIES --seeds 1 --max-steps 1 --hidden 8 --device cuda \
                   --threads 1 --memory-limit 3MiB";
    let remarks = stderr(&finish(&mut checking(&sandbox, variables, compare), 0));
    assert!(remarks.contains(CHECKED) && remarks.contains("set VRGNN_HOME"), "{remarks}");

    let launches = super::grids::launches(&sandbox);
    // Only the check launches this one: for each short case, on two grids.
    let operation = vrgnn::check::OPERATIONS.iter().find(|it| it.name == "gather");
    let cases = operation.unwrap().each_case(0, Precision::F32, Extent::Short).count();
    assert_eq!(launches["gather_f32"].len(), 2 * cases);
    super::grids::assert_every_kernel_loops(&launches);
}
