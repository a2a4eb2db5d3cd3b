//! The array layout, and what goes wrong with arrays.

use vrgnn::data::{Dataset, Dropped, npy_header};

use super::files::{Files, Plain, integers, letters, mentions, npy, npz};
use crate::support::Sandbox;

const X: [i32; 10] = [1, 0, 0, 1, 1, 1, 0, 0, 1, 0];

/// The path 0-1-2-3, and node 4 alone.
pub fn clean() -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("edge_index", npy("<i8", &[2, 3], &[0, 1, 2, 1, 2, 3])),
        ("x", npy("<f4", &[5, 2], &X)),
        ("y", integers(&[0, 1, 0, 1, 1])),
        ("train_idx", integers(&[1, 0])),
        ("val_idx", integers(&[2])),
        ("test_idx", integers(&[3])),
    ]
}

fn with<const N: usize>(changes: [(&'static str, Vec<u8>); N]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("g.npz", npz(clean().into_iter().chain(changes)));
    sandbox
}

fn changed<const N: usize>(changes: [(&'static str, Vec<u8>); N]) -> (Dataset, String) {
    with(changes).import("g.npz")
}

fn refused(name: &'static str, array: Vec<u8>, words: &[&str]) {
    with([(name, array)]).refuses("g.npz", &[&["g.npz"], words].concat());
}

fn in_fortran_order(mut array: Vec<u8>) -> Vec<u8> {
    let at = array.windows(5).position(|word| word == b"False").unwrap();
    array[at..at + 5].copy_from_slice(b"True ");
    array
}

#[test]
fn one_way_edges_are_mirrored_and_a_last_isolated_node_is_kept() {
    let (dataset, remarks) = changed([]);
    assert_eq!(dataset.lists(), [&[1][..], &[0, 2], &[1, 3], &[2], &[]]);
    assert_eq!(dataset.rows().concat(), X.map(|x| x as f32));
    assert_eq!(dataset.classes(), ["0", "1", "0", "1", "1"]);
    assert_eq!(dataset.splits[0].parts(), [&[0, 1][..], &[2], &[3]]);
    mentions(&remarks, &["symmetric 3 edges", "--directed"]);
}

#[test]
fn directed_edges_carry_messages_to_their_targets() {
    assert_eq!(with([]).import("g.npz --directed").0.lists(), [&[][..], &[0], &[1], &[2], &[]]);
    let square = with([("edge_index", npy("<i8", &[2, 2], &[0, 1, 2, 3]))]);
    assert_eq!(square.import("g.npz --directed").0.lists(), [&[][..], &[], &[0], &[1], &[]]);
}

#[test]
fn repeats_reverses_and_loops_change_nothing_but_the_counts() {
    let pairs = [0, 1, 1, 0, 0, 1, 4, 4, 2, 1, 2, 3, 2, 3, 2, 3];
    let (dataset, remarks) = changed([("edge_index", npy("<u2", &[8, 2], &pairs))]);
    assert_eq!(dataset.fingerprint, changed([]).0.fingerprint);
    let expected =
        Dropped { self_loops: 1, repeated_edges: 3, dangling_edges: 0, mirrored_edges: 2 };
    assert_eq!(dataset.provenance.dropped, expected);
    mentions(&remarks, &["1 self loop", "3 repeated edges"]);
}

#[test]
fn a_graph_may_have_no_edges() {
    for shape in [&[2, 0][..], &[0, 2], &[0]] {
        let (dataset, remarks) = changed([("edge_index", npy::<i32>("<f8", shape, &[]))]);
        assert_eq!((dataset.graph.nodes(), dataset.graph.neighbors.len()), (5, 0));
        mentions(&remarks, &["no edges"]);
    }
}

#[test]
fn edges_that_leave_the_graph_are_refused() {
    refused("edge_index", npy("<i8", &[2, 1], &[1, 5]), &["edge 0", "no node 5", "1-based"]);
    refused("edge_index", npy("<i8", &[2, 1], &[-1, 2]), &["no node -1"]);
    refused("edge_index", npy("<i8", &[2, 1], &[0.0, 4_294_967_297.0]), &["no node 4294967297"]);
    refused("edge_index", npy("<f4", &[2, 1], &[0.5, 2.0]), &["no node 0.5"]);
    refused("edge_index", npy("<i8", &[3, 1], &[0, 1, 2]), &["(2, E) or (E, 2)"]);
}

#[test]
fn every_number_type_and_order_gives_the_same_features() {
    let expected = changed([]).0.fingerprint;
    for dtype in
        ["<f2", "<f8", ">f4", ">f8", "|i1", "|u1", "<i2", ">i4", "<u4", "<i8", ">u8", "|b1"]
    {
        assert_eq!(changed([("x", npy(dtype, &[5, 2], &X))]).0.fingerprint, expected, "{dtype}");
    }
    let x = in_fortran_order(npy("<f8", &[5, 2], &[1, 0, 1, 0, 1, 0, 1, 1, 0, 0]));
    let edges = in_fortran_order(npy(">i4", &[2, 3], &[0, 1, 1, 2, 2, 3]));
    assert_eq!(changed([("x", x), ("edge_index", edges)]).0.fingerprint, expected);

    let folder = Sandbox::new();
    clean().iter().for_each(|(name, bytes)| _ = folder.write(&format!("g/{name}.npy"), bytes));
    assert_eq!(folder.import("g").0.fingerprint, expected);
}

#[test]
fn features_that_are_not_finite_are_refused_by_node_and_column() {
    for flaw in [f64::NAN, f64::NEG_INFINITY, 1e300] {
        let mut x = X.map(f64::from);
        x[7] = flaw;
        refused("x", npy("<f8", &[5, 2], &x), &["node 3", "column 1"]);
    }
}

#[test]
fn labels_keep_the_users_names_and_may_be_missing() {
    let classes = |y| changed([("y", y)]).0.classes();
    for missing in [f64::NAN, -1.0, -100.0] {
        assert_eq!(
            classes(npy("<f4", &[5, 1], &[9.0, 1.0, 10.0, 1.0, missing])),
            ["9", "1", "10", "1", "?"]
        );
        refused(
            "y",
            npy("<f8", &[5], &[0.0, 1.0, missing, 1.0, 1.0]),
            &["node 2", "val split", "no label"],
        );
    }
    assert_eq!(changed([("y", integers(&[9, 1, 10, 1, 1]))]).0.class_names, ["1", "9", "10"]);
    assert_eq!(
        classes(npy("|b1", &[5], &[0, 1, 0, 1, 1])),
        ["False", "True", "False", "True", "True"]
    );
    assert_eq!(classes(letters("béabb")), ["b", "é", "a", "b", "b"]);
    refused("y", npy("<f4", &[5], &[0.0, 0.5, 1.0, 1.0, 1.0]), &["node 1", "0.5"]);
    refused("y", integers(&[0, 1]), &["2 rows", "5 nodes"]);
}

#[test]
fn a_matrix_of_labels_is_one_hot_if_each_known_row_has_one_1_or_the_user_says_so() {
    let with_zeros = with([("y", npy("|u1", &[5, 2], &[1, 0, 0, 1, 1, 0, 0, 1, 0, 0]))]);
    assert_eq!(with_zeros.import("g.npz").0.classes(), ["0", "1", "0", "1", ""]);
    let told = with_zeros.import("g.npz --multi-label=false").0;
    assert_eq!(told.classes(), ["0", "1", "0", "1", "?"]);
    let one_hot = with([("y", npy("|i1", &[5, 2], &[1, 0, 0, 1, 1, 0, 0, 1, -1, -1]))]);
    let (dataset, remarks) = one_hot.import("g.npz");
    assert_eq!(dataset.classes(), ["0", "1", "0", "1", "?"]);
    mentions(&remarks, &["one-hot", "--multi-label"]);
    assert!(one_hot.import("g.npz --multi-label").0.labels.is_multi());

    let nan = f64::NAN;
    let several = npy("<f4", &[5, 2], &[1.0, 1.0, nan, 1.0, 0.0, 0.0, 1.0, 0.0, nan, nan]);
    assert_eq!(changed([("y", several)]).0.classes(), ["0+1", "1", "", "0", "?"]);
    refused("y", npy("<i4", &[5, 2], &[1, 2, 0, 0, 0, 0, 0, 0, 0, 0]), &["node 0", "0 or 1"]);
}

#[test]
fn masks_give_the_same_split_as_ids_but_only_under_their_own_name() {
    let mask = integers(&[1, 1, 0, 0, 0]);
    let by_mask = changed([("train_idx", Vec::new()), ("train_mask", mask.clone())]).0;
    assert_eq!(by_mask.fingerprint, changed([]).0.fingerprint);
    refused("train_idx", mask, &["train_idx", "ambiguous", "_mask"]);
    refused("train_mask", integers(&[0, 1, 0, 0, 1]), &["train split twice"]);
    refused("val_mask", integers(&[0, 1]), &["val_mask", "5 nodes"]);
}

#[test]
fn faulty_splits_are_refused_by_node() {
    refused("train_idx", integers(&[0, 1, 0]), &["node 0", "twice"]);
    refused("test_idx", integers(&[3, 1]), &["node 1", "both the train and the test"]);
    refused("test_idx", integers(&[5]), &["test_idx", "no node 5"]);
    refused("train_idx", Vec::new(), &["train_idx"]);
}

#[test]
fn validation_and_test_may_be_absent_and_a_misspelt_array_is_pointed_out() {
    let (dataset, remarks) = changed([
        ("val_idx", Vec::new()),
        ("test_idx", integers(&[])),
        ("vaal_idx", integers(&[2])),
    ]);
    assert_eq!(dataset.splits[0].parts(), [&[0, 1][..], &[], &[]]);
    mentions(&remarks, &["unused", "vaal_idx"]);
}

#[test]
fn with_no_split_the_labelled_nodes_get_a_seeded_one() {
    let y: Vec<i32> = (0..110).map(|node| if node < 100 { node % 2 } else { -1 }).collect();
    let absent = ["train_idx", "val_idx", "test_idx"].map(|name| (name, Vec::new()));
    let sandbox = Sandbox::new();
    sandbox.write(
        "g.npz",
        npz(clean()
            .into_iter()
            .chain(absent)
            .chain([("x", integers(&[7; 110])), ("y", integers(&y))])),
    );
    let (first, remarks) = sandbox.import("g.npz");
    assert_eq!(first.splits[0].parts().map(<[u32]>::len), [60, 20, 20]);
    mentions(&remarks, &["60/20/20", "--split-seed"]);
    assert_eq!(sandbox.import("g.npz").0.fingerprint, first.fingerprint);
    assert_ne!(sandbox.import("g.npz --split-seed 1").0.splits[0].parts(), first.splits[0].parts());
}

#[test]
fn files_that_only_claim_to_be_arrays_are_refused() {
    let whole = npy("<f4", &[5, 2], &X);
    refused("x", whole[128..].to_vec(), &["`x`", "not a .npy", "numpy.save"]);
    refused("x", whole[..whole.len() - 1].to_vec(), &["`x`", "truncated"]);
    refused("x", whole[..40].to_vec(), &["`x`", "truncated"]);
    refused("x", npy_header("<f4", &[1 << 31, 1 << 20]), &["`x`", "truncated"]);
    refused("x", npy_header("<f4", &[1 << 32, 1 << 32]), &["`x`", "larger than any file"]);
    refused("x", b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), &["`x`", "limit of 4096"]);
    refused("x", [&b"\x93NUMPY\x01\x00\xc8\x00"[..], &[b'('; 200]].concat(), &["`x`", "damaged"]);
    refused("y", npy_header("|O", &[5]), &["`y`", "pickled", "astype"]);
    refused("x", npy("<f4", &[5, 2, 1], &X), &["`x`", "two dimensions"]);
    Sandbox::new().write("g.npz", &npz(clean())[..300]).refuses("g.npz", &["g.npz", "truncated"]);
}

#[test]
fn a_missing_array_is_named() {
    refused("edge_index", Vec::new(), &["`edge_index`"]);
    refused("y", Vec::new(), &["`y`"]);
    refused("x", Vec::new(), &["`x`", "--degree-features"]);
    with([]).refuses("g.npz --label y", &["--label is for tables"]);
}

#[test]
fn an_export_imports_to_the_same_data_with_all_its_names() {
    let names = [
        ("node_ids", letters("vwxyé")),
        ("class_names", letters("BA")),
        ("feature_names", letters("pq")),
    ];
    let several =
        [("y", npy("<f4", &[5, 2], &[1.0, 1.0, f64::NAN, 1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]))];
    assert_eq!(changed(names.clone()).0.classes(), ["B", "A", "B", "A", "A"]);
    for sandbox in [with(names), with(several)] {
        let original = sandbox.import("g.npz --directed").0;
        assert_eq!(sandbox.json("export store --out arrays")[0]["edges"], 3);
        assert_eq!(sandbox.import("arrays --directed").0.fingerprint, original.fingerprint);
        sandbox.fails("export store --out arrays", 1, &["--force"]);
        sandbox.remarks("export store --out arrays --force");
        sandbox.write("arrays/thesis.txt", "").fails(
            "export store --out arrays --force",
            1,
            &["another --out"],
        );
    }
}

#[test]
fn names_that_repeat_are_refused() {
    refused("feature_names", letters("pp"), &["two features are named `p`"]);
    refused("class_names", letters("AA"), &["two classes are named `A`"]);
    refused("node_ids", letters("vwxyv"), &["two nodes have the id `v`"]);

    let sandbox = Sandbox::new();
    sandbox.write("e.csv", "a,b\n").write("n.csv", "id,size,is,is\na,1,1,1\nb,2,0,1\n");
    sandbox.refuses("--edges e.csv --nodes n.csv --label 3,4", &["two classes are named `is`"]);
}
