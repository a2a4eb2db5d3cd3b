//! Cases for `hide_links`.

use anyhow::Result;

use super::{
    Degrees, Loaded, Output, POISON, Random, Size, Sparse, Step, ensure_hubs_are_listed,
    load_prefix, loaded,
};
use crate::backend::{Backend, Edges, HideLinks, NO_PAIR, PairSet, find_pair};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub batch: Size,
    pub rows: Size,
    pub sources: Size,
    pub degrees: Degrees,
    pub by_node: bool,
    /// Whether a row belongs to another place of the frontier than its own.
    pub has_owners: bool,
}

pub fn shapes() -> Vec<Shape> {
    let sizes = [
        (Size::full(1), Size::new(1, 9), Size::full(12), Degrees::NONE),
        (Size::full(37), Size::full(37), Size::full(37), Degrees::typical(9)),
        (
            Size::new(60, 64),
            Size::new(70, 200),
            Size::new(1900, 2000),
            Degrees::HUBS.with_hubs(&[65, 100, 1100, 1800]),
        ),
        (Size::new(900, 950), Size::new(1300, 1400), Size::full(3000), Degrees::typical(4)),
    ];
    let each_way = |(batch, rows, sources, degrees)| {
        [(false, false), (true, false), (false, true)].map(|(by_node, has_owners)| Shape {
            batch,
            rows,
            sources,
            degrees,
            by_node,
            has_owners,
        })
    };
    sizes.into_iter().flat_map(each_way).collect()
}

pub struct Case {
    pub shape: Shape,
    /// Its levels are the batch, the rows and the sources.
    pub step: Step,
    pub block: Sparse,
    pub owners: Vec<u32>,
    /// About a third of the batch's edges, every other one reversed.
    pub hidden: Vec<[u32; 2]>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { batch, rows, sources, degrees, by_node, has_owners } = shape;
        let step = Step::new(&[batch, rows, sources], sources.capacity, random);
        let columns = if by_node { sources.capacity } else { sources.live };
        let block = Sparse::block(rows.live, columns, degrees, random);
        let owner = |row| if has_owners { random.below(rows.live) as u32 } else { row };
        let owners = Vec::from_iter((0..rows.live as u32).map(owner));
        let mut hidden = Vec::new();
        for (list, &owner) in
            block.rows.iter().zip(&owners).filter(|it| (*it.1 as usize) < batch.live)
        {
            for &column in list.iter().filter(|_| random.below(3) == 0) {
                let other = if by_node { column } else { step.nodes[column as usize] };
                let mut pair = [step.nodes[owner as usize], other];
                pair.rotate_left(hidden.len() % 2);
                hidden.push(pair);
            }
        }
        Case { shape, step, block, owners, hidden }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { rows, by_node, has_owners, .. } = self.shape;
        let step = self.step.load(backend)?;
        let edges = self.block.load_edges(backend, rows)?;
        let owners = load_prefix(backend, &self.owners, rows.capacity)?;
        let mut hidden = PairSet::new(backend, self.hidden.len().max(1))?;
        let mut cells = vec![NO_PAIR; hidden.len];
        for &link in &self.hidden {
            let (pair, cell) = find_pair(&cells, link);
            cells[cell] = pair;
        }
        backend.write(&mut hidden.cells, 0, &cells)?;
        let mut output = Edges::new(backend, rows.capacity, edges.capacity, edges.longest_row)?
            .with_hub_list(backend, rows.capacity)?;
        backend.fill_bytes(&mut output.offsets, POISON);
        backend.fill_bytes(&mut output.columns, POISON);
        loaded(
            output,
            move |backend: &mut B, output| {
                backend.hide_links(HideLinks {
                    hidden: &hidden,
                    rows: step.rows(1),
                    owners: has_owners.then_some(&owners),
                    batch: step.rows(0),
                    by_node,
                    edges: &edges,
                    output,
                });
            },
            move |backend, output| {
                ensure_hubs_are_listed(backend, output, rows)?;
                Ok(Output::edges(backend, "kept", output, rows.live)?.into())
            },
        )
    }
}
