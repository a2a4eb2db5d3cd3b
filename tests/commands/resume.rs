use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

use vrgnn::data::{Dataset, Split};
use vrgnn::random::{Key, Purpose};

use super::graphs::planted;
use super::lost_work::limit_file_size;
use crate::support::{Sandbox, finish};

const SMALL: &str =
    "train graph --hidden 12 --layers 3 --batch-size 9 --fanout 2 --layer-size 6 --chunks 2";

fn assert_same_run(sandbox: &Sandbox, context: &str) {
    assert!(
        sandbox.bytes("whole/model.safetensors") == sandbox.bytes("broken/model.safetensors"),
        "{context}"
    );
    assert_eq!(sandbox.metrics("whole"), sandbox.metrics("broken"), "{context}");
}

/// Starts a command, and returns once it has reported an epoch.
pub fn start(sandbox: &Sandbox, arguments: &str) -> Child {
    let mut child =
        sandbox.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

#[test]
fn every_estimator_goes_on_from_the_middle_of_an_epoch() {
    let sandbox = Sandbox::with_graph();
    for estimator in ["plain", "cv", "cvd", "sco", "spsc", "scsc"] {
        for flags in ["--sampler ladies", "--model gcn --precision bf16 --preaggregate"] {
            let train = format!("{SMALL} --estimator {estimator} {flags} --epochs 5 --force");
            sandbox.json(&format!("{train} --max-steps 999 --out whole"));
            sandbox.json(&format!("{train} --max-steps 37 --out broken"));
            let resumed = sandbox.json("train --resume broken --max-steps 999 --threads 3");
            assert_eq!(resumed[0]["epoch"], 3);
            assert_same_run(&sandbox, &train);
        }
    }
}

#[test]
fn a_run_killed_at_random_moments_ends_with_the_same_bytes() {
    let sandbox = Sandbox::with_graph();
    let train = format!("{SMALL} --sampler ladies --estimator scsc --epochs 25");
    sandbox.json(&format!("{train} --out whole"));
    let mut child = start(&sandbox, &format!("{train} --checkpoint-every 0 --out broken"));
    let mut killed = 0;
    for round in 0..20u32 {
        std::thread::sleep(Duration::from_micros(
            Key::new(0, Purpose::Check, 0).at(round).below(30_000),
        ));
        child.kill().unwrap();
        killed += u32::from(child.wait().unwrap().code().is_none());
        child = sandbox
            .command("train --resume broken")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
    }
    assert!(child.wait().unwrap().success() && killed > 0);
    assert_same_run(&sandbox, "killed");
    assert_eq!(
        std::fs::read_dir(sandbox.path("broken")).unwrap().count(),
        std::fs::read_dir(sandbox.path("whole")).unwrap().count()
    );
}

#[test]
fn an_interrupt_writes_a_checkpoint_and_the_folder_is_locked_until_then() {
    let sandbox = Sandbox::with_graph();
    let train = format!("{SMALL} --estimator cv --epochs 1000000");
    let child = start(&sandbox, &format!("{train} --out broken"));
    sandbox.fails("train --resume broken", 1, &["another process"]);
    sandbox.fails("train graph --out broken --force", 1, &["another process"]);
    // SAFETY: the process is our own child, and has not been waited for.
    assert_eq!(unsafe { libc::kill(child.id() as i32, libc::SIGINT) }, 0);
    let ending = child.wait_with_output().unwrap();
    let message = String::from_utf8(ending.stderr).unwrap();
    assert!(
        ending.status.code() == Some(1) && message.contains("vrgnn train --resume broken"),
        "{message}"
    );

    let steps: u32 =
        message.split("after step ").nth(1).unwrap().split(';').next().unwrap().parse().unwrap();
    let resumed = sandbox.remarks(&format!("train --resume broken --max-steps {}", steps + 20));
    assert!(resumed.contains(&format!("resuming after step {steps} ")), "{resumed}");
    sandbox.json(&format!("{train} --max-steps {} --out whole", steps + 20));
    assert_same_run(&sandbox, "interrupted");
}

#[test]
fn resumes_with_no_checkpoint_after_the_end_and_from_elsewhere() {
    let sandbox = Sandbox::with_graph();
    for stop in ["--epochs 3", "--max-steps 20", "--patience 2"] {
        sandbox.json(&format!("{SMALL} {stop} --force --out whole"));
        sandbox.json(&format!("{SMALL} {stop} --force --out broken"));
        finish(sandbox.command("train --resume .").current_dir(sandbox.path("broken")), 0);
        assert_same_run(&sandbox, stop);
        for file in ["checkpoint", "model"] {
            std::fs::remove_file(sandbox.path(&format!("broken/{file}.safetensors"))).unwrap();
        }
        sandbox.json("train --resume broken");
        assert_same_run(&sandbox, stop);
    }
}

#[test]
fn refuses_changed_data_and_changed_settings_but_follows_moved_data() {
    let sandbox = Sandbox::with_graph();
    sandbox.json(&format!("{SMALL} --epochs 2 --out run"));
    sandbox.fails("train --resume run --lr 0.5", 2, &["--lr", "--init"]);
    sandbox.fails("train --resume run --epochs 1", 1, &["already taken 32 steps"]);
    sandbox.fails("train --resume nowhere", 1, &["nowhere", "no run"]);
    std::fs::rename(sandbox.path("graph"), sandbox.path("moved")).unwrap();
    sandbox.store(
        "graph",
        Dataset {
            splits: vec![Split::from([Vec::from_iter(1..141), vec![], vec![]])],
            ..planted()
        },
    );
    sandbox.fails("train --resume run", 1, &["graph", "changed"]);
    assert_eq!(sandbox.done("train moved --resume run --epochs 3 --hidden 12")["epochs"], 3);
}

#[test]
fn a_full_disk_leaves_the_last_checkpoint_whole() {
    let sandbox = Sandbox::with_graph();
    sandbox.json(&format!("{SMALL} --estimator cv --epochs 4 --out whole"));
    sandbox.json(&format!("{SMALL} --estimator cv --epochs 2 --out broken"));
    let before = sandbox.bytes("broken/checkpoint.safetensors");
    let mut resume = sandbox.command("train --resume broken --epochs 4");
    limit_file_size(&mut resume, before.len() as u64 / 2);
    let message = String::from_utf8(finish(&mut resume, 1).stderr).unwrap();
    assert!(message.contains("cannot write broken/checkpoint.safetensors"), "{message}");
    assert!(sandbox.bytes("broken/checkpoint.safetensors") == before);
    sandbox.json("train --resume broken --epochs 4");
    assert_same_run(&sandbox, "full disk");
}
