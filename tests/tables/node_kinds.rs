//! Several tables of nodes, each with ids of its own.

use super::{assert_edges, feature_names, listed_edges, table};
use crate::data::files::{Files, Plain};
use crate::defaults::tables::{assert_at_least, uniform};
use crate::support::Sandbox;

pub const SHOP: &str = "--nodes shop/customers.csv --nodes shop/merchants.csv --edges shop/payments.csv --label defaulted";
const CUSTOMERS: usize = 600;
const MERCHANTS: usize = 40;

/// A customer defaults who pays a merchant with a high rate, and nothing else tells.
pub fn shop() -> Sandbox {
    let merchant_of = |customer: usize| (uniform(customer, 0) * MERCHANTS as f64) as usize;
    let customer = |row: usize| {
        format!(
            "{},{},{},{}",
            row + 1,
            20 + row % 50,
            ["de", "fr"][row % 2],
            u8::from(merchant_of(row) % 2 == 0)
        )
    };
    // The rates are tiny beside the customers' zeros in that column, unless each kind is scaled alone.
    let merchant = |row: usize| {
        let rate =
            1000.0 + 0.01 * (uniform(row, 1) + if row.is_multiple_of(2) { 2.0 } else { 0.0 });
        format!(
            "{},{rate:.4},shop number {row} of the {} chain",
            row + 1,
            ["red", "blue", "green"][row % 3]
        )
    };
    let sandbox = Sandbox::new();
    sandbox
        .write("shop/customers.csv", table("customer_id,age,land,defaulted", CUSTOMERS, customer));
    sandbox.write("shop/merchants.csv", table("merchant_id,rate,about", MERCHANTS, merchant));
    let payment = |row: usize| format!("{},{},{}.5", row + 1, merchant_of(row) + 1, row % 9);
    sandbox.write("shop/payments.csv", table("customer_id,merchant_id,amount", CUSTOMERS, payment));
    sandbox
}

#[test]
fn a_merchant_is_never_the_customer_with_its_number() {
    let sandbox = Sandbox::new();
    sandbox.write("merchants.csv", "merchant_id,age\n1,0.5\n2,1.5\n");
    sandbox.write("customers.csv", "customer_id,age,label\n1,30,x\n2,40,y\n3,50,x\n");
    sandbox.write("payments.csv", "merchant_id,customer_id\n1,1\n2,1\n1,3\n");
    let dataset =
        sandbox.import("--nodes merchants.csv --nodes customers.csv --edges payments.csv").0;
    assert_eq!(dataset.node_ids(), ["1", "2", "3", "merchants:1", "merchants:2"]);
    assert_edges(&dataset, &["merchants:1>1", "merchants:2>1", "merchants:1>3"]);
    assert_eq!(
        feature_names(&dataset),
        "customers.age merchants.age (kind)=customers (kind)=merchants"
    );
    assert_eq!(dataset.rows()[2..4], [[50.0, 0.0, 1.0, 0.0], [0.0, 0.5, 0.0, 1.0]]);
    assert_eq!(dataset.classes(), ["x", "y", "x", "?", "?"]);

    sandbox.write("payments.csv", "merchant_id,customer_id\n1,1\n3,1\n");
    sandbox.refuses(
        "--nodes merchants.csv --nodes customers.csv --edges payments.csv",
        &["line 3", "`3`"],
    );
}

#[test]
fn the_other_tables_columns_reach_the_labelled_nodes_and_only_those_are_predicted() {
    let sandbox = shop();
    sandbox.import(SHOP);
    assert_at_least(sandbox.test_score("store --hidden 16 --epochs 30 --out run"), 0.97);
    let predictions = sandbox.predictions("store");
    assert!(predictions.len() == CUSTOMERS && predictions.keys().all(|id| !id.contains(':')));
    sandbox.remarks("predict run store --out logits.npy");
    assert_eq!(sandbox.array("logits.npy").0, [CUSTOMERS as u64, 2]);

    // A later export may name its files otherwise, and have its rows in another order.
    for (name, new_name) in [("customers", "a"), ("merchants", "b"), ("payments", "c")] {
        let text = sandbox.text(&format!("shop/{name}.csv"));
        let (header, rows) = text.split_once('\n').unwrap();
        let reversed = Vec::from_iter(rows.lines().rev()).join("\r\n");
        sandbox.write(&format!("later/{new_name}.csv"), format!("{header}\r\n{reversed}"));
    }
    sandbox.assert_same_predictions("store", "later");
    sandbox.remarks("export store --out arrays");
    sandbox.assert_same_predictions("store", "arrays");
}

#[test]
fn two_counts_that_end_far_apart_stop_import() {
    let sandbox = shop();
    let customers = "--nodes shop/customers.csv --edges shop/payments.csv --label defaulted";
    sandbox.refuses(customers, &["`customer_id` and `merchant_id`", "--ends different"]);
    let dataset = sandbox.import(&format!("{customers} --ends different")).0;
    assert_eq!(dataset.graph.nodes(), CUSTOMERS + MERCHANTS);
    assert_eq!(sandbox.import(&format!("{customers} --ends same")).0.graph.nodes(), CUSTOMERS);
}

