//! Models and checkpoints: every released version opens, and no damaged file does harm.

use std::os::unix::fs::FileExt;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed};
use serde_json::Value;
use vrgnn::config::Config;
use vrgnn::data::Labels;
use vrgnn::machine::Machine;
use vrgnn::model::{InitialWeights, Model};
use vrgnn::train::{Checkpoint, Run, Task};

use super::graphs::{number, planted};
use crate::data::files::Files;
use crate::support::Sandbox;
use crate::tables::assert_edges;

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

/// Release 1 wrote a checkpoint of each on [`planted`], with [`OLD_RUN`] and `--max-steps 20`.
const ESTIMATOR_STATES: [(&str, &str); 5] = [
    ("plain", "--estimator plain --dense-layers 2 --norm layer --head"),
    ("history", "--estimator cv --model gcn"),
    ("history-bf16", "--estimator cvd --precision bf16 --preaggregate"),
    ("average-by-node", "--estimator sco --sampler fastgcn --layer-size 6"),
    ("ring", "--estimator spsc --chunks 2 --fanout 12,1 --batch-size 4"),
];
const OLD_RUN: &str = "--hidden 3 --norm none --head=false --fanout 2 --batch-size 9 --epochs 3 \
    --normalize standardize --input-dropout same";

#[test]
fn every_estimators_state_of_version_1_goes_on_as_in_release_1() {
    let sandbox = Sandbox::with_graph();
    // What release 1 reported when it resumed each checkpoint.
    let released: Value = serde_json::from_slice(&fixture("resumed-1.json")).unwrap();
    for (name, flags) in ESTIMATOR_STATES {
        std::fs::create_dir(sandbox.path(name)).unwrap();
        let checkpoint = fixture(&format!("checkpoint-1-{name}.safetensors"));
        std::fs::write(sandbox.path(&format!("{name}/checkpoint.safetensors")), checkpoint)
            .unwrap();
        // The first stop writes the state again, in today's version.
        sandbox.json(&format!("train graph --resume {name} --max-steps 22"));
        let resumed = sandbox.done(&format!("train graph --resume {name} --max-steps 999"));
        let unbroken = sandbox.done(&format!("train graph {OLD_RUN} {flags}"));
        let tolerance = if name.ends_with("bf16") { 2e-3 } else { 1e-5 };
        assert_eq!(resumed["best_epoch"], released[name]["best_epoch"], "{name}");
        for run in [resumed, unbroken] {
            let error = number(&run["train_loss"]) - number(&released[name]["train_loss"]);
            assert!(error.abs() < tolerance, "{name}: {run}");
        }
    }
}

#[test]
fn a_model_and_a_checkpoint_of_version_2_open_whole() {
    let sandbox = Sandbox::with_graph();
    std::fs::create_dir(sandbox.path("old")).unwrap();
    for name in ["model", "checkpoint"] {
        let bytes = fixture(&format!("{name}-2.safetensors"));
        std::fs::write(sandbox.path(&format!("old/{name}.safetensors")), bytes).unwrap();
    }
    sandbox.json(&format!("train graph {SETTINGS} --max-steps 20 --out new"));
    for command in ["evaluate RUN graph", "train graph --resume RUN --max-steps 99"] {
        let [old, new] = ["old", "new"].map(|run| sandbox.done(&command.replace("RUN", run)));
        assert!(
            (number(&old["train_loss"]) - number(&new["train_loss"])).abs() < 1e-4,
            "{command}"
        );
    }
    let checkpoint = sandbox.bytes("new/checkpoint.safetensors");
    let tensors = safetensors::SafeTensors::deserialize(&checkpoint).unwrap();
    assert_eq!(tensors.tensor("adam.first_moments.head.weight").unwrap().shape(), [3, 3]);
}

/// The tables were imported with `--label price --regression --categorical country --identity-features
/// --edge-weight amount --edge-summary amount`, and trained with `--hidden 2 --normalize quantile --epochs 3`.
#[test]
fn a_store_and_a_model_of_version_2_keep_weights_quantities_and_the_encoding() {
    let sandbox = Sandbox::new();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/commands/fixtures");
    std::os::unix::fs::symlink(fixtures, sandbox.path("old")).unwrap();
    let expected = sandbox.array("old/predicted-2-tables.npy").1;
    for data in ["store-2-tables", "tables"] {
        sandbox.json(&format!("predict old/model-2-tables.safetensors old/{data} --out p.npy"));
        let found = sandbox.array("p.npy").1;
        assert!(found.len() == 5 && found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4));
    }
    let store = vrgnn::data::open(sandbox.path("old/store-2-tables")).unwrap();
    assert_eq!(store.graph.weights.as_deref().unwrap(), [2.0, 1.0, 2.0, 0.5, 0.5, 3.0, 1.0, 3.0]);
    assert!(
        matches!(store.labels, Labels::Quantities(prices) if *prices == [-2.5, 4.0, 1.0, 7.5, 3.0])
    );
}

