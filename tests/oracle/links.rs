//! A step's links, their negatives, their hiding and their loss.

use std::collections::BTreeSet;
use std::ops::Range;

use rand::seq::SliceRandom;
use vrgnn::config::{BatchSize, Config, ModelKind, SamplerKind};
use vrgnn::data::{Dataset, Links};
use vrgnn::random::{Key, Purpose};

use super::functions::{Row, add_scaled, dot};
use super::graph::{Block, Rows};

const GROUP: usize = 512;

/// The sources, the targets, and then each group's negatives. `key` is already at the step.
pub fn slots_of(
    batch: &[[u32; 2]],
    order: &[[u32; 2]],
    targets: &Range<u32>,
    [negatives, popular]: [usize; 2],
    key: Key,
) -> Vec<u32> {
    let mut slots =
        Vec::from_iter([0, 1].iter().flat_map(|&end| batch.iter().map(move |link| link[end])));
    for group in 0..batch.len().div_ceil(GROUP).max(1) as u64 {
        for index in 0..negatives {
            let pick = |count: usize| key.at(group).at(index as u64).below(count as u64) as usize;
            slots.push(match index < popular {
                true => order[pick(order.len())][1],
                false => targets.start + pick(targets.len()) as u32,
            });
        }
    }
    slots
}

/// The sum of the links' losses times `share`, and its gradient for the row of each slot.
pub fn loss_by_slot(
    rows: &[Row],
    [links, negatives]: [usize; 2],
    temperature: f64,
    share: f64,
) -> (f64, Vec<Row>) {
    let lengths = Vec::from_iter(rows.iter().map(|row| dot(row, row).sqrt()));
    let mut loss = 0.0;
    let mut gradients = vec![vec![0.0; rows[0].len()]; rows.len()];
    for source in 0..links {
        let first = 2 * links + source / GROUP * negatives;
        let others = Vec::from_iter([links + source].into_iter().chain(first..first + negatives));
        let length_of_both = |other: usize| lengths[source] * lengths[other];
        let cosine = |&other: &usize| match length_of_both(other) {
            0.0 => 0.0,
            both => dot(&rows[source], &rows[other]) / both,
        };
        let cosines = Row::from_iter(others.iter().map(cosine));
        let total: f64 = cosines.iter().map(|cosine| (cosine / temperature).exp()).sum();
        loss += share * (total.ln() - cosines[0] / temperature);
        for (place, (&other, cosine)) in others.iter().zip(cosines).enumerate() {
            let slope = share * ((cosine / temperature).exp() / total - f64::from(place == 0))
                / temperature;
            for (own, far) in [(source, other), (other, source)]
                .into_iter()
                .filter(|_| length_of_both(other) > 0.0)
            {
                add_scaled(&mut gradients[own], slope / length_of_both(other), &rows[far]);
                add_scaled(&mut gradients[own], -slope * cosine / lengths[own].powi(2), &rows[own]);
            }
        }
    }
    (loss, gradients)
}

pub struct LinkTask {
    links: Links,
    config: Config,
    nodes: usize,
}

impl LinkTask {
    pub fn of(dataset: &Dataset, config: &Config) -> Option<Self> {
        let links = dataset.links.clone()?;
        Some(LinkTask { links, config: config.clone(), nodes: dataset.graph.nodes() })
    }

    pub fn len(&self) -> usize {
        self.links.counts()[0]
    }

    fn batch_size(&self) -> usize {
        if let BatchSize::Nodes(size) = self.config.batch_size {
            size.min(self.len())
        } else {
            self.len()
        }
    }

    /// The step's links, and its slots.
    fn batch(&self, step: u32) -> (Vec<[u32; 2]>, Vec<u32>) {
        let Config { seed, negatives, popular_negatives, .. } = self.config;
        let steps = self.len().div_ceil(self.batch_size()) as u32;
        let mut order = Vec::from_iter(self.links.of_part(0));
        order.shuffle(&mut Key::new(seed, Purpose::Shuffle, 0).at(step / steps).stream());
        let batch = order.chunks(self.batch_size()).nth((step % steps) as usize).unwrap();
        let negatives = negatives.unwrap();
        let popular = (popular_negatives.unwrap() * negatives as f64).round() as usize;
        let key = Key::new(seed, Purpose::Negatives, 0).at(step);
        (
            batch.to_vec(),
            slots_of(batch, &order, &self.links.ends.targets, [negatives, popular], key),
        )
    }

    /// Batch norm sees whether a step takes every node.
    pub fn nodes(&self, step: u32) -> Vec<u32> {
        let slots = self.batch(0).1.len();
        let reads_all =
            self.config.sampler == SamplerKind::Full && self.config.model != ModelKind::Mlp;
        match reads_all && 4 * slots >= self.nodes {
            true => (0..self.nodes as u32).collect(),
            false => BTreeSet::from_iter(self.batch(step).1).into_iter().collect(),
        }
    }

    /// The sources stay, and so does every scale.
    pub fn hide(&self, step: u32, block: &mut Block) {
        let hidden = self.batch(step).0;
        for (&u, kept) in block.kept.iter_mut().filter(|_| self.config.hide_links.unwrap()) {
            kept.retain(|&(v, _)| !hidden.contains(&[u, v]) && !hidden.contains(&[v, u]));
        }
    }

    pub fn loss(&self, step: u32, outputs: &Rows) -> (f64, Rows) {
        let (batch, slots) = self.batch(step);
        let rows = Vec::from_iter(slots.iter().map(|node| outputs[node].clone()));
        let sizes = [batch.len(), self.config.negatives.unwrap()];
        let (loss, by_slot) =
            loss_by_slot(&rows, sizes, self.config.temperature.unwrap(), 1.0 / batch.len() as f64);
        let mut gradient =
            Rows::from_iter(outputs.iter().map(|(&node, row)| (node, vec![0.0; row.len()])));
        for (node, row) in slots.iter().zip(by_slot) {
            add_scaled(gradient.get_mut(node).unwrap(), 1.0, &row);
        }
        (loss, gradient)
    }
}
