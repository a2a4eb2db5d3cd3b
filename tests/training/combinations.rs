//! The settings that the oracle is followed on. They are spread over few runs, not multiplied.

use super::graphs::{Recipe, SPARSE, WIDE};
use super::{ESTIMATORS, MODELS, SAMPLERS};

/// Flags for every model, sampler and estimator. The other settings vary from one to the next with
/// periods that share no factor with those three, so each meets each estimator and each sampler.
pub fn every_combination() -> Vec<String> {
    const SHAPES: [&str; 5] = [
        "--layers 2",
        "--layers 3 --norm layer --head",
        "--layers 2 --dense-layers 2 --norm layer --class-weights balanced",
        "--layers 3 --hidden 16 --fanout 3,1 --weight-decay 0.01",
        "--layers 2 --dense-layers 2 --head",
    ];
    const EXTRAS: [&str; 7] = [
        "--dropout 0.3",
        "--dropout 0.3 --preaggregate --debias=false",
        "--dropout 0.2 --input-dropout 0 --inductive --normalize standardize",
        "--dropout 0.2 --debias=false --chunks 1",
        "--preaggregate --inductive --input-dropout 0.5",
        "--dropout 0.4 --chunks 5 --beta-schedule constant --normalize row",
        "--dropout 0.1 --debias=false --beta 1",
    ];
    let mut combinations = vec![];
    for estimator in ESTIMATORS {
        // LABOR differs from `neighbor` only in its draws, so `attention_combinations` stands for it.
        for (sampler, model) in
            SAMPLERS[..4].iter().flat_map(|sampler| MODELS.map(|model| (sampler, model)))
        {
            let (shape, extra) = (SHAPES[combinations.len() % 5], EXTRAS[combinations.len() % 7]);
            combinations.push(format!(
                "--model {model} --sampler {sampler} --estimator {estimator} {shape} {extra}"
            ));
        }
    }
    combinations
}

/// Flags for the further kinds of layer, each with every estimator and every sampler.
pub fn layer_combinations() -> Vec<String> {
    // A batch norm over two or three rows magnifies roundings, so these batches have six or more.
    const LAYERS: [&str; 6] = [
        "--model gcn --residual --dropout-first --norm batch --batch-size 7 --weight-decay 0.01",
        "--model gcn --residual --batch-size all",
        "--model sage --residual --norm batch --batch-size all",
        "--model gcn --dropout-first --batch-size 7",
        "--model sage --dropout-first --norm layer --batch-size 7",
        "--model mlp --norm batch --batch-size all",
    ];
    const EXTRAS: [&str; 7] = [
        "--dropout 0.3",
        "--layers 3 --head --dropout 0.2 --input-dropout 0.4",
        "--dense-layers 2 --dropout 0.3 --input-dropout 0 --preaggregate",
        "--layers 3 --hidden 16 --dropout 0.2 --inductive --normalize standardize",
        "--dense-layers 2 --head --dropout 0.2 --debias=false --class-weights balanced",
        "--layers 3 --dropout 0.4 --input-dropout 0 --preaggregate --normalize row",
        "--head --dropout 0.1 --chunks 1",
    ];
    let mut combinations = vec![];
    for (i, estimator) in ESTIMATORS.iter().enumerate() {
        for (j, layer) in LAYERS.iter().enumerate() {
            let sampler = SAMPLERS[(i + j) % 4];
            let extra = EXTRAS[combinations.len() % 7];
            combinations
                .push(format!("{layer} --sampler {sampler} --estimator {estimator} {extra}"));
        }
    }
    combinations
}

