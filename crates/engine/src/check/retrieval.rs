//! Cases for `top_k` and `rank_links`.
//!
//! Their values are small whole numbers, so every score is exact in any order, and many tie.

use anyhow::Result;

use super::{Degrees, Loaded, Output, POISON, Random, Size, Sparse, Table, loaded};
use crate::backend::{Backend, NONE, Precision, QUERY_LINKS, Queries, RankLinks, Scored, TopK};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub queries: usize,
    pub first_candidate: usize,
    pub candidates: usize,
    pub width: usize,
    pub left_out: Degrees,
    /// Without one it is `rank_links`.
    pub k: Option<usize>,
}

pub fn shapes(ranks: bool) -> Vec<Shape> {
    let nearly_all = Degrees::typical(2).with_hubs(&[99, 98]);
    [
        (1, 0, 1, 1, Degrees::NONE, 1),
        (9, 5, 100, 3, nearly_all, 4),
        (70, 0, 30, 41, Degrees::typical(4), 30),
        (130, 33, 1300, 16, Degrees::HUBS, 20),
        (300, 0, 129, 128, Degrees::typical(4), 1),
        (5, 0, 700, 70, Degrees::typical(40), 300),
        (3, 1, 70, 602, Degrees::NONE, 10),
    ]
    .map(|(queries, first_candidate, candidates, width, left_out, k)| Shape {
        queries,
        first_candidate,
        candidates,
        width,
        left_out,
        k: (!ranks).then_some(k),
    })
    .into()
}

pub struct Case {
    pub shape: Shape,
    pub rows: Table,
    pub embeddings: Table,
    pub left_out: Sparse,
    /// [`QUERY_LINKS`] for each query.
    pub targets: Vec<u32>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { queries, first_candidate, candidates, width, .. } = shape;
        let mut table = |rows| {
            Table::from_fn(Precision::F32, Size::full(rows), width, |_, _| {
                random.below(7) as f32 - 3.0
            })
        };
        let rows = table(queries);
        let embeddings = table(first_candidate + candidates + 2);
        let mut left_out = Sparse::block(queries, candidates, shape.left_out, random).sorted();
        let first = first_candidate as u32;
        left_out.rows.iter_mut().flatten().for_each(|node| *node += first);
        let mut targets = Vec::new();
        for (query, known) in left_out.rows.iter().enumerate() {
            let wanted = [2, QUERY_LINKS, 1, 0, 5][query % 5].min(candidates);
            let drawn = random.distinct(wanted, candidates).into_iter().map(|node| first + node);
            targets.extend(drawn.filter(|node| !known.contains(node)));
            targets.resize((query + 1) * QUERY_LINKS, NONE);
        }
        Case { shape, rows, embeddings, left_out, targets }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { queries: count, first_candidate, candidates, k, .. } = self.shape;
        let rows = self.rows.load(backend)?;
        let embeddings = self.embeddings.load(backend)?;
        let left_out = self.left_out.load_edges(backend, Size::full(count))?;
        let targets = backend.upload(&self.targets)?;
        let entries = count * k.unwrap_or(0);
        loaded(
            (backend.filled(entries, POISON)?, backend.filled(self.targets.len(), POISON)?),
            move |backend: &mut B, (best, ranks)| {
                let candidates = first_candidate as u32..(first_candidate + candidates) as u32;
                let queries = Queries {
                    count,
                    rows: &rows,
                    embeddings: &embeddings,
                    candidates,
                    left_out: &left_out,
                };
                match k {
                    Some(k) => backend.top_k(TopK { queries, k, best }),
                    None => backend.rank_links(RankLinks { queries, targets: &targets, ranks }),
                }
            },
            move |backend, (best, ranks)| {
                let Some(k) = k else {
                    return Ok(vec![Output::exact(
                        "ranks",
                        backend.read(ranks, self.targets.len())?,
                    )]);
                };
                let mut best = backend.read(best, entries)?;
                best.chunks_mut(k).for_each(|entries| entries.sort_unstable_by(|a, b| b.cmp(a)));
                let none = Scored { node: NONE, score: 0.0 };
                let scored = || best.iter().map(|&entry| Scored::of(entry).unwrap_or(none));
                Ok(vec![
                    Output::exact("nodes", scored().map(|it| it.node)),
                    Output::exact("scores", scored().map(|it| it.score)),
                ])
            },
        )
    }
}
