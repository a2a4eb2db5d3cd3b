//! `vrgnn compare`, as a user runs it.

use serde_json::Value;
use vrgnn::data::Labels;

use super::{SMALL, Sandbox, events, number, read, rows, variant};
use crate::support::finish;

fn text(sandbox: &Sandbox, arguments: &str) -> String {
    String::from_utf8(finish(&mut sandbox.command(arguments), 0).stdout).unwrap()
}

#[test]
fn the_line_up_runs_and_every_form_agrees() {
    let sandbox = Sandbox::new();
    let lines = sandbox.json(&format!("compare demo {SMALL} --seeds 2 --out out"));
    let standings = events(&lines, "variant");
    let names = Vec::from_iter(standings.iter().map(|line| line["variant"].as_str().unwrap()));
    assert_eq!(names.join(" "), "Exact NS NS+PP IS+PP CV+PP CVD+PP LADIES SCO SpSC SCSC");

    let saved = read(&sandbox, "out/results.jsonl");
    let saved: Vec<Value> = saved.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(saved, lines);
    let table = rows(&sandbox, "out/results.csv");
    assert_eq!(table.len(), 10);
    let best = standings.iter().map(|line| number(line, "val")).fold(0.0, f64::max);
    for (row, line) in table.iter().zip(standings) {
        assert_eq!(line["variant"], row["variant"]);
        assert_eq!(number(line, "target"), 0.99 * best);
        for key in "test train_loss epoch_seconds sparse_flops dense_flops peak_bytes".split(' ') {
            assert!(number(line, key) > 0.0, "{line}");
            assert_eq!(row[key].parse::<f64>().unwrap(), number(line, key));
        }
    }
    assert_eq!(rows(&sandbox, "out/curves.csv").len(), 10 * 2 * 4);
}

#[test]
fn figures_are_those_of_separate_training_runs() {
    // This score, unlike accuracy, has no ties between seeds.
    let (sandbox, small) = (Sandbox::new(), format!("{SMALL} --metric roc-auc"));
    let runs = [5, 6, 7]
        .map(|seed| sandbox.json(&format!("train demo {small} --estimator cvd --seed {seed}")));
    let scores = |key| runs.each_ref().map(|run| number(run.last().unwrap(), key));
    let mut vals = scores("val");
    vals.sort_by(f64::total_cmp);
    assert!(vals[0] < vals[1] && vals[1] < vals[2]);
    let compare = |target: f64| {
        let flags = format!("{small} --seed 5 --seeds 3 --target {target}");
        variant(&sandbox.json(&format!("compare demo {flags} --variant A:estimator=cvd")), "A")
            .clone()
    };

    let standing = compare(vals[1]);
    for key in ["test", "train_loss"] {
        let mean = scores(key).iter().sum::<f64>() / 3.0;
        let variance = scores(key).iter().map(|score| (score - mean).powi(2)).sum::<f64>() / 2.0;
        assert!((number(&standing, key) - mean).abs() < 1e-12);
        assert!((number(&standing, &format!("{key}_deviation")) - variance.sqrt()).abs() < 1e-12);
    }
    // Two of the three seeds arrive, so the median is the later of them.
    let arrival = |run: &Vec<Value>| run.iter().position(|line| number(line, "val") >= vals[1]);
    assert_eq!(standing["reached"], 2);
    assert_eq!(standing["epochs_to_target"], runs.iter().filter_map(arrival).max().unwrap() + 1);
    assert!(number(&standing, "seconds_to_target") > 0.0);

    let standing = compare(vals[2]);
    assert_eq!(standing["reached"], 1);
    assert!(standing["epochs_to_target"].is_null() && standing["seconds_to_target"].is_null());
}

#[test]
fn a_variant_that_fails_is_marked_and_the_rest_go_on() {
    let sandbox = Sandbox::new();
    let failing = format!(
        "compare demo {SMALL} --seeds 1 --memory-limit 200MiB --variant huge:hidden=900000 \
         --variant wild:lr=1e30,norm=none"
    );
    let lines = sandbox.json(&format!("{failing} --variant NS --out out"));
    let [huge, wild, fine] = ["huge", "wild", "NS"].map(|name| variant(&lines, name));
    assert_eq!([huge, wild, fine].map(|line| &line["status"]), ["does-not-fit", "diverged", "ok"]);
    assert!(huge["test"].is_null() && wild["test"].is_null() && number(fine, "test") > 0.0);
    assert!(wild["problem"].as_str().unwrap().contains("--lr"));
    for shown in
        [read(&sandbox, "out/report.html"), text(&sandbox, &(failing.clone() + " --variant NS"))]
    {
        assert!(shown.contains("does not fit in memory") && shown.contains("diverged"));
    }
    sandbox.fails(&failing, 1, &["huge is left out", "--memory-limit", "every variant failed"]);
}

