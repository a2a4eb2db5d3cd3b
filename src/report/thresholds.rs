//! What `evaluate` adds for two classes: how well the positives rank, and where to cut.

use std::fmt::Write;

use crate::data::Split;
use crate::data::wording::quoted;
use crate::model::{Cut, Ranking, Scores};
use anyhow::Result;
use serde_json::{Value, json};

use super::figure;

const TOP_COUNTS: [usize; 6] = [10, 20, 50, 100, 500, 1000];

/// Adds the figures of the positive class to `record`, and gives them as text.
pub fn describe(scores: &[Scores], class: usize, name: &str, record: &mut Value) -> Result<String> {
    let ranking = |part: usize| scores[part].ranking.as_ref().filter(|ranking| ranking.nodes() > 0);
    record["positive_class"] = json!(name);
    let mut text = format!("\n\nranked by the probability of {}:", quoted(name));
    for (index, part) in Split::PARTS.iter().enumerate() {
        let average = scores[index].classes.get(class).and_then(|class| class.average_precision);
        let tops = ranking(index).map(top_precisions).unwrap_or_default();
        record["average_precision"][part] = json!(average);
        record["precision_at"][part] =
            tops.iter().map(|(count, precision)| (count.to_string(), json!(precision))).collect();
        write!(text, "\n{part:<6}average precision {}", figure(average))?;
        for (place, (count, precision)) in tops.iter().enumerate() {
            write!(
                text,
                "{}{count}: {precision:.3}",
                if place == 0 { "; precision among the top " } else { ", " }
            )?;
        }
    }

    let best = ranking(1).and_then(Ranking::best_cut);
    let tested = best.zip(ranking(2)).map(|(best, test)| test.cut_at(best.threshold));
    let figures = |cut: Cut| json!({"taken": cut.taken, "precision": cut.precision, "recall": cut.recall, "f1": cut.f1});
    record["threshold"] = json!(best.map(|best| json!({"probability": best.threshold, "val": figures(best), "test": tested.map(figures)})));
    if let Some(best) = best {
        write!(
            text,
            "\n\nfrom a probability of {} up, which has the best F1 on val:",
            best.threshold
        )?;
    }
    for (part, Cut { taken, precision, recall, f1, .. }) in
        ["val", "test"].into_iter().zip(best.into_iter().chain(tested))
    {
        write!(
            text,
            "\n{part:<6}{taken} taken, precision {precision:.4}, recall {recall:.4}, f1 {f1:.4}"
        )?;
    }
    Ok(text)
}

fn top_precisions(ranking: &Ranking) -> Vec<(usize, f64)> {
    let counts = TOP_COUNTS.into_iter().filter(|&count| count <= ranking.nodes());
    counts.map(|count| (count, ranking.precision_at(count))).collect()
}
