//! From a list of edges to sorted, distinct neighbours.
//!
//! Scattering entries straight to their rows would miss the cache on each one, and thrash a graph
//! that is larger than memory. So they first go to a few hundred buckets of consecutive nodes, and
//! each bucket is then sorted on its own. The result does not depend on the number of threads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use rayon::prelude::*;

use super::buffer::{Buffer, Spill, pieces};
use super::contents::{LISTED_COUNTS, NEIGHBORS, OFFSETS};
use super::workspace::Workspace;
use super::{Array, Dropped, Graph};

/// Source, then target.
pub type Edge = [u32; 2];

const EDGES_A_BUCKET: usize = 1 << 14;
const MOST_BUCKETS: usize = 1024;
/// Each share of the edges has a cursor into every bucket.
const MOST_SHARES: usize = 64;

/// An entry is, from the top: the target's place in its bucket (31 bits), the source (32 bits), and
/// whether it is only the mirror image of a listed edge. So a listed edge sorts before its twin.
const PLACE_SHIFT: u32 = 33;

impl Graph {
    /// The graph in which each `[source, target]` carries a message to its target, and also back
    /// unless `directed`. Self loops and repeats are dropped.
    ///
    /// # Panics
    /// If an end is not below `nodes`.
    pub fn from_edges(nodes: usize, edges: &[Edge], directed: bool) -> Self {
        assert!(
            edges.as_flattened().iter().all(|&end| (end as usize) < nodes),
            "an edge leaves the graph"
        );
        build(nodes, edges, directed, false, &Workspace::in_memory())
            .expect("nothing is written to disk")
            .graph
    }
}

pub struct Built {
    pub graph: Graph,
    pub dropped: Dropped,
    /// As [`super::Listing::counts`], if that was asked for.
    pub listed_counts: Option<Array<u8>>,
}

/// As [`Graph::from_edges`], for ends that the caller has checked.
pub fn build(
    nodes: usize,
    edges: &[Edge],
    directed: bool,
    keeps_directions: bool,
    workspace: &Workspace,
) -> Result<Built> {
    let span =
        nodes.div_ceil((edges.len() / EDGES_A_BUCKET).clamp(2, MOST_BUCKETS)).next_power_of_two();
    let buckets = Buckets { shift: span.ilog2(), count: nodes.div_ceil(span), directed };

    workspace.observer.progress("grouping edges", 0, None);
    let shares: Vec<&[Edge]> = edges
        .chunks(edges.len().div_ceil(rayon::current_num_threads().min(MOST_SHARES)).max(1))
        .collect();
    let counts: Vec<Vec<usize>> = shares.par_iter().map(|share| buckets.count(share)).collect();
    let sizes: Vec<usize> =
        (0..buckets.count).map(|bucket| counts.iter().map(|share| share[bucket]).sum()).collect();
    let mut entries = workspace.spill.zeros::<u64>(sizes.iter().sum())?;
    let self_loops = edges.len() - entries.len() / if directed { 1 } else { 2 };

    let mut slots: Vec<Vec<_>> = shares.iter().map(|_| Vec::new()).collect();
    for (bucket, region) in pieces(&mut entries, sizes.iter().copied()).into_iter().enumerate() {
        for (slots, piece) in
            slots.iter_mut().zip(pieces(region, counts.iter().map(|share| share[bucket])))
        {
            slots.push(piece.iter_mut());
        }
    }
    shares.par_iter().zip(slots).for_each(|(share, mut slots)| {
        buckets.each_entry(share, |bucket, entry| {
            *slots[bucket].next().expect("every entry was counted") = entry
        });
    });

    let mut offsets = workspace.spill.array::<u64>(OFFSETS, &[nodes + 1])?;
    let (spill, done) =
        (workspace.spill.shared_by(rayon::current_num_threads().div_ceil(8)), AtomicU64::new(0));
    let sorted: Vec<Sorted> = pieces(&mut entries, sizes)
        .into_par_iter()
        .zip(offsets[1..].par_chunks_mut(span))
        .map_init(Buffer::default, |rows, (entries, degrees)| {
            workspace.observer.progress(
                "sorting edges",
                done.fetch_add(1, Relaxed),
                Some(buckets.count as u64),
            );
            let rows = room(rows, entries.len(), &spill)?;
            Ok(sort_bucket(entries, degrees, rows))
        })
        .collect::<Result<_>>()?;
    for node in 0..nodes {
        offsets[node + 1] += offsets[node];
    }

    let mut neighbors = workspace.spill.array::<u32>(NEIGHBORS, &[offsets[nodes] as usize])?;
    pieces(&mut neighbors, sorted.iter().map(|bucket| bucket.neighbors.len()))
        .into_par_iter()
        .zip(&sorted)
        .for_each(|(piece, bucket)| piece.copy_from_slice(bucket.neighbors));
    let dropped = Dropped {
        self_loops: self_loops as u64,
        repeated_edges: sorted.iter().map(|bucket| bucket.repeated).sum(),
        mirrored_edges: sorted.iter().map(|bucket| bucket.mirrored).sum(),
        dangling_edges: 0,
    };
    let mut listed_counts = None;
    if keeps_directions && dropped.mirrored_edges > 0 {
        let mut counts = workspace.spill.array::<u8>(LISTED_COUNTS, &[neighbors.len()])?;
        pieces(&mut counts, sorted.iter().map(|bucket| bucket.are_listed.len()))
            .into_par_iter()
            .zip(&sorted)
            .for_each(|(piece, bucket)| piece.copy_from_slice(bucket.are_listed));
        listed_counts = Some(counts.into_array()?);
    }
    let graph =
        Graph { offsets: offsets.into_array()?, neighbors: neighbors.into_array()?, weights: None };
    Ok(Built { graph, dropped, listed_counts })
}

