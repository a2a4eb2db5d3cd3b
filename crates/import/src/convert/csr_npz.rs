//! The `.npz` files of gnn-benchmark and graph2gauss: adjacency and attributes in compressed rows.

use anyhow::Result;

use super::sparse::Prefixed;
use super::{Importer, Parts, arrays, check_node_count};
use crate::npz::Arrays;

pub fn read(importer: &mut Importer, arrays: &mut Arrays) -> Result<Parts> {
    let file = arrays.path.display().to_string();
    // Later versions of the format spell the names out.
    let [adjacency, attributes] =
        if arrays.has("adj_indptr") { ["adj_", "attr_"] } else { ["adj_matrix.", "attr_matrix."] };
    let mut parts = Parts {
        nodes: check_node_count(Prefixed(arrays, adjacency).shape()?[0], &file)?,
        ..Parts::default()
    };
    let (nodes, spill) = (parts.nodes, &importer.workspace.spill);
    parts.edges = importer.adjacency(Prefixed(arrays, adjacency), nodes)?;
    parts.classes = Some(importer.classes(arrays.get("labels")?, nodes)?);
    if arrays.has(&format!("{attributes}indptr")) {
        parts.features = Some(importer.sparse_features(Prefixed(arrays, attributes), nodes)?);
    } else if let Some(array) = arrays.optional("attr_matrix")? {
        parts.features = Some(importer.features_of(array, nodes)?);
    }
    // Published files hold pickled or repeated names, and the graph is whole without them.
    if let Err(error) = arrays::read_names(arrays, "node_names", &mut parts, spill) {
        importer.note(format!("warning: some names are left out: {error:#}"));
    }
    Ok(parts)
}
