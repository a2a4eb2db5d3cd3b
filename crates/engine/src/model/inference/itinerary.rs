//! A reach on the device, cut into chunks beforehand, so that inference needs nothing from the host.

use std::ops::Range;

use anyhow::Result;

use crate::backend::Memory;
use crate::model::scaling::LOAD_VALUES;
use crate::model::{Chunk, Reach};

/// The nodes of one chunk.
#[derive(Clone)]
pub struct Leg {
    /// Their places in [`Reach::outward`].
    pub places: Range<usize>,
    /// Which of the itinerary's counts is theirs.
    number: usize,
    /// Which list of targets they are from, and where in it they start, if they are targets.
    pub list: usize,
    pub start_in_list: usize,
}

pub struct Itinerary<M: Memory> {
    /// As [`Reach::outward`].
    nodes: M::Buffer<u32>,
    counts: M::Buffer<u32>,
    /// By distance from the targets.
    pub legs: Vec<Vec<Leg>>,
}

impl<M: Memory> Itinerary<M> {
    pub fn new(memory: &mut M, graph_nodes: usize) -> Result<Self> {
        let nodes = memory.allocate(graph_nodes)?;
        Ok(Itinerary { nodes, counts: memory.allocate(0)?, legs: Vec::new() })
    }

    /// No node may be a target twice. It ends any recording's right to read the itinerary.
    pub fn follow(&mut self, memory: &mut M, reach: &Reach, chunk: &Chunk<M>) -> Result<()> {
        let reached = reach.sizes().last().unwrap_or(0);
        let mut nodes = reach.outward();
        for start in (0..reached).step_by(LOAD_VALUES) {
            let piece = Vec::from_iter(nodes.by_ref().take(LOAD_VALUES));
            memory.write(&mut self.nodes, start, &piece)?;
        }

        let mut counts = Vec::new();
        let mut cut = |lens: &[usize]| {
            let mut legs = Vec::new();
            let mut nodes = reach.outward();
            let mut start = 0;
            for (list, &len) in lens.iter().enumerate() {
                let list_start = start;
                for count in chunk.cuts(len, nodes.by_ref().take(len)) {
                    let places = start..start + count;
                    legs.push(Leg {
                        places,
                        number: counts.len(),
                        list,
                        start_in_list: start - list_start,
                    });
                    counts.push(count as u32);
                    start += count;
                }
            }
            legs
        };
        self.legs = vec![cut(&Vec::from_iter(reach.targets().iter().map(Vec::len)))];
        self.legs.extend(reach.sizes().skip(1).map(|size| cut(&[size])));
        self.counts = memory.upload(&counts)?;
        Ok(())
    }

    /// Copies a leg's nodes, and their number.
    pub fn copy_leg(&self, memory: &mut M, leg: &Leg, [nodes, count]: [&mut M::Buffer<u32>; 2]) {
        memory.copy_part((&self.nodes, leg.places.clone()), nodes, 0);
        memory.copy_part((&self.counts, leg.number..leg.number + 1), count, 0);
    }
}
