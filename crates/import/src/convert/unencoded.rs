//! What a source says of its nodes, before that is encoded as features.

use std::ops::Range;

use anyhow::Result;
use vrgnn_store::buffer::Buffer;
use vrgnn_store::wording::quoted;
use vrgnn_store::workspace::Workspace;
use vrgnn_store::{Encoding, FeatureValues, Features, SparseFeatures};

use super::categories::CategoryColumn;
use super::features::in_lower_case;
use super::offsets;
use super::words::TextColumn;

/// Numbers that stand side by side, with NaN for a gap.
pub struct Numbers {
    pub features: Features,
    pub names: Option<Vec<String>>,
    /// What has been taken from each column. Empty if that is 0 for all.
    pub offsets: Vec<f64>,
    /// Those that its rows are for. The others have zeros.
    pub nodes: Range<u32>,
}

impl Numbers {
    /// Without names, for the first nodes.
    pub fn plain(features: Features, nodes: usize) -> Self {
        Numbers { features, names: None, offsets: Vec::new(), nodes: 0..nodes as u32 }
    }

    fn row_of(&self, node: u32) -> Option<u32> {
        self.nodes.contains(&node).then(|| node - self.nodes.start)
    }
}

/// Of one number, over some of the nodes that have its column.
#[derive(Clone, Copy, Default)]
pub struct Total {
    pub nodes: usize,
    pub gaps: usize,
    sum: f64,
}

impl Total {
    pub fn mean(self) -> Option<f32> {
        (self.nodes > self.gaps).then(|| (self.sum / (self.nodes - self.gaps) as f64) as f32)
    }
}

/// A source's columns, by node.
#[derive(Default)]
pub struct Unencoded {
    pub numbers: Vec<Numbers>,
    pub are_tables: bool,
    pub are_positions: bool,
    /// Whether the reader let gaps through.
    pub may_have_gaps: bool,
    pub categories: Vec<CategoryColumn>,
    pub texts: Vec<TextColumn>,
}

/// What messages call a number's column.
pub fn title(names: Option<&[String]>, column: usize) -> String {
    names.map_or_else(|| format!("column {column}"), |names| quoted(&names[column]))
}

impl Unencoded {
    pub fn width(&self) -> usize {
        self.numbers.iter().map(|numbers| numbers.features.width).sum()
    }

    pub fn names(&self) -> Option<Vec<String>> {
        let parts: Option<Vec<_>> =
            self.numbers.iter().map(|numbers| numbers.names.clone()).collect();
        parts.map(|parts| in_lower_case(parts.concat()))
    }

    /// Whether these are an export's features, which have been encoded already.
    pub fn is_encoded_by(&self, encoding: &Encoding) -> bool {
        let is_one_array =
            self.numbers.len() == 1 && self.categories.is_empty() && !self.are_tables;
        is_one_array && encoding.width() > encoding.numbers && self.width() == encoding.width()
    }

    /// As [`Numbers::offsets`], for all its numbers.
    pub fn offsets(&self) -> Vec<f64> {
        let own = |numbers: &Numbers| {
            Vec::from_iter(
                (0..numbers.features.width).map(|column| offsets::at(&numbers.offsets, column)),
            )
        };
        match self.numbers.iter().all(|numbers| numbers.offsets.is_empty()) {
            true => Vec::new(),
            false => self.numbers.iter().flat_map(own).collect(),
        }
    }

    /// Makes each number count from the offset that `wanted` gives for its column.
    pub fn move_offsets(
        &mut self,
        wanted: impl Fn(usize) -> Option<f64>,
        workspace: &Workspace,
    ) -> Result<()> {
        let mut first = 0;
        for Numbers { features, offsets, nodes, .. } in &mut self.numbers {
            let shift = |column: usize| {
                let shift = offsets::at(offsets, column) - wanted(first + column)?;
                (shift != 0.0).then_some((column as u32, shift))
            };
            let shifts = Vec::from_iter((0..features.width).filter_map(shift));
            first += features.width;
            if shifts.is_empty() {
                continue;
            }
            let mut rows = SparseRows::new(workspace)?;
            for node in 0..nodes.len() as u32 {
                let row = features.shifted_nonzeros(node, &shifts).into_iter();
                rows.push(row.map(|(column, value)| (column, workspace.rounded(value as f32))))?;
            }
            *features = rows.finish(features.width)?;
            workspace.remove_dense_features()?;
        }
        Ok(())
    }

    pub fn number(&self, node: u32, mut column: usize) -> f32 {
        for numbers in &self.numbers {
            if column < numbers.features.width {
                return numbers.row_of(node).map_or(0.0, |row| numbers.features.value(row, column));
            }
            column -= numbers.features.width;
        }
        unreachable!("the column is one of its numbers")
    }

    /// Visits a node's numbers that are not zero, gaps included.
    pub fn for_each_number(&self, node: u32, mut visit: impl FnMut(usize, f32)) {
        let mut first = 0;
        for numbers in &self.numbers {
            if let Some(row) = numbers.row_of(node) {
                numbers
                    .features
                    .for_each_nonzero(row, |column, value| visit(first + column as usize, value));
            }
            first += numbers.features.width;
        }
    }

    /// One for each number.
    pub fn totals(&self, nodes: impl Iterator<Item = u32> + Clone) -> Vec<Total> {
        let mut totals = Vec::new();
        for numbers in &self.numbers {
            let nodes = nodes.clone().filter(|node| numbers.nodes.contains(node)).count();
            totals
                .resize(totals.len() + numbers.features.width, Total { nodes, ..Total::default() });
        }
        for node in nodes {
            self.for_each_number(node, |column, value| match value.is_nan() {
                true => totals[column].gaps += 1,
                false => totals[column].sum += f64::from(value),
            });
        }
        totals
    }
}

/// Compressed rows that are written one after another.
pub struct SparseRows {
    offsets: Buffer<u64>,
    columns: Buffer<u32>,
    values: Buffer<f32>,
}

impl SparseRows {
    pub fn new(workspace: &Workspace) -> Result<Self> {
        let spill = &workspace.spill;
        Ok(SparseRows {
            offsets: spill.collect([0])?,
            columns: spill.empty(),
            values: spill.empty(),
        })
    }

    /// The columns must ascend. Zeros are left out.
    pub fn push(&mut self, row: impl Iterator<Item = (u32, f32)>) -> Result<()> {
        for (column, value) in row.filter(|&(_, value)| value != 0.0) {
            self.columns.push(column)?;
            self.values.push(value)?;
        }
        self.offsets.push(self.values.len() as u64)
    }

    pub fn finish(self, width: usize) -> Result<Features> {
        let sparse = SparseFeatures {
            offsets: self.offsets.into_array()?,
            columns: self.columns.into_array()?,
            values: self.values.into_array()?,
        };
        Ok(Features { values: FeatureValues::Sparse(sparse), width })
    }
}
