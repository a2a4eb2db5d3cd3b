//! `predict --top`, `--pairs` and `similar`.

use std::collections::BTreeSet;

use super::{ITEMS, SHORT_RUN, USERS, links_of, with_visits};
use crate::data::files::Files;
use crate::support::{Sandbox, finish};

const WIDTH: usize = 16;

/// The rows of a `.npy` file of float32.
fn rows_of(sandbox: &Sandbox, name: &str, rows: usize) -> Vec<Vec<f32>> {
    let bytes = sandbox.bytes(name);
    let values: Vec<f32> = bytemuck::pod_collect_to_vec(&bytes[bytes.len() - 4 * rows * WIDTH..]);
    values.chunks(WIDTH).map(Vec::from).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(a, b)| f64::from(*a) * f64::from(*b)).sum()
}

/// `candidates` gives each node's, with their scores.
fn assert_sorted(
    found: &[Vec<String>],
    nodes: &[String],
    top: usize,
    candidates: impl Fn(usize) -> Vec<(String, f64)>,
) {
    let mut found = found.iter();
    for (place, node) in nodes.iter().enumerate() {
        let mut sorted = candidates(place);
        sorted.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (rank, (target, score)) in (1..).zip(sorted).take(top) {
            let row = found.next().unwrap();
            assert_eq!(row[..3], [node.clone(), format!("{rank}"), target]);
            assert!((row[3].parse::<f64>().unwrap() - score).abs() < 1e-5 * score.abs().max(1e-2));
        }
    }
    assert!(found.next().is_none());
}

#[test]
fn the_top_links_and_the_similar_nodes_are_those_of_a_full_sort() {
    let sandbox = with_visits();
    let (dataset, _) = sandbox.import("tables --ends different --task links");
    let known = BTreeSet::from_iter((0..3).flat_map(|part| links_of(&dataset, part)));
    let nodes = USERS + ITEMS;
    let ids = Vec::from_iter(
        (0..nodes as u32).map(|node| dataset.node_names().own_id(node).into_owned()),
    );
    for score in ["cosine", "dot", "between"] {
        sandbox
            .remarks(&format!("train visits {SHORT_RUN} --link-score {score} --out run --force"));
        sandbox.remarks("predict run visits --out rows.npy");
        let rows = rows_of(&sandbox, "rows.npy", nodes);
        assert_eq!((dot(&rows[5], &rows[5]) - 1.0).abs() < 1e-5, score == "cosine");
        // The last is more than there are candidates.
        for top in [1, 7, 500] {
            sandbox.remarks(&format!("predict run visits --top {top} --out next.csv"));
            assert_sorted(&sandbox.cells("next.csv"), &ids[..USERS], top, |user| {
                let is_new =
                    |&item: &usize| !known.contains(&format!("{}>{}", ids[user], ids[item]));
                (USERS..nodes)
                    .filter(is_new)
                    .map(|item| (ids[item].clone(), dot(&rows[user], &rows[item])))
                    .collect()
            });
        }
        let cosine = |a: usize, b: usize| {
            dot(&rows[a], &rows[b]) / (dot(&rows[a], &rows[a]) * dot(&rows[b], &rows[b])).sqrt()
        };
        sandbox.remarks("similar run visits --kind item --top 4 --out next.csv");
        assert_sorted(&sandbox.cells("next.csv"), &ids[USERS..], 4, |item| {
            let others = (USERS..nodes).filter(|&other| other != USERS + item);
            others.map(|other| (ids[other].clone(), cosine(USERS + item, other))).collect()
        });
    }
}

#[test]
fn no_machine_setting_changes_the_top_links() {
    let sandbox = with_visits();
    sandbox.remarks(&format!("train visits {SHORT_RUN} --out run"));
    let predict = "predict run visits --top 9 --out -";
    let table = |flags: &str| finish(&mut sandbox.command(&format!("{predict} {flags}")), 0).stdout;
    let expected = table("--threads 1");
    for flags in
        ["--threads 3", "--memory-limit 64MiB", "--placement staged", "--placement overflow"]
    {
        assert!(table(flags) == expected, "{flags}");
    }
    assert!(
        finish(&mut sandbox.command("predict run tables --top 9 --out -"), 0).stdout == expected
    );
    #[cfg(feature = "cuda")]
    for placement in ["resident", "staged"] {
        let mut command = sandbox
            .command(&format!("{predict} --device cuda --precision f32 --placement {placement}"));
        let on_gpu = finish(command.env("VRGNN_CUDA_DRIVER", crate::emulator::path()), 0).stdout;
        let without_scores = |table: &[u8]| {
            let rows = std::str::from_utf8(table).unwrap().lines();
            Vec::from_iter(rows.map(|row| row.rsplit_once(',').unwrap().0.to_owned()))
        };
        assert_eq!(without_scores(&on_gpu), without_scores(&expected));
    }
}

