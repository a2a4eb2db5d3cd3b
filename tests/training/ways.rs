//! The runs that follow the oracle take every way that a layer has of working.

use std::collections::BTreeSet;

use vrgnn::model::{LayerPlan, Mixing};
use vrgnn::train::Task;

use super::combinations::{narrowing_combinations, sparse_combinations};
use super::settings;

fn way(index: usize, layer: &LayerPlan) -> String {
    let place = if index == 0 { "first" } else { "later" };
    let input = if layer.is_sparse() { "sparse" } else { "dense" };
    let edges = match layer.own_row() {
        _ if layer.mixing == Mixing::Attention => "attending".to_owned(),
        Some(own_row) => format!("{own_row:?}"),
        None if layer.is_preaggregated => "preaggregated".to_owned(),
        None => "alone".to_owned(),
    };
    format!("{place} {input} {:?} {edges}", layer.order)
}

#[test]
fn the_oracle_sees_every_order_and_input() {
    let mut trained = BTreeSet::new();
    let mut inferred = BTreeSet::new();
    for (recipe, flags) in [narrowing_combinations(), sparse_combinations()].concat() {
        let task = Task::new(&recipe.build(), &settings(&flags)).unwrap();
        for (ways, plan) in [(&mut trained, &task.shape.model), (&mut inferred, &task.inference)] {
            ways.extend(plan.layers.iter().enumerate().map(|(index, layer)| way(index, layer)));
        }
    }
    for own_row in ["Added", "Beside", "AddedAndBeside"] {
        for start in ["first dense", "first sparse", "later dense"] {
            let way = format!("{start} ProductFirst {own_row}");
            assert!(
                trained.contains(&way) && inferred.contains(&way),
                "{way}: {trained:#?} {inferred:#?}"
            );
        }
        assert!(
            trained.contains(&format!("first sparse AggregateFirst {own_row}")),
            "{trained:#?}"
        );
    }
    for input in ["dense", "sparse"] {
        let way = format!("first {input} ProductFirst attending");
        assert!(
            trained.contains(&way) && inferred.contains(&way),
            "{way}: {trained:#?} {inferred:#?}"
        );
    }
    for edges in ["preaggregated", "alone"] {
        assert!(trained.contains(&format!("first sparse AggregateFirst {edges}")), "{trained:#?}");
    }
}
