//! Probabilities, the top of a ranking, and output for scripts.

use serde_json::Value;

use super::graphs::{NODES, number};
use crate::support::{Sandbox, finish};

fn stdout(sandbox: &Sandbox, arguments: &str, status: i32) -> String {
    String::from_utf8(finish(&mut sandbox.command(arguments), status).stdout).unwrap()
}

#[test]
fn the_top_is_the_head_of_all_probabilities() {
    let sandbox = Sandbox::with_graph();
    sandbox.remarks("train graph --model GCN --epochs 2 --out run");
    let table = |flags: &str| -> Vec<Vec<String>> {
        let text = stdout(&sandbox, &format!("predict run graph --out - {flags}"), 0);
        text.lines().map(|line| line.split(',').map(String::from).collect()).collect()
    };
    let mut all = table("--probabilities");
    assert_eq!(
        (all.remove(0).join(","), all.len()),
        ("node,label,probability,p_0,p_1,p_2".into(), NODES as usize)
    );
    let value = |cell: &String| cell.parse::<f64>().unwrap();
    assert!(all.iter().all(|row| (row[3..].iter().map(value).sum::<f64>() - 1.0).abs() < 1e-5));
    all.sort_by(|a, b| value(&b[5]).total_cmp(&value(&a[5])));
    assert_eq!(table("--probabilities --top 7 --class 2")[1..], all[..7]);
    assert_eq!(table("--top 1 --class 2")[0], ["node", "label", "probability", "p_2"]);
    sandbox.fails("predict run graph --top 3 --out p.csv", 2, &["--class", "`2`"]);
    sandbox.fails("predict run graph --top 3 --class 1 --out p.npy", 2, &[".csv"]);
    sandbox.fails("train graph --positive-class 1", 2, &["two classes"]);
}

#[test]
fn quiet_keeps_warnings_and_json_has_failures() {
    let sandbox = Sandbox::with_graph();
    assert_eq!(sandbox.remarks("train graph --epochs 2 --quiet"), "");
    assert!(
        sandbox
            .remarks("train graph --epochs 1 --fanout 1,1,1 --quiet")
            .starts_with("warning: --fanout")
    );
    for (arguments, status, word) in
        [("train nowhere", 1, "nowhere"), ("train graph --layers 0", 2, "--layers")]
    {
        let line: Value =
            serde_json::from_str(&stdout(&sandbox, &format!("{arguments} --json"), status))
                .unwrap();
        assert!(
            line["event"] == "error" && line["message"].as_str().unwrap().contains(word),
            "{line}"
        );
    }
}

#[test]
fn a_grid_is_ranked_over_all_splits_and_its_winner_trains_again() {
    let sandbox = Sandbox::new();
    let mut dataset = super::graphs::planted();
    dataset.splits.push([100..NODES, 0..50, 50..100].map(Vec::from_iter).into());
    sandbox.store("graph", dataset);
    let lines = sandbox.json("compare graph --grid lr=0,0.02 --grid fanout=2,2;3 --split all --epochs 4 --hidden 8 --out search");
    let of =
        |event: &'static str| Vec::from_iter(lines.iter().filter(|line| line["event"] == event));
    let variants = of("variant");
    assert_eq!([of("run").len(), variants.len()], [8, 4]);
    assert!(
        variants.is_sorted_by(|a, b| number(&a["val"]) >= number(&b["val"]))
            && number(&variants[0]["test_deviation"]) >= 0.0
    );
    assert!(variants[0]["variant"].as_str().unwrap().starts_with("lr=0.02 fanout="));
    let winners = of("run").into_iter().filter(|run| run["variant"] == variants[0]["variant"]);
    for run in winners {
        assert_eq!(
            sandbox
                .done(&format!("train graph --config search/best.toml --split {}", run["split"]))["val"],
            run["val"]
        );
    }
    sandbox.fails("compare graph --grid lrr=1", 2, &["did you mean `lr`"]);
}