#[test]
fn listed_nodes_and_pairs_get_the_scores_of_the_whole_table() {
    let sandbox = with_visits();
    sandbox.remarks(&format!("train visits {SHORT_RUN} --out run"));
    sandbox.remarks("predict run visits --top 2 --out next.csv");
    let all = sandbox.cells("next.csv");
    let of = |user: &str| Vec::from_iter(all.iter().filter(|row| row[0] == user).cloned());
    sandbox.write("users.txt", "7\n3\n7\n");
    sandbox.remarks("predict run visits --top 2 --nodes users.txt --out some.csv");
    assert_eq!(sandbox.cells("some.csv"), [of("7"), of("3"), of("7")].concat());

    // Its own table of the top links is a list of pairs, and so is one with the user's headings.
    let swapped = String::from_iter(all.iter().map(|row| format!("{},{}\n", row[2], row[0])));
    sandbox.write("pairs.csv", format!("item,user\n{swapped}"));
    for pairs in ["next.csv", "pairs.csv"] {
        sandbox.remarks(&format!("predict run visits --pairs {pairs} --out scores.csv"));
        for (scored, row) in sandbox.cells("scores.csv").iter().zip(&all) {
            assert_eq!(scored[..2], [row[0].clone(), row[2].clone()]);
            assert!(
                (scored[2].parse::<f32>().unwrap() - row[3].parse::<f32>().unwrap()).abs() < 1e-6
            );
        }
        assert_eq!(sandbox.cells("scores.csv").len(), all.len());
    }
    sandbox.remarks("predict run visits --top 2 --out next.parquet");
    sandbox.remarks("predict run visits --pairs next.parquet --out again.csv");
    assert_eq!(sandbox.text("again.csv"), sandbox.text("scores.csv"));
}

#[test]
fn what_cannot_be_answered_is_refused_by_name() {
    let sandbox = with_visits();
    sandbox.remarks(&format!("train visits {SHORT_RUN} --out run"));
    // 100 is a user, and no item.
    sandbox.write("users.txt", "7\nnobody\n").write("pairs.csv", "user,item\n7,3\n7,100\n");
    sandbox.fails(
        "predict run visits --top 2 --nodes users.txt --out p.csv",
        1,
        &["line 2", "nobody"],
    );
    sandbox.fails("predict run visits --pairs pairs.csv --out p.csv", 1, &["line 3", "100"]);
    sandbox.fails("predict run visits --out p.csv", 2, &["--top", "--pairs"]);
    sandbox.fails("predict run visits --top 2 --out p.npy", 2, &["--top", ".csv"]);
    sandbox.fails("similar run visits --top 2 --kind shop --out p.csv", 2, &["`user`", "`item`"]);
    assert!(!sandbox.path("p.csv").exists());
    sandbox.write("ratings.csv", "node,target,score\n1,2,4.5\n");
    sandbox.fails("predict run visits --top 2 --out ratings.csv", 1, &["ratings.csv", "--force"]);
    sandbox.remarks("train demo --hidden 4 --epochs 1 --out labels");
    sandbox.fails("predict labels demo --pairs pairs.csv --out p.csv", 2, &["--task links"]);
    sandbox.remarks("similar labels demo --top 3 --out p.csv");
    assert!(sandbox.cells("p.csv").iter().all(|row| row[0] != row[2]));
}

#[test]
fn a_node_that_is_linked_to_every_candidate_gets_no_row() {
    let sandbox = Sandbox::new();
    sandbox.write("star/edges.csv", "source,target\nhub,=a\nhub,b\nhub,c\nb,c\n");
    let flags = "star --task links --split-shares 100,0,0";
    let remarks = sandbox.remarks(&format!("train {flags} --out run"));
    assert!(
        remarks.contains("no validation links") && remarks.contains("no test links"),
        "{remarks}"
    );
    assert!(sandbox.done(&format!("evaluate run {flags}"))["test"].is_null());
    let remarks = sandbox.remarks("predict run star --top 2 --out next.csv");
    assert!(remarks.contains("fewer than 2 candidates for 3 nodes"), "{remarks}");
    let pairs = BTreeSet::from_iter(
        sandbox.cells("next.csv").iter().map(|row| format!("{}>{}", row[0], row[2])),
    );
    assert_eq!(Vec::from_iter(pairs), ["'=a>b", "'=a>c", "b>'=a", "c>'=a"]);
}

#[test]
fn the_headings_of_the_edges_say_which_kind_a_column_lists() {
    let sandbox = Sandbox::new();
    let row = |row: usize| super::visit(row).map(|id| id.to_string()).join(",");
    sandbox.write("edges.csv", crate::tables::table("userId,movieId", 600, row));
    sandbox.remarks("import --edges edges.csv --ends different --task links --out graph");
    sandbox.remarks(&format!("train graph {SHORT_RUN} --out run"));
    let top = "predict run graph --top 1 --nodes list.csv --out next.csv";
    for list in ["userId\n7\n", "movieId,userId\n3,7\n"] {
        sandbox.write("list.csv", list).remarks(top);
        assert_eq!(sandbox.cells("next.csv")[0][0], "7", "{list}");
    }
    sandbox.write("list.csv", "movieId\n7\n").fails(top, 1, &["`movie`", "`user`"]);
    for pairs in ["movieId,who\n3,7\n", "what,userId\n3,7\n", "userId,what\n7,3\n"] {
        sandbox.write("pairs.csv", pairs);
        sandbox.remarks("predict run graph --pairs pairs.csv --out scores.csv");
        assert_eq!(sandbox.cells("scores.csv")[0][..2], ["7", "3"], "{pairs}");
    }
}
