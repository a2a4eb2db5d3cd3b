//! The files about nodes that have no columns: arrays, and JSON from each id to a list.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use vrgnn_store::element;
use vrgnn_store::npy::Npy;
use vrgnn_store::schema::{Holds, NodeTable};

use super::Inference;
use super::files::{NodeFile, Subject};
use super::kinds::Kind;
use crate::convert::read::{Lists, json_nodes};
use crate::convert::read_json;
use crate::table::open_with_magic;

/// `None` for a table.
pub fn holds(inference: &Inference, file: &NodeFile) -> Result<Option<Holds>> {
    let path = inference.opener.place(&file.path);
    let magic = if path.is_file() { open_with_magic(path)?.0 } else { Vec::new() };
    let has_ending = |ending: &str| file.path.extension().is_some_and(|own| own == ending);
    let is_array = magic == element::MAGIC || has_ending("npy");
    let is_json = magic.starts_with(b"{") || has_ending("json");
    let known = file.known.as_ref().and_then(|known| known.holds);
    let (flag, columns) = match file.subject {
        Subject::Labels if is_array => ("--label", &inference.flags.label),
        Subject::Features if is_array || is_json => {
            ("--feature-columns", &inference.flags.feature_columns)
        }
        _ => return Ok(None),
    };
    let name = file.path.display().to_string();
    ensure!(
        columns.is_empty(),
        "{flag} names a table's columns, and {name} is no table; drop one of the two"
    );
    Ok(Some(match known {
        _ if file.subject == Subject::Labels => Holds::Labels,
        _ if is_array => Holds::Features,
        Some(known @ (Holds::Features | Holds::Positions)) => known,
        _ if are_positions(&read_json(path)?, &name)? => Holds::Positions,
        _ => Holds::Features,
    }))
}

impl Inference<'_> {
    pub(super) fn add_file_without_columns(&mut self, file: &NodeFile, holds: Holds) -> Result<()> {
        let path = self.opener.place(&file.path);
        let mut first_id = None;
        if self.kinds.iter().all(|kind| kind.name != file.kind) {
            let kind = if element::is_npy(path)
                || file.path.extension().is_some_and(|own| own == "npy")
            {
                let given =
                    self.flags.first_id.or(file.known.as_ref().and_then(|known| known.first_id));
                first_id = Some(given.unwrap_or(0));
                Kind::of_rows(self, &file.kind, Npy::open(path)?.matrix()?.0, given)?
            } else {
                let nodes =
                    json_nodes(&read_json(path)?, &file.path.display().to_string(), self.spill)?;
                Kind::of_ids(&file.kind, nodes)
            };
            self.kinds.push(kind);
        }
        self.schema.nodes.push(NodeTable {
            kind: file.kind.clone(),
            file: Some(file.path.clone()),
            holds: Some(holds),
            first_id,
            ..NodeTable::default()
        });
        Ok(())
    }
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
