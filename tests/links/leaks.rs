use super::{ITEMS, SHORT_RUN, USERS, below, visit, with_visits};
use crate::commands::graphs::number;
use crate::data::files::Files;
use crate::support::Sandbox;
use crate::tables::table;

fn weights(sandbox: &Sandbox, run: &str) -> Vec<u32> {
    let model = vrgnn::model::Model::load(&sandbox.path(&format!("{run}/model.safetensors")));
    model.unwrap().weights.iter().copied().map(f32::to_bits).collect()
}

/// The edges list the test links too, with amounts that become features of their ends.
#[test]
fn moving_the_test_links_changes_no_byte_of_the_weights() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "users.csv",
        table("user,age", USERS, |user| format!("{user},{}", below(user, 3, 70))),
    );
    sandbox.write(
        "items.csv",
        table("item,price", ITEMS, |item| format!("{item},{}", below(item, 4, 99))),
    );
    let with_amount = |[user, item]: [usize; 2]| format!("{user},{item},{}.5", (user * item) % 17);
    for (name, shift) in [("one", 1), ("other", 2)] {
        // No visit joins two tastes.
        let held_out = |row: usize| [row, (visit(row)[1] + shift) % ITEMS];
        let all = |row: usize| {
            with_amount(if row < 40 * shift { held_out(row) } else { visit(row - 40 * shift) })
        };
        sandbox.write("visits.csv", table("user,item,amount", 1200 + 40 * shift, all));
        sandbox.write(
            "test.csv",
            table("user,item", 40 * shift, |row| format!("{},{}", row, held_out(row)[1])),
        );
        sandbox.remarks(&format!(
            "import --nodes users.csv --nodes items.csv --edges visits.csv --task links --test-edges test.csv \
             --degree-features --out {name}"
        ));
    }
    for flags in
        [SHORT_RUN, "--hidden 8 --epochs 2 --metric hits@5", "--search --hidden 8 --effort 0.3"]
    {
        let [one, other] = ["one", "other"].map(|name| {
            let test =
                sandbox.done(&format!("train {name} {flags} --out run --force"))["test"].clone();
            assert!(test.is_number());
            weights(&sandbox, "run")
        });
        assert!(one == other, "{flags}");
    }
}

#[test]
fn on_a_random_graph_the_scores_are_those_of_chance() {
    const NODES: usize = 1000;
    let sandbox = Sandbox::new();
    let edge = |row: usize| format!("n{},n{}", below(row, 1, NODES), below(row, 2, NODES));
    sandbox.write("edges.csv", table("source,target", 8 * NODES, edge));
    sandbox.remarks("import --edges edges.csv --task links --split-shares 60,10,30 --out random");
    sandbox.remarks("train random --model light --hidden 32 --sampler full --batch-size 1000 --epochs 4 --out run");
    let scores = sandbox.done("evaluate run random --metric recall@100");
    for name in ["model", "popularity"] {
        let recall = number(&scores["scores"]["test"][name]["recall@100"]);
        // Its standard error is under 0.008.
        assert!((recall - 100.0 / NODES as f64).abs() < 0.025, "{name}: {recall}");
    }
}

#[test]
fn no_link_that_a_model_was_trained_on_is_scored() {
    let sandbox = with_visits();
    sandbox.remarks(&format!("train visits {SHORT_RUN} --out run"));
    let (own, _) = sandbox.import("tables --ends different --task links");
    let trained_on = super::links_of(&own, 0);
    let (other, _) = sandbox.import("tables --ends different --task links --split-seed 5");
    let unseen = super::links_of(&other, 2).difference(&trained_on).count();
    assert!(unseen > 0 && 2 * unseen < other.split_sizes(0).unwrap()[2]);
    assert_eq!(sandbox.done("evaluate run store")["test_links"], unseen);
    let remarks = sandbox.remarks("train store --init run --epochs 1 --out tuned");
    assert!(remarks.contains("that the model was trained on"), "{remarks}");
    assert_eq!(sandbox.done("evaluate tuned store")["test_links"], unseen);
}
