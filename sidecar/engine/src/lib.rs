//! A time series storage engine that merges concurrent pushes into one durable commit.

mod block;
mod catalog;
mod clock;
mod damage;
pub mod fs;
mod labels;
mod matcher;
mod postings;
#[cfg(feature = "sim")]
pub mod sim;

pub use catalog::{ImportReport, LeftBehind, Progress};
pub use clock::{Clock, SystemClock};
pub use damage::{Damage, StorageError};
pub use labels::LabelSet;
pub use matcher::{InvalidMatcher, MatchKind, Matcher};
