//! Relations and the projection against the oracle, and what the samplers promise each relation.

use vrgnn::backend::cpu::Cpu;
use vrgnn::backend::{Backend, Precision};
use vrgnn::check::Random;
use vrgnn::model::Architecture;

use super::control_variate::{ALL_TRAINING, gaps_by_epoch};
use super::graphs::{Recipe, SMALL, SPARSE, WIDE};
use super::product::{Trainer, cpu};
use super::statistics::{Means, flat, random_rows};
use super::steps::{HOSTILE, follow};
use super::{ESTIMATORS, MODELS, SAMPLERS, settings};
use crate::oracle::graph::{Block, Propagation};
use crate::oracle::relations::{propagations, side_by_side};

/// Each estimator meets each sampler and model. The other settings have periods that share no factor with those.
fn relation_runs() -> Vec<(Recipe, String)> {
    const EXTRAS: [&str; 7] = [
        "--relations kind --dropout 0.3",
        "--relations direction --layers 3 --norm layer --head --dropout 0.2 --debias=false",
        "--relations kind --project 4 --dropout 0.2 --input-dropout 0.4",
        "--relations kind --dropout-first --dropout 0.2 --dense-layers 2 --inductive",
        "--relations kind --preaggregate --dropout 0.2 --residual --chunks 1",
        "--relations direction --project 11 --preaggregate --input-dropout 0 --dropout 0.3 --dropout-first",
        "--relations kind --layers 1 --input-dropout 0.3 --normalize standardize",
    ];
    let mut runs = vec![];
    for estimator in ESTIMATORS {
        for (sampler, model) in SAMPLERS.iter().flat_map(|it| MODELS.map(|model| (it, model))) {
            let index = runs.len();
            let recipe = Recipe {
                kinds: 3,
                directed: index % 3 == 1,
                weighted: index % 11 % 2 == 1,
                ..SMALL
            };
            let choices = format!("--model {model} --sampler {sampler} --estimator {estimator}");
            runs.push((recipe, format!("{choices} {} --max-steps 7", EXTRAS[index % 7])));
        }
    }
    for (index, (recipe, flags)) in HOSTILE.into_iter().enumerate() {
        let kinds = if recipe.features > 100 { 2 } else { [32, 1, 5][index % 3] };
        let choices = format!(
            "--model {} --sampler {} --estimator {}",
            MODELS[index % 2],
            SAMPLERS[index % 5],
            ESTIMATORS[index % 6]
        );
        let flags =
            format!("{flags} {choices} --relations kind --project 6 --dropout 0.2 --max-steps 3");
        runs.push((Recipe { kinds, ..recipe }, flags));
    }
    runs
}

/// Every model, on dense and on sparse features.
fn projection_runs() -> Vec<(Recipe, String)> {
    const RUNS: [&str; 7] = [
        "--model mlp --norm layer",
        "--model gat --heads 3 --estimator cv",
        "--model gcn --residual --estimator cvd --dropout-first",
        "--model sage --sampler ladies --estimator scsc",
        "--model gcn --sampler full --batch-size all --dropout-first --hidden 3",
        "--model sage --preaggregate --estimator spsc --layers 1",
        "--model sage --relations kind --sampler fastgcn --estimator cv",
    ];
    let on_both = |flags| {
        let flags = format!("--batch-size 25 {flags} --project 12 --dropout 0.2 --max-steps 3");
        [WIDE, SPARSE].map(|recipe| (Recipe { kinds: 2, ..recipe }, flags.clone()))
    };
    RUNS.into_iter().flat_map(on_both).collect()
}

fn follow_runs(backend: &mut impl Backend, stride: usize) {
    for (recipe, flags) in [relation_runs(), projection_runs()].concat().iter().step_by(stride) {
        follow(backend, *recipe, flags);
    }
}

#[test]
fn cpu_follows_relations_and_projections() {
    follow_runs(&mut Cpu::new(Precision::F32), 1);
    follow_runs(&mut Cpu::new(Precision::Bf16), 1);
}

#[test]
#[cfg(feature = "cuda")]
fn cuda_follows_relations_and_projections() {
    follow_runs(&mut crate::emulator::open(Precision::F32), 1);
    follow_runs(&mut crate::emulator::open(Precision::Bf16), 3);
}

