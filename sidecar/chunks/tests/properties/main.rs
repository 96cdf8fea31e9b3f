//! Seeded tests of the crate through its public interface.

mod cutting;
mod histograms;
mod merging;
mod round_trips;
mod series;
mod streaming;
