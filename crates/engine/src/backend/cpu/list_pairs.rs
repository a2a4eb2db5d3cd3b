//! The pairs of some rows, by a counting sort on their parts.

use super::Cpu;
use crate::backend::{ListPairs, MOST_OTHER_PARTS, PairRows, other_parts};

pub fn list_pairs(_: &mut Cpu, op: ListPairs<Cpu>) {
    let pairs = op.graph.pairs.as_ref().expect("the graph has pairs");
    let nodes = op.rows.live();
    let PairRows { lists, owners, starts, by_owner, .. } = op.output;
    let mut counts = [0; 1 + MOST_OTHER_PARTS];
    counts[0] = nodes.len() as u32;
    for &node in nodes {
        other_parts(pairs.present[node as usize]).for_each(|part| counts[part] += 1);
    }
    starts[0] = 0;
    (0..pairs.parts).for_each(|part| starts[part + 1] = starts[part] + counts[part]);

    let mut next_rows = [0; 1 + MOST_OTHER_PARTS];
    next_rows[..pairs.parts].copy_from_slice(&starts[..pairs.parts]);
    let mut listed = 0;
    by_owner.offsets[0] = 0;
    for (owner, &node) in nodes.iter().enumerate() {
        let others = other_parts(pairs.present[node as usize]).zip(pairs.first[node as usize]..);
        for (part, list) in [(0, node)].into_iter().chain(others) {
            let row = next_rows[part];
            next_rows[part] += 1;
            lists[row as usize] = list;
            owners[row as usize] = owner as u32;
            by_owner.columns[listed] = row;
            listed += 1;
        }
        by_owner.offsets[owner + 1] = listed as u64;
    }
}
