//! Features that are mostly zeros, in compressed rows.

use super::Array;

#[derive(Clone)]
pub struct SparseFeatures {
    /// One more than there are nodes; ascending, from 0 to the number of values.
    pub offsets: Array<u64>,
    /// Within a row: ascending, distinct, and below the features' width.
    pub columns: Array<u32>,
    /// Finite, and never 0.
    pub values: Array<f32>,
}

impl SparseFeatures {
    /// From unpadded rows of `width` values, one after another.
    pub fn from_rows(rows: &[f32], width: usize) -> Self {
        let mut offsets = vec![0];
        let mut columns = Vec::new();
        let mut values = Vec::new();
        for row in rows.chunks(width) {
            for (column, &value) in (0..).zip(row).filter(|&(_, &value)| value != 0.0) {
                columns.push(column);
                values.push(value);
            }
            offsets.push(values.len() as u64);
        }
        SparseFeatures { offsets: offsets.into(), columns: columns.into(), values: values.into() }
    }

    /// A node's columns and their values.
    #[inline]
    pub fn row(&self, node: u32) -> (&[u32], &[f32]) {
        let bounds = &self.offsets[node as usize..][..2];
        let entries = bounds[0] as usize..bounds[1] as usize;
        (&self.columns[entries.clone()], &self.values[entries])
    }
}
