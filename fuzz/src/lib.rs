//! A fuzz target for each parser. `src/main.rs` runs them under libFuzzer, and `tests/seeds.rs` briefly without it.
//!
//! A target panics if the product does, if an oracle disagrees, or if the heap outgrows a bound.

mod disk;
mod heap;
mod input;
mod store;
mod targets;

pub use targets::{TARGETS, Target};
pub use tenantstore_oracle::generate::mutate;
