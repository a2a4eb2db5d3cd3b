//! Files that were once read as another graph, or refused for the wrong reason.

use super::{assert_edges, feature_names, table};
use crate::data::files::{Files, Plain, mentions, roles};
use crate::data::tables::{FILES, tables};
use crate::support::Sandbox;

fn ring(nodes: usize, first: usize) -> String {
    table("source,target", nodes, |node| format!("{},{}", first + node, first + (node + 1) % nodes))
}

#[test]
fn a_heading_names_an_end_whatever_a_count_beside_it_holds() {
    let nodes =
        table("id:ID,size:float,:LABEL", 6, |node| format!("{},0.5,c{}", node + 1, node % 2));
    let edges = table(":START_ID,:END_ID,pieces:int", 5, |edge| {
        format!("{},{},{}", 7001 + edge, edge + 1, 5 - edge)
    });
    let (dataset, remarks) =
        tables(&edges.replace("_ID,:END_ID", "_ID(Basket),:END_ID(Item)"), &nodes).import(FILES);
    assert_eq!(roles(&remarks, ["pieces:int"]), ["left out"]);
    assert!(super::listed_edges(&dataset).contains("Basket:7001>1"));
    tables(&edges, &nodes).refuses(FILES, &["`7001`"]);
}

#[test]
fn a_permutation_is_not_taken_for_the_ids_where_the_rows_fit_too() {
    for heading in ["rank", "", "user_rank", "sort_key", "order_number"] {
        let nodes = table(&format!("{heading},size,label"), 10, |row| {
            format!("{},{row}.5,{}", row * 3 % 10, row % 2)
        });
        let sandbox = tables(&ring(10, 0), &nodes);
        sandbox.refuses(FILES, &["n.csv", "--id 1", "--first-id"]);
        let by_rows = sandbox.import(&format!("{FILES} --first-id 0")).0;
        assert_eq!(by_rows.lists()[0], [1, 9]);
        let by_column = sandbox.import(&format!("{FILES} --id 1")).0;
        assert_eq!(by_column.lists()[0], [3, 7]);
    }
}

#[test]
fn edges_that_may_count_from_one_stop_import_and_are_never_to_be_dropped() {
    let nodes = table("size,label", 8, |row| format!("{row}.5,{}", row % 2));
    // In the second, the last node has no edge, so every end is a row's number either way.
    for edges in [ring(8, 1), ring(7, 1)] {
        let sandbox = tables(&edges, &nodes);
        for flags in ["", "--drop-dangling"] {
            sandbox.refuses(&format!("{FILES} {flags}"), &["e.csv", "--first-id 1"]);
        }
        let dataset = sandbox.import(&format!("{FILES} --first-id 1")).0;
        assert_eq!((&*dataset.node_id(0), dataset.features.row(0)), ("1", vec![0.5]));
        assert_eq!(dataset.lists()[1], [0, 2]);
    }
    let numbered = table("id,size,label", 8, |row| format!("{row},{row}.5,{}", row % 2));
    let sandbox = tables(&ring(8, 1), &numbered);
    let refusal = sandbox.command(&format!("import {FILES} --out refused")).output().unwrap();
    let message = String::from_utf8(refusal.stderr).unwrap();
    assert!(message.contains("`8`") && !message.contains("--drop-dangling"), "{message}");
}

#[test]
fn a_file_of_labels_need_not_name_every_node() {
    let sandbox = Sandbox::new();
    sandbox
        .write("e.txt", "# FromNodeId\tToNodeId\n1\t2\n2\t3\n3\t4\n")
        .write("l.txt", "4 0\n1 1\n");
    let dataset = sandbox.import("--edges e.txt --label-file l.txt --degree-features").0;
    assert_eq!(dataset.node_ids(), ["4", "1", "2", "3"]);
    assert_eq!(dataset.classes(), ["0", "1", "?", "?"]);
    assert_edges(&dataset, &["1>2", "2>3", "3>4"]);
}

#[test]
fn a_column_headed_weight_is_the_weight() {
    let nodes = "id,size\na,1\nb,2\nc,3\n";
    for heading in ["weight", "Weight", "weight:float"] {
        let sandbox = tables(&format!("source,target,{heading}\na,b,2.5\nb,c,0\n"), nodes);
        assert_edges(&sandbox.import(FILES).0, &["a>b 2.5"]);
        assert_edges(&sandbox.import(&format!("{FILES} --edge-weight none")).0, &["a>b", "b>c"]);
    }
    tables("source,target,weight\na,b,-1\n", nodes)
        .refuses(FILES, &["line 2", "--edge-weight none"]);
}

#[test]
fn north_america_and_postcodes_are_categories() {
    let row = |node: usize| {
        format!(
            "{node},{},{},{}",
            ["NA", "EU", ""][node % 3],
            ["01010", "10100"][node % 2],
            ["NA", "red", "blue"][node % 3]
        )
    };
    let dataset = tables(&ring(12, 0), &table("id,region,zip,colour", 12, row)).import(FILES).0;
    assert_eq!(
        feature_names(&dataset),
        "region=EU region=NA zip=01010 zip=10100 colour=blue colour=red"
    );
    assert_eq!(dataset.features.row(0), [0.0, 1.0, 1.0, 0.0, 0.0, 0.0]);
}

