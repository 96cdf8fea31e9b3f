//! The data that the workloads in `src/main.rs` and the Criterion benchmarks in `benches` share.

pub mod shop;