#[test]
fn peak_memory_is_each_variants_own() {
    let flags =
        format!("{SMALL} --seeds 1 --max-steps 1 --variant wide:hidden=512 --variant slim:");
    let lines = Sandbox::new().json(&format!("compare demo {flags}"));
    let peak = |name| number(variant(&lines, name), "peak_bytes");
    assert!(peak("slim") < peak("wide") / 2.0);
}

#[test]
fn the_verdict_tells_a_lead_from_a_tie() {
    let sandbox = Sandbox::new();
    let command = format!("compare demo {SMALL} --epochs 8 --variant idle:lr=0 --variant A:");
    assert!(
        text(&sandbox, &command).contains("A validates highest, by more than two standard errors")
    );
    let tied = text(&sandbox, &format!("{command} --variant twin:"));
    assert!(tied.contains("A validates highest; within two standard errors: twin."), "{tied}");
    assert!(text(&sandbox, &format!("{command} --seeds 1")).contains("raise --seeds"));
}

#[test]
fn the_winner_is_named_by_validation_and_not_by_the_test_score() {
    // With every test label wrong, a model that learns nothing tests higher than one that learns.
    let mut dataset = vrgnn::data::demo();
    let Labels::Single(labels) = &dataset.labels else { unreachable!() };
    let mut labels = labels.to_vec();
    for &node in dataset.splits[0].test.iter() {
        labels[node as usize] = (labels[node as usize] + 1) % dataset.class_names.len() as i32;
    }
    dataset.labels = Labels::Single(labels.into());
    let sandbox = Sandbox::new();
    vrgnn::data::store::save(dataset, &sandbox.path("store")).unwrap();

    let variants = "--variant idle:lr=0 --variant A:";
    let shown = text(&sandbox, &format!("compare store {SMALL} --epochs 8 {variants} --out out"));
    let table = rows(&sandbox, "out/results.csv");
    let [idle, learner] = [0, 1].map(|row| table[row]["test"].parse::<f64>().unwrap());
    assert!(idle > learner && shown.contains("A validates highest"), "{shown}");
}

#[test]
fn not_even_force_replaces_what_no_study_wrote() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("train demo {SMALL} --out run"));
    let mut places = vec!["run/report.html".to_owned()];
    for name in ["results.csv", "results.jsonl", "curves.csv", "report.html", "error.svg"] {
        std::fs::create_dir(sandbox.path(name)).unwrap();
        std::fs::write(sandbox.path(name).join(name), "mine").unwrap();
        places.push(format!("{name}/{name}"));
    }
    for place in places {
        let before = read(&sandbox, &place);
        let folder = place.split_once('/').unwrap().0;
        for command in ["compare", "variance"] {
            let arguments = format!("{command} demo {SMALL} --variant NS --out {folder} --force");
            sandbox.fails(&arguments, 1, &[&place, "not even --force"]);
        }
        assert_eq!(read(&sandbox, &place), before);
    }
}

#[test]
fn results_are_replaced_only_by_force() {
    let sandbox = Sandbox::new();
    let flags = format!("{SMALL} --variant NS --out out");
    sandbox.json(&format!("compare demo {flags} --seeds 1"));
    let before = read(&sandbox, "out/results.csv");
    // The folder is checked before the data is even looked for.
    for command in ["compare", "variance"] {
        sandbox.fails(&format!("{command} ./absent.npz {flags}"), 1, &["already holds", "--force"]);
    }
    sandbox.fails(&format!("compare demo {flags} --force --split 9"), 1, &["no split 9"]);
    assert_eq!(read(&sandbox, "out/results.csv"), before);

    std::fs::write(sandbox.path("out/notes.txt"), "mine").unwrap();
    sandbox.json(&format!("variance demo {flags} --samples 2 --force"));
    assert!(read(&sandbox, "out/results.csv").contains("noise"));
    assert!(!sandbox.path("out/curves.csv").exists());
    assert_eq!(read(&sandbox, "out/notes.txt"), "mine");

    let output = finish(&mut sandbox.command("compare demo --out out/notes.txt"), 1);
    assert!(output.stdout.is_empty(), "nothing is trained for a folder that cannot be written");
}

#[test]
fn finished_variants_outlive_a_later_failure() {
    let sandbox = Sandbox::new();
    sandbox.json("train demo --hidden 9 --max-steps 1 --out wider");
    let variants = "--variant NS --variant B:init=wider";
    let command = format!("compare demo {SMALL} --seeds 1 {variants} --out out");
    sandbox.fails(&command, 1, &["`B`", "hidden 9"]);
    assert_eq!(rows(&sandbox, "out/results.csv")[0]["variant"], "NS");
}
