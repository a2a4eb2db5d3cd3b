//! Bounds, in bytes, on what each operation allocates for itself. Each is defined beside its
//! launcher, and takes capacities and widths, which need no padding. An operation that is not
//! listed here allocates nothing.
//!
//! A run takes no more than the sum over its operations. Most of them share their scratch, but a
//! recording keeps alive what a later operation outgrows. The side of an overlap has scratch of its
//! own, so an operation that runs both there and outside counts twice.

pub use super::aggregate::scratch_bytes as aggregate;
pub use super::attention::backward_scratch_bytes as attention_backward;
pub use super::batch_norm::scratch_bytes as batch_norm;
pub use super::bias_gradient::scratch_bytes as bias_gradient;
pub use super::collect_sparse::scratch_bytes as collect_sparse;
pub use super::gemm::weight_gradient_scratch_bytes as gemm_weight_gradient;
pub use super::layer_norm::backward_scratch_bytes as layer_norm_backward;
pub use super::loss::scratch_bytes as loss;
pub use super::sample_layer::scratch_bytes as sample_layer;
pub use super::sample_neighbor::scratch_bytes as sample_neighbor;
pub use super::sparse_product::scratch_bytes as sparse_product;
pub use super::sparse_product::weight_gradient_scratch_bytes as sparse_weight_gradient;
pub use super::transpose::scratch_bytes as transpose;
