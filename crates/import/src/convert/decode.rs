//! Takes a store's features back to its source's columns, so that a model can encode them in its own way.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use vrgnn_store::wording::quoted;
use vrgnn_store::{Dataset, Encoding, Recipe, Texts, Vocabulary};

use super::Importer;
use super::categories::CategoryColumn;
use super::unencoded::{Numbers, SparseRows, Unencoded};
use super::words::TextColumn;

impl Importer<'_> {
    /// The same data set, with the features that the expectation asks for.
    pub fn recode(mut self, mut dataset: Dataset) -> Result<Dataset> {
        let recipe = dataset.recipe();
        let encoded =
            self.decode(&dataset, &recipe).and_then(|source| self.encode(&dataset, source))?;
        dataset.features = encoded.features;
        dataset.feature_names = encoded.names;
        dataset.texts = encoded.texts;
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
        let encoding = &recipe.encoding;
        let all_nodes = 0..dataset.graph.nodes() as u32;
        let of_kinds = encoding
            .kinds
            .iter()
            .zip(dataset.kind_ranges())
            .map(|(kind, (_, nodes))| (kind.numbers, nodes));
        let shared =
            encoding.numbers - encoding.kinds.iter().map(|kind| kind.numbers).sum::<usize>();
        let mut numbers = Vec::new();
        let mut first = 0;
        for (width, nodes) in of_kinds.chain([(shared, all_nodes)]).filter(|&(width, _)| width > 0)
        {
            numbers.push(self.decode_numbers(dataset, recipe, first..first + width, nodes)?);
            first += width;
        }
        let name_text = |(vocabulary, texts): (&Vocabulary, &Texts)| TextColumn {
            name: vocabulary.column.clone(),
            texts: texts.clone(),
        };
        Ok(Unencoded {
            numbers,
            are_tables: !recipe.schema.edges.is_empty(),
            are_positions: encoding.are_positions,
            may_have_gaps: !encoding.marked.is_empty(),
            categories: self.decode_categories(dataset, encoding)?,
            texts: encoding.texts.iter().zip(&dataset.texts).map(name_text).collect(),
        })
    }

    /// With their gaps again.
    fn decode_numbers(
        &self,
        dataset: &Dataset,
        recipe: &Recipe,
        columns: Range<usize>,
        nodes: Range<u32>,
    ) -> Result<Numbers> {
        let Encoding { numbers, marked, offsets, .. } = &recipe.encoding;
        let mut rows = SparseRows::new(self.workspace)?;
        for node in nodes.clone() {
            let mut row = BTreeMap::new();
            dataset.features.for_each_nonzero(node, |column, value| {
                let column = column as usize;
                let gap = column.checked_sub(*numbers).and_then(|mark| marked.get(mark));
                row.insert(
                    gap.copied().unwrap_or(column),
                    if gap.is_some() { f32::NAN } else { value },
                );
            });
            rows.push(
                row.range(columns.clone())
                    .map(|(&column, &value)| ((column - columns.start) as u32, value)),
            )?;
        }
        Ok(Numbers {
            features: rows.finish(columns.len())?,
            names: recipe.number_names.as_ref().map(|names| names[columns.clone()].to_vec()),
            offsets: offsets.get(columns).map(<[f64]>::to_vec).unwrap_or_default(),
            nodes,
        })
    }

    /// Only those that the model takes.
    fn decode_categories(
        &self,
        dataset: &Dataset,
        encoding: &Encoding,
    ) -> Result<Vec<CategoryColumn>> {
        let wanted =
            self.given.expectation().map_or(&[][..], |model| &model.recipe.encoding.categories);
        let mut columns = Vec::new();
        let mut first = encoding.numbers + encoding.marked.len();
        for category in &encoding.categories {
            let features = first..first + category.width();
            first = features.end;
            let Some(known) = wanted.iter().find(|known| known.column == category.column) else {
                continue;
            };
            // The rare values share a feature, which is enough if the model treats them all alike.
            let place_of = known.places();
            ensure!(
                category.rare.iter().all(|value| place_of(value) == place_of(&category.rare[0])),
                "the store has merged the rare values of {}, and the model tells some of them apart; give the \
                 folder of tables in its place",
                quoted(&category.column)
            );
            let mut column = CategoryColumn::new(category.column.clone(), &self.workspace.spill)?;
            for node in 0..dataset.graph.nodes() as u32 {
                let mut value = "";
                dataset.features.for_each_nonzero(node, |feature, _| {
                    if features.contains(&(feature as usize)) {
                        let common = category.common.get(feature as usize - features.start);
                        value = common.or(category.rare.first()).map_or("", String::as_str);
                    }
                });
                column.push(value.as_bytes())?;
            }
            columns.push(column);
        }
        Ok(columns)
    }
}