/// `length` entries of a buffer that is reused from bucket to bucket.
fn room<'a>(buffer: &'a mut Buffer<u64>, length: usize, spill: &Spill) -> Result<&'a mut [u64]> {
    if buffer.len() < length {
        // The old one goes first, so that the two never count together.
        *buffer = Buffer::default();
        *buffer = spill.zeros(length + length / 8)?;
    }
    Ok(&mut buffer[..length])
}

struct Buckets {
    shift: u32,
    count: usize,
    directed: bool,
}

impl Buckets {
    fn each_entry(&self, edges: &[Edge], mut visit: impl FnMut(usize, u64)) {
        let mut emit = |source: u32, target: u32, mirrored: u64| {
            let place = u64::from(target) & ((1 << self.shift) - 1);
            visit(
                target as usize >> self.shift,
                place << PLACE_SHIFT | u64::from(source) << 1 | mirrored,
            );
        };
        for &[source, target] in edges.iter().filter(|[source, target]| source != target) {
            emit(source, target, 0);
            if !self.directed {
                emit(target, source, 1);
            }
        }
    }

    fn count(&self, edges: &[Edge]) -> Vec<usize> {
        let mut counts = vec![0; self.count];
        self.each_entry(edges, |bucket, _| counts[bucket] += 1);
        counts
    }
}

struct Sorted<'a> {
    neighbors: &'a [u32],
    /// For each, 0 if it is only a mirror image, and otherwise 1.
    are_listed: &'a [u8],
    repeated: u64,
    mirrored: u64,
}

/// Overwrites the front of `entries` with the bucket's neighbour lists, and `degrees` (zeros)
/// with their lengths.
fn sort_bucket<'a>(entries: &'a mut [u64], degrees: &mut [u64], rows: &mut [u64]) -> Sorted<'a> {
    let cursors = degrees;
    entries.iter().for_each(|entry| cursors[(entry >> PLACE_SHIFT) as usize] += 1);
    cursors.iter_mut().fold(0, |start, cursor| start + std::mem::replace(cursor, start));

    for &entry in entries.iter() {
        let cursor = &mut cursors[(entry >> PLACE_SHIFT) as usize];
        rows[*cursor as usize] = entry;
        *cursor += 1;
    }

    let (neighbors, spare) = bytemuck::cast_slice_mut::<_, u32>(entries).split_at_mut(rows.len());
    let are_listed: &mut [u8] = bytemuck::cast_slice_mut(spare);
    let (mut start, mut kept, mut repeated, mut mirrored) = (0, 0, 0, 0);
    for cursor in cursors {
        let row = &mut rows[std::mem::replace(&mut start, *cursor as usize)..*cursor as usize];
        row.sort_unstable();
        let before = kept;
        for twins in row.chunk_by(|a, b| a >> 1 == b >> 1) {
            neighbors[kept] = (twins[0] >> 1) as u32;
            are_listed[kept] = 1 - (twins[0] & 1) as u8;
            kept += 1;
            mirrored += twins[0] & 1;
            repeated += twins[1..].iter().filter(|&entry| entry & 1 == 0).count() as u64;
        }
        *cursor = (kept - before) as u64;
    }
    Sorted { neighbors: &neighbors[..kept], are_listed: &are_listed[..kept], repeated, mirrored }
}
