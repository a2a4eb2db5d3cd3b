//! The data layer: the store, the generator, every importer, and downloads.

mod arrays;
mod damage;
mod dialects;
mod download;
mod encoding;
pub mod files;
mod generate;
pub mod guessing;
mod labels;
mod layouts;
mod made_splits;
pub mod memory;
#[path = "../cluster/mock_system.rs"]
mod mock_system;
mod node_list;
mod outputs;
mod real;
mod sparse;
mod store;
mod system;
pub mod tables;
mod weights;
