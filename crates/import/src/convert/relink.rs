//! Gives `--task links` to a finished data set, whose original files are not at hand.

use anyhow::{Result, ensure};
use vrgnn_store::schema::Role;
use vrgnn_store::{Dataset, Labels, Recipe, Rules, Split};

use super::Importer;
use super::adjacency::Listed;

impl Importer<'_> {
    /// A finished data set, with its links split in place of its nodes.
    pub fn relink(mut self, mut dataset: Dataset) -> Result<Dataset> {
        self.refuse_flags_of_other_task()?;
        let Recipe { mut schema, number_names, encoding } = dataset.recipe();
        let counts_edges = schema.edges.iter().any(|table| table.count_rows)
            || schema.keys_with(Role::Summary).next().is_some()
            || dataset.provenance.options.rules.degree_features == Some(true);
        ensure!(
            !counts_edges,
            "its features were made from all its edges, and would give held-out links away; import the original files with --task links"
        );
        let spill = &self.workspace.spill;
        let Dataset { graph, listing, .. } = &dataset;
        let entries = || listing.entries(graph);
        let weights = graph.weights.as_ref().map(|_| spill.collect(entries().map(|it| it.weight)));
        let kinds = listing.kinds.as_ref().map(|kinds| spill.collect(kinds.iter().copied()));
        let edges = Listed {
            edges: spill.collect(entries().map(|entry| [entry.source, entry.target]))?,
            weights: weights.transpose()?,
            kinds: kinds.transpose()?.map(|kinds| (listing.kind_names.clone(), kinds)),
            is_symmetric: false,
        };
        let Rules { task, link_kind, split_shares, split_seed, val_edges, test_edges, .. } =
            self.rules;
        let stored = dataset.provenance.options.rules.clone();
        self.rules =
            Rules { task, link_kind, split_shares, split_seed, val_edges, test_edges, ..stored };
        self.schema = Some(schema.clone());
        let only_kind = dataset.provenance.only_edge_kind.as_deref();
        let split = self.split_links(edges, dataset.node_names(), only_kind, None)?;

        let nodes = graph.nodes();
        (dataset.graph, dataset.listing, _) =
            split.training.graph(nodes, &self.rules, self.workspace)?;
        dataset.links = Some(split.links);
        dataset.labels =
            Labels::Single(spill.collect(std::iter::repeat_n(-1, nodes))?.into_array()?);
        dataset.class_names.clear();
        dataset.target_offsets.clear();
        dataset.splits = vec![Split::from([0; 3].map(|_| Vec::new()))];
        dataset.metric = None;
        schema.rules = self.rules.clone();
        dataset.provenance.recipe = Some(Recipe { schema, number_names, encoding });
        dataset.provenance.options.rules = self.rules;
        dataset.provenance.class_numbers = None;
        dataset.provenance.notes = self.notes;
        Ok(dataset)
    }
}
