//! What the columns of the user's tables mean.

use vrgnn::data::Dataset;

use super::files::{Files, Plain, fixture, integers, mentions, npy, roles};
use crate::support::Sandbox;

pub const FILES: &str = "--edges e.csv --nodes n.csv";
const EDGES: &str = "source,target\na,b\nb,c\n";

pub fn tables(edges: &str, nodes: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("e.csv", edges).write("n.csv", nodes);
    sandbox
}

fn nodes(table: &str, flags: &str) -> (Dataset, String) {
    tables(EDGES, table).import(&format!("{FILES} {flags}"))
}

fn refused(table: &str, flags: &str, words: &[&str]) {
    tables(EDGES, table).refuses(&format!("{FILES} {flags}"), &[&["n.csv"], words].concat());
}

/// A node table of `a`, `b` and `c` with one feature, and these further cells.
fn with_cells(heading: &str, [a, b, c]: [&str; 3]) -> String {
    format!("id,f,{heading}\na,1,{a}\nb,2,{b}\nc,3,{c}\n")
}

#[test]
fn ids_are_text() {
    let ids = ["007", "7", "9223372036854775807", "9223372036854775806", "7.0", "=1+1", "#né"];
    let rows: String = ids.iter().map(|id| format!("{id},1,x\n")).collect();
    let sandbox = tables("#né,007\n7,9223372036854775806\n", &format!("id,f,label\n{rows}"));
    let dataset = sandbox.import(FILES).0;
    assert_eq!(dataset.node_ids(), ids);
    assert_eq!(dataset.lists(), [&[6][..], &[3], &[], &[1], &[], &[], &[0]]);
}

#[test]
fn import_says_what_it_took_and_left_and_never_takes_id_label_or_split() {
    let table = "age,Name,ID,kind,Split,score,vip\n30,Ann,1,5,train,0.5,True\n40,Bo,2,7,VALID,1e-3,false\n50,Cy,3,5,,-2,TRUE\n";
    let (dataset, remarks) =
        tables("from,to,weight\n1,2,3\n", table).import(&format!("{FILES} --label KIND"));
    assert_eq!(dataset.rows(), [[30.0, 0.5, 1.0], [40.0, 1e-3, 0.0], [50.0, -2.0, 1.0]]);
    assert_eq!(dataset.feature_names.as_deref().unwrap(), ["age", "score", "vip"]);
    assert_eq!(dataset.splits[0].parts(), [&[0][..], &[1], &[]]);
    assert_eq!(
        roles(&remarks, ["ID", "age", "Name", "kind", "Split", "weight"]),
        ["id", "feature", "left out", "label", "split", "weight"]
    );
}

#[test]
fn features_can_be_chosen_or_left_out() {
    let table = "id,label,f1,f2,g,h\na,x,1,2,3,4\nb,y,1,2,3,\nc,x,1,2,3,4\n";
    for (flags, row) in [
        ("--ignore h,f1", &[2.0, 3.0][..]),
        ("--feature-columns g,f*", &[3.0, 1.0, 2.0]),
        ("--feature-columns f2..5", &[2.0, 3.0]),
    ] {
        assert_eq!(nodes(table, flags).0.features.row(0), row);
    }
    refused(table, "--feature-columns label --label label", &["`label`", "both"]);
    refused(table, "--label kind", &["no column `kind`", "`id`, `label`"]);
}

#[test]
fn a_flawed_feature_is_refused_by_line_node_and_column() {
    for flaw in ["", "NaN", "NA", "inf", "1e99", "n/a", "#DIV/0!", "12%", "$5", "1 234", "oops"] {
        let table = with_cells("g", ["1", flaw, "3"]);
        let is_gap = ["", "NaN", "NA", "n/a"].contains(&flaw);
        let flags = if is_gap { "--missing-features refuse" } else { "" };
        refused(&table, flags, &["line 3", "node `b`", "`g`", "--ignore"]);
    }
    refused(&with_cells("g", ["5%", "6%", "7%"]), "", &["line 2", "plain numbers"]);
    refused(&with_cells("f", ["1", "2", "3"]), "", &["two columns named `f`"]);
    for words in [["2024-01-02"; 3], ["1.2.2024"; 3], ["12:30"; 3], ["Ann", "7", "Bo"], [""; 3]] {
        assert_eq!(roles(&nodes(&with_cells("g", words), "").1, ["g"]), ["left out"]);
    }
}

