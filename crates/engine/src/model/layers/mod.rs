//! A layer and its passes, with the ways in which it mixes its sources.

pub(super) mod arranged;
pub(super) mod dense_step;
pub(super) mod layer;
pub(super) mod mixing;
pub(super) mod neighborhood;
pub(super) mod sparse_unit;
