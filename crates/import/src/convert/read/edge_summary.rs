//! Features of a node from the edge table's rows that name it.

use anyhow::Result;
use vrgnn_store::IdLookup;
use vrgnn_store::buffer::Buffer;
use vrgnn_store::graph::Edge;
use vrgnn_store::workspace::Workspace;

use crate::convert::features::finite;
use crate::convert::unencoded::Numbers;
use crate::convert::{Importer, offsets};

/// By the node's end: a source's rows go out of it.
const WAYS: [&str; 2] = ["out", "in"];
const FIGURES: [&str; 3] = ["sum", "mean", "max"];

pub struct EdgeSummary {
    headings: Vec<String>,
    /// For each node and way: its rows, and then for each column the sum, the filled cells and the maximum.
    totals: Buffer<f64>,
}

impl EdgeSummary {
    pub fn new(headings: Vec<String>, nodes: usize, workspace: &Workspace) -> Result<Self> {
        let totals =
            workspace.spill.zeros(nodes * WAYS.len() * (1 + FIGURES.len() * headings.len()))?;
        Ok(EdgeSummary { headings, totals })
    }

    fn way_len(&self) -> usize {
        1 + FIGURES.len() * self.headings.len()
    }

    /// A row counts for each end that is known. `numbers` has one for each column, or NaN.
    pub fn add(&mut self, edge: Edge, numbers: &[f64]) {
        let len = self.way_len();
        for (way, node) in
            edge.into_iter().enumerate().filter(|&(_, node)| node != IdLookup::UNKNOWN)
        {
            let totals = &mut self.totals[(2 * node as usize + way) * len..][..len];
            totals[0] += 1.0;
            let cells = totals[1..].as_chunks_mut().0.iter_mut().zip(numbers);
            for ([sum, filled, largest], &number) in cells.filter(|(_, number)| !number.is_nan()) {
                *largest = if *filled == 0.0 { number } else { largest.max(number) };
                *sum += number;
                *filled += 1.0;
            }
        }
    }

    pub fn finish(mut self, importer: &Importer, prefix: &str) -> Result<Numbers> {
        let len = self.way_len();
        let width = WAYS.len() * len;
        for totals in self.totals.chunks_mut(len) {
            for [sum, filled, _] in totals[1..].as_chunks_mut().0 {
                *filled = *sum / filled.max(1.0);
            }
        }
        let nodes = self.totals.len() / width;
        let offsets = importer
            .feature_offsets(nodes, width, |node, column| self.totals[node * width + column]);
        let features = importer.workspace.features(nodes, width, |rows| {
            for (index, &total) in self.totals.iter().enumerate() {
                let node = index / width;
                let column = index % width;
                rows.set(
                    node,
                    column,
                    finite(total - offsets::at(&offsets, column), node, column)?,
                );
            }
            Ok(())
        })?;
        let mut names = Vec::new();
        for way in WAYS {
            names.push(format!("{prefix}{way}:count"));
            for heading in &self.headings {
                names.extend(FIGURES.map(|figure| format!("{prefix}{way}:{figure}({heading})")));
            }
        }
        Ok(Numbers { names: Some(names), offsets, ..Numbers::plain(features, nodes) })
    }
}
