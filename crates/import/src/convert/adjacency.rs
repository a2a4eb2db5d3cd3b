//! Makes the graph of a source's listed edges, and says what became of them.

use anyhow::{Result, bail};
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::edge_weights::summed_weights;
use vrgnn_store::graph::Edge;
use vrgnn_store::options::{COUNT, NO_WEIGHTS};
use vrgnn_store::wording::counted;
use vrgnn_store::workspace::Workspace;
use vrgnn_store::{Dropped, Graph, Links, Listing, NodeNames, Rules, graph};

use super::edge_kinds::EdgeKinds;
use super::{Importer, Parts};

/// The edges as the source lists them.
pub struct Listed {
    pub edges: Buffer<Edge>,
    /// These have one entry for each edge.
    pub weights: Option<Buffer<f32>>,
    pub kinds: Option<(Vec<String>, Buffer<u16>)>,
    /// Whether the source lists each edge one way, and means both.
    pub is_symmetric: bool,
}

impl Listed {
    /// Those for whose places `keeps` holds.
    pub fn only(&self, keeps: impl Fn(usize) -> bool, spill: &Spill) -> Result<Self> {
        let kept = || (0..self.edges.len()).filter(|&edge| keeps(edge));
        let weights = self.weights.as_ref().map(|all| spill.collect(kept().map(|edge| all[edge])));
        let kinds = self.kinds.as_ref().map(|(names, all)| {
            spill.collect(kept().map(|edge| all[edge])).map(|kinds| (names.clone(), kinds))
        });
        Ok(Listed {
            edges: spill.collect(kept().map(|edge| self.edges[edge]))?,
            weights: weights.transpose()?,
            kinds: kinds.transpose()?,
            is_symmetric: self.is_symmetric,
        })
    }

    pub fn graph(
        &self,
        nodes: usize,
        rules: &Rules,
        workspace: &Workspace,
    ) -> Result<(Graph, Listing, Dropped)> {
        let Listed { edges, weights, kinds, is_symmetric } = self;
        let spill = &workspace.spill;
        let directed = rules.is_directed() && !is_symmetric;
        let has_only_directions = kinds.is_none() && weights.is_none();
        let graph::Built { mut graph, dropped, listed_counts } =
            graph::build(nodes, edges, directed, has_only_directions && !is_symmetric, workspace)?;
        graph.weights = weights
            .as_ref()
            .map(|listed| summed_weights(&graph, edges, listed, directed, spill))
            .transpose()?;
        let listing = match has_only_directions || (*is_symmetric && kinds.is_none()) {
            true => Listing { counts: listed_counts, ..Listing::default() },
            false => {
                let kinds = kinds.as_ref().map(|(names, numbers)| (names.clone(), &numbers[..]));
                Listing::of(&graph, edges, kinds, weights.as_deref(), spill)?
            }
        };
        Ok((graph, listing, dropped))
    }
}

impl Importer<'_> {
    /// Takes all that the parts have of edges.
    pub(super) fn listed(&mut self, parts: &mut Parts) -> Result<Listed> {
        let edges = std::mem::take(&mut parts.edges);
        let weights = match (parts.weights.take(), self.rules.edge_weight.as_deref()) {
            (None, None | Some(NO_WEIGHTS)) => None,
            (None, Some(name)) if name == COUNT || edges.is_empty() => {
                Some(self.workspace.spill.collect(edges.iter().map(|_| 1.0))?)
            }
            (None, Some(_)) => bail!(
                "this layout has no weights for --edge-weight; give `{COUNT}`, or write the graph as arrays or tables"
            ),
            (weights, _) => weights,
        };
        if self.rules.is_directed() && parts.is_symmetric {
            self.note(
                "the source lists each edge once and means it both ways, so --directed keeps both",
            );
        }
        let kinds = parts.edge_kinds.take().and_then(EdgeKinds::finish);
        Ok(Listed { edges, weights, kinds, is_symmetric: parts.is_symmetric })
    }

    /// The graph that training reads, and under `--task links` the links.
    pub(super) fn graph(
        &mut self,
        parts: &mut Parts,
    ) -> Result<(Graph, Listing, Dropped, Option<Links>)> {
        let mut listed = self.listed(parts)?;
        let mut links = None;
        if self.rules.is_of_links() {
            let names =
                NodeNames { ids: parts.ids.as_ref(), kinds: &parts.node_kinds, nodes: parts.nodes };
            let only_kind = parts.only_edge_kind.as_deref();
            let split = self.split_links(listed, names, only_kind, parts.edge_keys.as_deref())?;
            for summary in std::mem::take(&mut parts.waiting_summaries) {
                parts.summaries.push(summary.finish_without(self, &split.is_held_out)?);
            }
            (listed, links) = (split.training, Some(split.links));
        }
        let (graph, listing, dropped) = listed.graph(parts.nodes, &self.rules, self.workspace)?;
        let dropped = Dropped { dangling_edges: parts.dangling_edges, ..dropped };
        self.note_dropped(dropped, parts.weightless_edges, &graph, &listing);
        Ok((graph, listing, dropped, links))
    }

    fn note_dropped(
        &mut self,
        dropped: Dropped,
        weightless: u64,
        graph: &Graph,
        listing: &Listing,
    ) {
        // A pair that is listed again under another kind is no repeat.
        let further_kinds = listing
            .counts
            .iter()
            .flat_map(|counts| counts.iter())
            .filter(|_| listing.kinds.is_some());
        let repeated = dropped.repeated_edges
            - further_kinds.map(|&count| u64::from(count.saturating_sub(1))).sum::<u64>();
        let summed = if graph.weights.is_some() { repeated } else { 0 };
        if summed > 0 {
            self.note(format!(
                "added the weights of {} to their first",
                counted(summed, "repeated edge")
            ));
        }
        let kinds = [
            (dropped.self_loops, "self loop"),
            (repeated - summed, "repeated edge"),
            (weightless, "weightless edge"),
            (dropped.dangling_edges, "dangling edge"),
        ];
        let counts: Vec<String> = kinds
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|&(count, kind)| counted(count, kind))
            .collect();
        if !counts.is_empty() {
            self.note(format!("dropped {}", counts.join(" and ")));
        }
        if dropped.mirrored_edges > 0 {
            let edges = counted(dropped.mirrored_edges, "edge");
            self.note(format!(
                "made symmetric {edges} listed one way only; --directed keeps edges as listed"
            ));
        }
        if graph.neighbors.is_empty() {
            self.note("warning: the graph has no edges");
        }
    }
}
