//! The metrics, on logits small enough to score by hand.

use vrgnn::data::{Labels, Metric};
use vrgnn::model::{Detail, Objective, Outputs, Scorer, Scores};

fn score(labels: Labels, metric: Metric, classes: usize, logits: &[f32]) -> Scores {
    let objective = Objective::new(labels, classes);
    let nodes = Vec::from_iter(0..(logits.len() / classes) as u32);
    let mut scorer = Scorer::new(&objective, metric, Detail::Full, &[&nodes]);
    scorer.add(&Outputs { nodes: &nodes, logits, embeddings: &[] });
    scorer.finish().remove(0)
}

#[test]
fn accuracy_loss_and_the_classes_scores() {
    let logits = [2f32.ln(), 0.0, 0.0, 0.0, 2f32.ln(), 0.0, 0.0, 2f32.ln(), 0.0];
    let scores = score(Labels::Single(vec![0, 1, 0].into()), Metric::Accuracy, 3, &logits);
    assert_eq!(scores.score, Some(2.0 / 3.0));
    assert!((scores.loss.unwrap() - 16f64.ln() / 3.0).abs() < 1e-6);
    let classes: Vec<_> =
        scores.classes.iter().map(|class| (class.support, class.precision, class.recall)).collect();
    assert_eq!(classes, [(2, Some(1.0), Some(0.5)), (1, Some(0.5), Some(1.0)), (0, None, None)]);
}

#[test]
fn micro_f1_counts_logits_above_zero_and_skips_unknown_entries() {
    let labels = Labels::Multi(vec![1, 0, 1, -1, 1, 0].into());
    assert_eq!(
        score(labels, Metric::MicroF1, 2, &[1.0, 1.0, 0.0, 9.0, 3.0, -1.0]).score,
        Some(4.0 / 6.0)
    );
}

#[test]
fn two_class_roc_auc_ranks_by_the_difference_and_halves_ties() {
    // The differences are 30, 40, 40 and 50, which probabilities could not tell apart.
    let logits = [100.0, 130.0, 0.0, 40.0, 5.0, 45.0, -60.0, -10.0];
    assert_eq!(
        score(Labels::Single(vec![0, 0, 1, 1].into()), Metric::RocAuc, 2, &logits).score,
        Some(3.5 / 4.0)
    );
    assert_eq!(score(Labels::Single(vec![1; 4].into()), Metric::RocAuc, 2, &logits).score, None);
}

#[test]
fn roc_auc_skips_a_column_of_one_class() {
    let labels = Labels::Multi(vec![1, 1, 0, 0, 1, 1, 0, 1, -1].into());
    let logits = [3.0, 0.0, 1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 7.0];
    assert_eq!(score(labels, Metric::RocAuc, 3, &logits).score, Some((1.0 + 0.5) / 2.0));
}
