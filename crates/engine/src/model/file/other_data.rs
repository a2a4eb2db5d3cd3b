//! What a model needs of data that it was not trained on: its own features, and its own reading of the edges.

use anyhow::{Result, anyhow, bail, ensure};
use vrgnn_store::schema::{Role, Schema};
use vrgnn_store::wording::{counted, listed, quoted};
use vrgnn_store::{Dataset, Encoding, Expectation, Recipe, Rules, TaskKind, positions};

use crate::model::Description;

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
        let mut recipe = self.recipe.clone().unwrap_or_else(plain);
        let is_of_links = self.links.is_some();
        recipe.schema.rules.task = is_of_links.then_some(TaskKind::Links);
        Expectation {
            recipe,
            node_ids: self.node_ids.clone(),
            class_names: if is_of_links { Vec::new() } else { self.class_names.clone() },
            multi_label: self.multi_label,
            weighted: self.weighted,
            needs_labels,
            is_plain: self.recipe.is_none() && !self.directed && !is_of_links,
        }
    }

    /// The same for a new run that starts from it, whose task is its own data's to say.
    pub fn expectation_of_init(&self) -> Expectation {
        let mut expectation = self.expectation(true);
        expectation.recipe.schema.rules.task = None;
        expectation
    }

    /// Whether inference can take the data set's features as they are. It refuses one that no new
    /// encoding of them would mend.
    pub fn suits_inference(&self, dataset: &Dataset) -> Result<bool> {
        self.check_edges(dataset)?;
        self.check_kinds(dataset)?;
        Ok(self.expectation(false).is_met_by(dataset))
    }

    /// The same for training to go on, which needs the features in the model's order too.
    pub fn suits_training(&self, dataset: &Dataset) -> Result<bool> {
        self.check_kinds(dataset)?;
        Ok(self.expectation_of_init().is_met_by(dataset)
            && self.feature_columns(dataset)?.is_none())
    }

    /// The data set's column for each of the model's, unless they are in the same order.
    pub(in crate::model) fn feature_columns(
        &self,
        dataset: &Dataset,
    ) -> Result<Option<Vec<usize>>> {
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

    /// A store without labels has its kinds in the order of its files, and the first is the one that is predicted.
    fn check_kinds(&self, dataset: &Dataset) -> Result<()> {
        let own = Vec::from_iter(
            self.recipe.iter().flat_map(|recipe| &recipe.encoding.kinds).map(|kind| &kind.name),
        );
        let found = Vec::from_iter(dataset.node_kinds.iter().map(|kind| &kind.name));
        let is_same = |(own, found): (&&String, &&String)| own.eq_ignore_ascii_case(found);
        ensure!(
            own.first().zip(found.first()).is_none_or(is_same),
            "the model's kinds of node are {}, and the store's are {}; give the folder of tables in its place, or \
             import files with the model's names, in that order",
            listed(own.iter().map(quoted)),
            listed(found.iter().map(quoted))
        );
        Ok(())
    }

    /// Refuses to score a store that has the later edges which the model's own data was spared.
    pub fn check_cutoff(&self, dataset: &Dataset) -> Result<()> {
        let Some((own, found)) = self.recipe.as_ref().zip(dataset.provenance.recipe.as_ref())
        else {
            return Ok(());
        };
        let Some(cutoff) = &own.schema.rules.edges_before else { return Ok(()) };
        let has_column =
            |name: &String| found.schema.edges.iter().any(|table| table.columns.contains_key(name));
        ensure!(
            found.schema.rules.edges_before.is_some()
                || !own.schema.keys_with(Role::Time).any(has_column),
            "the model's graph was imported with --edges-before {cutoff}, and this one with all its edges, which may \
             give labels away; import it with a date of its own"
        );
        Ok(())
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
