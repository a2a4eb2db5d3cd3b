//! The ways in which one table is saved. Each gives the clean file's result, or names the cause.

use super::files::{Files, Plain, gzip};
use super::tables::FILES;
use crate::support::Sandbox;

pub const NODES: &str =
    "id,label,size,count\nn1,cat,0.5,3\nn2,dog,1.25,4\nn3,cat,-2.5,5\nn4,dog,10.5,6\n";
pub const EDGES: &str = "source,target\nn1,n2\nn2,n3\nn4,n1\n";

fn each_line(table: &str, change: impl Fn(&str) -> String) -> String {
    table.lines().map(|line| change(line) + "\n").collect()
}

fn without_header(table: &str) -> &str {
    table.split_once('\n').unwrap().1
}

fn clean() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("e.csv", EDGES).write("n.csv", NODES);
    sandbox
}

#[test]
fn spreadsheet_variants_give_the_clean_files_store() {
    type Variant = fn(&str) -> Vec<u8>;
    let variants: [(&str, Variant); 21] = [
        ("byte-order mark", |table| format!("\u{FEFF}{table}").into()),
        ("Unicode text", |table| {
            format!("\u{FEFF}{}", table.replace(',', "\t"))
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        }),
        ("CRLF", |table| table.replace('\n', "\r\n").into()),
        ("CR", |table| table.replace('\n', "\r").into()),
        ("no last line end", |table| table.trim_end().into()),
        ("quotes", |table| {
            each_line(table, |line| format!("\"{}\"\r", line.replace(',', "\",\""))).into()
        }),
        ("quotes after spaces", |table| {
            each_line(table, |line| format!("\"{}\"", line.replace(',', "\", \""))).into()
        }),
        ("blank lines", |table| format!("\n \n{}", table.replace('\n', "\n\n")).into()),
        ("empty rows", |table| table.replace('\n', "\n,,,\n").into()),
        ("empty columns", |table| table.replace('\n', ",,\n").into()),
        ("comments", |table| {
            format!("# A graph, saved today\n# Nodes: 4 Edges: 3\n{table}# the end\n").into()
        }),
        ("header in a comment", |table| {
            format!("# A graph\n# {}", table.replace(',', "\t")).into()
        }),
        ("spaces", |table| {
            each_line(table, |line| format!(" {} ", line.replace(',', " , "))).into()
        }),
        ("semicolons", |table| table.replace(',', ";").into()),
        ("Excel's hint", |table| format!("sep=;\n{}", table.replace(',', ";")).into()),
        ("tabs", |table| table.replace(',', "\t").into()),
        ("bars", |table| table.replace(',', "|").into()),
        ("aligned", |table| {
            each_line(table, |line| format!("  {}", line.replace(',', "   "))).into()
        }),
        ("titles", |table| format!("Quarterly export\nExported:,2024-01-02\n\n{table}").into()),
        ("padded title", |table| format!("Quarterly export,,,\n,,,\n{table}").into()),
        ("gzip in two members", |table| [gzip(&table[..20]), gzip(&table[20..])].concat()),
    ];
    let (sandbox, arguments) = (clean(), format!("{FILES} --label label"));
    let expected = sandbox.import(&arguments).0;
    assert_eq!(expected.rows(), [[0.5, 3.0], [1.25, 4.0], [-2.5, 5.0], [10.5, 6.0]]);
    assert_eq!(expected.lists(), [&[1, 3][..], &[0, 2], &[1], &[0]]);
    for (name, variant) in variants {
        println!("{name}");
        sandbox.write("e.csv", variant(EDGES)).write("n.csv", variant(NODES));
        assert_eq!(sandbox.import(&arguments).0.fingerprint, expected.fingerprint, "{name}");
    }
    sandbox
        .write("e.csv", EDGES.replace("source,target", "SOURCE,Target"))
        .write("n.csv", NODES.replace("id,label,size", "ID,Label,SIZE"));
    assert_eq!(sandbox.import(&arguments).0.fingerprint, expected.fingerprint);
}

#[test]
fn tables_need_no_header() {
    let sandbox = clean();
    let expected = sandbox.import(FILES).0;
    let snap = format!(
        "# Directed graph\n# FromNodeId\tToNodeId\n{}",
        without_header(EDGES).replace(',', "\t")
    );
    for edges in [without_header(EDGES), &snap] {
        sandbox.write("e.csv", edges).write("n.csv", without_header(NODES));
        let dataset = sandbox.import(&format!("{FILES} --label 2")).0;
        assert_eq!(
            (dataset.lists(), dataset.rows(), dataset.classes()),
            (expected.lists(), expected.rows(), expected.classes())
        );
    }
    sandbox.refuses(&format!("{FILES} --label label"), &["without a header", "position"]);
    sandbox
        .write("e.csv", format!("Links\n{}", without_header(EDGES)))
        .refuses(FILES, &["e.csv, line 1", "--edges-skip"]);
    assert_eq!(sandbox.import(&format!("{FILES} --edges-skip 1")).0.lists(), expected.lists());
}

