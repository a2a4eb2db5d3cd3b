//! Cases for `attention` and `attention_backward`.

use anyhow::Result;
use vrgnn_store::padded;

use super::attention_scores::heads_variant;
use super::{
    Degrees, Epilogue, EpilogueShape, Loaded, LoadedNeighborhood, Neighborhood, NeighborhoodShape,
    Output, POISON, Parameters, Random, Route, Size, Sparse, Step, Table, Tolerance, cycle, loaded,
    poisoned_matrix,
};
use crate::backend::{
    Attended, AttendedBackward, Attention, AttentionBackward, Backend, Edges, Heads, Matrix,
    Memory, NONE, Precision,
};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Its route is [`Route::Rows`] if it is corrected or backward.
    pub neighborhood: NeighborhoodShape,
    pub heads: Heads,
    pub largest_score: f32,
    pub is_corrected: bool,
    pub is_backward: bool,
    pub epilogue: EpilogueShape,
}

fn shapes(is_backward: bool) -> Vec<Shape> {
    // Its popular sources are the hubs of the backward pass.
    let crowded = NeighborhoodShape {
        rows: Size::new(300, 310),
        sources: Size::new(420, 430),
        graph_nodes: 450,
        degrees: Degrees::typical(3).with_hubs(&[65]).with_popular(&[64, 290]),
        route: Route::Rows,
    };
    let sizes = [(NeighborhoodShape::WITH_HUBS, 11), (crowded, 32)]
        .repeat(5)
        .into_iter()
        .chain(NeighborhoodShape::with_widths())
        .chain([(NeighborhoodShape::GIANT_HUB, 3); 2]);
    let vary = |(index, (neighborhood, width)): (usize, (NeighborhoodShape, usize))| {
        let is_corrected = index % 4 >= 2;
        let route = if is_corrected || is_backward {
            Route::Rows
        } else {
            cycle(&Route::ALL, index / 2 + index % 2)
        };
        Shape {
            neighborhood: neighborhood.by(route).with_weights(index % 5 < 2),
            heads: heads_variant(index, width),
            largest_score: if index % 7 % 2 == 0 { 2.0 } else { 100.0 },
            is_corrected,
            is_backward,
            epilogue: EpilogueShape::variant(index),
        }
    };
    sizes.enumerate().map(vary).collect()
}

pub fn forward_shapes() -> Vec<Shape> {
    shapes(false)
}

pub fn backward_shapes() -> Vec<Shape> {
    shapes(true)
}

/// Edges, and the scored rows that they point at.
pub struct Side {
    pub neighborhood: Neighborhood,
    pub scored: Table,
}

impl Side {
    fn new(shape: Shape, random: &mut Random) -> Self {
        let mut neighborhood = Neighborhood::new(shape.neighborhood, random);
        raise_row_scales(&mut neighborhood, random);
        let scored = random.products(
            shape.neighborhood.source_rows(),
            shape.heads,
            Some(shape.largest_score),
        );
        Side { neighborhood, scored }
    }

    /// The main row of each of a correction's sources: the destinations, and then half of the rest
    /// from the last to the first.
    pub fn corrected_rows(&self) -> Vec<u32> {
        let NeighborhoodShape { rows, sources, .. } = self.neighborhood.shape;
        (0..rows.live as u32)
            .chain((rows.live as u32..sources.live as u32).rev().step_by(2))
            .collect()
    }