/// GAT with every sampler and both its estimators, and LABOR with every estimator of the others.
pub fn attention_combinations() -> Vec<String> {
    const SHAPES: [&str; 7] = [
        "--heads 3 --dropout 0.3",
        "--heads 2 --hidden 16 --layers 3 --residual --norm layer --head --dropout 0.2 --input-dropout 0",
        "--heads 1 --dense-layers 2 --inductive --normalize standardize",
        "--heads 3 --layers 3 --residual --dropout 0.2 --class-weights balanced",
        "--heads 4 --hidden 20 --norm batch --batch-size all --residual --weight-decay 0.01",
        "--heads 3 --layers 1 --input-dropout 0.4 --residual",
        "--heads 9 --head --fanout 3,1",
    ];
    let mut combinations = vec![];
    for estimator in ["plain", "cv", "cv"] {
        for sampler in SAMPLERS {
            let shape = SHAPES[combinations.len() % 7];
            combinations
                .push(format!("--model gat --sampler {sampler} --estimator {estimator} {shape}"));
        }
    }
    let by_labor = |(estimator, model)| {
        format!("--model {model} --sampler labor --estimator {estimator} --dropout 0.2")
    };
    combinations.extend(ESTIMATORS.iter().zip(MODELS.iter().cycle()).map(by_labor));
    combinations
}

/// Layers that narrow their rows and do not drop their aggregate, so that the product can come
/// first, on dense and on sparse features. Hidden 9 narrows the features, and 40 narrows to the logits.
pub fn narrowing_combinations() -> Vec<(Recipe, String)> {
    const RUNS: [&str; 9] = [
        "--model gcn --sampler full --batch-size all --dropout-first --dropout 0.3",
        "--model gcn --sampler neighbor --fanout 5 --batch-size 30 --hidden 40 --residual \
            --dropout-first --dropout 0.3 --norm batch",
        "--model gcn --sampler fastgcn --batch-size 30 --residual --input-dropout 0 --dropout 0.2 \
            --norm layer --normalize standardize",
        "--model sage --sampler ladies --batch-size 30 --dropout-first --dropout 0.2 --norm batch",
        "--model sage --sampler full --batch-size all --hidden 40 --normalize row --inductive",
        "--model gcn --sampler full --batch-size 30 --layers 1 --residual --dropout-first --dropout 0.2",
        "--model mlp --batch-size 30 --hidden 40 --residual --dropout-first --dropout 0.3",
        "--model gat --heads 3 --sampler labor --fanout 5 --batch-size 30 --residual --dropout 0.3",
        "--model gat --heads 2 --hidden 40 --estimator cv --batch-size 30 --dropout 0.3 --input-dropout 0",
    ];
    let runs = RUNS.iter().enumerate().flat_map(|(index, flags)| {
        let directed = index % 2 == 1;
        [WIDE, SPARSE]
            .map(|recipe| (Recipe { directed, ..recipe }, format!("{flags} --max-steps 2")))
    });
    runs.collect()
}

/// Sparse features under every estimator, with each order of dropout and of the first aggregation.
pub fn sparse_combinations() -> Vec<(Recipe, String)> {
    const ORDERS: [&str; 4] = [
        "--input-dropout 0.3",
        "--input-dropout 0.3 --dropout-first",
        "--input-dropout 0.3 --preaggregate",
        "--input-dropout 0 --dropout-first --preaggregate",
    ];
    const LAYERS: [&str; 3] = ["--model gcn", "--model gcn --residual", "--model sage"];
    const SCALINGS: [&str; 3] = ["none", "row", "standardize"];
    let mut combinations = vec![];
    for (i, estimator) in ESTIMATORS.iter().enumerate() {
        for (j, order) in ORDERS.iter().enumerate() {
            let layer = LAYERS[(i + j) % 3];
            let scaling = SCALINGS[(i / 2 + 2 * j) % 3];
            let sampler = SAMPLERS[(i + j) % 4];
            let hidden = [9, 40][(i + j / 2) % 2];
            let inductive = combinations.len() % 5 == 4;
            let flags = format!(
                "{layer} {order} --sampler {sampler} --estimator {estimator} --hidden {hidden} \
                --normalize {scaling} --inductive={inductive} --dropout 0.2 --batch-size 25 \
                --max-steps 3"
            );
            combinations.push((Recipe { directed: i % 2 == 1, ..SPARSE }, flags));
        }
    }
    // Few terms for each row, so that multiplying them one by one is the cheapest way.
    for layer in LAYERS {
        for order in [ORDERS[0], ORDERS[2]] {
            let flags = format!("{layer} {order} --fanout 1 --batch-size 25 --max-steps 2");
            combinations.push((Recipe { edges: 20, hub: 3, ..SPARSE }, flags));
        }
    }
    combinations
}
