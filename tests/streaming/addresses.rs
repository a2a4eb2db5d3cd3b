//! Edge offsets above 2³², and element addresses above 2³¹ and 2³². One small graph is laid out
//! near the start of its arrays and far into them, and every operation must give the same for both.
//! The far arrays are mappings of which only the graph's pages are ever touched.

use vrgnn::backend::cpu::{self, Cpu};
use vrgnn::backend::*;
use vrgnn::random::Key;

const NODES: u32 = 100;
const WIDTH: usize = 1024;
/// With it, some lists end below 2³², one straddles it, and the rest begin above.
const FAR_EDGE: usize = (1 << 32) - 12;

#[derive(Clone, Copy)]
struct Layout {
    /// Ascending.
    id: fn(u32) -> u32,
    first_edge: usize,
}

const NEAR: Layout = Layout { id: |node| node, first_edge: 0 };
const FAR: Layout = Layout {
    id: |node| node + if node < NODES / 2 { 1 << 21 } else { 1 << 22 },
    first_edge: FAR_EDGE,
};

trait Vast: Backend {
    /// A buffer that costs nothing until it is touched.
    fn vast<T: Element>(&mut self, len: usize) -> Self::Buffer<T>;
}

impl Vast for Cpu {
    fn vast<T: Element>(&mut self, len: usize) -> cpu::Buffer<T> {
        let mut options = memmap2::MmapOptions::new();
        cpu::Buffer::mapped(options.len(len * size_of::<T>()).no_reserve_swap().map_anon().unwrap())
    }
}

#[cfg(feature = "cuda")]
impl Vast for cuda::Cuda {
    fn vast<T: Element>(&mut self, len: usize) -> cuda::Buffer<T> {
        self.allocate(len).unwrap()
    }
}

/// Every tenth node is a hub, which the kernels treat apart.
fn neighbors(node: u32) -> impl Iterator<Item = u32> {
    (0..NODES).filter(move |&other| {
        other != node && (node % 10 == 9 || (other + node).is_multiple_of(19))
    })
}

fn value(node: u32, column: usize, salt: usize) -> f32 {
    ((node as usize * 31 + column * 7 + salt) % 61) as f32 / 16.0 - 1.0
}

impl Layout {
    fn nodes(self) -> usize {
        (self.id)(NODES - 1) as usize + 1
    }

    /// Row `row(n)` lists the neighbours of node n, as `row` names them too.
    fn edges<B: Vast>(self, backend: &mut B, row: fn(u32) -> u32) -> Edges<B> {
        let (mut offsets, mut columns) = (vec![self.first_edge as u64], Vec::new());
        for node in 0..NODES {
            offsets.resize(row(node) as usize + 1, (self.first_edge + columns.len()) as u64);
            columns.extend(neighbors(node).map(row));
            offsets.push((self.first_edge + columns.len()) as u64);
        }
        let capacity = self.first_edge + columns.len();
        let mut buffer = backend.vast(capacity);
        backend.write(&mut buffer, self.first_edge, &columns).unwrap();
        let offsets = backend.upload(&offsets).unwrap();
        Edges {
            offsets,
            columns: buffer,
            weights: None,
            capacity,
            longest_row: NODES as usize,
            hubs: None,
        }
    }

    fn graph<B: Vast>(self, backend: &mut B) -> Propagation<B> {
        let mut scales = vec![0.0; self.nodes()];
        (0..NODES).for_each(|node| scales[(self.id)(node) as usize] = 1.0 / (2 + node % 7) as f32);
        let [row, column] = [(); 2].map(|()| backend.upload(&scales).unwrap());
        let edges = self.edges(backend, self.id);
        Propagation {
            nodes: self.nodes(),
            lists: self.nodes(),
            pairs: None,
            edges,
            scales: Scales { row, column },
            has_unit_column_scales: false,
        }
    }

