//! Import and generation within `--memory-limit`, and features in bf16.

use std::fmt::Write;
use std::fs;

use vrgnn::data::FeaturePrecision;

use super::files::{Files, Plain, integers, npy, npz};
use crate::support::{Sandbox, json_lines};

const LIMIT: u64 = 16 << 20;

/// Runs a command with and without the limit, which it would break, and compares what they write.
pub fn keeps_to_the_limit(sandbox: &Sandbox, arguments: &str) {
    let free = &sandbox.json(&format!("{arguments} --out free --force"))[0];
    let mut command = sandbox.limited(
        "ulimit -d 40000",
        &format!("{arguments} --out bound --force --memory-limit {LIMIT} --json"),
    );
    let bound = &json_lines(&mut command)[0];
    let [free_peak, peak] = [free, bound].map(|record| record["peak_bytes"].as_u64().unwrap());
    assert!(peak <= LIMIT && free_peak > LIMIT, "{arguments}: {peak} and {free_peak}");
    assert_eq!(free["fingerprint"], vrgnn::data::open(sandbox.path("bound")).unwrap().fingerprint);
    assert_eq!(
        sandbox.path("bound").read_dir().unwrap().count(),
        sandbox.path("free").read_dir().unwrap().count()
    );
}

#[test]
fn generating_and_importing_arrays_and_ogb_keep_to_the_limit() {
    let sandbox = Sandbox::new();
    keeps_to_the_limit(&sandbox, "generate demo --scale 40");
    sandbox.remarks("export free --out arrays");
    keeps_to_the_limit(&sandbox, "import arrays");

    let array = |name: &str| fs::read(sandbox.path(&format!("arrays/{name}.npy"))).unwrap();
    let features = npy("|u1", &[160_000, 1], &[1u8; 160_000]);
    sandbox.write(
        "ogb/raw/data.npz",
        npz([
            ("edge_index", array("edge_index")),
            ("node_feat", features),
            ("num_nodes_list", integers(&[160_000])),
        ]),
    );
    sandbox.write("ogb/raw/node-label.npz", npz([("node_label", array("y"))]));
    for (node, part) in ["train", "valid", "test"].iter().enumerate() {
        sandbox.write(&format!("ogb/split/time/{part}.csv"), node.to_string());
    }
    keeps_to_the_limit(&sandbox, "import ogb");
}

#[test]
fn tables_with_text_ids_keep_to_the_limit() {
    const NODES: usize = 200_000;
    let (mut nodes, mut edges) = ("id,label,f,g\n".to_owned(), String::new());
    for node in 0..NODES {
        writeln!(nodes, "user{node},c{},{node}.5,0.5", node % 3).unwrap();
        writeln!(edges, "user{node},user{}\nuser{node},user0", (node * 7 + 1) % NODES).unwrap();
    }
    let sandbox = Sandbox::new();
    keeps_to_the_limit(
        sandbox.write("e.csv", edges).write("n.csv", nodes),
        "import --edges e.csv --nodes n.csv",
    );
    let dataset = vrgnn::data::open(sandbox.path("bound")).unwrap();
    let last = (
        dataset.node_id(199_999),
        dataset.features.row(199_999),
        dataset.graph.neighbors_of(199_999),
    );
    assert_eq!(last, ("user199999".into(), vec![199_999.5, 0.5], &[0, 85_714, 199_994][..]));
    assert_eq!(dataset.graph.neighbors_of(0).len(), NODES - 1);
    sandbox.fails("import demo --out small --memory-limit 1MiB", 2, &["at least 16.00 MiB"]);
}

#[test]
fn bf16_features_are_rounded_to_the_nearest_and_stay_finite() {
    let sandbox = Sandbox::new();
    sandbox.write("e.csv", "").write("n.csv", "id,f,g\na,1.005,-3\nb,257,3.4e38\n");
    let dataset = sandbox.import("--edges e.csv --nodes n.csv --feature-precision bf16").0;
    assert_eq!(dataset.features.precision(), FeaturePrecision::Bf16);
    assert_eq!(dataset.rows(), [[1.0 + 1.0 / 128.0, -3.0], [256.0, half::bf16::MAX.to_f32()]]);
}

#[test]
fn a_bf16_store_is_half_the_size_and_trains_as_its_rounded_values_do() {
    let sandbox = Sandbox::new();
    sandbox.remarks("generate demo --feature-precision bf16 --out narrow");
    sandbox.remarks("export narrow --out arrays");
    let wide = sandbox.import("arrays").0;
    assert_eq!(
        wide.features.value(7, 3),
        half::bf16::from_f32(vrgnn::data::demo().features.value(7, 3)).to_f32()
    );
    let size = |store: &str| {
        sandbox.path(&format!("{store}/features.npy")).metadata().unwrap().len() - 128
    };
    assert_eq!(2 * size("narrow"), size("store"));
    for normalize in ["none", "standardize"] {
        let loss = |store| {
            sandbox.json(&format!("train {store} --epochs 1 --hidden 16 --normalize {normalize}"))
                [1]["train_loss"]
                .as_f64()
                .unwrap()
        };
        assert_eq!(loss("narrow"), loss("store"));
    }
}
