//! Every placement gives the bits of the resident one, with every first layer and estimator.

use vrgnn::backend::Home::{Device, Overflow, Staged};
use vrgnn::config::Config;
use vrgnn::data::generate::{Shape, generate};
use vrgnn::data::workspace::Workspace;
use vrgnn::data::{Dataset, FeatureValues, Features, Metric, SparseFeatures};
use vrgnn::machine::{Machine, Placement};
use vrgnn::model::{Detail, Query, Reach, Scorer, Scores};
use vrgnn::train::{Engine, FirstLayer, Task, plan, start_as_planned};

const COMMON: &str = "--hidden 12 --fanout 3 --layer-size 20 --chunks 2 --normalize standardize";
const VARIANTS: [&str; 14] = [
    "--model gat --heads 3 --residual --sampler labor --head=false --precision bf16",
    "--model gat --heads 2 --estimator cv --precision f32",
    "--model mlp --norm batch --metric macro-f1 --precision bf16",
    "--sampler full --model gcn --residual --dropout-first --norm batch --head=false --hidden 96 --precision f32",
    "--sampler full --dropout-first --layers 1 --metric roc-auc --precision bf16",
    "--estimator cvd --dropout-first --model gcn --precision f32",
    "--sampler ladies --estimator spsc --layers 3 --precision bf16",
    "--sampler neighbor --model gcn --normalize none --precision f32",
    "--sampler neighbor --estimator scsc --inductive --precision bf16",
    "--sampler full --model gcn --layers 1 --normalize row --precision f32",
    "--sampler fastgcn --estimator cv --layers 1 --precision bf16",
    "--sampler ladies --estimator cvd --model gcn --precision f32",
    "--estimator cvd --preaggregate --inductive --precision bf16",
    "--estimator sco --preaggregate --model gcn --precision f32",
];

/// The engine's scores of the validation and test nodes, which must be those that the host takes
/// from the logits. On a GPU the second time is a replay.
fn scores(task: &Task, engine: &mut dyn Engine, given: Option<&[f32]>) -> Vec<f32> {
    let lists = &task.split().parts()[1..];
    let thinning = task.evaluated_subject().thinning;
    let levels = task.inference.inference_levels();
    let reach = || {
        Reach::of_lists(
            &task.wiring,
            thinning,
            levels,
            lists.iter().map(|list| list.to_vec()).collect(),
        )
    };
    let scorer = || Scorer::new(&task.objective, task.description.metric, Detail::Full, lists);
    let mut on_host = scorer();
    let query = Query {
        weights: &given.map_or_else(|| engine.weights().unwrap(), <[f32]>::to_vec),
        reach: &reach(),
        embeddings: false,
        progress: &mut |_, _| Ok(()),
        receive: &mut |outputs| {
            on_host.add(&outputs);
            Ok(())
        },
    };
    engine.infer(query).unwrap();
    let expected = on_host.finish();

    engine.set_reach(reach(), true).unwrap();
    let mut figures = Vec::new();
    for _ in 0..2 {
        let mut on_device = scorer();
        engine.score(given, &mut on_device, &mut |_, _| Ok(())).unwrap();
        for (actual, expected) in on_device.finish().iter().zip(&expected) {
            let counted = |scores: &Scores| format!("{:?} {:?}", scores.score, scores.classes);
            assert_eq!(counted(actual), counted(expected));
            assert!((actual.loss.unwrap() / expected.loss.unwrap() - 1.0).abs() < 1e-6);
            figures.extend([actual.score.unwrap() as f32, actual.loss.unwrap() as f32]);
        }
    }
    figures
}

