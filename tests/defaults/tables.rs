//! Made-up tables whose edges say nothing, so that only the features can give a score.

use vrgnn::random::{Key, Purpose};

use crate::commands::graphs::number;
use crate::data::files::Files;
use crate::support::Sandbox;

/// From 0 to 1. Each `draw` is independent of the node's others.
pub fn uniform(node: usize, draw: u32) -> f64 {
    Key::new(7, Purpose::Check, 0).at(node as u64).at(draw).unit().into()
}

pub fn normal(node: usize, draw: u32) -> f64 {
    let radius = (-2.0 * (1.0 - uniform(node, 1000 + draw)).ln()).sqrt();
    radius * (std::f64::consts::TAU * uniform(node, 2000 + draw)).cos()
}

/// The index of the largest of the node's first few [`normal`] draws.
pub fn class(node: usize, classes: u32) -> usize {
    (0..classes).max_by(|&a, &b| normal(node, a).total_cmp(&normal(node, b))).unwrap() as usize
}

/// Those draws as cells.
pub fn measures(node: usize, count: u32) -> String {
    Vec::from_iter((0..count).map(|draw| format!("{:.4}", normal(node, draw)))).join(",")
}

impl Sandbox {
    /// A folder of tables. The node `n7` has the cells `row(7)`, which follow its id.
    pub fn tables(
        &self,
        folder: &str,
        headings: &str,
        nodes: impl IntoIterator<Item = usize>,
        row: impl Fn(usize) -> String,
    ) -> &Self {
        let mut nodes = Vec::from_iter(nodes);
        let rows = String::from_iter(nodes.iter().map(|&node| format!("n{node},{}\n", row(node))));
        self.write(&format!("{folder}/nodes.csv"), format!("id,{headings}\n{rows}"));
        nodes.sort_unstable();
        let edge = |(draw, &node): (usize, &usize)| {
            let other = nodes[(uniform(draw, 99) * nodes.len() as f64) as usize];
            format!("n{node},n{other}\n")
        };
        let edges = String::from_iter(nodes.iter().chain(&nodes).enumerate().map(edge));
        self.write(&format!("{folder}/edges.csv"), format!("source,target\n{edges}"))
    }

    /// The test score of `vrgnn train` with these arguments.
    pub fn test_score(&self, arguments: &str) -> f64 {
        number(&self.done(&format!("train {arguments}"))["test"])
    }

    /// The cells of a CSV file, without its header.
    pub fn cells(&self, name: &str) -> Vec<Vec<String>> {
        let rows = csv::Reader::from_path(self.path(name)).unwrap().into_records();
        rows.map(|row| row.unwrap().iter().map(String::from).collect()).collect()
    }
}

#[track_caller]
pub fn assert_at_least(score: f64, least: f64) {
    assert!(score >= least, "{score} is below {least}");
}
