use vrgnn::check::{count_answers, count_not_finite, thin_edges};
use vrgnn::data::Labels;

use super::rows_of;
use crate::oracle::functions::Row;

pub fn thin_edges(case: &thin_edges::Case) -> Vec<Row> {
    let fanout = case.shape.fanout;
    let mut offsets = vec![0.0];
    let mut columns = vec![];
    let mut scales = vec![];
    let mut weights = vec![];
    for &node in &case.step.nodes {
        let list = &case.graph.rows[node as usize];
        let mut kept = list.clone();
        let mut factor = 1.0;
        if list.len() > fanout {
            let start = case.thinning.key.at(node).below(list.len() as u64) as usize;
            kept = (0..fanout).map(|draw| list[(start + draw * list.len()) / fanout]).collect();
            factor = list.len() as f32 / fanout as f32;
        }
        columns.extend(kept.iter().map(|&column| f64::from(column)));
        weights
            .extend(kept.iter().map(|&column| f64::from(case.graph.weight(node as usize, column))));
        offsets.push(columns.len() as f64);
        scales.push(f64::from(case.graph.row_scales[node as usize] * factor));
    }
    let mut outputs = vec![offsets, columns, scales];
    outputs.extend(case.shape.degrees.is_weighted.then_some(weights));
    outputs
}

pub fn count_answers(case: &count_answers::Case) -> Vec<Row> {
    let classes = case.shape.classes;
    let answers = &case.answers;
    let weight =
        |outcome: usize| answers.class_weights.as_ref().map_or(1.0, |all| all[outcome].into());
    let mut loss = 0.0;
    let mut not_finite = 0.0;
    let mut right_nodes = 0.0;
    let mut of_classes = vec![[0.0; 4]; classes];
    let mut confusion = vec![0.0; if case.counters.has_confusion { classes * classes } else { 0 }];
    for (logits, &node) in rows_of(&answers.logits).iter().zip(&answers.step.nodes) {
        if logits.iter().any(|logit| !logit.is_finite()) {
            not_finite += 1.0;
            continue;
        }
        // For each class: whether it is predicted, and whether the node has it, if that is known.
        let outcomes: Vec<(bool, Option<bool>)> = match &answers.labels {
            Labels::Single(labels) => {
                let label = labels[node as usize] as usize;
                let largest = logits.iter().copied().fold(f64::MIN, f64::max);
                let predicted = logits.iter().position(|&logit| logit == largest).unwrap();
                let total: f64 = logits.iter().map(|logit| (logit - logits[label]).exp()).sum();
                loss += weight(label) * total.ln();
                if let Some(count) = confusion.get_mut(label * classes + predicted) {
                    *count += 1.0;
                }
                (0..classes).map(|class| (class == predicted, Some(class == label))).collect()
            }
            Labels::Multi(flags) => {
                let flags = &flags[node as usize * classes..][..classes];
                for class in (0..classes).filter(|&class| flags[class] >= 0) {
                    let against = if flags[class] == 1 { -logits[class] } else { logits[class] };
                    loss += weight(2 * class + flags[class] as usize) * against.exp().ln_1p();
                }
                let outcome =
                    |(&logit, &flag): (&f64, &i8)| (logit > 0.0, (flag >= 0).then_some(flag == 1));
                logits.iter().zip(flags).map(outcome).collect()
            }
            Labels::Quantities(_) => unreachable!(),
        };
        let is_right = |&(predicted, actual): &(bool, Option<bool>)| actual != Some(!predicted);
        right_nodes += f64::from(outcomes.iter().all(is_right));
        for (counts, (predicted, actual)) in of_classes.iter_mut().zip(outcomes) {
            let added = actual.map_or([false, false, false, true], |actual| {
                [actual && predicted, predicted, actual, false]
            });
            counts.iter_mut().zip(added).for_each(|(count, added)| *count += f64::from(added));
        }
    }
    let terms = if let Labels::Multi(_) = answers.labels { classes } else { 1 };
    let counts = [vec![not_finite, right_nodes], of_classes.concat(), confusion];
    vec![vec![loss / (case.shape.rows.live * terms) as f64], counts.concat()]
}

pub fn count_not_finite(case: &count_not_finite::Case) -> Vec<Row> {
    vec![vec![count_not_finite::EARLIER_COUNT as f64 + case.shape.not_finite as f64]]
}
