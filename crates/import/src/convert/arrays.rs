//! The array layout: PyG's names, in one `.npz` or a folder of `.npy` files.

use anyhow::{Context, Result, ensure};
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::edge_weights::checked_weight;
use vrgnn_store::graph::Edge;
use vrgnn_store::ids::Interner;
use vrgnn_store::npy::{Npy, whole_below};
use vrgnn_store::options::{COUNT, NO_WEIGHTS};
use vrgnn_store::wording::quoted;
use vrgnn_store::{Array, IdLookup, Labels, NodeKind, Texts};

use super::edge_kinds::EdgeKinds;
use super::feature_entries::FeatureEntries;
use super::features::check_width;
use super::sparse::Prefixed;
use super::{Importer, Parts, check_node_count, check_rows, splits};
use crate::npz::Arrays;

/// Optional lists of names, which `export` writes so that nothing is lost on the way back.
pub const NODE_IDS: &str = "node_ids";
pub const CLASS_NAMES: &str = "class_names";
pub const FEATURE_NAMES: &str = "feature_names";

/// What `export` calls the weights.
pub const EDGE_WEIGHT: &str = "edge_weight";

/// For each edge, 0 if `export` has added it as a mirror image. Otherwise it is the edge's weight as listed.
pub const EDGE_LISTED: &str = "edge_listed";
/// The kinds of the edges and of the nodes, as PyG numbers them, and their names.
pub const EDGE_TYPE: [&str; 2] = ["edge_type", "edge_type_names"];
pub const NODE_TYPE: [&str; 2] = ["node_type", "node_type_names"];

/// The links of each part of their split.
pub const LINKS: [&str; 3] = ["train_links", "val_links", "test_links"];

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
            || importer.rules.is_of_links()
            || importer.rules.degree_features == Some(true)
            || importer.rules.identity_features == Some(true)
            || importer.given.expectation().is_some_and(|expectation| expectation
                .recipe
                .encoding
                .numbers
                == 0),
        "{path} lacks the array `x`, so there are no features; add it, or pass --degree-features"
    );
    let edges = arrays.get("edge_index")?.count() / 2;
    let directed = importer.rules.is_directed();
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
    } else if importer.rules.is_of_links() && !arrays.has("y") {
        parts.nodes = check_node_count(nodes_named(arrays, spill)?, &path)?;
    } else {
        let y = arrays.get("y")?;
        ensure!(y.count() > 0, "{} is empty", y.place);
        parts.nodes = check_node_count(y.matrix()?.0, &y.place)?;
    }
    let nodes = parts.nodes;
    read_edges(importer, arrays, &mut parts)?;
    if importer.rules.is_of_links() {
        // An export has those among its edges too.
        arrays.optional(LINKS[0])?;
        for (part, name) in LINKS[1..].iter().enumerate() {
            let links = arrays.optional(name)?.map(|links| importer.edges(links, nodes, false));
            importer.held_out_arrays[part] = links.transpose()?.map(|links| links.to_vec());
        }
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
    read_node_kinds(importer, arrays, &mut parts)?;
    if let Some(unread) = arrays.unread() {
        importer.note(format!("warning: unused arrays: {unread}"));
    }
    Ok(parts)
}

/// How many nodes there are, where no array of features or labels says.
fn nodes_named(arrays: &mut Arrays, spill: &Spill) -> Result<usize> {
    if let Some(name) = [NODE_IDS, NODE_TYPE[0]].into_iter().find(|name| arrays.has(name)) {
        return Ok(arrays.get(name)?.count());
    }
    let mut last = 0.0;
    for name in ["edge_index", LINKS[1], LINKS[2]] {
        let ends = arrays.optional(name)?.map(|ends| ends.map(spill, |_, _, end| Ok(end)));
        last = ends.transpose()?.iter().flat_map(|ends| ends.iter().copied()).fold(last, f64::max);
    }
    Ok((last as usize).saturating_add(1))
}

/// The array of the weights, if there is one. An export has them under one name, whatever a model remembers.
fn weight_name(importer: &Importer, arrays: &Arrays) -> Option<String> {
    let is_wanted = importer.given.expectation().is_none_or(|model| model.weighted);
    let name = match (&importer.given.rules.edge_weight, &importer.rules.edge_weight) {
        (Some(given), _) => given,
        (None, _) if is_wanted && arrays.has(EDGE_WEIGHT) => EDGE_WEIGHT,
        (None, remembered) => remembered.as_deref()?,
    };
    (arrays.has(name) || ![COUNT, NO_WEIGHTS].contains(&name)).then(|| name.to_owned())
}

/// An array with a number for each of so many things.
fn one_for_each(array: Npy, count: usize, things: &str, spill: &Spill) -> Result<Buffer<f64>> {
    ensure!(
        array.matrix()? == (count, 1),
        "{} has the shape {:?}; give it one number for each of {count} {things}",
        array.place,
        array.shape
    );
    array.map(spill, |_, _, number| Ok(number))
}

