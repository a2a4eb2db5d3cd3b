//! Launches `kernels/root_scales.cu`.

use super::Cuda;
use super::kernels::{ROOT_SCALES, RootScalesArgs};
use super::launch::Work;
use crate::backend::RootScales;

pub fn root_scales(cuda: &mut Cuda, op: RootScales<Cuda>) {
    let (destinations, sources) = (op.destinations.capacity, op.sources.capacity);
    let arguments = RootScalesArgs {
        destinations: op.destinations.into(),
        sources: op.sources.into(),
        graph_scales: op.graph.input().1,
        block_scales: op.scales.input(destinations, sources),
        roots: op.roots.output(destinations, sources),
    };
    cuda.launch(ROOT_SCALES, Work::Threads(sources), arguments);
}
