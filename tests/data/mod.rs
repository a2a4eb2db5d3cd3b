//! The data layer: the store, the generator, every importer, and downloads.

mod arrays;
mod damage;
mod dialects;
mod download;
mod files;
mod generate;
mod layouts;
mod memory;
mod node_list;
mod real;
mod store;
mod tables;
