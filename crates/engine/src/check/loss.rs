//! Cases for `loss`.

use anyhow::Result;
use vrgnn_store::Labels;

use super::{
    Loaded, Output, POISON, ROW_SHAPES, Random, Size, Step, Table, Tolerance, ensure_untouched,
    loaded, poisoned_matrix,
};
use crate::backend::{Backend, Loss, Precision, Targets};

const STEPS_PER_EPOCH: u32 = 7;

#[derive(Clone, Copy, Debug)]
pub enum Task {
    Single,
    /// Each entry is unknown with this probability.
    Multi {
        unknown: f32,
    },
    /// A third of them are unknown.
    Quantities,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub rows: Size,
    pub classes: usize,
    pub task: Task,
    pub largest_logit: f32,
    pub weighted: bool,
    /// The whole batch's `Σ w`, if the rows are one rank's share of it.
    pub total_weight: Option<f32>,
}

pub fn shapes() -> Vec<Shape> {
    let shape = |(rows, classes), task, largest_logit| Shape {
        rows,
        classes,
        task,
        largest_logit,
        weighted: false,
        total_weight: None,
    };
    let mut shapes: Vec<Shape> =
        [0.0, 1.0].map(|unknown| shape(ROW_SHAPES[2], Task::Multi { unknown }, 4.0)).into();
    for task in [Task::Single, Task::Multi { unknown: 0.3 }] {
        shapes.extend(ROW_SHAPES.map(|size| shape(size, task, 4.0)));
        // The exponential of these logits overflows.
        shapes.push(shape((Size::new(50, 60), 2), task, 200.0));
    }
    let weighted = shapes.iter().skip(1).step_by(2).map(|&shape| Shape { weighted: true, ..shape });
    let mut shapes: Vec<Shape> = weighted.chain(shapes.iter().copied()).collect();
    shapes.extend(ROW_SHAPES.map(|size| shape(size, Task::Quantities, 1.0)));
    shapes
        .push(Shape { total_weight: Some(9000.5), ..shape(ROW_SHAPES[3], Task::Quantities, 1.0) });
    // A whole batch's total exceeds the rows' own, or is 0 if no label is known.
    for (task, total) in [(Task::Single, 300.5), (Task::Multi { unknown: 0.3 }, 9000.5)] {
        for (weighted, total) in [(false, total), (true, total), (false, 0.0), (true, 0.0)] {
            let total_weight = Some(total);
            shapes.push(Shape { weighted, total_weight, ..shape(ROW_SHAPES[3], task, 4.0) });
        }
    }
    shapes
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    pub logits: Table,
    pub labels: Labels,
    pub class_weights: Option<Vec<f32>>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { rows, classes, task, largest_logit, weighted, .. } = shape;
        let graph_nodes = 2 * rows.capacity;
        let labels = match task {
            Task::Single => {
                let labels = (0..graph_nodes).map(|_| random.below(classes) as i32);
                Labels::Single(Vec::from_iter(labels).into())
            }
            Task::Multi { unknown } => {
                let known = |_| (random.key().unit() > unknown).then(|| random.below(2) as i8);
                let entries = (0..graph_nodes * classes).map(known).map(|e| e.unwrap_or(-1));
                Labels::Multi(Vec::from_iter(entries).into())
            }
            Task::Quantities => {
                let quantity =
                    |_| if random.below(3) == 0 { f32::NAN } else { random.between(-0.5, 0.5) };
                Labels::Quantities(Vec::from_iter((0..graph_nodes * classes).map(quantity)).into())
            }
        };
        let logits = Table::from_fn(Precision::F32, rows, classes, |_, _| {
            random.between(-largest_logit, largest_logit)
        });
        let weights_len = if let Task::Single = task { classes } else { 2 * classes };
        let class_weights = weighted.then(|| random.floats(weights_len, 0.5, 3.0));
        Case { shape, step: Step::new(&[rows], graph_nodes, random), logits, labels, class_weights }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { rows, classes, largest_logit, .. } = self.shape;
        let step = self.step.load(backend)?;
        let logits = self.logits.load(backend)?;
        let (targets, terms) = match &self.labels {
            Labels::Single(labels) => (Targets::Single(backend.share(labels)?), rows.live),
            Labels::Multi(labels) => (Targets::Multi(backend.share(labels)?), rows.live * classes),
            Labels::Quantities(targets) => {
                (Targets::Quantities(backend.share(targets)?), rows.live * classes)
            }
        };
        let class_weights = self.class_weights.as_ref().map(|w| backend.upload(w)).transpose()?;
        let place = (self.step.number % STEPS_PER_EPOCH) as usize;
        let mut total_weights = None;
        if let Some(total) = self.shape.total_weight {
            let totals = total_weights.insert(backend.filled(STEPS_PER_EPOCH as usize, POISON)?);
            backend.write(totals, place, &[total])?;
        }
        let precision = backend.precision();
        let gradient = poisoned_matrix(backend, precision, rows, classes)?;
        loaded(
            (gradient, backend.filled(STEPS_PER_EPOCH as usize, POISON)?),
            move |backend: &mut B, (gradient, losses)| {
                backend.loss(Loss {
                    rows: step.rows(0),
                    logits: &logits,
                    targets: &targets,
                    class_weights: class_weights.as_ref(),
                    total_weights: total_weights.as_ref(),
                    clock: &step.clock,
                    losses,
                    steps_per_epoch: STEPS_PER_EPOCH,
                    gradient,
                });
            },
            move |backend, (gradient, losses)| {
                let mut losses = backend.read(losses, STEPS_PER_EPOCH as usize)?;
                let loss = losses.remove(place);
                ensure_untouched("losses", &losses)?;
                let of_loss = Tolerance::of_sum(terms, 2.0 * largest_logit);
                let of_gradient = Tolerance::of_sum(classes, largest_logit / terms as f32);
                Ok(vec![
                    Output::vector("loss", [loss], of_loss),
                    Output::matrix(backend, "gradient", gradient, rows.live, of_gradient)?,
                ])
            },
        )
    }
}