/// The losses and weights of two epochs of three steps, and then some nodes' logits and scores.
fn results(task: &Task, machine: &Machine, placement: Placement) -> Vec<f32> {
    let mut plan = plan(task, machine).unwrap();
    plan.placement = placement;
    let (mut engine, mut results) = (start_as_planned(task, machine, plan).unwrap(), Vec::new());
    engine.set_weights(&task.architecture().initial_weights(1)).unwrap();
    assert_eq!(task.steps_per_epoch, 3);
    for epoch in 0..2 {
        engine.set_order(&task.order(epoch)).unwrap();
        (0..3).for_each(|_| engine.step().unwrap());
        results.extend(engine.losses(3).unwrap());
    }
    let weights = &engine.weights().unwrap();
    let targets = task.split().test.iter().copied().rev().collect();
    let query = Query {
        weights,
        reach: &Reach::new(
            &task.wiring,
            task.evaluated_subject().thinning,
            task.inference.inference_levels(),
            targets,
        ),
        embeddings: false,
        progress: &mut |_, _| Ok(()),
        receive: &mut |outputs| {
            results.extend(outputs.logits);
            Ok(())
        },
    };
    engine.infer(query).unwrap();
    results.extend(scores(task, engine.as_mut(), None));
    engine.keep_as_best();
    assert!(engine.best_weights().unwrap() == *weights);
    // Under weights of zero, every class ties with every other.
    if task.config.metric == Some(Metric::MacroF1) {
        results.extend(scores(task, engine.as_mut(), Some(&vec![0.0; weights.len()])));
    }
    [&results[..], weights].concat()
}

/// The same, where a hundredth of the features are left, and kept sparse.
const SPARSE_VARIANTS: [&str; 9] = [
    "--normalize row --lazy-adam --eval-fanout 40 --precision bf16",
    "--normalize row --lazy-adam --dropout-first --precision f32",
    "--relations direction --project 12 --estimator cv --precision f32",
    "--relations direction --project 0 --model gcn --eval-fanout 3 --estimator spsc --precision bf16",
    "--normalize row --model gat --heads 2 --sampler ladies --precision f32",
    "--normalize row --precision f32",
    "--normalize none --dropout-first --model gcn --residual --precision bf16",
    "--normalize row --estimator cvd --preaggregate --precision f32",
    "--estimator spsc --precision f32",
];

fn thinned(dataset: &Dataset) -> Dataset {
    let width = dataset.features.width;
    let values = (0..dataset.graph.nodes() as u32).flat_map(|node| dataset.features.row(node));
    let kept = values.enumerate().map(|(cell, value)| if cell % 199 < 2 { value } else { 0.0 });
    let values = FeatureValues::Sparse(SparseFeatures::from_rows(&Vec::from_iter(kept), width));
    Dataset { features: Features { values, width }, ..dataset.clone() }
}

fn check(device: &str) {
    let shape = Shape::Products.plan(0.0001).unwrap();
    let dataset = generate(&shape, 1, &Workspace::in_memory()).unwrap();
    let (degrees, train) = (|| dataset.graph.degrees(), dataset.splits[0].train.len());
    // So a staged chunk is cut short by its edges, and some row takes the kernels' path for hubs.
    assert!(degrees().sum::<usize>() > 32 * degrees().count() && degrees().any(|edges| edges > 64));
    let sparse = thinned(&dataset);
    let on_sparse = SPARSE_VARIANTS.map(|variant| (&sparse, variant));
    for (dataset, variant) in
        VARIANTS.map(|variant| (&dataset, variant)).into_iter().chain(on_sparse)
    {
        let flags = format!("{COMMON} --batch-size {} --device {device} {variant}", train / 3 + 1);
        let config = Config::from_flags(&flags).unwrap();
        let (task, machine) =
            (Task::new(dataset, &config).unwrap(), Machine::choose(&config).unwrap());
        let resident = Placement::resident(1024);
        let all =
            |home| Placement { features: home, preaggregated: home, tables: home, ..resident };
        let cached_rows = (task.shape.first_layer == FirstLayer::Sampled).then_some(60);
        let expected = results(&task, &machine, resident);
        for placement in [
            Placement { histories: Overflow, edges: Overflow, cached_rows, ..all(Overflow) },
            Placement { chunk_rows: 50, ..all(Staged) },
            Placement { chunk_rows: 60, ..resident },
            Placement { features: Staged, tables: Overflow, chunk_rows: 100, ..all(Device) },
        ] {
            assert!(results(&task, &machine, placement) == expected, "{variant}: {placement:?}");
        }
    }
}

#[test]
fn every_placement_gives_the_same_bits_on_the_cpu() {
    super::isolated(|| check("cpu"));
}

#[test]
#[cfg(feature = "cuda")]
fn every_placement_gives_the_same_bits_on_cuda() {
    super::isolated(|| {
        vrgnn::backend::cuda::load_driver(crate::emulator::path()).unwrap();
        check("cuda");
    });
}
