//! Makes the graph of a source's listed edges, and says what became of them.

use anyhow::{Result, bail};
use vrgnn_store::edge_weights::summed_weights;
use vrgnn_store::options::{COUNT, NO_WEIGHTS};
use vrgnn_store::wording::counted;
use vrgnn_store::{Dropped, Graph, Listing, graph};

use super::edge_kinds::EdgeKinds;
use super::{Importer, Parts};

impl Importer<'_> {
    pub(super) fn graph(&mut self, parts: &mut Parts) -> Result<(Graph, Listing, Dropped)> {
        let edges = std::mem::take(&mut parts.edges);
        let spill = &self.workspace.spill;
        let weights = match (parts.weights.take(), self.rules.edge_weight.as_deref()) {
            (None, None | Some(NO_WEIGHTS)) => None,
            (None, Some(name)) if name == COUNT || edges.is_empty() => {
                Some(spill.collect(edges.iter().map(|_| 1.0))?)
            }
            (None, Some(_)) => bail!(
                "this layout has no weights for --edge-weight; give `{COUNT}`, or write the graph as arrays or tables"
            ),
            (weights, _) => weights,
        };
        let directed = self.rules.is_directed() && !parts.is_symmetric;
        if self.rules.is_directed() && !directed {
            self.note(
                "the source lists each edge once and means it both ways, so --directed keeps both",
            );
        }
        let kinds = parts.edge_kinds.take().and_then(EdgeKinds::finish);
        let has_only_directions = kinds.is_none() && weights.is_none();
        let graph::Built { mut graph, dropped, listed_counts } = graph::build(
            parts.nodes,
            &edges,
            directed,
            has_only_directions && !parts.is_symmetric,
            self.workspace,
        )?;
        graph.weights = weights
            .as_ref()
            .map(|listed| summed_weights(&graph, &edges, listed, directed, spill))
            .transpose()?;
        let listing = match has_only_directions || (parts.is_symmetric && kinds.is_none()) {
            true => Listing { counts: listed_counts, ..Listing::default() },
            false => {
                let kinds = kinds.as_ref().map(|(names, numbers)| (names.clone(), &numbers[..]));
                Listing::of(&graph, &edges, kinds, weights.as_deref(), spill)?
            }
        };
        let dropped = Dropped { dangling_edges: parts.dangling_edges, ..dropped };
        self.note_dropped(dropped, parts.weightless_edges, &graph, &listing);
        Ok((graph, listing, dropped))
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