#[test]
fn a_list_column_gives_a_feature_an_entry() {
    let dataset = nodes(&with_cells("v", ["\"[0.5, 2]\"", "\"3.0, 4\"", "\"[5.\n 6.]\""]), "").0;
    assert_eq!(dataset.rows(), [[1.0, 0.5, 2.0], [2.0, 3.0, 4.0], [3.0, 5.0, 6.0]]);
    assert_eq!(dataset.feature_names.unwrap(), ["f", "v[0]", "v[1]"]);
    refused(&with_cells("v", ["[1 2]", "[1 2 3]", "[1 2]"]), "", &["node `b`", "2 numbers"]);
    refused(&with_cells("v", ["[1 ... 2]"; 3]), "", &["node `a`", "in full"]);
}

#[test]
fn features_and_labels_may_come_in_files_of_their_own() {
    let sandbox = tables(EDGES, &with_cells("label", ["x", "y", "x"]));
    sandbox
        .write("x.npy", npy("<f8", &[3, 2], &[0, 1, 1, 0, 1, 1]))
        .write("short.npy", integers(&[1, 2]));
    sandbox
        .write("plain.txt", "0 1\n1 0\n1 1\n")
        .write("pandas.csv", ",0,1\n0,0,1\n1,1,0\n2,1,1\n");
    sandbox
        .write("keyed.csv", "p,id,q\n1,c,1\n0,a,1\n1,b,0\n")
        .write("bare.txt", "c 1 1\na 0 1\nb 1 0\n");
    sandbox.write("lists.json", r#"{"c": [1, 0], "a": [1], "b": [0]}"#);
    for file in ["x.npy", "plain.txt", "pandas.csv", "keyed.csv", "bare.txt", "lists.json"] {
        let (dataset, remarks) = sandbox.import(&format!("{FILES} --features {file}"));
        assert_eq!(dataset.rows(), [[0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], "{file}");
        assert_eq!(roles(&remarks, ["f"]), ["left out"]);
    }
    sandbox.refuses(&format!("{FILES} --features short.npy"), &["short.npy", "2 rows", "3 nodes"]);
    sandbox.write("some.csv", "id,topic\nc,p\na,q\n").write("wrong.csv", "id,topic\nc,p\nz,q\n");
    assert_eq!(
        sandbox.import(&format!("{FILES} --label-file some.csv")).0.classes(),
        ["q", "?", "p"]
    );
    sandbox.refuses(&format!("{FILES} --label-file wrong.csv"), &["wrong.csv, line 3", "`z`"]);
}

#[test]
fn a_graph_without_features_is_offered_its_degrees() {
    let table = "id,label\na,x\nb,y\nc,x\n";
    refused(table, "", &["no features", "--degree-features"]);
    assert_eq!(nodes(table, "--degree-features").0.rows(), [[2f32.ln()], [3f32.ln()], [2f32.ln()]]);
}

#[test]
fn labels_are_the_users_own() {
    for (cells, flags, expected) in [
        (["cat", "", "dog"], "", ["cat", "?", "dog"]),
        (["True", "False", "True"], "", ["True", "False", "True"]),
        (["1.0", "nan", "1"], "", ["1", "?", "1"]),
        (["3", "-1", "-100"], "--missing-label=-1 --missing-label=-100", ["3", "?", "?"]),
        (["east", "NA", "east"], "", ["east", "?", "east"]),
        (["EU", "NA", "unknown"], "--missing-label unknown", ["EU", "NA", "?"]),
        (["1", "-1", "1"], "--missing-label=", ["1", "-1", "1"]),
        (["\"Rock, Pop\"", "Jazz", "Jazz"], "", ["Rock, Pop", "Jazz", "Jazz"]),
        (["p|q", "q", ""], "--multi-label", ["p+q", "q", "?"]),
        (["p|q", "q", ""], "--multi-label=false", ["p|q", "q", "?"]),
        (["\"['p', 'q']\"", "[]", "['q']"], "", ["p+q", "", "q"]),
        (["[1 0 1]", "[0 0 0]", "[0 1 0]"], "", ["0+2", "", "1"]),
    ] {
        assert_eq!(
            nodes(&with_cells("k", cells), &format!("--label k {flags}")).0.classes(),
            expected
        );
    }
    assert_eq!(nodes(&with_cells("label", ["10", "9", "2"]), "").0.class_names, ["2", "9", "10"]);
    mentions(
        &nodes(&with_cells("label", ["east", "NA", "east"]), "").1,
        &["`NA`", "--missing-label"],
    );
    mentions(&nodes(&with_cells("label", ["Spam", "spam", "ham"]), "").1, &["are one class"]);
    refused(&with_cells("k", ["p;q", "q", "p"]), "--label k", &["`p;q`", "--multi-label"]);
    refused(&with_cells("class,label", ["1,2"; 3]), "", &["`class`, `label`", "--label"]);
}

#[test]
fn several_labels_come_as_columns_or_as_rows() {
    let table = with_cells("is_p,is_q", ["1,True", "0,", ","]);
    for flags in ["--label is_p,is_q", "--label is_p --label is_q", "--label is_*"] {
        let dataset = nodes(&table, flags).0;
        assert_eq!(
            (dataset.classes(), dataset.features.width),
            (["is_p+is_q", "", "?"].map(String::from).to_vec(), 1)
        );
    }
    refused(&with_cells("p,q", ["1,0", "2,0", "0,1"]), "--label p,q", &["line 3", "`p`"]);
    let members = nodes("id,label\na,p\nb,q\na,q\nc,p\n", "--multi-label --degree-features").0;
    assert_eq!(members.classes(), ["p+q", "q", "p"]);
}

#[test]
fn a_graph_without_labels_serves_for_prediction() {
    let (dataset, remarks) = nodes(&with_cells("g", ["1"; 3]), "");
    assert_eq!(dataset.classes(), ["?"; 3]);
    mentions(&remarks, &["predict", "--label"]);
}

#[test]
fn the_split_comes_from_a_column_or_from_masks() {
    let split = |heading: &str, cells, flags| {
        let dataset = nodes(&with_cells(&format!("label,{heading}"), cells), flags).0;
        assert_eq!(
            (dataset.splits[0].parts(), dataset.features.width),
            ([&[1][..], &[2], &[0]], 1)
        );
    };
    split("split", ["x,test", "y,train", "x,val"], "");
    split("Set", ["x,Test", "y,Train", "x,validation"], "");
    split("use", ["x,test", "y,train", "x,valid"], "--split-column use");
    split("train_mask,val_mask,test_mask", ["x,0,0,1", "y,True,False,False", "x,,1,"], "");
    refused(
        &with_cells("label,split", ["x,train", "y,trian", "x,val"]),
        "",
        &["line 3", "`trian`"],
    );
    let (dataset, remarks) = nodes(&with_cells("label,split", ["x,train", ",test", "x,val"]), "");
    assert_eq!(dataset.splits[0].parts(), [&[0][..], &[2], &[]]);
    mentions(&remarks, &["left out of the split 1 node"]);
    refused(&with_cells("label,train_mask,test_mask", ["x,1,1"; 3]), "", &["line 2", "two splits"]);
}

#[test]
fn every_node_has_one_row_and_an_id() {
    refused("id,f\na,1\nb,2\na,3\n", "", &["line 4", "`a`", "line 2"]);
    refused("id,f\na,1\n,2\n", "", &["line 3", "empty"]);
    refused("id,f\na,1\nid,f\nb,2\n", "", &["line 3", "header is repeated"]);
    refused("id,f\na,1\nb,2\nc,3\nTotal,6\n", "", &["`Total`", "sums"]);
    refused("id,f\n", "", &["no rows"]);
}

#[test]
fn edges_to_unknown_nodes_are_refused_with_their_count_and_the_first_few() {
    let sandbox = tables("src,dst\na,b\nb,zed\n\nyan,zed\nb,a\na,b\n", &with_cells("g", ["1"; 3]));
    sandbox.refuses(FILES, &["e.csv, line 3", "2 edges", "`zed`, `yan`", "--drop-dangling"]);
    let (dataset, remarks) = sandbox.import(&format!("{FILES} --drop-dangling"));
    assert_eq!(dataset.lists(), [&[1][..], &[0], &[]]);
    mentions(&remarks, &["2 dangling edges"]);

    let numbered = "id,f\n0,1\n1,2\n2,3\n";
    assert_eq!(tables("src,dst\n1.0,2.0\n", numbered).import(FILES).0.lists().concat(), [2, 1]);
    tables("src,dst\n01,2\n", numbered).refuses(FILES, &["`01` is not the node `1`"]);
    tables("src,dst\n1.0,2.0\n", "id,f\n1,1\n2,2\n").refuses(FILES, &["`1.0` is not the node `1`"]);
    tables("#DIV/0!,1\n1,2\n", numbered).refuses(FILES, &["line 1", "`#DIV/0!`"]);
    tables("#zed,a\na,b\n", "id,f\na,1\nb,2\n").refuses(FILES, &["line 1", "`#zed`"]);
    tables("src,dst\n1,2\n2,3\n", numbered).refuses(FILES, &["`3`", "1-based"]);
}

#[test]
fn the_ends_of_edges_are_found_by_heading_or_by_what_they_hold() {
    for (edges, flags) in [
        ("Target,Source\nb,a\nc,b\n", ""),
        ("year,follower,followed\n2020,a,b\n2021,b,c\n", ""),
        ("p,q\nb,a\nc,b\n", "--source-column q --target-column 1"),
        ("a b {}\nb c {'weight': 1, 'color': 'red'}\n", ""),
        (
            "%%MatrixMarket matrix coordinate real general\n% made by hand\n3 3 2\na b 0.5\nb c 1\n",
            "",
        ),
    ] {
        let dataset = tables(edges, &with_cells("g", ["1"; 3]))
            .import(&format!("{FILES} --directed {flags}"))
            .0;
        assert_eq!(dataset.lists(), [&[][..], &[0], &[1]], "{edges}");
    }
    for empty in ["", "source,target\n", "# nothing yet\n"] {
        mentions(&tables(empty, &with_cells("g", ["1"; 3])).import(FILES).1, &["no edges"]);
    }
    tables("0,1,2\n1,2,0\n2,0,1\n", "id,f\n0,1\n1,2\n2,3\n").refuses(FILES, &["--source-column"]);
}

#[test]
fn a_row_index_is_no_feature_and_is_the_id_only_for_want_of_another() {
    for (edges, table, ids) in [
        (",u,v\n0,a,b\n", ",user,f,label\n0,a,5,x\n1,b,6,y\n", ["a", "b"]),
        (",0,1\n0,0,1\n", "Unnamed: 0,label,f\n0,x,5\n1,y,6\n", ["0", "1"]),
        (
            "\"\",\"from\",\"to\"\n\"1\",8,9\n",
            "\"\",\"id\",\"f\",\"label\"\n\"1\",8,5,\"x\"\n\"2\",9,6,\"y\"\n",
            ["8", "9"],
        ),
        (
            "\"from\" \"to\"\n\"1\" \"a a\" \"b\"\n",
            "\"f\" \"label\"\n\"a a\" 5 \"x\"\n\"b\" 6 \"y\"\n",
            ["a a", "b"],
        ),
    ] {
        let dataset = tables(edges, table).import(FILES).0;
        assert_eq!(dataset.node_ids(), ids);
        assert_eq!(
            (dataset.rows().concat(), dataset.lists().concat()),
            (vec![5.0, 6.0], vec![1, 0])
        );
    }
    tables(EDGES, ",age,label\n0,30,x\n1,40,y\n").refuses(FILES, &["`a`", "--id"]);
}

#[test]
fn a_folder_of_tables_needs_no_flags() {
    let sandbox = Sandbox::new();
    sandbox
        .write("g/edges.txt", "0.0e+00 2.0e+00\n")
        .write("g/features.csv", "0.5\n1.5\n2.5\n")
        .write("g/labels.csv", "1,1\n0,1\n1,0\n");
    let dataset = sandbox.import("g").0;
    assert_eq!(
        (dataset.lists().concat(), dataset.rows().concat()),
        (vec![2, 0], vec![0.5, 1.5, 2.5])
    );
    assert_eq!(dataset.classes(), ["0+1", "1", "0"]);
    sandbox.write("g/old_edges.csv", "").refuses("g", &["`edges.txt`, `old_edges.csv`", "--edges"]);
    sandbox.refuses("g/edges.txt", &["--edges FILE --nodes FILE"]);
    sandbox.refuses("--edges g/edges.txt", &["--nodes"]);
}

#[test]
fn parquet_is_known_by_its_first_bytes_and_loses_nothing() {
    let sandbox = Sandbox::new();
    for (name, file) in [("e.csv", "edges.parquet"), ("n.csv", "nodes.parquet")] {
        sandbox.write(name, std::fs::read(fixture(file)).unwrap());
    }
    let (dataset, remarks) = sandbox.import(&format!("{FILES} --id user --label kind --directed"));
    assert_eq!(dataset.node_ids(), ["9223372036854775809", "9223372036854775810", "7"]);
    assert_eq!(dataset.lists(), [&[][..], &[0], &[1]]);
    assert_eq!(
        dataset.rows(),
        [[0.1, 2.0, 1.25, 1.0], [3.0, 4.0, -2.5, 0.0], [5.0, 6.0, 3.0, 1.0]]
    );
    assert_eq!(dataset.classes(), ["a", "?", "b"]);
    assert_eq!(
        roles(&remarks, ["joined", "tags", "__index_level_0__"]),
        ["left out", "feature", "left out"]
    );
    assert_eq!(
        sandbox.import(&format!("{FILES} --id user --label tags")).0.classes(),
        ["x+y, z", "", "?"]
    );
    sandbox
        .write("e.csv", "PAR1 and no more")
        .refuses(&format!("{FILES} --id user"), &["Parquet", "e.csv"]);
}

#[test]
fn a_feature_file_is_joined_by_its_ids_under_any_heading() {
    let sandbox = tables(EDGES, "id,label\na,x\nb,y\nc,x\n");
    let flags = format!("{FILES} --features f.csv");
    for table in [",user,f\n0,c,3\n1,a,1\n2,b,2\n", "f,user\n3,c\n1,a\n2,b\n"] {
        sandbox.write("f.csv", table);
        assert_eq!(sandbox.import(&flags).0.rows(), [[1.0], [2.0], [3.0]]);
    }
    sandbox.write("f.csv", "user,f\nc,3\naa,1\nb,2\n").refuses(&flags, &["f.csv", "`aa`"]);
}

#[test]
fn a_label_that_another_file_repeats_is_never_a_feature() {
    let sandbox = tables(EDGES, "id,class,f\na,0,1\nb,1,2\nc,0,3\n");
    sandbox.write("l.csv", "id,class\na,0\nb,1\nc,0\n");
    for flags in ["--label-file l.csv", "--features n.csv"].map(|other| format!("{FILES} {other}"))
    {
        sandbox.refuses(&flags, &["`class`", "--ignore class"]);
    }
    for flags in ["--label-file l.csv", "--features n.csv"]
        .map(|other| format!("{FILES} {other} --ignore class"))
    {
        assert_eq!(sandbox.import(&flags).0.rows(), [[1.0], [2.0], [3.0]]);
    }
}

#[test]
fn a_rating_before_numbered_ends_is_not_taken_for_one() {
    let nodes: String = (0..40).map(|node| format!("{node},1,{}\n", node % 2)).collect();
    let edges: String = (0..30)
        .map(|edge| format!("{},{},{}\n", 1 + edge % 3, edge * 7 % 40, edge * 11 % 40))
        .collect();
    let sandbox = tables(&format!("rating,buyer,seller\n{edges}"), &format!("id,f,label\n{nodes}"));
    assert_eq!(roles(&sandbox.import(FILES).1, ["buyer", "seller"]), ["source", "target"]);
    sandbox.write("e.csv", format!("stars,buyer,seller\n{edges}"));
    sandbox.refuses(FILES, &["e.csv", "`seller`", "--source-column"]);
}

#[test]
fn a_run_inside_a_store_survives_a_forced_import() {
    let sandbox = tables(EDGES, "id,f,label\na,1,x\nb,2,y\nc,3,x\n");
    sandbox.json(&format!("import {FILES} --out graph"));
    sandbox.json("train graph --epochs 1 --out graph/run");
    sandbox.fails(&format!("import {FILES} --out graph --force"), 1, &["graph/run"]);
    assert!(sandbox.path("graph/run/model.safetensors").exists());
}
