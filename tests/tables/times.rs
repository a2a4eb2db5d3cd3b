//! Edges that came after a node's outcome must not give it away.

use super::{assert_edges, table};
use crate::data::files::{Files, Plain};
use crate::data::tables::{FILES, tables};

fn nodes() -> String {
    table("id,size,label,opened", 10, |node| {
        format!("n{node},{node}.5,{},2024-01-1{node}", node % 2)
    })
}

#[test]
fn a_split_by_time_asks_which_edges_came_later() {
    for (heading, times, cutoff) in [
        ("date", ["2024-01-31", "2024-02-01", ""], "2024-02-01"),
        ("paid", ["31.01.2024 23:59", "01.02.2024 00:00", "13.02.2024 10:00"], "2024-02-01"),
        ("timestamp", ["1706745599", "1706745600", "1706745601"], "2024-02-01"),
        ("year", ["2023", "2024", "2025"], "2024"),
    ] {
        let edges = table(&format!("source,target,amount,{heading}"), 3, |row| {
            format!("n0,n{},{},{}", row + 1, 10 + row, times[row])
        });
        let sandbox = tables(&edges, &nodes());
        let flags = format!("{FILES} --split-by opened --edge-summary amount");
        sandbox.refuses(&flags, &["--edges-before DATE", &format!("--ignore {heading}")]);

        let early = sandbox.import(&format!("{flags} --edges-before {cutoff}")).0;
        assert_edges(&early, &["n0>n1"]);
        assert_eq!(early.rows()[0][..3], [0.5, 1.0, 10.0], "the summaries lose the rows too");
        let all = sandbox.import(&format!("{flags} --ignore {heading}")).0;
        assert_eq!(all.rows()[0][..3], [0.5, 3.0, 33.0]);
        assert_eq!(sandbox.import(FILES).0.lists()[0], [1, 2, 3]);
    }
}

#[test]
fn a_cutoff_needs_dates_that_it_can_be_compared_with() {
    let sandbox = tables("source,target\nn0,n1\n", &nodes());
    sandbox.refuses(&format!("{FILES} --edges-before 2024-01-01"), &["needs a column of dates"]);
    sandbox.write("e.csv", "source,target,date\nn0,n1,2024-01-01\n");
    sandbox.refuses(&format!("{FILES} --edges-before soon"), &["`soon`", "2024-03-31"]);
    sandbox.write("e.csv", "source,target,ts\nn0,n1,1706745599000\n");
    sandbox.refuses(&format!("{FILES} --edges-before 2024-01-01"), &["`ts`", "numbers"]);
}

#[test]
fn scores_keep_the_models_cutoff_and_predictions_use_every_edge() {
    let sandbox = tables("", "");
    sandbox
        .write("g/nodes.csv", nodes())
        .write("g/edges.csv", "source,target,date\nn0,n1,2024-01-01\nn8,n9,2024-03-01\n");
    sandbox.json("train g --split-by opened --edges-before 2024-02-01 --epochs 2 --out run");
    assert!(sandbox.remarks("evaluate run g").contains("dropped 1 row"));
    assert_ne!(
        sandbox.predictions("g")["n8"],
        sandbox.predictions("g --edges-before 2024-02-01")["n8"]
    );
}
