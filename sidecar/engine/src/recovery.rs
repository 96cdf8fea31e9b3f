//! Rebuilds the head from the checkpoint and the WAL. Nothing on disk changes meanwhile, except chunk files that the
//! checkpoint does not name.

use crate::Clock;
use crate::change::{Changes, SeriesId};
use crate::checkpoint::{self, Loaded, Summary};
use crate::codec::{Malformed, RecordReader};
use crate::error::{Damage, IoContext, StorageError};
use crate::format::{FileKind, NumberedFiles};
use crate::fs::{FileSystem, unless_missing};
use crate::head::chunk_file::{self, ChunkFile};
use crate::head::footprint::SERIES_SLOT;
use crate::head::{Data, Footprint, Head, Index, WriteQueue};
use crate::inventory::{self, Inventory};
use crate::settings::Settings;
use crate::wal::{self, Replayed, WalFiles, WalPosition};
use bytes::Bytes;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use tenantstore_chunks::TimeRange;

/// Whether the folder may be changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    ReadWrite,
    ReadOnly,
}

/// What a data folder's own files hold.
#[derive(Debug)]
pub(crate) struct Recovered {
    pub(crate) head: Head,
    pub(crate) replayed: Replayed,
    pub(crate) checkpoint_bytes: u64,
    pub(crate) chunk_files: Vec<ChunkFile>,
    pub(crate) damage: Vec<Damage>,
    pub(crate) first_segment: Option<u32>,
    pub(crate) inventory: Inventory,
}

/// Refuses a folder that a Prometheus keeps its log in, since the two would ruin each other's blocks.
pub(crate) fn refuse_foreign(fs: &dyn FileSystem, dir: &Path) -> Result<(), StorageError> {
    for entry in fs.list(dir).context("list", dir)? {
        let path = dir.join(&entry.name);
        let foreign = match &*entry.name {
            // promtool needs an empty `wal` beside the blocks, and leaves an empty `chunks_head`.
            "wal" | "wbl" | "chunks_head" if entry.is_dir => !fs.list(&path).context("list", &path)?.is_empty(),
            "lock" | "queries.active" => true,
            _ => false,
        };
        if foreign {
            return Err(StorageError::PrometheusFolder(dir.to_owned()));
        }
    }
    Ok(())
}

fn map_if_present(fs: &dyn FileSystem, path: &Path) -> Result<Option<Bytes>, StorageError> {
    unless_missing(fs.map(path)).context("map", path)
}

/// Keeps a head that is being rebuilt within its budget, however long the WAL and whichever budget it was filled under.
struct Confinement<'a> {
    fs: &'a dyn FileSystem,
    dir: &'a Path,
    settings: &'a Settings,
    access: Access,
    disk_failed: bool,
}

impl Confinement<'_> {
    fn make_room(&mut self, of_index: Footprint, data: &mut Data) -> Result<(), StorageError> {
        let (used, budget) = (of_index.and_of(data), self.settings.memory);
        if used.exceeds(budget.start_bytes) {
            return Err(StorageError::MemoryTooSmall { dir: self.dir.to_owned(), limit_bytes: budget.start_bytes });
        }
        data.shed(budget.open_bytes(used.total() - used.open));
        // A store on a full disk still serves reads, if its full chunks fit in memory.
        let spare_bytes = if self.disk_failed { budget.start_bytes.saturating_sub(used.total()) } else { 0 };
        if self.access == Access::ReadWrite && data.write_queue.queued_bytes() > budget.backlog_bytes().max(spare_bytes)
        {
            let folder = NumberedFiles::chunks(self.dir).dir;
            let written = self.fs.create_dir(&folder).context("create", &folder);
            if let Err(error) = written.and_then(|()| data.write_queue.write_queued(self.fs)) {
                if std::mem::replace(&mut self.disk_failed, true) {
                    return Err(error);
                }
                tracing::warn!(%error, "cannot write full chunks during replay, so they stay in memory");
            }
        }
        Ok(())
    }
}

