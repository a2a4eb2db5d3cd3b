//! The search that `train` makes by default.

use std::io::Write;
use std::ops::ControlFlow;
use std::process::Stdio;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::Value;
use vrgnn::backend::Precision;
use vrgnn::backend::cpu::Cpu;
use vrgnn::cluster::World;
use vrgnn::config::Config;
use vrgnn::data::{Dataset, Labels, Split};
use vrgnn::machine::Machine;
use vrgnn::model::{Inputs, Shelf};
use vrgnn::train::{Step, Task, plan};
use vrgnn::{Epoch, ErrorKind, Folder, Observer, Settings, Training};

use super::graphs::{NODES, multi_label, planted};
use crate::support::{Sandbox, real_data};

fn events<'a>(lines: &'a [Value], event: &str) -> Vec<&'a Value> {
    lines.iter().filter(|line| line["event"] == event).collect()
}

/// Each candidate's line, without its time.
fn candidates(lines: &[Value]) -> Vec<Value> {
    let mut candidates = Vec::from_iter(events(lines, "candidate").into_iter().cloned());
    candidates.iter_mut().for_each(|line| line["seconds"] = Value::Null);
    candidates
}

fn settings(candidate: &Value) -> &str {
    candidate["settings"].as_str().unwrap()
}

#[test]
fn it_runs_unless_the_settings_say_how_to_train() {
    let sandbox = Sandbox::with_graph();
    sandbox.json("train graph --epochs 1 --out first");
    std::fs::write(sandbox.path("seed.toml"), "seed = 3").unwrap();
    std::fs::write(sandbox.path("lr.toml"), "lr = 0.02").unwrap();
    for (flags, searches) in [
        ("", true),
        ("--metric macro-f1 --seed 2 --threads 1 --memory-limit 1GiB --normalize none", true),
        ("--config seed.toml", true),
        ("--search --epochs 4", true),
        ("--search --preset ogb-sage --hidden 8", true),
        ("--search --init first", true),
        ("--search=false", false),
        ("--config lr.toml", false),
        ("--epochs 2", false),
        ("--max-steps 2", false),
        ("--hidden 8", false),
        ("--fanout 2", false),
        ("--estimator cv", false),
        ("--preset ogb-sage", false),
        ("--init first", false),
    ] {
        let lines = sandbox.json(&format!("train graph {flags}"));
        assert_eq!(!candidates(&lines).is_empty(), searches, "{flags}");
    }
    let split = Split::from([0..140, 0..0, 190..NODES].map(Vec::from_iter));
    sandbox.store("unchecked", Dataset { splits: vec![split], ..planted() });
    assert!(candidates(&sandbox.json("train unchecked")).is_empty());
    let split = Split::from([0..140, 140..141, 190..NODES].map(Vec::from_iter));
    sandbox.store("one-class", Dataset { splits: vec![split], ..planted() });
    assert!(candidates(&sandbox.json("train one-class --metric roc-auc")).is_empty());

    assert!(sandbox.remarks("train graph --epochs 1 --effort 2").contains("--effort does nothing"));
    sandbox.fails("train graph --effort 0", 2, &["--effort", "0.01"]);
    sandbox.fails("train graph --search --eval-every 0", 2, &["--eval-every"]);
    sandbox.fails("compare graph --search", 2, &["--search", "--grid"]);
}

#[test]
fn named_settings_stay_fixed_and_effort_buys_work() {
    let sandbox = Sandbox::with_graph();
    let around = candidates(&sandbox.json("train graph --search --model gat --hidden 16"));
    assert!(around.len() > 1);
    for flag in ["--model=gat", "--hidden=16"] {
        assert!(around.iter().all(|candidate| settings(candidate).contains(flag)), "{around:?}");
    }
    let sampled = candidates(&sandbox.json("train graph --search --estimator cv --effort 0.1"));
    assert!(!settings(&sampled[0]).contains("--sampler=full"), "{sampled:?}");
    let work = |effort: f64| -> f64 {
        let lines = sandbox.json(&format!("train graph --effort {effort}"));
        candidates(&lines).iter().map(|candidate| candidate["work"].as_f64().unwrap()).sum()
    };
    assert!(2.0 * work(0.05) < work(1.0));
}

