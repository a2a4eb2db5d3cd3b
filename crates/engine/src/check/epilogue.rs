//! The bias, the activation and the dropout that follow a product in a case.

use anyhow::Result;

use super::{
    LoadedStep, Masking, Parameters, Random, Size, cycle, output_precision, poisoned_matrix,
};
use crate::backend::{self, Activation, Matrix, Memory, Weights};

#[derive(Clone, Copy, Debug)]
pub struct EpilogueShape {
    pub activation: Option<Activation>,
    pub dropout: f32,
    /// Whether the output is float32 in every precision.
    pub is_logits: bool,
}

impl EpilogueShape {
    pub const BIAS: Self = EpilogueShape { activation: None, dropout: 0.0, is_logits: false };

    /// Five variants, a number that shares no factor with the other lists of variants.
    pub(super) fn variant(index: usize) -> Self {
        let hidden = |activation, dropout| EpilogueShape {
            activation: Some(activation),
            dropout,
            is_logits: false,
        };
        let variants = [
            Self::BIAS,
            hidden(Activation::Relu, 0.3),
            EpilogueShape { is_logits: true, ..Self::BIAS },
            hidden(Activation::Elu, 0.3),
            hidden(Activation::Relu, 0.0),
        ];
        cycle(&variants, index)
    }

    pub(super) fn output<M: Memory>(
        self,
        memory: &mut M,
        rows: Size,
        width: usize,
    ) -> Result<Matrix<M>> {
        let precision = output_precision(memory, self.is_logits);
        poisoned_matrix(memory, precision, rows, width)
    }
}

pub struct Epilogue {
    pub shape: EpilogueShape,
    pub parameters: Parameters,
    pub mask: Option<Masking>,
}

impl Epilogue {
    pub(super) fn new(shape: EpilogueShape, width: usize, random: &mut Random) -> Self {
        let parameters = Parameters::only_bias(width, random);
        Epilogue { shape, parameters, mask: random.masking(shape.dropout) }
    }

    /// `weights` are its parameters, loaded.
    pub(super) fn operands<'a, M: Memory>(
        &self,
        weights: &'a Weights<M>,
        step: &'a LoadedStep<M>,
    ) -> backend::Epilogue<'a, M> {
        backend::Epilogue {
            weights,
            bias: self.parameters.bias_start(),
            activation: self.shape.activation,
            mask: step.mask(self.mask),
        }
    }
}
