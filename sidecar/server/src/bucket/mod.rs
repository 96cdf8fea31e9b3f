//! Blocks in a bucket, for Thanos, Cortex and Mimir. See `docs/bucket.md`.
//!
//! The engine says what goes up and remembers what has. This module knows where it goes and how it is labelled. All of
//! it runs on one thread of its own, which a store without a bucket does not have.

mod client;
mod environment;
mod failure;
mod layout;
mod location;
mod survey;
mod uploader;

pub(crate) use client::Client;
pub(crate) use layout::{Identity, Stream};
pub(crate) use location::Location;
pub(crate) use survey::{Survey, survey};
pub(crate) use uploader::Uploader;
