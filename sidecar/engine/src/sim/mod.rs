//! A file system in memory and a clock that is set by hand, for tests that stage crashes and days.
//!
//! [`SimFs`] keeps the promises of [`crate::fs`] and no others. What it loses follows from its seed and the order of
//! the calls, so a test on one thread replays exactly.

mod clock;
mod contents;
mod process;
#[cfg(test)]
mod tests;
mod tree;

pub use clock::ManualClock;
pub use process::{Call, SimFs};
