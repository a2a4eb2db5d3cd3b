//! How a model's first weight lies in a flat vector.
//!
//! Files and the host have a row of it for each output. A device that multiplies sparse features has
//! a row for each feature instead, so that a step reads and updates only the rows that it uses.

use std::borrow::Cow;

use anyhow::Result;
use vrgnn_store::padded;

use crate::backend::{
    Arrangement, Backend, Memory, Precision, Rearrange, WeightRows, Weights, cpu,
};
use crate::model::{DenseStep, ModelPlan, Order};

impl DenseStep {
    /// As [`Rearrange::shape`].
    pub(super) fn weight_shape(&self) -> [usize; 3] {
        [padded(self.products_width()) / self.parts, self.parts, padded(self.part_width)]
    }

    /// As files and dense products have the weight.
    pub(super) fn weight_by_output(&self) -> Arrangement {
        let [_, parts, inputs] = self.weight_shape();
        Arrangement { start: self.linear.weight, steps: [parts * inputs, inputs, 1] }
    }
}

#[derive(Clone, Copy)]
pub struct Layout {
    shape: [usize; 3],
    on_host: Arrangement,
    on_device: Arrangement,
    /// `None` if the features are dense.
    pub rows: Option<WeightRows>,
}

impl ModelPlan {
    pub fn layout(&self) -> Layout {
        let layer = &self.layers[0];
        let shape = layer.steps[0].weight_shape();
        let on_host = layer.steps[0].weight_by_output();
        assert_eq!(on_host.start, 0, "the sparse operations expect their weight at the start");
        let [outputs, parts, inputs] = shape;
        let (steps, rows) = match layer.order {
            _ if !layer.is_sparse() => (on_host.steps, None),
            Order::ProductFirst => (
                [1, outputs, parts * outputs],
                Some(WeightRows { rows: inputs, parts, part_len: outputs }),
            ),
            Order::AggregateFirst => (
                [1, inputs * outputs, outputs],
                Some(WeightRows { rows: parts * inputs, parts: 1, part_len: outputs }),
            ),
        };
        Layout { shape, on_host, on_device: Arrangement { start: 0, steps }, rows }
    }
}

impl Layout {
    pub fn for_device(self, flat: &[f32]) -> Cow<'_, [f32]> {
        self.moved(flat.into(), [self.on_host, self.on_device])
    }

    pub fn for_host(self, flat: Cow<'_, [f32]>) -> Cow<'_, [f32]> {
        self.moved(flat, [self.on_device, self.on_host])
    }

    fn moved(self, flat: Cow<'_, [f32]>, [from, to]: [Arrangement; 2]) -> Cow<'_, [f32]> {
        if from == to {
            return flat;
        }
        let mut copy = vec![0.0; flat.len()];
        cpu::copy_rearranged(&flat, self.shape, [from, to], &mut copy);
        copy.into()
    }

    /// Writes the host's flat vector to a device. It may be most of the memory, so the CPU takes no copy.
    pub fn write<M: Memory>(
        self,
        memory: &mut M,
        flat: &[f32],
        weights: &mut Weights<M>,
    ) -> Result<()> {
        let arrangements = [self.on_host, self.on_device];
        if !M::IS_HOST || self.on_host == self.on_device || memory.precision() == Precision::Bf16 {
            return weights.write(memory, &self.for_device(flat));
        }
        memory.write_with(&mut weights.master, 0..flat.len(), |copy| {
            cpu::copy_rearranged(flat, self.shape, arrangements, copy)
        })
    }

    /// Copies weights on the device, from the layout of another plan of the same model to this one.
    pub fn copy<B: Backend>(
        self,
        backend: &mut B,
        (from, layout): (&Weights<B>, Layout),
        to: &mut Weights<B>,
    ) {
        backend.copy(&from.master, &mut to.master);
        backend.copy(&from.shadow, &mut to.shadow);
        if layout.on_device != self.on_device {
            let has_shadow = backend.precision() == Precision::Bf16;
            backend.rearrange(Rearrange {
                shape: self.shape,
                from: &from.master,
                from_arrangement: layout.on_device,
                to: &mut to.master,
                shadow: has_shadow.then_some(&mut to.shadow),
                to_arrangement: self.on_device,
                adds: false,
            });
        }
    }
}
