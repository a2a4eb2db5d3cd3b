//! No label is dropped, merged or made up in silence.

use vrgnn::data::{Dataset, Labels};

use super::tables::{assert_at_least, class, measures, normal};
use crate::data::files::{Files, Plain, npy, npz};
use crate::support::Sandbox;

const NODES: usize = 300;

/// The folder `g`, whose nodes take these labels in turn.
fn with_labels(labels: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    let row = |node: usize| format!("{},{}", measures(node, 2), labels[node % labels.len()]);
    sandbox.tables("g", "a,b,label", 0..NODES, row);
    sandbox
}

/// The same as the arrays `g.npz`.
fn with_array(labels: &[i32]) -> Sandbox {
    let sandbox = Sandbox::new();
    let x = Vec::from_iter((0..NODES).map(|node| normal(node, 0)));
    let y = Vec::from_iter((0..NODES).map(|node| labels[node % labels.len()]));
    let arrays = [
        ("x", npy("<f4", &[NODES, 1], &x)),
        ("y", npy("<i8", &[NODES], &y)),
        ("edge_index", npy("<i8", &[2, 1], &[0, 1])),
    ];
    sandbox.write("g.npz", npz(arrays));
    sandbox
}

#[track_caller]
fn assert_classes((dataset, _): (Dataset, String), first: &[&str]) {
    assert_eq!(dataset.classes()[..first.len()], *first);
}

#[test]
fn minus_one_and_one_are_two_classes() {
    assert_classes(with_labels(&["-1", "1"]).import("g"), &["-1", "1"]);
    assert_classes(with_labels(&["-1.0", "+1", ""]).import("g"), &["-1", "+1", "?"]);
    assert_classes(with_array(&[-1, 1]).import("g.npz"), &["-1", "1"]);
}

#[test]
fn training_on_one_class_is_refused() {
    with_labels(&["cat", ""]).fails("train g", 1, &["every training node", "`cat`"]);
    with_array(&[0, -1]).fails("train g.npz", 1, &["every training node", "`0`"]);
}

#[test]
fn a_negative_number_in_a_table_may_be_a_class_so_a_flag_settles_it() {
    let sandbox = with_labels(&["-1", "0", "1"]);
    sandbox.refuses("g", &["`-1`", "100 nodes", "--missing-label='-1'", "--missing-label=''"]);
    assert_classes(sandbox.import("g --missing-label=-1"), &["?", "0", "1"]);
    assert_classes(sandbox.import("g --missing-label="), &["-1", "0", "1"]);
    with_labels(&["-6", "-3", "4"]).refuses("g", &["`-3`", "`-6`", "--missing-label"]);
}

#[test]
fn in_arrays_only_one_negative_value_beside_classes_from_0_means_no_label() {
    assert_classes(with_array(&[-1, 0, 1]).import("g.npz"), &["?", "0", "1"]);
    assert_classes(with_array(&[-100, 0, 1]).import("g.npz"), &["?", "0", "1"]);
    let sandbox = with_array(&[-2, -1, 0, 1]);
    sandbox.refuses("g.npz", &["`-2`", "--missing-label"]);
    assert_classes(sandbox.import("g.npz --missing-label="), &["-2", "-1", "0", "1"]);
}

#[test]
fn na_is_a_class_in_quotes_a_doubt_among_codes_and_otherwise_no_label() {
    let quoted = with_labels(&["\"EU\"", "\"NA\"", "\"APAC\"", "NA"]);
    assert_classes(quoted.import("g"), &["EU", "NA", "APAC", "?"]);
    let codes = with_labels(&["EU", "NA", "APAC"]);
    codes.refuses("g", &["`NA`", "--missing-label"]);
    assert_classes(codes.import("g --missing-label="), &["EU", "NA", "APAC"]);
    assert_classes(with_labels(&["cat", "NA", "dog"]).import("g"), &["cat", "?", "dog"]);
    // R quotes all text, and so leaves no doubt.
    let from_r = "\"id\",\"a\",\"label\"\n\"n0\",1,\"EU\"\n\"n1\",2,NA\n\"n2\",3,\"US\"\n";
    codes.write("g/nodes.csv", from_r).write("g/edges.csv", "source,target\nn0,n1\n");
    assert_classes(codes.import("g"), &["EU", "?", "US"]);
}

