//! The update that touches only the weights of the features that a step uses.

use vrgnn::backend::Precision;
use vrgnn::backend::cpu::Cpu;
use vrgnn::config::ModelKind;
use vrgnn::train::Task;

use super::combinations::sparse_combinations;
use super::settings;
use super::steps::follow_and_inspect;
use crate::oracle::model::{Parameters, is_trained};

#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    Dense,
    Lazy,
    Skipped,
}

/// What becomes of each trained value, in the order of the tensors' names.
pub fn updates(task: &Task, gradients: &Parameters) -> Vec<Update> {
    let step = &task.shape.model.layers[0].steps[0];
    let prefixes = [&step.name].into_iter().chain(&step.residual_name);
    let lazy = prefixes.filter(|_| task.lazy_rows().is_some());
    let lazy = Vec::from_iter(lazy.map(|prefix| format!("{prefix}.weight")));
    let tensors = task.architecture().tensors();
    let mut updates = Vec::new();
    for (name, values) in gradients.iter().filter(|(name, _)| is_trained(name)) {
        if !lazy.contains(name) {
            updates.extend(values.iter().map(|_| Update::Dense));
            continue;
        }
        let columns = tensors.iter().find(|tensor| tensor.name == *name).unwrap().shape[1];
        // GAT makes its residual in the same product as its heads.
        let together = if task.config.model == ModelKind::Gat {
            &lazy[..]
        } else {
            std::slice::from_ref(name)
        };
        let is_touched = |column: usize| {
            let of = |name: &String| gradients[name][column..].iter().step_by(columns);
            together.iter().flat_map(of).any(|&gradient| gradient != 0.0)
        };
        let update = |column| if is_touched(column) { Update::Lazy } else { Update::Skipped };
        updates.extend(Vec::from_iter((0..columns).map(update)).repeat(values.len() / columns));
    }
    updates
}

/// Gives how many values had each kind of update.
fn follow_lazily(backend: &mut impl vrgnn::backend::Backend, every: usize) -> [usize; 3] {
    let mut counts = [0; 3];
    for (recipe, flags) in sparse_combinations().into_iter().step_by(every) {
        let flags = format!("{flags} --lazy-adam");
        let task = Task::new(&recipe.build(), &settings(&flags)).unwrap();
        follow_and_inspect(backend, recipe, &flags, &mut |_, gradients| {
            updates(&task, gradients).into_iter().for_each(|update| counts[update as usize] += 1);
        });
    }
    counts
}

#[test]
fn the_cpu_follows_the_oracle() {
    for precision in [Precision::F32, Precision::Bf16] {
        let counts = follow_lazily(&mut Cpu::new(precision), 1);
        assert!(counts.iter().all(|&count| count > 1000), "{counts:?}");
    }
}

#[test]
#[cfg(feature = "cuda")]
fn the_emulator_follows_the_oracle() {
    let counts = follow_lazily(&mut crate::emulator::open(Precision::F32), 5);
    assert!(counts.iter().all(|&count| count > 100), "{counts:?}");
}
