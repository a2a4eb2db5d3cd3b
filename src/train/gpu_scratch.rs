//! A bound on what a run's CUDA launchers allocate for themselves.

use super::Task;
use crate::backend::cuda::scratch;
use crate::model::Pass;
use crate::sampler::{HopPlan, Rule};

impl Task {
    pub fn gpu_scratch_bytes(&self) -> usize {
        let shape = &self.shape;
        // The branch that samples ahead has scratch of its own.
        let hops = shape.hops.iter().flat_map(|hop| hop.whole_hop().into_iter().chain([*hop]));
        let sampling = hops.map(|hop| self.sampling_scratch_bytes(&hop).saturating_mul(2));
        let layers = shape.model.layers.iter().zip(&shape.capacities);
        layers
            .map(|(layer, &capacity)| layer.gpu_scratch_bytes(capacity, Pass::Training))
            .chain(sampling)
            .chain([
                scratch::loss(self.largest_share()),
                self.inference.inference_scratch_bytes(self.subject()),
            ])
            .fold(0, usize::saturating_add)
    }

    fn sampling_scratch_bytes(&self, hop: &HopPlan) -> usize {
        let graph = self.training_graph();
        let bounds = hop.capacity;
        let drawing = match hop.rule {
            Rule::Neighbor { .. } | Rule::Labor { .. } => {
                scratch::sample_neighbor(bounds.rows, graph.nodes())
            }
            Rule::Layer { .. } => scratch::sample_layer(
                bounds.rows,
                graph.nodes(),
                graph.neighbors.len(),
                self.largest_degree,
            ),
        };
        drawing + if hop.transposed { scratch::transpose(bounds.sources, bounds.edges) } else { 0 }
    }
}
