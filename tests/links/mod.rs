//! `--task links`, from import to the answers.

mod answers;
mod leaks;
mod metrics;
mod splits;
mod training;

use std::collections::BTreeSet;

use vrgnn::data::Dataset;

use crate::data::files::Files;
use crate::defaults::tables::uniform;
use crate::support::Sandbox;
use crate::tables::table;

const USERS: usize = 120;
const ITEMS: usize = 90;
const TASTES: usize = 6;

const SHORT_RUN: &str = "--model light --hidden 16 --sampler full --batch-size 200 --epochs 3";

fn below(row: usize, draw: u32, bound: usize) -> usize {
    (uniform(row, draw) * bound as f64) as usize % bound
}

/// Each user visits only the items of one taste. Both are numbered from 0, and some visits repeat.
fn visit(row: usize) -> [usize; 2] {
    let user = row % USERS;
    [user, TASTES * below(row, 1, ITEMS / TASTES) + user % TASTES]
}

/// With the folder `tables`, and its store `visits`.
fn with_visits() -> Sandbox {
    let sandbox = Sandbox::new();
    let row = |row: usize| visit(row).map(|id| id.to_string()).join(",");
    sandbox.write("tables/edges.csv", table("user,item", 10 * USERS, row));
    sandbox.remarks("import tables --ends different --task links --out visits");
    sandbox
}

/// One part's links by their ids, as `a>b`.
fn links_of(dataset: &Dataset, part: usize) -> BTreeSet<String> {
    let by_ids = |link: [u32; 2]| link.map(|node| dataset.node_names().own_id(node)).join(">");
    dataset.links.as_ref().unwrap().of_part(part).map(by_ids).collect()
}
