//! `vrgnn compare`, `vrgnn variance` and the reports.

mod compare;
mod correlation;
mod defaults;
mod flops;
mod report;
mod variance;
mod variants;

use serde_json::Value;

use crate::support::Sandbox;

/// A model that trains on `demo` in a moment.
const SMALL: &str = "--hidden 8 --head=false --epochs 4 --fanout 2 --layer-size 200 --threads 1";

fn events<'a>(lines: &'a [Value], event: &str) -> Vec<&'a Value> {
    lines.iter().filter(|line| line["event"] == event).collect()
}

/// The summary line of this variant.
fn variant<'a>(lines: &'a [Value], name: &str) -> &'a Value {
    events(lines, "variant").into_iter().find(|line| line["variant"] == name).unwrap()
}

fn number(line: &Value, key: &str) -> f64 {
    line[key].as_f64().unwrap_or_else(|| panic!("{line} has no {key}"))
}

fn read(sandbox: &Sandbox, name: &str) -> String {
    std::fs::read_to_string(sandbox.path(name)).unwrap()
}

/// The rows of a CSV file, by heading.
fn rows(sandbox: &Sandbox, name: &str) -> Vec<std::collections::HashMap<String, String>> {
    let mut table = csv::Reader::from_path(sandbox.path(name)).unwrap();
    table.deserialize().map(Result::unwrap).collect()
}
