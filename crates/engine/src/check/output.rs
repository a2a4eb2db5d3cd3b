//! What a case reads back, and how far it may be from the truth.

use anyhow::{Result, bail, ensure};
use vrgnn_store::padded;

use super::{Parameters, Size};
use crate::backend::{Edges, Matrix, Memory, Precision, Values};

/// An element may be off by `relative · |expected| + absolute`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

impl Tolerance {
    pub const EXACT: Self = Tolerance { relative: 0.0, absolute: 0.0 };

    /// For a float32 sum of `terms` terms, with a few operations before and after it, in which no
    /// value exceeds `magnitude`. Rounding errors add up like a random walk, hence the root.
    pub fn of_sum(terms: usize, magnitude: f32) -> Self {
        let roundings = 8.0 + (terms as f64).sqrt();
        Tolerance { relative: 0.0, absolute: roundings * f64::from(f32::EPSILON * magnitude) }
    }

    /// Allows for one rounding to nearest when the result is stored.
    fn stored_as<M: Memory>(self, matrix: &Matrix<M>) -> Self {
        match matrix.values {
            Values::Bf16(_) if self != Self::EXACT => Tolerance { relative: 1.0 / 256.0, ..self },
            _ => self,
        }
    }
}

/// One result of an operation, without padding. Integers and bit-exact floats have no tolerance.
#[derive(Debug, PartialEq)]
pub struct Output {
    pub name: String,
    pub values: Vec<f64>,
    /// The length of a row, for messages.
    pub width: usize,
    pub tolerance: Tolerance,
}

impl Output {
    /// Gives the largest error against the true values as a share of its tolerance, or fails at
    /// the first element that is beyond it or NaN.
    pub fn check(&self, expected: &[f64]) -> Result<f64> {
        self.check_within(1.0, expected)
    }

    /// The same against another back end's output, which may err as far in the other direction.
    pub fn check_against_peer(&self, peer: &Output) -> Result<()> {
        self.check_within(2.0, &peer.values).map(drop)
    }

    fn check_within(&self, tolerances: f64, expected: &[f64]) -> Result<f64> {
        let Output { name, values, width, tolerance } = self;
        let (len, expected_len) = (values.len(), expected.len());
        ensure!(len == expected_len, "{name} has {len} elements, not {expected_len}");
        let mut worst = 0.0f64;
        for (i, (actual, expected)) in values.iter().zip(expected).enumerate() {
            let allowed = tolerances * (tolerance.relative * expected.abs() + tolerance.absolute);
            let error = (actual - expected).abs();
            if !error.is_finite() || error > allowed {
                let (row, column) = (i / width, i % width);
                bail!("{name}[{row}, {column}] is {actual}, not {expected} ± {allowed:.1e}");
            }
            if error > 0.0 {
                worst = worst.max(error / allowed);
            }
        }
        Ok(worst)
    }

    pub(super) fn vector<T: Into<f64>>(
        name: impl Into<String>,
        values: impl IntoIterator<Item = T>,
        tolerance: Tolerance,
    ) -> Self {
        let values = values.into_iter().map(Into::into).collect();
        Output { name: name.into(), values, width: 1, tolerance }
    }

    pub(super) fn exact<T: Into<f64>>(
        name: impl Into<String>,
        values: impl IntoIterator<Item = T>,
    ) -> Self {
        Self::vector(name, values, Tolerance::EXACT)
    }

    /// The first `live` rows of a matrix whose other rows were poisoned.
    pub(super) fn matrix<M: Memory>(
        memory: &mut M,
        name: &str,
        matrix: &Matrix<M>,
        live: usize,
        tolerance: Tolerance,
    ) -> Result<Self> {
        Self::side_by_side(memory, name, matrix, live, matrix.width, tolerance)
    }

    /// The same for rows made of padded parts that are each `part_width` wide.
    pub(super) fn side_by_side<M: Memory>(
        memory: &mut M,
        name: &str,
        matrix: &Matrix<M>,
        live: usize,
        part_width: usize,
        tolerance: Tolerance,
    ) -> Result<Self> {
        let values = matrix.read(memory, matrix.rows)?;
        let (used, unused) = values.split_at(live * matrix.stride());
        ensure_untouched(name, unused)?;
        Ok(Output {
            name: name.into(),
            values: without_padding(name, used, part_width)?,
            width: matrix.stride() / padded(part_width) * part_width,
            tolerance: tolerance.stored_as(matrix),
        })
    }

    /// The offsets and columns of the first `rows` rows.
    pub(super) fn edges<M: Memory>(
        memory: &mut M,
        name: &str,
        edges: &Edges<M>,
        rows: usize,
    ) -> Result<[Self; 2]> {
        let offsets = memory.read(&edges.offsets, rows + 1)?;
        let (len, capacity) = (offsets[rows] as usize, edges.capacity);
        ensure!(len <= capacity, "{name} ends at edge {len}, beyond its capacity of {capacity}");
        Ok([
            Self::exact(format!("{name} offsets"), offsets.iter().map(|&offset| offset as f64)),
            Self::exact(format!("{name} columns"), memory.read(&edges.columns, len)?),
        ])
    }

    /// The gradients of `parameters`, from a flat buffer that was poisoned.
    pub(super) fn gradients<M: Memory>(
        memory: &mut M,
        parameters: &Parameters,
        gradients: &M::Buffer<f32>,
        tolerance: Tolerance,
    ) -> Result<[Self; 2]> {
        let mut flat = memory.read(gradients, parameters.len())?;
        let mut take = |name: &str, start: usize, rows: Size, width: usize| {
            let tensor = &mut flat[start..][..rows.capacity * padded(width)];
            let (used, padding_rows) = tensor.split_at(rows.live * padded(width));
            ensure!(padding_rows.iter().all(|&x| x == 0.0), "a padding row of {name} is not zero");
            let values = without_padding(name, used, width)?;
            tensor.fill(f32::NAN);
            Ok(Output { name: name.into(), values, width, tolerance })
        };
        let Parameters { weight, bias } = parameters;
        let outputs = [
            take("weight gradient", Parameters::WEIGHT_START, weight.rows, weight.width)?,
            take("bias gradient", parameters.bias_start(), bias.rows, bias.width)?,
        ];
        ensure_untouched("gradients", &flat)?;
        Ok(outputs)
    }
}

/// The precision of an output that may be asked to stay in float32.
pub(super) fn output_precision<M: Memory>(memory: &M, keep_f32: bool) -> Precision {
    if keep_f32 { Precision::F32 } else { memory.precision() }
}

pub(super) fn ensure_untouched(name: &str, poisoned: &[f32]) -> Result<()> {
    match poisoned.iter().position(|value| !value.is_nan()) {
        Some(i) => bail!("{name} was written outside its live part, at unused element {i}"),
        None => Ok(()),
    }
}

fn without_padding(name: &str, values: &[f32], width: usize) -> Result<Vec<f64>> {
    let mut kept = Vec::with_capacity(values.len());
    for (r, row) in values.chunks(padded(width)).enumerate() {
        let (used, padding) = row.split_at(width);
        ensure!(padding.iter().all(|&x| x == 0.0), "padding {r} of {name} is {padding:?}");
        kept.extend(used.iter().map(|&value| f64::from(value)));
    }
    Ok(kept)
}
