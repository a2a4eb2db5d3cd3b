//! Launches `kernels/hide_links.cu`.

use super::Cuda;
use super::kernels::{HIDE_LINKS_COUNT, HIDE_LINKS_MOVE, HideLinksArgs};
use super::launch::Work;
use super::prefix::{prefix, prefix_bytes};
use crate::backend::HideLinks;

pub fn scratch_bytes(edges: usize) -> usize {
    prefix_bytes(edges)
}

pub fn hide_links(cuda: &mut Cuda, op: HideLinks<Cuda>) {
    let rows = op.rows.capacity;
    let edges = op.edges.capacity;
    assert!(edges <= op.output.capacity);
    let (kept, each_edge) = prefix(cuda, ["unhidden", "unhidden tiles"], edges);
    let arguments = HideLinksArgs {
        hidden: op.hidden.into(),
        rows: op.rows.into(),
        owners: op.owners.map(|owners| owners.range(0, rows)).unwrap_or_default(),
        batch: op.batch.into(),
        by_node: op.by_node,
        edges: op.edges.input(rows),
        kept,
        output: op.output.output(rows),
        hubs: op.output.hub_list(rows),
    };
    cuda.launch(HIDE_LINKS_COUNT, each_edge, arguments);
    cuda.launch(HIDE_LINKS_MOVE, Work::Threads(edges.max(rows + 1)), arguments);
}
