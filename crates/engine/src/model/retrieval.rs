//! Nodes' embeddings, and the search of all candidates for each of some nodes.

use std::ops::Range;

use anyhow::{Result, ensure};
use vrgnn_store::graph::Edge;
use vrgnn_store::{Array, padded};

use crate::backend::*;
use crate::config::LinkScore;
use crate::machine::Machine;
use crate::model::spill::spill_for;
use crate::model::{Exam, NotFinite, Outputs, Progress, Ranker};

/// A batch of queries ends once its results and its lists have this many entries.
pub const BATCH_ENTRIES: usize = 1 << 20;

/// A pair's score is the dot product of its rows.
pub struct Embeddings {
    /// A padded row for each node, with zeros for those that were not asked for.
    values: Array<f32>,
    width: usize,
}

impl LinkScore {
    /// Scales an embedding, so that the dot product of two is this score.
    pub(super) fn scale(self, row: &mut [f32]) {
        let squares: f64 = row.iter().map(|&value| f64::from(value).powi(2)).sum();
        let scale = match self {
            LinkScore::Dot => return,
            _ if squares < f64::from(LEAST_SQUARED_LENGTH) => 0.0,
            LinkScore::Cosine => squares.sqrt().recip(),
            LinkScore::Between => squares.sqrt().sqrt().recip(),
        };
        row.iter_mut().for_each(|value| *value = (f64::from(*value) * scale) as f32);
    }
}

/// What to find for each of some nodes.
pub struct Nearest<'a> {
    pub nodes: &'a [u32],
    pub count: usize,
    pub candidates: Range<u32>,
    /// Gives the candidates that do not count for a node, in ascending order.
    pub left_out: &'a dyn Fn(u32) -> Vec<u32>,
}

/// Is given each node in turn, with its best candidates from the best on.
pub type Found<'a> = &'a mut dyn FnMut(u32, &[Scored]) -> Result<()>;

impl Embeddings {
    /// `infer` runs a model, and hands on outputs that hold embeddings of this width.
    pub fn collect<T>(
        [nodes, width]: [usize; 2],
        score: LinkScore,
        infer: impl FnOnce(&mut dyn FnMut(Outputs) -> Result<()>) -> Result<T>,
    ) -> Result<(Self, T)> {
        let stride = padded(width);
        let mut values = spill_for(4 * nodes * stride)?.zeros(nodes * stride)?;
        let inferred = infer(&mut |outputs| {
            for (&node, embedding) in outputs.nodes.iter().zip(outputs.embeddings.chunks(width)) {
                let row = &mut values[node as usize * stride..][..width];
                row.copy_from_slice(embedding);
                score.scale(row);
            }
            Ok(())
        })?;
        Ok((Embeddings { values: values.into_array()?, width }, inferred))
    }

    fn row(&self, node: u32) -> &[f32] {
        &self.values[node as usize * padded(self.width)..][..padded(self.width)]
    }

    /// Summed as [`Queries`] are, so that it has the bits that a search gives.
    pub fn score(&self, [source, target]: Edge) -> f32 {
        let pairs = self.row(source).iter().zip(self.row(target));
        pairs.fold(0.0, |sum, (one, other)| one.mul_add(*other, sum))
    }

    /// `home` is that of the tables of the inference that made them.
    pub fn find_nearest(
        &self,
        (machine, home): (&Machine, Home),
        nearest: Nearest,
        progress: Progress,
        found: Found,
    ) -> Result<()> {
        crate::with_backend!(machine, |backend| {
            let mut backend = backend;
            Retrieval::new(&mut backend, self, home)?.top_k(nearest, progress, found)
        })
    }
}

/// Embeddings on a device.
pub struct Retrieval<'a, B: Backend> {
    backend: &'a mut B,
    on_host: &'a Embeddings,
    on_device: Matrix<B>,
}

/// Some queries, while the host lists them.
#[derive(Default)]
struct Batch {
    nodes: Vec<u32>,
    /// Where each one's part of `left_out` ends.
    ends: Vec<u64>,
    left_out: Vec<u32>,
}

impl Batch {
    fn push(&mut self, node: u32, left_out: &[u32]) {
        self.nodes.push(node);
        self.left_out.extend(left_out);
        self.ends.push(self.left_out.len() as u64);
    }

    /// Whether it has room for a query, where each has this many results.
    fn has_room<M: Memory>(&self, results: usize) -> bool {
        self.nodes.len() < batch_queries(M::IS_HOST)
            && self.nodes.len() * results + self.left_out.len() < BATCH_ENTRIES
    }
}

/// Enough to keep a device busy, and few enough to show progress.
pub fn batch_queries(is_host: bool) -> usize {
    const MOST: usize = 16 << 10;
    if is_host { MOST.min(512 * rayon::current_num_threads()) } else { MOST }
}

