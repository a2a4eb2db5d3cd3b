//! Users' text stays text when their predictions are opened in a spreadsheet.

use super::tables::measures;
use crate::data::files::Files;
use crate::support::Sandbox;

const IDS: [&str; 6] = ["=1+1", "@SUM(A1)", "+cmd", "-x", "-5", "plain"];

fn trained() -> Sandbox {
    let sandbox = Sandbox::new();
    let row = |(node, id): (usize, &&str)| {
        format!("{id},{},{},train\n", measures(node, 1), ["=a", "b"][node % 2])
    };
    let rows = String::from_iter(IDS.iter().enumerate().map(row));
    sandbox.write("g/nodes.csv", format!("id,size,label,split\n{rows}"));
    sandbox.write("g/edges.csv", "source,target\n=1+1,plain\n");
    sandbox.json("train g --epochs 2 --out run");
    sandbox
}

fn first_column(sandbox: &Sandbox, name: &str) -> Vec<String> {
    sandbox.cells(name).into_iter().map(|mut row| row.remove(0)).collect()
}

#[test]
fn formulas_are_escaped_and_counted_and_numbers_stay() {
    let sandbox = trained();
    let done = sandbox.done("predict run g --out p.csv");
    let ids = first_column(&sandbox, "p.csv");
    assert_eq!(ids, ["'=1+1", "'@SUM(A1)", "'+cmd", "'-x", "-5", "plain"]);
    let labels = Vec::from_iter(sandbox.cells("p.csv").into_iter().map(|row| row[1].clone()));
    assert!(labels.iter().all(|label| ["'=a", "b"].contains(&&**label)), "{labels:?}");
    assert_eq!(done["escaped_cells"], 4 + labels.iter().filter(|&label| label != "b").count());

    sandbox.json("predict run g --spreadsheet-safe=false --out raw.csv");
    assert_eq!(first_column(&sandbox, "raw.csv"), IDS);
}

#[test]
fn vrgnn_reads_its_own_lists_back_escaped_or_not() {
    let sandbox = trained();
    sandbox.write("escaped.csv", "node\n'=1+1\n'-x\n-5\n");
    sandbox.json("predict run g --out all.parquet");
    for (list, ids) in [("escaped.csv", &["=1+1", "-x", "-5"][..]), ("all.parquet", &IDS)] {
        sandbox.json(&format!("predict run g --nodes {list} --spreadsheet-safe=false --out p.csv"));
        assert_eq!(first_column(&sandbox, "p.csv"), ids);
    }
}
