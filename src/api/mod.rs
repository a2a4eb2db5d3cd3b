//! The supported library interface. Everything here is a promise, so it stays small.

mod arrays;
mod comparison;
mod dataset;
mod edges;
mod failure;
mod fallback;
mod model;
mod observer;
mod relay;
mod retrieval;
mod settings;
mod training;

pub use arrays::{Arrays, Number};
pub use comparison::{Compared, Study, compare};
pub use dataset::{Dataset, Location};
pub use edges::EdgeReading;
pub use failure::{Error, ErrorKind};
pub use model::{Evaluation, Model, Output, Prediction};
pub use observer::Observer;
pub use retrieval::{Matches, Top};
pub use settings::{Key, Options, Settings};
pub use training::{Folder, Trained, Training, resume, train};

pub use crate::job::Epoch;
