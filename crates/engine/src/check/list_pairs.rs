//! Cases for `list_pairs`.

use anyhow::{Result, ensure};

use super::{Degrees, Loaded, Output, POISON, Random, Size, Sparse, Step, loaded};
use crate::backend::{Backend, ListPairs, Memory, NONE, PairRows, Pairs};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub rows: Size,
    pub graph_nodes: usize,
    /// With part 0.
    pub parts: usize,
    /// A node has part p with a chance of one in `1 + rarity · (p − 1)`, so that the last parts are rare.
    pub rarity: usize,
}

pub fn shapes() -> Vec<Shape> {
    let sizes = [
        (Size::full(1), 3, 0),
        (Size::new(1, 40), 65, 1000),
        (Size::full(32), 3, 1),
        (Size::new(33, 70), 65, 0),
        (Size::new(255, 256), 35, 3),
        (Size::new(1100, 1500), 65, 2),
        (Size::full(70_000), 7, 1),
    ];
    let shape = |(rows, parts, rarity): (Size, _, _)| Shape {
        rows,
        graph_nodes: rows.capacity + 30,
        parts,
        rarity,
    };
    sizes.map(shape).into()
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    /// As [`Pairs`] has them. A tenth of the nodes have only part 0.
    pub present: Vec<u64>,
    pub first: Vec<u32>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { rows, graph_nodes, parts, rarity } = shape;
        let mut draw = |node: usize| {
            let bits = (0..parts - 1).filter(|bit| random.below(1 + rarity * bit) == 0);
            bits.fold(0, |present, bit| present | u64::from(node % 10 != 9) << bit)
        };
        let present = Vec::from_iter((0..graph_nodes).map(&mut draw));
        let first = present.iter().scan(graph_nodes as u32, |next, present: &u64| {
            Some(std::mem::replace(next, *next + present.count_ones()))
        });
        let first = first.collect();
        Case { shape, step: Step::new(&[rows], graph_nodes, random), present, first }
    }

    /// The pairs of its live rows.
    pub fn pair_count(&self) -> usize {
        let others = self.step.nodes.iter().map(|&node| self.present[node as usize].count_ones());
        self.shape.rows.live + others.sum::<u32>() as usize
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { rows, graph_nodes, parts, .. } = self.shape;
        let step = self.step.load(backend)?;
        let no_edges = Sparse::graph(
            graph_nodes,
            Degrees::NONE,
            &[],
            &mut Random::new(0, backend.precision()),
        );
        let mut graph = no_edges.load_graph(backend)?;
        let present = backend.upload(&self.present)?;
        graph.pairs = Some(Pairs { parts, present, first: backend.upload(&self.first)? });
        let live = self.pair_count();
        loaded(
            poisoned_pairs(backend, parts, rows.capacity, live + rows.capacity - rows.live)?,
            move |backend: &mut B, output| {
                backend.list_pairs(ListPairs { graph: &graph, rows: step.rows(0), output });
            },
            move |backend, pairs| {
                let mut outputs =
                    vec![Output::exact("starts", backend.read(&pairs.starts, parts + 1)?)];
                for (name, buffer) in [("lists", &pairs.lists), ("owners", &pairs.owners)] {
                    let mut values = backend.read(buffer, pairs.capacity)?;
                    let is_untouched = values.split_off(live).iter().all(|&value| value == NONE);
                    ensure!(is_untouched, "{name} was written outside its live part");
                    outputs.push(Output::exact(name, values));
                }
                outputs.extend(Output::edges(backend, "by owner", &pairs.by_owner, rows.live)?);
                Ok(outputs)
            },
        )
    }
}

pub(super) fn poisoned_pairs<M: Memory>(
    memory: &mut M,
    parts: usize,
    rows: usize,
    capacity: usize,
) -> Result<PairRows<M>> {
    let mut pairs = PairRows::new(memory, parts, rows, capacity)?;
    for buffer in
        [&mut pairs.lists, &mut pairs.owners, &mut pairs.starts, &mut pairs.by_owner.columns]
    {
        memory.fill_bytes(buffer, POISON);
    }
    memory.fill_bytes(&mut pairs.by_owner.offsets, POISON);
    Ok(pairs)
}
