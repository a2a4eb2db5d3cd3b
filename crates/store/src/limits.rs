//! What readers refuse, so that no file can make them hang or allocate without bound. The page
//! `docs/data.md` states these too.

/// Node ids are 32-bit, and one value stands for "no node".
pub const NODES: usize = u32::MAX as usize - 1;

/// Features of a node. Sparse ones cost nothing by the column, but a model has weights for each.
pub const FEATURES: usize = 1 << 24;

/// Columns of a table, and classes.
pub const COLUMNS: usize = 1 << 18;

/// Bytes in one row of a text table.
pub const ROW_BYTES: u64 = 16 << 20;

/// Bytes in a `.npy` header.
pub const NPY_HEADER_BYTES: usize = 4096;

/// Bytes in one string of a `.npy` array.
pub const NPY_STRING_BYTES: usize = 1 << 16;

/// Deflate cannot shrink anything further, so an archive that claims more is damaged.
pub const DEFLATE_RATIO: u64 = 1032;

/// Stored splits of one data set.
pub const SPLITS: usize = 1000;

/// An edge's weight. Within these, a degree and its inverse are far from the ends of float32. A
/// smaller weight counts as 0.
pub const WEIGHTS: std::ops::RangeInclusive<f32> = 1e-25..=1e25;

/// Distinct values of a column of categories.
pub const CATEGORIES: usize = 100_000;

/// A kind of edge is kept in 16 bits.
pub const EDGE_KINDS: usize = 1 << 16;
