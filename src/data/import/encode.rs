//! Turns what a source says of its nodes into features, by an encoding that is fitted to it or that
//! a model gives.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::categories::{CategoryColumn, MOST_COMMON, NO_VALUE};
use super::features::check_width;
use super::unencoded::{SparseRows, Unencoded, title};
use super::{Importer, label_copies, offsets};
use crate::data::contents::hexadecimal;
use crate::data::wording::{counted, listed, quoted};
use crate::data::{Dataset, Encoding, Features, IdLookup, Identities, Recipe};

/// An encoding's features, and what they are called.
pub struct Encoded {
    pub features: Features,
    pub names: Option<Vec<String>>,
    pub number_names: Option<Vec<String>>,
    pub encoding: Encoding,
}

pub fn identities(dataset: &Dataset) -> Identities {
    let count = dataset.graph.nodes();
    let mut digest = Sha256::new();
    for id in (0..count as u32).map(|node| dataset.node_id(node)) {
        digest.update((id.len() as u64).to_le_bytes());
        digest.update(id.as_bytes());
    }
    Identities { count, digest: hexadecimal(&digest.finalize()[..16]) }
}

impl Importer<'_> {
    /// `dataset` gives the nodes and the split; its features are not read.
    pub(super) fn encode(&mut self, dataset: &Dataset, mut source: Unencoded) -> Result<Encoded> {
        let nodes = dataset.graph.nodes() as u32;
        let found_names = source.names();
        let expected = self.given.expectation().map(|expectation| &expectation.recipe);
        if let Some(Recipe { encoding, number_names, .. }) = expected
            && source.is_encoded_by(encoding)
        {
            let wanted = |column| Some(offsets::at(&encoding.offsets, column));
            source.move_offsets(nodes, wanted, self.workspace)?;
            let features = source.numbers.remove(0).features;
            return Ok(Encoded {
                features,
                names: found_names,
                number_names: number_names.clone(),
                encoding: encoding.clone(),
            });
        }
        let mut places = Vec::from_iter((0..source.width()).map(Some));
        if let Some(Recipe { encoding, number_names, .. }) = expected {
            places = self.places(encoding, number_names.as_ref(), &source, found_names.as_ref())?;
            let wanted = |column: usize| Some(offsets::at(&encoding.offsets, places[column]?));
            source.move_offsets(nodes, wanted, self.workspace)?;
        }
        let totals = if source.may_have_gaps { source.totals(0..nodes) } else { Vec::new() };
        let gapped = Vec::from_iter((0..totals.len()).filter(|&column| totals[column].0 > 0));
        if expected.is_none() && self.options.preparation.allow_label_copy != Some(true) {
            label_copies::refuse(dataset, &source, &gapped)?;
        }
        if !gapped.is_empty() {
            let titles = listed(gapped.iter().map(|&column| title(found_names.as_deref(), column)));
            self.note(format!(
                "filled {} in {titles} with the training nodes' mean; --missing-features refuse stops instead",
                counted(totals.iter().map(|total| total.0).sum::<usize>(), "gap")
            ));
        }
        let own = self.fit(dataset, &source, &totals, &gapped);
        let (mut encoding, number_names) = match expected {
            Some(Recipe { encoding, number_names, .. }) => (encoding.clone(), number_names.clone()),
            None => (own.clone(), found_names.clone()),
        };
        // A model that knows no fill values takes the data's own.
        if encoding.fill.is_empty() && !gapped.is_empty() {
            encoding.fill = vec![0.0; encoding.numbers];
            let filled =
                places.iter().zip(&own.fill).filter_map(|(place, fill)| Some(((*place)?, *fill)));
            filled.for_each(|(place, fill)| encoding.fill[place] = fill);
        }

        let is_as_read = source.numbers.len() == 1
            && gapped.is_empty()
            && encoding.width() == source.width()
            && places.iter().enumerate().all(|(column, &place)| place == Some(column));
        let features = match is_as_read {
            true => source.numbers.remove(0).features,
            false => self.encoded_rows(dataset, &source, &encoding, &places)?,
        };
        let names = feature_names(&encoding, number_names.as_ref());
        Ok(Encoded { features, names, number_names, encoding })
    }

    /// `totals` are those of all nodes.
    fn fit(
        &mut self,
        dataset: &Dataset,
        source: &Unencoded,
        totals: &[(usize, f64)],
        gapped: &[usize],
    ) -> Encoding {
        let mut encoding = Encoding::plain(source.width());
        encoding.are_positions = source.are_positions;
        encoding.offsets = source.offsets();
        if source.may_have_gaps {
            let train = &dataset.splits[0].train;
            let nodes = dataset.graph.nodes();
            let mean = |(gaps, sum): (usize, f64), count: usize| {
                (count > gaps).then(|| (sum / (count - gaps) as f64) as f32)
            };
            // A column that no training node has, such as one of another kind of node, goes by all.
            let fill = |(of_training, &of_all)| {
                mean(of_training, train.len()).or(mean(of_all, nodes)).unwrap_or(0.0)
            };
            encoding.fill =
                source.totals(train.iter().copied()).into_iter().zip(totals).map(fill).collect();
            encoding.marked = gapped.to_vec();
        }
        if self.given.expectation().is_some() {
            return encoding;
        }
        encoding.categories = source.categories.iter().map(CategoryColumn::category).collect();
        for category in encoding.categories.iter().filter(|category| !category.rare.is_empty()) {
            self.note(format!(
                "{}: the {MOST_COMMON} commonest values have a feature each, and the other {} share one",
                quoted(&category.column),
                category.rare.len()
            ));
        }
        encoding.identities =
            (self.options.preparation.identity_features == Some(true)).then(|| identities(dataset));
        encoding
    }

    /// For each of the source's numbers, its place among the encoding's, if it has one.
    fn places(
        &mut self,
        encoding: &Encoding,
        wanted: Option<&Vec<String>>,
        source: &Unencoded,
        found: Option<&Vec<String>>,
    ) -> Result<Vec<Option<usize>>> {
        const REMEDY: &str = "give the graph the feature columns that the model was trained on";
        let width = source.width();
        if let Some((wanted, found)) = wanted.zip(found).filter(|(wanted, found)| wanted != found) {
            let mut places = vec![None; width];
            let columns = super::super::positions(wanted, found, "feature");
            for (place, column) in columns
                .map_err(|problem| anyhow::anyhow!("{problem}; {REMEDY}"))?
                .into_iter()
                .enumerate()
            {
                places[column] = Some(place);
            }
            return Ok(places);
        }
        ensure!(
            width == encoding.numbers || source.are_positions,
            "the model takes {}, and the data set has {width}; {REMEDY}",
            counted(encoding.numbers, "feature")
        );
        if width > encoding.numbers {
            self.note(format!(
                "the model knows {} positions, so those beyond are left out",
                encoding.numbers
            ));
        }
        Ok((0..width).map(|column| Some(column).filter(|_| column < encoding.numbers)).collect())
    }

    /// Compressed rows, whatever their density: the store's layout is chosen later.
    fn encoded_rows(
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
            let column = source.categories.iter().find(|column| column.name == category.column);
            let column = column.with_context(|| {
                format!("the data set has no column {}, whose categories the model was trained on; add it", quoted(&category.column))
            })?;
            let place_of = category.places();
            let feature = |code| place_of(column.value(code)).map(|place| (first + place) as u32);
            let features = Vec::from_iter((0..column.values.count()).map(feature));
            let is_new = |code: &&u32| **code != NO_VALUE && features[**code as usize].is_none();
            if let count @ 1.. = column.codes.iter().filter(is_new).count() {
                let new = (0..features.len()).filter(|&code| features[code].is_none());
                self.note(format!(
                    "{}{} has a category that is new to the model for {}, which gives zeros: {}",
                    if 2 * count > column.codes.len() { "warning: " } else { "" },
                    quoted(&category.column),
                    counted(count, "node"),
                    listed(new.map(|code| quoted(column.value(code))))
                ));
            }
            categories.push((&column.codes, features));
            first += category.width();
        }
        let identity_of = self.identity_lookup(dataset, encoding);

        let workspace = self.workspace;
        let mut rows = SparseRows::new(workspace)?;
        let mut row: Vec<(u32, f32)> = Vec::new();
        let mut strangers = 0;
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
            for (codes, features) in &categories {
                let feature = features.get(codes[node as usize] as usize).copied().flatten();
                row.extend(feature.map(|feature| (feature, 1.0)));
            }
            match identity_of.as_ref().map(|identity_of| identity_of(node)) {
                Some(Some(identity)) => row.push((first as u32 + identity, 1.0)),
                Some(None) => strangers += 1,
                None => {}
            }
            rows.push(row.drain(..))?;
        }
        drop(identity_of);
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
        let known = IdLookup::Rows(encoding.identities.as_ref()?.count);
        let Some(expectation) = self.given.expectation() else { return Some(Box::new(Some)) };
        let Some(ids) = &expectation.node_ids else {
            return Some(Box::new(move |node| known.find(&*dataset.node_id(node))));
        };
        let places: HashMap<Cow<str>, u32> = ids.iter().map(Cow::from).zip(0..).collect();
        Some(Box::new(move |node| places.get(&dataset.node_id(node)).copied()))
    }
}

/// `None` with a feature for each node, whose names would not stream.
fn feature_names(encoding: &Encoding, numbers: Option<&Vec<String>>) -> Option<Vec<String>> {
    let numbers = numbers.filter(|_| encoding.identities.is_none())?;
    let mut names = numbers.clone();
    names.extend(encoding.marked.iter().map(|&number| format!("{}=(missing)", numbers[number])));
    for category in &encoding.categories {
        let rare = (!category.rare.is_empty()).then_some("(rare)");
        let values = category.common.iter().map(String::as_str).chain(rare);
        names.extend(values.map(|value| format!("{}={value}", category.column)));
    }
    Some(names)
}
