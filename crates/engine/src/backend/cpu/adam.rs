//! Adam, over all parameters at once.

use super::Cpu;
use super::view::convert;
use super::workers::Disjoint;
use crate::backend::{ADAM_BETAS, ADAM_EPSILON, Adam};

const TASK_PARAMETERS: usize = 16 << 10;

pub fn adam(cpu: &mut Cpu, op: Adam<Cpu>) {
    let corrections = ADAM_BETAS.map(|beta| 1.0 - beta.powf(f64::from(op.clock.step[0]) + 1.0));
    let step_size = (f64::from(op.learning_rate) / corrections[0]) as f32;
    let root_correction = (1.0 / corrections[1].sqrt()) as f32;
    let rates = ADAM_BETAS.map(|beta| (1.0 - beta) as f32);
    let has_shadow = !op.weights.shadow.is_empty();
    let shadow = Disjoint::new(&mut op.weights.shadow);
    let state = [&mut op.weights.master, op.first_moments, op.second_moments]
        .map(|values| Disjoint::new(values));
    cpu.workers.run(
        op.weights.len,
        TASK_PARAMETERS,
        0,
        #[inline(always)]
        |range, _| {
            let (start, len) = (range.start, range.len());
            // SAFETY: each parameter belongs to one task.
            let [weights, firsts, seconds] =
                state.each_ref().map(|values| unsafe { values.part(start, len) });
            let moments = firsts.iter_mut().zip(seconds);
            for ((weight, (first, second)), gradient) in
                weights.iter_mut().zip(moments).zip(&op.gradients[range])
            {
                let gradient = gradient + op.weight_decay * *weight;
                *first = flush(*first + rates[0] * (gradient - *first));
                *second = flush(*second + rates[1] * (gradient * gradient - *second));
                *weight -= step_size * *first / (second.sqrt() * root_correction + ADAM_EPSILON);
            }
            if has_shadow {
                // SAFETY: as above.
                convert(weights, unsafe { shadow.part(start, len) });
            }
        },
    );
    op.clock.step[0] += 1;
}

/// A dead unit's moments decay into subnormal numbers, which many processors handle very slowly.
#[inline(always)]
fn flush(moment: f32) -> f32 {
    if moment.abs() < 1e-30 { 0.0 } else { moment }
}
