//! The real data sets, against counts that were made with other tools.

use std::collections::BTreeSet;

use serde_json::json;
use vrgnn::data::{Dataset, Metric, describe};

use super::files::{Files, Plain};
use crate::support::{Sandbox, real_data};

/// A sandbox in which `data` is this file or folder.
fn linked(name: &str) -> Option<Sandbox> {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(real_data(name)?, sandbox.path("data")).unwrap();
    Some(sandbox)
}

fn imported(name: &str) -> Option<Dataset> {
    Some(linked(name)?.import("data").0)
}

/// Nodes, undirected edges, features, classes and the largest degree.
fn sizes(dataset: &Dataset) -> [usize; 5] {
    let sizes = describe(dataset, 0).unwrap();
    [sizes.nodes, sizes.edges / 2, sizes.features, sizes.classes, sizes.degree.max]
}

#[test]
fn planetoid_folders_equal_their_arrays() {
    for (name, expected) in [
        ("cora", [2708, 5278, 1433, 7, 168]),
        ("citeseer", [3327, 4552, 3703, 6, 99]),
        ("pubmed", [19_717, 44_324, 500, 3, 171]),
    ] {
        let (Some(folder), Some(arrays)) =
            (imported(name), imported(&format!("arrays/{name}.npz")))
        else {
            return;
        };
        assert_eq!(sizes(&folder), expected);
        assert_eq!(folder.fingerprint, arrays.fingerprint);
    }
}

#[test]
fn the_other_coras_agree_paper_for_paper() {
    let papers = |name| {
        let dataset = imported(name)?;
        assert_eq!(sizes(&dataset), [2708, 5278, 1433, 7, 168], "{name}");
        let ids = dataset.node_ids();
        let cited = dataset
            .lists()
            .into_iter()
            .map(|list| BTreeSet::from_iter(list.iter().map(|&node| ids[node as usize].clone())));
        let words =
            dataset.rows().into_iter().map(|row| row.iter().filter(|&&entry| entry == 1.0).count());
        Some(ids.iter().cloned().zip(cited.zip(words)).collect::<BTreeSet<_>>())
    };
    let [Some(linqs), Some(npz), Some(parquet)] =
        ["cora-linqs", "cora-npz", "cora-parquet"].map(papers)
    else {
        return;
    };
    assert!(linqs == npz && linqs == parquet);
}

#[test]
fn sources_train_with_no_script() {
    for (name, least) in
        [("cora-npz", 0.8), ("cora-parquet", 0.8), ("cora-linqs", 0.8), ("pcg", 0.0)]
    {
        let Some(sandbox) = linked(name) else { return };
        let lines = sandbox.json(
            "train data --model gcn --layers 2 --hidden 32 --batch-size 256 --lr 0.01 --epochs 5",
        );
        let loss = |epoch: usize| lines[epoch]["loss"].as_f64().unwrap();
        assert!(
            lines[5]["test"].as_f64().unwrap() >= least && loss(4) < loss(0),
            "{name}: {lines:?}"
        );
    }
}

#[test]
fn pcgs_tables_equal_its_arrays_but_for_the_split() {
    let (Some(tables), Some(arrays)) = (imported("pcg"), imported("arrays/pcg.npz")) else {
        return;
    };
    assert_eq!(sizes(&tables), [3233, 37_351, 32, 15, 479]);
    assert!(
        tables.lists() == arrays.lists()
            && tables.rows() == arrays.rows()
            && tables.classes() == arrays.classes()
    );
}

#[test]
fn tolokers_has_ten_splits() {
    let Some(dataset) = imported("tolokers") else { return };
    assert_eq!(
        (sizes(&dataset), dataset.splits.len(), dataset.metric),
        ([11_758, 519_000, 10, 2, 2138], 10, Some(Metric::RocAuc))
    );
    assert_eq!(dataset.splits[9].parts().map(<[u32]>::len), [5879, 2939, 2940]);
}

#[test]
fn other_text_layouts_take_flags() {
    for (name, arguments, expected) in [
        (
            "blogcatalog-multilabel",
            "--edges data/edges.csv --nodes data/group-edges.csv --label 2 --multi-label",
            [10_312, 333_983, 1, 39, 3992],
        ),
        (
            "cora-mtx",
            "--edges data/cora.mtx --nodes data/cora.nodes.labels --label 2",
            [2708, 5278, 1, 7, 168],
        ),
        (
            "musae-facebook",
            "--edges data/facebook_edges.csv --nodes data/facebook_target.csv --label page_type --ignore page_name",
            [22_470, 170_823, 1, 4, 709],
        ),
    ] {
        let Some(sandbox) = linked(name) else { return };
        assert_eq!(sizes(&sandbox.import(&format!("{arguments} --degree-features")).0), expected);
    }
    let Some(sandbox) = linked("cora-graphsage-partial") else { return };
    let record = &sandbox.json("import data --degree-features --out store")[0];
    assert_eq!(
        json!([record["edges"], record["train"], record["val"], record["test"]]),
        json!([10_556, 2437, 189, 82])
    );
}

#[test]
fn partial_and_unsupported_folders_are_refused_by_what_they_lack() {
    for (name, words) in [
        ("cora-graphsage-partial", &["cora-feats.npy"][..]),
        ("ppi-graphsaint-partial", &["feats.npy", "class_map.json"]),
        ("ogbn-arxiv-partial", &["raw/edge.csv.gz", "raw/node-feat.csv.gz"]),
        ("ogbg-molbace-layout", &["1513 graphs", "graph-level"]),
    ] {
        linked(name).inspect(|sandbox| sandbox.refuses("data", words));
    }
}
