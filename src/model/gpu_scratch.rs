//! A bound on what a model's CUDA launchers allocate for themselves.

use super::{DenseStep, LayerCapacity, LayerPlan, ModelPlan, Order, Pass, StepNorm, Subject};
use crate::backend::cuda::scratch;

impl LayerPlan {
    pub fn gpu_scratch_bytes(&self, capacity: LayerCapacity, pass: Pass) -> usize {
        let LayerCapacity { rows, sources, edges, sparse, .. } = capacity;
        let first = &self.steps[0];
        let multiplies_first = self.order == Order::ProductFirst;
        let mut needs = vec![scratch::aggregate(rows)];
        if sparse.is_some() {
            needs.push(scratch::sparse_product(sources));
            needs.push(scratch::collect_sparse(sources, if multiplies_first { 0 } else { edges }));
        }
        if pass == Pass::Training {
            needs
                .extend([scratch::aggregate(sources), scratch::bias_gradient(rows, first.outputs)]);
            let whole = capacity.whole_sources.unwrap_or(0);
            if let Some(heads) = first.heads() {
                needs.push(scratch::attention_backward([sources, whole], heads));
            }
            let of_dense_rows = |step: &DenseStep| {
                scratch::gemm_weight_gradient(rows, step.input_width(), step.outputs)
            };
            needs.push(match sparse {
                Some(bounds) => {
                    scratch::sparse_weight_gradient(bounds.entries, first.input_width())
                }
                None if multiplies_first => {
                    let over = |rows| {
                        scratch::gemm_weight_gradient(
                            rows,
                            first.part_width,
                            first.products_width(),
                        )
                    };
                    over(sources).saturating_add(capacity.whole_sources.map_or(0, over))
                }
                None => of_dense_rows(first),
            });
            needs.extend(self.steps[1..].iter().map(of_dense_rows));
            needs.extend(self.steps.iter().map(|step| match step.norm {
                Some(StepNorm::Layer(_)) => scratch::layer_norm_backward(rows, step.outputs),
                Some(StepNorm::Batch { .. }) => scratch::batch_norm(rows, step.outputs),
                None => 0,
            }));
        }
        needs.into_iter().fold(0, usize::saturating_add)
    }
}

impl ModelPlan {
    /// Inference records nothing, so its layers share their scratch.
    pub fn inference_scratch_bytes(&self, subject: Subject) -> usize {
        let of_layer = |(index, layer): (usize, &LayerPlan)| {
            layer.gpu_scratch_bytes(self.inference_capacity(index, subject), Pass::Inference)
        };
        self.layers.iter().enumerate().map(of_layer).max().unwrap_or(0)
    }
}
