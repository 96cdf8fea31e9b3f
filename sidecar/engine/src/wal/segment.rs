//! One file of the WAL.

use crate::error::{Damage, IoContext, StorageError};
use crate::format::{FileKind, NumberedFiles};
use crate::fs::{File, FileSystem};
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::path::PathBuf;

/// A WAL file that is open for writing.
#[derive(Debug)]
pub(crate) struct Segment {
    pub(super) number: u32,
    path: PathBuf,
    file: Box<dyn File>,
}

impl Segment {
    /// Creates an empty segment, durably. It gets its name only when its header is whole.
    pub(super) fn create(fs: &dyn FileSystem, names: &NumberedFiles, number: u32) -> Result<Self, StorageError> {
        let (draft, path) = (names.dir.join("next.tmp"), names.path(number));
        let file = fs.create(&draft).context("create", &draft)?;
        file.write_at(0, &FileKind::Wal.header()).context("write", &draft)?;
        file.sync().context("sync", &draft)?;
        fs.rename(&draft, &path).context("rename", &draft)?;
        fs.sync_dir(&names.dir).context("sync", &names.dir)?;
        Self::open(fs, names, number)
    }

    pub(super) fn open(fs: &dyn FileSystem, names: &NumberedFiles, number: u32) -> Result<Self, StorageError> {
        let path = names.path(number);
        Ok(Self { number, file: fs.open(&path).context("open", &path)?, path })
    }

    /// Writes `bytes`, or just the first `needed` of them if the disk has no space for all.
    pub(super) fn write_padded(&self, offset: u64, bytes: &[u8], needed: usize) -> Result<(), StorageError> {
        match self.file.write_at(offset, bytes) {
            Err(error) if needed < bytes.len() && matches!(error.kind(), StorageFull | QuotaExceeded) => {
                self.write_at(offset, &bytes[..needed])
            }
            written => written.context("write", &self.path),
        }
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), StorageError> {
        self.file.write_at(offset, bytes).context("write", &self.path)
    }

    pub(super) fn truncate(&self, length: u64) -> Result<(), StorageError> {
        self.file.truncate(length).context("truncate", &self.path)
    }

    pub(super) fn sync(&self) -> Result<(), StorageError> {
        self.file.sync().context("sync", &self.path)
    }

    /// Makes the file end with `tail` at `offset`, durably, and checks that it does. The bytes are written again
    /// because the kernel takes pages for clean once their write has failed, and no later sync would store them.
    pub(super) fn settle(&self, fs: &dyn FileSystem, offset: u64, tail: &[u8]) -> Result<(), StorageError> {
        self.truncate(offset + tail.len() as u64)?;
        if !tail.is_empty() {
            self.write_at(offset, tail)?;
        }
        self.sync()?;
        if fs.map(&self.path).context("map", &self.path)?.get(offset as usize..) != Some(tail) {
            return Err(Damage::new(&self.path, offset, "the log does not read back as it was written").into());
        }
        Ok(())
    }
}
