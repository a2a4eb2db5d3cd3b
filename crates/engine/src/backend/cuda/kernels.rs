//! The kernels' constants, argument structs and entry points, which `build/mirror.rs` generates
//! from `kernels/`; and the conversions to them from the operands that most operations share.

use super::Cuda;
use super::memory::Ptr;
use crate::backend::{self, Matrix, Precision, Values, Weights};

// The kernels use some of these only among themselves.
#[allow(dead_code)]
mod generated {
    use std::mem::offset_of;

    use super::super::launch::{Entry, Kernel};
    use super::super::memory::{Ptr, PtrMut};

    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}
pub use generated::*;

impl Matrix<Cuda> {
    pub(super) fn holds(&self, precision: Precision) -> bool {
        matches!(self.values, Values::F32(_)) == (precision == Precision::F32)
    }

    /// For a kernel that reads up to `rows` rows in this precision.
    pub(super) fn input(&self, precision: Precision, rows: usize) -> MatrixIn {
        assert!(self.holds(precision), "a matrix is not in {precision:?}");
        let len = rows * self.stride();
        let values = match &self.values {
            Values::F32(buffer) => buffer.range(0, len).cast(),
            Values::Bf16(buffer) => buffer.range(0, len).cast(),
        };
        MatrixIn { values, stride: self.stride() as u32, width: self.width as u32 }
    }

    /// For a kernel that writes up to `rows` rows in this precision.
    pub(super) fn output(&mut self, precision: Precision, rows: usize) -> MatrixOut {
        let MatrixIn { stride, width, .. } = self.input(precision, rows);
        let values = match &mut self.values {
            Values::F32(buffer) => buffer.ptr_mut().cast(),
            Values::Bf16(buffer) => buffer.ptr_mut().cast(),
        };
        MatrixOut { values, stride, width }
    }
}

impl Weights<Cuda> {
    /// A bias or a norm's parameter, which is float32 in every precision.
    pub(super) fn vector(&self, start: usize, len: usize) -> Ptr<f32> {
        assert!(start.is_multiple_of(8));
        self.master.range(start, len)
    }
}

impl backend::Source<'_, Cuda> {
    /// For a kernel that reads the source rows of up to `rows` rows of the step.
    pub(super) fn input(self, precision: Precision, rows: usize) -> Source {
        let rows = if self.by_node { self.matrix.rows } else { rows };
        Source { matrix: self.matrix.input(precision, rows), by_node: self.by_node }
    }
}

impl From<backend::Rows<'_, Cuda>> for Rows {
    fn from(rows: backend::Rows<Cuda>) -> Self {
        Rows { nodes: rows.nodes.ptr(), count: rows.counts.range(rows.level, 1) }
    }
}

impl From<Option<backend::Mask<'_, Cuda>>> for Mask {
    fn from(mask: Option<backend::Mask<Cuda>>) -> Self {
        mask.map_or(Mask { scale: 1.0, ..Mask::default() }, |mask| Mask {
            key: mask.key.0,
            step: mask.clock.step.range(0, 1),
            threshold: mask.threshold(),
            scale: mask.scale(),
        })
    }
}

impl From<Option<backend::Activation>> for Activation {
    fn from(activation: Option<backend::Activation>) -> Self {
        match activation {
            None => Activation::None,
            Some(backend::Activation::Relu) => Activation::Relu,
            Some(backend::Activation::Elu) => Activation::Elu,
        }
    }
}

impl Gate {
    pub fn new(gate: Option<backend::Gate<Cuda>>, precision: Precision, rows: usize) -> Self {
        gate.map_or(Gate::default(), |gate| Gate {
            activation: Some(gate.activation).into(),
            output: gate.output.input(precision, rows),
        })
    }
}

impl Epilogue {
    /// With no epilogue, the sums are stored as they are. The output may be float32 in bf16.
    pub fn new(
        epilogue: Option<backend::Epilogue<Cuda>>,
        output: &mut Matrix<Cuda>,
        precision: Precision,
        rows: usize,
    ) -> Self {
        let output_is_f32 = output.holds(Precision::F32);
        let stride = output.stride();
        let output = output.output(if output_is_f32 { Precision::F32 } else { precision }, rows);
        let bare = Epilogue { output, output_is_f32, ..Default::default() };
        epilogue.map_or(bare, |epilogue| Epilogue {
            bias: epilogue.weights.vector(epilogue.bias, stride),
            activation: epilogue.activation.into(),
            mask: epilogue.mask.into(),
            ..bare
        })
    }
}