pub(crate) fn recover(
    fs: &dyn FileSystem,
    clock: &Arc<dyn Clock>,
    dir: &Path,
    settings: &Settings,
    access: Access,
) -> Result<Recovered, StorageError> {
    let (path, mut damage) = (checkpoint::path(dir), Vec::new());
    let (log_names, chunk_names) = (NumberedFiles::wal(dir), NumberedFiles::chunks(dir));
    let (file, inventory) = (map_if_present(fs, &path)?, Inventory::load(fs, dir)?);
    let listed = inventory.wal_files();
    let checkpoint_version = file.as_deref().and_then(|file| FileKind::Checkpoint.version_of(file));
    let (summary, series) = file.as_deref().map(checkpoint::read_summary).unwrap_or_default();
    let chunk_files = match (&file, &summary) {
        (None, _) => {
            // Only a checkpoint lets the first WAL file go.
            if log_names.list(fs)?.iter().chain(listed.keys()).min().is_some_and(|&oldest| oldest > 1) {
                damage.push(Damage::missing(&path));
            }
            Vec::new()
        }
        (Some(file), summary) => {
            damage.extend(FileKind::Checkpoint.check_header(&path, file)?);
            map_chunk_files(fs, &chunk_names, summary.as_ref(), &mut damage)?
        }
    };
    let after_last = chunk_files.last().map_or(1, |file| file.number + 1);
    let next_chunk_file = summary.as_ref().map_or(after_last, |summary| summary.next_chunk_file);
    let head = Head::new(WriteQueue::new(chunk_names, chunk_files.clone(), next_chunk_file), clock.clone());
    head.index.write().expect_series(series.min(settings.memory.start_bytes / SERIES_SLOT));
    let damaged = &mut |found| damage.push(found);
    let mut confinement = Confinement { fs, dir, settings, access, disk_failed: false };
    let make_room = &mut |of_index: Footprint, data: &mut Data| confinement.make_room(of_index, data);
    let load = |file| checkpoint::load(&head, (&path, file), settings, make_room, damaged);
    let loaded = file.as_deref().map(load).transpose()?;
    let checkpoint_bytes = file.map_or(0, |file| file.len() as u64);

    let (mut index, mut data) = (head.index.write(), head.data.write());
    let mut replay =
        Replay { index: &mut index, data: &mut data, loaded: loaded.unwrap_or_default(), settings, orphans: 0 };
    let (first_segment, mut changes, now_ms) =
        (summary.as_ref().map(|s| s.first_segment), Changes::default(), clock.now_ms());
    let mut fits = Ok(());
    let apply = |end, contents: RecordReader<'_>| {
        if fits.is_ok() {
            changes.decode(contents)?;
            replay.apply(&mut changes, end, now_ms)?;
            fits = make_room(Footprint::of_index(replay.index), replay.data);
        }
        Ok(())
    };
    let mut replayed = wal::replay(fs, &log_names, first_segment, &listed, apply, damaged)?;
    fits?;
    // If WAL files are gone, a new record must still not look like one that the checkpoint has seen.
    replayed.next_segment = replayed.next_segment.max(replay.loaded.furthest.segment + 1);
    // Nor may a new series inherit the checkpoint's exemplars of a lost one.
    if checkpoint::slots_are_plausible(replay.index, replay.loaded.exemplar_slots, settings).is_ok() {
        replay.index.reserve(replay.loaded.exemplar_slots);
    }
    if replay.orphans > 0 {
        tracing::error!(samples = replay.orphans, "dropped samples whose series was only in damaged records");
    }
    data.newest_ms = data.newest_ms.max(summary.and_then(|summary| summary.newest_ms));
    data.exemplars.retain(|id, _| index.contains(id));
    data.age_windows();
    data.grow_to(index.slots());
    index.collect_vacancies();
    drop((index, data));

    // Samples may have come in the moment after the last note, so the range reaches up to the present.
    let noted = listed.values().filter_map(|extent| extent.range);
    let head_range = noted.reduce(|a, b| TimeRange::new(a.min_ms.min(b.min_ms), a.max_ms.max(b.max_ms)));
    let head_range = head_range.map(|range| TimeRange::new(range.min_ms, range.max_ms.max(now_ms)));
    damage.iter_mut().for_each(|damage| damage.range = damage.range.or(head_range));
    let proves_listing = replayed.proves_listing || checkpoint_version >= Some(inventory::SINCE_VERSION);
    if (replayed.proves_inventory && !inventory.had_folder()) || (proves_listing && listed.is_empty()) {
        let problem = "its contents are missing, so other missing files and blocks cannot be told";
        damage.push(Damage::new(inventory.dir(), 0, problem));
    }
    Ok(Recovered { head, replayed, checkpoint_bytes, chunk_files, damage, first_segment, inventory })
}

