//! Parquet's columns keep their types, and its folders are read as the tools that wrote them mean.

use super::feature_names;
use crate::data::files::{Files, Plain, fixture, roles};
use crate::support::Sandbox;

const EDGES: &str = "--edges e.csv --nodes typed";

/// With the fixtures in the folder `typed`.
fn typed() -> Sandbox {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(fixture("typed"), sandbox.path("typed")).unwrap();
    sandbox.write("e.csv", "source,target\nn0,n1\n");
    sandbox
}

#[test]
fn the_index_that_dask_writes_is_no_feature() {
    assert_eq!(feature_names(&typed().import(&format!("{EDGES}/dask.parquet")).0), "size");
}

#[test]
fn a_map_is_left_out_and_typed_codes_are_categories() {
    let (dataset, remarks) = typed().import(&format!("{EDGES}/columns.parquet"));
    assert_eq!(feature_names(&dataset), "size grade=10 grade=20 grade=30 zip=01010 zip=1010");
    assert_eq!(roles(&remarks, ["counts"]), ["left out"]);
}

#[test]
fn a_null_in_a_list_of_labels_is_no_class() {
    let dataset = typed().import(&format!("{EDGES}/lists.parquet")).0;
    assert_eq!(dataset.classes()[..5], ["a+b", "a", "?", "?", "b"]);
}

#[test]
fn times_keep_each_parts_unit() {
    let dataset = typed().import(&format!("{EDGES}/units --split-by ts")).0;
    let ids = |nodes: &[u32]| {
        let mut ids = Vec::from_iter(nodes.iter().map(|&node| dataset.node_id(node)));
        ids.sort();
        ids.concat()
    };
    assert_eq!(dataset.splits[0].parts().map(ids), ["n0n1n2n3n4n5", "n6n7", "n8n9"]);
}

#[test]
fn a_partitions_folder_is_a_column() {
    let dataset = typed().import(&format!("{EDGES}/parts")).0;
    assert_eq!(dataset.node_ids()[4..6], ["n8", "n1"]);
    assert_eq!(dataset.classes()[4..6], ["no", "not yet"]);
}

#[test]
fn a_delta_table_is_refused_since_its_files_hold_deleted_rows() {
    let sandbox = typed();
    sandbox.write("delta/part-0.parquet", sandbox.bytes("typed/dask.parquet"));
    sandbox.write("delta/_delta_log/00000000000000000000.json", "{}");
    sandbox.refuses("--edges e.csv --nodes delta", &["Delta", "deleted rows"]);
}
