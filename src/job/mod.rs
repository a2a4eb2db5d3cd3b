//! The one way to prepare data, and to train, resume, evaluate and predict. The command, the Rust
//! interface and the studies all come through here, so they cannot differ.
//!
//! A job runs on the caller's threads. The command starts the global pool, and the library a pool
//! of its own, so each job's settings are known before it starts.

mod data;
mod front;
mod inference;
mod retrieval;
mod search;
mod settings;
mod tasks;
mod training;

pub use data::{Data, Prepared};
pub use front::{Front, choose_machine};
pub use inference::{Applied, Purpose};
pub use retrieval::{Wanted, check_link_model, nodes_of_kind};
pub use search::{Candidate, Journal, Status as CandidateStatus, Trial};
pub use settings::Settings;
pub use tasks::new_task;
pub use training::{Keeping, Trained, Training, memory_plan, train_in_memory, training_source};

pub use crate::train::folder::model_path;
pub use crate::train::{Epoch, Event, Outcome, RunObserver, Task};
