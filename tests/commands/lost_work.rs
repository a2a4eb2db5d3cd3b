//! No full disk, signal or mistaken path costs a run or a file.

use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

use super::graphs::number;
use super::resume::start;
use crate::support::{Sandbox, finish};

const ENDLESS: &str = "train graph --hidden 8 --epochs 1000000 --out run";

pub fn limit_file_size(command: &mut Command, bytes: u64) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
    // SAFETY: both calls are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
            Ok(())
        })
    };
}

fn send(child: &Child, signal: i32) {
    // SAFETY: the process is our own child, and has not been waited for.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

#[test]
fn room_for_the_model_alone_gives_the_model_and_the_scores() {
    let sandbox = Sandbox::with_graph();
    let train = "train graph --estimator cv --epochs 3 --checkpoint-every 0";
    let whole = sandbox.done(&format!("{train} --out whole"));
    let model = sandbox.bytes("whole/model.safetensors");

    let mut command = sandbox.command(&format!("{train} --out tight --json"));
    limit_file_size(&mut command, 2 * model.len() as u64);
    let output = finish(&mut command, 1);
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("cannot write tight/checkpoint.safetensors"), "{message}");
    assert!(sandbox.bytes("tight/model.safetensors") == model);
    assert_eq!(sandbox.metrics("tight"), sandbox.metrics("whole"));
    let printed = String::from_utf8(output.stdout).unwrap();
    let lines =
        printed.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let [.., done, error] = &Vec::from_iter(lines)[..] else { panic!("{printed}") };
    assert_eq!(error["event"], "error");
    assert_eq!(number(&done["test"]), number(&whole["test"]));
}

#[test]
fn a_users_file_with_a_runs_name_is_never_replaced() {
    let sandbox = Sandbox::with_graph();
    for name in ["data.json", "config.toml", "report.html", "metrics.jsonl", "model.safetensors"] {
        let folder = name.replace('.', "-");
        fs::create_dir(sandbox.path(&folder)).unwrap();
        fs::write(sandbox.path(&format!("{folder}/{name}")), "{\"mine\": 1}").unwrap();
        for force in ["", "--force"] {
            sandbox.fails(&format!("train graph --epochs 1 --out {folder} {force}"), 1, &[name]);
        }
        assert_eq!(sandbox.text(&format!("{folder}/{name}")), "{\"mine\": 1}");
    }
}

#[test]
fn predictions_replace_neither_each_other_nor_the_model() {
    let sandbox = Sandbox::with_graph();
    sandbox.json("train graph --hidden 8 --epochs 1 --out run");
    std::os::unix::fs::symlink(".", sandbox.path("here")).unwrap();
    for other in ["./a.npy", "here/a.npy", "new/../a.npy"] {
        sandbox.fails(
            &format!("predict run graph --out a.npy --embeddings {other}"),
            2,
            &["its own"],
        );
    }
    fs::copy(sandbox.path("run/model.safetensors"), sandbox.path("model.npy")).unwrap();
    sandbox.fails("predict model.npy graph --out here/model.npy", 1, &["among the inputs"]);
}

#[test]
fn a_run_without_its_checkpoint_is_not_trained_over() {
    let sandbox = Sandbox::with_graph();
    sandbox.json("train graph --hidden 8 --epochs 3 --out run");
    let model = sandbox.bytes("run/model.safetensors");
    fs::remove_file(sandbox.path("run/checkpoint.safetensors")).unwrap();
    sandbox.fails("train --resume run --epochs 1", 1, &["no checkpoint", "--init"]);
    assert!(sandbox.bytes("run/model.safetensors") == model);
}

#[test]
fn a_closed_terminal_leaves_a_checkpoint() {
    let sandbox = Sandbox::with_graph();
    let mut child = start(&sandbox, ENDLESS);
    send(&child, libc::SIGHUP);
    send(&child, libc::SIGHUP);
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(sandbox.path("run/checkpoint.safetensors").exists());
}

#[test]
fn a_full_standard_output_leaves_a_checkpoint() {
    let sandbox = Sandbox::with_graph();
    let full = File::options().write(true).open("/dev/full").unwrap();
    let message =
        String::from_utf8(finish(sandbox.command(ENDLESS).stdout(full), 1).stderr).unwrap();
    assert!(message.contains("standard output") && message.contains("--resume run"), "{message}");
    assert_eq!(sandbox.done("train --resume run --epochs 4")["epochs"], 4);
}

#[test]
fn an_interrupted_prediction_leaves_nothing_behind() {
    let sandbox = Sandbox::with_graph();
    sandbox.json("train demo --max-steps 1 --out run");
    fs::write(sandbox.path("list.txt"), "1\n2\n3\n".repeat(1_000_000)).unwrap();
    fs::create_dir(sandbox.path("out")).unwrap();
    let files = || fs::read_dir(sandbox.path("out")).unwrap().count();
    let mut predict = sandbox.command("predict run demo --nodes list.txt --out out/a.csv");
    let mut child = predict.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while files() == 0 {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    send(&child, libc::SIGTERM);
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert_eq!(files(), 0);
}
