//! Where a job keeps the arrays that grow with the graph. No choice here changes any result.

use serde::Serialize;

use super::Machine;
use crate::backend::Home::{self, Device, Overflow, Staged};
use crate::config::PlacementChoice;

/// Smaller chunks would save next to nothing.
const LEAST_CHUNK_ROWS: usize = 32;

/// For a GPU that holds everything. A narrow layer on fewer rows takes little longer than its launches.
const ROOMY_CHUNK_ROWS: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Placement {
    /// If staged, they are read from the store and scaled on the way.
    pub features: Home,
    /// The size of a cache on the device, in front of features in overflow memory.
    pub cached_rows: Option<usize>,
    pub preaggregated: Home,
    /// The estimator's histories or moving averages. Never staged.
    pub histories: Home,
    /// The graph's neighbour lists. Never staged.
    pub edges: Home,
    /// What inference keeps between layers.
    pub tables: Home,
    /// The nodes that inference takes at a time.
    pub chunk_rows: usize,
}

/// What a job's first layer asks of a placement.
#[derive(Clone, Copy)]
pub struct FeatureNeeds {
    /// What a row of a feature cache takes, if the job can use one.
    pub cached_row_bytes: Option<usize>,
    /// Whether dense rows are better made a batch at a time, however much memory there is.
    pub stage: bool,
}

impl Placement {
    pub const fn resident(chunk_rows: usize) -> Self {
        Placement {
            features: Device,
            cached_rows: None,
            preaggregated: Device,
            histories: Device,
            edges: Device,
            tables: Device,
            chunk_rows,
        }
    }

    /// All that the machine allows, fastest first. A cache starts empty.
    pub(super) fn candidates(machine: &Machine, needs: FeatureNeeds) -> Vec<Self> {
        let on_gpu = machine.gpu().is_some();
        let cached = (Overflow, needs.cached_row_bytes.map(|_| 0));
        // The CPU addresses files directly, so it stages only to spare writing a scaled copy.
        let (mut features, any, edges): (_, &[Home], &[Home]) = match on_gpu {
            true => (
                vec![(Device, None), cached, (Overflow, None), (Staged, None)],
                &[Device, Overflow, Staged],
                &[Device, Overflow],
            ),
            false => (
                vec![(Device, None), (Staged, None), (Overflow, None)],
                &[Device, Overflow],
                &[Device],
            ),
        };
        let (only, tables) = match machine.placement {
            PlacementChoice::Auto => (needs.stage.then_some(Staged), any),
            PlacementChoice::Resident => (Some(Device), &any[..1]),
            PlacementChoice::Overflow => (Some(Overflow), &any[1..2]),
            PlacementChoice::Staged => (Some(Staged), &any[any.len() - 1..]),
        };
        features.retain(|(home, _)| only.is_none_or(|only| only == *home));
        features.dedup();

        // What is varied first is given up last.
        let all = vec![Placement::resident(0)];
        let all = vary(all, edges, |placement, home| placement.edges = home);
        let all = vary(all, &any[..2], |placement, home| placement.histories = home);
        let all = vary(all, &features, |it, choice| (it.features, it.cached_rows) = choice);
        let all = vary(all, any, |placement, home| placement.preaggregated = home);
        let all = vary(all, tables, |placement, home| placement.tables = home);
        let chunks = std::iter::successors(Some(machine.chunk_rows()), |rows| Some(rows / 8));
        let chunks = Vec::from_iter(chunks.take_while(|&rows| rows >= LEAST_CHUNK_ROWS));
        let mut all = vary(all, &chunks, |placement, rows| placement.chunk_rows = rows);
        if on_gpu && all[0] == Placement::resident(chunks[0]) {
            all.insert(0, Placement::resident(ROOMY_CHUNK_ROWS));
        }
        all
    }

    /// A sentence for the user.
    pub fn describe(&self, machine: &Machine) -> String {
        let on_gpu = machine.gpu().is_some();
        let place =
            |home| if on_gpu && home == Overflow { "in pinned host memory" } else { "on disk" };
        let features = match (self.features, self.cached_rows) {
            (Device, _) => None,
            (Staged, _) => Some("features staged from the store".to_owned()),
            (Overflow, None) => Some(format!("features {}", place(Overflow))),
            (Overflow, Some(rows)) => {
                Some(format!("features {} behind a cache of {rows} rows", place(Overflow)))
            }
        };
        let others = [
            ("preaggregated features", self.preaggregated),
            ("the estimator's state", self.histories),
            ("edges", self.edges),
            ("evaluation's tables", self.tables),
        ];
        let moved = others.into_iter().filter(|&(_, home)| home != Device);
        let moved = moved.map(|(name, home)| format!("{name} {}", place(home)));
        let mut clauses = Vec::from_iter(features.into_iter().chain(moved));
        let rest = if clauses.is_empty() { "everything" } else { "the rest" };
        clauses.push(format!("{rest} {}", if on_gpu { "on the GPU" } else { "in memory" }));
        format!("placement: {}", clauses.join(", "))
    }
}

/// Each placement with each option in turn.
fn vary<T: Copy>(
    all: Vec<Placement>,
    options: &[T],
    set: impl Fn(&mut Placement, T),
) -> Vec<Placement> {
    let with = |mut placement, option| {
        set(&mut placement, option);
        placement
    };
    all.into_iter().flat_map(|it| options.iter().map(move |&option| with(it, option))).collect()
}
