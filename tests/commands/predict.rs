use vrgnn::data::{Dataset, Features, Labels, Split, Texts};
use vrgnn::model::Model;

use super::graphs::{NODES, WIDTH, multi_label, number, planted};
use crate::support::Sandbox;

const IDS: [&str; 5] = ["007", "=1+1", "a,\"b\"", "-5", "9007199254740993123"];
const CLASSES: [&str; 3] = ["<b>cat</b>", "@dog", "é, ß"];

fn id(node: usize) -> String {
    IDS.get(node).map_or(format!("n{node}"), |id| id.to_string())
}

fn named(dataset: Dataset) -> Dataset {
    let (mut offsets, mut bytes) = (vec![0], Vec::new());
    for node in 0..NODES as usize {
        bytes.extend(id(node).bytes());
        offsets.push(bytes.len() as u64);
    }
    Dataset {
        ids: Some(Texts { offsets: offsets.into(), bytes: bytes.into() }),
        class_names: CLASSES.map(String::from).to_vec(),
        feature_names: Some((0..WIDTH).map(|column| format!("f{column}")).collect()),
        ..dataset
    }
}

fn trained(dataset: Dataset, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.store("graph", named(dataset));
    sandbox.json(&format!(
        "train graph --epochs 6 --hidden 11 --normalize standardize --out run {flags}"
    ));
    sandbox.json("predict run graph --out logits.npy");
    sandbox
}

fn table(sandbox: &Sandbox, name: &str) -> Vec<Vec<String>> {
    let reader = csv::ReaderBuilder::new().has_headers(false).from_path(sandbox.path(name));
    reader.unwrap().deserialize().map(Result::unwrap).collect()
}

#[test]
fn a_table_has_the_users_ids_and_class_names() {
    let sandbox = trained(planted(), "");
    sandbox.json("predict run graph --out all.CSV --spreadsheet-safe=false");
    let ((shape, logits), rows) = (sandbox.array("logits.npy"), table(&sandbox, "all.CSV"));
    assert_eq!((shape, rows.len()), (vec![NODES.into(), 3], NODES as usize + 1));
    assert_eq!(rows[0], ["node", "label", "probability"]);
    for (node, (row, logits)) in rows[1..].iter().zip(logits.chunks(3)).enumerate() {
        let class = (0..3).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap();
        let probability = logits[class].exp() / logits.iter().map(|logit| logit.exp()).sum::<f32>();
        assert_eq!(row[..2], [id(node), CLASSES[class].to_owned()]);
        assert!((row[2].parse::<f32>().unwrap() - probability).abs() < 1e-6);
    }
    let right =
        rows[191..].iter().zip(190..).filter(|(row, node)| row[1] == CLASSES[node % 3]).count();
    assert_eq!(sandbox.done("evaluate run graph")["test"], right as f64 / 50.0);
}

#[test]
fn a_multi_label_table_has_a_column_a_class_and_is_safe_for_spreadsheets() {
    let sandbox = trained(multi_label(), "");
    sandbox.json("predict run graph --out safe.csv");
    let (logits, rows) = (sandbox.array("logits.npy").1, table(&sandbox, "safe.csv"));
    assert_eq!(rows[0], ["node", "<b>cat</b>", "'@dog", "é, ß"]);
    assert_eq!(
        Vec::from_iter(rows[1..5].iter().map(|row| &row[0])),
        ["007", "'=1+1", "a,\"b\"", "-5"]
    );
    for (cell, logit) in rows[1..].iter().flat_map(|row| &row[1..]).zip(logits) {
        assert!((cell.parse::<f32>().unwrap() - 1.0 / (1.0 + (-logit).exp())).abs() < 1e-6);
    }
}

#[test]
fn some_nodes_get_the_bits_that_they_get_among_all() {
    let sandbox = trained(planted(), "--layers 4 --model gcn");
    std::fs::write(sandbox.path("some.txt"), "n239\r\n007\r\nn17\r\n").unwrap();
    sandbox.json("predict run graph --nodes some.txt --out some.npy");
    let all = sandbox.array("logits.npy").1;
    assert_eq!(
        sandbox.array("some.npy").1,
        [239, 0, 17].map(|node| &all[3 * node..][..3]).concat()
    );
    std::fs::write(sandbox.path("some.txt"), "n17\n7\n").unwrap();
    sandbox.fails("predict run graph --nodes some.txt --out never.csv", 1, &["some.txt", "`7`"]);
    assert!(!sandbox.path("never.csv").exists());
}

