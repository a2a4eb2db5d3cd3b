//! How a model does on the test nodes, beyond its one score.

use anyhow::Result;
use maud::{Markup, html};

use super::Table;
use super::chart::Plane;
use super::page::plots;
use super::table::score;
use crate::model::{ClassScore, Description, Ranking, Scores};

/// Empty if there is nothing to show.
pub fn section(model: &Description, scores: &Scores) -> Result<Markup> {
    let names = &model.class_names;
    let positive = model.positive_class.map(|class| &names[class]);
    let curve = scores.ranking.as_ref().filter(|ranking| ranking.positives() > 0).zip(positive);
    let figure = match curve {
        Some((ranking, class)) => precision_and_recall(ranking)
            .draw(("precision-recall.svg", &format!("Precision and recall of class {class}")))?,
        None => predicted_and_true(&scores.pairs)
            .draw(("predicted.svg", &format!("Predicted against true {}", names[0])))?,
    };
    let has_confusion = scores.confusion.iter().any(|&count| count > 0);
    let has_classes = !has_confusion && model.units.is_empty() && scores.loss.is_some();
    Ok(html! {
        @if figure.is_some() || has_confusion || has_classes { h2 { "On the test nodes" } }
        @if let Some(figure) = figure { (plots(&[figure])) }
        @if has_confusion {
            p.note { "The confusion matrix has a row for each true class, and a column for each predicted one." }
            (confusion(names, &scores.confusion))
        }
        @if has_classes { (by_class(names, &scores.classes)) }
    })
}

fn precision_and_recall(ranking: &Ranking) -> Plane<'static> {
    let mut points: Vec<(f64, f64)> = Vec::new();
    // A cut that finds no further positive adds nothing to the area.
    for cut in ranking.cuts() {
        if points.last().is_none_or(|&(recall, _)| recall < cut.recall) {
            points.push((cut.recall, cut.precision));
        }
    }
    points.insert(0, (0.0, points[0].1));
    let chance = ranking.positives() as f64 / ranking.nodes() as f64;
    Plane {
        captions: ["recall", "precision"],
        points,
        is_joined: true,
        guide: [(0.0, chance), (1.0, chance)],
    }
}

fn predicted_and_true(pairs: &[[f64; 2]]) -> Plane<'static> {
    let actual = || pairs.iter().map(|pair| pair[0]);
    let ends = [actual().fold(f64::MAX, f64::min), actual().fold(f64::MIN, f64::max)];
    let points = pairs.iter().map(|&pair| pair.into()).collect();
    Plane {
        captions: ["true", "predicted"],
        points,
        is_joined: false,
        guide: ends.map(|end| (end, end)),
    }
}

fn confusion(names: &[String], counts: &[u64]) -> Table {
    let row = |(name, counts): (&String, &[u64])| {
        (name.clone(), counts.iter().map(|count| Some(count.to_string())).collect())
    };
    let headings = Vec::from_iter(names.iter().map(String::as_str));
    Table::of_rows("class", &headings, names.iter().zip(counts.chunks(names.len())).map(row))
}

fn by_class(names: &[String], classes: &[ClassScore]) -> Table {
    let row = |(name, class): (&String, &ClassScore)| {
        let scores = [class.precision, class.recall, class.f1].map(|figure| figure.map(score));
        (name.clone(), [Some(class.support.to_string())].into_iter().chain(scores).collect())
    };
    let headings = ["nodes", "precision", "recall", "f1"];
    Table::of_rows("class", &headings, names.iter().zip(classes).map(row))
}
