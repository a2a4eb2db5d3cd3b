//! Models and checkpoints: every released version opens, and no damaged file does harm.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed};
use vrgnn::config::Config;
use vrgnn::machine::Machine;
use vrgnn::model::Model;
use vrgnn::train::{Checkpoint, Run, Task};

use super::graphs::{number, planted};
use crate::support::Sandbox;

/// Written on [`planted`], and stopped by `--max-steps 20`.
const SETTINGS: &str = "--preset spsc --layers 2 --hidden 3 --sampler neighbor --fanout 1 --estimator scsc --chunks 1 \
    --batch-size 9 --epochs 3";

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/commands/fixtures").join(name))
        .unwrap()
}

#[test]
fn a_model_and_a_checkpoint_of_version_1_open_whole() {
    let sandbox = Sandbox::with_graph();
    std::fs::create_dir(sandbox.path("old")).unwrap();
    std::fs::write(sandbox.path("old/checkpoint.safetensors"), fixture("checkpoint-1.safetensors"))
        .unwrap();
    std::fs::write(sandbox.path("old.safetensors"), fixture("model-1.safetensors")).unwrap();
    // The fixtures' sums may have been rounded by other instructions.
    let assert_close = |old: serde_json::Value, new: serde_json::Value| {
        assert!(
            (number(&old["train_loss"]) - number(&new["train_loss"])).abs() < 1e-4,
            "{old} against {new}"
        );
    };
    sandbox.json(&format!("train graph {SETTINGS} --max-steps 20 --out new"));
    assert_close(
        sandbox.done("evaluate old.safetensors graph"),
        sandbox.done("evaluate new graph"),
    );
    assert_close(
        sandbox.done("train graph --resume old --max-steps 99"),
        sandbox.done("train --resume new --max-steps 99"),
    );
}

#[test]
fn other_files_and_newer_versions_are_refused_by_name() {
    let sandbox = Sandbox::with_graph();
    let mut newer = fixture("model-1.safetensors");
    let label = br#"\"version\":"#;
    let at = newer.windows(label.len()).position(|window| window == label).unwrap() + label.len();
    newer[at] = b'9';
    let cases: [(Vec<u8>, &str); 4] = [
        (newer, "version 9"),
        (fixture("checkpoint-1.safetensors"), "not a model"),
        (fixture("model-1.safetensors")[..900].to_vec(), "damaged"),
        (Vec::new(), "damaged"),
    ];
    for (bytes, words) in cases {
        std::fs::write(sandbox.path("file.safetensors"), bytes).unwrap();
        sandbox.fails(
            "predict file.safetensors graph --out out.csv",
            1,
            &["file.safetensors", words],
        );
    }
}

/// Digits are the likeliest to leave a header that still parses.
fn edits() -> impl Strategy<Value = Vec<(prop::sample::Index, u8)>> {
    prop::collection::vec(
        (any::<prop::sample::Index>(), prop_oneof![b'0'..=b'9', any::<u8>()]),
        1..3,
    )
}

fn edited(mut bytes: Vec<u8>, edits: &[(prop::sample::Index, u8)]) -> Vec<u8> {
    edits.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
    bytes
}

proptest! {
    #![proptest_config(Cases { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Cases::default() })]

    #[test]
    fn an_edited_model_is_refused_or_usable(edits in edits()) {
        let sandbox = Sandbox::new();
        std::fs::write(sandbox.path("model"), edited(fixture("model-1.safetensors"), &edits)).unwrap();
        if let Ok(model) = Model::load(&sandbox.path("model")) {
            let machine = Machine::choose(&Config::from_flags("--device cpu").unwrap()).unwrap();
            if let Ok((scores, _)) = model.evaluate((&planted(), &machine), &[&[0, 1, 2]], &mut |_, _| Ok(())) {
                prop_assert!(scores[0].loss.is_some_and(f64::is_finite));
            }
        }
    }

    #[test]
    fn an_edited_checkpoint_is_refused_and_harmless_even_with_its_checksum_mended(edits in edits()) {
        let (sandbox, original) = (Sandbox::new(), fixture("checkpoint-1.safetensors"));
        let mut bytes = edited(original.clone(), &edits);
        std::fs::write(sandbox.path("edited"), &bytes).unwrap();
        prop_assert_eq!(Checkpoint::open(&sandbox.path("edited")).is_ok(), bytes == original);

        let (contents, checksum) = bytes.split_last_chunk_mut::<4>().unwrap();
        let mut crc = flate2::Crc::new();
        crc.update(contents);
        *checksum = crc.sum().to_le_bytes();
        std::fs::write(sandbox.path("mended"), &bytes).unwrap();
        let config = Config::from_flags(&format!("{SETTINGS} --max-steps 24 --device cpu")).unwrap();
        let (task, machine) = (Task::new(&planted(), &config).unwrap(), Machine::choose(&config).unwrap());
        let run = Checkpoint::open(&sandbox.path("mended")).and_then(|checkpoint| Run::new(&task, &machine, Some(checkpoint)));
        if let Ok(outcome) = run.and_then(|run| run.finish(None, &mut ())) {
            prop_assert!(outcome.model.weights.iter().all(|weight| weight.is_finite()));
        }
    }
}
