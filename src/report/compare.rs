//! A comparison's table, curves and page.

use anyhow::Result;
use maud::html;
use serde_json::json;

use super::chart::{Across, Curves, Figure};
use super::folder::{LOSS_BY_EPOCH, LOSS_BY_TIME, VAL_BY_EPOCH, VAL_BY_TIME};
use super::page::{plots, variants};
use super::table::{duration, magnitude, score};
use super::{Report, Subject, Table, figure};
use crate::config::Bytes;
use crate::data::wording::{counted, listed};
use crate::study::compare::{Comparison, Point, Standing, Trial, leaders};

/// A finished run, in a line.
pub fn trial_line(trial: &Trial) -> String {
    let Trial { variant, seed, split, summary, .. } = trial;
    let of_split = if *split > 0 { format!(", split {split}") } else { String::new() };
    format!(
        "{variant}, seed {seed}{of_split}: val {}, test {} at epoch {}",
        figure(summary.val),
        figure(summary.test),
        summary.best_epoch
    )
}

pub fn table(standings: &[Standing]) -> Table {
    let with_spread = |mean: Option<f64>, deviation: Option<f64>| {
        let spread = deviation.map(|deviation| format!(" ± {}", score(deviation)));
        Some(score(mean?) + &spread.unwrap_or_default())
    };
    let to_target = |standing: &Standing| {
        let Standing { reached, runs, .. } = *standing;
        let arrival = standing.epochs_to_target.zip(standing.seconds_to_target);
        let arrival = arrival.map_or("missed".to_owned(), |(epoch, seconds)| {
            format!("{epoch} ep, {}", duration(seconds))
        });
        let some = (1..runs).contains(&reached).then(|| format!(" ({reached}/{runs})"));
        standing.val.map(|_| arrival + &some.unwrap_or_default())
    };
    let bytes = |bytes: Option<u64>| Some(Bytes(bytes.filter(|&bytes| bytes > 0)?).to_string());
    Table::new(
        standings,
        |standing| &standing.label,
        &[
            ("test", &|standing| with_spread(standing.test, standing.test_deviation)),
            ("val", &|standing| with_spread(standing.val, standing.val_deviation)),
            ("loss", &|standing| standing.train_loss.map(score)),
            ("epoch", &|standing| standing.epoch_seconds.map(duration)),
            ("to target", &to_target),
            ("sparse", &|standing| standing.sparse_flops.map(magnitude)),
            ("dense", &|standing| standing.dense_flops.map(magnitude)),
            ("memory", &|standing| bytes(standing.peak_bytes)),
            ("GPU memory", &|standing| bytes(standing.device_bytes)),
        ],
    )
}

/// What the table says, and how to read it: a sentence each.
pub fn notes(comparison: &Comparison, standings: &[Standing]) -> Vec<String> {
    let mut notes = Vec::new();
    let validated = standings.iter().filter(|standing| standing.val.is_some()).count();
    let names = Vec::from_iter(leaders(standings).iter().map(|leader| &leader.label.variant));
    let best_way = if comparison.metric.merit(1.0) > 0.0 { "highest" } else { "lowest" };
    notes.extend((validated > 1).then(|| match &names[..] {
        [] => "One seed cannot tell a difference from chance; raise --seeds.".to_owned(),
        [best] => format!("{best} validates {best_way}, by more than two standard errors."),
        [best, close @ ..] => {
            format!("{best} validates {best_way}; within two standard errors: {}.", listed(close))
        }
    }));
    let splits = comparison.splits.len();
    let on_splits = if splits > 1 { format!(" on each of {splits} splits") } else { String::new() };
    notes.push(format!(
        "Scores are {}, the mean (± deviation) of {}; loss is the exact training loss at the end.",
        comparison.metric,
        counted(comparison.seeds, "seed") + &on_splits
    ));
    notes.extend(comparison.target().map(|target| {
        format!(
            "The target is a validation score of {}: median epochs and time, and (seeds that met it) unless all or none did.",
            score(target)
        )
    }));
    notes
        .push("Sparse and dense are FLOPs an epoch. Times leave out set-up and evaluation.".into());
    notes
}

fn figures(comparison: &Comparison) -> Result<Vec<Figure>> {
    let curves: Vec<_> =
        comparison.entries.iter().map(|entry| (&*entry.label.variant, entry.curve())).collect();
    let draw = |name, across, value: fn(&Point) -> Option<f64>, level| {
        let place = |point: &Point| {
            let x = if across == Across::Epochs { point.epoch.into() } else { point.seconds };
            Some((x, value(point)?))
        };
        let series =
            curves.iter().map(|(name, curve)| (*name, curve.iter().filter_map(place).collect()));
        Curves { across, series: series.collect(), level, zoom: true }.draw(name)
    };
    let target = comparison.target().map(|target| ("target", target));
    let [val_by_epoch, val_by_time] =
        ["epoch", "time"].map(|by| format!("Validation {} by {by}", comparison.metric));
    let (val, loss) = (|point: &Point| point.val, |point: &Point| Some(point.loss));
    let figures = [
        draw((VAL_BY_EPOCH, &val_by_epoch), Across::Epochs, val, target)?,
        draw((VAL_BY_TIME, &val_by_time), Across::Seconds, val, target)?,
        draw((LOSS_BY_EPOCH, "Training loss by epoch"), Across::Epochs, loss, None)?,
        draw((LOSS_BY_TIME, "Training loss by time"), Across::Seconds, loss, None)?,
    ];
    Ok(figures.into_iter().flatten().collect())
}

pub fn report(comparison: &Comparison, subject: Subject) -> Result<Report> {
    let (standings, figures) = (comparison.standings(), figures(comparison)?);
    let body = html! {
        (table(&standings))
        p.note { (notes(comparison, &standings).join(" ")) }
        (plots(&figures))
        p.note {
            "Curves are means over the seeds, as far as all went, and the scale leaves out their \
             first tenth. Their loss is that of the steps, with sampling and dropout."
        }
        (variants(standings.iter().map(|standing| &standing.label)))
    };
    let trials = || comparison.entries.iter().flat_map(|entry| &entry.trials);
    let curves = trials().flat_map(|trial| {
        trial.timeline().map(|(epoch, seconds)| {
            json!({
                "variant": trial.variant,
                "seed": trial.seed,
                "epoch": epoch.epoch,
                "seconds": seconds,
                "loss": epoch.loss,
                "val": epoch.val,
                "val_loss": epoch.val_loss,
                "split": trial.split,
            })
        })
    });
    Ok(Report {
        page: subject.page("Comparison", body)?,
        figures,
        preamble: trials().map(|trial| json!(trial)).collect(),
        variants: standings.iter().map(|standing| json!(standing)).collect(),
        curves: curves.collect(),
        winner: comparison.winner().map(|(_, config)| config.to_toml()).transpose()?,
    })
}