/// Release 2 trained on the folder with `--categorical land --edge-summary amount --hidden 2
/// --batch-size 4 --epochs 4 --max-steps 5`. Today's defaults differ in the scaling, the input dropout
/// and the epoch that wins a tie.
#[test]
fn a_run_of_release_2_on_tables_resumes_with_the_defaults_that_it_had() {
    let sandbox = Sandbox::new();
    for name in ["shop/nodes.csv", "shop/edges.csv"] {
        sandbox.write(name, fixture(name));
    }
    sandbox.write("run/checkpoint.safetensors", fixture("checkpoint-2-shop.safetensors"));
    let resume = "train shop --categorical land --edge-summary amount --resume run --max-steps";
    // The first stop writes the checkpoint again, in today's version.
    sandbox.json(&format!("{resume} 7"));
    let done = sandbox.done(&format!("{resume} 99"));
    // Release 2 reported these when it resumed the run.
    assert!((number(&done["train_loss"]) - 0.747_308_47).abs() < 1e-5, "{done}");
    assert_eq!(done["best_epoch"], 1);
}

/// Release 2 trained on the folder with `--split-by opened --hidden 2 --batch-size 4 --epochs 4 --max-steps 5`.
/// Today import would ask about its dated edges, and cut between its nodes' dates.
#[test]
fn a_run_of_release_2_that_was_split_by_date_resumes_on_the_same_split() {
    let sandbox = Sandbox::new();
    for name in ["dated/nodes.csv", "dated/edges.csv"] {
        sandbox.write(name, fixture(name));
    }
    for name in ["model", "checkpoint"] {
        sandbox.write(
            &format!("run/{name}.safetensors"),
            fixture(&format!("{name}-2-dated.safetensors")),
        );
    }
    let resume = "train dated --split-by opened --resume run --max-steps";
    sandbox.json(&format!("{resume} 7"));
    let done = sandbox.done(&format!("{resume} 99"));
    // Release 2 reported this when it resumed the run.
    assert!((number(&done["train_loss"]) - 0.916_308_89).abs() < 1e-5, "{done}");
}

/// The folder `kinds` was imported with `--nodes people.csv --nodes firms.csv --edges works.csv`, and
/// trained with `--hidden 2 --batch-size 2 --epochs 4 --max-steps 5`.
#[test]
fn a_store_a_model_and_a_checkpoint_of_version_3_keep_text_and_kinds() {
    let sandbox = Sandbox::new();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/commands/fixtures");
    std::os::unix::fs::symlink(fixtures, sandbox.path("old")).unwrap();
    let expected = sandbox.array("old/predicted-3.npy").1;
    for data in ["store-3", "kinds"] {
        sandbox.json(&format!("predict old/model-3.safetensors old/{data} --out p.npy"));
        let found = sandbox.array("p.npy").1;
        assert!(
            found.len() == 16 && found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4)
        );
    }
    let store = vrgnn::data::open(sandbox.path("old/store-3")).unwrap();
    assert_eq!(Vec::from_iter(store.kind_ranges()), [("people", 0..8), ("firms", 8..10)]);
    assert_edges(
        &store,
        &["1>firms:1 owns 2", "1>firms:1 runs", "2>firms:2 runs 0.5", "5>firms:1 runs"],
    );

    sandbox.write("run/checkpoint.safetensors", fixture("checkpoint-3.safetensors"));
    let done = sandbox.done("train old/store-3 --resume run --max-steps 99");
    // Release 3 reported this when it resumed the run.
    assert!((number(&done["train_loss"]) - 0.718_114_88).abs() < 1e-5, "{done}");
}

/// It was trained on `store-3` with `--relations kind --project 3 --hidden 2 --epochs 4`.
#[test]
fn a_model_of_version_3_keeps_its_relations_and_its_projection() {
    let sandbox = Sandbox::new();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/commands/fixtures");
    std::os::unix::fs::symlink(fixtures, sandbox.path("old")).unwrap();
    let expected = sandbox.array("old/predicted-3-relations.npy").1;
    sandbox.json("predict old/model-3-relations.safetensors old/store-3 --out p.npy");
    let found = sandbox.array("p.npy").1;
    assert!(found.len() == 16 && found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4));

    sandbox.fails("train old/store-2-tables --relations direction", 1, &["import it again"]);
}

