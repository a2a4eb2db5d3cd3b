//! What follows from a task's links.

use rand::seq::SliceRandom;
use vrgnn_store::random::{Key, Purpose};

use super::Task;
use crate::backend::LinkBounds;
use crate::config::SamplerKind;
use crate::sampler::LinkPlan;

/// A full step with a slot for one node in this many reaches nearly all, and so takes all.
const SLOTS_OF_EVERY_NODE: usize = 4;

impl Task {
    /// `None` for labels.
    pub fn link_plan(&self) -> Option<LinkPlan> {
        let links = self.dataset.links.as_ref()?;
        let settings = self.config.link_settings();
        let mut bounds = LinkBounds {
            links: self.batch_size.div_ceil(self.world.size),
            negatives: settings.negatives,
            graph_nodes: self.dataset.graph.nodes(),
            has_every_node: false,
        };
        bounds.has_every_node = self.config.sampler == SamplerKind::Full
            && self.config.model.reads_edges()
            && SLOTS_OF_EVERY_NODE * bounds.slots_of(self.batch_size) >= bounds.graph_nodes;
        Some(LinkPlan {
            bounds,
            len: self.examples(),
            batch_size: self.batch_size,
            world: self.world,
            targets: links.ends.targets.clone(),
            popular: (settings.popular_negatives * settings.negatives as f64).round() as usize,
            key: Key::new(self.config.seed, Purpose::Negatives, self.world.rank),
            hides: settings.hides,
        })
    }

    pub(super) fn hides_links(&self) -> bool {
        self.link_plan().is_some_and(|plan| plan.hides)
    }

    /// The two ends of each training link, in the order that this key gives.
    pub(super) fn link_order(&self, key: Key) -> Option<Vec<u32>> {
        let links = self.dataset.links.as_ref()?;
        let mut order = Vec::with_capacity(self.examples());
        order.extend(links.of_part(0));
        order.shuffle(&mut key.stream());
        Some(order.into_flattened())
    }

    /// The nodes of evenly spaced links and negatives, as many as a step of one rank alone has.
    pub(super) fn made_up_link_nodes(&self) -> Option<Vec<u32>> {
        let LinkPlan { bounds, targets, .. } = self.link_plan()?;
        if bounds.has_every_node {
            return Some((0..bounds.graph_nodes as u32).collect());
        }
        let links = self.dataset.links.as_ref()?.of_part(0).step_by(self.steps_per_epoch as usize);
        let negatives = LinkBounds::groups(self.batch_size) * bounds.negatives;
        let spacing = targets.len().div_ceil(negatives);
        let mut nodes = Vec::from_iter(links.flatten().chain(targets.step_by(spacing)));
        nodes.sort_unstable();
        nodes.dedup();
        Some(nodes)
    }
}
