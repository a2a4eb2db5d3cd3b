//! Gaps, categories, identities and summaries of edges, as features.

use vrgnn::data::Dataset;

use super::files::{Files, Plain, integers, mentions, npy};
use super::tables::{FILES, tables};
use crate::support::Sandbox;

const EDGES: &str = "source,target,amount\na,b,10\na,b,30\nb,c,\nc,c,-5\n";
const NODES: &str = "id,label,split,age,land,note,seen\na,x,train,10,vn,p,2024-01-01\nb,y,train,20,,q,2024-01-01\n\
    c,x,test,,de,r,2024-01-02\nd,y,test,90,vn,s,2024-01-02\ne,y,val,NaN,de,t,2024-01-02\n";

fn names(dataset: &Dataset) -> String {
    dataset.feature_names.as_ref().unwrap().join(" ")
}

#[test]
fn a_gap_gets_the_training_mean_and_a_mark() {
    let sandbox = tables(EDGES, NODES);
    let (dataset, remarks) = sandbox.import(&format!("{FILES} --ignore land"));
    assert_eq!(names(&dataset), "age age=(missing)");
    assert_eq!(dataset.rows(), [[10.0, 0.0], [20.0, 0.0], [15.0, 1.0], [90.0, 0.0], [15.0, 1.0]]);
    mentions(&remarks, &["filled 2 gaps in `age`"]);
    sandbox.refuses(&format!("{FILES} --missing-features refuse"), &["line 4", "`age`"]);

    sandbox
        .write("g/edge_index.npy", npy("<i8", &[2, 1], &[0, 1]))
        .write("g/y.npy", integers(&[0, 1, 0]));
    sandbox
        .write("g/x.npy", npy("<f4", &[3, 1], &[2.0, f32::NAN, 8.0]))
        .write("g/train_idx.npy", integers(&[0, 1]));
    sandbox.refuses("g", &["node 1", "--missing-features fill"]);
    assert_eq!(
        sandbox.import("g --missing-features fill").0.rows(),
        [[2.0, 0.0], [2.0, 1.0], [8.0, 0.0]]
    );
}

#[test]
fn a_column_may_be_empty_for_many_rows_before_its_first_list() {
    let rows = (0..40_000).map(|node| {
        format!("{node},{node}.5,{}\n", if node < 39_999 { "" } else { "\"[3, nan]\"" })
    });
    let (dataset, _) =
        tables("source,target\n0,1\n", &rows.fold("id,f,g\n".to_owned(), |all, row| all + &row))
            .import(FILES);
    assert_eq!(names(&dataset), "f g[0] g[1] g[0]=(missing) g[1]=(missing)");
    assert_eq!(
        [dataset.features.row(5), dataset.features.row(39_999)],
        [[5.5, 3.0, 0.0, 1.0, 1.0], [39_999.5, 3.0, 0.0, 0.0, 1.0]]
    );
}

#[test]
fn categories_are_named_or_found_by_their_repeats() {
    let sandbox = tables(EDGES, NODES);
    for flags in ["", "--categorical auto", "--categorical Land"] {
        let (dataset, _) = sandbox.import(&format!("{FILES} {flags} --ignore age"));
        assert_eq!(names(&dataset), "land=de land=vn");
        assert_eq!(dataset.rows(), [[0.0, 1.0], [0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 0.0]]);
    }
    assert_eq!(
        names(&sandbox.import(&format!("{FILES} --categorical age")).0),
        "age=10 age=20 age=90 land=de land=vn"
    );
    sandbox
        .refuses(&format!("{FILES} --categorical lnad"), &["no column `lnad` for --categorical"]);
    sandbox.refuses(
        &format!("{FILES} --categorical label --label label"),
        &["both the roles label and feature"],
    );
}

fn with_kinds(nodes: usize, kind: fn(usize) -> usize) -> Sandbox {
    let rows = (0..nodes).map(|node| format!("{node},{},k{}\n", node % 7, kind(node)));
    tables("source,target\n0,1\n", &rows.fold("id,f,kind\n".to_owned(), |all, row| all + &row))
}

#[test]
fn rare_values_share_a_feature_and_too_many_are_refused() {
    let (dataset, remarks) =
        with_kinds(2100, |node| node % 1100).import(&format!("{FILES} --categorical kind"));
    mentions(&remarks, &["1000 commonest", "other 100"]);
    assert_eq!((dataset.features.width, dataset.features.row(1050)[1001]), (1002, 1.0));
    assert!(dataset.features.sparse().is_some() && names(&dataset).ends_with("kind=(rare)"));

    let sandbox = with_kinds(250_000, |node| node / 2);
    sandbox.refuses(&format!("{FILES} --categorical kind"), &["`kind`", "100,000 distinct"]);
    let written = sandbox.json(&format!("import {FILES} --categorical auto --identity-features --memory-limit 16MiB --threads 2 --out store"));
    assert_eq!(written[0]["features"], 250_001);
    assert!(written[0]["peak_bytes"].as_u64().unwrap() <= 16 << 20, "{}", written[0]["peak_bytes"]);
}

#[test]
fn edge_summaries_count_every_row_in_and_out() {
    let (dataset, _) =
        tables(EDGES, "id\na\nb\nc\n").import(&format!("{FILES} --edge-summary amount"));
    assert!(
        names(&dataset)
            .starts_with("out:count out:sum(amount) out:mean(amount) out:max(amount) in:count")
    );
    let expected =
        [[2, 40, 20, 30, 0, 0, 0, 0], [1, 0, 0, 0, 2, 40, 20, 30], [1, -5, -5, -5, 2, -5, -5, -5]];
    assert_eq!(dataset.rows(), expected.map(|row| row.map(|value| value as f32)));
    let (counts, _) = tables(EDGES, "id\na\nb\nc\n")
        .import(&format!("{FILES} --edge-summary count --identity-features"));
    assert_eq!(counts.rows()[1], [1.0, 2.0, 0.0, 1.0, 0.0]);
}
