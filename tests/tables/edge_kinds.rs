//! A store keeps each edge's kinds and listed direction, and an export carries them.

use super::assert_edges;
use crate::data::files::{Files, Plain, integers, npy};
use crate::data::tables::{FILES, tables};

const NODES: &str = "id,size,label\na,1,x\nb,2,y\nc,3,x\n";

#[test]
fn kinds_directions_and_weights_outlast_symmetry_and_an_export() {
    let cases: [(&str, &[&str]); 4] = [
        ("source,target\na,b\nb,c\nc,b\n", &["a>b", "b>c", "c>b"]),
        ("source,target,weight\na,b,2\nb,c,3\nc,b,4\n", &["a>b 2", "b>c 3", "c>b 4"]),
        (
            "source,target,type\na,b,owns\na,b,likes\na,b,owns\nb,a,likes\nc,b,owns\n",
            &["a>b owns", "a>b likes", "b>a likes", "c>b owns"],
        ),
        (
            "relation,source,target,weight\nowns,a,b,2\nlikes,a,b,3\nowns,a,b,4\n",
            &["a>b owns 6", "a>b likes 3"],
        ),
    ];
    for (edges, expected) in cases {
        for direction in ["", "--directed"] {
            let sandbox = tables(edges, NODES);
            let first = sandbox.import(&format!("{FILES} {direction}")).0;
            assert_edges(&first, expected);
            assert_eq!(
                first.lists()[0].contains(&1),
                direction.is_empty() || edges.contains("b,a")
            );
            sandbox.remarks("export store --out arrays");
            let again = sandbox.import(&format!("arrays {direction}")).0;
            assert_edges(&again, expected);
            assert_eq!(again.fingerprint, first.fingerprint);
        }
    }
}

#[test]
fn a_flag_names_the_column_of_kinds_and_ignore_drops_it() {
    let sandbox = tables("source,target,how,kind\na,b,post,p\nb,c,phone,q\n", NODES);
    assert_edges(
        &sandbox.import(&format!("{FILES} --edge-kind how")).0,
        &["a>b post", "b>c phone"],
    );
    assert_edges(&sandbox.import(&format!("{FILES} --ignore kind")).0, &["a>b", "b>c"]);
}

#[test]
fn arrays_give_kinds_as_edge_type() {
    let sandbox = tables("", "");
    sandbox
        .write("g/x.npy", npy("<f4", &[3, 1], &[1, 2, 3]))
        .write("g/y.npy", integers(&[0, 1, 0]));
    sandbox.write("g/edge_index.npy", npy("<i8", &[2, 3], &[0, 0, 2, 1, 1, 1]));
    sandbox.write("g/edge_type.npy", integers(&[0, 5, 0]));
    assert_edges(&sandbox.import("g").0, &["0>1 0", "0>1 5", "2>1 0"]);
    sandbox.write("g/edge_type.npy", integers(&[0, 5])).refuses("g", &["edge_type", "3 edges"]);
    sandbox.write("g/edge_type.npy", integers(&[0, -1, 0])).refuses("g", &["edge_type", "-1"]);
}
