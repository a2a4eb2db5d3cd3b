//! The products with a weight for each part. A part's rows lie together, so each is a plain product.

use std::ops::Range;

use super::Cpu;
use super::dropout::StepMask;
use super::gemm::{Epilogue, multiply};
use super::gemm_weight_gradient::weight_gradient;
use super::view::{View, ViewMut};
use crate::backend::{
    PairRows, RelationGemm, RelationGemmInputGradient, RelationGemmWeightGradient,
};

/// The rows of each part, with the place of its weight.
fn parts(pairs: &PairRows<Cpu>, weight_len: usize) -> impl Iterator<Item = (Range<usize>, usize)> {
    let rows =
        pairs.starts[..=pairs.parts].windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
    rows.zip((0..).step_by(weight_len))
}

pub fn relation_gemm(cpu: &mut Cpu, op: RelationGemm<Cpu>) {
    let inputs = op.input.stride();
    let parts = parts(op.pairs, inputs * op.output.stride());
    for (rows, start) in parts.filter(|(rows, _)| !rows.is_empty()) {
        let input = View::new(op.input).after(rows.start);
        let output = ViewMut::after(op.output, rows.start);
        let weight = cpu.weight_matrix(op.weights, start, inputs);
        multiply(
            cpu,
            &op.pairs.lists[rows],
            input,
            (weight, true),
            Epilogue::masking(None),
            output,
        );
    }
}

pub fn relation_gemm_input_gradient(cpu: &mut Cpu, op: RelationGemmInputGradient<Cpu>) {
    let inputs = op.output.stride();
    let parts = parts(op.pairs, inputs * op.gradient.stride());
    for (rows, start) in parts.filter(|(rows, _)| !rows.is_empty()) {
        let gradient = View::new(op.gradient).after(rows.start);
        let output = ViewMut::after(op.output, rows.start);
        let weight = cpu.weight_matrix(op.weights, start, inputs);
        let epilogue = Epilogue::masking(op.mask.map(StepMask::new));
        multiply(cpu, &op.pairs.lists[rows], gradient, (weight, false), epilogue, output);
    }
}

pub fn relation_gemm_weight_gradient(cpu: &mut Cpu, op: RelationGemmWeightGradient<Cpu>) {
    let weight_len = op.input.stride() * op.gradient.stride();
    for (rows, start) in parts(op.pairs, weight_len) {
        let target = &mut op.gradients[start..][..weight_len];
        if rows.is_empty() {
            target.fill(0.0);
            continue;
        }
        let operands = [op.gradient, op.input].map(|matrix| View::new(matrix).after(rows.start));
        weight_gradient(cpu, rows.len(), operands, target);
    }
}
