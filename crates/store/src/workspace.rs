//! What a data set under construction may use, and where it reports.

use std::path::Path;

use anyhow::{Context, Result};
use half::bf16;
use rayon::prelude::*;

use super::buffer::{Buffer, Spill, ensure_room};
use super::contents::FEATURES;
use super::features::widen;
use super::{FeaturePrecision, FeatureValues, Features, padded};
use crate::host;

/// Hears what the user should know while a data set is fetched or converted.
pub trait ImportObserver: Sync {
    fn remark(&self, _text: &str) {}

    /// A long task has got this far. It lasts until another is reported, or the work ends.
    fn progress(&self, _task: &str, _done: u64, _total: Option<u64>) {}
}

/// Says nothing.
impl ImportObserver for () {}

#[derive(Clone, Copy)]
pub struct Resources<'a> {
    /// Bytes that may be allocated, which does not count mapped files. The system's limits hold too.
    pub memory_limit: Option<u64>,
    pub observer: &'a dyn ImportObserver,
}

impl Default for Resources<'_> {
    fn default() -> Self {
        Resources { memory_limit: None, observer: &() }
    }
}

impl Resources<'_> {
    /// Below this, the readers' own buffers would break the limit.
    pub const LEAST_MEMORY: u64 = 16 << 20;

    /// With nobody to report to.
    pub fn within(memory_limit: Option<impl Into<u64>>) -> Self {
        Resources { memory_limit: memory_limit.map(Into::into), observer: &() }
    }
}

/// No step holds more than twenty buffers, which leaves over a third of the limit for the rest.
const BUFFERS_IN_LIMIT: u64 = 32;
const LARGEST_BUFFER: u64 = 256 << 20;

/// Values between two reports of progress.
pub const REPORT_EVERY: usize = 1 << 22;

pub struct Workspace<'a> {
    /// Its folder is the store that is being written.
    pub spill: Spill,
    pub observer: &'a dyn ImportObserver,
    precision: FeaturePrecision,
}

impl<'a> Workspace<'a> {
    pub fn in_memory() -> Self {
        Workspace { spill: Spill::default(), observer: &(), precision: FeaturePrecision::F32 }
    }

    pub fn in_folder(folder: &Path, resources: Resources<'a>, precision: FeaturePrecision) -> Self {
        let limit = host::allowance(resources.memory_limit, 0).bytes.max(Resources::LEAST_MEMORY);
        let spill = Spill {
            folder: folder.to_owned(),
            above: (limit / BUFFERS_IN_LIMIT).min(LARGEST_BUFFER) as usize,
        };
        Workspace { spill, observer: resources.observer, precision }
    }

    /// For arrays that must not become the store's files of the same names.
    pub fn with_folder(&self, folder: &Path) -> Self {
        let spill = Spill { folder: folder.to_owned(), above: self.spill.above };
        Workspace { spill, observer: self.observer, precision: self.precision }
    }

    pub fn with_precision(&self, precision: FeaturePrecision) -> Self {
        Workspace { spill: self.spill.clone(), observer: self.observer, precision }
    }

    /// A feature as the store keeps it.
    pub fn rounded(&self, value: f32) -> f32 {
        match self.precision {
            FeaturePrecision::F32 => value,
            FeaturePrecision::Bf16 => widen(narrow(value)),
        }
    }

    /// The size of dense features.
    pub fn feature_bytes(&self, nodes: usize, width: usize) -> u64 {
        (nodes as u64).saturating_mul((self.precision.bytes() * padded(width)) as u64)
    }

    /// Refuses, before any is read, an import whose arrays and sorting the disk has no room for.
    pub fn ensure_room_to_import(
        &self,
        nodes: usize,
        feature_bytes: u64,
        edges: usize,
        directed: bool,
    ) -> Result<()> {
        // An edge is listed (8 bytes), and each entry made of it is sorted (8) and stored (4).
        let edge_bytes = edges as u64 * if directed { 20 } else { 32 };
        let bytes = feature_bytes.saturating_add(edge_bytes + 24 * nodes as u64);
        ensure_room(&self.spill.folder, bytes, "the import")
    }

    /// Large dense rows are built in place, as a file of the store, which must go if others replace
    /// them. Whoever has them mapped can still read them.
    pub fn remove_dense_features(&self) -> Result<()> {
        let rows = self.spill.folder.join(FEATURES);
        if self.spill.above == usize::MAX || !rows.exists() {
            return Ok(());
        }
        std::fs::remove_file(&rows).with_context(|| format!("cannot remove {}", rows.display()))
    }

    /// Dense features that `fill` writes into rows of zeros.
    pub fn features(
        &self,
        nodes: usize,
        width: usize,
        fill: impl FnOnce(&mut FeatureRows) -> Result<()>,
    ) -> Result<Features> {
        self.remove_dense_features()?;
        let shape = [nodes, padded(width)];
        let values = match self.precision {
            FeaturePrecision::F32 => Values::F32(self.spill.array(FEATURES, &shape)?),
            FeaturePrecision::Bf16 => Values::Bf16(self.spill.array(FEATURES, &shape)?),
        };
        let mut rows = FeatureRows { values, nodes, width, written: 0, observer: self.observer };
        fill(&mut rows)?;
        let values = match rows.values {
            Values::F32(values) => FeatureValues::F32(values.into_array()?),
            Values::Bf16(values) => FeatureValues::Bf16(values.into_array()?),
        };
        Ok(Features { values, width })
    }
}

enum Values {
    F32(Buffer<f32>),
    Bf16(Buffer<u16>),
}

/// Features being written, in the precision of the store.
pub struct FeatureRows<'a> {
    values: Values,
    pub nodes: usize,
    pub width: usize,
    written: usize,
    observer: &'a dyn ImportObserver,
}

impl FeatureRows<'_> {
    #[inline]
    pub fn set(&mut self, node: usize, column: usize, value: f32) {
        let index = node * padded(self.width) + column;
        match &mut self.values {
            Values::F32(values) => values[index] = value,
            Values::Bf16(values) => values[index] = narrow(value),
        }
        self.written += 1;
        if self.written.is_multiple_of(REPORT_EVERY) {
            self.report();
        }
    }

    /// Has threads call `write` with each node and its row.
    pub fn set_all(&mut self, write: impl Fn(usize, &mut [f32]) + Sync) {
        let (width, stride) = (self.width, padded(self.width));
        let step = REPORT_EVERY.div_ceil(stride);
        for first in (0..self.nodes).step_by(step) {
            let range = first * stride..self.nodes.min(first + step) * stride;
            match &mut self.values {
                Values::F32(values) => {
                    values[range]
                        .par_chunks_mut(stride)
                        .enumerate()
                        .for_each(|(row, values)| write(first + row, &mut values[..width]));
                }
                Values::Bf16(values) => {
                    values[range].par_chunks_mut(stride).enumerate().for_each_init(
                        || vec![0.0; width],
                        |wide, (row, values)| {
                            write(first + row, wide);
                            values
                                .iter_mut()
                                .zip(wide)
                                .for_each(|(value, wide)| *value = narrow(*wide));
                        },
                    )
                }
            }
            self.written = self.nodes.min(first + step) * width;
            self.report();
        }
    }

    fn report(&self) {
        self.observer.progress(
            "writing features",
            self.written as u64,
            Some((self.nodes * self.width) as u64),
        );
    }
}

/// Rounds to the nearest, but never to infinity.
pub(super) fn narrow(value: f32) -> u16 {
    bf16::from_f32(value.clamp(bf16::MIN.to_f32(), bf16::MAX.to_f32())).to_bits()
}
