//! Both back ends against the oracle, step after step.
//!
//! In each step the oracle takes the product's weights, but keeps its own blocks, masks, histories
//! and rings, and its Adam takes the product's gradients. Adam divides by a gradient's size, so a
//! free-running oracle would turn a rounding in a tiny gradient into a whole step of a weight.

use vrgnn::backend::cpu::Cpu;
use vrgnn::backend::{Backend, Precision};
use vrgnn::check::rounded;
use vrgnn::config::{ModelKind, SamplerKind};

use super::combinations::*;
use super::gradients::{Expectation, tolerance};
use super::graphs::{self, Recipe, SMALL};
use super::lazy_adam::{Update, updates};
use super::product::Trainer;
use super::statistics::{assert_close, distance, flat, largest};
use super::{ESTIMATORS, MODELS, SAMPLERS, settings};
use crate::oracle::Oracle;
use crate::oracle::functions::{Optimized, Rates};
use crate::oracle::model::{Parameters, is_trained};
use crate::oracle::norm::MOMENTUM;

/// The weights as the forward pass reads them: products take theirs in the back end's precision.
fn as_read(weights: &Parameters, precision: Precision) -> Parameters {
    let mut weights = weights.clone();
    for (name, values) in &mut weights {
        if name.ends_with("weight") && !name.contains("norm") {
            values.iter_mut().for_each(|value| *value = rounded(*value as f32, precision).into());
        }
    }
    weights
}

/// The values that Adam updates.
fn trained(tensors: &Parameters) -> Vec<f64> {
    let trained = tensors.iter().filter(|(name, _)| is_trained(name));
    trained.flat_map(|(_, values)| values).copied().collect()
}

fn sorted(nodes: &[u32]) -> Vec<u32> {
    let mut nodes = nodes.to_vec();
    nodes.sort();
    nodes
}

pub fn follow(backend: &mut impl Backend, recipe: Recipe, flags: &str) {
    follow_and_inspect(backend, recipe, flags, &mut |_, _| {});
}

/// `inspect` gets each step's expectation, and the product's gradients, which have met it.
pub fn follow_and_inspect(
    backend: &mut impl Backend,
    recipe: Recipe,
    flags: &str,
    inspect: &mut dyn FnMut(&mut Expectation, &Parameters),
) {
    let (dataset, config) = (recipe.build(), settings(flags));
    let precision = backend.precision();
    let tolerance = tolerance(precision);
    let mut oracle = Oracle::new(&dataset, &config);
    let mut trainer = Trainer::new(backend, &dataset, &config);
    let mut weights = trainer.weights();
    let zeros = oracle.model.zeros();
    assert!(weights.keys().eq(zeros.keys()), "{flags}");
    let mut adam = Optimized {
        weights: vec![],
        first_moments: trained(&zeros),
        second_moments: trained(&zeros),
    };
    // Where every step has the same blocks, the batch's order changes only roundings.
    let reads_all_or_no_edges =
        config.sampler == SamplerKind::Full || config.model == ModelKind::Mlp;
    let order_is_free = reads_all_or_no_edges && oracle.steps_per_epoch() == 1;

    for step in 0..trainer.task.total_steps {
        let context = &format!("step {step} of `{flags}` on {recipe:?}");
        let read = as_read(&weights, precision);
        let frozen = oracle.advance(&read);
        let mut expected = Expectation::new(&mut oracle, &frozen, &read, precision);
        let expected_loss = expected.loss;
        let (loss, gradients) = (trainer.step(), trainer.gradients());
        if order_is_free {
            assert_eq!(sorted(&trainer.nodes(0)), sorted(&frozen.batch), "{context}");
        } else {
            assert_eq!(trainer.nodes(0), frozen.batch, "{context}");
        }
        let allowed = tolerance / 4.0 * expected_loss.max(1.0);
        assert!(
            (loss - expected_loss).abs() <= allowed,
            "loss {loss}, not {expected_loss}: {context}"
        );
        if let Err(error) = expected.check(&gradients) {
            panic!("{error}: {context}");
        }
        inspect(&mut expected, &gradients);

        adam.weights = trained(&weights);
        let number = f64::from(step + 1);
        let rates = Rates { number, learning_rate: config.lr, decay: config.weight_decay };
        let updates = updates(&trainer.task, &gradients);
        for (index, gradient) in trained(&gradients).into_iter().enumerate() {
            match updates[index] {
                Update::Dense => adam.update_one(index, gradient, rates),
                Update::Lazy => adam.update_one_lazily(index, gradient, rates),
                Update::Skipped => {}
            }
        }
        weights = trainer.weights();
        for (name, expected) in &frozen.running_figures {
            assert_eq!(largest(&gradients[name]), 0.0, "the gradient of {name}: {context}");
            // The bound follows the change, which is a small share of the figure itself.
            let allowed = tolerance * distance(expected, &read[name]).max(MOMENTUM);
            let error = distance(&weights[name], expected);
            assert!(error <= allowed, "{name} is off by {error:.1e}: {context}");
        }
        let error = distance(&trained(&weights), &adam.weights);
        assert!(error <= 1e-6, "the weights are off by {error:.1e}: {context}");
    }

    // Out of order, with the isolated node and the hub.
    let targets: Vec<u32> = (1..recipe.nodes as u32).rev().step_by(7).chain([0]).collect();
    let (actual, expected) = (trainer.infer(&targets), oracle.infer(&as_read(&weights, precision)));
    for (actual, expected) in [(actual.0, expected.0), (actual.1, expected.1)] {
        assert_eq!(actual.len(), targets.len());
        let allowed = tolerance * largest(&flat(&expected));
        assert_close(
            &actual,
            &expected,
            allowed,
            &format!("inference after `{flags}` on {recipe:?}"),
        );
    }
}

