//! Finds the full chunks of many windows in one walk.
//!
//! A series' chain holds the chunks of all its windows. Walking it once for each block would take time in proportion to
//! the square of their number.

use super::chunk_file::ChunkFiles;
use super::chunk_record::HeadChunkRef;
use super::{Head, HeadChunks};
use crate::change::SeriesId;
use crate::damage::DamageSink;
use crate::window::{Window, Windows};
use std::sync::Arc;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    span: i32,
    series: SeriesId,
    at: HeadChunkRef,
}

/// Full chunks by span, which is a range of time that makes one block, and then by series. It takes 16 bytes for each.
pub(crate) struct Listing {
    chunk_files: Arc<ChunkFiles>,
    entries: Vec<Entry>,
}

impl Listing {
    /// Lists the chunks that `series` have in `windows` and in the files before `end_file`, all of which must have been
    /// written. `span_of` numbers the span of a window.
    pub(crate) fn new(
        head: &Head,
        series: &[SeriesId],
        windows: &Windows,
        end_file: u32,
        span_of: impl Fn(Window) -> i32,
        reports: &dyn DamageSink,
    ) -> Self {
        let mut entries = Vec::new();
        for &series in series {
            let data = head.data.read();
            let (chain, chunk_files) = (data.walk_heap(series, |_, _| ()), Arc::clone(data.write_queue.chunk_files()));
            drop(data);
            chunk_files.walk(series, chain, reports, |at, record| {
                let window = Window::of(record.range.min_ms);
                if at.file() < end_file && windows.contains(&window) {
                    entries.push(Entry { span: span_of(window), series, at });
                }
            });
        }
        entries.sort_unstable();
        Self { chunk_files: Arc::clone(head.data.read().write_queue.chunk_files()), entries }
    }

    fn of_span(&self, span: i32) -> &[Entry] {
        let rest = &self.entries[self.entries.partition_point(|entry| entry.span < span)..];
        &rest[..rest.partition_point(|entry| entry.span == span)]
    }

    /// The series that have chunks in a span.
    pub(crate) fn series(&self, span: i32) -> Vec<SeriesId> {
        self.of_span(span).chunk_by(|a, b| a.series == b.series).map(|chunks| chunks[0].series).collect()
    }

    /// The chunks of a series in a span.
    pub(crate) fn chunks(&self, span: i32, series: SeriesId) -> HeadChunks {
        let entries = self.of_span(span);
        let entries = &entries[entries.partition_point(|entry| entry.series < series)..];
        let own = entries.iter().take_while(|entry| entry.series == series);
        HeadChunks::listed(Arc::clone(&self.chunk_files), own.map(|entry| entry.at).collect())
    }
}
