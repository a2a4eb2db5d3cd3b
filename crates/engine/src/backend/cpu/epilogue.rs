//! The bias, the activation and the dropout that follow a product.

use super::Cpu;
use super::dropout::StepMask;
use super::elementwise::{activate, update};
use crate::backend::{Activation, Epilogue};

pub struct RowEpilogue<'a> {
    bias: &'a [f32],
    activation: Option<Activation>,
    mask: Option<StepMask>,
}

impl<'a> RowEpilogue<'a> {
    pub fn new(epilogue: Epilogue<'a, Cpu>, stride: usize) -> Self {
        RowEpilogue {
            bias: &epilogue.weights.master[epilogue.bias..][..stride],
            activation: epilogue.activation,
            mask: epilogue.mask.map(StepMask::new),
        }
    }

    #[inline(always)]
    pub fn apply(&self, node: u32, values: &mut [f32]) {
        update(values, self.bias, |sum, bias| sum + bias);
        if let Some(activation) = self.activation {
            activate(activation, values);
        }
        if let Some(mask) = self.mask {
            mask.apply(node, 0, values);
        }
    }
}
