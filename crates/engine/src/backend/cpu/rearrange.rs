//! Copies a weight into another arrangement, eight by eight elements at a time.

use half::bf16;

use super::elementwise::update;
use super::view::convert;
use super::workers::{Disjoint, Workers};
use super::{Cpu, Instructions};
use crate::backend::{Arrangement, Rearrange};

/// With this many inputs a task's lines stay in the first-level cache.
const TASK_INPUTS: usize = 64;

impl Arrangement {
    fn is_transposed(self) -> bool {
        self.steps[2] != 1
    }

    /// Where each run of eight consecutive elements starts, in the square with this corner.
    #[inline(always)]
    fn runs(self, corner: [usize; 3]) -> [usize; 8] {
        let first = self.start + (0..3).map(|axis| corner[axis] * self.steps[axis]).sum::<usize>();
        let step = self.steps[if self.is_transposed() { 2 } else { 0 }];
        std::array::from_fn(|run| first + run * step)
    }
}

pub fn rearrange(cpu: &mut Cpu, op: Rearrange<Cpu>) {
    let from = (&**op.from, op.from_arrangement);
    let to = (&mut **op.to, op.to_arrangement);
    let shadow = op.shadow.map(|shadow| &mut **shadow);
    copy_squares(&mut cpu.workers, op.shape, from, to, shadow, op.adds);
}

/// A copy of a vector on the host, in which a weight of this shape has moved to another arrangement.
pub fn copy_rearranged(
    values: &[f32],
    shape: [usize; 3],
    [from, to]: [Arrangement; 2],
    copy: &mut [f32],
) {
    copy.copy_from_slice(values);
    let workers = &mut Workers::new(Instructions::best_without_amx());
    copy_squares(workers, shape, (values, from), (copy, to), None, false);
}

fn copy_squares(
    workers: &mut Workers,
    [outputs, parts, inputs]: [usize; 3],
    (from, from_arrangement): (&[f32], Arrangement),
    (to, to_arrangement): (&mut [f32], Arrangement),
    shadow: Option<&mut [bf16]>,
    adds: bool,
) {
    let flips = from_arrangement.is_transposed() != to_arrangement.is_transposed();
    let to = Disjoint::new(to);
    let shadow = shadow.map(Disjoint::new);
    workers.run(
        inputs,
        TASK_INPUTS,
        0,
        #[inline(always)]
        |inputs, _| {
            for output in (0..outputs).step_by(8) {
                for part in 0..parts {
                    for input in inputs.clone().step_by(8) {
                        let corner = [output, part, input];
                        let mut square = [[0.0; 8]; 8];
                        for (run, start) in square.iter_mut().zip(from_arrangement.runs(corner)) {
                            run.copy_from_slice(&from[start..][..8]);
                        }
                        for (index, start) in to_arrangement.runs(corner).into_iter().enumerate() {
                            let run: [f32; 8] = match flips {
                                true => std::array::from_fn(|other| square[other][index]),
                                false => square[index],
                            };
                            // SAFETY: the elements of these inputs belong to this task.
                            unsafe {
                                match adds {
                                    true => update(to.part(start, 8), &run, |earlier, value| {
                                        earlier + value
                                    }),
                                    false => to.part(start, 8).copy_from_slice(&run),
                                }
                                if let Some(shadow) = &shadow {
                                    convert(&run, shadow.part(start, 8));
                                }
                            }
                        }
                    }
                }
            }
        },
    );
}
