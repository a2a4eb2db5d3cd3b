//! LABOR: each row keeps the neighbours with the smallest draws, and all rows share a node's draw.

use vrgnn_store::random::Key;

use super::Cpu;
use super::sample_neighbor::keep_some_neighbors;
use crate::backend::SampleLabor;

pub fn sample_labor(cpu: &mut Cpu, op: SampleLabor<Cpu>) {
    let instructions = cpu.workers.instructions();
    keep_some_neighbors(cpu, op.hop, op.fanout, |key, _, neighbors, positions| {
        // SAFETY: the instructions are the workers'.
        unsafe {
            instructions.vectorized(
                #[inline(always)]
                || choose_positions(key, neighbors, positions),
            );
        }
    });
}

#[inline(always)]
fn choose_positions(key: Key, neighbors: &[u32], positions: &mut [u32]) {
    let limit = largest_kept(key, neighbors, positions.len() as u64);
    // Writing every position and advancing past the kept ones avoids a branch that cannot be predicted.
    let mut kept = 0;
    for (position, &neighbor) in (0..).zip(neighbors) {
        let Some(place) = positions.get_mut(kept) else { break };
        *place = position;
        kept += usize::from(key.pair_bits(neighbor) <= limit);
    }
}

/// A number that just `wanted` of the neighbours' draws do not exceed. The draws are uniform, so
/// interpolating finds one in a few passes, and with no memory.
#[inline(always)]
fn largest_kept(key: Key, neighbors: &[u32], wanted: u64) -> u32 {
    // Each end is a bound, and the number of draws below it.
    let mut low = (0, 0);
    let mut high = (1 << 32, neighbors.len() as u64);
    while high.0 - low.0 > 1 {
        let step = (high.0 - low.0) * (wanted - low.1) / (high.1 - low.1);
        let bound = low.0 + step.max(1);
        let mut below = 0u32;
        for &neighbor in neighbors {
            below += u32::from(key.pair_bits(neighbor) < bound as u32);
        }
        match u64::from(below).cmp(&wanted) {
            std::cmp::Ordering::Less => low = (bound, below.into()),
            std::cmp::Ordering::Greater => high = (bound, below.into()),
            std::cmp::Ordering::Equal => return (bound - 1) as u32,
        }
    }
    // Only a list that names a neighbour twice gets here.
    (high.0 - 1) as u32
}
