//! Sampling is bit-exact, so its scales are computed in float32.

use std::collections::{BTreeMap, HashSet};

use vrgnn::backend::NONE;
use vrgnn::check::sample::Sampler;
use vrgnn::check::{root_scales, sample, transpose, weigh_edges};

use crate::oracle::draws::{chosen_by_priority, kept_by_labor, kept_neighbors, sources_of};
use crate::oracle::functions::{Row, widen};

fn numbers(integers: &[u32]) -> Row {
    integers.iter().map(|&integer| integer.into()).collect()
}

fn offsets_and_columns(rows: &[Vec<u32>]) -> [Row; 2] {
    let ends = rows.iter().scan(0.0, |end, row| {
        *end += row.len() as f64;
        Some(*end)
    });
    [[0.0].into_iter().chain(ends).collect(), numbers(&rows.concat())]
}

fn positions(nodes: &[u32], graph_nodes: usize) -> Vec<u32> {
    let mut position = vec![NONE; graph_nodes];
    (0..).zip(nodes).for_each(|(row, &node)| position[node as usize] = row);
    position
}

/// `P_uv²` in fixed point with 40 fractional bits, rounded up.
fn squared_weight(row_scale: f32, column_scale: f32) -> u64 {
    (f64::from((row_scale * column_scale).powi(2)) * 2f64.powi(40)).ceil() as u64
}

pub fn sample(case: &sample::Case) -> Vec<Row> {
    let (shape, graph) = (&case.shape, &case.graph);
    let batches: Vec<&[u32]> = case.order.chunks(shape.batch_size).collect();
    let mut nodes = batches[shape.step as usize % batches.len()].to_vec();
    let (mut counts, mut blocks) = (vec![nodes.len() as f64], vec![]);
    for (&sampler, key) in shape.hops.iter().zip(&case.keys) {
        let key = key.at(shape.step);
        let neighbors = |node: u32| &graph.rows[node as usize];
        let mut row_scales: Vec<f32> =
            nodes.iter().map(|&u| graph.row_scales[u as usize]).collect();
        let mut boosts = BTreeMap::new();
        let mut kept: Vec<Vec<u32>> = vec![];
        match sampler {
            Sampler::Neighbor { fanout, is_labor, .. } => {
                for (&u, scale) in nodes.iter().zip(&mut row_scales) {
                    kept.push(match is_labor {
                        true => kept_by_labor(key, neighbors(u), fanout as usize),
                        false => kept_neighbors(key, u, neighbors(u), fanout as usize),
                    });
                    *scale *= (neighbors(u).len() as f32 / fanout as f32).max(1.0);
                }
            }
            Sampler::Layer { size, fixed_scores } => {
                let destinations: HashSet<u32> = nodes.iter().copied().collect();
                let mut scores = BTreeMap::new();
                for (&u, &row_scale) in nodes.iter().zip(&row_scales) {
                    for &v in neighbors(u).iter().filter(|v| !destinations.contains(v)) {
                        let score = scores.entry(v).or_insert(0);
                        *score = match fixed_scores {
                            true => case.fixed_scores[v as usize],
                            false => {
                                *score
                                    + squared_weight(
                                        row_scale * graph.weight(u as usize, v),
                                        graph.column_scales[v as usize],
                                    )
                            }
                        };
                    }
                }
                boosts = chosen_by_priority(key, &scores, size);
                let is_source = |v: &u32| destinations.contains(v) || boosts.contains_key(v);
                kept.extend(
                    nodes.iter().map(|&u| neighbors(u).iter().copied().filter(is_source).collect()),
                );
            }
        }
        let mut column_scales = vec![];
        if !matches!(sampler, Sampler::Neighbor { by_node: true, .. }) {
            nodes = sources_of(&nodes, kept.concat());
            let position = positions(&nodes, shape.graph_nodes);
            kept.iter_mut().flatten().for_each(|v| *v = position[*v as usize]);
            let scale = |v: &u32| graph.column_scales[*v as usize] * boosts.get(v).unwrap_or(&1.0);
            column_scales = nodes.iter().map(scale).collect();
        }
        counts.push(nodes.len() as f64);
        blocks.extend(offsets_and_columns(&kept));
        blocks.extend([widen(&row_scales), widen(&column_scales)]);
    }
    [vec![counts, numbers(&nodes), numbers(&positions(&nodes, shape.graph_nodes))], blocks].concat()
}

pub fn transpose(case: &transpose::Case) -> Vec<Row> {
    let mut transposed = vec![vec![]; case.shape.sources.live];
    for (destination, row) in (0..).zip(&case.block.rows) {
        row.iter().for_each(|&source| transposed[source as usize].push(destination));
    }
    offsets_and_columns(&transposed).into()
}

pub fn weigh_edges(case: &weigh_edges::Case) -> Vec<Row> {
    let edges = (0..).zip(&case.graph.rows).flat_map(|(u, list)| list.iter().map(move |&v| (u, v)));
    let weight_of: BTreeMap<(u32, u32), &f32> = edges.zip(&case.graph_weights).collect();
    let mut weights = vec![];
    for (&own, columns) in case.step.nodes.iter().zip(&case.block.rows) {
        for &column in columns {
            let other = if case.shape.by_node { column } else { case.step.nodes[column as usize] };
            weights.push(
                *weight_of[&if case.shape.is_transposed { (other, own) } else { (own, other) }],
            );
        }
    }
    vec![widen(&weights)]
}

pub fn root_scales(case: &root_scales::Case) -> Vec<Row> {
    let roots = |of_block: &[f32], of_graph: &[f32]| {
        let pairs = of_block.iter().zip(&case.step.nodes);
        pairs.map(|(scale, &node)| (scale * of_graph[node as usize]).sqrt().into()).collect()
    };
    vec![
        roots(&case.block.row_scales, &case.graph.row_scales),
        roots(&case.block.column_scales, &case.graph.column_scales),
    ]
}
