//! Counts the candidates that score at least as high as each link's target.

use super::Cpu;
use super::panels::Packer;
use super::score_tiles::{TASK_QUERIES, floats};
use super::workers::Disjoint;
use crate::backend::{NONE, QUERY_LINKS, RankLinks};

pub fn rank_links(cpu: &mut Cpu, op: RankLinks<Cpu>) {
    let RankLinks { queries, targets, ranks } = op;
    let ranks = Disjoint::new(ranks);
    let stride = queries.rows.stride();
    let packer = Packer::new(&cpu.workers);
    cpu.workers.run(
        queries.count,
        TASK_QUERIES,
        queries.scratch_len(),
        #[inline(always)]
        |own, scratch| {
            // The n-th links of all the queries lie side by side, as their scores do.
            let mut to_reach = [[f32::NAN; TASK_QUERIES]; QUERY_LINKS];
            let mut counts = [[0u32; TASK_QUERIES]; QUERY_LINKS];
            let mut most_links = 0;
            for (column, query) in own.clone().enumerate() {
                // The same product as the candidates', so that a target ties with itself to the bit.
                let row = &floats(queries.rows)[query * stride..][..stride];
                let panels = packer.pack_transposed(row, stride, scratch);
                let listed = targets[query * QUERY_LINKS..][..QUERY_LINKS].iter();
                for (link, &target) in listed.take_while(|&&target| target != NONE).enumerate() {
                    let mut score = [0.0; 8];
                    let target = &floats(queries.embeddings)[target as usize * stride..];
                    panels.multiply(target, [stride, 1], &mut score, false);
                    to_reach[link][column] = score[0];
                    most_links = most_links.max(link + 1);
                }
            }
            queries.for_each_candidate(
                packer,
                own.clone(),
                scratch,
                #[inline(always)]
                |_, scores| {
                    for (counts, to_reach) in counts.iter_mut().zip(&to_reach).take(most_links) {
                        for ((count, to_reach), score) in
                            counts.iter_mut().zip(to_reach).zip(scores)
                        {
                            *count = count.wrapping_add(u32::from(score >= to_reach));
                        }
                    }
                },
            );
            for (column, query) in own.enumerate() {
                // SAFETY: each query belongs to one task, and with it its ranks.
                let ranks = unsafe { ranks.part(query * QUERY_LINKS, QUERY_LINKS) };
                ranks.iter_mut().zip(&counts).for_each(|(rank, counts)| *rank = counts[column]);
            }
        },
    );
}
