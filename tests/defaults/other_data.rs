//! A model refuses a store that would give it other inputs than it learnt from.

use super::tables::{class, measures};
use crate::data::files::Files;
use crate::support::Sandbox;

fn with_tables() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.tables("g", "a,b,kind,label", 0..200, |node| {
        format!("{},{},{}", measures(node, 2), ["x", "y"][node % 2], class(node, 2))
    });
    sandbox
}

#[test]
fn a_store_that_is_directed_or_weighted_otherwise_is_refused() {
    for (option, flag) in [("--directed", "--directed"), ("--edge-weight count", "--edge-weight")] {
        let sandbox = with_tables();
        sandbox.json("import g --out plain");
        sandbox.json(&format!("import g {option} --out other"));
        for (own, foreign) in [("plain", "other"), ("other", "plain")] {
            let trained = sandbox.done(&format!("train {own} --epochs 2 --out run --force"));
            sandbox.fails(&format!("evaluate run {foreign}"), 1, &[flag]);
            sandbox.fails(&format!("predict run {foreign} --out p.csv"), 1, &[flag]);
            assert_eq!(sandbox.done("evaluate run g")["test"], trained["test"]);
        }
    }
}

#[test]
fn a_changed_recipe_in_a_manifest_is_refused() {
    let sandbox = with_tables();
    sandbox.import("g --categorical kind");
    sandbox.json("train store --epochs 1 --out run");
    let manifest = sandbox.text("store/manifest.json");
    let category = manifest.rfind("\"x\"").unwrap();
    let mut flipped = manifest.into_bytes();
    flipped[category + 1] ^= 0x10;
    sandbox.write("store/manifest.json", flipped);
    sandbox.fails("predict run store --out p.csv", 1, &["manifest.json", "checksum"]);
}
