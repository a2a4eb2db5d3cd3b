//! Cases for the moving average's lookup, decay and invalidate, apart and fused.

use anyhow::Result;

use super::{
    Loaded, LoadedStep, Output, POISON, Random, Size, Step, Table, Tolerance, cycle, loaded,
};
use crate::backend::{Backend, Beta, Memory, MovingAverage, MovingAverageStep, NONE, Slots};

/// When a step happens, and how its averages are kept.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub step: u32,
    pub beta: Beta,
    pub lifetime: u32,
    pub ring: bool,
}

impl Schedule {
    /// Half of these are rings. Most have entries from before a change of β.
    pub(super) fn hostile(index: usize) -> Self {
        const NEVER: u32 = u32::MAX;
        let (step, initial, halve_at, lifetime) = cycle(
            &[
                (23, 0.2, [20, 40], 8),
                (13, 0.6, [10, 12], 5),
                (20, 0.2, [20, 40], 1),
                (9, 1.0, [7, NEVER], 4),
                (0, 0.2, [NEVER; 2], 8),
                (6, 1.0, [NEVER; 2], 3),
                (3, 0.5, [0, 0], 8),
                (5000, 0.002, [2000, 4000], NEVER),
            ],
            index / 2,
        );
        let ring = index.is_multiple_of(2) && lifetime != NEVER;
        Schedule { step, beta: Beta { initial, halve_at }, lifetime, ring }
    }
}

/// A [`MovingAverage`] on the host, as earlier steps could have left it.
pub struct Averages {
    pub schedule: Schedule,
    pub slots: Slots,
    pub slot_of: Vec<u32>,
    pub owner: Vec<u32>,
    pub stamp: Vec<u32>,
    pub mass: Vec<f32>,
    pub mean: Table,
}

impl Averages {
    /// Some rows of `step` have a live entry, some an expired or an overwritten one, and some none.
    pub fn new(
        schedule: Schedule,
        step: &Step,
        graph_nodes: usize,
        width: usize,
        random: &mut Random,
    ) -> Self {
        let rows = step.levels[0];
        let chunks = schedule.lifetime as usize + 1;
        let (slots, count, mapped_nodes, owners) = match schedule.ring {
            true => {
                let count = chunks * rows.capacity;
                (Slots::Ring { chunk_rows: rows.capacity }, count, graph_nodes, count)
            }
            false => (Slots::PerNode, graph_nodes, 0, 0),
        };
        let (mut slot_of, mut owner) = (vec![NONE; mapped_nodes], vec![NONE; owners]);
        let (mut stamp, mut mass) = (vec![NONE; count], vec![0.0; count]);

        let mut pool = random.distinct(rows.live, graph_nodes);
        pool.extend(&step.nodes[..rows.live]);
        pool.sort_unstable();
        pool.dedup();
        let first_recent = schedule.step.saturating_sub(schedule.lifetime.min(12) + 3);
        let distant = [0, schedule.step / 2].into_iter().filter(|&old| old < first_recent);
        let earlier: Vec<u32> = distant.chain(first_recent..schedule.step).collect();
        for &written in &earlier {
            let most = (3 * pool.len() / earlier.len()).clamp(1, rows.live);
            let len = 1 + random.below(most);
            for (row, i) in random.distinct(len, pool.len()).into_iter().enumerate() {
                let node = pool[i as usize];
                let mut slot = node as usize;
                if schedule.ring {
                    slot = written as usize % chunks * rows.capacity + row;
                    (slot_of[node as usize], owner[slot]) = (slot as u32, node);
                }
                (stamp[slot], mass[slot]) = (written, random.between(0.05, 1.0));
            }
        }
        let mean = random.table(Size::full(count), width);
        Averages { schedule, slots, slot_of, owner, stamp, mass, mean }
    }

    pub(super) fn load<M: Memory>(&self, memory: &mut M, rows: Size) -> Result<MovingAverage<M>> {
        Ok(MovingAverage {
            slots: self.slots,
            lifetime: self.schedule.lifetime,
            slot_of: memory.upload(&self.slot_of)?,
            owner: memory.upload(&self.owner)?,
            stamp: memory.upload(&self.stamp)?,
            mass: memory.upload(&self.mass)?,
            mean: self.mean.load(memory)?,
            found: memory.filled(rows.capacity, POISON)?,
            previous_mass: memory.filled(rows.capacity, POISON)?,
        })
    }

