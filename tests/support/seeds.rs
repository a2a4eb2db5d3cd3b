//! How many seeds a run on real data takes.

/// One, unless `VRGNN_ALL_SEEDS` is set, as `scripts/all-seeds` sets it.
pub fn seeds(all: u32) -> u32 {
    if std::env::var_os("VRGNN_ALL_SEEDS").is_some() { all } else { 1 }
}