#[test]
fn keys_indexes_and_counters_are_no_features() {
    let row = |node: usize| {
        format!(
            "{node},n{node},{},{},x{node}@example.org,{},{}.5,{}",
            9000 + 37 * node,
            500 + node,
            node % 7,
            node % 5,
            node / 20
        )
    };
    let nodes = table("Unnamed: 0,id,crm_id,serial,mail,old:IGNORE,size,label", 40, row);
    let (dataset, remarks) = tables("source,target\nn0,n1\n", &nodes).import(FILES);
    assert_eq!(feature_names(&dataset), "size");
    assert_eq!(
        roles(&remarks, ["Unnamed: 0", "crm_id", "serial", "mail", "old:IGNORE"]),
        ["left out"; 5]
    );
}

#[test]
fn a_category_that_gives_the_label_away_stops_import_unless_it_is_asked_for() {
    let row = |node: usize| {
        format!("{node},{}.5,{},{}", node % 7, node % 2, ["stayed", "left"][node % 2])
    };
    let nodes = table("id,size,label,outcome", 60, row);
    let sandbox = tables(&ring(60, 0), &nodes);
    sandbox.refuses(FILES, &["`outcome` is one-to-one", "--ignore"]);
    mentions(
        &sandbox.import(&format!("{FILES} --categorical outcome")).1,
        &["warning: `outcome` is one-to-one"],
    );

    for reasons in [["price", "moved"], ["it costs too much NUMBER", "we have moved NUMBER"]] {
        let reason = |node: usize| {
            if node % 2 == 1 {
                reasons[node / 2 % 2].replace("NUMBER", &node.to_string())
            } else {
                String::new()
            }
        };
        let row = |node: usize| format!("{node},{}.5,{},{}", node % 7, node % 2, reason(node));
        sandbox.write("n.csv", table("id,size,label,reason", 60, row));
        sandbox.refuses(FILES, &["whether `reason` is filled in"]);
    }
}

#[test]
fn a_matrix_market_file_may_have_a_loose_banner() {
    let nodes = "id,size\n1,0.5\n2,1.5\n3,2.5\n";
    for banner in [
        "%MatrixMarket matrix coordinate pattern symmetric ",
        "%%matrixmarket matrix coordinate pattern symmetric\n% made by hand\n",
    ] {
        let sandbox = tables(&format!("{banner}\n3 3 2\n2 1\n3 2\n"), nodes);
        assert_eq!(sandbox.import(FILES).0.lists(), [&[1][..], &[0, 2], &[1]]);
    }
}

#[test]
fn other_formats_are_refused_by_name() {
    let files: [(&[u8], &str); 4] = [
        (b"ARROW1\0\0\xff\xff\xff\xff", "Arrow IPC"),
        (
            b"{\"source\": \"a\", \"target\": \"b\"}\n{\"source\": \"b\", \"target\": \"a\"}\n",
            "JSON Lines",
        ),
        (b"*Vertices 2\n1 \"a\"\n2 \"b\"\n*Edges\n1 2\n", "Pajek"),
        (b"<?xml version=\"1.0\"?>\n<graphml>\n", "GraphML"),
    ];
    for (bytes, name) in files {
        let sandbox = tables("", "id,size\na,1\nb,2\n");
        sandbox.write("e.csv", bytes).refuses(FILES, &["e.csv", name]);
    }
}

#[test]
fn whole_labels_that_pandas_wrote_among_blanks_keep_their_names() {
    let dataset =
        tables("source,target\na,b\n", "id,size,label\na,1,0.0\nb,2,\nc,3,1.0\n").import(FILES).0;
    assert_eq!(dataset.class_names, ["0", "1"]);
}

#[test]
fn lists_of_labels_may_have_nulls_or_braces() {
    let forms = [
        ["{a,b}", "{a,NULL}", "{NULL}", "{}", "{\"\"b c\"\"}"],
        ["['a', 'b']", "['a', None]", "[None]", "[]", "['b c']"],
        ["[\"\"a\"\",\"\"b\"\"]", "[\"\"a\"\",null]", "[null]", "[]", "[\"\"b c\"\"]"],
    ];
    for cells in forms {
        let nodes =
            table("id,size,label", 5, |node| format!("{node},{node}.5,\"{}\"", cells[node]));
        assert_eq!(
            tables(&ring(5, 0), &nodes).import(FILES).0.classes(),
            ["a+b", "a", "?", "", "b c"]
        );
    }
}

#[test]
fn a_counter_stays_one_in_sparks_parts_and_with_a_repeated_row() {
    let counters: [fn(usize) -> usize; 2] =
        [|row| ((row / 100) << 33) + row % 100, |row| row.max(1)];
    for counter in counters {
        let nodes =
            table("id,size,place", 300, |row| format!("n{row},{}.5,{}", row % 7, counter(row)));
        assert_eq!(
            feature_names(&tables("source,target\nn0,n1\n", &nodes).import(FILES).0),
            "size"
        );
    }
}

