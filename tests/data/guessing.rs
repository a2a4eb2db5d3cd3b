//! Import finds ids and ends by their headings or their values, and otherwise refuses.

use std::collections::{BTreeMap, BTreeSet};

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use vrgnn::data::{Dataset, OpenSource};
use vrgnn::random::{Key, Purpose};

use super::files::{Files, Plain, integers, mentions, npy};
use super::tables::{FILES, tables};
use crate::support::{Sandbox, real_data};

const NODES: &str = "id,label,a\n0,x,0.5\n1,y,1.5\n2,x,2.5\n3,y,3.5\n4,x,4.5\n";
/// The path 3, 1, 4, 0 as the nodes that each receives from.
const PATH: [&[u32]; 5] = [&[4], &[3], &[], &[], &[1]];

fn directed_lists(edges: &str) -> Vec<Vec<u32>> {
    tables(edges, NODES).import(&format!("{FILES} --directed")).0.lists()
}

#[test]
fn ends_are_found_by_the_words_of_their_headings_or_by_their_values() {
    for edges in [
        "to_account,from_account\n1,3\n4,1\n0,4\n",
        "payer,amount,payee\n3,2,1\n1,2,4\n4,1,0\n",
        "nameDest,step,nameOrig\n1,0,3\n4,1,1\n0,2,4\n",
        "id,user_a,user_b\n0,3,1\n1,1,4\n2,4,0\n",
        "p,note,q,weight\n3,x,1,1\n1,y,4,1\n4,z,0,1\n",
        "start_date,p,end_date,q\n1,3,2,1\n1,1,3,4\n2,4,2,0\n",
        "%%MatrixMarket matrix coordinate pattern general\n5 5 3\n4 2\n2 5\n5 1\n",
    ] {
        assert_eq!(directed_lists(edges), PATH, "{edges}");
    }
    let symmetric = "%%MatrixMarket matrix coordinate real symmetric\n5 5 1\n2 1 0.5\n";
    assert_eq!(directed_lists(symmetric)[..2], [[1], [0]]);
}

#[test]
fn a_second_reading_or_a_matrix_is_refused() {
    let square = "0,1,0,0,0\n1,0,1,0,0\n0,1,0,0,0\n0,0,0,0,1\n0,0,0,1,0\n";
    for (edges, cause) in [
        ("p,q,r\n3,2,1\n1,2,4\n4,1,0\n", "any of `p`, `q`, `r`"),
        (square, "adjacency matrix"),
        ("3 1 4 0\n1 4 0 2\n", "a column for each edge"),
    ] {
        tables(edges, NODES).refuses(FILES, &[cause, "--source-column"]);
    }
    let twice = "p,q,a\n0,2,0.5\n1,0,1.5\n2,1,2.5\n";
    tables("source,target\n0,1\n1,2\n", twice).refuses(FILES, &["`p`, `q`", "--id"]);
}

#[test]
fn ids_are_found_wherever_they_stand() {
    let edges = "source,target\n11,12\n12,13\n";
    for nodes in [
        "a,b,account_id\n0.5,7,11\n1.5,8,12\n2.5,9,13\n",
        "b,a,zork\n7,0.5,11\n8,1.5,12\n9,2.5,13\n",
    ] {
        let (dataset, _) = tables(edges, nodes).import(FILES);
        assert_eq!(
            (dataset.node_ids(), dataset.features.width),
            (["11", "12", "13"].map(String::from).to_vec(), 2)
        );
    }
    let sandbox = tables(edges, "id\n11\n12\n13\n");
    sandbox.write("f.csv", "a,account\n3.5,13\n1.5,11\n2.5,12\n");
    assert_eq!(
        sandbox.import(&format!("{FILES} --features f.csv")).0.rows(),
        [[1.5], [2.5], [3.5]]
    );
    sandbox.write("f.csv", "account,a\n13.0,3.5\n11.0,1.5\n12.0,2.5\n");
    sandbox.refuses(&format!("{FILES} --features f.csv"), &["`13.0` is not the node `13`"]);
}

