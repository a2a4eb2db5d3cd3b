//! What `vrgnn train DATA` does with no settings.

use vrgnn::config::{Config, Normalize};
use vrgnn::data::{Dataset, Features, demo};
use vrgnn::train::Task;

use super::{Sandbox, number};
use crate::support::real_data;

#[test]
fn the_defaults_are_those_that_were_measured() {
    let measured = "--model sage --layers 2 --dense-layers 1 --hidden 128 --norm layer \
        --activation relu --head --dropout 0.3 --sampler neighbor --fanout 10 \
        --layer-size 4096 --batch-size 512 --estimator plain --preaggregate=false --beta 0.2 \
        --chunks 8 --debias --epochs 50 --lr 0.01 --weight-decay 0 --eval-every 1";
    assert_eq!(Config::from_flags(measured).unwrap(), Config::default());
}

/// The scaling and the input dropout chosen for features that are a function of the node and the column.
fn chosen(flags: &str, width: usize, value: impl Fn(usize, usize) -> f32) -> (Normalize, f64) {
    let dataset = demo();
    let cells = 0..width * dataset.graph.nodes();
    let values = Vec::from_iter(cells.map(|cell| value(cell / width, cell % width)));
    let dataset = Dataset { features: Features::from_rows(&values, width), ..dataset };
    let config = Task::new(&dataset, &Config::from_flags(flags).unwrap()).unwrap().config;
    (config.normalize.unwrap(), config.first_dropout())
}

#[test]
fn scaling_and_input_dropout_follow_the_features() {
    let word = |node: usize, column: usize| f32::from(node % 8 == column % 8);
    let with_income =
        |node, column| if column == 7 { 1e3 * node as f32 } else { word(node, column) };
    assert_eq!(chosen("", 8, word), (Normalize::None, 0.0));
    assert_eq!(chosen("", 128, word), (Normalize::None, 0.3));
    assert_eq!(
        chosen("", 128, |node, column| 7.0 * word(node, column)),
        (Normalize::ByColumn, 0.3)
    );
    assert_eq!(
        chosen("", 128, |node, column| f32::from(node % 128 == column)),
        (Normalize::None, 0.0)
    );
    assert_eq!(chosen("", 128, with_income), (Normalize::ByColumn, 0.0));
    assert_eq!(
        chosen("--normalize none --input-dropout same", 8, with_income),
        (Normalize::None, 0.3)
    );
    assert_eq!(chosen("--preset spsc", 8, with_income), (Normalize::Standardize, 0.1));
}

#[test]
fn real_graphs_get_the_scaling_that_was_measured() {
    for (name, scaling, input_dropout) in [
        ("arrays/cora.npz", "none", "0.3"),
        ("arrays/amazon-computers.npz", "none", "0.3"),
        ("arrays/pcg.npz", "by-column", "0.0"),
        ("tolokers/tolokers.npz", "by-column", "0.0"),
    ] {
        let (Some(path), sandbox) = (real_data(name), Sandbox::new()) else { return };
        sandbox.json(&format!("train {} --max-steps 1 --hidden 8 --out run", path.display()));
        let config = super::read(&sandbox, "run/config.toml");
        assert!(config.contains(&format!("normalize = \"{scaling}\"")), "{name}: {config}");
        assert!(config.contains(&format!("input-dropout = {input_dropout}")), "{name}: {config}");
    }
}

#[test]
fn no_settings_train_a_good_model_on_cora() {
    let Some(path) = real_data("arrays/cora.npz") else { return };
    let lines = Sandbox::new().json(&format!("train {}", path.display()));
    assert!(number(lines.last().unwrap(), "test") > 0.75);
}
