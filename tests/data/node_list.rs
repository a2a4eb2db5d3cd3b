//! The list of nodes that `predict --nodes` takes.

use vrgnn::data::{Dataset, TableFlags, read_node_list};

use super::files::{Files, gzip, mentions};
use super::tables::FILES;
use crate::support::Sandbox;

fn read(dataset: &Dataset, bytes: impl AsRef<[u8]>) -> Result<Vec<u32>, String> {
    let path = Sandbox::new();
    read_node_list(&path.write("list", bytes).path("list"), dataset, &TableFlags::default())
        .map_err(|error| format!("{error:#}"))
}

fn people() -> Dataset {
    let sandbox = Sandbox::new();
    sandbox.write("e.csv", "").write("n.csv", "person,f\n007,1\n7,2\nAnn Lee,3\n\"Lee, Bo\",4\n");
    sandbox.import(FILES).0
}

#[test]
fn ids_come_one_a_line_or_as_a_column_and_keep_their_order() {
    let dataset = people();
    for list in [
        "Lee, Bo\n007\nAnn Lee\n",
        "\u{FEFF}node\r\n\"Lee, Bo\"\r\n\r\n 007 \r\nAnn Lee",
        "# to do\nPerson\nLee, Bo\n007\nAnn Lee\n",
        "score;person\n7;Lee, Bo\n7;007\n7;Ann Lee\n",
        ",who\n0,\"Lee, Bo\"\n1,007\n2,Ann Lee\n",
        "Lee, Bo\tyes\n007\tno\nAnn Lee\tno\n",
    ] {
        assert_eq!(read(&dataset, list), Ok(vec![3, 0, 2]), "{list}");
    }
    assert_eq!(read(&dataset, gzip("7\n7\n")), Ok(vec![1, 1]));
    assert_eq!(read(&vrgnn::data::demo(), "0\n1\n3999\n"), Ok(vec![0, 1, 3999]));
}

#[test]
fn unknown_ids_are_refused_by_name() {
    let dataset = people();
    mentions(
        &read(&dataset, "7\nAnn\n07\n").unwrap_err(),
        &["list, line 2", "2 rows", "`Ann`, `07`"],
    );
    mentions(&read(&dataset, "Ann\n7\n").unwrap_err(), &["line 1", "`Ann`", "--nodes-header"]);
    mentions(&read(&dataset, "node\n").unwrap_err(), &["no nodes"]);
    mentions(&read(&vrgnn::data::demo(), "1\n4000\n").unwrap_err(), &["`4000`", "1-based"]);
}