#[test]
fn dropping_is_not_advised_where_most_edges_dangle() {
    let sandbox = tables("source,target\n0,1\n7,8\n8,9\n", NODES);
    let output = sandbox.command(&format!("import {FILES} --out store")).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        message.contains("--source-column") && !message.contains("--drop-dangling"),
        "{message}"
    );
}

#[test]
fn cells_mean_what_their_writers_meant() {
    let edges = "source,target\na,b\n";
    let import = |nodes: &str| tables(edges, nodes).import(FILES).0;
    assert_eq!(import("id;f;g\na;0,125;1.000\nb;-2,5;2\n").rows(), [[0.125, 1000.0], [-2.5, 2.0]]);
    let scalars = import(
        "id,f,label\na,\"[np.float64(0.5), np.float64(2.0)]\",\"[np.int64(1), np.int64(1)]\"\nb,\"[1, 2]\",\"[np.int64(0), np.int64(1)]\"\n",
    );
    assert_eq!(
        (scalars.classes(), &scalars.rows()[0]),
        (vec!["0+1".into(), "1".into()], &vec![0.5, 2.0])
    );
    let split = import(
        "id,f,label,train,val,test\na,1,x,True,False,False\nb,2,y,False,False,True\nc,3,,False,False,True\n",
    );
    assert_eq!((split.splits[0].parts(), split.features.width), ([&[0][..], &[], &[1]], 1));
}

