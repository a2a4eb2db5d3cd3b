//! The moving averages' bookkeeping, and the blend that ends an aggregation.

use super::Cpu;
use super::elementwise::{map, update};
use super::view::{View, ViewMut};
use crate::backend::{Blend, BlendPass, MovingAverageStep, NONE, Slots};

pub fn moving_average_lookup(_: &mut Cpu, op: &mut MovingAverageStep<Cpu>) {
    let (state, step) = (&mut *op.state, op.clock.step[0]);
    for (found, &node) in state.found.iter_mut().zip(op.rows.live()) {
        let slot = match state.slots {
            Slots::PerNode => Some(node),
            Slots::Ring { .. } => Some(state.slot_of[node as usize])
                .filter(|&slot| state.owner.get(slot as usize) == Some(&node)),
        };
        let is_live = |&slot: &u32| {
            let stamp = state.stamp[slot as usize];
            stamp != NONE && step.wrapping_sub(stamp) <= state.lifetime
        };
        *found = slot.filter(is_live).unwrap_or(NONE);
    }
}

pub fn moving_average_decay(_: &mut Cpu, op: &mut MovingAverageStep<Cpu>) {
    let (state, step) = (&mut *op.state, op.clock.step[0]);
    for (mass, &slot) in state.previous_mass.iter_mut().zip(&state.found[..op.rows.live().len()]) {
        *mass = match slot {
            NONE => 0.0,
            _ => state.mass[slot as usize] * op.beta.decay(state.stamp[slot as usize], step),
        };
    }
}

pub fn moving_average_invalidate(_: &mut Cpu, op: &mut MovingAverageStep<Cpu>) {
    let (state, step) = (&mut *op.state, op.clock.step[0]);
    let beta = op.beta.at(step);
    for (row, &node) in op.rows.live().iter().enumerate() {
        let slot = match state.slots {
            Slots::PerNode => node as usize,
            Slots::Ring { chunk_rows } => {
                let slot = (step % (state.lifetime + 1)) as usize * chunk_rows + row;
                (state.slot_of[node as usize], state.owner[slot]) = (slot as u32, node);
                slot
            }
        };
        state.stamp[slot] = step;
        state.mass[slot] = (1.0 - beta) * state.previous_mass[row] + beta;
    }
}

enum Pass<'a> {
    Average,
    Recall(ViewMut<'a>),
    Correct(View<'a>),
}

/// A [`Blend`] at the current step.
pub struct RowBlend<'a> {
    beta: f32,
    debias: bool,
    found: &'a [u32],
    previous_mass: &'a [f32],
    /// Empty if each node is its own slot.
    slot_of: &'a [u32],
    mean: ViewMut<'a>,
    pass: Pass<'a>,
}

impl<'a> RowBlend<'a> {
    pub fn new(blend: Blend<'a, Cpu>) -> Self {
        RowBlend {
            beta: blend.beta.at(blend.clock.step[0]),
            debias: blend.debias,
            found: &blend.state.found,
            previous_mass: &blend.state.previous_mass,
            slot_of: &blend.state.slot_of,
            mean: ViewMut::new(&mut blend.state.mean),
            pass: match blend.pass {
                BlendPass::Average => Pass::Average,
                BlendPass::Recall(saved) => Pass::Recall(ViewMut::new(saved)),
                BlendPass::Correct(saved) => Pass::Correct(View::new(saved)),
            },
        }
    }

    /// Asks for the slots that [`RowBlend::apply`] will read and write.
    #[inline(always)]
    pub fn prefetch(&self, row: usize, node: u32) {
        if self.found[row] != NONE {
            self.mean.prefetch(self.found[row] as usize);
        }
        self.mean.prefetch(self.new_slot(node));
    }

    #[inline(always)]
    fn new_slot(&self, node: u32) -> usize {
        *self.slot_of.get(node as usize).unwrap_or(&node) as usize
    }

    /// Turns z into y.
    ///
    /// # Safety
    /// No other task may be given this row. Its slots, found and new, are then its own, because the
    /// rows' nodes are distinct and a ring writes only to a chunk that has expired.
    #[inline(always)]
    pub unsafe fn apply(
        &self,
        row: usize,
        node: u32,
        values: &mut [f32],
        [previous, old]: [&mut [f32]; 2],
    ) {
        let (found, previous_mass) = (self.found[row], self.previous_mass[row]);
        if found == NONE {
            previous.fill(0.0);
        } else {
            // SAFETY: the slot is this row's.
            unsafe { self.mean.load(found as usize, previous) };
            if !self.debias {
                map(previous, |mean| mean * previous_mass);
            }
        }
        match &self.pass {
            Pass::Average => update(previous, values, |previous, z| previous - z),
            Pass::Correct(saved) => {
                saved.load(row, 0, old);
                update(previous, old, |previous, old| previous - old);
            }
            Pass::Recall(saved) => {
                // SAFETY: the row is ours.
                unsafe { saved.store(row, 0, values) };
                if found != NONE {
                    values.copy_from_slice(previous);
                }
                return;
            }
        }
        let mass = (1.0 - self.beta) * previous_mass + self.beta;
        let (gamma, to_mean) =
            if self.debias { (self.beta / mass, 1.0) } else { (self.beta, 1.0 / mass) };
        update(values, previous, |z, difference| z + (1.0 - gamma) * difference);
        update(old, values, |_, y| y * to_mean);
        // SAFETY: the slot is this row's.
        unsafe { self.mean.store(self.new_slot(node), 0, old) };
    }
}
