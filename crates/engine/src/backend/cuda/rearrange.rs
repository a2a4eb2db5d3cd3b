//! Launches `kernels/rearrange.cu`.

use super::Cuda;
use super::kernels::{self, REARRANGE, RearrangeArgs};
use super::launch::Work;
use super::sum_partials::finish_sums;
use crate::backend::{Arrangement, Rearrange};

pub fn rearrange(cuda: &mut Cuda, op: Rearrange<Cuda>) {
    let [outputs, parts, inputs] = op.shape;
    assert!(outputs.is_multiple_of(8) && inputs.is_multiple_of(8));
    let squares = outputs / 8 * parts * (inputs / 8);
    assert!((1..=i32::MAX as usize).contains(&squares));
    let to_start = op.to_arrangement.start;
    let to_span = span(op.to_arrangement, op.shape);
    let arguments = RearrangeArgs {
        outputs: outputs as u32,
        parts: parts as u32,
        inputs: inputs as u32,
        from: op.from.range(op.from_arrangement.start, span(op.from_arrangement, op.shape)),
        from_arrangement: op.from_arrangement.into(),
        to: op.to.range_mut(to_start, to_span),
        shadow: op.shadow.map(|shadow| shadow.range_mut(to_start, to_span)).unwrap_or_default(),
        to_arrangement: op.to_arrangement.into(),
        adds: op.adds,
    };
    finish_sums(cuda);
    cuda.launch(REARRANGE, Work::Threads(squares), arguments);
}

/// How many elements lie from a weight's first to its last, both counted.
fn span(arrangement: Arrangement, shape: [usize; 3]) -> usize {
    1 + shape.iter().zip(arrangement.steps).map(|(len, step)| (len - 1) * step).sum::<usize>()
}

impl From<Arrangement> for kernels::Arrangement {
    fn from(arrangement: Arrangement) -> Self {
        let [output_step, part_step, input_step] = arrangement.steps.map(|step| step as u64);
        assert!(output_step.min(input_step) == 1 && output_step.max(input_step).is_multiple_of(8));
        assert!(arrangement.start.is_multiple_of(8) && part_step.is_multiple_of(8));
        Self { output_step, part_step, input_step }
    }
}
