//! The array layout: PyG's names, in one `.npz` or a folder of `.npy` files.

use anyhow::{Context, Result, ensure};

use super::feature_entries::FeatureEntries;
use super::features::check_width;
use super::sparse::Prefixed;
use super::{COUNT, Importer, Parts, check_node_count, check_rows, splits};
use crate::data::buffer::Spill;
use crate::data::edge_weights::checked_weight;
use crate::data::ids::Interner;
use crate::data::npy::Npy;
use crate::data::npz::Arrays;
use crate::data::wording::quoted;
use crate::data::{Array, IdLookup, Labels, Texts};

/// Optional lists of names, which `export` writes so that nothing is lost on the way back.
pub const NODE_IDS: &str = "node_ids";
pub const CLASS_NAMES: &str = "class_names";
pub const FEATURE_NAMES: &str = "feature_names";

/// What `export` calls the weights.
pub const EDGE_WEIGHT: &str = "edge_weight";

/// In place of `x`: its compressed rows, as SciPy holds them.
pub const SPARSE_X: [&str; 4] = ["x_data", "x_indices", "x_indptr", "x_shape"];

pub(super) fn read(importer: &mut Importer, arrays: &mut Arrays) -> Result<Parts> {
    let (mut parts, spill) = (Parts::default(), &importer.workspace.spill);
    let path = arrays.path.display().to_string();
    let has_sparse_x = SPARSE_X.iter().any(|name| arrays.has(name));
    ensure!(
        arrays.has("x")
            || has_sparse_x
            || !arrays.has("edge_index")
            || importer.options.degree_features == Some(true)
            || importer.options.preparation.identity_features == Some(true)
            || importer.given.expectation().is_some_and(|expectation| expectation
                .recipe
                .encoding
                .numbers
                == 0),
        "{path} lacks the array `x`, so there are no features; add it, or pass --degree-features"
    );
    let edges = arrays.get("edge_index")?.count() / 2;
    let directed = importer.options.is_directed();
    if arrays.has("x") {
        let x = arrays.get("x")?;
        let (rows, width) = x.matrix()?;
        check_node_count(rows, &x.place)?;
        let bytes = importer.workspace.feature_bytes(rows, check_width(width, &x.place)?);
        importer.workspace.ensure_room_to_import(rows, bytes, edges, directed)?;
        parts.nodes = rows;
        let mut numbers = importer.numbers(x, &[])?;
        if !numbers.offsets.is_empty() {
            numbers = importer.numbers(arrays.get("x")?, &numbers.offsets)?;
        }
        parts.features = Some(numbers.features);
        parts.feature_offsets = numbers.offsets;
    } else if has_sparse_x {
        let [rows, _] = Prefixed(arrays, "x_").shape()?;
        check_node_count(rows, &format!("`x_shape` in {path}"))?;
        let bytes = arrays.get("x_data")?.count() as u64 * FeatureEntries::BYTES_AN_ENTRY;
        importer.workspace.ensure_room_to_import(rows, bytes, edges, directed)?;
        parts.nodes = rows;
        parts.features = Some(importer.sparse_features(Prefixed(arrays, "x_"), rows)?);
    } else {
        let y = arrays.get("y")?;
        ensure!(y.count() > 0, "{} is empty", y.place);
        parts.nodes = check_node_count(y.matrix()?.0, &y.place)?;
    }
    let nodes = parts.nodes;
    parts.edges = importer.edges(arrays.get("edge_index")?, nodes, false)?;
    let weight_name = importer.options.preparation.edge_weight.as_deref();
    // An export has its weights under one name, whatever a model remembers.
    let is_export = importer.given.preparation.edge_weight.is_none() && arrays.has(EDGE_WEIGHT);
    let weight_name = weight_name.map(|name| if is_export { EDGE_WEIGHT } else { name });
    if let Some(name) = weight_name.filter(|&name| name != COUNT || arrays.has(name)) {
        read_weights(arrays.get(name)?, &mut parts, spill)?;
    }

    let names = [&["train"][..], &["val", "valid"], &["test"]];
    let [train, val, test] = names.map(|names| read_part(arrays, names, nodes, spill));
    let lists = [train?, val?, test?];
    ensure!(
        !lists[0].is_empty() || lists.iter().all(Vec::is_empty),
        "{path} has a split without `train_idx` or `train_mask`; add one, or remove the rest to \
         get a random split"
    );
    parts.splits = splits::combine(lists).context(path)?;

    if arrays.has("y") || !parts.splits.is_empty() {
        parts.classes = Some(importer.classes_beside(arrays.get("y")?, nodes, &parts.splits)?);
    }
    read_names(arrays, NODE_IDS, &mut parts, spill)?;
    if let Some(unread) = arrays.unread() {
        importer.note(format!("warning: unused arrays: {unread}"));
    }
    Ok(parts)
}

