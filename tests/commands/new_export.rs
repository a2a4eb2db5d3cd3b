//! A model reads a later export of its tables as it read the first.

use super::graphs::number;
use crate::support::Sandbox;

const IMPORT: &str =
    "--label fraud --categorical auto --edge-summary amount --edge-weight amount --split-by opened";

fn account(node: usize) -> [String; 5] {
    [
        format!("acc{node}"),
        u8::from(node.is_multiple_of(5)).to_string(),
        if node % 11 == 3 { String::new() } else { (node * node % 97).to_string() },
        ["de", "fr", "vn"][node % 3].to_owned(),
        format!("{}-01-01", 1900 + node),
    ]
}

impl Sandbox {
    /// The payments among 60 accounts, and these columns of them in the order of `nodes`.
    fn export(&self, folder: &str, columns: &[usize], rows: impl Iterator<Item = [String; 5]>) {
        let line = |cells: [String; 5]| {
            Vec::from_iter(columns.iter().map(|&column| &*cells[column])).join(",") + "\n"
        };
        let header = line(["who", "fraud", "age", "land", "opened"].map(String::from));
        let payments =
            (0..150).map(|row| format!("{},acc{},acc{}\n", 1 + row % 9, row % 60, row * 7 % 59));
        std::fs::create_dir_all(self.path(folder)).unwrap();
        std::fs::write(
            self.path(&format!("{folder}/accounts.csv")),
            rows.fold(header, |all, row| all + &line(row)),
        )
        .unwrap();
        std::fs::write(
            self.path(&format!("{folder}/payments.csv")),
            payments.fold("amount,p,q\n".to_owned(), |all, row| all + &row),
        )
        .unwrap();
    }

    fn import_export(&self, folder: &str, flags: &str) {
        self.remarks(&format!("import --edges {folder}/payments.csv --nodes {folder}/accounts.csv {flags} --out {folder}.store"));
    }

    /// By id, with the remarks.
    fn probabilities(&self, data: &str) -> (std::collections::BTreeMap<String, f64>, String) {
        let remarks = self.remarks(&format!("predict run {data} --top 1000 --out p.csv"));
        let row = |line: &str| {
            (
                line.split(',').next().unwrap().to_owned(),
                line.rsplit(',').next().unwrap().parse().unwrap(),
            )
        };
        (self.text("p.csv").lines().skip(1).map(row).collect(), remarks)
    }
}

#[test]
fn a_new_export_needs_no_flags_whatever_has_changed() {
    for (importing, scaling) in [("", "standardize"), ("--identity-features", "quantile")] {
        let sandbox = Sandbox::new();
        sandbox.export("first", &[0, 1, 2, 3, 4], (0..60).map(account));
        sandbox.import_export("first", &format!("{IMPORT} {importing}"));
        let trained = sandbox.done(&format!("train first.store --normalize {scaling} --hidden 8 --epochs 3 --metric average-precision --out run"));
        let (expected, _) = sandbox.probabilities("first.store");
        assert_eq!(sandbox.done("evaluate run first")["test"], trained["test"]);

        // The new accounts have no payments, so the old ones' results must stay.
        let new = |node: usize, age: &str, land: &str| {
            [format!("new{node}"), "1".into(), age.into(), land.into(), "1800-01-01".into()]
        };
        let rows = || {
            [new(0, "9000", "aa"), new(1, "9000", ""), new(2, "", "de")]
                .into_iter()
                .chain((0..60).rev().map(account))
        };
        sandbox.export("second", &[3, 2, 0], rows());
        sandbox.export("third", &[4, 3, 2, 1, 0], rows());
        sandbox.import_export("third", &format!("{IMPORT} {importing}"));
        for data in ["second", "third", "third.store"] {
            let (found, remarks) = sandbox.probabilities(data);
            assert!(
                remarks.contains("new to the model for 1 node") && remarks.contains("`aa`"),
                "{remarks}"
            );
            assert!(
                expected.iter().all(|(id, probability)| (found[id] - probability).abs() < 1e-5),
                "{data}"
            );
            assert!(
                found.len() == 63
                    && found["new0"] == found["new1"]
                    && found["new0"] != found["new2"]
            );
        }
        sandbox.export("fourth", &[0, 2], (0..60).map(account));
        sandbox.fails("predict run fourth --out p.csv", 1, &["no column `land`"]);
    }
}