#[test]
fn the_first_rule_that_applies_says_whether_the_ends_are_one_kind() {
    let sandbox = Sandbox::new();
    let numbers = "1,2\n2,3\n3,1\n4,2\n";
    let nodes = |edges: String| {
        sandbox.write("e.txt", edges).import("--edges e.txt --degree-features").0.graph.nodes()
    };
    for (top, expected) in [
        (":START_ID(User),:END_ID(Film)", 7),
        (":START_ID(User),:END_ID(User)", 4),
        ("% bip unweighted", 7),
        ("% sym unweighted", 4),
        ("from_user,to_user", 4),
        ("user_id,friend_id", 4),
        ("citing,cited", 4),
    ] {
        assert_eq!(nodes(format!("{top}\n{numbers}")), expected, "{top}");
    }
    let matrix = |size: &str| {
        format!(
            "%%MatrixMarket matrix coordinate pattern general\n{size}\n{}",
            numbers.replace(',', " ")
        )
    };
    assert_eq!([nodes(matrix("4 3 4")), nodes(matrix("4 4 4"))], [7, 4]);

    sandbox.write("e.txt", table("user,place", 12, |row| format!("u{},p{}", row % 3, row % 2)));
    let dataset = sandbox.import("--edges e.txt --degree-features").0;
    assert_eq!(Vec::from_iter(dataset.kind_ranges()), [("user", 0..3), ("place", 3..5)]);
}

#[test]
fn each_table_of_edges_has_ends_of_its_own() {
    let sandbox = Sandbox::new();
    sandbox
        .write("users.csv", "id,age,label\n1,30,x\n2,40,y\n")
        .write("films.csv", "id,year\n1,1999\n2,2004\n");
    sandbox
        .write("saw.csv", "user_id,film_id\n1,2\n")
        .write("knows.csv", "from_user,to_user\n1,2\n");
    let files = "--nodes users.csv --nodes films.csv --edges saw.csv --edges knows.csv";
    let expected = ["1>films:2 saw", "1>2 knows"];
    assert_edges(&sandbox.import(files).0, &expected);

    sandbox.write("saw.csv", "source,target\n1,2\n").write("knows.csv", "source,target\n1,2\n");
    sandbox.refuses(files, &["saw.csv", "--ends users,films"]);
    assert_edges(
        &sandbox.import(&format!("{files} --ends users,films --ends users,users")).0,
        &expected,
    );
}

#[test]
fn tables_whose_ids_never_meet_may_share_one_list_of_edges() {
    let sandbox = Sandbox::new();
    sandbox
        .write("people.csv", "id,age,label\np1,30,x\np2,40,y\n")
        .write("firms.csv", "id,size\nf1,7\n");
    sandbox.write("e.csv", "source,target\np1,p2\np1,f1\nf1,p2\n");
    let dataset = sandbox.import("--nodes people.csv --nodes firms.csv --edges e.csv").0;
    assert_eq!(listed_edges(&dataset).len(), 3);
    assert_eq!(dataset.lists(), [[1, 2], [0, 2], [0, 1]]);
}

#[test]
fn only_one_table_has_the_labels() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.csv", "a_id,size,label\n1,1,x\n2,2,y\n")
        .write("b.csv", "b_id,size,label\n1,1,p\n2,2,q\n");
    sandbox.write("e.csv", "a_id,b_id\n1,2\n");
    let files = "--nodes a.csv --nodes b.csv --edges e.csv";
    sandbox.refuses(files, &["a.csv", "b.csv", "--label a.COLUMN"]);
    assert_eq!(sandbox.import(&format!("{files} --label b.label")).0.class_names, ["p", "q"]);
}

#[test]
fn a_table_that_no_edges_would_reach_stops_import() {
    let sandbox = shop();
    let payments = sandbox.text("shop/payments.csv");
    for headings in ["customer_id,seller_id", "buyer,seller", "buyer_id,merchant_id"] {
        // Neither end counts from 1, and both tables hold both.
        let rows = table(headings, 30, |row| format!("{},{}", row + 5, 35 - row));
        sandbox.write("shop/payments.csv", rows).refuses(SHOP, &["--ends"]);
        sandbox.write("shop/payments.csv", payments.replace("customer_id,merchant_id", headings));
        let dataset = sandbox.import(&format!("{SHOP} --ends customers,merchants")).0;
        assert!(listed_edges(&dataset).iter().all(|edge| edge.contains(">merchants:")));
    }
}

