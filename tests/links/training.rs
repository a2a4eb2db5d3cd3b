use super::{ITEMS, SHORT_RUN, USERS, below, with_visits};
use crate::commands::graphs::number;
use crate::data::files::Files;
use crate::defaults::tables::assert_at_least;
use crate::support::{Sandbox, real_data};
use crate::tables::table;

const WAYS: [&str; 4] = [
    "--model light --sampler full --batch-size 200",
    "--model light --sampler full --batch-size 200 --hide-links=false --popular-negatives 0.5",
    "--model light --fanout 3 --batch-size 200 --negatives 20",
    "--model sage --fanout 3 --batch-size 200 --estimator cv --hide-links=false",
];

#[test]
fn the_default_run_finds_the_tastes_and_reports_the_baselines() {
    let sandbox = with_visits();
    let lines = sandbox.json("train visits --out run");
    let settings = String::from_iter(lines.iter().filter_map(|line| line["settings"].as_str()));
    for tried in ["--link-score=between", "--link-score=cosine", "--model=mlp"] {
        assert!(settings.contains(tried), "{settings}");
    }
    // A taste has 15 of the 90 items.
    let done = &lines[lines.len() - 1];
    assert_at_least(number(&done["test"]), 0.95);
    // Recall is perfect from the first epoch on, and the ranks still improve.
    assert!(done["best_epoch"].as_u64().unwrap() > 1);
    let scores = sandbox.done("evaluate run visits");
    assert_eq!((&scores["val"], &scores["test"]), (&done["val"], &done["test"]));
    assert!(number(&scores["scores"]["test"]["popularity"]["recall@20"]) < 0.5);
    assert!(sandbox.text("run/report.html").contains("resource allocation"));
    sandbox.remarks("train visits --config run/config.toml --out again");
    assert!(sandbox.bytes("run/model.safetensors") == sandbox.bytes("again/model.safetensors"));
}

#[test]
fn a_baseline_that_does_better_is_a_warning() {
    let sandbox = with_visits();
    let remarks = sandbox.remarks("train visits --model mlp --lr 0 --epochs 1 --quiet");
    assert!(remarks.contains("resource allocation does better"), "{remarks}");
}

#[test]
fn neither_resuming_nor_the_machine_changes_a_byte() {
    let sandbox = with_visits();
    for flags in WAYS {
        let train = format!("train visits {flags} --hidden 12 --epochs 4 --force");
        sandbox.remarks(&format!("{train} --max-steps 999 --threads 1 --out whole"));
        sandbox.remarks(&format!("{train} --max-steps 6 --placement staged --out broken"));
        sandbox.remarks("train --resume broken --max-steps 999 --threads 3 --placement overflow");
        assert!(
            sandbox.bytes("whole/model.safetensors") == sandbox.bytes("broken/model.safetensors"),
            "{flags}"
        );
        assert_eq!(sandbox.metrics("whole"), sandbox.metrics("broken"), "{flags}");
    }
}

#[test]
#[cfg(feature = "cuda")]
fn replayed_steps_on_the_emulator_give_the_cpus_losses() {
    let sandbox = with_visits();
    for flags in WAYS {
        let train = format!("train visits {flags} --hidden 12 --epochs 2 --precision f32 --json");
        let expected = crate::support::json_lines(&mut sandbox.command(&train));
        let mut command = sandbox.command(&format!("{train} --device cuda"));
        let found =
            crate::support::json_lines(command.env("VRGNN_CUDA_DRIVER", crate::emulator::path()));
        for epoch in 0..2 {
            let differs =
                |key: &str| (number(&found[epoch][key]) - number(&expected[epoch][key])).abs();
            assert!(
                differs("loss") < 1e-4 && differs("val") < 0.02,
                "{flags}: {found:?} against {expected:?}"
            );
        }
    }
}

#[test]
fn an_estimator_that_cannot_hide_the_links_is_refused_by_name() {
    let sandbox = with_visits();
    sandbox.fails("train visits --estimator spsc", 2, &["spsc", "--hide-links=false"]);
    sandbox.fails("train visits --preaggregate", 2, &["--preaggregate", "--hide-links=false"]);
    sandbox.fails(
        "train visits --model light --estimator cv --hide-links=false",
        2,
        &["cv", "light"],
    );
}

