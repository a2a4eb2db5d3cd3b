//! The loss of a batch of links. A task takes a group, whose scores are one small product.

use vrgnn_store::buffer::pieces;
use vrgnn_store::padded;

use super::Cpu;
use super::elementwise::{combine, exp, map, sum_of, update};
use super::panels::Packer;
use super::view::{View, ViewMut};
use super::workers::Disjoint;
use crate::backend::{GROUP_LINKS, LEAST_SQUARED_LENGTH, LinkBatch, LinkBounds, LinkLoss};

/// So many links at a time keep a task's matrices in the second-level cache.
const BLOCK_LINKS: usize = 96;
const ROWS_AHEAD: usize = 4;

/// The lengths of a task's matrices, in the order in which it takes them.
fn scratch_lens(negatives: usize, stride: usize) -> [usize; 12] {
    let [of_negatives, of_links] = [negatives, BLOCK_LINKS].map(|rows| rows * stride);
    [
        of_negatives,
        of_negatives,
        Packer::cells(stride, negatives),
        Packer::cells(negatives, stride),
        of_links,
        of_links,
        of_links,
        Packer::cells(BLOCK_LINKS, stride),
        BLOCK_LINKS * padded(negatives),
        padded(negatives),
        2 * BLOCK_LINKS,
        BLOCK_LINKS,
    ]
}

/// The matrices of each thread that can get a group, and the loss of each link.
pub fn scratch_bytes(bounds: LinkBounds, width: usize) -> usize {
    let of_thread: usize = scratch_lens(bounds.negatives, padded(width)).iter().sum();
    let threads = rayon::current_num_threads().min(LinkBounds::groups(bounds.links));
    of_thread.saturating_mul(threads).saturating_add(bounds.links).saturating_mul(4)
}

/// Makes `units` the embeddings in these places at length 1, and gives what each was multiplied by.
#[inline(always)]
fn load_units(embeddings: View, places: &[u32], units: &mut [f32], factors: &mut [f32]) {
    for (index, unit) in units.chunks_exact_mut(embeddings.stride).enumerate() {
        if let Some(&later) = places.get(index + ROWS_AHEAD) {
            embeddings.prefetch(later as usize, 0);
        }
        embeddings.load(places[index] as usize, 0, unit);
        let squared = sum_of(unit, unit, |a, b| a * b);
        let factor = if squared < LEAST_SQUARED_LENGTH { 0.0 } else { 1.0 / squared.sqrt() };
        map(unit, |value| value * factor);
        factors[index] = factor;
    }
}

/// Turns a unit's gradient into that of its embedding.
#[inline(always)]
fn undo_unit(gradient: &mut [f32], unit: &[f32], factor: f32) {
    let along = sum_of(gradient, unit, |a, b| a * b);
    update(gradient, unit, |gradient, unit| factor * (gradient - along * unit));
}

/// Turns a link's cosines with the negatives into their gradients. Gives its loss, and the gradient
/// of its target's cosine. `scale` is one over the temperature, and `share` the link's weight.
#[inline(always)]
fn softmax(cosines: &mut [f32], of_target: f32, scale: f32, share: f32) -> (f32, f32) {
    let mut lanes = [of_target; 16];
    let (runs, rest) = cosines.as_chunks::<16>();
    let larger = |a: f32, b: f32| if b > a { b } else { a };
    runs.iter().for_each(|run| lanes = std::array::from_fn(|lane| larger(lanes[lane], run[lane])));
    let largest = lanes.iter().chain(rest).copied().fold(of_target, larger);
    map(
        cosines,
        #[inline(always)]
        |cosine| exp(scale * (cosine - largest)),
    );
    let of_negatives = sum_of(cosines, cosines, |power, _| power);
    let sum = of_negatives + exp(scale * (of_target - largest));
    let factor = share * scale / sum;
    map(cosines, |power| power * factor);
    (share * (sum.ln() + scale * (largest - of_target)), -of_negatives * factor)
}

