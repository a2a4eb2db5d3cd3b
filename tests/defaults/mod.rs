//! What users get with no flags is right: the labels, the scaling, the scores and their own files.
//!
//! These tests reach the product only through files and the command, so they run on any release.

mod initial_model;
mod labels;
mod leaks;
mod other_data;
mod scaling;
mod scores;
mod spreadsheets;
pub mod tables;
mod users_files;
