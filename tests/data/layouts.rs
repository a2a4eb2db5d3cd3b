//! The public layouts, each holding the same small graph where it can.

use vrgnn::data::{Dataset, Metric, npy_header};

use super::files::{Files, Plain, gzip, integers, letters, mentions, npy, npz, with_fixture};
use crate::support::Sandbox;

pub type Folder = Vec<(String, Vec<u8>)>;

fn folder<const N: usize>(files: [(&str, Vec<u8>); N]) -> Folder {
    files.map(|(name, bytes)| (name.to_owned(), bytes)).to_vec()
}

fn holding(files: Folder) -> Sandbox {
    let sandbox = Sandbox::new();
    files.iter().for_each(|(name, bytes)| _ = sandbox.write(&format!("g/{name}"), bytes));
    sandbox
}

fn features() -> Vec<u8> {
    npy("<f8", &[4, 2], &[1, 0, 2, 3, 0, 4, 5, 6])
}

/// Edges 0 → 1, 1 → 2 and 3 → 1, imported with `--directed`.
#[track_caller]
fn is_the_graph(dataset: &Dataset) {
    assert_eq!(dataset.lists(), [&[][..], &[0, 3], &[1], &[]]);
    assert_eq!(dataset.rows(), [[1.0, 0.0], [2.0, 3.0], [0.0, 4.0], [5.0, 6.0]]);
    assert_eq!(dataset.classes(), ["2", "1", "1", "2"]);
    assert_eq!(dataset.splits[0].parts(), [&[0, 3][..], &[1], &[2]]);
}

fn ogb_split() -> Folder {
    folder([
        ("split/time/train.csv.gz", gzip("3\n0\n")),
        ("split/time/valid.csv.gz", gzip("1\n")),
        ("split/time/test.csv.gz", gzip("2\n")),
    ])
}

pub fn ogb_text() -> Folder {
    let raw = folder([
        ("raw/edge.csv.gz", gzip("0,1\n1,2\n3,1\n")),
        ("raw/num-node-list.csv.gz", gzip("4\n")),
        ("raw/num-edge-list.csv.gz", gzip("3\n")),
        ("raw/node-label.csv.gz", gzip("2\n1\n1.0\n2\n")),
        ("processed/data_processed", b"not needed".to_vec()),
        ("raw/node-feat.csv.gz", gzip("1,0\n2,3\n0,4.0\n5,6\n")),
    ]);
    [ogb_split(), raw].concat()
}

pub fn ogb_binary() -> Folder {
    let data = [
        ("edge_index", npy("<i8", &[2, 3], &[0, 1, 3, 1, 2, 1])),
        ("num_nodes_list", integers(&[4])),
        ("node_feat", features()),
    ];
    let labels = [("node_label", npy("<f4", &[4, 1], &[2, 1, 1, 2]))];
    [ogb_split(), folder([("raw/data.npz", npz(data)), ("raw/node-label.npz", npz(labels))])]
        .concat()
}

