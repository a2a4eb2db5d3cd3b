//! Splits by date, by shares, by class and from lists.

use super::files::{Files, mentions};
use super::tables::{FILES, tables};
use crate::support::Sandbox;

fn dated(dates: &[&str]) -> Sandbox {
    let rows = dates
        .iter()
        .enumerate()
        .map(|(node, date)| format!("{node},{},{node},\"{date}\"\n", node % 2));
    tables("source,target\n0,1\n", &rows.fold("id,label,f,day\n".to_owned(), |all, row| all + &row))
}

#[test]
fn the_earliest_train_and_the_latest_test() {
    for dates in [
        ["2024-03-01", "2023-12-31 23:00:00", "2024-01-02T01:00:00+05:00", "2024-01-01T22:00:00Z"],
        ["01/03/2024", "31/12/2023", "02/01/2024", "13/01/2024"],
        ["3/1/2024", "12/31/2023 11:00 PM", "1/2/2024", "1/13/2024"],
        ["Mar 1, 2024", "31 December 2023", "02-Jan-2024", "2024/01/13"],
        ["100", "-3", "9", "10.5"],
    ] {
        let (dataset, _) =
            dated(&dates).import(&format!("{FILES} --split-by day --split-shares 50,25,25"));
        assert_eq!(
            (dataset.splits[0].parts(), dataset.features.width),
            ([&[1, 2][..], &[3], &[0]], 1),
            "{dates:?}"
        );
    }
}

#[test]
fn a_date_that_reads_two_ways_is_refused() {
    let flags = format!("{FILES} --split-by day");
    dated(&["01/02/2024", "03/04/2024"]).refuses(&flags, &["`01/02/2024`", "day first"]);
    dated(&["13/02/2024", "02/13/2024"]).refuses(&flags, &["line 3", "`02/13/2024`"]);
    dated(&["01/02/24", "03/04/24"]).refuses(&flags, &["line 2", "2024-03-31"]);
    mentions(&dated(&["1", "", "2"]).import(&flags).1, &["left out of the split 1 node"]);
}

#[test]
fn shares_hold_in_each_class_if_asked() {
    let rows = (0..200).map(|node| format!("{node},{},{node}.5,train\n", u8::from(node % 20 == 0)));
    let sandbox = tables(
        "source,target\n0,1\n",
        &rows.fold("id,label,f,split\n".to_owned(), |all, row| all + &row),
    );
    let (dataset, remarks) =
        sandbox.import(&format!("{FILES} --stratify --split-shares 0.7,0.1,0.2"));
    let sizes = dataset.splits[0].parts().map(|part| dataset.class_sizes(part.iter().copied()));
    assert_eq!(sizes, [[133, 7], [19, 1], [38, 2]]);
    mentions(&remarks, &["own split is left unused"]);
    sandbox.fails(&format!("import {FILES} --split-shares 60,20 --out x"), 2, &["three shares"]);
    sandbox.refuses(&format!("{FILES} --stratify --regression"), &["--stratify needs one class"]);
}

#[test]
fn lists_name_the_nodes_by_their_ids() {
    let sandbox = tables("source,target\na,b\n", "id,label,f\na,x,1\nb,y,2\nc,x,3\nd,,4\n");
    sandbox.write("v.txt", "b\n").write("t.csv", "id\nc\n").write("d.txt", "d\n");
    let (dataset, _) = sandbox.import(&format!("{FILES} --val-nodes v.txt --test-nodes t.csv"));
    assert_eq!(dataset.splits[0].parts(), [[0], [1], [2]]);
    sandbox.refuses(
        &format!("{FILES} --train-nodes v.txt --test-nodes v.txt"),
        &["node b is in both"],
    );
    sandbox.refuses(&format!("{FILES} --test-nodes d.txt"), &["node d", "no label"]);
}
