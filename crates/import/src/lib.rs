//! The ways into and out of a store: other people's layouts, tables, downloads and exports.

mod convert;
mod download;
mod export;
mod node_list;
mod npz;
mod open;
mod pair_list;
mod table;
pub mod transient;

pub use export::{export, is_array_of_a_data_set};
pub use node_list::{read_node_list, read_nodes_like};
pub use npz::StreamedArray;
pub use open::{OpenSource, open};
pub use pair_list::read_pair_list;
pub use table::hush_parquet_panics;
