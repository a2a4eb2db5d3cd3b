//! Cases for `sparse_product` and `sparse_weight_gradient`.

use anyhow::Result;
use vrgnn_store::padded;

use super::{
    Degrees, Epilogue, EpilogueShape, Loaded, Output, Random, Size, SparseRows, Step, Table,
    Tolerance, loaded, poisoned_matrix,
};
use crate::backend::{Backend, ColumnList, Precision, SparseProduct, SparseWeightGradient, Values};

#[derive(Clone, Copy, Debug)]
pub enum Product {
    Bare,
    Finished(EpilogueShape),
    WeightGradient,
    /// Only of the columns that have entries.
    ListedWeightGradient,
    /// After a call on the same entries with other values.
    RepeatedWeightGradient,
}

impl Product {
    pub fn is_gradient(self) -> bool {
        !matches!(self, Product::Bare | Product::Finished(_))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub product: Product,
    pub rows: Size,
    pub inputs: usize,
    pub outputs: usize,
    /// How the entries spread over the rows and the columns.
    pub entries: Degrees,
}

/// The inputs lie on either side of each width at which a sort by column takes one more pass.
fn sizes() -> impl Iterator<Item = Shape> {
    let long_lists =
        Degrees::typical(4).with_hubs(&[64, 65, 257, 600]).with_popular(&[64, 65, 900]);
    let sizes = [
        (Size::full(1), 1, 1, Degrees::NONE),
        (Size::new(1, 40), 41, 3, Degrees::typical(9)),
        (Size::new(20, 30), 100, 8, Degrees::NONE),
        (Size::new(70, 200), 256, 47, Degrees::typical(20)),
        (Size::full(37), 257, 100, Degrees::typical(5)),
        (Size::new(1100, 1500), 700, 16, long_lists),
        (Size::new(21, 32), 1433, 64, long_lists),
        (Size::new(9, 11), 90, 602, Degrees::typical(30)),
        (Size::full(300), 70_000, 5, Degrees::typical(8).with_hubs(&[20_000])),
        (Size::full(30_000), 12, 3, Degrees::typical(2).with_popular(&[30_000])),
        (Size::new(9000, 12_000), 300, 9, Degrees::typical(1).with_popular(&[4096, 4097, 9000])),
        (Size::full(6200), 8, 9, Degrees::typical(2).with_popular(&[6200])),
    ];
    sizes.into_iter().map(|(rows, inputs, outputs, entries)| Shape {
        product: Product::Bare,
        rows,
        inputs,
        outputs,
        entries,
    })
}

pub fn forward_shapes() -> Vec<Shape> {
    let finished = |(index, shape)| Shape {
        product: Product::Finished(EpilogueShape::variant(index)),
        ..shape
    };
    sizes().enumerate().map(finished).chain(sizes().step_by(3)).collect()
}

pub fn weight_gradient_shapes() -> Vec<Shape> {
    let products =
        [Product::WeightGradient, Product::ListedWeightGradient, Product::RepeatedWeightGradient];
    sizes().flat_map(|shape| products.map(|product| Shape { product, ..shape })).collect()
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    pub input: SparseRows,
    /// The weight, with a row for each input, or else the output's gradient.
    pub factor: Table,
    pub epilogue: Option<Epilogue>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { product, rows, inputs, outputs, entries } = shape;
        Case {
            shape,
            step: Step::new(&[rows], 1 << 30, random),
            input: SparseRows::new(rows, inputs, entries, random),
            factor: match product.is_gradient() {
                true => random.table(rows, outputs),
                false => random.table_in(Precision::F32, Size::full(padded(inputs)), outputs),
            },
            epilogue: match product {
                Product::Finished(epilogue) => Some(Epilogue::new(epilogue, outputs, random)),
                _ => None,
            },
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { product, rows, inputs, outputs, .. } = self.shape;
        let step = self.step.load(backend)?;
        let input = self.input.load(backend)?;

        if product.is_gradient() {
            let gradient = self.factor.load(backend)?;
            let weight_rows = Size::new(padded(inputs), padded(inputs) + 1);
            let tolerance = Tolerance::of_sum(rows.live, (rows.live as f32).sqrt());
            let list = matches!(product, Product::ListedWeightGradient)
                .then(|| ColumnList::new(backend, input.width, input.bounds.entries))
                .transpose()?;
            let mut earlier = None;
            if let Product::RepeatedWeightGradient = product {
                let earlier = earlier.insert(self.input.load(backend)?);
                backend.fill_bytes(&mut earlier.values, 0);
            }
            return loaded(
                (poisoned_matrix(backend, Precision::F32, weight_rows, outputs)?, list),
                move |backend: &mut B, (output, list)| {
                    let Values::F32(output) = &mut output.values else {
                        unreachable!("it was made in float32")
                    };
                    for (call, input) in earlier.iter().chain([&input]).enumerate() {
                        backend.sparse_weight_gradient(SparseWeightGradient {
                            rows: step.rows(0),
                            input,
                            repeats_entries: call > 0,
                            gradient: &gradient,
                            listed: list.as_mut(),
                            output,
                        });
                    }
                },
                move |backend, (output, list)| {
                    let columns = list.as_ref().map(|list| list.read(backend)).transpose()?;
                    let live = columns.as_ref().map_or(weight_rows.live, Vec::len);
                    let sums = Output::matrix(backend, "weight gradient", output, live, tolerance)?;
                    Ok(match columns {
                        Some(columns) => by_column(&columns, sums).into(),
                        None => vec![sums],
                    })
                },
            );
        }

        let weight = backend.upload(&self.factor.values)?;
        let bias =
            self.epilogue.as_ref().map(|epilogue| epilogue.parameters.load(backend)).transpose()?;
        let finish = self.epilogue.as_ref().map_or(EpilogueShape::BIAS, |epilogue| epilogue.shape);
        let tolerance = Tolerance::of_sum(input.bounds.longest_row, 2.0 / (1.0 - finish.dropout));
        loaded(
            finish.output(backend, rows, outputs)?,
            move |backend: &mut B, output| {
                let epilogue = self.epilogue.as_ref().zip(bias.as_ref());
                backend.sparse_product(SparseProduct {
                    rows: step.rows(0),
                    input: &input,
                    weight: &weight,
                    epilogue: epilogue.map(|(epilogue, bias)| epilogue.operands(bias, &step)),
                    output,
                });
            },
            move |backend, output| {
                Ok(vec![Output::matrix(backend, "output", output, rows.live, tolerance)?])
            },
        )
    }
}

/// A list and its sums, in an order that is not up to the back end.
fn by_column(columns: &[u32], sums: Output) -> [Output; 2] {
    let mut rows = Vec::from_iter(columns.iter().copied().zip(sums.values.chunks(sums.width)));
    rows.sort_by_key(|&(column, _)| column);
    let columns = Output::exact("columns", rows.iter().map(|&(column, _)| column));
    let values = rows.iter().flat_map(|&(_, values)| values).copied().collect();
    [columns, Output { values, ..sums }]
}
