//! A block's transpose, by a counting sort.

use super::Cpu;
use super::frontier::running_totals;
use crate::backend::Transpose;

pub fn transpose(_: &mut Cpu, op: Transpose<Cpu>) {
    let (destinations, sources) = (op.destinations.live().len(), op.sources.live().len());
    let (offsets, columns) = (&mut op.transposed.offsets[..=sources], &mut *op.transposed.columns);
    offsets.fill(0);
    for &source in &op.edges.columns[..op.edges.offsets[destinations] as usize] {
        offsets[source as usize] += 1;
    }
    running_totals(offsets);
    // Filling each list from its end leaves its offset at its start.
    for destination in (0..destinations).rev() {
        for &source in op.edges.of_row(destination) {
            offsets[source as usize] -= 1;
            columns[offsets[source as usize] as usize] = destination as u32;
        }
    }
}
