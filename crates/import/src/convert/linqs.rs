//! The LINQS text files: `NAME.content` (id, features, class) and `NAME.cites` (cited, citing).

use std::path::Path;

use anyhow::Result;

use super::infer::Files;
use super::{Importer, Parts, require};

pub fn read(importer: &mut Importer, folder: &Path, name: &str) -> Result<Parts> {
    let files = ["cites", "content"].map(|ending| format!("{name}.{ending}"));
    require(folder, "LINQS", &files)?;
    let mut flags = importer.given.tables.clone();
    if flags.label.is_empty() {
        flags.label.push("last".into());
    }
    for (flag, column) in
        [(&mut flags.id, "1"), (&mut flags.source_column, "2"), (&mut flags.target_column, "1")]
    {
        flag.get_or_insert(column.into());
    }
    flags.nodes_header.get_or_insert(false);
    flags.edges_header.get_or_insert(false);
    flags.ends = vec!["same".into()];
    // Citeseer cites papers that it has no content for.
    importer.rules.drop_dangling.get_or_insert(true);
    let [edges, nodes] = files.map(|file| [folder.join(file)]);
    importer.tables(&Files::named(&edges, &nodes, &flags, importer.given.expectation())?, &flags)
}