#[test]
fn the_winner_is_the_best_candidate_and_its_settings_give_it_again() {
    let sandbox = Sandbox::with_graph();
    sandbox.store("several", multi_label());
    // With so little effort, the steps are sampled.
    sandbox.json("generate arxiv --scale 0.02 --out large");
    for data in ["graph", "several", "large --effort 0.05"] {
        let lines = sandbox.json(&format!("train {data} --threads 1 --out found --force"));
        let tried = candidates(&lines);
        let epochs = events(&lines, "epoch");
        let done = lines.last().unwrap();
        assert_eq!(tried.len() + epochs.len() + 1, lines.len());
        assert!(lines[..tried.len()].iter().all(|line| line["event"] == "candidate"));
        assert!(epochs.iter().zip(1..).all(|(line, epoch)| line["epoch"] == epoch));
        assert!(tried.iter().any(|candidate| settings(candidate).contains("--model=mlp")));
        assert!(
            tried.iter().all(|it| it["val"].as_f64().unwrap() <= done["val"].as_f64().unwrap())
        );
        // The winner goes on from its trial, and so has that trial's times.
        let journal: Value = serde_json::from_str(&sandbox.text("found/search.json")).unwrap();
        let has_its_time =
            |trial: &Value| trial["epochs"][0]["train_seconds"] == epochs[0]["train_seconds"];
        assert!(journal["trials"].as_array().unwrap().iter().any(has_its_time));
        let is_sampled = !settings(&tried[0]).contains("--sampler=full");
        assert_eq!(is_sampled, data.starts_with("large"));

        let store = data.split(' ').next().unwrap();
        let again =
            sandbox.json(&format!("train {store} --config found/config.toml --out again --force"));
        assert!(candidates(&again).is_empty());
        assert_eq!(sandbox.metrics("again"), sandbox.metrics("found"));
        let model = |run: &str| sandbox.bytes(&format!("{run}/model.safetensors"));
        assert!(model("again") == model("found"), "{data}");
        for flags in ["--threads 3", "--profile"] {
            sandbox.json(&format!("train {data} {flags} --out again --force"));
            assert!(model("again") == model("found"), "{data} {flags}");
        }
    }
}

#[test]
fn the_test_nodes_labels_change_no_choice() {
    let sandbox = Sandbox::with_graph();
    let moved = (0..NODES as i32).map(|node| (node + i32::from(node >= 190)) % 3);
    let labels = Labels::Single(Vec::from_iter(moved).into());
    sandbox.store("moved", Dataset { labels, ..planted() });
    let [usual, moved] =
        ["graph", "moved"].map(|data| sandbox.json(&format!("train {data} --out {data}-run")));
    assert_eq!(candidates(&usual), candidates(&moved));
    assert_eq!(sandbox.text("graph-run/config.toml"), sandbox.text("moved-run/config.toml"));
    let [usual, moved] = [usual, moved].map(|mut lines| lines.pop().unwrap());
    assert!(usual["best_epoch"] == moved["best_epoch"] && usual["test"] != moved["test"]);
}

/// Asks for a stop when it is asked for the n-th time.
struct Impatient(AtomicUsize);

impl Observer for Impatient {
    fn is_interrupted(&self) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err()
    }
}

