//! Finds nodes by their embeddings: new links, the scores of given pairs, and similar nodes.

use std::ops::Range;

use anyhow::{Context, Result};

use super::front::announce_placement;
use super::inference::progress;
use super::{Applied, Front};
use crate::config::Usage;
use crate::data::graph::Edge;
use crate::data::wording::{listed, quoted};
use crate::data::{Dataset, Links};
use crate::machine::Plan;
use crate::model::{Embeddings, Found, Model, Nearest, Thinning};

/// The best few candidates of each of some nodes.
pub struct Wanted<'a> {
    /// All of one kind. They may repeat.
    pub nodes: &'a [u32],
    pub count: usize,
    pub thinning: Thinning,
}

/// Refuses a model of labels. `asked` names what needs one of links.
pub fn check_link_model(model: &Model, asked: &str) -> Result<(), Usage> {
    let problem = || format!("{asked} needs a model of links; train one on data with --task links");
    model.description.links.as_ref().map(drop).ok_or_else(|| Usage(problem()))
}

/// The nodes of the kind with this name, or else of the first.
pub fn nodes_of_kind(dataset: &Dataset, name: Option<&str>) -> Result<Range<u32>> {
    let Some(name) = name else { return Ok(0..dataset.predicted_nodes() as u32) };
    let found = dataset.kind_ranges().find(|(kind, _)| kind.eq_ignore_ascii_case(name));
    found.map(|(_, nodes)| nodes).with_context(|| {
        let kinds = listed(dataset.node_kinds.iter().map(|kind| quoted(&kind.name)));
        Usage(match kinds.is_empty() {
            true => "the data has only one kind of node; drop --kind".to_owned(),
            false => format!("--kind {} is none of {kinds}", quoted(name)),
        })
    })
}

impl Applied<'_> {
    /// The model must be one of links.
    pub fn links(&self) -> &Links {
        self.dataset.links.as_ref().expect("the data has been read as the model's own was")
    }

    fn embed(
        &self,
        mut nodes: Vec<u32>,
        (thinning, for_cosines): (Thinning, bool),
        front: &mut dyn Front,
    ) -> Result<(Embeddings, Plan)> {
        nodes.sort_unstable();
        nodes.dedup();
        let on = (&self.dataset, &self.machine);
        let embedded = self.model.embed(on, thinning, nodes, for_cosines, &mut progress(front))?;
        announce_placement(embedded.1.placement, &self.machine, front);
        Ok(embedded)
    }

    fn find(
        &self,
        nearest: Nearest,
        way: (Thinning, bool),
        front: &mut dyn Front,
        found: Found,
    ) -> Result<Plan> {
        let needed = nearest.nodes.iter().copied().chain(nearest.candidates.clone());
        let (embeddings, plan) = self.embed(needed.collect(), way, front)?;
        let place = (&self.machine, plan.placement.tables);
        embeddings.find_nearest(place, nearest, &mut progress(front), found).map(|()| plan)
    }

    /// The best targets that each source has no link to yet.
    pub fn top_links(&self, wanted: Wanted, front: &mut dyn Front, found: Found) -> Result<Plan> {
        let Wanted { nodes, count, thinning } = wanted;
        let links = self.links();
        let left_out = &|source| links.known_targets(links.parts.len(), source);
        let nearest = Nearest { nodes, count, candidates: links.ends.targets.clone(), left_out };
        self.find(nearest, (thinning, false), front, found)
    }

    /// The other nodes of `kind` whose embeddings have the highest cosines with each one's.
    pub fn similar(
        &self,
        wanted: Wanted,
        kind: Range<u32>,
        front: &mut dyn Front,
        found: Found,
    ) -> Result<Plan> {
        let Wanted { nodes, count, thinning } = wanted;
        let nearest = Nearest { nodes, count, candidates: kind, left_out: &|node| vec![node] };
        self.find(nearest, (thinning, true), front, found)
    }

    pub fn score_pairs(
        &self,
        pairs: &[Edge],
        thinning: Thinning,
        front: &mut dyn Front,
    ) -> Result<(Vec<f32>, Plan)> {
        let (embeddings, plan) = self.embed(pairs.concat(), (thinning, false), front)?;
        Ok((pairs.iter().map(|&pair| embeddings.score(pair)).collect(), plan))
    }
}
