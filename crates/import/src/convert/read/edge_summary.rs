//! Features of a node from the edge table's rows that name it.

use anyhow::Result;
use vrgnn_store::IdLookup;
use vrgnn_store::buffer::Buffer;
use vrgnn_store::graph::Edge;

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
    /// What its features' names begin with.
    prefix: String,
    /// Under `--task links` the rows wait here until the split is known.
    waiting: Option<WaitingRows>,
}

struct WaitingRows {
    ends: Buffer<Edge>,
    /// Each one's place among the edges, or [`NO_EDGE`].
    places: Buffer<usize>,
    numbers: Buffer<f64>,
}

/// The place of a row that is dropped, and so is no edge.
pub const NO_EDGE: usize = usize::MAX;

impl EdgeSummary {
    pub fn new(
        headings: Vec<String>,
        prefix: String,
        nodes: usize,
        importer: &Importer,
    ) -> Result<Self> {
        let spill = &importer.workspace.spill;
        let totals = spill.zeros(nodes * WAYS.len() * (1 + FIGURES.len() * headings.len()))?;
        let waiting = importer.rules.is_of_links().then(|| WaitingRows {
            ends: spill.empty(),
            places: spill.empty(),
            numbers: spill.empty(),
        });
        Ok(EdgeSummary { headings, totals, prefix, waiting })
    }

    /// `place` is the row's among the edges.
    pub fn take(&mut self, edge: Edge, place: usize, numbers: &[f64]) -> Result<()> {
        let Some(waiting) = &mut self.waiting else {
            self.add(edge, numbers);
            return Ok(());
        };
        waiting.ends.push(edge)?;
        waiting.places.push(place)?;
        waiting.numbers.extend(numbers)
    }

    /// Leaves out the waiting rows whose edges have a 1.
    pub fn finish_without(mut self, importer: &Importer, is_held_out: &[u8]) -> Result<Numbers> {
        let width = self.headings.len();
        if let Some(WaitingRows { ends, places, numbers }) = self.waiting.take() {
            for row in (0..ends.len()).filter(|&row| is_held_out.get(places[row]) != Some(&1)) {
                self.add(ends[row], &numbers[row * width..][..width]);
            }
        }
        self.finish(importer)
    }

    fn way_len(&self) -> usize {
        1 + FIGURES.len() * self.headings.len()
    }

    /// A row counts for each end that is known. `numbers` has one for each column, or NaN.
    fn add(&mut self, edge: Edge, numbers: &[f64]) {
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

    pub fn finish(mut self, importer: &Importer) -> Result<Numbers> {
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
        let prefix = self.prefix;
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