#[test]
fn an_interrupted_search_keeps_its_best_so_far_and_resumes_to_the_same_bytes() {
    let sandbox = Sandbox::with_graph();
    let whole = candidates(&sandbox.json("train graph --out whole"));
    let dataset = vrgnn::Dataset::open(sandbox.path("graph")).unwrap();
    let settings = Settings::default().with("device", "cpu").unwrap();
    let mut counter = Impatient(AtomicUsize::new(usize::MAX));
    vrgnn::train(&dataset, Training::from(&settings).observer(&mut counter)).unwrap();
    let questions = usize::MAX - counter.0.into_inner();

    let folder = sandbox.path("broken");
    for patience in (0..8).map(|eighth| questions * eighth / 8).chain([questions - 1]) {
        let observer = &mut Impatient(AtomicUsize::new(patience));
        let training =
            Training::from(&settings).folder(Folder::Replaced(&folder)).observer(observer);
        let error = vrgnn::train(&dataset, training).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Interrupted);
        assert!(error.to_string().contains("--resume"), "{error}");
        sandbox.json("evaluate broken graph");
        if patience == 0 {
            sandbox.fails("train --resume broken --epochs 7", 2, &["search is not over"]);
        }

        let tried = candidates(&sandbox.json("train --resume broken --threads 1"));
        assert!(tried.is_empty() || tried == whole, "after {patience}");
        assert_eq!(sandbox.metrics("broken"), sandbox.metrics("whole"), "after {patience}");
        assert!(
            sandbox.bytes("broken/model.safetensors") == sandbox.bytes("whole/model.safetensors")
        );
        assert!(sandbox.text("broken/report.html").contains("The search"));
    }
}

#[test]
fn a_winner_that_starts_again_leaves_its_trials_model_until_it_has_caught_up() {
    /// Asks for a stop once the winner has taken an epoch.
    struct AfterAnEpoch(bool);
    impl Observer for AfterAnEpoch {
        fn epoch(&mut self, _: &Epoch) -> ControlFlow<()> {
            self.0 = true;
            ControlFlow::Continue(())
        }

        fn is_interrupted(&self) -> bool {
            self.0
        }
    }
    let sandbox = Sandbox::with_graph();
    let dataset = vrgnn::Dataset::open(sandbox.path("graph")).unwrap();
    // The winner's epochs move the steps at which β halves, so it cannot go on from its trial.
    let pairs = [("device", "cpu"), ("search", "true"), ("estimator", "spsc"), ("effort", "0.3")];
    let settings =
        pairs.iter().fold(Settings::default(), |all, (key, value)| all.with(key, value).unwrap());
    let folder = sandbox.path("run");
    let observer = &mut AfterAnEpoch(false);
    let training = Training::from(&settings).folder(Folder::New(&folder)).observer(observer);
    assert_eq!(vrgnn::train(&dataset, training).err().unwrap().kind(), ErrorKind::Interrupted);
    let kept = sandbox.done("evaluate run graph")["val"].as_f64().unwrap();
    let tried = candidates(&sandbox.json("train --resume run"));
    assert_eq!(tried.iter().map(|it| it["val"].as_f64().unwrap()).reduce(f64::max), Some(kept));
}