/// Drops the edges whose weight is 0.
fn read_weights(array: Npy, parts: &mut Parts, spill: &Spill) -> Result<()> {
    let listed = std::mem::replace(&mut parts.edges, spill.empty());
    ensure!(
        array.matrix()? == (listed.len(), 1),
        "{} has the shape {:?}; give it one weight for each of {} edges",
        array.place,
        array.shape,
        listed.len()
    );
    let weights = parts.weights.insert(spill.empty());
    array.for_each(|edge, _, number| {
        let Some(weight) = checked_weight(number).with_context(|| format!("edge {edge}"))? else {
            parts.weightless_edges += 1;
            return Ok(());
        };
        parts.edges.push(listed[edge])?;
        weights.push(weight)
    })
}

/// The lists of one part of the split: none, one, or one for each of several masks.
fn read_part(
    arrays: &mut Arrays,
    names: &[&str],
    nodes: usize,
    spill: &Spill,
) -> Result<Vec<Array<u32>>> {
    let mut found = Vec::new();
    for name in names {
        if let Some(array) = arrays.optional(&format!("{name}_idx"))? {
            found.push(vec![splits::from_ids(array, nodes, spill)?]);
        }
        if let Some(array) = arrays.optional(&format!("{name}_mask"))? {
            found.push(splits::from_masks(array, nodes, false, spill)?);
        }
    }
    found.dedup_by(|a, b| a.iter().map(|list| &list[..]).eq(b.iter().map(|list| &list[..])));
    ensure!(
        found.len() <= 1,
        "{} gives the {} split twice, with different nodes; keep one",
        arrays.path.display(),
        names[0]
    );
    Ok(found.pop().unwrap_or_default())
}

/// Takes the names of nodes, classes and features that are there.
pub(super) fn read_names(
    arrays: &mut Arrays,
    node_ids: &str,
    parts: &mut Parts,
    spill: &Spill,
) -> Result<()> {
    if let Some(array) = arrays.optional(node_ids)? {
        parts.ids = read_ids(array, parts.nodes, spill)?;
    }
    if let Some(classes) = &mut parts.classes
        && let Some(array) = arrays.optional(CLASS_NAMES)?
    {
        let place = array.place.clone();
        if classes.labels.are_quantities() {
            classes.names = crate::data::dataset::numbered(classes.names.len());
        }
        let numbers = whole_numbers(&classes.names);
        classes.rename(&array.texts()?, &place)?;
        let positions = || (0..classes.names.len() as i64).collect();
        let suggested = whole_numbers(&classes.names).unwrap_or_else(positions);
        let is_one_class_a_node = matches!(classes.labels, Labels::Single(_));
        parts.class_numbers =
            numbers.filter(|numbers| is_one_class_a_node && *numbers != suggested);
    }
    if let Some(features) = &parts.features
        && let Some(array) = arrays.optional(FEATURE_NAMES)?
    {
        ensure!(
            array.count() == features.width,
            "{} does not have one name for each of {} features",
            array.place,
            features.width
        );
        parts.feature_names = Some(array.texts()?);
    }
    Ok(())
}

/// `None` unless every name is one, such as `3` or `3.0`.
fn whole_numbers(names: &[String]) -> Option<Vec<i64>> {
    names.iter().map(|name| name.strip_suffix(".0").unwrap_or(name).parse().ok()).collect()
}

fn read_ids(array: Npy, nodes: usize, spill: &Spill) -> Result<Option<Texts>> {
    check_rows(array.count(), nodes, &array.place)?;
    let mut ids = Interner::new(spill)?;
    array.for_each_text(|id| {
        ensure!(
            ids.insert(id.as_bytes())?.1,
            "two nodes have the id {}; make each one's own",
            quoted(id)
        );
        Ok(())
    })?;
    IdLookup::Named(Box::new(ids)).into_texts()
}