#[test]
fn a_gap_in_a_column_that_had_none_gets_the_training_mean() {
    let sandbox = Sandbox::new();
    let aged = |age: fn(usize) -> &'static str| {
        (0..60).map(move |node| {
            [
                format!("acc{node}"),
                (node % 2).to_string(),
                age(node).into(),
                String::new(),
                node.to_string(),
            ]
        })
    };
    sandbox.export("first", &[0, 1, 2, 4], aged(|node| ["10", "30"][node % 2]));
    sandbox.import_export("first", "--label fraud --split-by opened --allow-label-copy");
    sandbox.remarks("train first.store --hidden 8 --epochs 2 --out run");
    sandbox.export("gaps", &[0, 2], aged(|node| ["", "", "30"][node % 3]));
    sandbox.export("means", &[0, 2], aged(|node| ["20", "20", "30"][node % 3]));
    assert_eq!(sandbox.probabilities("gaps").0, sandbox.probabilities("means").0);
}

#[test]
fn positions_may_end_earlier_or_later_than_the_models() {
    let sandbox = Sandbox::new();
    for (folder, last) in [("own", 3), ("narrower", 2), ("wider", 4)] {
        std::fs::create_dir(sandbox.path(folder)).unwrap();
        let write = |name: &str, text: &str| {
            std::fs::write(sandbox.path(&format!("{folder}/{name}")), text).unwrap()
        };
        write("edges.csv", "source,target\n0,1\n");
        write("labels.csv", "id,label\n0,x\n1,y\n2,x\n");
        write("features.json", &format!(r#"{{"0": [0], "1": [1, 2], "2": [{last}]}}"#));
    }
    assert!(number(&sandbox.done("train own --epochs 2 --out run")["train_loss"]) > 0.0);
    let [own, narrower, wider] =
        ["own", "narrower", "wider"].map(|data| sandbox.probabilities(data).0);
    assert_eq!([own["1"]; 2], [narrower["1"], wider["1"]]);
}

#[test]
fn another_programs_spelling_gives_the_same_predictions_and_scores() {
    let sandbox = Sandbox::new();
    let write = |folder: &str, delimiter: &str, row: &dyn Fn(usize) -> String| {
        std::fs::create_dir(sandbox.path(folder)).unwrap();
        let nodes = format!("id;size;vip;label\n{}", String::from_iter((0..20).map(row)));
        for (name, text) in [("nodes", &*nodes), ("edges", "source;target;a;b\nn0;n1;2;3\n")] {
            std::fs::write(
                sandbox.path(&format!("{folder}/{name}.csv")),
                text.replace(';', delimiter),
            )
            .unwrap();
        }
    };
    write("old", ";", &|node| {
        format!("n{node};{},125;{};{}\n", node + 1, ["True", "False"][node % 2], node / 3 % 2)
    });
    write("new", ",", &|node| {
        format!("n{node};{}.125;{};{}.0\n", node + 1, 1 - node % 2, node / 3 % 2)
    });
    sandbox
        .json("train old --decimal-comma --categorical vip --edge-weight a --epochs 2 --out run");
    let [old, new] = ["old", "new"].map(|folder| sandbox.done(&format!("evaluate run {folder}")));
    assert!(old["train_loss"].is_f64() && old["train_loss"] == new["train_loss"], "{old} {new}");
    sandbox.json("import new --categorical vip --edge-weight b --out store");
    sandbox.fails("evaluate run store", 1, &["--edge-weight a, and this one with b"]);
}
