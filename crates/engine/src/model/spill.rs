//! Keeps the host's arrays that grow with the graph out of its memory.

use anyhow::Result;
use vrgnn_store::buffer::Spill;

use crate::backend::cpu::spill_folder;

/// A larger one is a mapped temporary file.
pub const HELD_BYTES: usize = 64 << 20;

/// For arrays of at most this size. Small ones need no folder that can be written.
pub fn spill_for(bytes: usize) -> Result<Spill> {
    if bytes <= HELD_BYTES {
        return Ok(Spill::default());
    }
    Ok(Spill { folder: spill_folder()?, above: HELD_BYTES })
}