    fn table<B: Vast>(self, backend: &mut B, salt: usize) -> Matrix<B> {
        let rows = self.nodes();
        let values = match backend.precision() {
            Precision::F32 => Values::F32(backend.vast(rows * WIDTH)),
            Precision::Bf16 => Values::Bf16(backend.vast(rows * WIDTH)),
        };
        let mut table = Matrix { values, rows, width: WIDTH };
        for node in 0..NODES {
            let row = Vec::from_iter((0..WIDTH).map(|column| value(node, column, salt)));
            table.write(backend, (self.id)(node) as usize, &row).unwrap();
        }
        table
    }
}

type Outputs = Vec<(&'static str, Vec<f32>)>;

/// The operations that read or write a matrix by node, or walk a list of edges to sum it.
fn row_operations<B: Vast>(backend: &mut B, layout: Layout) -> Outputs {
    let (count, mut outputs) = (NODES as usize, Outputs::new());
    let mut keep = |backend: &mut B, name, matrix: &Matrix<B>| {
        outputs.push((name, matrix.read(backend, count).unwrap()));
    };
    let (graph, block) = (&layout.graph(backend), &layout.edges(backend, NEAR.id));
    let scales = &NEAR.graph(backend).scales;
    let nodes = &backend.upload(&Vec::from_iter((0..NODES).map(layout.id))).unwrap();
    let counts = &backend.upload(&[NODES]).unwrap();
    let rows = Rows { nodes, counts, level: 0, capacity: count };
    let (mut table, by_row) = (layout.table(backend, 0), &NEAR.table(backend, 1));
    let source = Source { matrix: &table, by_node: true };
    let output = &mut Matrix::new(backend, count, WIDTH).unwrap();
    let exact = &mut Matrix::with_precision(backend, count, WIDTH, Precision::F32).unwrap();
    let clock = &mut Clock::new(backend, 0).unwrap();
    let own_row = OwnRow::Added;
    let sampled = || Neighbors::Sampled { edges: block, scales, sources: rows, by_node: false };
    let sum = |backend: &mut B, neighbors, source, estimate: Estimate<B>, output: &mut _| {
        let mask = None;
        backend.aggregate(Aggregate {
            graph,
            rows,
            neighbors,
            source,
            own_row,
            estimate,
            mask,
            output,
        });
    };

    sum(backend, Neighbors::All, source, Estimate::Plain, output);
    keep(backend, "aggregate over all edges", output);
    sum(backend, sampled(), source, Estimate::Plain, output);
    keep(backend, "aggregate over a block", output);
    backend.sum_history(SumHistory { graph, rows, history: &table, output: exact });
    keep(backend, "sum_history", exact);
    let estimate = Estimate::Control { baseline: source, offset: exact, accumulate: false };
    sum(backend, sampled(), Source { matrix: by_row, by_node: false }, estimate, output);
    keep(backend, "aggregate with a baseline", output);

    let mut state =
        MovingAverage::new(backend, Home::Device, layout.nodes(), count, 0, u32::MAX).unwrap();
    state.mean = layout.table(backend, 2);
    let beta = Beta { initial: 0.25, halve_at: [u32::MAX; 2] };
    for source in [source, Source { matrix: by_row, by_node: false }] {
        backend.moving_average(&mut MovingAverageStep { rows, beta, clock, state: &mut state });
        let blend =
            Blend { state: &mut state, beta, debias: true, clock, pass: BlendPass::Average };
        sum(backend, sampled(), source, Estimate::MovingAverage(blend), output);
        backend.advance_clock(clock);
    }
    keep(backend, "aggregate with a moving average", output);
    let means = Source { matrix: &state.mean, by_node: true };
    backend.dropout(Dropout { rows, source: means, mask: None, first_column: 0, output });
    keep(backend, "the stored means", output);

    backend.aggregate_backward(AggregateBackward {
        mask: None,
        graph,
        destinations: rows,
        sources: rows,
        transposed: block,
        scales,
        own_row,
        gradient: by_row,
        gate: None,
        output,
    });
    keep(backend, "aggregate_backward", output);
    backend.dropout(Dropout { rows, source, mask: None, first_column: 0, output });
    keep(backend, "dropout", output);

    let mut slot_of = vec![NONE; layout.nodes()];
    (0..NODES / 2).for_each(|half| slot_of[(layout.id)(2 * half) as usize] = (layout.id)(2 * half));
    let cache =
        &Cache { slot_of: backend.upload(&slot_of).unwrap(), rows: layout.table(backend, 3) };
    backend.gather(Gather { rows, table: &table, cache, output });
    keep(backend, "gather", output);
    backend.scatter(Scatter { rows, source: by_row, table: &mut table });
    backend.gather(Gather { rows, table: &table, cache, output });
    keep(backend, "scatter", output);

    let mut labels = backend.vast(layout.nodes() * WIDTH);
    for node in 0..NODES {
        let row = Vec::from_iter((0..WIDTH).map(|class| i8::from(value(node, class, 0) > 0.0)));
        backend.write(&mut labels, (layout.id)(node) as usize * WIDTH, &row).unwrap();
    }
    let losses = &mut backend.allocate(1).unwrap();
    backend.loss(Loss {
        rows,
        logits: exact,
        targets: &Targets::Multi(labels),
        class_weights: None,
        total_weights: None,
        clock,
        losses,
        steps_per_epoch: 1,
        gradient: output,
    });
    keep(backend, "loss", output);
    outputs
}

/// Three hops: a few neighbours, a layer, and all neighbours. Draws depend on the nodes' ids, so
/// only the edges move.
fn sampling<B: Vast>(backend: &mut B, first_edge: usize) -> Outputs {
    let (count, graph) = (NODES as usize, &Layout { first_edge, ..NEAR }.graph(backend));
    let clock = &Clock::new(backend, 0).unwrap();
    let frontier = &mut Frontier::new(backend, count, vec![4, count, count, count]).unwrap();
    let order = &backend.upload(&[0, 2, 9, 77]).unwrap();
    let (of_node, candidates) = (backend.filled(count, 0).unwrap(), backend.vast(count));
    let scores = &mut Scores { of_node, fixed: false, candidates, capacity: count };
    let selection = Selection::Chunk { order, len: 4, batch_size: 4, clock };
    backend.select_batch(SelectBatch { selection, frontier });
    let mut outputs = Outputs::new();
    for (index, name) in
        ["sample_neighbor", "sample_layer", "full sampling"].into_iter().enumerate()
    {
        let block = &mut Block {
            edges: Edges::new(backend, count, count * count, count).unwrap(),
            scales: Scales::new(backend, count, count).unwrap(),
            by_node: false,
        };
        let hop = Hop { graph, hop: index, pairs: None, key: Key(7), clock, frontier, block };
        match index {
            0 => backend.sample_neighbor(SampleNeighbor { hop, fanout: 3 }),
            1 => backend.sample_layer(SampleLayer { hop, layer_size: 10, scores }),
            _ => backend.sample_neighbor(SampleNeighbor { hop, fanout: u32::MAX }),
        }
        let counts = backend.read(&frontier.counts, 4).unwrap();
        let (rows, sources) = (counts[index] as usize, counts[index + 1] as usize);
        let edges = backend.read(&block.edges.offsets, rows + 1).unwrap()[rows] as usize;
        let mut ids = backend.read(&frontier.nodes, sources).unwrap();
        ids.extend(backend.read(&block.edges.columns, edges).unwrap());
        outputs.push((name, ids.into_iter().map(|id| id as f32).collect()));
        outputs.push((name, backend.read(&block.scales.column, sources).unwrap()));
    }
    outputs
}

fn check<B: Vast>(open: fn(Precision) -> B) {
    for precision in [Precision::F32, Precision::Bf16] {
        let backend = &mut open(precision);
        let [near, far] = [NEAR, FAR].map(|layout| {
            let mut outputs = row_operations(backend, layout);
            outputs.extend(sampling(backend, layout.first_edge));
            outputs
        });
        for ((name, near), (_, far)) in near.iter().zip(&far) {
            assert!(near.iter().any(|&value| value != 0.0), "{name} gives only zeros");
            assert!(near == far, "{name} differs far into its arrays, in {precision:?}");
        }
    }
}

#[test]
fn far_addresses_work_on_the_cpu() {
    check(Cpu::new);
}

#[test]
#[cfg(feature = "cuda")]
fn far_addresses_work_on_cuda() {
    super::isolated(|| check(crate::emulator::open));
}
