//! The operations on each back end, and the models, samplers and training that are made of them.

pub mod backend;
pub mod check;
pub mod cluster;
pub mod config;
pub mod estimator;
pub mod machine;
pub mod model;
pub mod sampler;
pub mod train;