    /// Some of its edges, whose sources have the same scores and other values.
    fn correction(&self, heads: Heads, random: &mut Random) -> Self {
        let Neighborhood { shape, step, graph, block } = &self.neighborhood;
        let main_rows = self.corrected_rows();
        let mut places = vec![NONE; shape.sources.live];
        (0..).zip(&main_rows).for_each(|(place, &row)| places[row as usize] = place);
        let kept = |row: &Vec<u32>| {
            row.iter()
                .map(|&column| places[column as usize])
                .filter(|&place| place != NONE)
                .collect()
        };
        let block = Sparse {
            rows: block.rows.iter().map(kept).collect(),
            row_scales: block.row_scales.clone(),
            column_scales: random.floats(main_rows.len(), 0.5, 1.0),
            is_weighted: block.is_weighted,
        };
        let sources = Size::new(main_rows.len(), shape.sources.capacity);
        let nodes = main_rows.iter().map(|&row| step.nodes[row as usize]).collect();
        let step = Step { number: step.number, nodes, levels: vec![shape.rows, sources] };
        let mut neighborhood = Neighborhood {
            shape: NeighborhoodShape { sources, ..*shape },
            step,
            graph: graph.clone(),
            block,
        };
        raise_row_scales(&mut neighborhood, random);
        let mut scored = random.products(sources, heads, Some(0.0));
        for (row, &main_row) in scored.values.chunks_mut(padded(scored.width)).zip(&main_rows) {
            row[heads.products_width()..heads.scored_width()]
                .copy_from_slice(&self.scored.row(main_row as usize)[heads.products_width()..]);
        }
        Side { neighborhood, scored }
    }

    fn transposed(&self) -> Sparse {
        let mut rows = vec![Vec::new(); self.neighborhood.shape.sources.live];
        if self.neighborhood.shape.route == Route::Rows {
            for (destination, row) in (0..).zip(&self.neighborhood.block.rows) {
                row.iter().for_each(|&source| rows[source as usize].push(destination));
            }
        }
        Sparse {
            rows,
            row_scales: Vec::new(),
            column_scales: Vec::new(),
            is_weighted: self.neighborhood.block.is_weighted,
        }
    }

    fn load<M: Memory>(&self, memory: &mut M) -> Result<LoadedSide<M>> {
        Ok(LoadedSide {
            neighborhood: self.neighborhood.load(memory)?,
            transposed: self.transposed().load_edges(memory, self.neighborhood.shape.sources)?,
            scored: self.scored.load(memory)?,
        })
    }
}

/// A sampler's row scale is the graph's or more.
fn raise_row_scales(neighborhood: &mut Neighborhood, random: &mut Random) {
    for (scale, &node) in neighborhood.block.row_scales.iter_mut().zip(&neighborhood.step.nodes) {
        *scale = neighborhood.graph.row_scales[node as usize] * random.between(1.0, 2.0);
    }
}

struct LoadedSide<M: Memory> {
    neighborhood: LoadedNeighborhood<M>,
    transposed: Edges<M>,
    scored: Matrix<M>,
}

impl<M: Memory> LoadedSide<M> {
    fn forward(&self) -> Attended<'_, M> {
        Attended {
            neighbors: self.neighborhood.neighbors(),
            scored: self.neighborhood.source(&self.scored),
        }
    }

    fn backward<'a>(&'a self, output: &'a mut Matrix<M>) -> AttendedBackward<'a, M> {
        let LoadedNeighborhood { step, scales, .. } = &self.neighborhood;
        AttendedBackward {
            sources: step.rows(1),
            transposed: &self.transposed,
            scales,
            scored: &self.scored,
            output,
        }
    }
}

pub struct Case {
    pub shape: Shape,
    pub main: Side,
    pub correction: Option<Side>,
    pub epilogue: Epilogue,
    pub vectors: Parameters,
    pub gradient: Table,
}

