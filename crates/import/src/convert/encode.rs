//! Turns what a source says of its nodes into features, by an encoding that is fitted to it or that
//! a model gives.

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use vrgnn_store::contents::hexadecimal;
use vrgnn_store::wording::{counted, listed, quoted};
use vrgnn_store::{
    Dataset, Encoding, Features, Identities, KindColumns, Recipe, Texts, kind_feature,
};

use super::categories::{CategoryColumn, MOST_COMMON};
use super::unencoded::{Total, Unencoded, title};
use super::words::TextColumn;
use super::{Importer, offsets};

/// An encoding's features, and what they are called.
pub struct Encoded {
    pub features: Features,
    pub names: Option<Vec<String>>,
    pub number_names: Option<Vec<String>>,
    pub encoding: Encoding,
    /// As [`Dataset::texts`].
    pub texts: Vec<Texts>,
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
            source.move_offsets(wanted, self.workspace)?;
            let features = source.numbers.remove(0).features;
            return Ok(Encoded {
                features,
                names: found_names,
                number_names: number_names.clone(),
                texts: vec![
                    Texts::empty(nodes as usize, &self.workspace.spill)?;
                    encoding.texts.len()
                ],
                encoding: encoding.clone(),
            });
        }
        let mut places = Vec::from_iter((0..source.width()).map(Some));
        if let Some(Recipe { encoding, number_names, .. }) = expected {
            places = self.places(encoding, number_names.as_ref(), &source, found_names.as_ref())?;
            let wanted = |column: usize| Some(offsets::at(&encoding.offsets, places[column]?));
            source.move_offsets(wanted, self.workspace)?;
        }
        let totals = if source.may_have_gaps { source.totals(0..nodes) } else { Vec::new() };
        let gapped = Vec::from_iter((0..totals.len()).filter(|&column| totals[column].gaps > 0));
        if expected.is_none()
            && self.rules.allow_label_copy != Some(true)
            && dataset.links.is_none()
        {
            self.refuse_label_copies(dataset, &source, &gapped)?;
        }
        for &column in gapped.iter().filter(|&&column| totals[column].mean().is_none()) {
            let Some((place, recipe)) = places[column].zip(expected) else { continue };
            let had_gaps = recipe.encoding.marked.contains(&place);
            self.refuse_useless(
                &title(found_names.as_deref(), column),
                "is empty",
                totals[column].nodes,
                had_gaps,
            )?;
        }
        if !gapped.is_empty() {
            let titles = listed(gapped.iter().map(|&column| title(found_names.as_deref(), column)));
            self.note(format!(
                "filled {} in {titles} with the training nodes' mean; --missing-features refuse stops instead",
                counted(totals.iter().map(|total| total.gaps).sum::<usize>(), "gap")
            ));
        }
        let own = self.fit(dataset, &source, &totals, &gapped)?;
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

        source.texts = in_order(source.texts, &encoding)?;

        let is_as_read = source.numbers.len() == 1
            && source.numbers[0].nodes == (0..nodes)
            && gapped.is_empty()
            && encoding.width() == source.width()
            && places.iter().enumerate().all(|(column, &place)| place == Some(column));
        let features = match is_as_read {
            true => source.numbers.remove(0).features,
            false => self.encoded_rows(dataset, &source, &encoding, &places)?,
        };
        let names = feature_names(&encoding, number_names.as_ref());
        let texts = source.texts.into_iter().map(|column| column.texts).collect();
        Ok(Encoded { features, names, number_names, encoding, texts })
    }

    /// `totals` are those of all nodes.
    fn fit(
        &mut self,
        dataset: &Dataset,
        source: &Unencoded,
        totals: &[Total],
        gapped: &[usize],
    ) -> Result<Encoding> {
        let mut encoding = Encoding::plain(source.width());
        encoding.are_positions = source.are_positions;
        encoding.offsets = source.offsets();
        if source.may_have_gaps {
            let train = &dataset.splits[0].train;
            // A column that no training node has, such as one of another kind of node, goes by all.
            let fill = |(of_training, of_all): (Total, &Total)| {
                of_training.mean().or(of_all.mean()).unwrap_or(0.0)
            };
            encoding.fill =
                source.totals(train.iter().copied()).into_iter().zip(totals).map(fill).collect();
            encoding.marked = gapped.to_vec();
        }
        if self.given.expectation().is_some() {
            return Ok(encoding);
        }
        encoding.categories = source.categories.iter().map(CategoryColumn::category).collect();
        for category in encoding.categories.iter().filter(|category| !category.rare.is_empty()) {
            self.note(format!(
                "{}: the {MOST_COMMON} commonest values have a feature each, and the other {} share one",
                quoted(&category.column),
                category.rare.len()
            ));
        }
        let spill = &self.workspace.spill;
        encoding.texts =
            source.texts.iter().map(|column| column.vocabulary(spill)).collect::<Result<_>>()?;
        for (kind, nodes) in dataset.kind_ranges().filter(|_| source.are_tables) {
            let own = source.numbers.iter().filter(|numbers| {
                nodes.contains(&numbers.nodes.start) && numbers.nodes.end <= nodes.end
            });
            encoding.kinds.push(KindColumns {
                name: kind.to_owned(),
                numbers: own.map(|numbers| numbers.features.width).sum(),
            });
        }
        encoding.identities =
            (self.rules.identity_features == Some(true)).then(|| identities(dataset));
        Ok(encoding)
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
            let columns = vrgnn_store::positions(wanted, found, "feature");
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
}

/// The encoding's columns of text, in its order.
fn in_order(found: Vec<TextColumn>, encoding: &Encoding) -> Result<Vec<TextColumn>> {
    let find = |name: &String| {
        found.iter().find(|column| column.name == *name).cloned().with_context(|| {
            format!(
                "the data set has no column {}, whose text the model was trained on; add it",
                quoted(name)
            )
        })
    };
    encoding.texts.iter().map(|vocabulary| find(&vocabulary.column)).collect()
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
    for text in &encoding.texts {
        names.extend(text.words.iter().map(|word| format!("{}:{word}", text.column)));
    }
    names.extend(encoding.kinds.iter().map(|kind| kind_feature(&kind.name)));
    Some(names)
}