/// Every `stride`-th combination, for three epochs, across a change of β.
fn follow_combinations(backend: &mut impl Backend, combinations: &[String], stride: usize) {
    for (index, flags) in combinations.iter().enumerate().step_by(stride) {
        // In bf16 a rounding often carries a value across ReLU's bend, where the gradient jumps.
        let relu = backend.precision() == Precision::F32 && index % 3 == 0;
        let activation = if relu { "relu" } else { "elu" };
        follow(backend, graphs::in_turn(index), &format!("{flags} --activation {activation}"));
    }
}

/// Every `stride`-th of the runs on wide features, dense and sparse.
fn follow_wide_features(backend: &mut impl Backend, stride: usize) {
    let runs = [narrowing_combinations(), sparse_combinations()].concat();
    for (recipe, flags) in runs.iter().step_by(stride) {
        follow(backend, *recipe, flags);
    }
}

pub const HOSTILE: [(Recipe, &str); 11] = [
    (Recipe { edges: 0, hub: 0, ..SMALL }, "--hidden 3"),
    (
        Recipe { nodes: 700, hub: 600, directed: true, train: 300, ..SMALL },
        "--batch-size 299 --layer-size 300 --fanout 280",
    ),
    (Recipe { train: 3, ..SMALL }, "--batch-size 1 --layers 3"),
    (Recipe { train: 1, classes: 2, ..SMALL }, "--inductive"),
    (Recipe { nodes: 20, hub: 5, train: 20, ..SMALL }, "--batch-size 1000 --layers 4"),
    (Recipe { features: 1, classes: 1, multi_label: true, ..SMALL }, "--hidden 1"),
    (Recipe { features: 602, classes: 41, ..SMALL }, "--hidden 100 --norm layer --batch-size 12"),
    (
        Recipe { features: 1433, classes: 47, multi_label: true, ..SMALL },
        "--layers 1 --batch-size 12",
    ),
    (SMALL, "--layers 1 --preaggregate --dense-layers 2"),
    (Recipe { train: 2, ..SMALL }, "--batch-size 1 --layers 1 --head --norm batch --epochs 1"),
    (
        Recipe { nodes: 700, hub: 600, features: 70, sparse: true, train: 300, ..SMALL },
        "--batch-size all --norm batch --residual --dropout-first --epochs 2",
    ),
];

/// Each hostile graph with every `stride`-th estimator, and with samplers and models in turn.
fn follow_hostile_graphs(backend: &mut impl Backend, stride: usize) {
    for (i, (recipe, flags)) in HOSTILE.into_iter().enumerate() {
        for (j, estimator) in ESTIMATORS.iter().enumerate().skip(i % stride).step_by(stride) {
            let (sampler, model) = (SAMPLERS[(i + j) % 4], MODELS[(i + j / 2) % 2]);
            let choices = format!("--model {model} --sampler {sampler} --estimator {estimator}");
            follow(backend, recipe, &format!("{flags} {choices} --dropout 0.2 --max-steps 5"));
        }
    }
}

#[test]
fn cpu_follows_every_combination_in_f32() {
    follow_combinations(&mut Cpu::new(Precision::F32), &every_combination(), 1);
}

#[test]
fn cpu_follows_every_combination_in_bf16() {
    follow_combinations(&mut Cpu::new(Precision::Bf16), &every_combination(), 1);
}

#[test]
fn cpu_follows_every_kind_of_layer() {
    follow_combinations(&mut Cpu::new(Precision::F32), &layer_combinations(), 1);
    follow_combinations(&mut Cpu::new(Precision::Bf16), &layer_combinations(), 1);
}