fn matrix(format: &str, arrays: [(&'static str, &[i32]); 2]) -> Vec<u8> {
    let format = [npy_header("|S3", &[]), format.into()].concat();
    npz(arrays
        .map(|(name, numbers)| (name, integers(numbers)))
        .into_iter()
        .chain([("format", format), ("shape", integers(&[4, 4]))]))
}

pub fn graphsaint() -> Folder {
    folder([
        ("adj_full.npz", matrix("csr", [("indptr", &[0, 1, 3, 3, 4]), ("indices", &[1, 1, 2, 1])])),
        ("feats.npy", features()),
        ("class_map.json", br#"{"3": 2, "0": 2, "1": 1, "2": 1}"#.to_vec()),
        ("role.json", br#"{"tr": [3, 0], "va": [1], "te": [2]}"#.to_vec()),
    ])
}

pub fn dgl_reddit() -> Folder {
    let data = [
        ("feature", features()),
        ("label", integers(&[2, 1, 1, 2])),
        ("node_types", integers(&[1, 2, 3, 1])),
    ];
    folder([
        ("reddit_graph.npz", matrix("coo", [("row", &[0, 1, 3]), ("col", &[1, 2, 1])])),
        ("reddit_data.npz", npz(data)),
    ])
}

pub fn dgl_ppi() -> Folder {
    let part = |(part, first): (&str, i32)| {
        let graph = r#"{"nodes": [{"id": 0}, {"id": 1}], "links": [{"source": 0, "target": 1}, {"source": 1, "target": 1}]}"#;
        let files = [
            ("graph.json", graph.into()),
            ("feats.npy", npy("<f8", &[2, 1], &[first, first + 1])),
            ("labels.npy", npy("<i8", &[2, 2], &[1, 1, 0, 1])),
        ];
        files.map(|(name, bytes)| (format!("{part}_{name}"), bytes))
    };
    [("train", 0), ("valid", 2), ("test", 4)].into_iter().flat_map(part).collect()
}

pub fn csr_npz() -> Vec<u8> {
    let lists: [(&str, &[i32]); 8] = [
        ("adj_shape", &[4, 4]),
        ("adj_indptr", &[0, 1, 2, 2, 3]),
        ("adj_indices", &[1, 2, 1]),
        ("attr_shape", &[4, 2]),
        ("attr_indptr", &[0, 1, 3, 4, 7]),
        ("attr_indices", &[0, 1, 0, 1, 0, 1, 1]),
        ("attr_data", &[1, 3, 2, 4, 5, 2, 4]),
        ("labels", &[1, 0, 0, 1]),
    ];
    npz(lists
        .map(|(name, numbers)| (name, integers(numbers)))
        .into_iter()
        .chain([("class_names", letters("pq")), ("node_names", letters("wxyz"))]))
}

#[test]
fn each_layout_gives_the_same_graph_and_names_a_missing_file() {
    for files in [ogb_text(), ogb_binary(), graphsaint(), dgl_reddit()] {
        let (last, sandbox) = (files[files.len() - 1].0.clone(), holding(files));
        is_the_graph(&sandbox.import("g --directed").0);
        std::fs::remove_file(sandbox.path(&format!("g/{last}"))).unwrap();
        sandbox.refuses("g", &["lacks", &last]);
    }
}

#[test]
fn layouts_are_found_where_packages_leave_them() {
    let within = |prefix: &str, files: Folder| {
        files.into_iter().map(|(name, bytes)| (format!("{prefix}{name}"), bytes)).collect()
    };
    is_the_graph(&holding(within("dataset/ogbn_arxiv/", ogb_text())).import("g --directed").0);
    let pyg = holding(within("Flickr/raw/", graphsaint()));
    is_the_graph(&pyg.write("g/Flickr/processed/data.pt", "").import("g --directed").0);
    Sandbox::new().write("g/notes.md", "").refuses("g", &["no layout", "`notes.md`"]);
}

#[test]
fn ogb_tasks_with_edge_features_get_their_means_and_roc_auc() {
    let sandbox =
        holding(ogb_text().into_iter().filter(|(name, _)| !name.contains("node-feat")).collect());
    sandbox
        .write("g/raw/edge-feat.csv.gz", gzip("1\n2\n6\n"))
        .write("g/raw/node-label.csv.gz", gzip("1,0\n0,\nnan,1\n0,0\n"));
    let dataset = sandbox.import("g").0;
    assert_eq!(dataset.rows(), [[1.0], [3.0], [2.0], [6.0]]);
    assert_eq!(
        (dataset.classes(), dataset.metric),
        (["0", "", "1", ""].map(String::from).to_vec(), Some(Metric::RocAuc))
    );
}

#[test]
fn an_empty_ogb_label_keeps_its_row() {
    let sandbox = holding(ogb_text());
    sandbox
        .write("g/raw/node-label.csv.gz", gzip("2.0\n1.0\n\"\"\n2.0\n"))
        .write("g/split/time/test.csv.gz", gzip(""));
    assert_eq!(sandbox.import("g").0.classes(), ["2", "1", "?", "2"]);
}

#[test]
fn other_kinds_of_ogb_folder_are_refused_by_kind() {
    for (file, text, words) in [
        ("raw/triplet-type-list.csv.gz", "a,b,c\n", &["heterogeneous"][..]),
        ("raw/num-node-list.csv.gz", "2\n2\n", &["2 graphs", "graph-level"]),
        ("raw/num-node-list.csv.gz", "4000000000\n", &["node-label", "4 rows"]),
        ("raw/num-edge-list.csv.gz", "9\n", &["edge.csv.gz", "3 edges"]),
        ("raw/node-feat.csv.gz", "1\n2\nnan\n4\n", &["node-feat.csv.gz, line 3", "node 2"]),
        ("split/random/split_dict.pt", "", &["split_dict.pt", "train.csv"]),
    ] {
        holding(ogb_text()).write(&format!("g/{file}"), gzip(text)).refuses("g", words);
    }
}

#[test]
fn graphsage_links_are_positions_or_ids_and_features_go_through_the_id_map() {
    // The last node has no flags; the others are the graph's 3, 1, 0 and 2.
    let graph = |ids: [&str; 5], links: [[&str; 2]; 4]| {
        let flags = [
            "false, \"test\": false",
            "true, \"test\": false",
            "false, \"test\": false",
            "false, \"test\": true",
            "null",
        ];
        let nodes =
            ids.iter().zip(flags).map(|(id, flags)| format!("{{\"id\": {id}, \"val\": {flags}}}"));
        let links =
            links.map(|[source, target]| format!("{{\"source\": {source}, \"target\": {target}}}"));
        let map = |values: [u32; 4]| {
            let entries = ids
                .iter()
                .zip(values)
                .map(|(id, value)| format!("\"{}\": {value}", id.trim_matches('"')));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(",")).into_bytes()
        };
        let graph = format!(
            "{{\"nodes\": [{}], \"links\": [{}]}}",
            nodes.collect::<Vec<_>>().join(","),
            links.join(",")
        );
        let files = [
            ("p-G.json", graph.into()),
            ("p-id_map.json", map([3, 1, 0, 2])),
            ("p-class_map.json", map([2, 1, 2, 1])),
            ("p-feats.npy", features()),
        ];
        let (dataset, remarks) = holding(folder(files)).import("g --directed");
        is_the_graph(&dataset);
        mentions(&remarks, &["1 node without", "1 dangling edge"]);
        dataset.node_ids()
    };
    let positions = [["0", "1"], ["1", "3"], ["2", "1"], ["4", "0"]];
    assert_eq!(
        graph(["\"d\"", "\"b\"", "\"a\"", "\"c\"", "\"e\""], positions),
        ["a", "b", "c", "d"]
    );
    graph(["3", "1", "0", "2", "4"], positions);
    graph(["3", "1", "0", "2", "4"], [["3", "1"], ["1", "2"], ["0", "1"], ["4", "3"]]);
}

#[test]
fn the_three_graphs_of_ppi_become_one() {
    let dataset = holding(dgl_ppi()).import("g").0;
    assert_eq!(
        (dataset.lists().concat(), dataset.rows().concat()),
        (vec![1, 0, 3, 2, 5, 4], vec![0.0, 1.0, 2.0, 3.0, 4.0, 5.0])
    );
    assert_eq!(dataset.classes(), ["0+1", "1"].repeat(3));
    assert_eq!(dataset.splits[0].parts(), [[0, 1], [2, 3], [4, 5]]);
}

#[test]
fn a_csr_npz_keeps_its_names_and_sums_repeated_entries() {
    let dataset = Sandbox::new().write("g.npz", csr_npz()).import("g.npz --directed").0;
    assert_eq!(dataset.lists(), [&[][..], &[0, 3], &[1], &[]]);
    assert_eq!(dataset.rows(), [[1.0, 0.0], [2.0, 3.0], [0.0, 4.0], [5.0, 6.0]]);
    assert_eq!(
        (dataset.classes().concat(), dataset.node_ids().concat()),
        ("qppq".into(), "wxyz".into())
    );
}

#[test]
fn a_heterophilous_npz_has_several_splits_and_is_scored_by_roc_auc() {
    let masks = |entries: [i32; 8]| npy("|b1", &[2, 4], &entries);
    let sandbox = Sandbox::new();
    let arrays = [
        ("node_features", features()),
        ("node_labels", integers(&[2, 1, 1, 2])),
        ("edges", npy("<i8", &[3, 2], &[0, 1, 1, 2, 3, 1])),
        ("train_masks", masks([1, 0, 0, 1, 0, 1, 0, 0])),
        ("val_masks", masks([0, 1, 0, 0, 1, 0, 1, 0])),
        ("test_masks", masks([0, 0, 1, 0, 0, 0, 0, 1])),
    ];
    let dataset = sandbox.write("g.npz", npz(arrays)).import("g.npz --directed").0;
    is_the_graph(&dataset);
    assert_eq!(
        (dataset.splits[1].parts(), dataset.metric),
        ([&[1][..], &[0, 2], &[3]], Some(Metric::RocAuc))
    );
    assert_eq!(sandbox.json("export store --split 1 --out arrays")[0]["val"], 2);
    sandbox.fails("export store --split 2 --out more", 1, &["--split from 0 to 1"]);
}

#[test]
fn planetoid_reads_the_pickles_of_python_3_too() {
    let dataset = with_fixture("planetoid").import("planetoid").0;
    assert_eq!(dataset.lists(), [&[1][..], &[0, 2], &[1], &[5], &[], &[3]]);
    assert_eq!(
        dataset.rows(),
        [[1.0, 0.0], [0.0, 2.0], [3.0, 4.0], [0.0, 6.0], [0.0, 0.0], [5.0, 0.0]]
    );
    assert_eq!(dataset.classes(), ["0", "1", "1", "1", "?", "0"]);
    assert_eq!(dataset.splits[0].parts(), [&[0][..], &[1, 2], &[3, 5]]);
}

#[test]
fn a_pickle_may_name_no_other_class_and_cannot_nest_or_claim_its_way_to_a_crash() {
    let refused = |bytes: &[u8], word| {
        with_fixture("planetoid")
            .write("planetoid/ind.tiny.v1.graph", bytes)
            .refuses("planetoid", &["ind.tiny.v1.graph", word])
    };
    refused(b"\x80\x02cdatetime\ndate\n)R.", "`datetime.date`");
    refused(b"\x80\x04\x8e\xff\xff\xff\xff\xff\xff\xff\x7f", "truncated");
    refused(&[&b"\x80\x02]"[..], &[0x85; 500_000], b"."].concat(), "a dictionary");
    refused(b"\x80\x02}K\x00]q\x00h\x00as.", "a whole number");
}