/// Maps the chunk files that the summary names. Without one, all of them count, with all that they hold.
fn map_chunk_files(
    fs: &dyn FileSystem,
    names: &NumberedFiles,
    summary: Option<&Summary>,
    damage: &mut Vec<Damage>,
) -> Result<Vec<ChunkFile>, StorageError> {
    let wanted: Vec<_> = match summary {
        Some(summary) => summary.chunk_files.iter().map(|file| (file.number, Some(file))).collect(),
        None => names.list(fs)?.into_iter().map(|number| (number, None)).collect(),
    };
    let mut files = Vec::new();
    for (number, summary) in wanted {
        let (path, mut live) = (names.path(number), BTreeMap::new());
        let mut bytes = map_if_present(fs, &path)?.unwrap_or_default();
        let flaw = match summary.is_some_and(|summary| bytes.len() < summary.length) {
            true => Some(Damage::new(&path, bytes.len() as u64, "the file is missing or ends early").total()),
            false => FileKind::Chunks.check_header(&path, &bytes)?,
        };
        if let Some(summary) = summary {
            // What follows was written after the checkpoint, and replay writes it again.
            bytes.truncate(summary.length);
            live.clone_from(&summary.live);
        } else {
            chunk_file::scan(&bytes).flatten().for_each(|window| *live.entry(window).or_default() += 1);
        }
        let file = ChunkFile { number, bytes, live };
        damage.extend(flaw.map(|flaw| flaw.during(file.range())));
        files.push(file);
    }
    Ok(files)
}

struct Replay<'a> {
    index: &'a mut Index,
    data: &'a mut Data,
    loaded: Loaded,
    settings: &'a Settings,
    orphans: u64,
}

impl Replay<'_> {
    /// Applies the part of a commit that the checkpoint has not seen.
    fn apply(&mut self, changes: &mut Changes, end: WalPosition, now_ms: i64) -> Result<(), Malformed> {
        let Self { index, data, loaded, settings, orphans } = self;
        if let Some(highest) = changes.definitions.iter().map(|(id, _)| id.slot()).max() {
            checkpoint::slots_are_plausible(index, highest.saturating_sub(changes.definitions.len()), settings)?;
            Head::define(index, data, &changes.definitions, |id| !loaded.covers(id, end));
        }
        let mut highest_orphan: Option<SeriesId> = None;
        changes.samples.retain(|sample| {
            let exists = index.contains(sample.series);
            if !exists {
                (highest_orphan, *orphans) = (highest_orphan.max(Some(sample.series)), *orphans + 1);
            }
            exists && !(end <= loaded.furthest && loaded.covers(sample.series, end))
        });
        let rules = crate::head::ApplyRules::new(settings, index, data);
        data.append(&changes.samples, rules.chunks);
        if end > loaded.exemplars {
            changes.exemplars.retain(|id| index.contains(id));
            for (series, exemplar) in changes.exemplars.iter() {
                data.exemplars.add(series, exemplar, changes.exemplar_window_ms, rules.exemplars);
            }
        }
        changes.metadata.iter().for_each(|entry| index.metadata_mut().insert(entry, now_ms, rules.max_metadata_bytes));
        data.applied = end;
        // No new series may get a number that the WAL still uses for a lost one.
        if let Some(orphan) = highest_orphan {
            checkpoint::slots_are_plausible(index, orphan.slot(), settings)?;
            index.reserve(orphan.slot() + 1);
        }
        Ok(())
    }
}

/// Makes what was read durable, and removes what nothing refers to. The WAL starts at `first_segment`.
pub(crate) fn settle(
    fs: &dyn FileSystem,
    dir: &Path,
    head: &Head,
    wal: &WalFiles,
    first_segment: Option<u32>,
) -> Result<(), StorageError> {
    let draft = checkpoint::draft_path(dir);
    fs.remove(&draft).context("remove", &draft)?;
    wal.settle()?;
    first_segment.map_or(Ok(()), |first| wal.remove_before(first))?;
    let data = head.data.read();
    NumberedFiles::chunks(dir).remove(fs, |number| !data.write_queue.has_written(number))
}
