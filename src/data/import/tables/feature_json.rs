//! Features as a JSON object, from each node's id to a list: the positions of its ones, or its values.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::data::IdLookup;
use crate::data::ids::Interner;
use crate::data::import::feature_entries::FeatureEntries;
use crate::data::import::features::check_width;
use crate::data::import::{Importer, Parts, check_node_count, check_rows, read_json};
use crate::data::wording::quoted;

type Lists = BTreeMap<String, Vec<f64>>;

/// Without a `lookup`, its ids are the nodes.
pub fn read(
    importer: &mut Importer,
    path: &Path,
    lookup: &mut Option<IdLookup>,
    parts: &mut Parts,
) -> Result<()> {
    let file = path.display().to_string();
    let lists: Lists = read_json(path)?;
    let lookup = match lookup {
        Some(lookup) => lookup,
        None => lookup.insert(nodes_of(&lists, importer, &file)?),
    };
    check_rows(lists.len(), lookup.nodes(), &file)?;
    parts.are_positions = are_positions(&lists, &file)?;
    let width = match parts.are_positions {
        true => {
            lists.values().flatten().map(|&position| (position as usize).saturating_add(1)).max()
        }
        false => lists.values().map(Vec::len).max(),
    };
    let width = check_width(width.unwrap_or(0), &file)?;
    let mut features = FeatureEntries::new(importer.workspace);
    let mut has_list = vec![false; lookup.nodes()];
    for (id, list) in lists {
        let node = lookup
            .find(&id)
            .with_context(|| format!("{file} has the id {}, which no node has", quoted(&id)))?
            as usize;
        ensure!(!has_list[node], "{file} has two lists for node {}; keep one", quoted(&id));
        has_list[node] = true;
        if parts.are_positions {
            // A position that is listed twice is still a 1.
            let ones = BTreeSet::from_iter(list.iter().map(|&position| position as usize));
            ones.into_iter().try_for_each(|column| features.add(node, column, 1.0))?;
        } else {
            list.iter()
                .enumerate()
                .try_for_each(|(column, &value)| features.add(node, column, value))
                .context(file.clone())?;
        }
    }
    parts.features = Some(features.finish(lookup.nodes(), width)?);
    let reading = if parts.are_positions {
        "of 0 or 1, from the positions"
    } else {
        "from the lists of values"
    };
    importer.note(format!("features: {width} {reading} in {file}"));
    Ok(())
}

fn nodes_of(lists: &Lists, importer: &Importer, file: &str) -> Result<IdLookup> {
    let count = check_node_count(lists.len(), file)?;
    if (0..count).all(|row| lists.contains_key(&row.to_string())) {
        return Ok(IdLookup::Rows(count));
    }
    let mut ids = Interner::new(&importer.workspace.spill)?;
    lists.keys().try_for_each(|id| ids.insert(id.as_bytes()).map(drop))?;
    Ok(IdLookup::Named(Box::new(ids)))
}

/// Lists of values have one length, and positions are whole numbers that seldom repeat.
fn are_positions(lists: &Lists, file: &str) -> Result<bool> {
    let lengths = BTreeSet::from_iter(lists.values().map(Vec::len));
    let are_whole = lists.values().flatten().all(|&number| number >= 0.0 && number.fract() == 0.0);
    let repeats = |list: &Vec<f64>| {
        BTreeSet::from_iter(list.iter().map(|number| number.to_bits())).len() < list.len()
    };
    match lengths.len() == 1 {
        false if are_whole => Ok(true),
        false => bail!(
            "{file} has lists that are neither positions nor of one length; give every node as many values"
        ),
        true if !are_whole || lists.values().any(repeats) => Ok(false),
        true if lists.values().all(|list| list.is_sorted()) => Ok(true),
        true => bail!(
            "{file}: its lists may hold values or the positions of ones; sort each if they are positions, \
             or else write them as a table"
        ),
    }
}
