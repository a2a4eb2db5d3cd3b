//! The commands that train and use a model, run as a user runs them.

mod accuracy;
mod attention;
mod eval_fanout;
mod formats;
mod fusion;
pub mod graphs;
mod layers;
mod lazy_adam;
mod library;
mod lost_work;
mod new_export;
mod node_lists;
mod predict;
mod quantities;
mod ranked_lists;
mod relations;
mod resume;
mod scores;
mod search;
mod settings;
mod train;
mod warnings;
