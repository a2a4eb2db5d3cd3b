//! Each query's best candidates. Its entries are a heap with the least of them on top.

use super::Cpu;
use super::panels::Packer;
use super::score_tiles::TASK_QUERIES;
use super::workers::Disjoint;
use crate::backend::{Scored, TopK};

/// Puts the entry in the place of the least.
fn replace_least(heap: &mut [u64], entry: u64) {
    let mut place = 0;
    while let Some(child) =
        (2 * place + 1..heap.len().min(2 * place + 3)).min_by_key(|&child| heap[child])
        && heap[child] < entry
    {
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = entry;
}

pub fn top_k(cpu: &mut Cpu, op: TopK<Cpu>) {
    let TopK { queries, k, best } = op;
    let best = Disjoint::new(best);
    let packer = Packer::new(&cpu.workers);
    cpu.workers.run(
        queries.count,
        TASK_QUERIES,
        queries.scratch_len(),
        #[inline(always)]
        |own, scratch| {
            // SAFETY: each query belongs to one task, and with it its entries.
            let heaps = unsafe { best.part(own.start * k, own.len() * k) };
            heaps.fill(0);
            // Candidates ascend, so one that ties with the least loses to it. Padding never passes.
            let mut least = [f32::INFINITY; TASK_QUERIES];
            least[..own.len()].fill(f32::NEG_INFINITY);
            queries.for_each_candidate(
                packer,
                own,
                scratch,
                #[inline(always)]
                |node, scores| {
                    let runs = scores.as_chunks::<8>().0.iter().zip(least.as_chunks_mut::<8>().0);
                    for (run, (scores, least)) in runs.enumerate() {
                        if !(0..8).fold(false, |any, lane| any | (scores[lane] > least[lane])) {
                            continue;
                        }
                        for (lane, (&score, least)) in scores.iter().zip(least).enumerate() {
                            if score > *least {
                                let heap = &mut heaps[(8 * run + lane) * k..][..k];
                                replace_least(heap, Scored { node, score }.entry());
                                *least = Scored::of(heap[0]).map_or(*least, |top| top.score);
                            }
                        }
                    }
                },
            );
        },
    );
}