#[test]
fn json_holds_positions_or_values_and_may_say_what_the_nodes_are() {
    let sandbox = Sandbox::new();
    sandbox.write("e.csv", "source,target\na,b\n").write("l.csv", "id,label\nb,y\na,x\n");
    let flags = "--edges e.csv --features f.json --label-file l.csv";
    for (json, rows) in [
        (r#"{"a": [0, 2], "b": [1]}"#, [[1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]),
        (r#"{"a": [0, 1, 0], "b": [1, 1, 0]}"#, [[0.0, 1.0, 0.0], [1.0, 1.0, 0.0]]),
        (r#"{"a": [0.5, 1, 2], "b": [3, 4, 5]}"#, [[0.5, 1.0, 2.0], [3.0, 4.0, 5.0]]),
    ] {
        let (dataset, _) = sandbox.write("f.json", json).import(flags);
        assert_eq!(
            (dataset.rows(), dataset.classes()),
            (rows.map(Vec::from).into(), vec!["x".into(), "y".into()])
        );
    }
    sandbox
        .write("f.json", r#"{"a": [31, 2], "b": [45, 0]}"#)
        .refuses(flags, &["values or the positions"]);
    sandbox.refuses(&format!("{flags} --feature-columns a"), &["--feature-columns", "no table"]);
}

#[test]
fn a_folder_names_what_it_leaves_and_takes_its_lists() {
    let sandbox = Sandbox::new();
    sandbox
        .write("g/edges.csv", "source,target\na,b\n")
        .write("g/target.csv", "id,label\na,x\nb,y\nc,x\n");
    sandbox
        .write("g/features.json", r#"{"a": [0], "b": [1, 2], "c": []}"#)
        .write("g/notes.csv", "x\n");
    sandbox.write("g/train.txt", "a\nb\n").write("g/test.txt", "c\n");
    let (dataset, remarks) = sandbox.import("g");
    assert_eq!((dataset.splits[0].parts(), dataset.features.width), ([&[0, 1][..], &[], &[2]], 3));
    mentions(&remarks, &["left unused the files `notes.csv`"]);
    mentions(&sandbox.import("g --split-seed 3").1, &["--split-seed has no effect"]);
}

#[test]
fn each_file_has_a_header_flag_of_its_own() {
    let sandbox = tables("source,target\nann,bo\n", "who,what\nann,cat\nbo,dog\n");
    sandbox.write("f.csv", "0.5,1\n1.5,2\n");
    let flags = format!("{FILES} --features f.csv --nodes-header");
    assert_eq!(sandbox.import(&flags).0.rows(), [[0.5, 1.0], [1.5, 2.0]]);
    sandbox.write("f.csv", "A title\n7,8\n0.5,1\n1.5,2\n");
    let (dataset, _) = sandbox.import(&format!("{flags} --features-skip 1 --features-header"));
    assert_eq!(dataset.rows(), [[0.5, 1.0], [1.5, 2.0]]);
}

#[test]
fn a_missing_label_holds_for_arrays_too() {
    let sandbox = Sandbox::new();
    sandbox
        .write("g/edge_index.npy", npy("<i8", &[2, 1], &[0, 1]))
        .write("g/x.npy", integers(&[1, 2, 3]));
    sandbox.write("g/y.npy", integers(&[0, 99, 1]));
    assert_eq!(sandbox.import("g --missing-label 99").0.classes(), ["0", "?", "1"]);
}

#[test]
fn the_musae_folders_import_as_they_are() {
    let Some((facebook, chameleon)) = real_data("musae-facebook").zip(real_data("musae-chameleon"))
    else {
        return;
    };
    let sandbox = Sandbox::new();
    for (folder, flags, sizes) in [
        (facebook, "--label page_type", [22_470, 4714, 4]),
        (chameleon, "--regression", [2277, 3132, 1]),
    ] {
        let (dataset, _) = sandbox.import(&format!("{} {flags}", folder.display()));
        assert_eq!(
            [dataset.graph.nodes(), dataset.features.width, dataset.class_names.len()],
            sizes
        );
    }
}

/// For each id: its neighbours, its features by name but for any remark's, and its class.
pub type ById = BTreeMap<String, (BTreeSet<String>, BTreeMap<String, u32>, String)>;

type Node<'a> = (((&'a String, Vec<u32>), Vec<f32>), String);

pub fn by_id(dataset: &Dataset) -> ById {
    let ids = dataset.node_ids();
    let node = |(((id, list), row), class): Node| {
        let names = dataset.feature_names.clone().unwrap_or_default();
        let features = names.into_iter().zip(row.into_iter().map(f32::to_bits));
        let features = features.filter(|(name, _)| !name.starts_with("remark")).collect();
        (
            id.clone(),
            (list.iter().map(|&node| ids[node as usize].clone()).collect(), features, class),
        )
    };
    ids.iter().zip(dataset.lists()).zip(dataset.rows()).zip(dataset.classes()).map(node).collect()
}

pub type Columns = Vec<(&'static str, Vec<String>)>;

pub fn csv(columns: &Columns, rows: &[usize]) -> String {
    let line = |cells: Vec<&str>| cells.join(",") + "\n";
    let header = line(columns.iter().map(|column| column.0).collect());
    rows.iter().fold(header, |text, &row| {
        text + &line(columns.iter().map(|column| &*column.1[row]).collect())
    })
}

#[test]
fn no_order_heading_or_further_text_gives_another_graph() {
    const ID_HEADINGS: [&str; 7] = ["id", "node", "account_id", "AccountId", "key", "zork", "name"];
    const END_HEADINGS: [[&str; 2]; 9] = [
        ["source", "target"],
        ["to", "from"],
        ["from_account", "to_account"],
        ["payer", "payee"],
        ["u", "v"],
        ["foo", "bar"],
        ["source", "bar"],
        ["a", "b"],
        ["id", "friend"],
    ];
    let sandbox = Sandbox::new();
    let mut imported = 0;
    for seed in 0..240 {
        let random = &mut Key::new(seed, Purpose::Check, 0).stream();
        let count: usize = [4, 9, 40, 300][seed as usize % 4];
        let id = |node: usize| {
            [
                node.to_string(),
                (node + 1).to_string(),
                (1000 + 7 * node).to_string(),
                format!("n{node}"),
            ][seed as usize / 4 % 4]
                .clone()
        };
        let mut column = |len: usize, cell: &dyn Fn(usize) -> String| {
            Vec::from_iter((0..len).map(|_| cell(random.random_range(0..count))))
        };
        let mut nodes: Columns = vec![
            ("id", (0..count).map(id).collect()),
            ("label", column(count, &|draw| (draw % 3).to_string())),
            ("height", column(count, &|draw| format!("{draw}.5"))),
            ("visits", column(count, &|draw| draw.to_string())),
        ];
        let mut edges: Columns =
            vec![("source", column(2 * count, &id)), ("target", column(2 * count, &id))];
        let further = column(2 * count, &|draw| draw.to_string());
        edges.extend(["amount", "x"].get(seed as usize % 3).map(|&heading| (heading, further)));
        let write = |name: &str, columns: &Columns, rows: &[usize]| {
            sandbox.write(name, csv(columns, rows));
        };
        write("n.csv", &nodes, &Vec::from_iter(0..count));
        write("e.csv", &edges, &Vec::from_iter(0..2 * count));
        let import = |name: &str| {
            let _ = std::fs::remove_dir_all(sandbox.path(name));
            let source = vrgnn::data::Source::tables(
                &[sandbox.path("e.csv")],
                &[sandbox.path("n.csv")],
                &Default::default(),
            );
            source
                .unwrap()
                .import(&sandbox.path(name), false, Default::default())
                .map(|dataset| by_id(&dataset))
        };
        let expected = import("clean").unwrap();

        nodes[0].0 = ID_HEADINGS.choose(random).unwrap();
        [edges[0].0, edges[1].0] = *END_HEADINGS.choose(random).unwrap();
        for (name, columns) in [("n.csv", &mut nodes), ("e.csv", &mut edges)] {
            let mut rows = Vec::from_iter(0..columns[0].1.len());
            let variety = [1, 3, usize::MAX][random.random_range(0..3)];
            let text = rows.iter().map(|row| format!("word {}", row % variety)).collect();
            columns.extend(random.random_bool(0.5).then_some(("remark", text)));
            columns.shuffle(random);
            rows.shuffle(random);
            write(name, columns, &rows);
        }
        if let Ok(found) = import("changed") {
            assert!(
                found == expected,
                "seed {seed} gives another graph:\n{}\n{}",
                csv(&nodes, &[0, 1, 2, 3]),
                csv(&edges, &[0, 1, 2, 3])
            );
            imported += 1;
        }
    }
    assert!(imported >= 180, "only {imported} of 240 were read");
}

#[test]
fn codes_beside_the_ends_are_never_taken_for_them() {
    let nodes: String = (0..200).map(|node| format!("{node},{}\n", node % 2)).collect();
    let sandbox = tables("", &format!("id,a\n{nodes}"));
    let import = |headings: &str, codes: usize| {
        let row = |edge: usize| {
            format!("{},{},{},{}\n", edge, 199 - edge, edge % codes, edge / 3 % codes)
        };
        sandbox.write("e.csv", format!("{headings}\n{}", String::from_iter((0..100).map(row))))
    };
    for headings in
        ["user,friend,kind,x", "user1,user2,from_mobile,to_business", "p,q,source_port,target_port"]
    {
        assert_eq!(import(headings, 2).import(FILES).0.lists()[7], [192], "{headings}");
    }
    import("account,counterparty,sender_bank,receiver_bank", 30)
        .refuses(FILES, &["`account`", "`sender_bank`"]);
}

#[test]
fn a_later_file_is_never_misread() {
    let nodes =
        "id,a,month\n0,1,11.2023\n1,2,12.2023\n2,3,01.2024\n3,4,02.2024\n4,5,\n5,6,03.2024\n";
    let sandbox = tables("source,target\n0,1\n", nodes);
    let flags = format!("{FILES} --label-file l.csv");
    sandbox.write("l.csv", "label,user\nx,3\ny,1\nx,2\ny,0\nx,5\ny,5\n");
    sandbox.refuses(&format!("{flags} --label label"), &["l.csv", "`5`"]);
    sandbox.write("l.csv", "id,label,verified\n0,1,0\n1,0,1\n2,1,1\n3,0,0\n");
    assert!(!sandbox.import(&flags).0.labels.is_multi());
    sandbox
        .write("t.txt", "0,1,2\n")
        .refuses(&format!("{flags} --train-nodes t.txt"), &["one id a line"]);
    sandbox.refuses(&format!("{flags} --split-by month"), &["months"]);
}
