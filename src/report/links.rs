//! A model's scores on links, beside those of the baselines.

use maud::{Markup, html};
use serde_json::{Map, Value, json};

use super::Table;
use super::table::score;
use crate::data::wording::counted;
use crate::model::LinkTable;

pub fn table(scores: &LinkTable) -> Table {
    let headings = Vec::from_iter(scores.metrics.iter().map(ToString::to_string));
    let row = |(name, figures): &(&str, Vec<Option<f64>>)| {
        ((*name).to_owned(), figures.iter().map(|figure| figure.map(score)).collect())
    };
    let headings = Vec::from_iter(headings.iter().map(String::as_str));
    Table::of_rows("", &headings, scores.rows.iter().map(row))
}

/// Such as "1,054 test links of 812 nodes".
pub fn caption(scores: &LinkTable) -> String {
    let link = if scores.part == 1 { "validation link" } else { "test link" };
    let all = format!("{} of {}", counted(scores.links, link), counted(scores.nodes, "node"));
    match scores.ranked_nodes < scores.nodes {
        true => format!("{all}, ranked for a sample of {}", counted(scores.ranked_nodes, "node")),
        false => all,
    }
}

/// Each row's scores by their metrics, under its name.
pub fn record(scores: &LinkTable) -> Value {
    let by_metric = |figures: &[Option<f64>]| {
        let named = scores.metrics.iter().zip(figures);
        Map::from_iter(named.map(|(metric, figure)| (metric.to_string(), json!(figure))))
    };
    let rows =
        scores.rows.iter().map(|(name, figures)| (name.replace(' ', "_"), by_metric(figures)));
    Value::from_iter(rows)
}

pub fn section(scores: &LinkTable) -> Markup {
    html! {
        h2 { "Beside two baselines" }
        p.note {
            "On " (caption(scores)) ". Popularity ranks a target by its number of links. Resource "
            "allocation ranks it by the neighbours that it shares with the source, and a neighbour "
            "with few links counts most."
        }
        (table(scores))
    }
}
