use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::support::Sandbox;

const TRAIN: &str = "train demo --hidden 16 --sampler ladies --layer-size 64 --estimator spsc --batch-size 100 --epochs 12";

/// The job's stderr. It must fail by itself, and not by the launcher's time limit.
fn failure(mut job: Command, words: &[&str]) -> String {
    let output = job.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    message
}

#[test]
fn ranks_that_differ_end_the_job_with_one_message() {
    let sandbox = Sandbox::new();
    sandbox.json("generate arxiv --scale 0.005 --out other");
    let message = failure(
        sandbox.mpirun(&["train demo", "train demo --lr 0.5"]),
        &["rank 1", "settings", "`lr = 0.5`"],
    );
    assert_eq!(message.matches("error:").count(), 1);
    failure(
        sandbox.mpirun(&["train demo", "train demo", "train other"]),
        &["rank 2", "other data"],
    );
    failure(sandbox.mpirun(&["train demo", "train ./absent"]), &["rank 1", "absent"]);
    failure(sandbox.mpirun(&["train demo --lr 1e38 --norm none"; 2]), &["diverged"]);
}

#[test]
fn a_killed_or_interrupted_rank_ends_the_job_and_it_resumes_to_the_same_bytes() {
    let sandbox = Sandbox::new();
    sandbox.json_on(2, &format!("{TRAIN} --out whole"));
    for signal in [libc::SIGKILL, libc::SIGINT] {
        let train = format!("{TRAIN} --checkpoint-every 0 --out broken --force");
        let mut job = sandbox
            .mpirun(&[train.as_str(); 2])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(job.stdout.take().unwrap()).lines();
        lines.nth(1);
        let ranks =
            std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", job.id())).unwrap();
        let rank = ranks.split_whitespace().last().unwrap().parse().unwrap();
        // SAFETY: the process is a child of our own launcher, which is still running it.
        assert_eq!(unsafe { libc::kill(rank, signal) }, 0);
        lines.for_each(drop);
        assert_eq!(
            job.wait().unwrap().code(),
            Some(if signal == libc::SIGKILL { 128 + signal } else { 1 })
        );

        sandbox.fails("train --resume broken", 1, &["2 ranks", "--init"]);
        assert!(sandbox.json_on(2, "train --resume broken").len() < 13);
        let [whole, broken] = ["whole", "broken"]
            .map(|run| std::fs::read(sandbox.path(run).join("model.safetensors")).unwrap());
        assert!(whole == broken);
    }
}
