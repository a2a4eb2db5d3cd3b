//! Writes the tables of pairs of nodes: each node's best candidates, or the scores of given pairs.

use std::ops::Range;
use std::time::Instant;

use anyhow::Result;
use serde_json::json;

use super::destination::{Opened, Written};
use super::remark;
use super::table_file::{Cell, Holds, NODE};
use super::terminal::Terminal;
use crate::data::graph::Edge;
use crate::data::wording::counted;
use crate::job::{Applied, Front, Wanted};
use crate::machine::Plan;
use crate::model::{Found, Thinning};

pub const RANKED_HEADINGS: [&str; 4] = [NODE, "rank", "target", "score"];
pub const PAIR_HEADINGS: [&str; 3] = [NODE, "target", "score"];

/// `kinds` are the nodes that the two columns of ids may name, and `what` says what a row is.
pub fn write_ranked<'a>(
    (applied, terminal): (&'a Applied, &mut Terminal),
    mut opened: Opened,
    (kinds, what): ([&Range<u32>; 2], &str),
    wanted: Wanted,
    find: impl FnOnce(Wanted, &mut dyn Front, Found) -> Result<Plan>,
) -> Result<Written<'a>> {
    let start = Instant::now();
    let names = applied.dataset.node_names();
    let [of_nodes, of_targets] = kinds.map(|nodes| Holds::Ids(names, nodes));
    let holds = [of_nodes, Holds::Integer, of_targets, Holds::Float32];
    let mut table = opened.table(RANKED_HEADINGS.into_iter().zip(holds).collect())?;
    let Wanted { nodes, count, thinning } = wanted;
    let mut rows = 0;
    let mut short = 0;
    let plan = find(wanted, terminal, &mut |node, best| {
        rows += best.len();
        short += usize::from(best.len() < count);
        let id = names.own_id(node);
        best.iter().zip(1..).try_for_each(|(target, rank)| {
            let cells = [
                Cell::Text(id.as_ref().into()),
                Cell::Number(f64::from(rank)),
                Cell::Text(names.own_id(target.node)),
                Cell::Number(target.score.into()),
            ];
            table.push(&mut cells.into_iter())
        })
    })?;
    terminal.clear_bar();
    let escaped_cells = table.finish()?;
    opened.commit(None)?;
    if short > 0 {
        remark(format_args!(
            "there are fewer than {count} candidates for {}",
            counted(short, "node")
        ));
    }
    Ok(Written {
        what: format!("{} for {}", counted(rows, what), counted(nodes.len(), "node")),
        record: json!({"event": "done", "nodes": nodes.len(), "rows": rows}),
        escaped_cells,
        machine: &applied.machine,
        plan,
        eval_fanout: thinning.most_neighbors(),
        start,
    })
}

pub fn write_pairs<'a>(
    (applied, terminal): (&'a Applied, &mut Terminal),
    mut opened: Opened,
    pairs: &[Edge],
    thinning: Thinning,
) -> Result<Written<'a>> {
    let start = Instant::now();
    let (scores, plan) = applied.score_pairs(pairs, thinning, terminal)?;
    terminal.clear_bar();
    let names = applied.dataset.node_names();
    let ends = &applied.links().ends;
    let holds =
        [Holds::Ids(names, &ends.sources), Holds::Ids(names, &ends.targets), Holds::Float32];
    let mut table = opened.table(PAIR_HEADINGS.into_iter().zip(holds).collect())?;
    for (pair, score) in pairs.iter().zip(scores) {
        let ids = pair.iter().map(|&node| Cell::Text(names.own_id(node)));
        table.push(&mut ids.chain([Cell::Number(score.into())]))?;
    }
    let escaped_cells = table.finish()?;
    opened.commit(None)?;
    Ok(Written {
        what: format!("the scores of {}", counted(pairs.len(), "pair")),
        record: json!({"event": "done", "rows": pairs.len()}),
        escaped_cells,
        machine: &applied.machine,
        plan,
        eval_fanout: thinning.most_neighbors(),
        start,
    })
}
