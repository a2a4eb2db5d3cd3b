//! Lists the edges that inference keeps.

use super::Cpu;
use super::frontier::{TASK_ROWS, count_entries};
use super::workers::Disjoint;
use crate::backend::{Edges, ThinEdges};

pub fn thin_edges(cpu: &mut Cpu, op: ThinEdges<Cpu>) {
    let lists = op.rows.live();
    let graph = op.graph;
    let thinning = op.thinning;
    let Edges { offsets, columns, weights, .. } = &mut op.output.edges;
    count_entries(&mut cpu.workers, offsets, lists.len(), |row| {
        graph.edges.of_row(lists[row] as usize).len().min(thinning.fanout)
    });
    let columns = Disjoint::new(columns);
    let weights = weights.as_mut().map(|weights| Disjoint::new(weights));
    let scales = Disjoint::new(&mut op.output.scales.row);
    cpu.workers.run(lists.len(), TASK_ROWS, 0, |rows, _| {
        for row in rows {
            let list = lists[row];
            let neighbors = graph.edges.of_row(list as usize);
            let scale = graph.scales.row[list as usize] * thinning.factor(neighbors.len());
            let places = thinning.places(list, neighbors.len());
            // SAFETY: each row belongs to one task, and with it its edges.
            unsafe {
                scales.part(row, 1)[0] = scale;
                for (edge, place) in (offsets[row] as usize..).zip(places) {
                    columns.part(edge, 1)[0] = neighbors[place];
                    if let Some(weights) = &weights {
                        weights.part(edge, 1)[0] = graph.edges.weights_of(neighbors)[place];
                    }
                }
            }
        }
    });
}
