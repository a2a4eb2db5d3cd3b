//! Launches `kernels/adam.cu`.

use super::Cuda;
use super::kernels::{ADAM, AdamArgs};
use super::launch::Work;
use super::memory::PtrMut;
use super::prefix::arrivals;
use crate::backend::{ADAM_BETAS, ADAM_EPSILON, Adam, Precision};

pub fn adam(cuda: &mut Cuda, op: Adam<Cuda>) {
    let len = op.weights.len;
    assert!(len.is_multiple_of(8));
    let arguments = AdamArgs {
        len: len as u64,
        learning_rate: op.learning_rate,
        weight_decay: op.weight_decay,
        epsilon: ADAM_EPSILON,
        rates: ADAM_BETAS.map(|beta| (1.0 - beta) as f32),
        log_betas: ADAM_BETAS.map(|beta| beta.ln() as f32),
        step: op.clock.step.range_mut(0, 1),
        arrivals: arrivals(cuda),
        gradients: op.gradients.range(0, len),
        first_moments: op.first_moments.range_mut(0, len),
        second_moments: op.second_moments.range_mut(0, len),
        master: op.weights.master.range_mut(0, len),
        shadow: match cuda.precision {
            Precision::F32 => PtrMut::default(),
            Precision::Bf16 => op.weights.shadow.range_mut(0, len),
        },
    };
    cuda.launch(ADAM, Work::Threads(len / 4), arguments);
}