#[test]
fn an_observer_can_end_the_winner_at_an_epoch_of_its_trial() {
    struct Three;
    impl Observer for Three {
        fn epoch(&mut self, epoch: &Epoch) -> ControlFlow<()> {
            assert!(epoch.epoch <= 3);
            if epoch.epoch == 3 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    }
    let sandbox = Sandbox::with_graph();
    let dataset = vrgnn::Dataset::open(sandbox.path("graph")).unwrap();
    let settings = Settings::default().with("device", "cpu").unwrap();
    let trained = vrgnn::train(&dataset, Training::from(&settings).observer(&mut Three)).unwrap();
    assert_eq!(trained.history.len(), 3);
}

#[test]
fn what_does_not_fit_or_diverges_is_skipped() {
    let sandbox = Sandbox::with_graph();
    let statuses = |lines: &[Value]| {
        Vec::from_iter(candidates(lines).into_iter().map(|line| line["status"].clone()))
    };
    let needs = |model: &str| {
        let info = sandbox.done(&format!("info graph --threads 1 --hidden 512 --model {model}"));
        info["memory"]["host_bytes"].as_u64().unwrap()
    };
    let limit = (needs("gcn") + needs("sage")) / 2;
    let tight = sandbox.json(&format!(
        "train graph --search --threads 1 --hidden 512 --epochs 2 --memory-limit {limit}"
    ));
    assert!(
        ["ok", "does-not-fit"].iter().all(|&status| statuses(&tight).contains(&status.into())),
        "{tight:?}"
    );

    // Only a model without a norm lets its values grow from layer to layer.
    let few = Split::from([0..12, 140..190, 190..NODES].map(Vec::from_iter));
    sandbox.store("few", Dataset { splits: vec![few], ..planted() });
    let wild = sandbox.json("train few --search --layers 12 --lr 1e4 --epochs 6");
    assert!(
        ["ok", "diverged"].iter().all(|&status| statuses(&wild).contains(&status.into())),
        "{wild:?}"
    );
    sandbox.fails("train graph --search --lr 1e38", 1, &["diverged"]);
    sandbox.fails("train graph --memory-limit 64KiB", 1, &["memory"]);
}

#[test]
fn little_effort_takes_full_batches_where_only_they_fit() {
    let Some(cora) = real_data("cora") else { return };
    let sandbox = Sandbox::new();
    sandbox.json(&format!("import {} --out cora", cora.display()));
    let sampled = sandbox.done("info cora --threads 1 --model gcn")["memory"]["host_bytes"].clone();
    let train = "train cora --threads 1 --effort 0.01";
    let is_full = |lines: &[Value]| settings(&candidates(lines)[0]).contains("--sampler=full");
    assert!(!is_full(&sandbox.json(train)));
    let limit = sampled.as_u64().unwrap() * 2 / 3;
    assert!(is_full(&sandbox.json(&format!("{train} --memory-limit {limit}"))));
}

#[test]
fn validation_takes_at_most_a_quarter_of_the_work_however_few_nodes_are_trained_on() {
    let sandbox = Sandbox::new();
    sandbox.json("generate arxiv --scale 0.02 --out many");
    let many = vrgnn::data::open(sandbox.path("many")).unwrap();
    let split = Split::from([0..4, 100..3000, 3000..3100].map(Vec::from_iter));
    let few = Dataset { splits: vec![split], ..many };
    sandbox.store("few", few.clone());
    let mut longest_wait = 0;
    for candidate in candidates(&sandbox.json("train few --search --fanout 2 --effort 0.05")) {
        let config = Config::from_flags(settings(&candidate)).unwrap();
        let work = Task::new(&few, &config).unwrap().work();
        assert!(3.0 * work.validation <= f64::from(config.eval_every) * work.epoch, "{candidate}");
        longest_wait = longest_wait.max(config.eval_every);
    }
    assert!(longest_wait > 25);
}

#[test]
fn candidates_share_what_they_prepare_alike() {
    let config = |flags: &str| Config::from_flags(flags).unwrap();
    let shelf = Shelf::empty();
    let base = Task::among(World::ALONE, &planted(), &config(""), None, &shelf).unwrap();
    let load = |flags: &str| {
        let task = base.varied(World::ALONE, &config(flags)).unwrap();
        let cpu = &mut Cpu::new(Precision::F32);
        let mut inputs = Inputs::new(cpu, task.subject(), &task.feature_readers()).unwrap();
        inputs.load(cpu, task.subject()).unwrap();
        let mut step = Step::new(cpu, &task).unwrap();
        step.load(cpu, &task, &inputs).unwrap();
        let sums = step.trained(&task).preaggregated.map(|sums| ptr::from_ref(sums.matrix));
        (ptr::from_ref(&*inputs.features), ptr::from_ref(&*inputs.graph), sums)
    };
    let (features, graph, sums) = load("--preaggregate");
    assert!(sums.is_some());
    assert_eq!(load("--preaggregate --layers 3 --estimator cv"), (features, graph, sums));
    let gcn = load("--preaggregate --model gcn");
    assert!(gcn.0 == features && gcn.1 != graph && gcn.2 != sums);
    let by_row = load("--preaggregate --normalize row");
    assert!(by_row.0 != features && by_row.1 == graph && by_row.2 != sums);
    assert_eq!(load("--relations direction").1, load("--relations direction --hidden 8").1);

    // The shelf gives way to a run that needs its memory.
    let machine = |flags: &str| Machine::choose(&config(&format!("--device cpu {flags}"))).unwrap();
    plan(&base, &machine("")).unwrap();
    assert_eq!(load("--preaggregate").2, sums);
    plan(&base, &machine("--memory-limit 1KiB")).unwrap();
    assert!(!shelf.clear());
}

#[test]
fn settings_may_come_through_a_pipe() {
    let sandbox = Sandbox::with_graph();
    let mut command = sandbox.command("train graph --config /dev/stdin --json");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"epochs = 3\n").unwrap();
    let printed = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(printed.lines().count(), 4, "{printed}");
}

