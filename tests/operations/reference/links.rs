use std::collections::BTreeSet;

use vrgnn::backend::{GROUP_LINKS, NONE, QUERY_LINKS};
use vrgnn::check::{hide_links, link_loss, retrieval, select_links};

use super::rows_of;
use crate::oracle::functions::{Row, dot};
use crate::oracle::links::{loss_by_slot, slots_of};

fn whole(numbers: impl IntoIterator<Item = u32>) -> Row {
    numbers.into_iter().map(f64::from).collect()
}

fn without_direction([one, other]: [u32; 2]) -> [u32; 2] {
    [one.min(other), one.max(other)]
}

pub fn select_links(case: &select_links::Case) -> Vec<Row> {
    let shape = case.shape;
    let chunks = Vec::from_iter(case.order.chunks(shape.batch_size));
    let chunk = chunks[shape.step as usize % chunks.len()];
    let own = Vec::from_iter(chunk.iter().copied().skip(shape.rank).step_by(shape.ranks));
    let negatives = [shape.negatives, shape.popular];
    let slots = slots_of(&own, &case.order, &case.targets, negatives, case.key.at(shape.step));
    let nodes = match shape.has_every_node {
        true => Vec::from_iter(0..shape.graph_nodes as u32),
        false => Vec::from_iter(BTreeSet::from_iter(slots.iter().copied())),
    };
    let counts = [own.len(), chunk.len(), slots.len(), nodes.len()];
    let places = slots.iter().map(|node| nodes.binary_search(node).unwrap() as u32);
    let mut outputs =
        vec![whole(counts.map(|count| count as u32)), whole(places), whole(nodes.clone())];
    let hidden = BTreeSet::from_iter(chunk.iter().copied().map(without_direction));
    outputs.extend(shape.hides.then(|| whole(hidden.into_iter().flatten())));
    outputs
}

pub fn hide_links(case: &hide_links::Case) -> Vec<Row> {
    let hidden = BTreeSet::from_iter(case.hidden.iter().copied().map(without_direction));
    let node = |place: u32| case.step.nodes[place as usize];
    let mut offsets = vec![0];
    let mut columns = Vec::new();
    for (list, &owner) in case.block.rows.iter().zip(&case.owners) {
        let is_kept = |&&column: &&u32| {
            let other = if case.shape.by_node { column } else { node(column) };
            owner as usize >= case.shape.batch.live
                || !hidden.contains(&without_direction([node(owner), other]))
        };
        columns.extend(list.iter().filter(is_kept));
        offsets.push(columns.len() as u32);
    }
    vec![whole(offsets), whole(columns)]
}

pub fn link_loss(case: &link_loss::Case) -> Vec<Row> {
    let link_loss::Shape { links, other_links, negatives, temperature, .. } = case.shape;
    assert_eq!(
        case.slots.len(),
        2 * links.live + links.live.div_ceil(GROUP_LINKS).max(1) * negatives
    );
    let rows = rows_of(&case.embeddings);
    let by_slot = Vec::from_iter(case.slots.iter().map(|&row| rows[row as usize].clone()));
    let share = 1.0 / (links.live + other_links) as f64;
    let (loss, gradient) =
        loss_by_slot(&by_slot, [links.live, negatives], temperature.into(), share);
    vec![vec![loss], gradient.concat()]
}

/// By a full sort, and by a count.
pub fn retrieval(case: &retrieval::Case) -> Vec<Row> {
    let retrieval::Shape { first_candidate, candidates, k, .. } = case.shape;
    let embeddings = rows_of(&case.embeddings);
    let mut outputs = vec![Row::new(); 1 + usize::from(k.is_some())];
    for (query, row) in rows_of(&case.rows).iter().enumerate() {
        let score = |node: u32| dot(row, &embeddings[node as usize]) + 0.0;
        let all = first_candidate as u32..(first_candidate + candidates) as u32;
        let counted = all.filter(|node| !case.left_out.rows[query].contains(node));
        let mut scored = Vec::from_iter(counted.map(|node| (node, score(node))));
        let Some(k) = k else {
            let rank = |&target: &u32| match target {
                NONE => 0.0,
                _ => scored.iter().filter(|(_, other)| *other >= score(target)).count() as f64,
            };
            outputs[0].extend(case.targets[query * QUERY_LINKS..][..QUERY_LINKS].iter().map(rank));
            continue;
        };
        scored.sort_by(|a, b| b.1.total_cmp(&a.1));
        scored.resize(k, (NONE, 0.0));
        outputs[0].extend(scored.iter().map(|it| f64::from(it.0)));
        outputs[1].extend(scored.iter().map(|it| it.1));
    }
    outputs
}
