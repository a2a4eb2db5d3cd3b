//! Launches `kernels/count_answers.cu`.

use super::Cuda;
use super::kernels::*;
use super::launch::Work;
use crate::backend::{CountAnswers, CountNotFinite, Counters, Precision, Targets};

const _: () = assert!(
    NOT_FINITE_COUNTER as usize == Counters::NOT_FINITE
        && RIGHT_NODES_COUNTER as usize == Counters::RIGHT_NODES
        && FIRST_LOSS_COUNTER as usize == Counters::LOSS
        && FIRST_CLASS_COUNTER as usize == Counters::CLASSES
        && COUNTERS_A_CLASS as usize == Counters::EACH_CLASS
);

pub fn count_answers(cuda: &mut Cuda, op: CountAnswers<Cuda>) {
    let rows = op.rows.capacity;
    let classes = op.shape.classes;
    assert_eq!(classes, op.logits.width);
    let counters = op.counters.range_mut(op.start, op.shape.count());
    let mut arguments = CountAnswersArgs {
        rows: op.rows.into(),
        logits: op.logits.input(Precision::F32, rows),
        counters,
        ..Default::default()
    };
    let outcomes = match op.targets {
        Targets::Single(labels) => {
            arguments.classes = labels.ptr();
            classes
        }
        Targets::Multi(flags) => {
            arguments.flags = flags.ptr();
            2 * classes
        }
        Targets::Quantities(_) => unreachable!("quantities are not counted"),
    };
    if let Some(weights) = op.class_weights {
        arguments.class_weights = weights.range(0, outcomes);
    }
    if op.shape.has_confusion {
        arguments.confusion = counters.after(op.shape.confusion());
    }
    cuda.launch(COUNT_ANSWERS, Work::Threads(rows * ANSWER_LANES as usize), arguments);
}

pub fn count_not_finite(cuda: &mut Cuda, op: CountNotFinite<Cuda>) {
    assert!(op.len.is_multiple_of(8));
    let arguments = CountNotFiniteArgs {
        values: op.values.range(0, op.len),
        len: op.len as u64,
        count: op.counters.range_mut(Counters::NOT_FINITE, 1),
    };
    cuda.launch(COUNT_NOT_FINITE, Work::Threads(op.len / 4), arguments);
}
