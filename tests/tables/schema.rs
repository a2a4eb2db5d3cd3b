//! A store's schema gives that store again, and an edited one is followed to the letter.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use vrgnn::random::{Key, Purpose};

use super::node_kinds::{SHOP, shop};
use super::{assert_edges, feature_names};
use crate::data::files::{Files, Plain};
use crate::data::guessing::{Columns, csv};
use crate::support::Sandbox;

fn files_of(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let entries = sandbox.path(folder).read_dir().unwrap().map(Result::unwrap);
    entries
        .map(|entry| {
            (entry.file_name().display().to_string(), std::fs::read(entry.path()).unwrap())
        })
        .collect()
}

#[test]
fn a_stores_own_schema_gives_the_same_bytes() {
    const FLAGS: [&str; 14] = [
        "--directed",
        "--ignore size",
        "--categorical visits",
        "--text land",
        "--numeric opened",
        "--edge-summary amount",
        "--edge-weight count",
        "--identity-features",
        "--split-seed 3",
        "--split-shares 50,25,25",
        "--split-by opened --edges-before 2024-01-20",
        "--feature-precision bf16",
        "--missing-label c2",
        "--nodes shops.csv --edges visits.csv",
    ];
    for seed in 0..60 {
        let sandbox = Sandbox::new();
        let random = &mut Key::new(seed, Purpose::Check, 0).stream();
        let mut column = |cell: &dyn Fn(usize) -> String| {
            Vec::from_iter((0..40).map(|_| cell(random.random_range(0..40))))
        };
        let user = |draw: usize| format!("{}", 100 + 3 * draw);
        let date = |draw: usize| format!("2024-01-{:02}", 1 + draw % 28);
        let users: Columns = vec![
            ("user_id", (0..40).map(user).collect()),
            ("label", column(&|draw| format!("c{}", draw % 3))),
            ("size", column(&|draw| if draw < 5 { String::new() } else { format!("{draw}.25") })),
            ("visits", column(&|draw| (draw % 6).to_string())),
            ("land", column(&|draw| ["NA", "EU", "AS"][draw % 3].into())),
            ("a 'b' = c", column(&|draw| format!("word{} word{draw} é", draw % 5))),
            ("opened", column(&date)),
        ];
        let knows: Columns = vec![
            ("from_user", column(&user)),
            ("to_user", column(&user)),
            ("amount", column(&|draw| format!("{draw}.5"))),
            (["weight", "stars"][seed as usize % 2], column(&|draw| (draw % 4).to_string())),
            ("kind", column(&|draw| ["friend", "kin"][draw % 2].into())),
            ("date", column(&date)),
        ];
        let shops: Columns = vec![
            ("shop_id", (0..40).map(user).collect()),
            ("area", column(&|draw| format!("{draw}.5"))),
        ];
        let visits: Columns = vec![("user_id", column(&user)), ("shop_id", column(&user))];
        for (name, mut columns) in
            [("users", users), ("knows", knows), ("shops", shops), ("visits", visits)]
        {
            columns.shuffle(random);
            let text = csv(&columns, &Vec::from_iter(0..40));
            let spelt = match random.random_range(0..3) {
                0 => text,
                1 => format!(
                    "\u{feff}{}",
                    text.replace(',', ";").replace('.', ",").replace('\n', "\r\n")
                ),
                _ => format!("# An export\n{}", text.replace(',', "\t")),
            };
            sandbox.write(&format!("{name}.csv"), spelt);
        }
        let flags = Vec::from_iter(FLAGS.sample(random, seed as usize % 5).copied()).join(" ");
        sandbox.import(&format!("--nodes users.csv --edges knows.csv {flags}"));
        sandbox.remarks("import store/schema.toml --out again");
        let [first, again] = ["store", "again"].map(|store| files_of(&sandbox, store));
        assert_eq!(Vec::from_iter(first.keys()), Vec::from_iter(again.keys()));
        for (name, bytes) in &first {
            assert!(again[name] == *bytes, "seed {seed}, {flags}: {name} differs");
        }
    }
}

const WRITTEN: &str = r#"
[options]
directed = true

[[nodes]]
kind = "people"
file = "people.csv"

[nodes.columns]
name = { type = "key", role = "id" }
floor = { type = "category", role = "feature" }
team = { type = "category", role = "label" }

[[edges]]
kind = "calls"
file = "calls.csv"
from = "people"
to = "people"

[edges.columns]
target = { type = "key", role = "source" }
source = { type = "key", role = "target" }
"#;

fn with_written(schema: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("data/people.csv", "id,name,floor,age,team\n1,ann,3,30,x\n2,bo,4,40,y\n");
    sandbox
        .write("data/calls.csv", "source,target,weight\nann,bo,5\n")
        .write("data/graph.toml", schema);
    sandbox
}

#[test]
fn a_written_schema_overrules_every_guess_however_an_editor_saves_it() {
    let windows = WRITTEN.replace('\n', "\r\n");
    let wide =
        Vec::from_iter(format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [WRITTEN.into(), format!("\u{feff}{windows}").into(), wide] {
        let dataset = with_written(bytes).import("data/graph.toml").0;
        assert_eq!(feature_names(&dataset), "floor=3 floor=4");
        assert_eq!(dataset.classes(), ["x", "y"]);
        assert_edges(&dataset, &["bo>ann"]);
    }
    let dataset =
        with_written(WRITTEN).import("data/graph.toml --numeric age --edge-weight weight").0;
    assert_eq!(feature_names(&dataset), "age floor=3 floor=4");
    assert_edges(&dataset, &["bo>ann 5"]);
}

#[test]
fn a_mistake_in_a_schema_is_named() {
    for (right, wrong, words) in [
        ("floor =", "flor =", &["people.csv", "`flor`"][..]),
        (
            "\"category\", role = \"f",
            "\"categry\", role = \"f",
            &["graph.toml", "line 11", "`categry`"],
        ),
        ("\"feature\"", "\"weight\"", &["`floor`", "role weight"]),
        ("directed", "direct", &["`direct`"]),
        ("to = \"people\"", "to = \"firms\"", &["`calls`", "`people`"]),
        ("calls.csv", "gone.csv", &["gone.csv"]),
        ("role = \"label\"", "role = \"id\"", &["several columns have the role id"]),
    ] {
        with_written(WRITTEN.replace(right, wrong)).refuses("data/graph.toml", words);
    }
}

#[test]
fn a_model_keeps_no_path_of_its_files() {
    let sandbox = shop();
    sandbox.import(SHOP);
    sandbox.json("train store --hidden 2 --epochs 1 --out run");
    let model = String::from_utf8_lossy(&sandbox.bytes("run/model.safetensors")).into_owned();
    assert!(model.contains("merchant_id") && !model.contains("merchants.csv"));
}
