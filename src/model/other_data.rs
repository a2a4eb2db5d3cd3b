//! What a model needs of data that it was not trained on: its own features, and its own reading of the edges.

use anyhow::{Result, anyhow, bail, ensure};

use super::Description;
use crate::data::schema::Schema;
use crate::data::wording::counted;
use crate::data::{Dataset, Encoding, Expectation, Recipe, Resources, Rules, positions, transient};

impl Description {
    /// What makes a source read as the model's own was.
    pub fn expectation(&self, needs_labels: bool) -> Expectation {
        let plain = || Recipe {
            schema: Schema {
                rules: Rules { directed: self.directed.then_some(true), ..Rules::default() },
                ..Schema::default()
            },
            number_names: self.feature_names.clone(),
            encoding: Encoding::plain(self.architecture.features),
        };
        Expectation {
            recipe: self.recipe.clone().unwrap_or_else(plain),
            node_ids: self.node_ids.clone(),
            class_names: self.class_names.clone(),
            multi_label: self.multi_label,
            weighted: self.weighted,
            needs_labels,
            is_plain: self.recipe.is_none() && !self.directed,
        }
    }

    /// The data set as inference needs it. If its features are encoded again, its notes say how.
    pub fn for_inference(&self, dataset: &Dataset, resources: Resources) -> Result<Dataset> {
        self.check_edges(dataset)?;
        let expectation = self.expectation(false);
        if expectation.is_met_by(dataset) {
            let mut same = dataset.clone();
            same.provenance.notes.clear();
            return Ok(same);
        }
        transient::recoded(dataset, expectation, resources)
    }

    /// The data set with the model's features, in their order too, for training to go on with.
    pub fn for_training(&self, dataset: &Dataset, resources: Resources) -> Result<Dataset> {
        let expectation = self.expectation(true);
        if expectation.is_met_by(dataset) && self.feature_columns(dataset)?.is_none() {
            return Ok(dataset.clone());
        }
        transient::recoded(dataset, expectation, resources)
    }

    /// The data set's column for each of the model's, unless they are in the same order.
    pub(super) fn feature_columns(&self, dataset: &Dataset) -> Result<Option<Vec<usize>>> {
        const REMEDY: &str =
            "import the graph with the feature columns that the model was trained on";
        let expected = self.architecture.features;
        let found = dataset.features.width;
        let names = self.feature_names.as_ref().zip(dataset.feature_names.as_ref());
        let columns = names
            .filter(|(model, data)| model != data)
            .map(|(model, data)| positions(model, data, "feature"));
        let columns = columns.transpose().map_err(|problem| anyhow!("{problem}; {REMEDY}"))?;
        ensure!(
            columns.is_some() || expected == found,
            "the model takes {}, and the data set has {found}; {REMEDY}",
            counted(expected, "feature")
        );
        Ok(columns)
    }

    /// Refuses edges that were imported otherwise than its own, since the predictions would be wrong.
    fn check_edges(&self, dataset: &Dataset) -> Result<()> {
        if !self.architecture.model.reads_edges() {
            return Ok(());
        }
        let provenance = &dataset.provenance;
        // Edges that are listed both ways are the same with --directed and without.
        let has_other_directions = match (self.directed, dataset.is_directed()) {
            (true, false) => provenance.dropped.mirrored_edges > 0,
            (false, true) => !dataset.graph.is_symmetric(),
            _ => false,
        };
        if has_other_directions {
            bail!(imported_otherwise("--directed", self.directed));
        }
        if self.weighted != dataset.graph.weights.is_some() {
            let remedy = if self.weighted { "" } else { ", as --edge-weight none does" };
            bail!(imported_otherwise("--edge-weight", self.weighted) + remedy);
        }
        // An export has every kind of weights under one name.
        let column = |recipe: &Option<Recipe>| {
            recipe.as_ref()?.schema.weight_name().filter(|name| *name != "edge_weight").cloned()
        };
        if let Some((trained, found)) = column(&self.recipe).zip(column(&provenance.recipe)) {
            ensure!(
                trained.eq_ignore_ascii_case(&found),
                "the model's graph was imported with --edge-weight {trained}, and this one with \
                 {found}; import it as the model's was"
            );
        }
        Ok(())
    }
}

fn imported_otherwise(flag: &str, model_had_it: bool) -> String {
    let [trained, found] = if model_had_it { ["with", "without"] } else { ["without", "with"] };
    format!(
        "the model's graph was imported {trained} {flag}, and this one {found}; import it {trained}"
    )
}