#[test]
fn the_studies_and_the_benchmark_take_links() {
    let sandbox = with_visits();
    let lines =
        sandbox.json(&format!("compare visits {SHORT_RUN} --grid link-score=cosine,dot --seeds 1"));
    assert_eq!(lines.iter().filter(|line| line["event"] == "variant").count(), 2);
    sandbox.remarks("variance visits --hidden 8");
    let lines = sandbox.json("compare visits --hidden 8 --epochs 1 --seeds 1");
    let variants = Vec::from_iter(lines.iter().filter(|line| line["event"] == "variant"));
    assert!(variants.len() > 2 && variants.iter().all(|line| line["error"].is_null()));
    let lines =
        sandbox.json(&format!("bench --data visits {SHORT_RUN} --flush-size 64KiB --repeats 1"));
    for kernel in ["select_links", "hide_links", "propagate", "propagate_backward", "link_loss"] {
        assert!(
            lines.iter().any(|line| line["kernel"] == kernel && line["passed"] == true),
            "{kernel}"
        );
    }
}

#[test]
fn the_search_adds_embeddings_where_the_features_say_little() {
    let sandbox = with_visits();
    for (kind, nodes) in [("user", USERS), ("item", ITEMS)] {
        let row = |id: usize| format!("{id},{}", below(id, 3, 2));
        sandbox.write(&format!("tables/{kind}s.csv"), table(&format!("{kind},is_new"), nodes, row));
    }
    let tables = "--nodes tables/users.csv --nodes tables/items.csv --edges tables/edges.csv";
    assert!(!sandbox.import(&format!("{tables} --task links")).0.has_identities());
    let found = sandbox.done("train store --effort 0.3 --out run");
    assert!(number(&found["test"]) > 0.95, "{found}");
    for again in [
        "evaluate run store",
        "evaluate run tables",
        "train --resume run",
        "train store --config run/config.toml",
    ] {
        assert_eq!(sandbox.done(again)["test"], found["test"], "{again}");
    }
    let without =
        sandbox.done("train store --search --effort 0.3 --node-embeddings=false --out bare");
    assert!(number(&without["test"]) < 0.9, "{without}");
    sandbox.fails("train store --init bare --node-embeddings", 2, &["--init", "--node-embeddings"]);
}

#[test]
fn a_model_of_one_task_starts_a_run_on_the_other() {
    let sandbox = Sandbox::with_graph();
    sandbox.remarks("train graph --task links --hidden 8 --epochs 1 --out links");
    assert_eq!(
        sandbox.done("train graph --init links --epochs 1 --out labels")["metric"],
        "accuracy"
    );
    assert_eq!(
        sandbox.done("train graph --task links --init labels --epochs 1")["metric"],
        "recall@20"
    );
}

#[test]
fn the_default_search_meets_its_marks_on_citations() {
    let sandbox = Sandbox::new();
    for (name, least) in [("cora", 0.53), ("citeseer", 0.58)] {
        let Some(data) = real_data(name) else { return };
        let score =
            sandbox.test_score(&format!("{} --task links --split-shares 70,10,20", data.display()));
        assert_at_least(score, least);
    }
}

#[test]
fn the_light_model_learns_labels_too() {
    let Some(cora) = real_data("cora") else { return };
    let flags = "--model light --layers 4 --sampler full --batch-size all --weight-decay 0.01";
    assert_at_least(Sandbox::new().test_score(&format!("{} {flags}", cora.display())), 0.77);
}

#[test]
fn each_threads_copies_of_the_negatives_are_in_the_plan() {
    let sandbox = with_visits();
    let flags = "visits --model light --sampler full --batch-size all --negatives 30000 \
                 --threads 2 --device cpu";
    let planned = number(&sandbox.done(&format!("info {flags}"))["memory"]["host_bytes"]);
    let peak = number(&sandbox.done(&format!("train {flags} --epochs 1 --out run"))["peak_bytes"]);
    assert!(planned / 2.0 < peak && peak <= planned, "{peak} against a plan of {planned}");
}
