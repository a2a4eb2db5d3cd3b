//! Cases for `aggregate`, with each estimator, and for `sum_history`.

use anyhow::Result;

use super::moving_average::{Averages, Schedule};
use super::{
    Degrees, Loaded, Masking, Neighborhood, NeighborhoodShape, OWN_ROWS, Output, Random, Route,
    Size, Sparse, Table, Tolerance, cycle, loaded, output_precision, poisoned_matrix,
    side_by_side_width,
};
use crate::backend::{
    Aggregate, Backend, Blend, BlendPass, Estimate, Matrix, Memory, MovingAverage, OwnRow,
    Precision, Source, SumHistory,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    Average,
    Recall,
    Correct,
}

#[derive(Clone, Copy, Debug)]
pub enum Estimator {
    Plain,
    /// `sum_history`, and not `aggregate`.
    History,
    Control {
        baseline_by_node: bool,
        accumulate: bool,
    },
    Blend {
        pass: Pass,
        debias: bool,
        schedule: Schedule,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub neighborhood: NeighborhoodShape,
    pub width: usize,
    pub own_row: OwnRow,
    pub estimator: Estimator,
    pub dropout: f32,
    /// Takes the plain mean of a source of ones, which a sum in bf16 gets badly wrong.
    pub ones: bool,
}

const WITH_HUBS: Shape = Shape {
    neighborhood: NeighborhoodShape::WITH_HUBS,
    width: 11,
    own_row: OwnRow::Omitted,
    estimator: Estimator::Plain,
    dropout: 0.0,
    ones: false,
};

const GIANT_HUB: Shape =
    Shape { neighborhood: NeighborhoodShape::GIANT_HUB, width: 3, ones: true, ..WITH_HUBS };

fn sizes() -> impl Iterator<Item = Shape> {
    NeighborhoodShape::with_widths().map(|(neighborhood, width)| Shape {
        neighborhood,
        width,
        ..WITH_HUBS
    })
}

pub fn history_shapes() -> Vec<Shape> {
    let shapes = sizes().chain([WITH_HUBS, GIANT_HUB]);
    shapes.map(|shape| Shape { estimator: Estimator::History, ..shape }).collect()
}

pub fn shapes() -> Vec<Shape> {
    let blocks = [Route::Rows, Route::RowsToNodes, Route::Nodes];
    let mut variants = vec![(Route::Graph, Estimator::Plain)];
    variants.extend(blocks.map(|route| (route, Estimator::Plain)));
    for i in 0..4 {
        let estimator = Estimator::Control { baseline_by_node: i < 2, accumulate: i % 2 == 0 };
        variants.push((Route::Rows, estimator));
    }
    for i in 0..12 {
        let pass = [Pass::Average, Pass::Recall, Pass::Correct][i / 4];
        let schedule = Schedule::hostile(i % 2 + 2 * cycle(&[0, 1, 2, 3, 0], i / 2));
        variants.push((cycle(&blocks, i), Estimator::Blend { pass, debias: i % 4 < 2, schedule }));
    }
    let vary = |shape: Shape, variant: usize, turn: usize| {
        let (route, estimator) = cycle(&variants, variant);
        let dropout = cycle(&[0.0, 0.3], variant + turn);
        let neighborhood = shape.neighborhood.by(route);
        Shape { neighborhood, estimator, own_row: cycle(&OWN_ROWS, turn), dropout, ..shape }
    };
    let mut shapes = vec![
        GIANT_HUB,
        Shape { neighborhood: GIANT_HUB.neighborhood.by(Route::Rows), ..GIANT_HUB },
    ];

    // Hubs past each length at which a back end may slice their columns more finely.
    let neighborhood = NeighborhoodShape {
        sources: Size::full(4300),
        graph_nodes: 4300,
        degrees: Degrees::NONE.with_hubs(&[64, 65, 512, 513, 1025, 2049, 4097]),
        ..NeighborhoodShape::WITH_HUBS
    };
    shapes.push(vary(Shape { neighborhood, width: 300, ..WITH_HUBS }, 1, 0));

    // A source that no cache holds is read in another way.
    let degrees = Degrees::NONE.with_hubs(&[8, 13, 23, 300]);
    let neighborhood = NeighborhoodShape { degrees, ..neighborhood };
    shapes.push(vary(Shape { neighborhood, width: 771, ..WITH_HUBS }, 0, 0));

    // Bag-of-words features can be wider than a whole grid.
    let neighborhood = NeighborhoodShape {
        rows: Size::full(2),
        sources: Size::full(6),
        graph_nodes: 9,
        degrees: Degrees::NONE.with_hubs(&[4]),
        ..NeighborhoodShape::WITH_HUBS
    };
    shapes.push(vary(Shape { neighborhood, width: 20_003, ..WITH_HUBS }, 3, 1));

    for variant in 0..variants.len() {
        shapes.extend((0..OWN_ROWS.len()).map(|turn| vary(WITH_HUBS, variant, turn)));
    }
    for (i, shape) in sizes().enumerate() {
        // One variant of each estimator.
        let chosen = [i % 4, 4 + i % 4, 8 + i * 5 % 12];
        shapes.extend((0..3).map(|k| vary(shape, chosen[k], i + k)));
    }
    shapes
}

pub struct Case {
    pub shape: Shape,
    pub neighborhood: Neighborhood,
    pub source: Table,
    pub mask: Option<Masking>,
    pub baseline: Option<Table>,
    /// The control variate's offset, or SCSC's saved aggregate; float32. Empty for `Recall`.
    pub by_row: Table,
    pub averages: Option<Averages>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { width, estimator, .. } = shape;
        let NeighborhoodShape { rows, graph_nodes, .. } = shape.neighborhood;
        let mut neighborhood = Neighborhood::new(shape.neighborhood, random);
        let Neighborhood { step, graph, block, .. } = &mut neighborhood;
        let mut source = random.table(shape.neighborhood.source_rows(), width);
        if shape.ones {
            source = Table::from_fn(source.precision, source.rows, width, |_, _| 1.0);
            for Sparse { rows, row_scales, column_scales, .. } in [graph, block] {
                *row_scales = rows.iter().map(|row| 1.0 / row.len().max(1) as f32).collect();
                column_scales.fill(1.0);
            }
        }
        let (mut baseline, mut averages, mut given_rows) = (None, None, rows);
        match estimator {
            Estimator::Plain | Estimator::History => given_rows = Size::full(0),
            Estimator::Control { baseline_by_node, .. } => {
                baseline =
                    Some(random.table(shape.neighborhood.table_rows(baseline_by_node), width));
            }
            Estimator::Blend { pass, schedule, .. } => {
                step.number = schedule.step;
                averages = Some(Averages::new(schedule, step, graph_nodes, width, random));
                given_rows.live = if pass == Pass::Correct { rows.live } else { 0 };
            }
        }
        let by_row = random.table_in(Precision::F32, given_rows, width);
        let mask = random.masking(shape.dropout);
        Case { shape, neighborhood, source, mask, baseline, by_row, averages }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { width, own_row, estimator, .. } = self.shape;
        let rows = self.shape.neighborhood.rows;
        let neighborhood = self.neighborhood.load(backend)?;
        let source = self.source.load(backend)?;
        let baseline = self.baseline.as_ref().map(|table| table.load(backend)).transpose()?;
        let mut state = None;
        if let Some(averages) = &self.averages {
            let state = state.insert(averages.load(backend, rows)?);
            backend.moving_average(&mut averages.operands(&neighborhood.step, state));
        }
        let is_history = matches!(estimator, Estimator::History);
        let precision = output_precision(backend, is_history);
        let output_width = side_by_side_width(own_row, width);
        let output = poisoned_matrix(backend, precision, rows, output_width)?;
        let written = Written { output, by_row: self.by_row.load(backend)?, state };

