//! What import made of a source's edges.

use super::Dataset;

/// How a data set's graph stands to the edges that its source listed.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct EdgeReading {
    pub directed: bool,
    /// The column or array of the weights, or `count`.
    pub weights: Option<String>,
    /// These were dropped.
    pub self_loops: u64,
    /// These were merged with their first listing, and any weights were added.
    pub repeated_edges: u64,
    /// These were listed one way only, and now run both ways.
    pub mirrored_edges: u64,
}

impl Dataset {
    pub fn edge_reading(&self) -> EdgeReading {
        let provenance = &self.data.provenance;
        let weight_name = self.data.recipe().schema.weight_name().cloned();
        EdgeReading {
            directed: self.data.is_directed(),
            weights: self.data.graph.weights.as_ref().map(|_| weight_name.unwrap_or_default()),
            self_loops: provenance.dropped.self_loops,
            repeated_edges: provenance.dropped.repeated_edges,
            mirrored_edges: provenance.dropped.mirrored_edges,
        }
    }
}