#[test]
fn with_frozen_weights_cv_equals_the_exact_pass() {
    for (index, sampler) in SAMPLERS.iter().enumerate().skip(1) {
        let flags = format!(
            "--model {} --relations kind --sampler {sampler} --layer-size 2 --layers 3 --epochs 5 --estimator cv",
            MODELS[index % 2]
        );
        let gaps = gaps_by_epoch(Recipe { kinds: 3, ..ALL_TRAINING }, &flags);
        assert!(gaps[0] > 1e-3, "an empty history is not exact: {gaps:?}: {flags}");
        assert!(gaps[3..].iter().all(|&gap| gap < 2e-6), "{gaps:?}: {flags}");
    }
}

/// The product follows the oracle's blocks step by step, so the oracle's draws stand for both.
#[test]
fn every_sampler_is_unbiased_for_each_relation() {
    let recipe = Recipe { nodes: 16, edges: 40, hub: 8, kinds: 2, train: 3, ..SMALL };
    let dataset = recipe.build();
    let batch = &dataset.splits[0].train;
    let h = random_rows(recipe.nodes, 1, &mut Random::new(1, Precision::F32));
    for (index, sampler) in SAMPLERS.iter().enumerate().skip(1) {
        let flags = format!("--relations kind --model {} --sampler {sampler}", MODELS[index % 2]);
        let config = settings(&flags);
        let graphs = propagations(&dataset, &config, |_| true);
        let sums = |block_of: &dyn Fn(&Propagation) -> Block| {
            flat(&side_by_side(graphs.iter().map(|graph| graph.sum(&block_of(graph), false, &h))))
        };
        let exact = sums(&|graph| graph.exact_block(batch));
        let draw = |step| sums(&|graph| graph.sample_among(&graphs, &config, (step, 0), batch));
        assert!((0..5).any(|step| draw(step) != exact), "nothing is left out: {flags}");
        let mut means = Means::expecting(exact);
        (0..25_000).for_each(|step| means.add(&draw(step)));
        means.assert_unbiased(0.03, &flags);
    }
}

#[test]
fn a_hubs_rare_relation_is_kept_in_every_step() {
    let mut dataset =
        Recipe { nodes: 300, edges: 0, hub: 200, kinds: 2, train: 1, ..SMALL }.build();
    let entries = Vec::from_iter(dataset.listing.entries(&dataset.graph));
    let kinds = entries.iter().map(|entry| u16::from(entry.source == 77));
    dataset.listing.kinds = Some(Vec::from_iter(kinds).into());
    for sampler in ["neighbor", "labor", "ladies"] {
        let flags =
            format!("--relations kind --model sage --sampler {sampler} --fanout 1 --epochs 20");
        let mut cpu = cpu();
        let mut trainer = Trainer::new(&mut cpu, &dataset, &settings(&flags));
        for _ in 0..20 {
            trainer.step();
            let sources = trainer.nodes(1);
            assert!(sources.contains(&77) && sources.len() <= 6, "{sampler}: {sources:?}");
        }
    }
}

#[test]
fn beyond_thirty_two_kinds_the_rarest_share_a_relation() {
    let dataset = Recipe { edges: 4000, kinds: 40, ..SMALL }.build();
    let config = settings("--relations kind --max-steps 2");
    let groups = Architecture::for_data(&config, &dataset, None).edge_kinds;
    let count = |name: &String| {
        let entries = dataset.listing.entries(&dataset.graph);
        entries.filter(|entry| dataset.listing.kind_names[usize::from(entry.kind)] == *name).count()
    };
    let (shared, own) = groups.split_last().unwrap();
    assert_eq!([own.len(), own.concat().len(), shared.len()], [31, 31, 9]);
    assert!(own.is_sorted());
    assert!(shared.iter().map(count).max() <= own.iter().flatten().map(count).min());

    // A graph that gives those kinds one name trains alike.
    let mut merged = dataset.clone();
    let place =
        |name: &String| groups.iter().position(|group| group.contains(name)).unwrap() as u16;
    let entries = Vec::from_iter(dataset.listing.entries(&dataset.graph));
    let edges = Vec::from_iter(entries.iter().map(|entry| [entry.source, entry.target]));
    let kinds = Vec::from_iter(
        entries.iter().map(|it| place(&dataset.listing.kind_names[usize::from(it.kind)])),
    );
    let kinds = Some(((0..32).map(|kind| kind.to_string()).collect(), &kinds[..]));
    merged.listing =
        vrgnn::data::Listing::of(&dataset.graph, &edges, kinds, None, &Default::default()).unwrap();
    let [apart, together] =
        [dataset, merged].map(|it| Trainer::new(&mut cpu(), &it, &config).train());
    assert_eq!(apart, together);
}
