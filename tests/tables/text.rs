//! Columns of text as TF-IDF.

use super::{feature_names, table};
use crate::data::files::{Files, Plain, roles};
use crate::data::memory::keeps_to_the_limit;
use crate::data::tables::{FILES, tables};
use crate::defaults::tables::{assert_at_least, uniform};
use crate::support::{Sandbox, real_data};

fn with_texts(texts: &[&str]) -> Sandbox {
    tables(
        "source,target\n0,1\n",
        &table("id,t", texts.len(), |node| format!("{node},\"{}\"", texts[node])),
    )
}

#[test]
fn a_row_has_logarithmic_counts_times_rarity_and_unit_length() {
    let dataset = with_texts(&[
        "The cat, the CAT; the dog",
        "the dog\nbarks",
        "a cat and the bird",
        "the end",
        "",
    ])
    .import(FILES)
    .0;
    assert_eq!(feature_names(&dataset), "t:cat t:dog t:the");
    let rarity = |nodes: f32| 1.0 + (5.0 / (1.0 + nodes)).ln();
    let weights = [(1.0 + 2f32.ln()) * rarity(2.0), rarity(2.0), (1.0 + 3f32.ln()) * rarity(4.0)];
    let length = weights.iter().map(|weight| weight * weight).sum::<f32>().sqrt();
    for (found, weight) in dataset.features.row(0).into_iter().zip(weights) {
        assert!((found - weight / length).abs() < 1e-6, "{found}");
    }
    assert_eq!(dataset.rows()[3..], [[0.0, 0.0, 1.0], [0.0; 3]]);
}

#[test]
fn words_are_unicode_and_scripts_without_spaces_give_pairs() {
    let names = |texts: &[&str]| feature_names(&with_texts(texts).import(FILES).0);
    // The second has its accent as a character of its own, as macOS writes it.
    assert_eq!(names(&["CAFÉ Привет 1", "cafe\u{301} привет 2"]), "t:café t:привет");
    assert_eq!(names(&["नमस्ते दुनिया", "नमस्ते भारत"]), "t:नमस्ते");
    assert_eq!(names(&["图神经网络", "神经网络模型"]), "t:神经 t:经网 t:网络");
}

#[test]
fn a_flag_takes_any_column_as_text_even_the_ids() {
    let sandbox = tables(
        "source,target\nlib-json,lib-xml\n",
        "id,kind\nlib-json,a b\nlib-xml,a b\ngo-json,a c\ngo-net,a c\n",
    );
    let (dataset, remarks) = sandbox.import(&format!("{FILES} --text id"));
    assert_eq!(feature_names(&dataset), "kind=a b kind=a c id:go id:json id:lib");
    assert_eq!(roles(&remarks, ["id"]), ["id, feature"]);
    assert_eq!(
        feature_names(&sandbox.import(&format!("{FILES} --text kind")).0),
        "kind:a kind:b kind:c"
    );
}

#[test]
fn only_the_commonest_words_are_kept() {
    let text =
        |node: usize| format!("{node},w{} {}", node / 2, if node < 3 { "zebra" } else { "x" });
    let sandbox = tables("source,target\n0,1\n", &table("id,t", 70_000, text));
    let dataset = sandbox.import(FILES).0;
    assert_eq!(dataset.features.width, 32_768);
    assert!(
        dataset.features.sparse().is_some() && feature_names(&dataset).ends_with("t:x t:zebra")
    );
}

#[test]
fn the_model_carries_the_words_to_a_new_export() {
    let sandbox = Sandbox::new();
    let text = |node: usize| {
        format!(
            "{} word{} word{}",
            ["apple", "engine"][node % 2],
            (uniform(node, 0) * 90.0) as u8,
            (uniform(node, 1) * 90.0) as u8
        )
    };
    sandbox.tables("first", "about,label", 0..1500, |node| format!("{},{}", text(node), node % 2));
    assert_at_least(sandbox.test_score("first --hidden 8 --epochs 20 --out run"), 0.95);

    // The new nodes have no edges, and their words would change a vocabulary that was fitted again.
    let row = |node: usize| match node {
        ..1500 => format!("{} novel,n{node}", text(node).to_uppercase()),
        _ => format!("aardvark engine novel,n{node}"),
    };
    sandbox.write("later/nodes.csv", table("about,id", 1600, |row_number| row(1599 - row_number)));
    sandbox.write("later/edges.csv", sandbox.bytes("first/edges.csv"));
    sandbox.import("later");
    for data in ["later", "store"] {
        sandbox.assert_same_predictions("first", data);
        assert_eq!(sandbox.predictions(data)["n1599"].0, "1");
    }
    sandbox.write("later/nodes.csv", table("size,id", 1500, |node| format!("1.5,n{node}")));
    sandbox.fails("predict run later --out p.csv", 1, &["`about`"]);
}

#[test]
fn text_keeps_to_the_memory_limit() {
    let row = |node: usize| {
        format!(
            "{node},{},own{node} {}",
            node % 3,
            Vec::from_iter((1..9).map(|step| format!("w{}", node * step % 5003))).join(" ")
        )
    };
    let sandbox = tables("source,target\n0,1\n", &table("id,label,t", 200_000, row));
    keeps_to_the_limit(&sandbox, &format!("import {FILES}"));
}

#[test]
fn wordnet_needs_only_its_label() {
    let Some(wordnet) = real_data("wordnet") else { return };
    assert_at_least(
        Sandbox::new().test_score(&format!("{} --label topic --epochs 2", wordnet.display())),
        0.87,
    );
}
