//! Adam: over all parameters at once, or over the rows of a weight that have a gradient.

use super::Cpu;
use super::lookahead::Layout;
use super::view::convert;
use super::workers::Disjoint;
use crate::backend::{ADAM_BETAS, ADAM_EPSILON, Adam, Clock, LazyAdam};

const TASK_PARAMETERS: usize = 16 << 10;

/// One update, which moves a weight by `step_size · first / (√second · root_scale + ε)`.
#[derive(Clone, Copy)]
struct Update {
    step_size: f32,
    root_scale: f32,
    weight_decay: f32,
}

/// `1 − βᵗ` for each moment.
fn corrections(clock: &Clock<Cpu>) -> [f64; 2] {
    ADAM_BETAS.map(|beta| 1.0 - beta.powf(f64::from(clock.step[0]) + 1.0))
}

impl Update {
    #[inline(always)]
    fn apply(self, gradients: &[f32], [weights, firsts, seconds]: [&mut [f32]; 3]) {
        let rates = ADAM_BETAS.map(|beta| (1.0 - beta) as f32);
        let moments = firsts.iter_mut().zip(seconds);
        for ((weight, (first, second)), gradient) in weights.iter_mut().zip(moments).zip(gradients)
        {
            let gradient = gradient + self.weight_decay * *weight;
            *first = flush(*first + rates[0] * (gradient - *first));
            *second = flush(*second + rates[1] * (gradient * gradient - *second));
            *weight -= self.step_size * *first / (second.sqrt() * self.root_scale + ADAM_EPSILON);
        }
    }
}

pub fn adam(cpu: &mut Cpu, op: Adam<Cpu>) {
    let corrections = corrections(op.clock);
    let update = Update {
        step_size: (f64::from(op.learning_rate) / corrections[0]) as f32,
        root_scale: (1.0 / corrections[1].sqrt()) as f32,
        weight_decay: op.weight_decay,
    };
    let has_shadow = !op.weights.shadow.is_empty();
    let shadow = Disjoint::new(&mut op.weights.shadow);
    let state = [&mut op.weights.master, op.first_moments, op.second_moments]
        .map(|values| Disjoint::new(values));
    cpu.workers.run(
        op.weights.len - op.start,
        TASK_PARAMETERS,
        0,
        #[inline(always)]
        |range, _| {
            let start = op.start + range.start;
            let len = range.len();
            // SAFETY: each parameter belongs to one task.
            let [weights, firsts, seconds] =
                state.each_ref().map(|values| unsafe { values.part(start, len) });
            update.apply(&op.gradients[start..][..len], [weights, firsts, seconds]);
            if has_shadow {
                // SAFETY: as above.
                convert(weights, unsafe { shadow.part(start, len) });
            }
        },
    );
    op.clock.step[0] += 1;
}

pub fn lazy_adam(cpu: &mut Cpu, op: LazyAdam<Cpu>) {
    let corrections = corrections(op.clock);
    // `SparseAdam` adds ε before it corrects the root, and `Adam` after.
    let update = Update {
        step_size: (f64::from(op.learning_rate) * corrections[1].sqrt() / corrections[0]) as f32,
        root_scale: 1.0,
        weight_decay: op.weight_decay,
    };
    let row_len = op.shape.row_len();
    let part_len = op.shape.part_len;
    let listed = op.listed.map(|list| &list.columns[..list.count[0] as usize]);
    let state =
        [op.weights, op.first_moments, op.second_moments].map(|values| Disjoint::new(values));
    cpu.workers.run(
        listed.map_or(op.shape.rows, <[u32]>::len),
        TASK_PARAMETERS.div_ceil(row_len),
        0,
        #[inline(always)]
        |places, _| {
            let layouts = state.each_ref().map(|values| Layout::new(values.pointer(0), row_len));
            let rows_ahead = layouts[0].rows_ahead();
            for place in places {
                // A row's last part is the one that every source of a step adds to.
                if let Some(&row) = listed.and_then(|rows| rows.get(place + rows_ahead)) {
                    for layout in layouts {
                        layout.prefetch(row as usize, row_len - part_len, part_len);
                    }
                }
                let row = listed.map_or(place, |rows| rows[place] as usize);
                let runs = op.gradients[place * row_len..][..row_len].chunks_exact(part_len);
                for (part, gradients) in runs.enumerate() {
                    if are_zeros(gradients) {
                        continue;
                    }
                    let start = row * row_len + part * part_len;
                    // SAFETY: no row is listed twice, so each belongs to one task.
                    let run =
                        state.each_ref().map(|values| unsafe { values.part(start, part_len) });
                    update.apply(gradients, run);
                }
            }
        },
    );
}

/// Of either sign. It has no branch, so that it is done in vectors.
#[inline(always)]
fn are_zeros(values: &[f32]) -> bool {
    values.iter().fold(0, |bits, value| bits | value.to_bits()) << 1 == 0
}

/// A dead unit's moments decay into subnormal numbers, which many processors handle very slowly.
#[inline(always)]
fn flush(moment: f32) -> f32 {
    if moment.abs() < 1e-30 { 0.0 } else { moment }
}
