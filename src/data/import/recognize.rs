//! Tells a source's layout from its files.

use std::path::Path;

use anyhow::Result;

use super::{Importer, Parts, arrays, heterophilous};
use crate::data::npz::Arrays;

pub fn read(importer: &mut Importer, path: &Path) -> Result<Parts> {
    let mut arrays = Arrays::open(path)?;
    if arrays.has("node_features") {
        heterophilous::read(importer, &mut arrays)
    } else {
        arrays::read(importer, &mut arrays)
    }
}