#[test]
fn counts_need_not_differ_by_half_to_stop_import() {
    let sandbox = Sandbox::new();
    sandbox
        .write("users.csv", table("user_id,age", 400, |row| format!("{},{}", row + 1, row % 50)));
    let edges = |headings: &str, others: usize| {
        sandbox.write(
            "e.csv",
            table(headings, 400, |row| format!("{},{}", row + 1, row * 7 % others + 1)),
        )
    };
    edges("user_id,item_id", 300).refuses("--nodes users.csv --edges e.csv", &["--ends different"]);
    assert_eq!(
        edges("user_id,friend_id", 397).import("--nodes users.csv --edges e.csv").0.graph.nodes(),
        400
    );
}

#[test]
fn a_count_beside_a_kind_without_a_table_is_no_end() {
    const FILES: &str = "--nodes users.csv --edges e.csv";
    let sandbox = Sandbox::new();
    sandbox
        .write("users.csv", table("user_id,age", 300, |row| format!("{},{}", row + 1, row % 50)));
    let row = |row: usize| format!("{},band{},{}", row % 300 + 1, row * 7 % 40, row * 13 % 90 + 1);
    let dataset = sandbox.write("e.csv", table("user_id,artist,plays", 600, row)).import(FILES).0;
    assert_eq!(Vec::from_iter(dataset.kind_ranges()), [("users", 0..300), ("artist", 300..340)]);
    for top in ["user_id,artist,spins", "1,band0,1"] {
        sandbox
            .write("e.csv", table(top, 600, row))
            .refuses(FILES, &["may be an end", "--target-column"]);
    }
}

#[test]
fn a_kind_without_a_table_gets_no_node_for_a_gap_and_none_twice() {
    const FILES: &str = "--nodes users.csv --edges e.csv --ends different";
    let sandbox = Sandbox::new();
    sandbox.write("users.csv", "user_id,age\n1,30\n2,40\n3,50\n");
    for gap in ["", "NA", "NULL", "\\N"] {
        sandbox.write("e.csv", format!("user_id,device_id\n1,70\n2,{gap}\n3,{gap}\n1,71\n2,71\n"));
        sandbox.refuses(FILES, &["line 3", "--drop-dangling"]);
        assert_eq!(sandbox.import(&format!("{FILES} --drop-dangling")).0.graph.nodes(), 5);
    }
    sandbox
        .write("e.csv", "user_id,device_id\n1,70\n2,70.0\n")
        .refuses(FILES, &["`70.0`", "alike"]);
}

#[test]
fn the_order_of_the_tables_of_edges_does_not_matter() {
    let sandbox = Sandbox::new();
    sandbox.write("users.csv", "user_id,age\n1,30\n2,40\n");
    sandbox.write("views.csv", "user_id,product_id\n1,70\n2,71\n1,72\n2,72\n");
    sandbox.write("alike.csv", "product_id,related_product_id\n70,71\n71,72\n");
    let edges = |first: &str, second: &str| {
        listed_edges(
            &sandbox
                .import(&format!("--nodes users.csv --edges {first}.csv --edges {second}.csv"))
                .0,
        )
    };
    assert!(edges("alike", "views").contains("product:70>product:71 alike"));
    assert_eq!(edges("alike", "views"), edges("views", "alike"));
}

#[test]
fn predictions_are_never_for_the_other_kind() {
    let sandbox = shop();
    sandbox.import(SHOP);
    sandbox.json("train store --hidden 2 --epochs 1 --out run");
    sandbox.fails(
        "predict run store --nodes shop/merchants.csv --out p.csv",
        1,
        &["`merchants`", "`customers`"],
    );
    sandbox.import("--nodes shop/merchants.csv --nodes shop/customers.csv --edges shop/payments.csv --ignore defaulted");
    sandbox.fails(
        "predict run store --out p.csv",
        1,
        &["`customers`, `merchants`", "in that order"],
    );
}

#[test]
fn inductive_training_keeps_the_kinds_that_have_no_labels() {
    let sandbox = shop();
    sandbox.import(SHOP);
    assert_at_least(sandbox.test_score("store --hidden 16 --epochs 30 --inductive"), 0.97);
}

#[test]
fn headings_say_whether_counts_that_end_apart_may_be_two_kinds() {
    let nodes = table("id,size,label", 12, |row| format!("{},{row}.5,{}", row + 1, row % 2));
    let sandbox = Sandbox::new();
    sandbox.write("n.csv", nodes);
    let with_headings = |headings: &str| {
        sandbox.write("e.csv", table(headings, 12, |row| format!("{},{}", row % 5 + 1, row + 1)))
    };
    let files = "--nodes n.csv --edges e.csv";
    for headings in ["readerId,bookId", "tag_id,id", "home_city,away_team"] {
        with_headings(headings).refuses(files, &["--ends different"]);
    }
    for headings in [
        "cited_paper_id,paper_id",
        "manager_id,employee_id",
        "parent,child",
        "parent_id,id",
        "friend_id,user_id",
        "home_team,away_team",
    ] {
        assert_eq!(with_headings(headings).import(files).0.graph.nodes(), 12, "{headings}");
    }
}
