use vrgnn::backend::{Beta, NONE, Slots};
use vrgnn::check::moving_average::{Averages, Case, Stage};

use crate::oracle::functions::Row;

fn beta_at(beta: Beta, step: u32) -> f64 {
    let halvings = beta.halve_at.iter().filter(|&&first| first <= step).count();
    f64::from(beta.initial) * 0.5f64.powi(halvings as i32)
}

/// The slot in which `node` has a live entry at `step`.
fn find(averages: &Averages, node: u32, step: u32) -> Option<usize> {
    let slot = match averages.slots {
        Slots::PerNode => node as usize,
        Slots::Ring { .. } => {
            let slot = averages.slot_of[node as usize] as usize;
            (averages.owner.get(slot) == Some(&node)).then_some(slot)?
        }
    };
    let written = averages.stamp[slot];
    (written != NONE && step - written <= averages.schedule.lifetime).then_some(slot)
}

/// What a step does with one of its rows.
pub struct Entry {
    pub found: Option<usize>,
    pub previous_mass: f64,
    pub beta: f64,
    pub mass: f64,
    pub slot: usize,
}

pub fn entry(averages: &Averages, row: usize, node: u32) -> Entry {
    let schedule = averages.schedule;
    let found = find(averages, node, schedule.step);
    let previous_mass = found.map_or(0.0, |slot| {
        let between = averages.stamp[slot] + 1..schedule.step;
        let decay: f64 = between.map(|step| 1.0 - beta_at(schedule.beta, step)).product();
        f64::from(averages.mass[slot]) * decay
    });
    let beta = beta_at(schedule.beta, schedule.step);
    let slot = match averages.slots {
        Slots::PerNode => node as usize,
        Slots::Ring { chunk_rows } => {
            (schedule.step % (schedule.lifetime + 1)) as usize * chunk_rows + row
        }
    };
    Entry { found, previous_mass, beta, mass: (1.0 - beta) * previous_mass + beta, slot }
}

pub fn bookkeeping(case: &Case) -> Vec<Row> {
    let (averages, shape, step) = (&case.averages, case.shape, case.step.number);
    let none = f64::from(NONE);
    let of_slot =
        |slot: usize| [slot as f64, averages.stamp[slot].into(), averages.mass[slot].into()];
    let mut by_node: Vec<[f64; 3]> = (0..shape.graph_nodes as u32)
        .map(|node| find(averages, node, step + 1).map_or([none, none, 0.0], of_slot))
        .collect();
    let (mut found, mut previous_masses) = (vec![none; shape.rows.capacity], vec![]);
    for (row, &node) in case.step.nodes.iter().enumerate() {
        let entry = entry(averages, row, node);
        found[row] = entry.found.map_or(none, |slot| slot as f64);
        previous_masses.push(entry.previous_mass);
        if shape.stage >= Stage::Invalidate {
            by_node[node as usize] = [entry.slot as f64, step.into(), entry.mass];
        }
    }
    let mut outputs = vec![found];
    outputs.extend((shape.stage >= Stage::Decay).then_some(previous_masses));
    outputs.extend((0..3).map(|field| by_node.iter().map(|entry| entry[field]).collect()));
    outputs
}
