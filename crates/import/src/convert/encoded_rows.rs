//! Writes each node's features, as an encoding lays them out.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use vrgnn_store::wording::{counted, listed, quoted};
use vrgnn_store::{Category, Dataset, Encoding, Features, IdLookup, MissingFeatures};

use super::Importer;
use super::categories::NO_VALUE;
use super::encode::identities;
use super::features::check_width;
use super::unencoded::{SparseRows, Unencoded};
use super::words::Weigher;

/// In fewer rows, a column may well hold nothing that the model knows.
const LEAST_TELLING_ROWS: usize = 10;
/// The same for an empty column that may have been mostly empty in training.
const LEAST_TELLING_GAPS: usize = 200;

impl Importer<'_> {
    /// Refuses a column of which a model can use no cell, since its predictions would then be wrong.
    /// `may_be_sparse` says that it may have had many gaps in training.
    pub(super) fn refuse_useless(
        &self,
        title: &str,
        fault: &str,
        rows: usize,
        may_be_sparse: bool,
    ) -> Result<()> {
        let least = if may_be_sparse { LEAST_TELLING_GAPS } else { LEAST_TELLING_ROWS };
        let is_accepted = self.given.rules.missing_features == Some(MissingFeatures::Fill);
        if self.given.expectation().is_some() && rows >= least && !is_accepted {
            bail!(
                "the model needs {title}, which {fault} here; mend the export, or pass \
                 --missing-features fill to go on without the column"
            );
        }
        Ok(())
    }

    /// For each of a column's values, its place among the category's features.
    fn category_places<'s>(
        &mut self,
        source: &'s Unencoded,
        category: &Category,
    ) -> Result<(&'s [u32], Vec<Option<usize>>)> {
        let title = quoted(&category.column);
        let column = source.categories.iter().find(|column| column.name == category.column);
        let column = column.with_context(|| format!("the data set has no column {title}, whose categories the model was trained on; add it"))?;
        let place_of = category.places();
        let places =
            Vec::from_iter((0..column.values.count()).map(|code| place_of(column.value(code))));
        let filled = column.codes.iter().filter(|&&code| code != NO_VALUE);
        let strangers = filled.clone().filter(|&&code| places[code as usize].is_none()).count();
        let new = listed(
            (0..places.len())
                .filter(|&code| places[code].is_none())
                .map(|code| quoted(column.value(code))),
        );
        match filled.count() {
            0 => self.refuse_useless(&title, "is empty", column.codes.len(), true)?,
            all if all == strangers => self.refuse_useless(
                &title,
                &format!("has only values that are new to it ({new})"),
                all,
                false,
            )?,
            _ => {}
        }
        if strangers > 0 {
            self.note(format!(
                "{}{title} has a category that is new to the model for {}, which gives zeros: {new}",
                if 2 * strangers > column.codes.len() { "warning: " } else { "" },
                counted(strangers, "node"),
            ));
        }
        Ok((&column.codes, places))
    }

    /// Compressed rows, whatever their density: the store's layout is chosen later. `places` has each
    /// of the source's numbers' among the encoding's, and the source has the encoding's texts in order.
    pub(super) fn encoded_rows(
        &mut self,
        dataset: &Dataset,
        source: &Unencoded,
        encoding: &Encoding,
        places: &[Option<usize>],
    ) -> Result<Features> {
        let width = check_width(encoding.width(), "the encoding of the features")?;
        let mut first = encoding.numbers + encoding.marked.len();
        let mut categories = Vec::new();
        for category in &encoding.categories {
            categories.push((first, self.category_places(source, category)?));
            first += category.width();
        }
        let mut texts = Vec::new();
        for (vocabulary, column) in encoding.texts.iter().zip(&source.texts) {
            texts.push((first as u32, Weigher::new(vocabulary), &column.texts));
            first += vocabulary.words.len();
        }
        let mut kinds = Vec::new();
        for (kind, nodes) in dataset.kind_ranges().filter(|_| !encoding.kinds.is_empty()) {
            let place = encoding.kinds.iter().position(|known| known.name == kind);
            kinds.push((
                first
                    + place.with_context(|| {
                        format!("the model knows no nodes of the kind {}", quoted(kind))
                    })?,
                nodes,
            ));
        }
        first += encoding.kinds.len();
        let identity_of = self.identity_lookup(dataset, encoding);

        let workspace = self.workspace;
        let mut rows = SparseRows::new(workspace)?;
        let mut row: Vec<(u32, f32)> = Vec::new();
        let mut strangers = 0;
        let mut known_words = vec![0; texts.len()];
        for node in 0..dataset.graph.nodes() as u32 {
            source.for_each_number(node, |column, value| {
                let Some(place) = places[column] else { return };
                if !value.is_nan() {
                    return row.push((place as u32, value));
                }
                row.push((place as u32, workspace.rounded(encoding.fill[place])));
                let mark = encoding.marked.binary_search(&place).ok();
                row.extend(mark.map(|mark| ((encoding.numbers + mark) as u32, 1.0)));
            });
            row.sort_unstable_by_key(|entry| entry.0);
            for (first, (codes, places)) in &categories {
                let place = places.get(codes[node as usize] as usize).copied().flatten();
                row.extend(place.map(|place| ((first + place) as u32, 1.0)));
            }
            for ((first, weigher, texts), known) in texts.iter_mut().zip(&mut known_words) {
                let before = row.len();
                let words = weigher.row(&texts.get(node as usize));
                row.extend(words.map(|(place, value)| (*first + place, workspace.rounded(value))));
                *known += row.len() - before;
            }
            let kind = kinds.iter().find(|(_, nodes)| nodes.contains(&node));
            row.extend(kind.map(|&(feature, _)| (feature as u32, 1.0)));
            match identity_of.as_ref().map(|identity_of| identity_of(node)) {
                Some(Some(identity)) => row.push((first as u32 + identity, 1.0)),
                Some(None) => strangers += 1,
                None => {}
            }
            rows.push(row.drain(..))?;
        }
        drop(identity_of);
        for (vocabulary, _) in encoding
            .texts
            .iter()
            .zip(known_words)
            .filter(|(it, known)| *known == 0 && !it.words.is_empty())
        {
            self.refuse_useless(
                &quoted(&vocabulary.column),
                "has no word that it knows",
                dataset.predicted_nodes(),
                true,
            )?;
        }
        if strangers > 0 {
            self.note(format!(
                "the model has no identity feature for {}",
                counted(strangers, "new node")
            ));
        }
        workspace.remove_dense_features()?;
        rows.finish(width)
    }

    /// Gives each node's place among the identity features, if there are any.
    fn identity_lookup<'s>(
        &'s self,
        dataset: &'s Dataset,
        encoding: &Encoding,
    ) -> Option<Box<dyn Fn(u32) -> Option<u32> + 's>> {
        let wanted = encoding.identities.as_ref()?;
        let known = IdLookup::Rows(wanted.count);
        let of_other_nodes = self.given.expectation().filter(|_| *wanted != identities(dataset));
        let Some(expectation) = of_other_nodes else { return Some(Box::new(Some)) };
        let Some(ids) = &expectation.node_ids else {
            return Some(Box::new(move |node| known.find(&*dataset.node_id(node))));
        };
        let places: HashMap<Cow<str>, u32> = ids.iter().map(Cow::from).zip(0..).collect();
        Some(Box::new(move |node| places.get(&dataset.node_id(node)).copied()))
    }
}