/// GAT on every `stride`-th hostile graph, with its estimators and the samplers in turn.
fn follow_attention(backend: &mut impl Backend, stride: usize) {
    follow_combinations(backend, &attention_combinations(), stride);
    let attending = HOSTILE.into_iter().filter(|(_, flags)| !flags.contains("--preaggregate"));
    for (index, (recipe, flags)) in attending.enumerate().step_by(stride) {
        let choices = format!(
            "--model gat --sampler {} --estimator {}",
            SAMPLERS[(index + 3) % 5],
            ESTIMATORS[index % 2]
        );
        // One step on such wide rows makes the products large, unless the rows are scaled. The
        // vectors' gradients are then small differences of large sums, which float32 cannot hold to
        // this tolerance. The operation's own cases cover large scores.
        let scaling = if recipe.features > 1000 { "--normalize row" } else { "" };
        follow(
            backend,
            recipe,
            &format!("{flags} {choices} --dropout 0.2 --max-steps 3 {scaling}"),
        );
    }
}

#[test]
fn cpu_follows_attention_and_labor() {
    follow_attention(&mut Cpu::new(Precision::F32), 1);
    follow_attention(&mut Cpu::new(Precision::Bf16), 1);
}

#[test]
#[cfg(feature = "cuda")]
fn cuda_follows_attention_and_labor() {
    follow_attention(&mut crate::emulator::open(Precision::F32), 1);
    follow_attention(&mut crate::emulator::open(Precision::Bf16), 3);
}

#[test]
fn cpu_follows_on_wide_and_sparse_features() {
    follow_wide_features(&mut Cpu::new(Precision::F32), 1);
    follow_wide_features(&mut Cpu::new(Precision::Bf16), 1);
}

/// Every `stride`-th run of every kind, with weights on the edges. A third of them learn quantities.
fn follow_weights_and_quantities(backend: &mut impl Backend, stride: usize) {
    let flags = [every_combination(), layer_combinations(), attention_combinations()].concat();
    let small = flags.into_iter().enumerate().map(|(index, flags)| (graphs::in_turn(index), flags));
    let hostile = HOSTILE.map(|(recipe, flags)| (recipe, format!("{flags} --max-steps 3")));
    let runs = small.chain(narrowing_combinations()).chain(sparse_combinations()).chain(hostile);
    for (index, (recipe, flags)) in runs.enumerate().step_by(stride) {
        let regression = index % 3 == 0
            && recipe.train > 10
            && recipe.classes > 1
            && !flags.contains("--class-weights");
        follow(
            backend,
            Recipe { weighted: true, regression, ..recipe },
            &format!("{flags} --activation elu"),
        );
    }
}

#[test]
fn cpu_follows_with_weights_and_quantities() {
    follow_weights_and_quantities(&mut Cpu::new(Precision::F32), 1);
    follow_weights_and_quantities(&mut Cpu::new(Precision::Bf16), 5);
}

#[test]
#[cfg(feature = "cuda")]
fn cuda_follows_with_weights_and_quantities() {
    follow_weights_and_quantities(&mut crate::emulator::open(Precision::F32), 5);
    follow_weights_and_quantities(&mut crate::emulator::open(Precision::Bf16), 23);
}

#[test]
fn cpu_follows_on_hostile_graphs() {
    follow_hostile_graphs(&mut Cpu::new(Precision::F32), 1);
    follow_hostile_graphs(&mut Cpu::new(Precision::Bf16), 2);
}

#[test]
#[cfg(feature = "cuda")]
fn cuda_follows_every_combination_in_f32() {
    follow_combinations(&mut crate::emulator::open(Precision::F32), &every_combination(), 1);
}

#[test]
#[cfg(feature = "cuda")]
fn cuda_follows_combinations_in_bf16() {
    follow_combinations(&mut crate::emulator::open(Precision::Bf16), &every_combination(), 3);
}

#[test]
#[cfg(feature = "cuda")]
fn cuda_follows_every_kind_of_layer() {
    follow_combinations(&mut crate::emulator::open(Precision::F32), &layer_combinations(), 1);
    follow_combinations(&mut crate::emulator::open(Precision::Bf16), &layer_combinations(), 7);
}

#[test]
#[cfg(feature = "cuda")]
fn cuda_follows_on_wide_and_sparse_features() {
    follow_wide_features(&mut crate::emulator::open(Precision::F32), 1);
    follow_wide_features(&mut crate::emulator::open(Precision::Bf16), 5);
}

#[test]
#[cfg(feature = "cuda")]
fn cuda_follows_on_hostile_graphs() {
    follow_hostile_graphs(&mut crate::emulator::open(Precision::F32), 2);
    follow_hostile_graphs(&mut crate::emulator::open(Precision::Bf16), 6);
}