struct Written<M: Memory> {
    saved: Matrix<M>,
    output: Matrix<M>,
    /// Of the main side's products, and of the correction's.
    of_products: Vec<Matrix<M>>,
    of_vectors: M::Buffer<f32>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let main = Side::new(shape, random);
        Case {
            shape,
            correction: shape.is_corrected.then(|| main.correction(shape.heads, random)),
            main,
            epilogue: Epilogue::new(shape.epilogue, shape.heads.outputs(), random),
            vectors: random.attention_vectors(shape.heads),
            gradient: random.table(shape.neighborhood.rows, shape.heads.outputs()),
        }
    }

    pub fn sides(&self) -> impl Iterator<Item = &Side> {
        [&self.main].into_iter().chain(&self.correction)
    }

    /// By node: its place among the correction's sources. Of the others, some are in a later level.
    fn correction_position(&self) -> Vec<u32> {
        let nodes = self.correction.as_ref().map_or(&[][..], |side| &side.neighborhood.step.nodes);
        let absent = |node| cycle(&[NONE, nodes.len() as u32], node);
        let mut position = Vec::from_iter((0..self.shape.neighborhood.graph_nodes).map(absent));
        (0..).zip(nodes).for_each(|(place, &node)| position[node as usize] = place);
        position
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { heads, is_backward, .. } = self.shape;
        let rows = self.shape.neighborhood.rows;
        let sides = self.sides().map(|side| side.load(backend)).collect::<Result<Vec<_>>>()?;
        let bias = self.epilogue.parameters.load(backend)?;
        let vectors = self.vectors.load(backend)?;
        let gradient = self.gradient.load(backend)?;
        let position = backend.upload(&self.correction_position())?;
        let of_products = self.sides().filter(|_| is_backward).map(|side| {
            poisoned_matrix(
                backend,
                side.scored.precision,
                side.neighborhood.shape.sources,
                heads.products_width(),
            )
        });
        let mut written = Written {
            of_products: of_products.collect::<Result<_>>()?,
            saved: poisoned_matrix(backend, Precision::F32, rows, heads.saved_width())?,
            output: self.shape.epilogue.output(backend, rows, heads.outputs())?,
            of_vectors: backend.filled(self.vectors.len(), POISON)?,
        };
        let run = move |backend: &mut B, written: &mut Written<B>, is_backward: bool| {
            let LoadedNeighborhood { graph, step, .. } = &sides[0].neighborhood;
            if !is_backward {
                return backend.attention(Attention {
                    graph,
                    rows: step.rows(0),
                    heads,
                    main: sides[0].forward(),
                    correction: sides.get(1).map(LoadedSide::forward),
                    epilogue: self.epilogue.operands(&bias, step),
                    saved: &mut written.saved,
                    output: &mut written.output,
                });
            }
            let mut each_side = sides
                .iter()
                .zip(&mut written.of_products)
                .map(|(side, output)| side.backward(output));
            backend.attention_backward(AttentionBackward {
                graph,
                destinations: step.rows(0),
                heads,
                main: each_side.next().expect("there is a main side"),
                correction: each_side.next().map(|side| (side, &position)),
                gradient: &gradient,
                saved: &mut written.saved,
                weights: &vectors,
                vectors: self.vectors.as_vectors(),
                gradients: &mut written.of_vectors,
            });
        };
        if is_backward {
            run(backend, &mut written, false);
        }
        loaded(
            written,
            move |backend, written| run(backend, written, is_backward),
            |backend, written| self.read(backend, written),
        )
    }

    fn read<M: Memory>(&self, memory: &mut M, written: &Written<M>) -> Result<Vec<Output>> {
        let Shape { neighborhood, heads, largest_score, .. } = self.shape;
        // An exponential turns its argument's rounding into a relative error of that size.
        let magnitude = 4.0 + largest_score;
        let longest_row = self.main.neighborhood.longest_row();
        if !self.shape.is_backward {
            let tolerance =
                Tolerance::of_sum(longest_row, magnitude / (1.0 - self.shape.epilogue.dropout));
            return Ok(vec![Output::matrix(
                memory,
                "output",
                &written.output,
                neighborhood.rows.live,
                tolerance,
            )?]);
        }
        // A score's gradient is a dot product over a head, summed over this many destinations.
        let tolerance = |destinations: usize| {
            Tolerance::of_sum(longest_row, magnitude * ((heads.width * destinations) as f32).sqrt())
        };
        let of_source = tolerance(1 + self.main.transposed().longest_row());
        let mut outputs = Vec::from(Output::gradients(
            memory,
            &self.vectors,
            &written.of_vectors,
            tolerance(neighborhood.rows.live),
        )?);
        for (side, matrix) in self.sides().zip(&written.of_products) {
            outputs.push(Output::matrix(
                memory,
                "products' gradient",
                matrix,
                side.scored.rows.live,
                of_source,
            )?);
        }
        Ok(outputs)
    }
}
