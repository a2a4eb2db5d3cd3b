//! What SpSC claims about its ring.

use vrgnn::backend::{Backend, MovingAverage, OwnRow, Precision, Slots};
use vrgnn::check::Random;
use vrgnn::estimator::Estimator;

use super::graphs::{Recipe, SMALL};
use super::product::{Aggregator, Trainer, cpu};
use super::statistics::{assert_close, distance, flat, random_rows};
use super::{MODELS, SAMPLERS, settings};
use crate::oracle::estimator::Ring;
use crate::oracle::graph::Propagation;

fn state<'a, B: Backend>(aggregator: &'a Aggregator<B>) -> &'a MovingAverage<B> {
    let Estimator::MovingAverage { state, .. } = &aggregator.estimator else {
        panic!("the estimator keeps no moving average");
    };
    state
}

/// 300 steps in 50 epochs, so β halves at steps 120 and 240. A node comes back after 1 to 11 steps,
/// and each epoch ends with a short batch.
fn follow_eager_ring(backend: &mut impl Backend, flags: &str, is_ring: bool) {
    let recipe = Recipe { nodes: 40, edges: 80, hub: 9, train: 22, ..SMALL };
    let (dataset, config) = (recipe.build(), settings(&format!("{flags} --hidden 3 --epochs 50")));
    let graph = Propagation::new(&dataset.graph, config.model, |_| true);
    let mut aggregator = Aggregator::new(backend, &dataset, &config, OwnRow::Added);
    assert_eq!(state(&aggregator).slots != Slots::PerNode, is_ring, "{flags}");
    let mut ring = Ring::new((!flags.contains("sco")).then_some(config.chunks), config.debias);
    let random = &mut Random::new(4, Precision::F32);
    for step in 0..300 {
        let h = random_rows(recipe.nodes, 3, random);
        let old = flags.contains("scsc").then(|| random_rows(recipe.nodes, 3, random));
        let y = aggregator.step(&h, old.as_ref());

        let block = graph.sample(&config, step, 0, &Vec::from_iter(y.keys().copied()));
        let sampled = |rows| graph.aggregate(&block, false, rows, None);
        let beta = config.beta * [1.0, 0.5, 0.25][step as usize / 120];
        let expected = ring.step(step, beta, &sampled(&h), old.as_ref().map(sampled).as_ref());
        assert_close(&y, &expected, 1e-5, &format!("step {step} of `{flags}`"));
    }
}

#[test]
fn the_lazy_ring_equals_the_eager_algorithm_1() {
    for estimator in ["spsc", "scsc", "sco"] {
        for (chunks, beta) in [(1, 0.2), (5, 0.2), (8, 1.0), (9, 0.6)] {
            for debias in [true, false] {
                let flags = format!(
                    "--estimator {estimator} --chunks {chunks} --beta {beta} --debias={debias}"
                );
                follow_eager_ring(&mut cpu(), &flags, estimator != "sco" && chunks < 9);
            }
        }
    }
}

#[test]
#[cfg(feature = "cuda")]
fn the_lazy_ring_equals_the_eager_algorithm_1_on_cuda() {
    let cuda = &mut crate::emulator::open(Precision::F32);
    follow_eager_ring(cuda, "--estimator spsc --chunks 5 --debias=false", true);
    follow_eager_ring(cuda, "--estimator scsc --chunks 9", false);
}

/// The losses of twelve steps, followed by the final weights.
fn trajectory(recipe: Recipe, flags: &str) -> Vec<f64> {
    let config = settings(&format!("{flags} --layers 3 --dropout 0.2"));
    let mut cpu = cpu();
    let mut trainer = Trainer::new(&mut cpu, &recipe.build(), &config);
    [trainer.train(), flat(&trainer.weights())].concat()
}

fn models_and_samplers() -> impl Iterator<Item = String> {
    let pairs = MODELS.iter().flat_map(|model| SAMPLERS.map(|sampler| (model, sampler)));
    pairs.flat_map(|(model, sampler)| {
        [true, false].map(|debias| format!("--model {model} --sampler {sampler} --debias={debias}"))
    })
}

#[test]
fn spsc_with_more_chunks_than_steps_equals_sco() {
    // Enough nodes that the averages live in a ring, and not in a slot for each node.
    let recipe = Recipe { nodes: 700, ..SMALL };
    for flags in models_and_samplers() {
        let run = |estimator| trajectory(recipe, &format!("{flags} --estimator {estimator}"));
        let sco = run("sco");
        assert_eq!(run("spsc --chunks 13"), sco, "{flags}");
        assert!(
            distance(&run("spsc --chunks 2"), &sco) > 1e-3,
            "eviction changes nothing: {flags}"
        );
    }
}

#[test]
fn spsc_with_a_beta_of_1_equals_plain() {
    for flags in models_and_samplers() {
        let run = |estimator| trajectory(SMALL, &format!("{flags} --estimator {estimator}"));
        let plain = run("plain");
        assert_eq!(run("spsc --beta 1 --beta-schedule constant"), plain, "{flags}");
        assert!(
            distance(&run("spsc --beta 1"), &plain) > 1e-3,
            "halving β changes nothing: {flags}"
        );
    }
}

#[test]
fn the_ring_stops_growing_with_the_graph() {
    let bytes = |flags: &str, nodes: usize| {
        let dataset =
            Recipe { nodes, edges: 4 * nodes, hub: nodes / 2, train: nodes / 2, ..SMALL }.build();
        let task =
            vrgnn::train::Task::new(&dataset, &settings(&format!("{flags} --layers 3"))).unwrap();
        let of_hop = |hop: &vrgnn::sampler::HopPlan| {
            let estimator = Estimator::new(
                &mut cpu(),
                vrgnn::backend::Home::Device,
                &task.config,
                task.beta(),
                &task.wiring,
                hop,
                8,
            );
            let Ok(Estimator::MovingAverage { state, .. }) = estimator else { panic!("{flags}") };
            let words = [
                state.slot_of.len(),
                state.owner.len(),
                state.stamp.len(),
                state.mass.len(),
                state.found.len(),
                state.previous_mass.len(),
            ];
            4 * (words.iter().sum::<usize>() + state.mean.rows * state.mean.stride())
        };
        task.shape.hops.iter().map(of_hop).sum::<usize>()
    };
    for sampler in &SAMPLERS[1..] {
        let growth = |estimator| {
            let flags = format!("--sampler {sampler} --estimator {estimator}");
            bytes(&flags, 2000) - bytes(&flags, 1000)
        };
        // Three layers and a thousand more nodes: a slot each, against a stamp, a mass and a row.
        assert_eq!(growth("spsc"), 3 * 1000 * 4, "{sampler}");
        assert_eq!(growth("sco"), 3 * 1000 * (4 + 4 + 8 * 4), "{sampler}");
    }
}
