//! A step's links, their negatives, and the nodes of both.

use super::Cpu;
use super::frontier::{drain_marks, mark};
use crate::backend::{LinkBatch, NO_PAIR, SelectLinks, find_pair};

type Batch = LinkBatch<Cpu>;

pub fn select_links(_: &mut Cpu, op: SelectLinks<Cpu>) {
    let step = op.clock.step[0];
    let order = &op.order.as_chunks::<2>().0[..op.len];
    let start = step as usize % op.len.div_ceil(op.batch_size) * op.batch_size;
    let chunk = &order[start..op.len.min(start + op.batch_size)];
    if let Some(hidden) = op.hidden {
        hidden.cells.fill(NO_PAIR);
        for &link in chunk {
            let (pair, cell) = find_pair(&hidden.cells, link);
            hidden.cells[cell] = pair;
        }
    }

    let LinkBatch { bounds, counts, slots, nodes } = op.output;
    let own = chunk.iter().skip(op.rank).step_by(op.ranks);
    let links = own.len();
    let slots = &mut slots.columns[..bounds.slots_of(links)];
    for (index, &[source, target]) in own.enumerate() {
        slots[index] = source;
        slots[links + index] = target;
    }
    for (group, negatives) in (0u32..).zip(slots[2 * links..].chunks_mut(bounds.negatives)) {
        let key = op.key.at(step).at(group);
        for (index, negative) in negatives.iter_mut().enumerate() {
            let draw = key.at(index as u64);
            *negative = match index < op.popular {
                true => order[draw.below(op.len as u64) as usize][1],
                false => op.targets.start + draw.below(op.targets.len() as u64) as u32,
            };
        }
    }

    let mut node_count = bounds.graph_nodes;
    if !bounds.has_every_node {
        slots.iter().for_each(|&node| mark(op.marks, node));
        node_count = 0;
        drain_marks(op.marks, |node| {
            nodes[node_count] = node;
            node_count += 1;
        });
        let nodes = &nodes[..node_count];
        slots.iter_mut().for_each(|slot| *slot = nodes.partition_point(|node| node < slot) as u32);
    }
    counts[Batch::LINKS] = links as u32;
    counts[Batch::SHARED_LINKS] = chunk.len() as u32;
    counts[Batch::SLOTS] = slots.len() as u32;
    counts[Batch::NODES] = node_count as u32;
}