#[test]
fn printed_vectors_are_lists_and_short_dates_are_no_words() {
    let with_cells = |cell: &dyn Fn(usize) -> String| {
        let nodes = table("id,size,c", 20, |row| format!("n{row},0.5,\"{}\"", cell(row)));
        tables("source,target\nn0,n1\n", &nodes).import(FILES).0
    };
    for form in [
        "tensor([X, -2.5])",
        "tensor([X, -2.5], dtype=torch.float64)",
        "array([X, -2.5])",
        "(X, -2.5)",
        "c(X, -2.5)",
    ] {
        assert_eq!(
            with_cells(&|row| form.replace('X', &format!("{row}.25"))).rows()[3],
            [0.5, 3.25, -2.5],
            "{form}"
        );
    }
    for form in ["11/X/23", "11/X/23 08:06", "2023-11-X 08:06:00 CET"] {
        assert_eq!(
            feature_names(&with_cells(&|row| form.replace('X', &(13 + row % 5).to_string()))),
            "size",
            "{form}"
        );
    }
    assert_eq!(with_cells(&|row| format!("1.10.{}", 11 + row % 2)).features.width, 3);
}

#[test]
fn labels_as_sets_tuples_and_vectors_of_r_are_several() {
    let with_labels = |labels: [&str; 3]| {
        tables(
            "source,target\n0,1\n",
            &table("id,size,label", 3, |row| {
                format!("{row},0.5,\"{}\"", labels[row].replace('"', "\"\""))
            }),
        )
    };
    for labels in [["{'cat', 'dog'}", "{'cat'}", "set()"], ["('cat', 'dog')", "('cat',)", "()"]] {
        assert_eq!(with_labels(labels).import(FILES).0.class_names, ["cat", "dog"]);
    }
    let of_r = with_labels(["c(\"cat\", \"dog\")", "cat", "character(0)"]);
    of_r.refuses(FILES, &["--multi-label"]);
    assert_eq!(of_r.import(&format!("{FILES} --multi-label")).0.class_names, ["cat", "dog"]);
}

#[test]
fn quotes_that_spark_has_escaped_are_refused_by_name() {
    let nodes = "id,size,note\n0,1,fine\n1,2,\"he said \\\"hi\\\", and left\"\n";
    tables("source,target\n0,1\n", nodes).refuses(FILES, &["line 3", "Spark"]);
}

#[test]
fn ids_of_every_length_are_told_from_their_beginnings() {
    let id = |node: usize| "x".repeat(node + 1);
    let nodes = table("id,size", 40, |node| format!("{},{}.5", id(node), node % 3));
    // The first hundreds of edges have only short ids.
    let ends = |row: usize| [row, row + 1].map(|end| end % if row < 300 { 27 } else { 40 });
    let edges = table("source,target", 400, |row| ends(row).map(id).join(","));
    let expected = Vec::from_iter((0..400).map(|row| ends(row).map(id).join(">")));
    let dataset = tables(&edges, &nodes).import(FILES).0;
    assert_edges(&dataset, &Vec::from_iter(expected.iter().map(String::as_str)));
}

#[test]
fn numbers_that_only_name_the_rows_are_no_features() {
    let scattered: fn(usize) -> usize = |row| 3000 + 977 * row * row;
    for (heading, value, role) in [
        ("customerid", scattered, "left out"),
        ("id_customer", scattered, "left out"),
        ("customer_number", scattered, "left out"),
        ("level_0", scattered, "left out"),
        ("seq", |row| 100 * row, "left out"),
        ("amount_paid", scattered, "feature"),
        ("room_number", |row| row % 7, "feature"),
    ] {
        let nodes = table(&format!("id,size,label,{heading}"), 40, |row| {
            format!("{row},{row}.5,{},{}", row % 2, value(row))
        });
        let remarks = tables(&ring(40, 0), &nodes).import(FILES).1;
        assert_eq!(roles(&remarks, [heading]), [role], "{heading}");
    }
}

#[test]
fn edges_that_count_from_zero_among_ids_from_one_are_never_to_be_dropped() {
    let nodes = table("id,size,label", 8, |row| format!("{},{row}.5,{}", row + 1, row % 2));
    tables(&ring(8, 0), &nodes).refuses(FILES, &["add 1 to each); add the nodes\n"]);
}

#[test]
fn an_empty_weight_and_a_key_between_the_ends_are_left_out() {
    let nodes = table("user_id,size,label", 40, |row| format!("{row},{row}.5,{}", row % 2));
    let edges = table("user_id,message_id,recipient_id,weight", 40, |row| {
        format!("{row},{},{},", 5000 + row, (row + 1) % 40)
    });
    let (dataset, remarks) = tables(&edges, &nodes).import(FILES);
    assert_eq!(roles(&remarks, ["message_id", "weight"]), ["left out"; 2]);
    assert_eq!(dataset.lists()[0], [1, 39]);
}
