//! A time series storage engine that merges concurrent pushes into one durable commit.

mod clock;
mod damage;
pub mod fs;
mod labels;

pub use clock::{Clock, SystemClock};
pub use damage::{Damage, StorageError};
pub use labels::LabelSet;
