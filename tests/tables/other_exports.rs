//! A model meets files that are spelt, filled or laid out otherwise than its own were.

use super::table;
use crate::data::files::Files;
use crate::defaults::tables::{class, measures, normal};
use crate::support::Sandbox;

const TRAIN: &str = "train first --hidden 8 --epochs 5 --out run";

/// The folder `first` has two measures, of which `a` has gaps, and a category.
fn first_export() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.tables("first", "a,b,land,label", 0..200, |node| {
        let first = if node % 3 == 0 { String::new() } else { format!("{:.3}", normal(node, 0)) };
        format!(
            "{first},{:.3},{},{}",
            normal(node, 1),
            ["de", "fr", "us"][node % 7 % 3],
            class(node, 2)
        )
    });
    sandbox
}

impl Sandbox {
    /// Copies the folder `first` to `later`, with each line of its nodes edited.
    fn later(&self, edit: impl Fn(&str) -> String) {
        let nodes = self.text("first/nodes.csv");
        let (header, rows) = nodes.split_once('\n').unwrap();
        let rows = Vec::from_iter(rows.lines());
        let header = if edit(",") == ";" { header.replace(',', ";") } else { header.to_owned() };
        self.write("later/nodes.csv", table(&header, rows.len(), |row| edit(rows[row])));
        self.write("later/edges.csv", self.bytes("first/edges.csv"));
    }
}

#[test]
fn an_export_of_filled_gaps_gives_the_same_predictions() {
    let sandbox = first_export();
    sandbox.json(TRAIN);
    sandbox.remarks("export first --out arrays");
    sandbox.import("arrays");
    sandbox.assert_same_predictions("first", "arrays");
    sandbox.assert_same_predictions("first", "store");
}

#[test]
fn each_file_has_its_own_decimal_mark() {
    let sandbox = first_export();
    sandbox.later(|line| line.replace(',', ";").replace('.', ","));
    sandbox.json("train later --decimal-comma --hidden 8 --epochs 5 --out run");
    sandbox.assert_same_predictions("later", "first");
    sandbox.write(
        "points/nodes.csv",
        table("id;a;b;land", 200, |node| format!("n{node};1.215;2.400;de")),
    );
    sandbox.write("points/edges.csv", sandbox.bytes("first/edges.csv"));
    sandbox.fails("predict run points --out p.csv", 1, &["`1.215`", "--decimal-comma=false"]);
}

#[test]
fn a_column_that_is_all_gaps_or_all_new_is_refused_and_letter_case_is_folded() {
    let sandbox = first_export();
    sandbox.json(TRAIN);
    let with_cell = |column: usize, cell: &str| {
        sandbox.later(|line| {
            let cells = line.split(',').enumerate();
            Vec::from_iter(cells.map(|(place, own)| if place == column { cell } else { own }))
                .join(",")
        })
    };
    with_cell(2, "");
    sandbox.fails("predict run later --out p.csv", 1, &["`b`", "empty"]);
    with_cell(3, "");
    sandbox.fails("predict run later --out p.csv", 1, &["`land`", "empty"]);
    with_cell(3, "Germany");
    sandbox.fails("predict run later --out p.csv", 1, &["`land`", "--missing-features fill"]);
    sandbox.remarks("predict run later --missing-features fill --out p.csv");
    sandbox.later(|line| line.replace("de", "DE").replace("fr", "Fr").replace("us", "US"));
    sandbox.assert_same_predictions("first", "later");
}

#[test]
fn a_title_that_looks_like_an_edge_is_skipped_again() {
    let sandbox = Sandbox::new();
    let nodes = table("id,a,b,label", 100, |node| {
        format!("{node},{},{}", measures(node, 2), class(node, 2))
    });
    let edges = table("90 99", 90, |row| format!("{row} {}", row * 7 % 89));
    sandbox.write("first/nodes.csv", &nodes).write("first/edges.txt", &edges);
    sandbox
        .write("later/nodes.csv", &nodes)
        .write("later/edges.csv", edges.replace("90 99", "source target"));
    sandbox.json(&format!("{TRAIN} --edges-skip 1"));
    sandbox.assert_same_predictions("first --edges-skip 1", "first");
    sandbox.assert_same_predictions("first --edges-skip 1", "later");
}

#[test]
fn an_export_keeps_categories_that_have_capitals() {
    let sandbox = first_export();
    sandbox.later(str::to_owned);
    sandbox.write("first/nodes.csv", sandbox.text("later/nodes.csv").replace(",de,", ",DE,"));
    sandbox.json(TRAIN);
    sandbox.remarks("export first --out arrays");
    sandbox.import("arrays");
    sandbox.assert_same_predictions("first", "store");
}
