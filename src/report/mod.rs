//! Results for people: tables, plots, and the page that holds them.

mod chart;
pub mod compare;
pub mod evaluation;
mod folder;
mod links;
mod page;
mod profile;
pub mod run;
pub mod search;
mod table;
mod test_nodes;
mod text;
mod thresholds;
pub mod variance;

pub use folder::{Report, ResultFolder, WINNER};
pub use page::Subject;
pub use profile::Profile;
pub use table::Table;
pub use text::{caveat, figure};
