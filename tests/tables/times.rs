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
        ("created_utc", ["1706745599", "1706745600", "1706745601"], "2024-02-01"),
        ("paid", ["2024-01-31", "0000-00-00", "2024-02-02"], "2024-02-01"),
        ("paid", ["2024-01", "2024-02", "2024-03"], "2024-02-01"),
        ("paid", ["2024-02-01T00:30+01:00[Europe/Paris]", "2024-02-01T00:30Z", ""], "2024-02-01"),
        (
            "paid",
            ["Wed Jan 31 23:59:00 +0000 2024", "Thu Feb 01 00:00:00 +0000 2024", ""],
            "2024-02-01",
        ),
        ("sent", ["1706745599", "1706745600", "1706745601"], "2024-02-01"),
        ("paid", ["20240131", "20240201", "20240202"], "20240201"),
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

#[test]
fn dates_that_cannot_be_read_still_stop_a_split_by_time() {
    for date in ["11/15/23", "15-Nov-23", "15.11.23 08:06", "2023-11-15 08:06:00 CET"] {
        let sandbox = tables(&format!("source,target,paid\nn0,n1,{date}\n"), &nodes());
        sandbox.refuses(&format!("{FILES} --split-by opened"), &["`paid`", "--edges-before"]);
        sandbox.refuses(&format!("{FILES} --edges-before 2024-01-01"), &["line 2", "2024-03-31"]);
    }
}

#[test]
fn a_flag_names_the_dates_where_several_columns_or_none_look_so() {
    let sandbox = tables(
        "source,target,sent,paid,step\nn0,n1,2024-01-01,2024-03-01,1\nn0,n2,2024-03-01,2024-01-01,9\n",
        &nodes(),
    );
    sandbox.refuses(&format!("{FILES} --edges-before 2024-02-01"), &["--edge-time"]);
    assert_edges(
        &sandbox.import(&format!("{FILES} --edges-before 2024-02-01 --edge-time paid")).0,
        &["n0>n2"],
    );
    assert_edges(
        &sandbox.import(&format!("{FILES} --edges-before 5 --edge-time step")).0,
        &["n0>n1"],
    );
}

#[test]
fn neither_a_schema_nor_an_earlier_model_gets_round_the_question() {
    let sandbox = tables("", "");
    sandbox
        .write("g/nodes.csv", nodes())
        .write("g/edges.csv", "source,target,date\nn0,n1,2024-01-01\nn8,n9,2024-03-01\n");
    sandbox.remarks("import g --out whole");
    sandbox.refuses("whole/schema.toml --split-by opened", &["--edges-before"]);
    let cut = sandbox
        .text("whole/schema.toml")
        .replace("[options]", "[options]\nedges-before = 2024-02-01");
    assert_edges(
        &sandbox.write("cut.toml", cut).import("cut.toml --split-by opened").0,
        &["n0>n1"],
    );

    sandbox.json("train whole --epochs 1 --out first");
    sandbox.fails("train g --init first --split-by opened", 1, &["--edges-before"]);
    sandbox.json("train store --epochs 1 --out run");
    sandbox.fails("evaluate run whole", 1, &["--edges-before 2024-02-01"]);
    sandbox.write("g/edges.csv", "source,target\nn0,n1\nn8,n9\n").fails(
        "evaluate run g",
        1,
        &["`date`"],
    );
}
