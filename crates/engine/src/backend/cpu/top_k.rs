//! Each query's best candidates. Its entries are a heap with the least of them on top.

use super::Cpu;
use super::panels::Packer;
use super::score_tiles::TASK_QUERIES;
use super::workers::Disjoint;
use crate::backend::{Scored, TopK};

/// Puts the entry in the place of the least.
#[inline(always)]
fn replace_least(heap: &mut [u64], entry: u64) {
    let mut place = 0;
    while let Some(&left) = heap.get(2 * place + 1) {
        // Either child is as likely to be the lesser, so a branch would often be mispredicted.
        let right = heap.get(2 * place + 2).copied().unwrap_or(u64::MAX);
        let lesser = left.min(right);
        if lesser >= entry {
            break;
        }
        heap[place] = lesser;
        place = 2 * place + 1 + usize::from(right < left);
    }
    heap[place] = entry;
}

/// A bit for each query whose score is above its least.
#[inline(always)]
fn passing(scores: &[f32], least: &[f32; TASK_QUERIES]) -> u128 {
    let mut bytes = [0; TASK_QUERIES / 8];
    let runs = scores.as_chunks::<8>().0.iter().zip(least.as_chunks::<8>().0);
    for (byte, (scores, least)) in bytes.iter_mut().zip(runs) {
        *byte = (0..8).fold(0, |bits, lane| bits | u8::from(scores[lane] > least[lane]) << lane);
    }
    u128::from_le_bytes(bytes)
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
                    // Few candidates pass for any query, and this test takes no branch.
                    let pairs = scores.iter().zip(&least);
                    if !pairs.fold(false, |any, (score, least)| any | (score > least)) {
                        return;
                    }
                    let mut passed = passing(scores, &least);
                    while passed != 0 {
                        let query = passed.trailing_zeros() as usize;
                        passed &= passed - 1;
                        let heap = &mut heaps[query * k..][..k];
                        replace_least(heap, Scored { node, score: scores[query] }.entry());
                        least[query] = Scored::of(heap[0]).map_or(least[query], |top| top.score);
                    }
                },
            );
        },
    );
}