#[test]
fn embeddings_are_the_input_of_the_last_dense_step() {
    for (flags, last, width) in [("--head", "head", 11), ("--head=false", "layers.1.dense.0", 22)] {
        let sandbox = trained(planted(), flags);
        sandbox.json("predict run graph --out out.csv --embeddings embeddings.npy");
        let model = Model::load(&sandbox.path("run/model.safetensors")).unwrap();
        let [weight, bias] = ["weight", "bias"].map(|part| {
            let tensors = model.description.architecture.tensors();
            tensors
                .iter()
                .find(|tensor| tensor.name == format!("{last}.{part}"))
                .unwrap()
                .extract(&model.weights)
        });
        let (shape, embeddings) = sandbox.array("embeddings.npy");
        assert_eq!(shape, [NODES.into(), width as u64]);
        for (index, logit) in sandbox.array("logits.npy").1.into_iter().enumerate() {
            let terms =
                embeddings[index / 3 * width..].iter().zip(&weight[index % 3 * width..][..width]);
            assert!(
                (terms.map(|(x, w)| x * w).sum::<f32>() + bias[index % 3] - logit).abs() < 1e-4
            );
        }
    }
}

#[test]
fn another_graphs_features_and_classes_are_matched_by_name() {
    let (sandbox, original) = (trained(planted(), ""), named(planted()));
    // The columns reversed behind a new one, the classes reversed, and other training nodes.
    let row = |node| [9.0].into_iter().chain(original.features.row(node).into_iter().rev());
    let other = Dataset {
        features: Features::from_rows(&Vec::from_iter((0..NODES).flat_map(row)), WIDTH + 1),
        feature_names: Some(["new", "f4", "f3", "f2", "f1", "f0"].map(String::from).to_vec()),
        labels: Labels::Single(Vec::from_iter((0..NODES as i32).map(|node| 2 - node % 3)).into()),
        class_names: original.class_names.iter().rev().cloned().collect(),
        splits: vec![Split::from([0..5, 0..0, 190..NODES].map(Vec::from_iter))],
        ..original.clone()
    };
    sandbox.store("other", other.clone());
    sandbox.json("predict run other --out other.npy");
    assert_eq!(sandbox.array("other.npy"), sandbox.array("logits.npy"));
    let [here, there] =
        ["graph", "other"].map(|data| sandbox.done(&format!("evaluate run {data}")));
    assert_eq!(
        (&there["test"], &there["classes"]["test"]),
        (&here["test"], &here["classes"]["test"])
    );
    assert_eq!(
        (&here["classes"]["test"][1]["class"], number(&here["classes"]["test"][1]["support"])),
        (&"@dog".into(), 17.0)
    );

    sandbox.store(
        "other",
        Dataset { class_names: ["bird", "@dog", "x"].map(String::from).to_vec(), ..other.clone() },
    );
    sandbox.fails("evaluate run other", 1, &["`007`", "`x`"]);
    sandbox.store(
        "other",
        Dataset {
            feature_names: Some(["a", "f4", "b", "f2", "f1", "f0"].map(String::from).to_vec()),
            ..other.clone()
        },
    );
    sandbox.fails("predict run other --out out.csv", 1, &["`f3`"]);
    sandbox.store("other", Dataset { feature_names: None, ..other });
    sandbox.fails("predict run other --out out.csv", 1, &["5 features", "has 6"]);
    assert!(!sandbox.path("out.csv").exists());
}

#[test]
fn the_library_gives_the_commands_bytes() -> Result<(), vrgnn::Error> {
    let sandbox = trained(planted(), "");
    let dataset = vrgnn::Dataset::open(sandbox.path("graph"))?;
    let settings =
        [("epochs", "6"), ("hidden", "11"), ("normalize", "standardize"), ("device", "cpu")];
    let settings = settings
        .into_iter()
        .try_fold(vrgnn::Settings::default(), |all, (key, value)| all.with(key, value))?;
    let trained = vrgnn::train(&dataset, &settings)?;
    trained.model.save(sandbox.path("again"))?;
    assert!(sandbox.bytes("again") == sandbox.bytes("run/model.safetensors"));
    assert_eq!(trained.test, sandbox.done("evaluate run graph")["test"].as_f64());
    assert_eq!(
        vrgnn::Model::load(sandbox.path("run"))?.predict(&dataset, &settings)?,
        sandbox.array("logits.npy").1
    );
    Ok(())
}

#[test]
fn likely_mistakes_are_pointed_out_and_inputs_are_never_replaced() {
    let sandbox = trained(planted(), "");
    for command in ["predict run graph --out out.csv", "train graph --epochs 1 --init run"] {
        assert!(!sandbox.remarks(command).contains("warning"));
    }
    assert!(sandbox.remarks("train graph --epochs 1 --fanout 3,2,1").contains("--layers"));

    let features = sandbox.bytes("graph/features.npy");
    sandbox.fails("predict run graph --out graph/features.npy", 1, &["among the inputs"]);
    sandbox.fails("predict run graph --nodes out.csv --out ./out.csv", 1, &["among the inputs"]);
    assert!(sandbox.bytes("graph/features.npy") == features);
}

#[test]
fn wrong_arguments_name_the_remedy() {
    let sandbox = Sandbox::with_graph();
    sandbox.fails("predict run graph --out out.txt", 2, &[".csv, .parquet or .npy"]);
    sandbox.fails("predict run graph --out a.npy --embeddings a.npy", 2, &["--embeddings"]);
    sandbox.fails("predict run graph --out out.csv", 1, &["no model at run", "vrgnn train"]);
}
