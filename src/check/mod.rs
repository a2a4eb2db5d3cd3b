//! Cases for every operation, shared by `doctor`, the tests and the benchmarks.
