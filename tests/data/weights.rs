//! Weights of edges and quantities as labels, from a source to a store and back.

use vrgnn::data::Dataset;

use super::files::{Files, Plain, mentions};
use super::tables::{FILES, tables};

const NODES: &str = "id,f,price\na,1,-2.5\nb,2,\nc,3,7\n";
const EDGES: &str = "source,target,weight\na,b,1\na,b,2\nb,a,2.5\nc,b,4\na,c,0\nc,c,9\n";

fn weights(dataset: &Dataset) -> Vec<Vec<(u32, f32)>> {
    (0..3).map(|node| dataset.graph.weighted_neighbors_of(node).collect()).collect()
}

#[test]
fn repeats_are_summed_and_the_larger_direction_counts() {
    let sandbox = tables(EDGES, NODES);
    let import = |flags: &str| sandbox.import(&format!("{FILES} --ignore price {flags}"));
    assert_eq!(
        weights(&import("--edge-weight weight").0),
        [vec![(1, 3.0)], vec![(0, 3.0), (2, 4.0)], vec![(1, 4.0)]]
    );
    assert_eq!(
        weights(&import("--edge-weight 3 --directed").0),
        [vec![(1, 2.5)], vec![(0, 3.0), (2, 4.0)], vec![]]
    );
    assert_eq!(weights(&import("--edge-weight count").0)[0], [(1, 2.0), (2, 1.0)]);
    let (by_default, remarks) = import("");
    assert_eq!(weights(&by_default), weights(&import("--edge-weight weight").0));
    mentions(&remarks, &["1 weightless edge"]);
    assert!(import("--edge-weight none").0.graph.weights.is_none());
    for weight in ["-1", "", "nan", "heavy", "1e30"] {
        let edges = format!("source,target,w\na,b,1\nb,c,{weight}\n");
        tables(&edges, NODES)
            .refuses(&format!("{FILES} --edge-weight w"), &["e.csv, line 3", "`w`"]);
    }
}

#[test]
fn weights_and_quantities_survive_an_export() {
    let sandbox = tables(EDGES, NODES);
    let (dataset, _) =
        sandbox.import(&format!("{FILES} --edge-weight weight --regression --label price"));
    assert_eq!(dataset.classes(), ["[-2.5]", "?", "[7.0]"]);
    sandbox.remarks("export store --out arrays");
    let (again, _) = sandbox.import("arrays --edge-weight edge_weight --regression");
    assert_eq!(again.fingerprint, dataset.fingerprint);
    tables(EDGES, "id,f,y\na,1,high\nb,1,2\nc,1,2\n")
        .refuses(&format!("{FILES} --regression"), &["line 2", "`high`"]);
}
