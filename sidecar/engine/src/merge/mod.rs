//! The one merge of series and of their chunks, for reads, flushes, compactions, uploads and imports.
//!
//! A [`SeriesMerge`] finds the sources that have each series, and [`SeriesChunks`] makes one stream of their chunks.

mod block_cursor;
mod chunks;
mod parts;
mod series;

pub(crate) use block_cursor::{BlockCursor, matching_within};
pub(crate) use chunks::{LOSSLESS, SeriesChunks};
pub(crate) use parts::ChunkMerger;
pub(crate) use series::{SeriesMerge, SeriesPart};
