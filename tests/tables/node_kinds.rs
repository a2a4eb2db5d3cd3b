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
        let rate = 1000.0 + 0.01 * (uniform(row, 1) + if row % 2 == 0 { 2.0 } else { 0.0 });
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
