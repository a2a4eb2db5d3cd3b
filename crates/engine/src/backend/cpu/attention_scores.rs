//! Each source's attention scores, beside its products.

use half::bf16;

use super::Cpu;
use super::elementwise::{sum_of, update};
use super::view::{Stored, View, ViewMut};
use super::workers::{TASK_ROWS, scratch_rows};
use crate::backend::{AttentionScores, Precision, SCORE_COLUMNS};

pub fn attention_scores(cpu: &mut Cpu, op: AttentionScores<Cpu>) {
    let nodes = op.rows.live();
    let heads = op.heads;
    let products = View::new(op.products);
    let output = ViewMut::new(op.output);
    let vectors = [op.vectors.source, op.vectors.target]
        .map(|start| &op.weights.master[start..][..heads.values_stride()]);
    let baseline = op.baseline.map(|baseline| (View::new(baseline.scored), baseline.position));
    let is_rounded = cpu.precision == Precision::Bf16;
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        2 * output.stride,
        #[inline(always)]
        |rows, scratch| {
            let [scored, other] = scratch_rows(scratch, output.stride);
            for row in rows {
                // SAFETY: each row belongs to one task.
                let scored = unsafe { output.begin(row, 0, scored) };
                let (copy, scores) = scored.split_at_mut(heads.products_width());
                products.load(row, 0, copy);
                let values = &mut copy[heads.first_value()..];
                if let Some((baseline, position)) = baseline {
                    let other_row = position[nodes[row] as usize] as usize;
                    let other =
                        baseline.part(other_row, heads.first_value(), &mut other[..values.len()]);
                    update(values, other, |value, baseline| value - baseline);
                    baseline.load(other_row, heads.products_width(), scores);
                } else {
                    scores.fill(0.0);
                    for (head, values) in values.chunks(heads.head_stride()).enumerate() {
                        for (role, vector) in vectors.iter().enumerate() {
                            let vector = &vector[head * values.len()..][..values.len()];
                            let score = sum_of(values, vector, |value, weight| value * weight);
                            let rounded =
                                if is_rounded { bf16::round(score).widen() } else { score };
                            scores[SCORE_COLUMNS * head + 2 * role..][..2]
                                .copy_from_slice(&[rounded, score - rounded]);
                        }
                    }
                }
                // SAFETY: as above.
                unsafe { output.finish(row, 0, scored) };
            }
        },
    );
}
