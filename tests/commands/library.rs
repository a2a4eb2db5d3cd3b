//! The supported Rust interface.

use std::ops::ControlFlow;

use vrgnn::{
    Arrays, Dataset, Epoch, Error, ErrorKind, Folder, Observer, Options, Prediction, Settings,
    Training,
};

use crate::support::Sandbox;

fn settings(pairs: &[(&str, &str)]) -> Settings {
    let start = Settings::default().with("device", "cpu").unwrap();
    pairs.iter().fold(start, |all, (key, value)| all.with(key, value).unwrap())
}

fn kind<T>(result: Result<T, Error>) -> ErrorKind {
    result.err().expect("a failure").kind()
}

fn ring(x: &[f32]) -> Result<Dataset, Error> {
    let edges = Vec::from_iter((0..20u32).flat_map(|node| [node, (node + 1) % 20]));
    let classes = Vec::from_iter((0..20).map(|node| ["even", "odd"][node % 2]));
    let arrays = Arrays::default()
        .with("x", x, &[20, 1])
        .with("edge_index", &edges, &[20, 2])
        .with_texts("y", &classes);
    Dataset::from_arrays(&arrays, &Options::default().with("stratify", true)?)
}

#[derive(Default)]
struct Follower {
    steps: u64,
    last_epoch: Option<u32>,
    last_step: Option<u64>,
}

impl Observer for Follower {
    fn progress(&mut self, done: u64, _: u64) {
        self.steps = done;
    }

    fn epoch(&mut self, epoch: &Epoch) -> ControlFlow<()> {
        if Some(epoch.epoch) == self.last_epoch {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn is_interrupted(&self) -> bool {
        Some(self.steps) == self.last_step
    }
}

#[test]
fn a_hook_ends_or_interrupts_a_run_on_arrays_and_the_command_resumes_it() -> Result<(), Error> {
    let sandbox = Sandbox::new();
    let dataset = ring(&Vec::from_iter((0..20).map(|node| (node % 2) as f32)))?;
    let of_epochs = |epochs| settings(&[("epochs", epochs), ("batch-size", "4")]);
    let follower = &mut Follower { last_epoch: Some(2), ..Follower::default() };
    let ended = vrgnn::train(&dataset, Training::from(&of_epochs("9")).observer(follower))?;
    assert_eq!((follower.steps, ended.history.len()), (6, 2));
    assert!(ended.model.to_bytes()? == vrgnn::train(&dataset, &of_epochs("2"))?.model.to_bytes()?);

    let follower = &mut Follower { last_step: Some(4), ..Follower::default() };
    let folder = Folder::New(&sandbox.path("run"));
    assert_eq!(
        kind(vrgnn::train(
            &dataset,
            Training::from(&of_epochs("9")).folder(folder).observer(follower)
        )),
        ErrorKind::Interrupted
    );
    sandbox.fails("train --resume run", 1, &["memory", "Dataset.save"]);
    dataset.save(sandbox.path("store"), false)?;
    assert!(sandbox.remarks("train store --resume run").contains("after step 4"));
    let whole = vrgnn::train(&dataset, &of_epochs("9"))?;
    assert!(sandbox.bytes("run/model.safetensors") == whole.model.to_bytes()?);
    Ok(())
}

#[test]
fn predict_obeys_the_evaluations_fan_out() -> Result<(), Error> {
    let dataset = ring(&Vec::from_iter((0..20).map(|node| (node * node % 7) as f32)))?;
    let model = vrgnn::train(&dataset, &settings(&[("epochs", "2")]))?.model;
    let sampled = settings(&[("eval-fanout", "1")]);
    let logits = model.predict(&dataset, &sampled)?;
    let of_one = model.predict(&dataset, Prediction::from(&sampled).nodes(Some(&[3])))?;
    assert_eq!(of_one[..], logits[6..8]);
    assert_ne!(logits, model.predict(&dataset, &settings(&[]))?);
    Ok(())
}

#[test]
fn each_kind_of_error_is_reached() {
    let dataset = ring(&Vec::from_iter((0..20).map(|node| node as f32))).unwrap();
    let train = |pairs| kind(vrgnn::train(&dataset, &settings(pairs)));
    assert_eq!(kind(Settings::default().with("hiden", 3)), ErrorKind::Usage);
    let by_date = Options::default().with("split-by", "day").unwrap();
    assert_eq!(kind(by_date.with("stratify", true)), ErrorKind::Usage);
    assert_eq!(kind(ring(&[f32::NAN; 20])), ErrorKind::Invalid);
    assert_eq!(kind(ring(&[1.0; 19])), ErrorKind::Invalid);
    assert_eq!(kind(Dataset::open("absent")), ErrorKind::Io(std::io::ErrorKind::NotFound));
    assert_eq!(train(&[("memory-limit", "1KiB")]), ErrorKind::DoesNotFit);
    assert_eq!(train(&[("lr", "1e30"), ("norm", "none")]), ErrorKind::Diverged);
}