    pub(super) fn operands<'a, M: Memory>(
        &self,
        step: &'a LoadedStep<M>,
        state: &'a mut MovingAverage<M>,
    ) -> MovingAverageStep<'a, M> {
        let beta = self.schedule.beta;
        MovingAverageStep { rows: step.rows(0), beta, clock: &step.clock, state }
    }
}

/// What a launch runs. Loading runs the stages before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Lookup,
    Decay,
    Invalidate,
    Fused,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub stage: Stage,
    pub rows: Size,
    pub graph_nodes: usize,
    pub schedule: Schedule,
}

pub fn shapes(stage: Stage) -> Vec<Shape> {
    let sizes = [(Size::new(70, 200), 500), (Size::full(37), 37), (Size::new(1, 3), 9)];
    let shape =
        |i, (rows, graph_nodes)| Shape { stage, rows, graph_nodes, schedule: Schedule::hostile(i) };
    let small = (0..16).flat_map(|i| sizes.map(|size| shape(i, size)));
    small.chain((0..2).map(|i| shape(i, (Size::new(9000, 9100), 20_000)))).collect()
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    pub averages: Averages,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { rows, graph_nodes, schedule, .. } = shape;
        let step = Step { number: schedule.step, ..Step::new(&[rows], graph_nodes, random) };
        Case { shape, averages: Averages::new(schedule, &step, graph_nodes, 1, random), step }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let step = self.step.load(backend)?;
        let mut state = self.averages.load(backend, self.shape.rows)?;
        let run = move |backend: &mut B, stage, state: &mut MovingAverage<B>| {
            let op = &mut self.averages.operands(&step, state);
            match stage {
                Stage::Lookup => backend.moving_average_lookup(op),
                Stage::Decay => backend.moving_average_decay(op),
                Stage::Invalidate => backend.moving_average_invalidate(op),
                Stage::Fused => backend.moving_average(op),
            }
        };
        let stage = self.shape.stage;
        for earlier in [Stage::Lookup, Stage::Decay] {
            if earlier < stage && stage != Stage::Fused {
                run(backend, earlier, &mut state);
            }
        }
        loaded(
            state,
            move |backend, state| run(backend, stage, state),
            |backend, state| self.read(backend, state),
        )
    }

    fn read<M: Memory>(&self, memory: &mut M, state: &MovingAverage<M>) -> Result<Vec<Output>> {
        let Shape { stage, rows, graph_nodes, schedule } = self.shape;
        // The rounding of 1 − β compounds once for each step of decay.
        let steps = schedule.lifetime.min(schedule.step) as usize;
        let tolerance = Tolerance::of_sum(steps * steps, 1.0);
        let mut outputs = vec![Output::exact("found", memory.read(&state.found, rows.capacity)?)];
        if stage >= Stage::Decay {
            let previous_mass = memory.read(&state.previous_mass, rows.live)?;
            outputs.push(Output::vector("previous mass", previous_mass, tolerance));
        }

        // What the next step would find. How dead entries are marked is the back end's business.
        let slot_of = memory.read(&state.slot_of, self.averages.slot_of.len())?;
        let owner = memory.read(&state.owner, self.averages.owner.len())?;
        let stamp = memory.read(&state.stamp, state.mean.rows)?;
        let mass = memory.read(&state.mass, state.mean.rows)?;
        let entry = |node: u32| {
            let slot = slot_of.get(node as usize).copied().unwrap_or(node);
            let written = *stamp.get(slot as usize)?;
            let owned = owner.get(slot as usize).is_none_or(|&owner| owner == node);
            let alive = schedule.step.checked_sub(written)? < schedule.lifetime;
            (owned && alive).then(|| (slot, written, mass[slot as usize]))
        };
        let entries: Vec<_> =
            (0..graph_nodes as u32).map(|node| entry(node).unwrap_or((NONE, NONE, 0.0))).collect();
        outputs.extend([
            Output::exact("slot by node", entries.iter().map(|entry| entry.0)),
            Output::exact("stamp by node", entries.iter().map(|entry| entry.1)),
            Output::vector("mass by node", entries.iter().map(|entry| entry.2), tolerance),
        ]);
        Ok(outputs)
    }
}
