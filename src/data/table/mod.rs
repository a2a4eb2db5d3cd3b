//! Tables in text or Parquet files.

pub mod cell;
