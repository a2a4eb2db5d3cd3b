//! What VR-GCN proves about `cv` and `cvd`.

use std::collections::BTreeMap;

use vrgnn::backend::{OwnRow, Precision};
use vrgnn::check::Random;
use vrgnn::config::ModelKind;

use super::graphs::{Recipe, SMALL};
use super::product::{Aggregator, Trainer, cpu};
use super::sampling::sampling_variance;
use super::statistics::{Means, flat, random_rows};
use super::{MODELS, SAMPLERS, settings};
use crate::oracle::Oracle;
use crate::oracle::functions::add_scaled;
use crate::oracle::graph::{Propagation, Rows, plus};

pub const ALL_TRAINING: Recipe = Recipe { nodes: 24, edges: 60, hub: 8, train: 24, ..SMALL };

/// With frozen weights, each epoch's largest gap between a step's loss and its batch's exact loss.
pub fn gaps_by_epoch(recipe: Recipe, flags: &str) -> Vec<f64> {
    let (dataset, config) = (recipe.build(), settings(&format!("{flags} --lr 0 --fanout 1")));
    let (oracle, mut cpu) = (Oracle::new(&dataset, &config), cpu());
    let mut trainer = Trainer::new(&mut cpu, &dataset, &config);
    let (logits, _) = oracle.infer(&trainer.weights());
    let mut gap = || {
        let loss = trainer.step();
        (loss - oracle.loss(&logits, &trainer.nodes(0), None).0).abs()
    };
    let mut epoch = || (0..oracle.steps_per_epoch()).map(|_| gap()).max_by(f64::total_cmp).unwrap();
    (0..config.epochs).map(|_| epoch()).collect()
}

#[test]
fn cv_is_exact_after_one_pass_over_all_nodes_for_each_layer() {
    for (model, sampler) in MODELS
        .iter()
        .chain(&["gat --heads 3"])
        .flat_map(|model| SAMPLERS[1..].iter().map(move |s| (model, s)))
    {
        for layers in [2, 3, 4] {
            let flags = format!(
                "--model {model} --sampler {sampler} --layer-size 2 --layers {layers} --epochs 6"
            );
            let gaps = gaps_by_epoch(ALL_TRAINING, &format!("{flags} --estimator cv"));
            assert!(gaps[0] > 1e-3, "an empty history is not exact: {gaps:?}: {flags}");
            assert!(gaps[layers..].iter().all(|&gap| gap < 2e-6), "{gaps:?}: {flags}");
        }
    }
}

#[test]
fn passes_over_the_training_nodes_alone_do_not_make_cv_exact() {
    let gaps = gaps_by_epoch(SMALL, "--estimator cv --layers 2 --epochs 3");
    assert!(gaps[2] > 1e-3, "{gaps:?}");
}

/// By tensor: the means of an estimator's gradients, once its histories have settled.
fn mean_gradients(
    recipe: Recipe,
    model: &str,
    flags: &str,
    epochs: u32,
) -> BTreeMap<String, Means> {
    let (dataset, model) = (recipe.build(), format!("--model {model} --layers 3 --norm layer"));
    let config = settings(&format!("{model} {flags} --lr 0 --batch-size 8"));
    let mut cpu = cpu();
    let mut trainer = Trainer::new(&mut cpu, &dataset, &config);
    let weights = trainer.weights();
    let mut whole =
        Oracle::new(&dataset, &settings(&format!("{model} --sampler full --batch-size 24")));
    let frozen = whole.advance(&weights);
    let exact = whole.loss_and_gradients(&frozen, &weights).1;

    let steps = trainer.task.steps_per_epoch;
    let mut means =
        BTreeMap::from_iter(exact.into_iter().map(|(name, exact)| (name, Means::expecting(exact))));
    for epoch in 0..epochs {
        // The batches of an epoch are not independent, so an epoch's mean is one draw.
        let mut draw = whole.model.zeros();
        for _ in 0..steps {
            trainer.step();
            for (name, gradient) in trainer.gradients() {
                add_scaled(draw.get_mut(&name).unwrap(), 1.0 / f64::from(steps), &gradient);
            }
        }
        if epoch >= 3 {
            means.iter_mut().for_each(|(name, means)| means.add(&draw[name]));
        }
    }
    means
}

#[test]
fn the_gradient_of_cv_is_unbiased_as_in_lemma_2() {
    let multi_label = Recipe { multi_label: true, gaps: false, ..ALL_TRAINING };
    for (recipe, model, sampler, epochs) in
        [(ALL_TRAINING, "gcn", "neighbor", 3000), (multi_label, "sage", "ladies", 7000)]
    {
        let flags = |estimator| format!("--sampler {sampler} --estimator {estimator}");
        for (name, means) in mean_gradients(recipe, model, &flags("cv"), epochs) {
            means.assert_unbiased(0.05 * means.largest_expected(), &format!("{name} of {model}"));
        }
        let plain = mean_gradients(recipe, model, &flags("plain"), 500);
        assert!(plain.values().any(Means::is_biased), "{model}");
    }
}

/// VR-GCN's A.1 to A.4, with the rows' noise uniform in (−1, 1), whose variance is a third.
#[test]
fn one_aggregation_has_the_variances_of_the_appendix() {
    const WIDTH: usize = 16;
    let recipe = Recipe { nodes: 12, edges: 12, hub: 6, train: 1, ..SMALL };
    let dataset = recipe.build();
    let graph = Propagation::new(&dataset.graph, ModelKind::Gcn, |_| true);
    let random = &mut Random::new(3, Precision::F32);
    let mu = random_rows(recipe.nodes, WIDTH, random);
    let mut draw = || -> Rows { plus(random_rows(recipe.nodes, WIDTH, random), 1.0, &mu) };
    let exact = flat(&graph.sum(&graph.exact_block(&[0]), false, &mu));
    let (neighbors, weight) = (&graph.neighbors[0], |v: &u32| graph.weight(0, *v));
    let exact_variance = neighbors.iter().map(|v| weight(v).powi(2) / 3.0).sum::<f64>();

    for k in [1, 3, neighbors.len()] {
        let ratio = neighbors.len() as f64 / k as f64;
        let terms = |j: usize| Vec::from_iter(neighbors.iter().map(|v| weight(v) * mu[v][j]));
        let of_sampling =
            (0..WIDTH).map(|j| sampling_variance(&terms(j), k)).sum::<f64>() / WIDTH as f64;
        for (estimator, variance) in [
            ("cvd", exact_variance),
            ("plain", ratio * exact_variance + of_sampling),
            ("cv", (2.0 * ratio - 1.0) * exact_variance),
        ] {
            let flags = format!("--estimator {estimator} --fanout {k} --hidden {WIDTH}");
            let mut cpu = cpu();
            let mut aggregator =
                Aggregator::new(&mut cpu, &dataset, &settings(&flags), OwnRow::Omitted);
            let (mut means, mut squares) =
                (Means::expecting(exact.clone()), Means::expecting(vec![variance]));
            let companion = (estimator == "cvd").then_some(&mu);
            for _ in 0..5000 {
                aggregator.set_history(companion.unwrap_or(&draw()));
                let z = flat(&aggregator.step(&draw(), companion));
                means.add(&z);
                squares
                    .add(&[z.iter().zip(&exact).map(|(z, e)| (z - e).powi(2)).sum::<f64>()
                        / WIDTH as f64]);
            }
            means.assert_unbiased(0.1 * variance.sqrt(), &flags);
            squares.assert_unbiased(0.05 * variance, &flags);
        }
    }
}
