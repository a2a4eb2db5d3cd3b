//! Stands in for the crate that `cust`'s build scripts call to link the CUDA driver.

/// Links nothing: vrgnn opens the driver at run time, so that it starts on machines with none.
pub fn include_cuda() {}