pub fn link_loss(cpu: &mut Cpu, op: LinkLoss<Cpu>) {
    let LinkBatch { bounds, counts, slots, .. } = op.batch;
    let links = counts[LinkBatch::<Cpu>::LINKS] as usize;
    let share = 1.0 / counts[LinkBatch::<Cpu>::SHARED_LINKS] as f32;
    let scale = 1.0 / op.temperature;
    let negatives = bounds.negatives;
    let places = &*slots.columns;
    let embeddings = View::new(op.embeddings);
    let stride = embeddings.stride;
    let gradient = ViewMut::new(op.gradient);
    let packer = Packer::new(&cpu.workers);
    let lens = scratch_lens(negatives, stride);
    let link_losses = cpu.scratch.take(links);
    let shared_losses = Disjoint::new(link_losses);
    cpu.workers.run(
        LinkBounds::groups(links),
        1,
        lens.iter().sum(),
        #[inline(always)]
        |group, scratch| {
            let matrices: [&mut [f32]; 12] =
                pieces(scratch, lens).try_into().expect("one for each");
            let [
                units,
                of_units,
                across,
                down,
                sources,
                targets,
                of_sources,
                source_cells,
                scores,
                negative_factors,
                end_factors,
                of_targets,
            ] = matrices;
            let first_negative = 2 * links + group.start * negatives;
            load_units(embeddings, &places[first_negative..][..negatives], units, negative_factors);
            let across = packer.pack_transposed(units, stride, across);
            let down = packer.pack(units, stride, down);
            of_units.fill(0.0);

            let end = links.min(group.end * GROUP_LINKS);
            for first in (group.start * GROUP_LINKS..end).step_by(BLOCK_LINKS) {
                let count = BLOCK_LINKS.min(end - first);
                let [sources, targets, of_sources] =
                    [&mut *sources, targets, of_sources].map(|rows| &mut rows[..count * stride]);
                let (source_factors, target_factors) = end_factors.split_at_mut(BLOCK_LINKS);
                load_units(embeddings, &places[first..][..count], sources, source_factors);
                load_units(embeddings, &places[links + first..][..count], targets, target_factors);
                let columns = across.columns();
                let scores = &mut scores[..count * columns];
                across.multiply(sources, [stride, 1], scores, false);
                for (index, cosines) in scores.chunks_exact_mut(columns).enumerate() {
                    let row = index * stride..(index + 1) * stride;
                    let of_target = sum_of(&sources[row.clone()], &targets[row], |a, b| a * b);
                    let (loss, slope) = softmax(&mut cosines[..negatives], of_target, scale, share);
                    of_targets[index] = slope;
                    // SAFETY: each link belongs to one task.
                    unsafe { shared_losses.part(first + index, 1)[0] = loss };
                }
                down.multiply(scores, [columns, 1], of_sources, false);
                packer.pack(sources, stride, source_cells).multiply(
                    scores,
                    [1, columns],
                    of_units,
                    true,
                );

                for (index, row) in of_sources.chunks_exact_mut(stride).enumerate() {
                    let source = &sources[index * stride..][..stride];
                    let target = &targets[index * stride..][..stride];
                    let slope = of_targets[index];
                    update(row, target, |sum, target| sum + slope * target);
                    undo_unit(row, source, source_factors[index]);
                    // SAFETY: each link belongs to one task, and with it its two slots.
                    unsafe { gradient.store(first + index, 0, row) };
                    combine([&mut *row], [source], |_, [source]| [slope * source]);
                    undo_unit(row, target, target_factors[index]);
                    // SAFETY: as above.
                    unsafe { gradient.store(links + first + index, 0, row) };
                }
            }
            for (index, row) in of_units.chunks_exact_mut(stride).enumerate() {
                undo_unit(row, &units[index * stride..][..stride], negative_factors[index]);
                // SAFETY: each group belongs to one task, and with it its negatives' slots.
                unsafe { gradient.store(first_negative + index, 0, row) };
            }
        },
    );
    let total: f64 = link_losses.iter().copied().map(f64::from).sum();
    op.losses[(op.clock.step[0] % op.steps_per_epoch) as usize] = total as f32;
}
