//! Reads. A [`Snapshot`] matches series and hands out their labels, and their samples when they are asked for.
//!
//! A query takes a [`SeriesSet`], which is in no order and can be split between threads. Remote read takes
//! [`SortedSeries`], which streams them in order. Both get at a series' samples through [`Samples`].

mod cardinality;
mod context;
mod exemplars;
mod labels;
mod samples;
mod series_set;
mod snapshot;
mod sorted;

pub use cardinality::Cardinality;
pub(crate) use cardinality::cardinality;
pub use context::ReadContext;
pub(crate) use exemplars::exemplars;
pub use exemplars::{Exemplar, SeriesExemplars};
pub use samples::{ReadScratch, Samples};
pub use series_set::SeriesSet;
pub use snapshot::Snapshot;
pub use sorted::{Series, SortedSeries};
