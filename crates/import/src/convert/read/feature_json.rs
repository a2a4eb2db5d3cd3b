//! Features as a JSON object, from each node's id to a list: the positions of its ones, or its values.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use vrgnn_store::IdLookup;
use vrgnn_store::buffer::Spill;
use vrgnn_store::ids::Interner;
use vrgnn_store::wording::quoted;

use crate::convert::feature_entries::FeatureEntries;
use crate::convert::features::check_width;
use crate::convert::unencoded::Numbers;
use crate::convert::{Importer, check_node_count, check_rows};

pub type Lists = BTreeMap<String, Vec<f64>>;

pub fn read(
    importer: &Importer,
    lists: Lists,
    file: &str,
    lookup: &IdLookup,
    are_positions: bool,
) -> Result<Numbers> {
    check_rows(lists.len(), lookup.nodes(), file)?;
    let width = match are_positions {
        true => {
            lists.values().flatten().map(|&position| (position as usize).saturating_add(1)).max()
        }
        false => lists.values().map(Vec::len).max(),
    };
    let width = check_width(width.unwrap_or(0), file)?;
    let mut features = FeatureEntries::new(importer.workspace);
    let mut has_list = vec![false; lookup.nodes()];
    for (id, list) in lists {
        let node = lookup
            .find(&id)
            .with_context(|| format!("{file} has the id {}, which no node has", quoted(&id)))?
            as usize;
        ensure!(!has_list[node], "{file} has two lists for node {}; keep one", quoted(&id));
        has_list[node] = true;
        if are_positions {
            ensure!(
                list.iter().all(|&number| number >= 0.0 && number.fract() == 0.0),
                "{file}: node {} has a number that is no position",
                quoted(&id)
            );
            // A position that is listed twice is still a 1.
            let ones = BTreeSet::from_iter(list.iter().map(|&position| position as usize));
            ones.into_iter().try_for_each(|column| features.add(node, column, 1.0))?;
        } else {
            list.iter()
                .enumerate()
                .try_for_each(|(column, &value)| features.add(node, column, value))
                .context(file.to_owned())?;
        }
    }
    Ok(Numbers::plain(features.finish(lookup.nodes(), width)?, lookup.nodes()))
}

pub fn json_nodes(lists: &Lists, file: &str, spill: &Spill) -> Result<IdLookup> {
    let count = check_node_count(lists.len(), file)?;
    if (0..count).all(|row| lists.contains_key(&row.to_string())) {
        return Ok(IdLookup::Rows(count));
    }
    let mut ids = Interner::new(spill)?;
    lists.keys().try_for_each(|id| ids.insert(id.as_bytes()).map(drop))?;
    Ok(IdLookup::Named(Box::new(ids)))
}
