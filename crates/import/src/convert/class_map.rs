//! The JSON from node id to labels that GraphSAGE and GraphSAINT share.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use vrgnn_store::dataset::numbered;
use vrgnn_store::wording::quoted;

use super::features::check_label_width;
use super::labels::{self, Classes, indicator};
use super::{Importer, read_json};

#[derive(Deserialize)]
#[serde(untagged, expecting = "a class number, or a list of zeros and ones")]
enum Label {
    Class(f64),
    Row(Vec<f32>),
}

/// The labels of the nodes with these ids. One that the map lacks is unlabelled.
pub fn read(
    importer: &mut Importer,
    path: &Path,
    ids: impl Iterator<Item = String>,
) -> Result<Classes> {
    let (map, file): (HashMap<String, Option<Label>>, _) =
        (read_json(path)?, path.display().to_string());
    let labels: Vec<(Option<&Label>, String)> =
        ids.map(|id| (map.get(&id).and_then(Option::as_ref), id)).collect();
    let width = match labels.iter().find_map(|(label, _)| *label) {
        Some(Label::Row(row)) => Some(check_label_width(row.len(), &file)?),
        _ => None,
    };
    let (mut numbers, mut entries) = (Vec::new(), Vec::new());
    for (node, (label, id)) in labels.iter().enumerate() {
        match (label, width) {
            (None, None) => numbers.push(f64::NAN),
            (Some(Label::Class(number)), None) => numbers.push(*number),
            (None, Some(width)) => entries.extend(std::iter::repeat_n(-1, width)),
            (Some(Label::Row(row)), Some(width)) if row.len() == width => {
                for (class, &entry) in row.iter().enumerate() {
                    entries
                        .push(indicator(entry.into(), node, class).with_context(|| file.clone())?);
                }
            }
            _ => bail!(
                "{file}: the label of node {} has another form than the first; give all one \
                 number, or lists of one length",
                quoted(id)
            ),
        }
    }
    let classes = match width {
        None => labels::from_numbers(&numbers, &importer.workspace.spill),
        Some(width) => importer.classes_from_indicators(entries.into(), numbered(width)),
    };
    classes.context(file)
}
