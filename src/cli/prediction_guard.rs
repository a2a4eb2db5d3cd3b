//! Keeps `predict` and `similar` from writing over a file that is not an earlier output of its own.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::destination::has_extension;
use super::link_tables::{PAIR_HEADINGS, RANKED_HEADINGS};
use super::table_file::{NODE, SCHEMA};
use crate::data::{OpenSource, Source, formula, is_array_of_a_data_set, is_npy, store};
use crate::files::{refuse_foreign, refuse_overlap};
use crate::job::training_source;
use crate::model::Description;

/// So many rows of a table show who wrote it.
const ROWS_READ: usize = 100;
/// A computed float32 seldom has fewer significant digits, and a price or a count seldom as many.
const COMPUTED_DIGITS: usize = 6;

pub struct Guard<'a> {
    pub model: &'a Description,
    pub run: &'a Path,
    pub source: &'a Source,
    /// The files that the command reads beside its data.
    pub named_inputs: Vec<PathBuf>,
    pub force: bool,
}

impl Guard<'_> {
    pub fn check(&self, path: &Path) -> Result<()> {
        refuse_overlap(path, &self.named_inputs)?;
        // A folder of tables may well hold its predictions too.
        let is_beside_data = path.is_file() && self.is_earlier_table(path);
        let inputs = self.source.files().into_iter();
        refuse_overlap(path, inputs.filter(|input| !(is_beside_data && input.is_dir())))?;
        if self.force {
            return Ok(());
        }
        refuse_foreign(path, "prediction", |path| {
            self.is_earlier_table(path) || self.is_spare_array(path)
        })
    }

    fn is_earlier_table(&self, path: &Path) -> bool {
        (has_extension(path, "parquet") && is_earlier_parquet(path).unwrap_or(false))
            || (has_extension(path, "csv") && self.is_earlier_csv(path).unwrap_or(false))
    }

    fn is_earlier_csv(&self, path: &Path) -> Result<bool> {
        let mut table = csv::Reader::from_path(path)?;
        let headings = table.headers()?.clone();
        let headings = Vec::from_iter(headings.iter().map(formula::unescaped));
        let mut is_computed_from = |column: usize| -> Result<bool> {
            let rows = table.records().take(ROWS_READ).collect::<Result<Vec<_>, _>>()?;
            let cells = Vec::from_iter(rows.iter().flat_map(|row| row.iter().skip(column)));
            Ok(2 * cells.iter().filter(|cell| self.is_computed(cell)).count() > cells.len())
        };
        Ok(match headings[..] {
            [NODE, "label", "probability", ref rest @ ..] => {
                rest.iter().all(|heading| heading.starts_with("p_"))
            }
            _ if headings == RANKED_HEADINGS => true,
            // The user's own table of true values, or of rated pairs, may have these headings too.
            _ if headings == PAIR_HEADINGS => is_computed_from(2)?,
            [NODE, ref rest @ ..] if rest == self.model.class_names => is_computed_from(1)?,
            _ => false,
        })
    }

    /// Whether a cell is written as this model's figures are.
    fn is_computed(&self, cell: &str) -> bool {
        let digits = cell.trim_start_matches(['-', '0', '.']).replace('.', "").len();
        match self.model.needs_float64() {
            true => {
                cell.split_once('.').is_some_and(|(_, fraction)| fraction.len() >= COMPUTED_DIGITS)
            }
            false => {
                digits >= COMPUTED_DIGITS
                    && cell.parse::<f32>().is_ok_and(|figure| figure.to_string() == cell)
            }
        }
    }

    /// Whether it is an array, and belongs neither to a data set nor to the data that the run was trained on.
    fn is_spare_array(&self, path: &Path) -> bool {
        let training_source = training_source(self.run);
        let mut files = training_source
            .iter()
            .flat_map(|source| source.files_read().unwrap_or_default())
            .collect::<Vec<_>>();
        for source in training_source.iter().chain([self.source]) {
            files.extend(source.files().iter().flat_map(|path| store::source_files(path)));
        }
        is_npy(path) && !is_array_of_a_data_set(path) && refuse_overlap(path, files).is_ok()
    }
}

fn is_earlier_parquet(path: &Path) -> Result<bool> {
    let file = SerializedFileReader::new(File::open(path)?)?;
    let schema = file.metadata().file_metadata().schema();
    Ok(schema.name() == SCHEMA
        && schema.get_fields().first().is_some_and(|field| field.name() == NODE))
}
