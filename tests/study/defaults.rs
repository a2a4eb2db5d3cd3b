//! What `vrgnn train DATA` does with no settings.

use vrgnn::config::{Config, Normalize};
use vrgnn::data::{Dataset, Features, demo};
use vrgnn::train::Task;

use super::{Sandbox, number};
use crate::support::real_data;

#[test]
fn the_defaults_are_a_promise() {
    let promised = "--model sage --layers 2 --dense-layers 1 --hidden 128 --norm layer \
        --activation relu --head --dropout 0.3 --sampler neighbor --fanout 10 \
        --layer-size 4096 --batch-size 512 --estimator plain --preaggregate=false --beta 0.2 \
        --chunks 8 --debias --epochs 50 --lr 0.01 --weight-decay 0 --eval-every 1";
    assert_eq!(Config::from_flags(promised).unwrap(), Config::default());
}

/// The scaling chosen for 8 features, each a function of the node and the column.
fn chosen(flags: &str, value: impl Fn(usize, usize) -> f32) -> Normalize {
    let dataset = demo();
    let values = Vec::from_iter((0..8 * dataset.graph.nodes()).map(|at| value(at / 8, at % 8)));
    let dataset = Dataset { features: Features::from_rows(&values, 8), ..dataset };
    Task::new(&dataset, &Config::from_flags(flags).unwrap()).unwrap().config.normalize.unwrap()
}

#[test]
fn scaling_follows_the_features() {
    let word = |node: usize, column: usize| f32::from(node % 8 == column);
    let standard = |node: usize, column: usize| ((node + column) % 4) as f32 - 1.5;
    let with_income = |rest: fn(usize, usize) -> f32| {
        move |node, column| if column == 7 { 1e3 * node as f32 } else { rest(node, column) }
    };
    assert_eq!(chosen("", word), Normalize::None);
    assert_eq!(chosen("", standard), Normalize::None);
    assert_eq!(chosen("", with_income(word)), Normalize::Standardize);
    assert_eq!(chosen("", with_income(standard)), Normalize::Standardize);
    assert_eq!(chosen("", |node, column| 1e-4 * standard(node, column)), Normalize::Standardize);
    assert_eq!(chosen("", |node, column| 5.0 + standard(node, column)), Normalize::Standardize);
    assert_eq!(chosen("--normalize none", with_income(word)), Normalize::None);
    assert_eq!(chosen("--preset ogb-sage", with_income(word)), Normalize::None);
}

#[test]
fn real_graphs_get_the_scaling_that_was_measured() {
    for (name, expected) in [
        ("arrays/cora.npz", "none"),
        ("arrays/amazon-computers.npz", "none"),
        ("arrays/pcg.npz", "standardize"),
        ("tolokers/tolokers.npz", "standardize"),
    ] {
        let (Some(path), sandbox) = (real_data(name), Sandbox::new()) else { return };
        sandbox.json(&format!("train {} --max-steps 1 --hidden 8 --out run", path.display()));
        let config = super::read(&sandbox, "run/config.toml");
        assert!(config.contains(&format!("normalize = \"{expected}\"")), "{name}: {config}");
    }
}

#[test]
fn no_settings_train_a_good_model_on_cora() {
    let Some(path) = real_data("arrays/cora.npz") else { return };
    let lines = Sandbox::new().json(&format!("train {}", path.display()));
    assert!(number(lines.last().unwrap(), "test") > 0.75);
}
