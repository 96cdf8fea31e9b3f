//! Copies blocks in from a Prometheus data folder or a snapshot, which is only read.

use super::{Catalog, State, folder};
use crate::block::{Block, Flaw};
use crate::damage::IoContext;
use crate::fs::Entry;
use crate::{Damage, StorageError};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fmt, io};
use ulid::Ulid;

/// Where Prometheus, and this program, keep samples that are in no block yet.
const LOG_DIRS: [&str; 2] = ["wal", "log"];

/// How far some long work has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    /// The part that is done.
    pub done_bytes: u64,
    /// The whole.
    pub total_bytes: u64,
}

/// What an import did with each part of its source.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImportReport {
    /// The ULIDs of the blocks that were copied.
    pub imported: Vec<String>,
    /// The ULIDs of the blocks that the store holds already, on their own or merged into others.
    pub already_present: Vec<String>,
    /// What was not copied.
    pub left_behind: Vec<LeftBehind>,
}

/// A part of an import's source that was not copied. Each variant starts with its folder.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum LeftBehind {
    /// A log, with the newest samples.
    Log(PathBuf),
    /// A block that retention would remove at once.
    PastRetention(PathBuf),
    /// A block of a bucket for which the size limit or the volume has no room beside the newer ones.
    NoRoom(PathBuf),
    /// A block with a chunk in this unknown encoding.
    UnknownEncoding(PathBuf, u8),
    /// A block whose `meta.json` has this unknown version.
    NewerFormat(PathBuf, u32),
    /// A damaged block.
    Damaged(PathBuf, Damage),
}

impl fmt::Display for LeftBehind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (dir, reason) = match self {
            Self::Log(dir) => (
                dir,
                "a log, whose samples may be in no block yet; to get them, take a snapshot and import that".into(),
            ),
            Self::PastRetention(dir) => (dir, "a block past retention; raise retention.time to import it".into()),
            Self::NoRoom(dir) => (dir, "a block that does not fit; raise retention.size or enlarge the volume".into()),
            Self::UnknownEncoding(dir, number) => {
                (dir, format!("a block with chunk encoding {number}, which this release cannot read"))
            }
            Self::NewerFormat(dir, version) => {
                (dir, format!("a block of format version {version}, which this release cannot read"))
            }
            Self::Damaged(dir, damage) => (dir, format!("a damaged block: {damage}")),
        };
        write!(f, "{}: {reason}", dir.display())
    }
}

impl Catalog {
    /// Checks and copies the blocks in `source`, or `source` itself if it is a block. They rank after all others, and
    /// keep their order among themselves. After an error, the blocks that were done stay and a retry does the rest.
    pub(crate) fn import(
        &self,
        source: &Path,
        older_than_ms: i64,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<ImportReport, StorageError> {
        let mut state = self.begin()?;
        let mut report = ImportReport::default();
        let held = self.held();
        let mut wanted = Vec::new();
        for dir in self.survey(source, &mut report)? {
            match Block::open(self.folder.fs(), &dir) {
                Ok(block)
                    if held.contains(&block.meta().id()) || block.meta().sources().all(|id| held.contains(&id)) =>
                {
                    report.already_present.push(block.meta().id().to_string());
                }
                Ok(block) if block.range().max_ms < older_than_ms => {
                    report.left_behind.push(LeftBehind::PastRetention(dir));
                }
                Ok(block) => wanted.push(block),
                Err(StorageError::Damaged(damage)) => report.left_behind.push(LeftBehind::Damaged(dir, damage)),
                Err(StorageError::NewerFormat { found, .. }) => {
                    report.left_behind.push(LeftBehind::NewerFormat(dir, found));
                }
                Err(error) => return Err(error),
            }
        }
        wanted.sort_by_cached_key(|block| block.meta().rank());

        let total_bytes = wanted.iter().map(Block::bytes).sum();
        let mut done_bytes = 0;
        for block in wanted {
            let mut advance = |part: u64| {
                progress(Progress { done_bytes: done_bytes + part, total_bytes });
                self.ensure_running()
            };
            match self.import_block(&mut state, &block, &mut advance)? {
                Some(left) => report.left_behind.push(left),
                None => report.imported.push(block.meta().id().to_string()),
            }
            done_bytes += block.bytes();
        }
        progress(Progress { done_bytes, total_bytes });
        Ok(report)
    }

    /// The blocks that the store has, on their own or merged into others.
    pub(super) fn held(&self) -> BTreeSet<Ulid> {
        self.blocks().iter().flat_map(|block| block.meta().sources().chain([block.meta().id()])).collect()
    }

    /// Returns the folders of the blocks in `source`, and reports its log.
    fn survey(&self, source: &Path, report: &mut ImportReport) -> Result<Vec<PathBuf>, StorageError> {
        let list = |dir: &Path| self.folder.fs().list(dir).context("list", dir);
        let entries = list(source)?;
        if entries.iter().any(|entry| source.join(&entry.name) == Block::meta_path(source)) {
            return Ok(vec![source.to_owned()]);
        }
        let is_log = |entry: &&Entry| entry.is_dir && LOG_DIRS.contains(&entry.name.as_str());
        let logs: Vec<PathBuf> = entries.iter().filter(is_log).map(|entry| source.join(&entry.name)).collect();
        let blocks: Vec<PathBuf> = folder::block_ids(&entries).map(|id| source.join(id.to_string())).collect();
        if blocks.is_empty() && logs.is_empty() && !entries.is_empty() {
            let problem = "it holds no block; name a Prometheus data folder or one snapshot";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem)).context("import", source);
        }
        for log in logs {
            if !list(&log)?.is_empty() {
                report.left_behind.push(LeftBehind::Log(log));
            }
        }
        Ok(blocks)
    }

    /// `advance` hears how many of the block's bytes are done. The check and the copy count half each.
    pub(super) fn import_block(
        &self,
        state: &mut State,
        block: &Block,
        advance: &mut dyn FnMut(u64) -> Result<(), StorageError>,
    ) -> Result<Option<LeftBehind>, StorageError> {
        let (dir, bytes) = (block.dir().to_owned(), block.bytes());
        let stats = match block.check(&mut |thousandths| advance(bytes * thousandths / 2000))? {
            Ok(stats) => stats,
            Err(flaws) => {
                return Ok(flaws.into_iter().next().map(|flaw| match flaw {
                    Flaw::Damage(damage) => LeftBehind::Damaged(dir, damage),
                    Flaw::Encoding(number, _) => LeftBehind::UnknownEncoding(dir, number),
                }));
            }
        };
        self.ensure_room("import", block.dir(), bytes)?;
        let meta = block.meta().adopted(state.next_sequence(), stats);
        let staging = self.folder.staging(self.new_id());
        let mut copied = 0;
        block.copy_into(self.folder.fs(), staging.path(), &meta, &mut |part| {
            copied += part;
            advance((bytes + copied) / 2)
        })?;
        self.install(state, staging, block.meta().id()).map(|()| None)
    }
}
