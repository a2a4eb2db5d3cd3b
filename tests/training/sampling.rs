//! The samplers' means and variances. Both back ends draw the same blocks, so the CPU stands for both.

use vrgnn::backend::{OwnRow, Precision};
use vrgnn::check::Random;
use vrgnn::config::ModelKind;

use super::graphs::{Recipe, SMALL};
use super::product::{Aggregator, Trainer, cpu};
use super::statistics::{Means, assert_close, flat, random_rows};
use super::{ESTIMATORS, MODELS, SAMPLERS, settings};
use crate::oracle::graph::Propagation;

#[test]
fn every_sampler_is_unbiased() {
    assert_samplers_are_unbiased(false);
}

#[test]
fn every_sampler_is_unbiased_with_edge_weights() {
    assert_samplers_are_unbiased(true);
}

fn assert_samplers_are_unbiased(weighted: bool) {
    let recipe =
        Recipe { nodes: 30, edges: 60, hub: 12, directed: true, train: 5, weighted, ..SMALL };
    let dataset = recipe.build();
    let h = random_rows(recipe.nodes, 3, &mut Random::new(1, Precision::F32));
    for (model, sampler) in MODELS.iter().flat_map(|model| SAMPLERS.map(|sampler| (model, sampler)))
    {
        let flags = format!(
            "--model {model} --sampler {sampler} --hidden 3 --batch-size 5 --fanout 3 --layer-size 8"
        );
        let config = settings(&flags);
        let graph = Propagation::new(&dataset.graph, config.model, |_| true);
        let exact = graph.aggregate(&graph.exact_block(&dataset.splits[0].train), false, &h, None);
        let own_row = if config.model == ModelKind::Gcn { OwnRow::Added } else { OwnRow::Omitted };
        let mut cpu = cpu();
        let mut aggregator = Aggregator::new(&mut cpu, &dataset, &config, own_row);
        let (mut means, mut one_draw) =
            (Means::expecting(flat(&exact)), Means::expecting(flat(&exact)));
        one_draw.add(&flat(&aggregator.step(&h, None)));
        assert_eq!(
            one_draw.is_biased(),
            sampler != "full",
            "only `full` keeps every edge: {flags}"
        );
        // Weights add variance, so the same resolution takes more draws.
        let draws = if weighted { 250_000 } else { 100_000 };
        (0..draws).for_each(|_| means.add(&flat(&aggregator.step(&h, None))));
        means.assert_unbiased(0.02, &flags);
    }
}

/// VR-GCN's Proposition 1, for one column: the variance of a sum that keeps k of the terms x.
pub fn sampling_variance(x: &[f64], k: usize) -> f64 {
    if k >= x.len() {
        return 0.0;
    }
    let (k, d) = (k as f64, x.len() as f64);
    let differences: f64 = x.iter().flat_map(|v| x.iter().map(move |w| (v - w).powi(2))).sum();
    (1.0 - (k - 1.0) / (d - 1.0)) / (2.0 * k) * differences
}

#[test]
fn neighbor_and_labor_have_the_variance_of_proposition_1() {
    let recipe = Recipe { nodes: 30, edges: 25, hub: 5, train: 1, ..SMALL };
    let dataset = recipe.build();
    let graph = Propagation::new(&dataset.graph, ModelKind::Gcn, |_| true);
    let h = random_rows(recipe.nodes, 1, &mut Random::new(2, Precision::F32));
    let x: Vec<f64> = graph.neighbors[0].iter().map(|&v| graph.weight(0, v) * h[&v][0]).collect();
    let (exact, degree) = (x.iter().sum::<f64>(), x.len());
    assert!(degree >= 5);
    let fanouts = [1, 2, degree / 2 + 1, degree - 1, degree, degree + 1];
    for (sampler, k) in
        ["neighbor", "labor"].iter().flat_map(|sampler| fanouts.map(|k| (sampler, k)))
    {
        let flags = format!("--sampler {sampler} --hidden 1 --fanout {k}");
        let mut cpu = cpu();
        let mut aggregator =
            Aggregator::new(&mut cpu, &dataset, &settings(&flags), OwnRow::Omitted);
        let variance = sampling_variance(&x, k);
        let mut squares = Means::expecting(vec![variance]);
        (0..20_000)
            .for_each(|_| squares.add(&[(aggregator.step(&h, None)[&0][0] - exact).powi(2)]));
        squares.assert_unbiased(0.06 * variance + 1e-5, &flags);
    }
}

#[test]
fn a_sampler_with_room_for_every_edge_equals_full() {
    let dataset = SMALL.build();
    let largest_degree = dataset.graph.degrees().max().unwrap();
    for (model, estimator) in MODELS.iter().flat_map(|model| ESTIMATORS.map(|e| (model, e))) {
        let [full, others @ ..] = SAMPLERS.map(|sampler| {
            let flags = format!(
                "--model {model} --estimator {estimator} --sampler {sampler} --layers 3 \
                 --dropout 0.3 --fanout {largest_degree} --layer-size {}",
                SMALL.nodes
            );
            let mut cpu = cpu();
            let mut trainer = Trainer::new(&mut cpu, &dataset, &settings(&flags));
            (trainer.train(), trainer.weights(), flags)
        });
        for (losses, weights, flags) in others {
            assert_eq!(losses, full.0, "{flags}");
            assert_close(&weights, &full.1, 0.0, &flags);
        }
    }
}
