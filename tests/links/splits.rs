use std::collections::BTreeSet;

use vrgnn::data::Dataset;

use super::{SHORT_RUN, below, links_of, with_visits};
use crate::data::files::{Files, npy};
use crate::support::Sandbox;
use crate::tables::table;

/// What training reads, as `a>b`.
fn edges_of(dataset: &Dataset) -> BTreeSet<String> {
    let names = dataset.node_names();
    let into = |target: u32| {
        let sources = dataset.graph.neighbors_of(target).iter();
        sources.map(move |&source| format!("{}>{}", names.own_id(source), names.own_id(target)))
    };
    (0..dataset.graph.nodes() as u32).flat_map(into).collect()
}

fn reversed(link: &str) -> String {
    Vec::from_iter(link.rsplit('>')).join(">")
}

#[test]
fn both_directions_and_all_repeats_share_a_part_in_any_order_of_rows() {
    let sandbox = Sandbox::new();
    let edge = |row: usize| format!("n{},n{}", below(row, 1, 60), below(row, 2, 60));
    sandbox.write("edges.csv", table("source,target", 3000, edge));
    sandbox.write("sorted/edges.csv", table("source,target", 3000, |row| edge(2999 - row)));
    for flags in ["", "--directed"] {
        let dataset = sandbox.import(&format!("--edges edges.csv --task links {flags}")).0;
        let parts = [0, 1, 2].map(|part| links_of(&dataset, part));
        assert_eq!(edges_of(&dataset), parts[0]);
        let all: usize = parts.iter().map(BTreeSet::len).sum();
        for (part, share) in parts.iter().zip([0.8, 0.1, 0.1]) {
            assert!((part.len() as f64 / all as f64 - share).abs() < 0.03);
            let others = || parts.iter().filter(|&other| other != part).flatten();
            assert!(others().all(|link| !part.contains(link) && !part.contains(&reversed(link))));
        }
        assert_eq!(edges_of(&dataset.with_every_link()).len(), all);
        let sorted = sandbox.import(&format!("sorted --task links {flags}")).0;
        assert_eq!(links_of(&sorted, 2), parts[2]);
    }
}

#[test]
fn a_split_by_date_holds_out_the_pairs_that_first_meet_last() {
    let sandbox = Sandbox::new();
    let rows = (1..=10).map(|day| format!("u{},i{day},2024-03-{day:02}\n", day % 3));
    let repeat = "u1,i1,2024-04-01\n";
    sandbox.write("buys.csv", format!("user,item,day\n{repeat}{}", String::from_iter(rows)));
    let dataset = sandbox.import("--edges buys.csv --task links --split-by day").0;
    assert_eq!(Vec::from_iter(links_of(&dataset, 1)), ["u0>i9"]);
    assert_eq!(Vec::from_iter(links_of(&dataset, 2)), ["u1>i10"]);
    assert!(links_of(&dataset, 0).contains("u1>i1"));
}

#[test]
fn files_give_the_held_out_links_whether_or_not_the_edges_list_them() {
    let sandbox = Sandbox::new();
    sandbox.write("edges.csv", "source,target\na,b\nb,c\nc,d\nd,a\nd,e\n");
    sandbox.write("val.csv", "source,target\nc,b\n").write("test.csv", "a,c\n");
    let flags = "--edges edges.csv --task links --val-edges val.csv --test-edges test.csv";
    let dataset = sandbox.import(flags).0;
    assert_eq!(Vec::from_iter(links_of(&dataset, 1)), ["b>c", "c>b"]);
    assert_eq!(Vec::from_iter(links_of(&dataset, 2)), ["a>c", "c>a"]);
    assert_eq!(edges_of(&dataset).len(), 8);
    sandbox.write("test.csv", "source,target\na,z\n");
    sandbox.fails(&format!("import {flags} --out other"), 1, &["test.csv", "line 2", "z"]);
}

#[test]
fn one_kind_of_edge_is_predicted_and_the_others_carry_messages() {
    let sandbox = Sandbox::new();
    let buys = |row: usize| format!("u{},i{}", row % 20, below(row, 1, 50));
    sandbox.write("buys.csv", table("user,item", 300, buys));
    sandbox.write("knows.csv", table("source,target", 19, |row| format!("u{row},u{}", row + 1)));
    let flags = "--edges buys.csv --edges knows.csv --ends user,item --ends user,user --task links";
    sandbox.refuses(flags, &["`buys`", "`knows`", "--link-kind"]);
    let dataset = sandbox.import(&format!("{flags} --link-kind buys")).0;
    assert!(!links_of(&dataset, 2).is_empty());
    assert!((0..3).flat_map(|part| links_of(&dataset, part)).all(|link| link.contains(">i")));
    assert!((0..19).all(|row| edges_of(&dataset).contains(&format!("u{row}>u{}", row + 1))));
    sandbox.remarks("train store --relations kind --hidden 8 --epochs 1 --out run");
    sandbox.remarks("predict run store --top 2 --out next.csv");
    assert!(sandbox.cells("next.csv").iter().all(|row| row[2].starts_with('i')));
}

#[test]
fn a_kind_of_edge_that_follows_from_the_links_gives_none_away() {
    let sandbox = Sandbox::new();
    let buy = |row: usize| format!("u{},i{}", row % 20, below(row, 1, 50));
    sandbox.write("buys.csv", table("user,item", 300, buy));
    let review = |row: usize| if row == 0 { "u0,i99".to_owned() } else { buy(3 * row) };
    sandbox.write("reviews.csv", table("user,item", 100, review));
    let flags = "--edges buys.csv --edges reviews.csv --task links --link-kind buys";
    let dataset = sandbox.import(flags).0;
    let edges = edges_of(&dataset);
    assert!(edges.contains("u0>i99"));
    assert!([1, 2].iter().all(|&part| links_of(&dataset, part).is_disjoint(&edges)));
}

