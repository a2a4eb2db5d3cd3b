//! The nodes' features, as dense or sparse rows.

use serde::{Deserialize, Serialize};

use super::{Array, SparseFeatures};

/// Rows of every matrix are padded with zeros to a multiple of eight, for 16-byte loads.
#[inline]
pub const fn padded(width: usize) -> usize {
    width.next_multiple_of(8)
}

#[derive(Clone)]
pub struct Features {
    /// One row a node. Dense rows are `padded(width)` long.
    pub values: FeatureValues,
    /// At least one.
    pub width: usize,
}

#[derive(Clone)]
pub enum FeatureValues {
    F32(Array<f32>),
    /// The bits of each value.
    Bf16(Array<u16>),
    Sparse(SparseFeatures),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum FeaturePrecision {
    #[default]
    F32,
    Bf16,
}

impl FeaturePrecision {
    /// The size of one dense value.
    pub(super) fn bytes(self) -> usize {
        match self {
            FeaturePrecision::F32 => 4,
            FeaturePrecision::Bf16 => 2,
        }
    }
}

impl Features {
    /// From unpadded rows of `width` values, one after another.
    pub fn from_rows(rows: &[f32], width: usize) -> Self {
        let mut values = vec![0.0; rows.len() / width * padded(width)];
        for (padded_row, row) in values.chunks_mut(padded(width)).zip(rows.chunks(width)) {
            padded_row[..width].copy_from_slice(row);
        }
        Features { values: FeatureValues::F32(values.into()), width }
    }

    #[inline]
    pub fn sparse(&self) -> Option<&SparseFeatures> {
        let FeatureValues::Sparse(sparse) = &self.values else { return None };
        Some(sparse)
    }

    pub fn precision(&self) -> FeaturePrecision {
        match self.values {
            FeatureValues::F32(_) | FeatureValues::Sparse(_) => FeaturePrecision::F32,
            FeatureValues::Bf16(_) => FeaturePrecision::Bf16,
        }
    }

    #[inline]
    pub fn value(&self, node: u32, column: usize) -> f32 {
        let index = node as usize * padded(self.width) + column;
        match &self.values {
            FeatureValues::F32(values) => values[index],
            FeatureValues::Bf16(values) => widen(values[index]),
            FeatureValues::Sparse(sparse) => {
                let (columns, values) = sparse.row(node);
                columns.binary_search(&(column as u32)).map_or(0.0, |entry| values[entry])
            }
        }
    }

    /// Fills `row` with the start of a node's padded row.
    #[inline]
    pub fn read_row(&self, node: u32, row: &mut [f32]) {
        let (stride, length) = (padded(self.width), row.len());
        let range = node as usize * stride..(node as usize + 1) * stride;
        match &self.values {
            FeatureValues::F32(values) => row.copy_from_slice(&values[range][..length]),
            FeatureValues::Bf16(values) => {
                let bits = &values[range][..length];
                row.iter_mut().zip(bits).for_each(|(value, &bits)| *value = widen(bits));
            }
            FeatureValues::Sparse(sparse) => {
                let (columns, values) = sparse.row(node);
                row.fill(0.0);
                let within = columns
                    .iter()
                    .zip(values)
                    .take_while(|&(&column, _)| (column as usize) < length);
                within.for_each(|(&column, &value)| row[column as usize] = value);
            }
        }
    }

    /// Visits each of a node's values that is not zero, with its column, in ascending order.
    #[inline]
    pub fn for_each_nonzero(&self, node: u32, mut visit: impl FnMut(u32, f32)) {
        let start = node as usize * padded(self.width);
        let visit = |(column, value): (u32, f32)| {
            if value != 0.0 {
                visit(column, value);
            }
        };
        match &self.values {
            FeatureValues::F32(values) => {
                (0..).zip(values[start..][..self.width].iter().copied()).for_each(visit)
            }
            FeatureValues::Bf16(values) => {
                (0..).zip(values[start..][..self.width].iter().copied().map(widen)).for_each(visit)
            }
            FeatureValues::Sparse(sparse) => {
                let (columns, values) = sparse.row(node);
                columns.iter().copied().zip(values.iter().copied()).for_each(visit)
            }
        }
    }

    /// A node's columns and values that are not zero, once each of `shifts` is added to its column.
    pub fn shifted_nonzeros(&self, node: u32, shifts: &[(u32, f64)]) -> Vec<(u32, f64)> {
        let mut terms = shifts.to_vec();
        self.for_each_nonzero(node, |column, value| terms.push((column, value.into())));
        terms.sort_by_key(|&(column, _)| column);
        let cells = terms.chunk_by(|a, b| a.0 == b.0);
        let sums = cells.map(|cell| (cell[0].0, cell.iter().map(|term| term.1).sum::<f64>()));
        sums.filter(|&(_, sum)| sum != 0.0).collect()
    }

    /// A copy of a node's unpadded row. Loops use [`Features::read_row`].
    pub fn row(&self, node: u32) -> Vec<f32> {
        let mut row = vec![0.0; self.width];
        self.read_row(node, &mut row);
        row
    }
}

#[inline]
pub(super) fn widen(bf16: u16) -> f32 {
    f32::from_bits(u32::from(bf16) << 16)
}
