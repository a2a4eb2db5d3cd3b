//! A variance study's table, plots and page.

use anyhow::Result;
use maud::html;
use serde_json::json;

use super::chart::{Across, Bars, Curves};
use super::folder::{CORRELATION, ERROR, ERROR_WITH_DROPOUT};
use super::page::{plots, variants};
use super::table::rounded;
use super::{Report, Subject, Table};
use crate::data::wording::counted;
use crate::study::correlation::Correlation;
use crate::study::variance::{Finding, Reference};

fn share(value: Option<f64>) -> Option<String> {
    value.map(|value| format!("{value:.3}"))
}

pub fn table(findings: &[Finding]) -> Table {
    Table::new(
        findings,
        |finding| &finding.label,
        &[
            ("noise", &|finding| share(finding.noise)),
            ("bias", &|finding| share(finding.bias)),
            ("noise with dropout", &|finding| share(finding.noise_with_dropout)),
            ("bias with dropout", &|finding| share(finding.bias_with_dropout)),
        ],
    )
}

/// How to read the table: a sentence each.
pub fn notes(reference: &Reference) -> Vec<String> {
    let Reference { train_steps, warmup_epochs, samples, .. } = *reference;
    let mut notes = vec![
        format!(
            "Figures are errors against the exact gradient of the same batch, in units of the whole gradient's norm ({}).",
            rounded(reference.gradient_norm)
        ),
        format!(
            "For scale, the choice of batch alone gives exact training a noise of {:.3}.",
            reference.batch_noise
        ),
    ];
    notes.extend(reference.dropout_noise.map(|noise| {
        format!("Dropout alone gives it {noise:.3}, which the noise with dropout includes.")
    }));
    notes.push(format!(
        "From {} after {} of training and {} of warm-up; a bias under {:.2} of the noise may be chance.",
        counted(samples, "gradient"),
        counted(train_steps, "step"),
        counted(warmup_epochs, "epoch"),
        f64::from(samples).sqrt().recip(),
    ));
    notes
}

pub fn correlation_table(layers: &[Correlation]) -> Table {
    let row = |layer: &Correlation| {
        (layer.layer.to_string(), vec![share(layer.feature), share(layer.neighbor)])
    };
    Table::of_rows(
        "layer",
        &["feature correlation", "neighbour correlation"],
        layers.iter().map(row),
    )
}

pub fn correlation_note(layers: &[Correlation]) -> String {
    let masks = counted(layers.first().map_or(0, |layer| layer.masks), "dropout mask");
    format!(
        "Mean correlations over {masks}: of two columns of a row, and of two rows that one node aggregates. CVD assumes that the second is 0."
    )
}

pub fn report(
    reference: &Reference,
    findings: &[Finding],
    correlations: &[Correlation],
    subject: Subject,
) -> Result<Report> {
    let draw = |name, errors: fn(&Finding) -> Option<[f64; 2]>, level: Option<(_, f64)>| {
        let groups =
            findings.iter().filter_map(|found| Some((&*found.label.variant, errors(found)?)));
        let level = level.filter(|&(_, noise)| noise >= 1e-3);
        Bars { kinds: ["noise", "bias"], groups: groups.collect(), level }.draw(name)
    };
    let figures = [
        draw(
            (ERROR, "Gradient error, relative to the exact gradient"),
            |found| Some([found.noise?, found.bias?]),
            Some(("noise of the batches alone", reference.batch_noise)),
        )?,
        draw(
            (ERROR_WITH_DROPOUT, "Gradient error with dropout"),
            |found| Some([found.noise_with_dropout?, found.bias_with_dropout?]),
            reference.dropout_noise.map(|noise| ("noise of dropout alone", noise)),
        )?,
    ];
    let by_layer = |value: fn(&Correlation) -> Option<f64>| {
        correlations.iter().filter_map(|layer| Some((layer.layer as f64, value(layer)?))).collect()
    };
    let series = vec![
        ("feature", by_layer(|layer| layer.feature)),
        ("neighbour", by_layer(|layer| layer.neighbor)),
    ];
    let curves = Curves { across: Across::Layers, series, level: Some(("", 0.0)), zoom: false };
    let correlation_plot =
        curves.draw((CORRELATION, "Correlation of activations under dropout"))?;
    let mut figures = Vec::from_iter(figures.into_iter().flatten());
    let body = html! {
        (table(findings))
        p.note { (notes(reference).join(" ")) }
        (plots(&figures))
        @if !correlations.is_empty() {
            h2 { "Correlation of activations" }
            (correlation_table(correlations))
            p.note { (correlation_note(correlations)) }
            (plots(correlation_plot.as_slice()))
        }
        (variants(findings.iter().map(|finding| &finding.label)))
    };
    figures.extend(correlation_plot);
    let layers = correlations.iter().map(|layer| json!(layer));
    Ok(Report {
        page: subject.page("Gradient variance", body)?,
        figures,
        preamble: [json!(reference)].into_iter().chain(layers).collect(),
        variants: findings.iter().map(|finding| json!(finding)).collect(),
        curves: Vec::new(),
        winner: None,
    })
}
