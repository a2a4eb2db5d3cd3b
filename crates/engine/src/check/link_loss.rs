//! Cases for `link_loss`.

use anyhow::Result;

use super::{
    Loaded, Output, POISON, Random, Size, Table, Tolerance, ensure_untouched, loaded,
    poisoned_matrix,
};
use crate::backend::{Backend, Clock, GROUP_LINKS, LinkBatch, LinkBounds, LinkLoss, Precision};

const STEPS_PER_EPOCH: u32 = 3;
const STEP: u32 = 7;
/// No value of an embedding is nearer to 0, but in the row that has no direction.
const LEAST_VALUE: f32 = 0.25;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub links: Size,
    /// The other ranks' links.
    pub other_links: usize,
    pub negatives: usize,
    pub nodes: usize,
    pub width: usize,
    pub temperature: f32,
}

impl Shape {
    pub fn bounds(self) -> LinkBounds {
        let Shape { links, negatives, nodes: graph_nodes, .. } = self;
        LinkBounds { links: links.capacity, negatives, graph_nodes, has_every_node: true }
    }
}

pub fn shapes() -> Vec<Shape> {
    [
        (Size::full(1), 0, 1, 3, 2, 1.0),
        (Size::new(0, 4), 1, 5, 9, 8, 0.1),
        (Size::new(37, 40), 0, 7, 30, 3, 0.1),
        (Size::full(70), 75, 65, 200, 41, 0.5),
        (Size::full(512), 0, 16, 100, 16, 0.02),
        (Size::new(513, 1100), 0, 33, 400, 20, 0.1),
        (Size::full(1700), 0, 9, 300, 8, 0.1),
        (Size::new(130, 140), 0, 256, 700, 128, 0.1),
        (Size::full(20), 0, 700, 900, 70, 0.1),
        (Size::full(9), 0, 12, 40, 602, 0.1),
    ]
    .map(|(links, other_links, negatives, nodes, width, temperature)| Shape {
        links,
        other_links,
        negatives,
        nodes,
        width,
        temperature,
    })
    .into()
}

pub struct Case {
    pub shape: Shape,
    /// Row 0 is all zeros.
    pub embeddings: Table,
    /// The row of each slot.
    pub slots: Vec<u32>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let value = |row: usize, _| {
            let value = random.between(LEAST_VALUE - 1.0, 1.0 - LEAST_VALUE);
            if row == 0 { 0.0 } else { value + LEAST_VALUE.copysign(value) }
        };
        let embeddings =
            Table::from_fn(Precision::F32, Size::full(shape.nodes), shape.width, value);
        let slots = (0..shape.bounds().slots_of(shape.links.live))
            .map(|_| random.below(shape.nodes) as u32);
        Case { shape, embeddings, slots: slots.collect() }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { links, other_links, negatives, nodes, width, temperature } = self.shape;
        let bounds = self.shape.bounds();
        let shared = links.live + other_links;
        let mut batch = LinkBatch::new(backend, bounds)?;
        backend.fill_bytes(&mut batch.slots.columns, POISON);
        backend.write(&mut batch.slots.columns, 0, &self.slots)?;
        let counts = [links.live, shared, self.slots.len(), nodes].map(|count| count as u32);
        backend.write(&mut batch.counts, 0, &counts)?;
        let embeddings = self.embeddings.load(backend)?;
        let clock = Clock::new(backend, STEP)?;

        // An error in a cosine grows by the scale on its way into a probability, and then once more.
        let scale = 1.0 / temperature;
        let of_loss = Tolerance::of_sum(
            width + negatives + links.live,
            2.0 * scale + (negatives as f32).ln(),
        );
        let uses = links.live.min(GROUP_LINKS);
        let of_term = scale * (1.0 + scale) / (shared as f32 * LEAST_VALUE * (width as f32).sqrt());
        let of_gradient =
            Tolerance::of_sum(width + negatives + uses, of_term * (2 + uses / negatives) as f32);
        let rows = Size::new(self.slots.len(), bounds.slots());
        let precision = backend.precision();
        loaded(
            (
                backend.filled(STEPS_PER_EPOCH as usize, POISON)?,
                poisoned_matrix(backend, precision, rows, width)?,
            ),
            move |backend: &mut B, (losses, gradient)| {
                backend.link_loss(LinkLoss {
                    batch: &batch,
                    embeddings: &embeddings,
                    temperature,
                    clock: &clock,
                    losses,
                    steps_per_epoch: STEPS_PER_EPOCH,
                    gradient,
                });
            },
            move |backend, (losses, gradient)| {
                let mut losses: Vec<f32> = backend.read(losses, STEPS_PER_EPOCH as usize)?;
                let loss = losses.remove((STEP % STEPS_PER_EPOCH) as usize);
                ensure_untouched("losses", &losses)?;
                let gradient =
                    Output::matrix(backend, "gradient", gradient, rows.live, of_gradient)?;
                Ok(vec![Output::vector("loss", [loss], of_loss), gradient])
            },
        )
    }
}
