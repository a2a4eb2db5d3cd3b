//! The LINQS text files: `NAME.content` (id, features, class) and `NAME.cites` (cited, citing).

use std::path::Path;

use anyhow::Result;

use super::{Importer, Parts, require, tables};

pub fn read(importer: &mut Importer, folder: &Path, name: &str) -> Result<Parts> {
    let files = ["cites", "content"].map(|ending| format!("{name}.{ending}"));
    require(folder, "LINQS", &files)?;
    let options = &mut importer.options;
    if options.label.is_empty() {
        options.label.push("last".into());
    }
    for (option, column) in [
        (&mut options.id, "1"),
        (&mut options.source_column, "2"),
        (&mut options.target_column, "1"),
    ] {
        option.get_or_insert(column.into());
    }
    options.nodes_header.get_or_insert(false);
    options.edges_header.get_or_insert(false);
    // Citeseer cites papers that it has no content for.
    options.drop_dangling.get_or_insert(true);
    tables::read(importer, &folder.join(&files[0]), Some(&folder.join(&files[1])))
}
