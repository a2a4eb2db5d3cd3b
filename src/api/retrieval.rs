//! New links, the scores of pairs, and similar nodes, all by the user's ids.

use std::ops::Range;

use anyhow::Context;

use super::failure::failure;
use super::relay::Relay;
use super::{Dataset, Error, Model, Observer, Settings};
use crate::config::Usage;
use crate::data::wording::quoted;
use crate::job::{Applied, Front, Purpose, Wanted, check_link_model, nodes_of_kind};
use crate::machine::Plan;
use crate::model::{Found, Thinning};

/// What [`Model::top_links`] and [`Model::similar`] give, column by column.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Matches {
    pub nodes: Vec<String>,
    /// From 1.
    pub ranks: Vec<u32>,
    pub targets: Vec<String>,
    pub scores: Vec<f32>,
    /// For the nodes and for the targets: whether every id of their kind is an integer.
    pub have_integer_ids: [bool; 2],
}

/// So many candidates for each of some nodes. The settings count as in a [`Prediction`](super::Prediction).
#[derive(Clone, Copy)]
pub struct Top<'a> {
    pub count: usize,
    /// By their ids. `None` is all.
    pub nodes: Option<&'a [String]>,
    pub settings: &'a Settings,
}

fn look_up(applied: &Applied, kind: &Range<u32>, ids: &[&String]) -> anyhow::Result<Vec<u32>> {
    let lookup = applied.dataset.node_names().lookup_like(kind.start)?;
    let sought = Vec::from_iter(ids.iter().map(|id| id.as_bytes()));
    let among = lookup.kind.as_ref().map_or(String::new(), |kind| format!(" of {}", quoted(kind)));
    let found = lookup.ids.find_each(&sought).zip(ids).map(|(node, id)| {
        let unknown = || Usage(format!("no node{among} has the id {}", quoted(id)));
        Ok(lookup.first + node.with_context(unknown)?)
    });
    found.collect()
}

impl Model {
    fn retrieve<T: Send>(
        &self,
        dataset: &Dataset,
        settings: &Settings,
        observer: &mut dyn Observer,
        work: impl FnOnce(&Applied, Thinning, &mut dyn Front) -> anyhow::Result<T> + Send,
    ) -> Result<T, Error> {
        settings.run(|config| {
            let relay = &mut Relay::new(observer);
            let applied =
                Applied::new(&self.0, dataset.for_job(), Purpose::Prediction, config, relay)?;
            work(&applied, Thinning::new(settings.0.flags.eval_fanout, config.seed), relay)
        })
    }

    /// Does what `vrgnn predict --top` does with a model of links.
    pub fn top_links(
        &self,
        dataset: &Dataset,
        top: Top,
        observer: &mut dyn Observer,
    ) -> Result<Matches, Error> {
        check_link_model(&self.0, "this").map_err(failure)?;
        self.retrieve(dataset, top.settings, observer, |applied, thinning, front| {
            let ends = &applied.links().ends;
            top.matches(applied, [&ends.sources, &ends.targets], thinning, |wanted, found| {
                applied.top_links(wanted, front, found)
            })
        })
    }

    /// Does what `vrgnn similar` does, among the nodes of this kind or else of the first.
    pub fn similar(
        &self,
        dataset: &Dataset,
        top: Top,
        kind: Option<&str>,
        observer: &mut dyn Observer,
    ) -> Result<Matches, Error> {
        self.retrieve(dataset, top.settings, observer, |applied, thinning, front| {
            let kind = nodes_of_kind(&applied.dataset, kind)?;
            top.matches(applied, [&kind; 2], thinning, |wanted, found| {
                applied.similar(wanted, kind.clone(), front, found)
            })
        })
    }

    /// A score for each pair of a source's id and a target's.
    pub fn score_pairs(
        &self,
        dataset: &Dataset,
        pairs: &[[String; 2]],
        settings: &Settings,
        observer: &mut dyn Observer,
    ) -> Result<Vec<f32>, Error> {
        check_link_model(&self.0, "this").map_err(failure)?;
        self.retrieve(dataset, settings, observer, |applied, thinning, front| {
            let ends = &applied.links().ends;
            let ids = |end: usize| Vec::from_iter(pairs.iter().map(|pair| &pair[end]));
            let sources = look_up(applied, &ends.sources, &ids(0))?;
            let targets = look_up(applied, &ends.targets, &ids(1))?;
            let pairs = Vec::from_iter(sources.into_iter().zip(targets).map(Into::into));
            Ok(applied.score_pairs(&pairs, thinning, front)?.0)
        })
    }
}

impl Top<'_> {
    /// `kinds` are those of the nodes and of their candidates.
    fn matches(
        self,
        applied: &Applied,
        kinds: [&Range<u32>; 2],
        thinning: Thinning,
        find: impl FnOnce(Wanted, Found) -> anyhow::Result<Plan>,
    ) -> anyhow::Result<Matches> {
        anyhow::ensure!(self.count > 0, Usage("--top must be 1 or more".to_owned()));
        let names = applied.dataset.node_names();
        let nodes = &match self.nodes {
            Some(ids) => look_up(applied, kinds[0], &Vec::from_iter(ids))?,
            None => kinds[0].clone().collect(),
        };
        let have_integer_ids = kinds.map(|kind| names.are_integers(kind.clone()));
        let mut matches = Matches { have_integer_ids, ..Matches::default() };
        find(Wanted { nodes, count: self.count, thinning }, &mut |node, best| {
            for (target, rank) in best.iter().zip(1..) {
                matches.nodes.push(names.own_id(node).into_owned());
                matches.ranks.push(rank);
                matches.targets.push(names.own_id(target.node).into_owned());
                matches.scores.push(target.score);
            }
            Ok(())
        })?;
        Ok(matches)
    }
}