#[test]
fn the_report_ranks_the_candidates_and_hides_idle_settings() {
    let sandbox = Sandbox::with_graph();
    let tried = candidates(&sandbox.json("train graph --out run"));
    let page = sandbox.text("run/report.html");
    let mut ranked = Vec::from_iter(tried.iter().map(|candidate| {
        let place = page.find(&format!(">{}<", candidate["name"].as_str().unwrap())).unwrap();
        (place, candidate["val"].as_f64().unwrap())
    }));
    ranked.sort_by_key(|&(place, _)| place);
    assert!(ranked.is_sorted_by(|a, b| a.1 >= b.1), "{ranked:?}");
    // The first class is among the commonest in training, and 17 of the 50 validation nodes have it.
    for words in [
        "The MLP, which sees no edges",
        "commonest class validates at 0.34",
        "Validation loss",
        "<dt>lr<",
    ] {
        assert!(page.contains(words), "{words}");
    }
    for idle in ["fanout", "layer-size", "beta", "chunks", "heads"] {
        assert!(!page.contains(&format!("<dt>{idle}<")), "{idle}");
    }
}

#[test]
fn the_report_has_the_columns_left_out_and_a_table_for_many_classes() {
    let sandbox = Sandbox::new();
    let rows = (0..1200).map(|node| format!("n{node},<c{}>,{},x\n", node % 150, node % 7));
    let nodes = format!("id,class,size,<secret>\n{}", String::from_iter(rows));
    std::fs::write(sandbox.path("nodes.csv"), nodes).unwrap();
    std::fs::write(sandbox.path("edges.csv"), "source,target\nn0,n1\nn1,n2\n").unwrap();
    sandbox.json(
        "import --nodes nodes.csv --edges edges.csv --label class --ignore <secret> --out graph",
    );
    sandbox.json("train graph --epochs 1 --out run");
    let page = sandbox.text("run/report.html");
    for words in ["Columns left out", "&lt;secret&gt;", "<th>recall</th>", "&lt;c149&gt;"] {
        assert!(page.contains(words), "{words}");
    }
}

#[test]
fn the_short_help_fits_one_screen_and_names_only_real_flags() {
    let sandbox = Sandbox::new();
    let help = |flag: &str| {
        String::from_utf8(sandbox.command(&format!("train {flag}")).output().unwrap().stdout)
            .unwrap()
    };
    let short = help("-h");
    let long = help("--help");
    assert!(short.lines().count() <= 24 && short.lines().all(|line| line.len() <= 80), "{short}");
    assert!(short.contains("--label"));
    for flag in short.split([' ', ',', '\'', '\n']).filter(|word| word.starts_with("--")) {
        assert!(long.contains(flag), "{flag}");
    }
}
