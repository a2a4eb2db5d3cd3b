//! What each estimator remembers, and the offset that it adds to the differentiable aggregate.

use std::collections::BTreeMap;

use vrgnn::config::EstimatorKind;

use super::attention::Remembered;
use super::functions::{Row, add_scaled};
use super::graph::{Block, Propagation, Rows, plus};

/// One layer's.
pub enum Memory {
    None,
    /// h̄, or CVD's μ̄. The input layer's is fixed: it stays the undropped features.
    History {
        rows: Rows,
        is_fixed: bool,
    },
    Ring(Ring),
}

pub struct Estimate {
    pub offset: Rows,
    /// The aggregate that CVD's or SCSC's second pass goes on with.
    pub second: Option<Rows>,
}

impl Memory {
    /// For a layer that attends: the history as it is, which then takes in the sources' rows.
    pub fn recall(&mut self, graph: &Propagation, block: &Block, h: &Rows) -> Option<Remembered> {
        let Memory::History { rows: history, is_fixed } = self else { return None };
        let whole = graph.exact_block(&Vec::from_iter(block.kept.keys().copied()));
        let rows = whole.sources.iter().map(|v| (*v, history[v].clone())).collect();
        if !*is_fixed {
            history.extend(block.sources.iter().map(|v| (*v, h[v].clone())));
        }
        Some(Remembered { block: whole, rows })
    }

    /// `second` is the second pass's input to this layer.
    pub fn estimate(
        &mut self,
        kind: EstimatorKind,
        graph: &Propagation,
        block: &Block,
        (h, second): (&Rows, &Rows),
        (step, beta): (u32, f64),
    ) -> Estimate {
        let sampled = |rows: &Rows| graph.aggregate(block, false, rows, None);
        match self {
            Memory::None => Estimate {
                offset: block.kept.keys().map(|u| (*u, vec![0.0; h[u].len()])).collect(),
                second: matches!(kind, EstimatorKind::Cvd | EstimatorKind::Scsc)
                    .then(|| sampled(second)),
            },
            Memory::History { rows: history, is_fixed } => {
                let all_edges = graph.exact_block(&Vec::from_iter(block.kept.keys().copied()));
                let exact = graph.sum(&all_edges, false, history);
                let control = plus(exact, -1.0, &graph.sum(block, false, history));
                let remembered = if kind == EstimatorKind::Cvd { second } else { h };
                if !*is_fixed {
                    history.extend(block.sources.iter().map(|v| (*v, remembered[v].clone())));
                }
                if kind == EstimatorKind::Cv {
                    return Estimate { offset: control, second: None };
                }
                let mu = second;
                let m = plus(graph.sum(block, false, mu), 1.0, &control);
                Estimate {
                    offset: plus(m, -1.0, &graph.sum(block, true, mu)),
                    second: Some(graph.aggregate(block, false, mu, Some(&control))),
                }
            }
            Memory::Ring(ring) => {
                let z = sampled(h);
                let z_old = (kind == EstimatorKind::Scsc).then(|| sampled(second));
                let recalled = z_old.as_ref().map(|z_old| ring.recall(z_old));
                let y = ring.step(step, beta, &z, z_old.as_ref());
                Estimate { offset: plus(y, -1.0, &z), second: recalled }
            }
        }
    }
}

/// SpSC's Algorithm 1 to the letter: t chunks, and every stored row decayed in every step.
pub struct Ring {
    /// `None` never evicts, which is SCO.
    chunks: Option<u32>,
    debias: bool,
    entries: BTreeMap<u32, Entry>,
}

#[derive(Clone)]
struct Entry {
    chunk: Option<u32>,
    /// As printed. SCSC with bias correction keeps the corrected value instead, which never decays.
    y: Row,
    mass: f64,
}

impl Ring {
    pub fn new(chunks: Option<u32>, debias: bool) -> Self {
        Ring { chunks, debias, entries: BTreeMap::new() }
    }

    fn recall(&self, z_old: &Rows) -> Rows {
        let recalled = |(u, z): (&u32, &Row)| (*u, self.entries.get(u).map_or(z, |e| &e.y).clone());
        z_old.iter().map(recalled).collect()
    }

    /// Gives what the layer goes on with. `z_old` makes it SCSC.
    pub fn step(&mut self, step: u32, beta: f64, z: &Rows, z_old: Option<&Rows>) -> Rows {
        let chunk = self.chunks.map(|chunks| step % chunks);
        let (mut written, mut output) = (vec![], Rows::new());
        for (&u, z) in z {
            let miss = Entry { chunk, y: vec![0.0; z.len()], mass: 0.0 };
            let previous = self.entries.get(&u).unwrap_or(&miss);
            let mass = (1.0 - beta) * previous.mass + beta;
            let (mut y, mut divisor) = (vec![0.0; z.len()], 1.0);
            if let Some(z_old) = z_old {
                let gamma = if self.debias { beta / mass } else { beta };
                add_scaled(&mut y, 1.0, z);
                add_scaled(&mut y, 1.0 - gamma, &previous.y);
                add_scaled(&mut y, gamma - 1.0, &z_old[&u]);
            } else {
                add_scaled(&mut y, 1.0 - beta, &previous.y);
                add_scaled(&mut y, beta, z);
                divisor = if self.debias { mass } else { 1.0 };
            }
            output.insert(u, y.iter().map(|y| y / divisor).collect());
            written.push((u, Entry { chunk, y, mass }));
        }
        for entry in self.entries.values_mut() {
            entry.mass *= 1.0 - beta;
            if !(self.debias && z_old.is_some()) {
                entry.y.iter_mut().for_each(|y| *y *= 1.0 - beta);
            }
        }
        self.entries.retain(|_, entry| chunk.is_none() || entry.chunk != chunk);
        self.entries.extend(written);
        output
    }
}