#[test]
fn a_store_with_labels_can_be_split_into_links() {
    let sandbox = Sandbox::with_graph();
    sandbox.remarks("train graph --task links --hidden 8 --epochs 1 --out run");
    let scores = sandbox.done("evaluate run graph");
    assert!(scores["test_links"].as_u64().unwrap() > 0);
    assert_eq!(scores["test"], sandbox.done("train --resume run")["test"]);
}

#[test]
fn flags_of_the_other_task_are_refused() {
    let sandbox = with_visits();
    sandbox.fails(
        "train tables --ends different --identity-features",
        1,
        &["--label", "--task links"],
    );
    sandbox.fails("train tables --ends different", 1, &["--label", "--task links"]);
    sandbox.refuses(
        "tables --ends different --task links --stratify",
        &["--stratify", "--task links"],
    );
    sandbox.fails("train tables --task links --split-shares 0,50,50", 2, &["--split-shares"]);
    sandbox.fails("train visits --metric accuracy", 2, &["recall@K"]);
    sandbox.fails("train visits --metric hits@500", 2, &["500 pairs", "mrr"]);
    sandbox.fails("train visits --inductive", 2, &["--inductive", "labels"]);
    sandbox.fails("train demo --metric mrr", 2, &["--task links"]);
    sandbox.fails("train demo --negatives 5", 2, &["--negatives", "--task links"]);
}

#[test]
fn arrays_need_only_edges_and_an_export_keeps_its_split() {
    let sandbox = with_visits();
    let own = sandbox.import("tables --ends different --task links --split-seed 3").0;
    sandbox.remarks("export store --sparse --out arrays");
    let (again, remarks) = sandbox.import("arrays --task links");
    assert!((0..3).all(|part| links_of(&own, part) == links_of(&again, part)));
    assert!(!remarks.contains("warning"), "{remarks}");
    let [train, val, test] =
        sandbox.import("arrays --task links --split-shares 1,0,0").0.split_sizes(0).unwrap();
    assert_eq!([train, val, test], [own.split_sizes(0).unwrap().iter().sum(), 0, 0]);

    sandbox.write("bare/edge_index.npy", npy("<i8", &[2, 3], &[0, 1, 2, 1, 2, 3]));
    sandbox.write("bare/val_links.npy", npy("<i8", &[2, 1], &[0, 5]));
    sandbox.write("bare/test_links.npy", npy("<i8", &[2, 1], &[2, 1]));
    let bare = sandbox.import("bare --task links --directed").0;
    assert_eq!(bare.graph.nodes(), 6);
    assert_eq!(Vec::from_iter(links_of(&bare, 1)), ["0>5"]);
    assert_eq!(Vec::from_iter(links_of(&bare, 2)), ["1>2", "2>1"]);
}

#[test]
fn a_model_splits_the_tables_as_its_own_were() {
    let sandbox = Sandbox::new();
    let buy = |row: usize| format!("u{},i{},{row}", row % 40, below(row, 1, 60));
    sandbox.write("shop/edges.csv", table("user,item,day", 600, buy));
    for split in ["--split-by day", "--split-shares 50,20,30"] {
        let trained =
            sandbox.done(&format!("train shop --task links {split} {SHORT_RUN} --out run --force"));
        let held_out = sandbox.import(&format!("shop --task links {split}")).0.split_sizes(0);
        let scores = sandbox.done("evaluate run shop");
        assert_eq!(scores["test_links"], held_out.unwrap()[2], "{split}");
        assert_eq!(scores["test"], trained["test"], "{split}");
        sandbox.remarks("train shop --task links --init run --epochs 1 --out tuned --force");
        assert_eq!(sandbox.done("evaluate tuned shop")["test_links"], scores["test_links"]);
        sandbox.remarks("predict run shop --top 1 --out next.csv");
    }
}

#[test]
fn numbered_ends_that_may_be_two_kinds_are_never_merged_unasked() {
    let sandbox = Sandbox::new();
    let edge = |targets: usize| move |row: usize| format!("{},{}", row % 100, row * 7 % targets);
    for (header, targets) in [("userId,movieId", 103), ("source,target", 300), ("0,0", 300)] {
        sandbox.write("edges.csv", table(header, 900, edge(targets)));
        sandbox.refuses("--edges edges.csv --task links", &["--ends different"]);
    }
    for header in ["source,target", "user_id,friend_id", "0,0"] {
        sandbox.write("edges.csv", table(header, 900, edge(103)));
        assert_eq!(sandbox.import("--edges edges.csv --task links").0.graph.nodes(), 103);
    }
}

#[test]
fn labels_are_no_fault_and_a_table_of_them_is_no_lack_of_features() {
    let sandbox = Sandbox::new();
    sandbox.write("arrays/edge_index.npy", npy("<i8", &[2, 3], &[0, 1, 2, 1, 2, 3]));
    sandbox.write("arrays/y.npy", npy("<f8", &[4], &[0.25, -7.5, 1.5, 2.0]));
    assert!(sandbox.import("arrays --task links --split-shares 1,0,0").0.has_identities());

    sandbox.write("web/edges.csv", "id_1,id_2\n0,1\n1,2\n");
    sandbox.write("web/target.csv", "id,target\n0,a\n1,b\n2,a\n");
    sandbox.write("web/features.json", r#"{"0": [1], "1": [0, 2], "2": [2]}"#);
    assert!(!sandbox.import("web --task links --split-shares 1,0,0").0.has_identities());
}
