//! Writes the block of an upload.

use super::Upload;
use crate::block::{Block, Meta};
use crate::damage::{DamageSink, or_report};
use crate::difference::{Difference, Labelled};
use crate::error::IoContext;
use crate::query::Rename;
use crate::store::Store;
use crate::window::Window;
use crate::{LabelSet, Query, StorageError};
use bytes::Bytes;
use std::io;
use std::sync::Arc;
use tenantstore_chunks::{ChunkList, EncodingSet, Merger, TimeRange};

const ACTION: &str = "write a block for upload in";

/// A finished block of level 1. Its files are mapped and have no name, so a deletion need not wait for their upload.
#[derive(Debug)]
pub struct Export {
    pub(super) block: Block,
}

impl Export {
    /// The chunk segments and then the index, each with its path in the block. They take no heap.
    pub fn files(&self) -> Vec<(String, Bytes)> {
        self.block.large_files().collect()
    }

    /// Prometheus's fields of `meta.json`.
    pub fn meta(&self) -> serde_json::Map<String, serde_json::Value> {
        self.block.meta().prometheus_fields()
    }

    /// From its first sample to its last.
    pub fn range(&self) -> TimeRange {
        self.block.range()
    }
}

pub(super) fn write(upload: &Upload, labels: &LabelSet) -> Result<Option<Export>, StorageError> {
    let store = &*upload.uploads.store;
    let go_on = || match upload.is_outdated() {
        true => Err(io::Error::new(io::ErrorKind::Interrupted, "series were deleted")).context(ACTION, &store.dir),
        false => store.check_running(),
    };
    let _writing = upload.uploads.exports.writing.lock();
    go_on()?;
    // An upload must fail before it takes the space that the WAL needs. The whole of a long block may never fit, so its
    // share is estimated, and checked while it is written.
    let share = |block: &Arc<Block>| {
        let TimeRange { min_ms, max_ms } = block.range();
        block.rewrite_bytes() / (Window::of(max_ms).0.abs_diff(Window::of(min_ms).0) + 1)
    };
    store.catalog.ensure_space(ACTION, &store.dir, upload.inputs.iter().map(share).sum())?;
    let rename = upload.block_tenant.as_deref().map(Rename::for_upload);
    // A crash can bring flushed samples back into the head, and a late sample may have lost to one that has gone up.
    let difference = Difference {
        catalog: &store.catalog,
        inputs: Labelled { blocks: &upload.inputs, labels, rename },
        known: Labelled { blocks: &upload.arrived, labels, rename },
        range: upload.range(),
        encodings: EncodingSet::Basic,
        go_on: &go_on,
    };
    let Some(writer) = difference.write(ACTION)? else { return Ok(None) };
    let Some(folder) = writer.finish(Meta::fresh(upload.id, 0))? else { return Ok(None) };
    Ok(Some(Export { block: Block::open(&*store.fs, folder.path())? }))
}

/// The first two-hour range from `from_ms` on in which the block may have a sample. It lets uploads step over any gap.
pub(super) fn first_window(store: &Store, block: &Block, from_ms: i64) -> Result<Option<Window>, StorageError> {
    let (rest, reports) = (TimeRange::new(from_ms, i64::MAX), &*store.reports);
    if !block.range().overlaps(rest) {
        return Ok(None);
    }
    let (mut merger, mut crossing, mut first) = (Merger::default(), ChunkList::default(), None);
    for series in or_report(block.matching(&Query::new(Vec::new(), rest), &mut |_| true), reports).unwrap_or_default() {
        store.check_running()?;
        let mut note = |time_ms: i64| first = first.into_iter().chain([Window::of(time_ms)]).min();
        let note_start =
            |chunk: TimeRange| Some(chunk.min_ms).filter(|&ms| rest.contains(ms)).into_iter().for_each(&mut note);
        or_report(block.chunk_ranges(series, note_start), reports);
        crossing.clear();
        block.chunks(series, TimeRange::new(from_ms, from_ms), &mut merger, &mut crossing, reports);
        if let Err(error) = merger.for_each(&crossing, rest, |sample| note(sample.time_ms)) {
            reports.report(block.series_damage(series, error));
        }
        if first == Some(Window::of(from_ms)) {
            break;
        }
    }
    Ok(first)
}
