//! Takes a store's features back to its source's columns, so that a model can encode them in its own way.

use anyhow::{Result, ensure};

use super::Importer;
use super::categories::CategoryColumn;
use super::unencoded::{Numbers, SparseRows, Unencoded};
use crate::data::wording::quoted;
use crate::data::{Dataset, Encoding, Expectation, Recipe};

impl Dataset {
    /// Its own, or else that of features which were taken as they are.
    pub fn recipe(&self) -> Recipe {
        self.provenance.recipe.clone().unwrap_or_else(|| Recipe {
            number_names: self.feature_names.clone(),
            encoding: Encoding::plain(self.features.width),
            ..Recipe::default()
        })
    }
}

impl Expectation {
    /// Whether the data set's features serve as they are. Inference itself reorders plain columns.
    pub fn is_met_by(&self, dataset: &Dataset) -> bool {
        let wanted = &self.recipe.encoding;
        let Recipe { encoding: found, number_names, .. } = dataset.recipe();
        let is_plain = |encoding: &Encoding| {
            encoding.width() == encoding.numbers && encoding.offsets.is_empty()
        };
        (*wanted == found && self.recipe.number_names == number_names)
            || (is_plain(wanted) && is_plain(&found) && (!found.are_positions || wanted.numbers == found.numbers))
            // An export holds encoded features, and no record of how they came to be.
            || (dataset.provenance.recipe.is_none() && dataset.features.width == wanted.width() && wanted.offsets.is_empty())
    }
}

impl Importer<'_> {
    /// The same data set, with the features that the expectation asks for.
    pub fn recode(mut self, mut dataset: Dataset) -> Result<Dataset> {
        let recipe = dataset.recipe();
        let encoded =
            self.decode(&dataset, &recipe).and_then(|source| self.encode(&dataset, source))?;
        dataset.features = encoded.features;
        dataset.feature_names = encoded.names;
        dataset.provenance.recipe = Some(Recipe {
            number_names: encoded.number_names,
            encoding: encoded.encoding,
            ..recipe
        });
        dataset.provenance.notes = self.notes;
        dataset.provenance.dense_checksum = None;
        Ok(dataset)
    }

    fn decode(&self, dataset: &Dataset, recipe: &Recipe) -> Result<Unencoded> {
        let spill = &self.workspace.spill;
        let Encoding { numbers: width, marked, categories, .. } = &recipe.encoding;
        let mut columns = Vec::new();
        for category in categories {
            ensure!(
                category.rare.is_empty(),
                "the store has merged the rare values of {}, and the model may know some of them; give the \
                 folder of tables in its place",
                quoted(&category.column)
            );
            columns.push(CategoryColumn::new(category.column.clone(), spill)?);
        }
        let mut rows = SparseRows::new(self.workspace)?;
        for node in 0..dataset.graph.nodes() as u32 {
            let mut row = std::collections::BTreeMap::new();
            dataset.features.for_each_nonzero(node, |column, value| {
                row.insert(column as usize, value);
            });
            for (mark, &number) in marked.iter().enumerate() {
                if row.contains_key(&(width + mark)) {
                    row.insert(number, f32::NAN);
                }
            }
            rows.push(row.range(..width).map(|(&place, &value)| (place as u32, value)))?;
            let mut first = width + marked.len();
            for (category, column) in categories.iter().zip(&mut columns) {
                let set = row.range(first..first + category.width()).next();
                column.push(
                    set.map_or("", |(feature, _)| &category.common[feature - first]).as_bytes(),
                )?;
                first += category.width();
            }
        }
        let numbers = Numbers {
            features: rows.finish(*width)?,
            names: recipe.number_names.clone(),
            offsets: recipe.encoding.offsets.clone(),
        };
        Ok(Unencoded {
            numbers: Vec::from_iter((*width > 0).then_some(numbers)),
            are_tables: true,
            are_positions: recipe.encoding.are_positions,
            may_have_gaps: !marked.is_empty(),
            categories: columns,
        })
    }
}
