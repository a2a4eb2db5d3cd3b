//! Finds the rows of the tables of edges that `--edges-before` keeps.

use anyhow::{Context, Result};
use vrgnn_store::buffer::Buffer;
use vrgnn_store::schema::{EdgeTable, Role, Schema, Type};
use vrgnn_store::wording::{counted, quoted};

use super::edge_rows::{open, sort_keys};
use crate::convert::Importer;
use crate::table::dates::{PLAUSIBLE_SECONDS, plain_date};

/// For each row of a table, 1 if it is before the cutoff. `None` keeps them all.
pub type Timely = Option<Buffer<u8>>;

/// One for each table of edges.
pub fn timely_rows(importer: &mut Importer, schema: &Schema) -> Result<Vec<Timely>> {
    let Some(cutoff) = &schema.rules.edges_before else {
        return Ok(schema.edges.iter().map(|_| None).collect());
    };
    let mut timely = |table: &EdgeTable| {
        let Some((opened, placed, _)) = open(importer, table)? else { return Ok(None) };
        let Some((column, described)) = placed.with(Role::Time).next() else {
            importer.note(format!(
                "warning: {} has no column of dates, so --edges-before keeps all its rows",
                opened.columns.file
            ));
            return Ok(None);
        };
        let spill = &importer.workspace.spill;
        let title = format!("{}, {}", opened.columns.file, opened.columns.title(column));
        let times = sort_keys(importer, table, opened, column)?;
        let are_dates = described.value_type == Type::Date;
        let are_seconds =
            are_dates || times.iter().all(|time| time.is_nan() || PLAUSIBLE_SECONDS.contains(time));
        let number = cutoff.parse().ok().filter(|number: &f64| !are_dates && number.is_finite());
        let limit = number.or(plain_date(cutoff).filter(|_| are_seconds)).with_context(|| {
            let wanted = if are_dates {
                "dates; give one such as 2024-03-31"
            } else {
                "numbers; give one of those"
            };
            format!("--edges-before {} does not suit {title}, which holds {wanted}", quoted(cutoff))
        })?;
        let timely = spill.collect(times.iter().map(|&time| u8::from(time < limit)))?;
        let dropped = timely.iter().filter(|&&is_timely| is_timely == 0).count();
        let undated = times.iter().filter(|time| time.is_nan()).count();
        let undated =
            if undated > 0 { format!(", of which {undated} have no date") } else { String::new() };
        importer.note(format!(
            "{title}: dropped {} not before {}{undated}",
            counted(dropped, "row"),
            quoted(cutoff)
        ));
        Ok(Some(timely))
    };
    schema.edges.iter().map(&mut timely).collect()
}