impl<'a, B: Backend> Retrieval<'a, B> {
    pub fn new(backend: &'a mut B, on_host: &'a Embeddings, home: Home) -> Result<Self> {
        let Embeddings { ref values, width } = *on_host;
        let buffer = if B::IS_HOST || home == Home::Device {
            backend.share(values)?
        } else {
            let mut buffer = backend.allocate_overflow(values.len())?;
            backend.write(&mut buffer, 0, values)?;
            buffer
        };
        let rows = values.len() / padded(width);
        Ok(Retrieval {
            backend,
            on_host,
            on_device: Matrix { values: Values::F32(buffer), rows, width },
        })
    }

    /// The batch's rows, and its lists.
    fn upload(&mut self, batch: &Batch) -> Result<(Matrix<B>, Edges<B>)> {
        let count = batch.nodes.len();
        let mut rows =
            Matrix::with_precision(self.backend, count, self.on_host.width, Precision::F32)?;
        let on_host = self.on_host;
        rows.write_rows(self.backend, 0..count, |query, row| {
            row.copy_from_slice(on_host.row(batch.nodes[query]))
        })?;
        let len = batch.left_out.len();
        let mut left_out = Edges::new(self.backend, count, len, len)?;
        self.backend.write(&mut left_out.offsets, 0, &[&[0], &batch.ends[..]].concat())?;
        self.backend.write(&mut left_out.columns, 0, &batch.left_out)?;
        Ok((rows, left_out))
    }

    fn top_k(&mut self, nearest: Nearest, progress: Progress, found: Found) -> Result<()> {
        let k = nearest.count.min(nearest.candidates.len());
        let mut done = 0;
        while done < nearest.nodes.len() {
            let mut batch = Batch::default();
            while let Some(&node) = nearest.nodes.get(done).filter(|_| batch.has_room::<B>(k)) {
                batch.push(node, &(nearest.left_out)(node));
                done += 1;
            }
            let count = batch.nodes.len();
            let (rows, left_out) = &self.upload(&batch)?;
            let candidates = nearest.candidates.clone();
            let queries =
                Queries { count, rows, embeddings: &self.on_device, candidates, left_out };
            let mut best = self.backend.allocate(count * k)?;
            self.backend.top_k(TopK { queries, k, best: &mut best });
            let mut best = self.backend.read(&best, count * k)?;
            for (&node, entries) in batch.nodes.iter().zip(best.chunks_mut(k)) {
                entries.sort_unstable();
                let scored = Vec::from_iter(entries.iter().rev().copied().map_while(Scored::of));
                ensure!(scored.iter().all(|scored| scored.score.is_finite()), NotFinite);
                found(node, &scored)?;
            }
            progress(done, nearest.nodes.len())?;
        }
        Ok(())
    }
}

impl<B: Backend> Ranker for Retrieval<'_, B> {
    fn ranks(&mut self, exam: &Exam, sources: &[u32], progress: Progress) -> Result<Vec<u32>> {
        let of_source =
            |&source: &u32| exam.targets(source).chunks(QUERY_LINKS).map(move |it| (source, it));
        let total = sources.iter().map(|&source| exam.targets(source).len()).sum();
        let mut waiting = sources.iter().flat_map(of_source).peekable();
        let mut all_ranks = Vec::with_capacity(total);
        while waiting.peek().is_some() {
            let mut batch = Batch::default();
            let mut targets = Vec::new();
            while let Some((source, own)) = waiting.next_if(|_| batch.has_room::<B>(QUERY_LINKS)) {
                batch.push(source, &exam.left_out(source));
                targets.extend(own);
                targets.resize(batch.nodes.len() * QUERY_LINKS, NONE);
            }
            let count = batch.nodes.len();
            let (rows, left_out) = &self.upload(&batch)?;
            let candidates = exam.links.ends.targets.clone();
            let queries =
                Queries { count, rows, embeddings: &self.on_device, candidates, left_out };
            let on_device = &self.backend.upload(&targets)?;
            let mut ranks = self.backend.allocate(targets.len())?;
            self.backend.rank_links(RankLinks { queries, targets: on_device, ranks: &mut ranks });
            let ranks = self.backend.read(&ranks, targets.len())?.into_iter().zip(targets);
            all_ranks.extend(ranks.filter(|&(_, target)| target != NONE).map(|(rank, _)| rank));
            progress(all_ranks.len(), total)?;
        }
        Ok(all_ranks)
    }

    fn scores(&mut self, pairs: &[Edge], _: Progress) -> Result<Vec<f32>> {
        Ok(pairs.iter().map(|&pair| self.on_host.score(pair)).collect())
    }
}
