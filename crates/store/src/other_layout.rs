//! The fingerprint that a data set would have with its features in the other layout. A run records
//! the fingerprint of its data, and must know that data again whichever way it has been imported.

use super::contents::{
    self, Checksums, FEATURE_COLUMNS, FEATURE_OFFSETS, FEATURE_VALUES, FEATURES, RunningChecksum,
};
use super::workspace::narrow;
use super::{Dataset, FeaturePrecision, Features, SparseFeatures, padded};

/// No run is taken to have trained on more dense features, whose checksum would take minutes.
const MOST_DENSE_BYTES: usize = 1 << 40;

impl Dataset {
    /// Whether this is the data set's fingerprint, with its features in either layout. Any
    /// fingerprint but its own takes a pass over the data.
    pub fn has_fingerprint(&self, fingerprint: &str) -> bool {
        self.fingerprint == fingerprint
            || self.fingerprint_in_other_layout().is_some_and(|other| other == fingerprint)
    }

    fn fingerprint_in_other_layout(&self) -> Option<String> {
        let mut checksums = match self.features.sparse() {
            Some(sparse) => {
                let recorded = self.provenance.dense_checksum.clone();
                let checksum = recorded.or_else(|| self.dense_checksum(sparse))?;
                Checksums::from([(FEATURES.to_owned(), checksum)])
            }
            None => sparse_checksums(&self.features, self.graph.nodes()),
        };
        for content in contents::contents_without_features(self) {
            checksums.insert(content.name.clone(), content.checksum());
        }
        Some(contents::fingerprint(self, &checksums))
    }

    fn dense_checksum(&self, sparse: &SparseFeatures) -> Option<String> {
        let precision = self.feature_precision();
        let nodes = self.graph.nodes();
        let stride = padded(self.features.width);
        if nodes * stride * precision.bytes() > MOST_DENSE_BYTES {
            return None;
        }
        let mut checksum = RunningChecksum::default();
        for node in 0..nodes as u32 {
            let (columns, values) = sparse.row(node);
            let mut next_column = 0;
            for (&column, &value) in columns.iter().zip(values) {
                checksum.add_zeros((column as usize - next_column) * precision.bytes());
                match precision {
                    FeaturePrecision::F32 => checksum.add(&[value]),
                    FeaturePrecision::Bf16 => checksum.add(&[narrow(value)]),
                }
                next_column = column as usize + 1;
            }
            checksum.add_zeros((stride - next_column) * precision.bytes());
        }
        Some(checksum.finish())
    }
}

fn sparse_checksums(features: &Features, nodes: usize) -> Checksums {
    let mut offsets = RunningChecksum::default();
    let mut columns = RunningChecksum::default();
    let mut values = RunningChecksum::default();
    let mut row_columns = Vec::new();
    let mut row_values = Vec::new();
    let mut count = 0u64;
    offsets.add(&[count]);
    for node in 0..nodes as u32 {
        row_columns.clear();
        row_values.clear();
        features.for_each_nonzero(node, |column, value| {
            row_columns.push(column);
            row_values.push(value);
        });
        count += row_values.len() as u64;
        offsets.add(&[count]);
        columns.add(&row_columns);
        values.add(&row_values);
    }
    [(FEATURE_OFFSETS, offsets), (FEATURE_COLUMNS, columns), (FEATURE_VALUES, values)]
        .map(|(name, checksum)| (name.to_owned(), checksum.finish()))
        .into()
}