#[test]
fn a_doubtful_header_names_the_flag_that_settles_it() {
    let sandbox = clean();
    sandbox.write("e.csv", "n8,n9\nn1,n2\n").refuses(FILES, &["e.csv, line 1", "--edges-header"]);
    assert_eq!(sandbox.import(&format!("{FILES} --edges-header")).0.graph.neighbors.len(), 2);
    sandbox.refuses(&format!("{FILES} --edges-header=false"), &["`n8`, `n9`"]);

    let arguments = format!("{FILES} --label 2 --degree-features");
    sandbox
        .write("e.csv", "b,c\n")
        .write("n.csv", "a,cat\nb,dog\nc,cat\n")
        .refuses(&arguments, &["n.csv, line 1", "--nodes-header"]);
    assert_eq!(sandbox.import(&format!("{arguments} --nodes-header")).0.node_ids(), ["b", "c"]);
    assert_eq!(
        sandbox.import(&format!("{arguments} --nodes-header=false")).0.node_ids(),
        ["a", "b", "c"]
    );
}

#[test]
fn commas_in_numbers_name_the_flag_that_settles_them() {
    let sandbox = clean();
    let expected = sandbox.import(FILES).0.fingerprint;
    let with_commas = NODES.replace(',', ";").replace('.', ",");
    assert_eq!(sandbox.write("n.csv", &with_commas).import(FILES).0.fingerprint, expected);
    assert_eq!(sandbox.import(&format!("{FILES} --decimal-comma")).0.fingerprint, expected);

    sandbox
        .write("e.csv", "")
        .write("n.csv", "id,f\na,\"1,500\"\nb,7\n")
        .refuses(FILES, &["`1,500`", "--decimal-comma=false"]);
    assert_eq!(sandbox.import(&format!("{FILES} --decimal-comma")).0.rows(), [[1.5], [7.0]]);
    assert_eq!(
        sandbox.import(&format!("{FILES} --decimal-comma=false")).0.rows(),
        [[1500.0], [7.0]]
    );
    sandbox.write("n.csv", "id;f\na;1.234,5\nb;1.000\n");
    assert_eq!(sandbox.import(&format!("{FILES} --decimal-comma")).0.rows(), [[1234.5], [1000.0]]);
    sandbox
        .write("n.csv", NODES)
        .refuses(&format!("{FILES} --decimal-comma"), &["`0.5`", "drop --decimal-comma"]);
    sandbox
        .write("n.csv", NODES.replace('.', ","))
        .refuses(FILES, &["n.csv, line 2", "decimal comma"]);
}

#[test]
fn broken_files_are_refused_at_their_line() {
    let refused =
        |bytes: &[u8], words: &[&str]| clean().write("n.csv", bytes).refuses(FILES, words);
    refused(
        NODES.replace(",-2.5,5", "").replace('\n', "\r\n\r\n").as_bytes(),
        &["n.csv, line 7", "2 cells", "4 columns"],
    );
    refused(NODES.replace(",4\n", ",\"4\n").as_bytes(), &["n.csv, line 3", "quote"]);
    refused(&[NODES.as_bytes(), b"caf\xE9,cat,1,1\n"].concat(), &["n.csv, line 6", "UTF-8"]);
    refused(&gzip(NODES)[..40], &["n.csv", "truncated"]);
    refused(b"PK\x03\x04 a workbook", &["n.csv", "save the sheet as CSV"]);
    refused(b"i\0d\0,\0f\0", &["n.csv", "not text"]);
}

#[test]
fn limits_give_a_quick_refusal() {
    let endless = gzip(vec![b'x'; 1 << 20]).repeat(4096);
    clean().write("n.csv", endless).refuses(FILES, &["n.csv, line 1", "limit of 16.00 MiB"]);
    clean()
        .write("n.csv", "1,".repeat(300_000) + "1")
        .refuses(FILES, &["n.csv", "limit of 262144"]);
    let nested = format!("{{\"n1\": {}", "[".repeat(100_000));
    clean()
        .write("f.json", nested)
        .refuses(&format!("{FILES} --features f.json"), &["f.json", "line 1"]);
}
