//! Reads a data set's features in a model's order and scaling.

use anyhow::Result;
use vrgnn_store::read_ahead::{read_ahead, row};
use vrgnn_store::wording::quoted;
use vrgnn_store::{FeatureValues, Features, padded};

use super::Scaling;
use crate::backend::{Matrix, Memory, NONE};
use crate::model::inputs::sparse_table::Entry;
use crate::model::{NodeSet, Subject};

/// Values scaled at a time, which bounds the host memory that loading takes.
pub const LOAD_VALUES: usize = 1 << 18;

/// A data set's features as a model wants them, made a row at a time.
pub struct ScaledFeatures {
    features: Features,
    scaling: Scaling,
    /// As [`Subject::columns`].
    columns: Option<Vec<usize>>,
    /// The inverse of `columns`, with [`NONE`] for a column that the model does not take.
    model_columns: Option<Vec<u32>>,
    /// The data set's node for each of an excerpt's.
    nodes: Option<NodeSet>,
    /// As [`Scaling::alternatives`], each with its [`Scaling::filled_columns`].
    alternatives: Vec<(Option<u32>, Scaling, Vec<u32>)>,
}

impl ScaledFeatures {
    pub fn of(Subject { dataset, scaling, columns, excerpt, .. }: Subject) -> Self {
        let invert = |columns: &[usize]| {
            let mut inverse = vec![NONE; dataset.features.width];
            (0..).zip(columns).for_each(|(own, &stored)| inverse[stored] = own);
            inverse
        };
        ScaledFeatures {
            model_columns: columns.map(invert),
            features: dataset.features.clone(),
            scaling: scaling.clone(),
            alternatives: scaling
                .alternatives()
                .into_iter()
                .map(|(flag, own)| (flag, own.clone(), own.filled_columns()))
                .collect(),
            columns: columns.map(<[_]>::to_vec),
            nodes: excerpt.map(|excerpt| excerpt.nodes.clone()),
        }
    }

    fn stored_node(&self, node: u32) -> u32 {
        self.nodes.as_ref().map_or(node, |nodes| nodes[node as usize])
    }

    pub fn width(&self) -> usize {
        self.columns.as_ref().map_or(self.features.width, Vec::len)
    }

    pub fn read_ahead(&self, nodes: &[u32]) {
        read_rows_ahead(&self.features, nodes, |node| self.stored_node(node));
    }

    /// Fills a padded row.
    pub fn read(&self, node: u32, row: &mut [f32]) {
        let node = self.stored_node(node);
        let (values, padding) = row.split_at_mut(self.width());
        match &self.columns {
            None => self.features.read_row(node, values),
            Some(columns) => {
                values
                    .iter_mut()
                    .zip(columns)
                    .for_each(|(value, &column)| *value = self.features.value(node, column));
            }
        }
        padding.fill(0.0);
        self.scaling.apply(values);
    }

    /// Adds a node's entries to a list. Only for a subject that has sparse features.
    pub fn append_sparse(&self, node: u32, entries: &mut Vec<Entry>) {
        let sparse = self.features.sparse().expect("the features are sparse");
        let (columns, values) = sparse.row(self.stored_node(node));
        let start = entries.len();
        let stored = columns.iter().copied().zip(values.iter().copied());
        match &self.model_columns {
            None => entries.extend(stored),
            Some(model_columns) => {
                let renamed = stored.map(|(column, value)| (model_columns[column as usize], value));
                entries.extend(renamed.filter(|&(column, _)| column != NONE));
                // The order of the table's columns then changes no bit.
                entries[start..].sort_unstable_by_key(|&(column, _)| column);
            }
        }
        if self.scaling == Scaling::Row {
            let row = &mut entries[start..];
            let sum: f64 = row.iter().map(|(_, value)| f64::from(value.abs())).sum();
            row.iter_mut().for_each(|(_, value)| *value = (f64::from(*value) / sum) as f32);
        }
        let has =
            |flag: u32| entries[start..].binary_search_by_key(&flag, |&(column, _)| column).is_ok();
        let Some((_, scaling, filled_columns)) =
            self.alternatives.iter().find(|(flag, ..)| flag.is_none_or(has))
        else {
            return;
        };
        if !filled_columns.is_empty() {
            // The sort is stable, so a column's stored value precedes its zero and is the one kept.
            let mut row = entries.split_off(start);
            row.extend(filled_columns.iter().map(|&column| (column, 0.0)));
            row.sort_by_key(|&(column, _)| column);
            row.dedup_by_key(|&mut (column, _)| column);
            entries.append(&mut row);
        }
        for (column, value) in &mut entries[start..] {
            *value = scaling.apply_to_column(*column as usize, *value);
        }
    }

    /// Fills all of `matrix`, whose row r is that of `node_of(r)`.
    pub fn load<M: Memory>(
        &self,
        memory: &mut M,
        matrix: &mut Matrix<M>,
        node_of: impl Fn(usize) -> u32 + Sync,
    ) -> Result<()> {
        let step = LOAD_VALUES.div_ceil(matrix.stride());
        (0..matrix.rows).step_by(step).try_for_each(|first| {
            let rows = first..matrix.rows.min(first + step);
            matrix.write_rows(memory, rows, |r, row| self.read(node_of(r), row))
        })?;
        match &self.features.values {
            FeatureValues::F32(values) => values.release(),
            FeatureValues::Bf16(values) => values.release(),
            FeatureValues::Sparse(_) => {}
        }
        Ok(())
    }
}

impl Subject<'_> {
    /// Names a feature that is large enough to be the cause of an overflow, if there is one.
    pub fn overflow_cause(self) -> Option<anyhow::Error> {
        const SUSPECT: f32 = 1e15;
        let scaled = ScaledFeatures::of(self);
        let mut row = vec![0.0; scaled.width()];
        (0..self.nodes() as u32).find_map(|node| {
            scaled.read(node, &mut row);
            let column = row.iter().position(|value| value.abs() > SUSPECT)?;
            let column = self.columns.map_or(column, |columns| columns[column]);
            let node = scaled.stored_node(node);
            let names = self.dataset.feature_names.as_ref();
            Some(anyhow::anyhow!(
                "the model's output is NaN or infinite: node {} has {:e} in feature {}, which is too \
                 large to compute with; correct that value, and import the data again",
                quoted(&*self.dataset.node_id(node)),
                self.dataset.features.value(node, column),
                names.map_or(column.to_string(), |names| quoted(&names[column])),
            ))
        })
    }
}

pub(super) fn read_rows_ahead(
    features: &Features,
    nodes: &[u32],
    stored_node: impl Fn(u32) -> u32 + Sync,
) {
    let range = |node| [row(stored_node(node), padded(features.width))];
    match &features.values {
        FeatureValues::F32(values) => read_ahead(values, nodes, range),
        FeatureValues::Bf16(values) => read_ahead(values, nodes, range),
        FeatureValues::Sparse(_) => {}
    }
}
