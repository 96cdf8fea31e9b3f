//! Writes a checkpoint while commits go on.

use super::{EXEMPLARS, LAST_CHUNKS, METADATA, SERIES_RECORD, SUMMARY, Summary, draft_path, path, put_position};
use crate::change::{Definitions, ExemplarList, SeriesId};
use crate::codec::Put;
use crate::error::{IoContext, StorageError};
use crate::format::{FileKind, put_frame};
use crate::fs::{File, FileSystem, SYNC_STEP_BYTES};
use crate::head::{Head, PairId, SLICE_SERIES};
use crate::wal::Wal;
use crate::yield_pacer::YieldPacer;
use foldhash::HashMap;
use std::io;
use std::path::{Path, PathBuf};

const WRITE_BYTES: usize = 256 << 10;

struct Draft {
    path: PathBuf,
    file: Box<dyn File>,
    buffer: Vec<u8>,
    written: u64,
    synced: u64,
}

impl Draft {
    fn record(&mut self, kind: u8, fill: impl FnOnce(&mut Vec<u8>)) -> Result<(), StorageError> {
        let offset = self.written + self.buffer.len() as u64;
        put_frame(&mut self.buffer, offset, |out| {
            out.push(kind);
            fill(out);
        })
        .context("write", &self.path)?;
        if self.buffer.len() >= WRITE_BYTES {
            self.write(self.written - self.synced >= SYNC_STEP_BYTES)?;
        }
        Ok(())
    }

    fn write(&mut self, sync: bool) -> Result<(), StorageError> {
        self.file.write_at(self.written, &self.buffer).context("write", &self.path)?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        if sync {
            self.file.sync().context("sync", &self.path)?;
            self.synced = self.written;
        }
        Ok(())
    }
}

/// Writes a checkpoint durably, and returns its summary and size. No flush or eviction may run meanwhile.
/// `pause_commits` gives a guard under which no commit runs.
pub(crate) fn write<G>(
    fs: &dyn FileSystem,
    dir: &Path,
    head: &Head,
    wal: &Wal,
    pause_commits: impl Fn() -> G,
) -> Result<(Summary, u64), StorageError> {
    let (draft, target) = (draft_path(dir), path(dir));
    let written = wal
        .start_segment(pause_commits)
        .map_err(StorageError::from)
        .and_then(|first| write_draft(fs, draft.clone(), head, wal, first))
        .and_then(|written| {
            fs.rename(&draft, &target).context("rename", &draft)?;
            fs.sync_dir(dir).context("sync", dir)?;
            Ok(written)
        });
    if written.is_err() {
        // On a full disk the space is needed for the WAL. The first error is the one to report.
        let _ = fs.remove(&draft);
    }
    written
}

fn write_draft(
    fs: &dyn FileSystem,
    path: PathBuf,
    head: &Head,
    wal: &Wal,
    first_segment: u32,
) -> Result<(Summary, u64), StorageError> {
    let file = fs.create(&path).context("create", &path)?;
    let mut draft = Draft { path, file, buffer: FileKind::Checkpoint.header().to_vec(), written: 0, synced: 0 };
    draft.record(EXEMPLARS, |out| put_exemplars(head, out))?;
    draft.record(METADATA, |out| put_metadata(head, out))?;
    let (mut slices, mut pacer) = (Slices::default(), YieldPacer::new(1));
    for slice in (0..).take_while(|slice| slice * SLICE_SERIES < head.index.read().slots()) {
        pacer.step();
        slices.capture(head, slice).context("write", &draft.path)?;
        for (kind, contents) in [
            (SERIES_RECORD, &slices.series_record),
            (SERIES_RECORD, &slices.series_record),
            (LAST_CHUNKS, &slices.last_chunks),
        ] {
            draft.record(kind, |out| out.extend_from_slice(contents))?;
        }
    }
    let summary = {
        let mut data = head.data.write();
        let (chunk_files, next_chunk_file) = data.write_queue.summarize();
        Summary { first_segment, newest_ms: data.newest_ms, chunk_files, next_chunk_file }
    };
    // What the records refer to must be durable before they are: the chunks, and the WAL as far as any slice has seen.
    head.spill(fs)?;
    wal.sync()?;
    for _ in 0..2 {
        draft.record(SUMMARY, |out| summary.encode(out))?;
    }
    draft.write(true)?;
    Ok((summary, draft.written))
}

fn put_exemplars(head: &Head, out: &mut Vec<u8>) {
    let (data, mut list) = (head.data.read(), ExemplarList::default());
    data.exemplars.iter().for_each(|(series, exemplar)| list.push(series, exemplar));
    put_position(out, data.applied);
    drop(data);
    list.encode(out);
}

fn put_metadata(head: &Head, out: &mut Vec<u8>) {
    let index = head.index.read();
    out.put_count(index.metadata().iter().count());
    for (metadata, seen_ms) in index.metadata().iter() {
        metadata.encode(out);
        out.put_varint(seen_ms);
    }
}

/// Buffers for one slice of series after another.
#[derive(Default)]
struct Slices {
    definitions: Definitions,
    references: HashMap<PairId, u32>,
    chains: Vec<u8>,
    numbers: Vec<u8>,
    series_record: Vec<u8>,
    last_chunks: Vec<u8>,
}

impl Slices {
    fn capture(&mut self, head: &Head, slice: usize) -> io::Result<()> {
        self.definitions.clear();
        self.references.clear();
        [&mut self.chains, &mut self.numbers, &mut self.series_record, &mut self.last_chunks]
            .into_iter()
            .for_each(Vec::clear);
        self.last_chunks.put_count(slice);
        let (index, first) = (head.index.read(), slice * SLICE_SERIES);
        let ids = (first as u32..(first + SLICE_SERIES) as u32).map(SeriesId).filter(|&id| index.contains(id));
        for id in ids.clone() {
            for &pair in index.pair_ids(id) {
                let reference = *self.references.entry(pair).or_insert_with(|| {
                    let (name, value) = index.pairs().text(pair);
                    self.definitions.add_pair(name, value)
                });
                self.definitions.add_reference(reference);
            }
            self.definitions.end_series(id);
        }
        // The index is still held, so no commit has created a series in between.
        let data = head.data.read();
        ids.for_each(|id| data.save(id, &mut self.chains, &mut self.last_chunks));
        let applied = data.applied;
        drop((index, data));
        self.series_record.put_count(slice);
        put_position(&mut self.series_record, applied);
        self.definitions.encode_labels(&mut self.series_record);
        self.definitions.encode_series(&mut self.numbers);
        self.numbers.extend_from_slice(&self.chains);
        self.series_record.extend(snap::raw::Encoder::new().compress_vec(&self.numbers)?);
        Ok(())
    }
}