#[test]
fn a_placeholder_stops_import_until_a_flag_says_what_it_is() {
    for name in ["unknown", "Unknown", "?", "unlabeled"] {
        let sandbox = with_labels(&["licit", "illicit", name]);
        sandbox.refuses("g", &["100 nodes", &format!("--missing-label='{name}'")]);
        let unlabelled = sandbox.import(&format!("g --missing-label={name}"));
        assert_classes(unlabelled, &["licit", "illicit", "?"]);
        assert_eq!(sandbox.import("g --missing-label=").0.class_names.len(), 3);
    }
}

#[test]
fn columns_are_one_hot_only_if_each_known_row_has_exactly_one_1() {
    let import = |rows: &[&str]| {
        let sandbox = Sandbox::new();
        let row = |node: usize| format!("{},{}", measures(node, 1), rows[node % rows.len()]);
        sandbox.tables("g", "a,fraud,spam", 0..NODES, row).import("g --label fraud,spam").0
    };
    let with_zeros = import(&["1,0", "0,1", "0,0"]);
    assert!(with_zeros.labels.is_multi());
    assert_eq!(with_zeros.classes()[..3], ["fraud", "spam", ""]);
    assert!(matches!(import(&["1,0", "0,1", ","]).labels, Labels::Single(_)));
}

#[test]
fn quantities_are_never_taken_for_classes_or_for_a_feature() {
    let prices: fn(usize) -> String = |node| format!("{:.2}", 100.0 + 20.0 * normal(node, 0));
    let ages: fn(usize) -> String = |node| (18 + node % 50).to_string();
    let changes: fn(usize) -> String = |node| format!("{:.3}", normal(node, 0));
    for label in [prices, ages, changes] {
        let sandbox = Sandbox::new();
        sandbox.tables("g", "a,label", 0..NODES, |node| {
            format!("{},{}", normal(node, 1), label(node))
        });
        sandbox.refuses("g", &["quantities", "--regression=false"]);
        sandbox.refuses("g --label label", &["--regression"]);
        let quantities = sandbox.import("g --regression").0;
        assert!(quantities.labels.are_quantities() && quantities.features.width == 1);
        let classes = sandbox.import("g --regression=false").0;
        assert!(!classes.labels.are_quantities() && classes.features.width == 1);
    }
}

#[test]
fn letter_case_and_the_form_of_an_accent_make_no_class() {
    let sandbox = with_labels(&["cat", "Cat", "cat", "caf\u{e9}", "cafe\u{301}"]);
    let classes = sandbox.import("g").0.classes();
    assert!(classes[..3] == ["cat"; 3] && classes[3] == classes[4], "{classes:?}");
    assert_eq!(sandbox.import("g --label-case keep").0.class_names.len(), 3);
    // As genotypes these are three classes.
    with_labels(&["AA", "Aa", "aa"]).refuses("g", &["`Aa`", "--label-case"]);
}

#[test]
fn signed_classes_are_learnt_and_predicted_by_name() {
    let sandbox = Sandbox::new();
    let label = |node| ["-1", "1"][class(node, 2)];
    sandbox
        .tables("g", "a,b,label", 0..1000, |node| format!("{},{}", measures(node, 2), label(node)));
    assert_at_least(sandbox.test_score("g --epochs 15 --out run"), 0.9);
    sandbox.json("predict run g --out p.csv");
    let rows = sandbox.cells("p.csv");
    let right = rows.iter().enumerate().filter(|(node, row)| row[1] == label(*node)).count();
    assert_at_least(right as f64, 900.0);
}
