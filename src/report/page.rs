//! The frame of every `report.html`. Maud escapes all that is spliced in.

use std::path::Path;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chart::Figure;
use crate::config::Config;
use crate::data::wording::{counted, counted_edges, counted_features};
use crate::data::{Dataset, Source};
use crate::study::Label;

/// Even if text were to get past the escaping, the page could run and fetch nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// What a page is about.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub source: &'a Source,
    pub dataset: &'a Dataset,
    pub config: &'a Config,
}

impl Subject<'_> {
    /// Without its folder: reports get passed around.
    fn name(&self) -> String {
        let path = self.source.to_string();
        Path::new(&path).file_name().map_or(path.clone(), |name| name.display().to_string())
    }

    /// For variants, any of which may give a setting an effect.
    pub(super) fn page(&self, kind: &str, body: Markup) -> Result<String> {
        self.page_with(kind, body, &self.config.spelt())
    }

    /// With these settings at its end.
    pub(super) fn page_with(
        &self,
        kind: &str,
        body: Markup,
        settings: &[(String, String)],
    ) -> Result<String> {
        let Dataset { graph, features, class_names, links, .. } = self.dataset;
        let [train, val, test] = self.dataset.split_sizes(self.config.split)?;
        let example = if links.is_some() { "link" } else { "node" };
        let answer = if self.dataset.labels.are_quantities() { "target" } else { "class" };
        let directed = self.dataset.is_directed();
        let sparse_values = features.sparse().map(|sparse| sparse.values.len());
        let title = format!("{kind} on {}", self.name());
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { (title) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    header {
                        h1 { (title) }
                        p {
                            (counted(graph.nodes(), "node")) ", "
                            (counted_edges(graph.neighbors.len(), directed)) ", "
                            (counted_features(features.width, sparse_values))
                            @if links.is_none() { ", " (counted(class_names.len(), answer)) } "; "
                            (counted(train, example)) " to train on, " (counted(val, example))
                            " to validate, " (counted(test, example)) " to test"
                        }
                    }
                    main {
                        (body)
                        h2 { "Settings" }
                        dl.settings {
                            @for (key, value) in settings { div { dt { (key) } dd { (value) } } }
                        }
                    }
                    footer { "vrgnn " (env!("CARGO_PKG_VERSION")) }
                }
            }
        };
        Ok(page.into_string())
    }
}

/// Empty unless the data came from tables of which import left a column out.
pub fn columns_left_out(dataset: &Dataset) -> Markup {
    let schema = dataset.provenance.recipe.iter().map(|recipe| &recipe.schema);
    let of_nodes =
        schema.clone().flat_map(|schema| &schema.nodes).map(|it| (&it.kind, &it.columns));
    let of_edges = schema.flat_map(|schema| &schema.edges).map(|it| (&it.kind, &it.columns));
    let columns = of_nodes.chain(of_edges).flat_map(|(table, columns)| {
        let left_out = columns.iter().filter(|(_, column)| column.roles.is_empty());
        left_out.map(move |(name, column)| (table, name, column.why.as_deref()))
    });
    let columns = Vec::from_iter(columns);
    html! {
        @if !columns.is_empty() {
            h2 { "Columns left out" }
            table { tbody { @for (table, name, why) in columns { tr {
                th scope="row" { (name) }
                td { (table) }
                td { (why.unwrap_or_default()) }
            } } } }
        }
    }
}

pub fn plots(figures: &[Figure]) -> Markup {
    html! { .plots { @for figure in figures { (figure) } } }
}

/// What each variant changes, and why it failed if it did.
pub fn variants<'a>(labels: impl Iterator<Item = &'a Label>) -> Markup {
    html! {
        h2 { "Variants" }
        p.note { "Each takes the settings at the end of this page, but for these." }
        table { tbody { @for label in labels { tr {
            th scope="row" { (label.variant) }
            td {
                code { (label.settings) }
                @if let Some(problem) = &label.problem { pre { (problem) } }
            }
        } } } }
    }
}
