//! The kinds of node, and the headings that name them.

use anyhow::Result;
use vrgnn_store::IdLookup;

use super::files::NodeFile;
use super::profile::Profile;
use super::{Inference, ends};
use crate::table::{Table, cell, is_id_heading, neo4j_tag, simplified, words};

/// A kind of node, as far as the tops of the other files need to know it.
pub struct Kind {
    pub name: String,
    pub id_heading: Option<String>,
    pub rows: usize,
    /// Whether the edges may add nodes to it.
    pub is_open: bool,
    /// The first row's id, if the ids only count the rows.
    pub counts_from: Option<u8>,
    /// Whether nothing says if the edges count its rows from 0 or from 1.
    pub has_unsure_origin: bool,
    /// At least those of its ids that are among the probes.
    ids: Option<IdLookup>,
}

impl Kind {
    pub fn without_table(name: String) -> Self {
        Kind {
            name,
            id_heading: None,
            rows: 0,
            is_open: true,
            counts_from: None,
            has_unsure_origin: false,
            ids: None,
        }
    }

    pub fn of_ids(name: &str, ids: IdLookup) -> Self {
        let counts_from = matches!(ids, IdLookup::Rows(_)).then_some(0);
        Kind {
            rows: ids.nodes(),
            is_open: false,
            counts_from,
            ids: Some(ids),
            ..Self::without_table(name.into())
        }
    }

    /// `first_id` is `None` unless the user or an earlier schema has given it.
    pub(super) fn of_rows(
        inference: &Inference,
        name: &str,
        rows: usize,
        first_id: Option<u8>,
    ) -> Result<Self> {
        let first = first_id.unwrap_or(0);
        // While the origin is unsure, either reading's ids count.
        let past_last = rows + usize::from(first_id.unwrap_or(1));
        let is_node =
            |id: &[u8]| IdLookup::Rows(past_last).find(id).is_some_and(|id| id >= first.into());
        let ids = inference.probes.lookup(is_node, inference.spill)?;
        Ok(Kind {
            rows,
            counts_from: Some(first),
            has_unsure_origin: first_id.is_none(),
            ..Self::of_ids(name, ids)
        })
    }

    pub(super) fn of_table(
        inference: &Inference,
        file: &NodeFile,
        table: &Table,
        profiles: &[Profile],
        id: Option<usize>,
        first_id: Option<u8>,
        is_open: bool,
    ) -> Result<Self> {
        let rows = profiles[0].filled() + profiles[0].gaps;
        let Some(id) = id else { return Self::of_rows(inference, &file.kind, rows, first_id) };
        let ids = inference
            .probes
            .lookup(|cell| inference.probes.is_in(&profiles[id], cell), inference.spill)?;
        let first = cell::number(table.sample.cell(0, id)).filter(|_| table.sample.counts_rows(id));
        let counts_from = first.map(|first| first as u8);
        Ok(Kind {
            id_heading: table.columns.name(id).map(String::from),
            rows,
            is_open,
            counts_from,
            // pandas writes its index whether or not the edges go by it.
            has_unsure_origin: table.is_index(id)
                && counts_from == Some(0)
                && file.known.is_none()
                && inference.flags.id.is_none(),
            ..Self::of_ids(&file.kind, ids)
        })
    }

    pub fn holds(&self, id: &[u8]) -> bool {
        self.ids.as_ref().is_some_and(|ids| ids.find(id).is_some())
    }

    /// Whether an end's heading says that it is of this kind: `customer_id` or `from_customer` for
    /// `customers.csv`, or `:START_ID(User)` for `name:ID(User)`.
    pub fn is_named_by(&self, heading: &str) -> bool {
        let own = self.id_heading.as_deref().unwrap_or_default();
        let wanted = noun(heading);
        let is_own_heading =
            !is_id_heading(own) && !own.is_empty() && simplified(own) == simplified(heading);
        is_own_heading
            || (!wanted.is_empty()
                && (singular(&wanted) == singular(&simplified(&self.name)) || noun(own) == wanted))
    }
}

/// What a heading calls its nodes, without the words for an id or a direction.
pub fn noun(heading: &str) -> String {
    noun_words(heading).concat()
}

pub fn noun_words(heading: &str) -> Vec<String> {
    if let Some((tag, kind)) = neo4j_tag(heading).filter(|(tag, _)| tag.ends_with("ID")) {
        return Vec::from_iter(kind.filter(|_| !tag.is_empty()).map(simplified));
    }
    let mut words = if is_id_heading(heading) { Vec::new() } else { words(heading) };
    words.retain(|word| ends::is_noun(word));
    words
}

fn singular(noun: &str) -> String {
    match noun.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None => noun.trim_end_matches(['e', 's']).to_owned(),
    }
}