#[test]
fn a_run_that_starts_from_a_model_of_version_1_says_that_its_scores_may_be_unfair() {
    let sandbox = Sandbox::with_graph();
    sandbox.write("old.safetensors", fixture("model-1.safetensors"));
    let remarks = sandbox.remarks("train graph --init old.safetensors --epochs 1");
    assert!(remarks.contains("does not record its training nodes"), "{remarks}");
}

#[test]
fn no_flipped_bit_and_no_truncation_changes_a_model_in_silence() {
    let sandbox = Sandbox::with_graph();
    sandbox.json("train graph --layers 1 --hidden 2 --normalize standardize --epochs 1 --out run");
    let path = sandbox.path("run/model.safetensors");
    let original = Model::load(&path).unwrap();
    let bytes = sandbox.bytes("run/model.safetensors");
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    let assert_harmless = |damage: &str| {
        assert!(Model::load(&path).ok().is_none_or(|model| model == original), "{damage}");
    };
    for (at, &byte) in bytes.iter().enumerate() {
        for bit in 0..8 {
            file.write_all_at(&[byte ^ 1 << bit], at as u64).unwrap();
            assert_harmless(&format!("bit {bit} of byte {at}"));
        }
        file.write_all_at(&[byte], at as u64).unwrap();
    }
    for len in (0..bytes.len() as u64).rev() {
        file.set_len(len).unwrap();
        assert!(Model::load(&path).is_err(), "cut to {len} bytes");
    }
}

#[test]
fn a_key_that_is_not_known_is_refused_at_any_depth() {
    let sandbox = Sandbox::with_graph();
    let bytes = fixture("model-1.safetensors");
    let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    let header = safetensors::SafeTensors::read_metadata(&bytes).unwrap().1;
    for place in ["", "/architecture", "/scaling"] {
        let mut description: Value =
            serde_json::from_str(&header.metadata().as_ref().unwrap()["vrgnn"]).unwrap();
        description.pointer_mut(place).unwrap()["novelty"] = true.into();
        let metadata = [("vrgnn".to_owned(), description.to_string())].into();
        let edited = safetensors::serialize(tensors.tensors(), Some(metadata)).unwrap();
        std::fs::write(sandbox.path("model"), edited).unwrap();
        sandbox.fails("evaluate model graph", 1, &["`novelty`", "newer"]);
    }
}

#[test]
fn initial_weights_outlast_a_change_of_their_file() {
    let sandbox = Sandbox::new();
    let path = sandbox.path("model");
    std::fs::write(&path, fixture("model-1.safetensors")).unwrap();
    let model = Model::load(&path).unwrap();
    let initial = InitialWeights::read(&path).unwrap();
    std::fs::write(&path, "").unwrap();
    assert_eq!(initial.weights(&model.description, 0).unwrap(), *model.weights);
}

#[test]
fn other_files_and_newer_versions_are_refused_by_name() {
    let sandbox = Sandbox::with_graph();
    let mut newer = fixture("model-1.safetensors");
    let label = br#"\"version\":"#;
    let at = newer.windows(label.len()).position(|window| window == label).unwrap() + label.len();
    newer[at] = b'9';
    let cases: [(Vec<u8>, &str); 5] = [
        (b"PK\x03\x04 and the rest of an archive".to_vec(), "PyTorch"),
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
            if let Ok((scores, _)) = model.evaluate((&planted(), &machine), vrgnn::model::Thinning::NONE, &[&[0, 1, 2]], &mut |_, _| Ok(())) {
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

/// `links/edges.csv` was imported with `--task links --split-shares 60,20,20`, and trained with
/// `--search --hidden 2 --effort 0.2`. The table is that model's `predict --top 2`.
#[test]
fn a_store_a_model_and_a_search_on_links_of_version_3_open_whole() {
    let sandbox = Sandbox::new();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/commands/fixtures/links");
    std::os::unix::fs::symlink(fixtures, sandbox.path("old")).unwrap();
    for name in ["model.safetensors", "checkpoint.safetensors", "search.json"] {
        sandbox.write(&format!("run/{name}"), sandbox.bytes(&format!("old/{name}")));
    }
    let store = vrgnn::data::open(sandbox.path("old/store")).unwrap();
    assert_eq!(store.split_sizes(0).unwrap().iter().sum::<usize>(), 24);
    sandbox.json("predict run old/store --top 2 --out top.csv");
    let [found, expected] = ["top.csv", "old/top.csv"].map(|table| sandbox.cells(table));
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(&expected) {
        let [score, expected_score] = [found, expected].map(|row| row[3].parse::<f64>().unwrap());
        assert!(found[..3] == expected[..3] && (score - expected_score).abs() < 1e-5);
    }
    sandbox.json("train old/store --resume run --epochs 500");
    assert!(sandbox.text("run/report.html").contains("mlp 1x2"));
}
