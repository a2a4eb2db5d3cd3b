//! Counts a chunk's answers, and the values that are not finite.

use super::Cpu;
use super::view::View;
use crate::backend::{CountAnswers, CountNotFinite, Counters, Targets};

pub fn count_answers(cpu: &mut Cpu, op: CountAnswers<Cpu>) {
    let classes = op.shape.classes;
    let logits = View::new(op.logits);
    let scratch = cpu.scratch.take(classes);
    let weights = op.class_weights.map(|weights| &**weights);
    let counters = &mut op.counters[op.start..][..op.shape.count()];
    for (row, &node) in op.rows.live().iter().enumerate() {
        let logits = logits.row(row, scratch);
        match op.targets {
            Targets::Single(labels) => {
                op.shape.add_one_class(counters, logits, labels[node as usize] as usize, weights)
            }
            Targets::Multi(flags) => {
                let flags = &flags[node as usize * classes..][..classes];
                op.shape.add_several_classes(counters, logits, flags, weights)
            }
            Targets::Quantities(_) => unreachable!("quantities are not counted"),
        }
    }
}

pub fn count_not_finite(_: &mut Cpu, op: CountNotFinite<Cpu>) {
    let count = op.values[..op.len].iter().filter(|value| !value.is_finite()).count();
    op.counters[Counters::NOT_FINITE] += count as u64;
}
