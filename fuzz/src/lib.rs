//! A fuzz target for each parser. `src/main.rs` runs them under libFuzzer, and `tests/seeds.rs` briefly without it.
//!
//! A target panics if the product does, if an oracle disagrees, or if the heap outgrows a bound. Code that other crates
//! keep private is compiled in through symbolic links, which `cargo package` follows.

mod disk;
mod heap;
mod input;
mod store;
mod targets;

#[allow(dead_code, reason = "the protocol tests use more of it")]
mod events;
mod generate;
mod meaning;
mod sink;
#[allow(dead_code, unused_imports, reason = "the server uses more of it")]
mod syntax;

pub use generate::mutate;
pub use targets::{TARGETS, Target};
