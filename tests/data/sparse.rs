//! Features that are mostly zeros: from any source to a sparse store, and back.

use vrgnn::data::Dataset;

use super::dialects::{EDGES, NODES};
use super::files::{Files, Plain, fixture, integers, npy, npz, with_fixture};
use crate::support::Sandbox;

const WIDTH: usize = 64;

/// Three nodes, of which the second has no feature.
fn dense_rows() -> Vec<f32> {
    let mut cells = vec![0.0; 3 * WIDTH];
    cells[5] = 1.5;
    cells[63] = -2.0;
    cells[2 * WIDTH] = 4.0;
    cells
}

fn arrays(features: Vec<(&'static str, Vec<u8>)>) -> Vec<u8> {
    let graph = [("edge_index", npy("<i8", &[2, 2], &[0, 1, 1, 2])), ("y", integers(&[0, 1, 0]))];
    npz(features.into_iter().chain(graph))
}

fn dense_x(cells: &[f32]) -> Vec<u8> {
    arrays(vec![("x", npy("<f4", &[3, cells.len() / 3], cells))])
}

fn sparse_x(data: &[f32], indices: &[i32], indptr: &[i32]) -> Vec<u8> {
    arrays(vec![
        ("x_data", npy("<f4", &[data.len()], data)),
        ("x_indices", integers(indices)),
        ("x_indptr", integers(indptr)),
        ("x_shape", integers(&[3, WIDTH as i32])),
    ])
}

fn is_sparse(dataset: &Dataset) -> bool {
    dataset.features.sparse().is_some()
}

#[test]
fn a_store_of_version_2_opens_whole_and_knows_its_dense_twin() {
    let dense = vrgnn::data::open(fixture("store-1")).unwrap();
    let sparse = vrgnn::data::open(fixture("store-2")).unwrap();
    assert!(is_sparse(&sparse) && !is_sparse(&dense));
    assert_eq!(sparse.lists(), dense.lists());
    assert_eq!(sparse.rows(), dense.rows());
    assert_eq!(sparse.classes(), dense.classes());
    assert_eq!(sparse.node_ids(), dense.node_ids());
    assert!(
        sparse.has_fingerprint(&dense.fingerprint) && dense.has_fingerprint(&sparse.fingerprint)
    );

    let sandbox = Sandbox::new();
    sandbox.write("g/edges.csv", EDGES).write("g/nodes.csv", NODES.replace("10.5", "10.75"));
    assert!(!sandbox.import("g --feature-layout sparse").0.has_fingerprint(&dense.fingerprint));
}

#[test]
fn density_chooses_the_layout_and_a_flag_overrules_it() {
    let sandbox = Sandbox::new();
    sandbox.write("few.npz", dense_x(&dense_rows()));
    sandbox.write("many.npz", dense_x(&[1.0; 3 * WIDTH]));
    sandbox.write("narrow.npz", dense_x(&dense_rows()[WIDTH..2 * WIDTH + 2]));
    for (source, by_density) in [("few.npz", true), ("many.npz", false), ("narrow.npz", false)] {
        let [auto, dense, sparse] = ["auto", "dense", "sparse"]
            .map(|layout| sandbox.import(&format!("{source} --feature-layout {layout}")).0);
        assert_eq!([&auto, &dense, &sparse].map(is_sparse), [by_density, false, true], "{source}");
        assert_eq!(dense.rows(), sparse.rows());
    }
}

#[test]
fn compressed_rows_mean_what_they_do_in_scipy() {
    let sandbox = Sandbox::new();
    sandbox.write("dense.npz", dense_x(&dense_rows()));
    // The columns are out of order, one is listed twice, and a zero is spelt out.
    sandbox.write(
        "sparse.npz",
        sparse_x(&[-2.0, 1.0, 0.5, 0.0, 4.0], &[63, 5, 5, 7, 0], &[0, 3, 4, 5]),
    );
    let sparse = sandbox.import("sparse.npz").0;
    assert_eq!(sparse.rows().concat(), dense_rows());
    assert_eq!(sparse.fingerprint, sandbox.import("dense.npz").0.fingerprint);

    for (bytes, word) in [
        (sparse_x(&[1.0], &[64], &[0, 1, 1, 1]), "x_indices"),
        (sparse_x(&[1.0], &[-1], &[0, 1, 1, 1]), "x_indices"),
        (sparse_x(&[1.0], &[0], &[0, 1, 0, 1]), "x_indptr"),
        (sparse_x(&[1.0], &[0], &[0, 1, 1]), "x_indptr"),
        (sparse_x(&[f32::NAN], &[0], &[0, 1, 1, 1]), "x_data"),
    ] {
        sandbox.write("bad.npz", bytes).refuses("bad.npz", &[word]);
    }
}

#[test]
fn an_export_is_dense_unless_asked_otherwise_and_imports_as_it_was() {
    let sandbox = Sandbox::new();
    let fingerprint = sandbox.write("g.npz", dense_x(&dense_rows())).import("g.npz").0.fingerprint;
    for (flag, written, absent) in [("", "x", "x_data"), ("--sparse", "x_data", "x")] {
        sandbox.json(&format!("export g.npz --out arrays --force {flag}"));
        let exists = |name| sandbox.path(&format!("arrays/{name}.npy")).exists();
        assert!(exists(written) && !exists(absent));
        assert_eq!(sandbox.import("arrays").0.fingerprint, fingerprint);
    }
}

#[test]
fn a_run_on_dense_features_resumes_on_sparse_ones() {
    let sandbox = Sandbox::new();
    let mut cells = dense_rows();
    cells[1] = -0.0;
    sandbox.write("g.npz", dense_x(&cells)).import("g.npz --feature-layout dense");
    let train = "train store --hidden 8 --epochs 6";
    let whole = sandbox.json(train).pop().unwrap();
    sandbox.json(&format!("{train} --max-steps 3 --out run"));
    assert!(is_sparse(&sandbox.import("g.npz").0));
    let resumed = sandbox.json("train --resume run --max-steps 6").pop().unwrap();
    let loss = |run: &serde_json::Value| run["train_loss"].as_f64().unwrap();
    assert!((loss(&resumed) - loss(&whole)).abs() < 1e-4, "{resumed} {whole}");
}

#[test]
fn damage_to_sparse_features_is_refused_by_the_name_of_its_file() {
    for (file, bytes) in [
        ("feature_offsets.npy", npy("<u8", &[5], &[0, 9, 4, 6, 8])),
        ("feature_columns.npy", npy("<u4", &[8], &[0, 2, 0, 1, 0, 1, 0, 1])),
        ("feature_columns.npy", npy("<u4", &[8], &[1, 0, 0, 1, 0, 1, 0, 1])),
        ("feature_values.npy", npy("<f4", &[7], &[1.0; 7])),
        ("feature_values.npy", npy("<f4", &[8], &[1.0; 8])),
    ] {
        with_fixture("store-2").write(&format!("store-2/{file}"), bytes).fails(
            "info store-2",
            1,
            &[file, "damaged"],
        );
    }
}
