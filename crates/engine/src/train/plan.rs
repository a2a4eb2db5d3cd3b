//! The memory that a training run takes.

use anyhow::Result;
use vrgnn_store::padded;

use super::engine::Buffers;
use super::{FirstLayer, Task};
use crate::backend::cpu::link_loss_scratch_bytes;
use crate::backend::{Home, Memory, Part};
use crate::config::{Config, EstimatorKind, SamplerKind};
use crate::machine::{DoesNotFit, FeatureNeeds, Machine, Plan};
use crate::model::{loading_bytes, working_bytes};

/// Under the fastest placement that fits, or else the nearest miss.
pub fn plan(task: &Task, machine: &Machine) -> Result<Plan> {
    let plan = plan_beside_shelf(task, machine)?;
    // What is on the shelf counts as taken, and must not cost the run its fastest placement.
    match !plan.is_fastest && task.shelf.clear() {
        true => plan_beside_shelf(task, machine),
        false => Ok(plan),
    }
}

fn plan_beside_shelf(task: &Task, machine: &Machine) -> Result<Plan> {
    let (architecture, nodes) = (task.architecture(), task.dataset.graph.nodes());
    let scored = task.split().parts().iter().map(|part| part.len()).sum();
    let row_bytes = padded(architecture.features) * machine.precision.bytes();
    // The other first layers read too many rows to collect, or each only once.
    let cached_row_bytes = (task.shape.first_layer == FirstLayer::Sampled
        && !task.shape.model.layers[0].is_sparse())
    .then_some(row_bytes);
    let reads_dense = task.feature_readers().iter().any(|layer| !layer.is_sparse());
    let stage = reads_dense && task.subject().is_too_sparse_to_copy();
    Plan::choose(machine, FeatureNeeds { cached_row_bytes, stage }, |planner, placement| {
        let task = task.placed(task.config.clone(), placement)?;
        Buffers::new(planner, &task)?.rehearse(planner);
        let plans = [&task.inference, &task.shape.model];
        planner.add_working(working_bytes(
            &task.description,
            &plans,
            machine,
            task.evaluated_subject(),
            scored,
        ));
        // The current and the best weights, and two more copies while a model is written. Sparse
        // aggregates are made before any of those.
        let copies = architecture.flat_len().saturating_mul(4 * 4);
        planner.add_working(copies.max(task.shape.preaggregated_bounds.map_or(0, loading_bytes)));
        if let Some(links) = task.link_plan() {
            // An epoch's order, and the next one's.
            planner.add_working(16 * task.examples());
            if machine.gpu().is_some() {
                planner.account_to(Part::Evaluation);
                let values = nodes * padded(architecture.classes);
                match placement.tables {
                    Home::Device => planner.allocate::<f32>(values)?,
                    _ => planner.allocate_overflow::<f32>(values)?,
                };
            } else {
                planner.add_working(link_loss_scratch_bytes(links.bounds, architecture.classes));
            }
        }
        // What is made once on the host: FastGCN's scores, and the ranking for the cache.
        planner.add_working(16 * nodes * usize::from(task.config.sampler == SamplerKind::Fastgcn));
        planner.add_working(4 * nodes * usize::from(placement.cached_rows.is_some()));
        // A step's nodes, if the host stages their rows.
        planner.add_working(4 * task.shape.hops.last().map_or(0, |hop| hop.capacity.sources));
        Ok(())
    })
}

/// As [`plan`], but a task that cannot fit is refused, with an estimator that would if there is one.
pub(super) fn fitting_plan(task: &Task, machine: &Machine) -> Result<Plan> {
    let chosen = plan(task, machine)?;
    let Err(mut error) = chosen.check(machine) else { return Ok(chosen) };
    if let Some(refusal) = error.downcast_mut::<DoesNotFit>() {
        let config = || task.config.clone();
        let remedies = [
            ("--estimator spsc", Config { estimator: EstimatorKind::Spsc, ..config() }),
            ("--estimator plain", Config { estimator: EstimatorKind::Plain, ..config() }),
            ("--preaggregate", Config { preaggregate: true, ..config() }),
        ];
        let fits = |config| plan(&task.placed(config, task.placement)?, machine)?.check(machine);
        refusal.remedy =
            remedies.into_iter().find_map(|(flags, config)| fits(config).ok().map(|()| flags));
    }
    Err(error)
}