/// Each number's name, which is the number itself unless there is an array of them.
fn kind_names(
    arrays: &mut Arrays,
    [numbers, names]: [&'static str; 2],
) -> Result<impl Fn(f64) -> Result<String> + use<>> {
    let names = arrays.optional(names)?.map(Npy::texts).transpose()?;
    Ok(move |number: f64| {
        let number = whole_below(number, 1 << 31)
            .with_context(|| format!("`{numbers}` holds {number}; give whole numbers from 0"))?;
        let name =
            names.as_ref().map_or(Some(number.to_string()), |names| names.get(number).cloned());
        name.with_context(|| {
            format!("`{numbers}` holds {number}, which has no name; give one for each kind")
        })
    })
}

/// With their weights and kinds. Those whose weight is 0 are dropped.
fn read_edges(importer: &mut Importer, arrays: &mut Arrays, parts: &mut Parts) -> Result<()> {
    let spill = &importer.workspace.spill;
    let edges: Buffer<Edge> = importer.edges(arrays.get("edge_index")?, parts.nodes, false)?;
    let weight_name = weight_name(importer, arrays);
    let mut by_edge = |name: &str| {
        arrays
            .optional(name)?
            .map(|array| one_for_each(array, edges.len(), "edges", spill))
            .transpose()
    };
    let as_listed = by_edge(EDGE_LISTED)?;
    let kinds = by_edge(EDGE_TYPE[0])?;
    let weights = weight_name
        .as_ref()
        .map(|name| one_for_each(arrays.get(name)?, edges.len(), "edges", spill))
        .transpose()?;
    if weights.is_none() && kinds.is_none() && as_listed.is_none() {
        parts.edges = edges;
        return Ok(());
    }
    let name_of = kind_names(arrays, EDGE_TYPE)?;
    let has_listed_weights = weight_name.as_deref() == Some(EDGE_WEIGHT);
    parts.edges = spill.empty();
    parts.weights = weights.as_ref().map(|_| spill.empty());
    parts.edge_kinds = kinds.as_ref().map(|_| EdgeKinds::new(spill)).transpose()?;
    for (row, &edge) in edges.iter().enumerate() {
        let listed = as_listed.as_ref().map(|listed| listed[row]);
        if listed == Some(0.0) {
            continue;
        }
        if let Some((weights, kept)) = weights.as_ref().zip(parts.weights.as_mut()) {
            let weight =
                checked_weight(listed.filter(|_| has_listed_weights).unwrap_or(weights[row]));
            let place = || {
                format!(
                    "`{}`, edge {row} (--edge-weight none reads no weights)",
                    weight_name.as_deref().unwrap_or_default()
                )
            };
            let Some(weight) = weight.with_context(place)? else {
                parts.weightless_edges += 1;
                continue;
            };
            kept.push(weight)?;
        }
        if let Some((kinds, kept)) = kinds.as_ref().zip(parts.edge_kinds.as_mut()) {
            kept.push(name_of(kinds[row])?.as_bytes())?;
        }
        parts.edges.push(edge)?;
    }
    if weights.is_some() && importer.rules.edge_weight.as_deref() != Some(COUNT) {
        importer.rules.edge_weight = weight_name;
    }
    Ok(())
}

/// They count only if the nodes stand kind after kind, with all the labels in the first.
fn read_node_kinds(importer: &mut Importer, arrays: &mut Arrays, parts: &mut Parts) -> Result<()> {
    let Some(array) = arrays.optional(NODE_TYPE[0])? else { return Ok(()) };
    let numbers = one_for_each(array, parts.nodes, "nodes", &importer.workspace.spill)?;
    let name_of = kind_names(arrays, NODE_TYPE)?;
    let mut kinds: Vec<NodeKind> = Vec::new();
    for run in numbers.chunk_by(|a, b| a == b) {
        let name = name_of(run[0])?;
        let first = kinds.iter().map(|kind| kind.nodes).sum::<usize>();
        let has_label = |classes: &super::Classes| {
            (first..first + run.len())
                .any(|node| classes.labels.is_known(node, classes.names.len()))
        };
        if kinds.iter().any(|kind| kind.name == name)
            || (first > 0 && parts.classes.as_ref().is_some_and(has_label))
        {
            importer.note("warning: `node_type` is left unused; to use it, sort the nodes by it, with the labelled kind first");
            return Ok(());
        }
        kinds.push(NodeKind { name, nodes: run.len() });
    }
    parts.node_kinds = if kinds.len() > 1 { kinds } else { Vec::new() };
    Ok(())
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
            classes.names = vrgnn_store::dataset::numbered(classes.names.len());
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
