//! Operands of the products in which each part of a graph's pairs has a weight of its own.
//!
//! The weights start at 0 and follow each other, part by part. Each has a row for each column of
//! the product's stride, as long as the input's stride. There is no bias.

use super::{Mask, Matrix, Memory, PairRows, Weights};

/// `output[r] = input[r] Wᵀ`, with the W of the row's part.
pub struct RelationGemm<'a, M: Memory> {
    pub pairs: &'a PairRows<M>,
    pub input: &'a Matrix<M>,
    pub weights: &'a Weights<M>,
    pub output: &'a mut Matrix<M>,
}

/// `output[r] = mask(gradient[r] W)`, where the row's list stands for a node in the mask.
pub struct RelationGemmInputGradient<'a, M: Memory> {
    pub pairs: &'a PairRows<M>,
    pub gradient: &'a Matrix<M>,
    pub weights: &'a Weights<M>,
    pub mask: Option<Mask<'a, M>>,
    pub output: &'a mut Matrix<M>,
}

/// Overwrites each weight's gradient with `gradientᵀ input` over the rows of its part, which may be none.
pub struct RelationGemmWeightGradient<'a, M: Memory> {
    pub pairs: &'a PairRows<M>,
    pub gradient: &'a Matrix<M>,
    pub input: &'a Matrix<M>,
    pub gradients: &'a mut M::Buffer<f32>,
}
