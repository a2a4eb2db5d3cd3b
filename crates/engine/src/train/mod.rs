//! Training: the step on its device, the loop around it, and what a run keeps on disk.

mod checkpoint;
mod describe;
mod engine;
pub mod folder;
mod goal;
mod initial;
mod links;
mod network;
mod optimizer;
mod plan;
mod record;
pub mod remarks;
mod resume;
mod run;
mod shape;
mod share;
mod sources;
mod step;
mod task;
mod wired;
mod work;

pub use checkpoint::Checkpoint;
pub use engine::{Engine, start, start_as_planned};
pub use folder::{Origin, RunFolder, Saved};
pub use initial::{initial_expectation, initial_model, over_initial_architecture};
pub use plan::plan;
pub use record::{Epoch, Event, Progress, Summary};
pub use resume::{changed, settled};
pub use run::{Diverged, Interrupted, Outcome, Run, RunObserver};
pub use shape::{FirstLayer, StepShape};
pub use step::{Step, Turn};
pub use task::{Task, check_metric};
pub use work::Work;