        let launch = move |backend: &mut B, written: &mut Written<B>| {
            let Written { output, by_row, state } = written;
            let step = &neighborhood.step;
            let graph = &neighborhood.graph;
            let rows = step.rows(0);
            let estimate = match (estimator, &baseline, state) {
                (Estimator::History, ..) => {
                    return backend.sum_history(SumHistory {
                        graph,
                        rows,
                        history: &source,
                        output,
                    });
                }
                (Estimator::Control { baseline_by_node, accumulate }, Some(matrix), _) => {
                    let baseline = Source { matrix, by_node: baseline_by_node };
                    Estimate::Control { baseline, offset: by_row, accumulate }
                }
                (Estimator::Blend { pass, debias, schedule }, _, Some(state)) => {
                    let pass = match pass {
                        Pass::Average => BlendPass::Average,
                        Pass::Recall => BlendPass::Recall(by_row),
                        Pass::Correct => BlendPass::Correct(by_row),
                    };
                    let (beta, clock) = (schedule.beta, &step.clock);
                    Estimate::MovingAverage(Blend { state, beta, debias, clock, pass })
                }
                _ => Estimate::Plain,
            };
            let neighbors = neighborhood.neighbors();
            let source = neighborhood.source(&source);
            let mask = step.mask(self.mask);
            let op = Aggregate { graph, rows, neighbors, source, own_row, estimate, mask, output };
            backend.aggregate(op);
        };
        loaded(written, launch, |backend, written| self.read(backend, written))
    }

    fn read<M: Memory>(&self, memory: &mut M, written: &Written<M>) -> Result<Vec<Output>> {
        let Written { output, by_row, state } = written;
        let Shape { width, estimator, dropout, .. } = self.shape;
        let rows = self.shape.neighborhood.rows;
        let terms = self.neighborhood.longest_row();
        let within = |gain: f32| Tolerance::of_sum(terms, 2.0 * gain);
        let masked = within(1.0 / (1.0 - dropout));
        let mut outputs =
            vec![Output::side_by_side(memory, "output", output, rows.live, width, masked)?];
        if let Estimator::Control { .. } | Estimator::Blend { pass: Pass::Recall, .. } = estimator {
            outputs.push(Output::matrix(memory, "by row", by_row, rows.live, within(1.0))?);
        }
        if let (Estimator::Blend { debias, schedule, .. }, Some(state)) = (estimator, state) {
            // Without bias correction the mean is y divided by a mass that can be as small as β.
            let gain = if debias { 1.0 } else { 1.0 / schedule.beta.at(schedule.step) };
            let mean = &state.mean;
            outputs.push(Output::matrix(memory, "mean", mean, mean.rows, within(gain))?);
        }
        Ok(outputs)
    }
}

struct Written<M: Memory> {
    output: Matrix<M>,
    by_row: Matrix<M>,
    state: Option<MovingAverage<M>>,
}
