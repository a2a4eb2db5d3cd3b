//! NetworkX's node-link JSON.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use vrgnn_store::graph::Edge;
use vrgnn_store::wording::quoted;

use super::{check_node_count, read_json};

#[derive(PartialEq, Eq, Hash, Deserialize)]
#[serde(untagged, expecting = "an id, as an integer or a string")]
pub enum Id {
    Number(i64),
    Text(Box<str>),
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Id::Number(number) => number.fmt(formatter),
            Id::Text(text) => text.fmt(formatter),
        }
    }
}

#[derive(Deserialize)]
pub struct Node {
    pub id: Id,
    pub val: Option<bool>,
    pub test: Option<bool>,
}

#[derive(Deserialize)]
struct Link {
    source: Id,
    target: Id,
}

#[derive(Deserialize)]
struct File {
    nodes: Vec<Node>,
    links: Option<Vec<Link>>,
    /// The newest name for `links`.
    edges: Option<Vec<Link>>,
}

/// The nodes, and the edges between their positions.
pub fn read(path: &Path) -> Result<(Vec<Node>, Vec<Edge>)> {
    let (File { nodes, links, edges }, file) = (read_json(path)?, path.display().to_string());
    let count = check_node_count(nodes.len(), &file)?;
    let may_be_positions = links.is_some();
    let links =
        links.or(edges).with_context(|| format!("{file} has no list `links` or `edges`"))?;
    let positions: HashMap<&Id, u32> = nodes.iter().map(|node| &node.id).zip(0..).collect();
    ensure!(positions.len() == count, "{file} has two nodes with one id");

    let resolve = |position: &dyn Fn(&Id) -> Option<u32>| -> Result<Vec<Edge>> {
        let end = |id| {
            position(id).with_context(|| {
                format!("{file} has a link to {}, which is no node", quoted(id.to_string()))
            })
        };
        links.iter().map(|link| Ok([end(&link.source)?, end(&link.target)?])).collect()
    };
    let as_ids = resolve(&|id| positions.get(id).copied());
    let as_positions = resolve(&|id| match *id {
        Id::Number(position) if may_be_positions && (0..count as i64).contains(&position) => {
            Some(position as u32)
        }
        _ => None,
    });
    // Link ends are positions up to NetworkX 1.11 and ids since. Where both make sense, the order
    // tells, because every version lists links in the order of their sources' positions.
    let is_in_order = |edges: &[Edge]| edges.is_sorted_by_key(|[source, _]| source);
    let edges = match (as_ids, as_positions) {
        (Ok(as_ids), Ok(as_positions)) if is_in_order(&as_ids) && !is_in_order(&as_positions) => {
            as_ids
        }
        (_, Ok(as_positions)) => as_positions,
        (as_ids, Err(_)) => as_ids?,
    };
    Ok((nodes, edges))
}
