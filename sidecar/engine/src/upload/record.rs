//! Files that name series by a digest of their labels, and so hold no text of them. See `docs/formats.md`.

use crate::catalog::Catalog;
use crate::codec::{Malformed, RecordReader};
use crate::error::IoContext;
use crate::format::{FileKind, Frames, put_frame};
use crate::fs::File;
use crate::{Damage, StorageError};
use std::path::Path;

/// Entries are written in frames of about this size.
const FRAME_BYTES: usize = 64 << 10;

/// Writes a heading, any number of entries, and an empty frame that shows the record to be whole.
pub(super) struct RecordWriter<'a> {
    path: &'a Path,
    file: Box<dyn File>,
    written_bytes: u64,
    entries: Vec<u8>,
}

impl<'a> RecordWriter<'a> {
    pub(super) fn create(catalog: &Catalog, path: &'a Path, heading: Vec<u8>) -> Result<Self, StorageError> {
        let (file, header) = (catalog.fs().create(path).context("create", path)?, FileKind::Deletions.header());
        file.write_at(0, &header).context("write", path)?;
        let mut writer = Self { path, file, written_bytes: header.len() as u64, entries: heading };
        writer.end_frame().map(|()| writer)
    }

    pub(super) fn add(&mut self, entry: impl FnOnce(&mut Vec<u8>)) -> Result<(), StorageError> {
        if self.entries.len() >= FRAME_BYTES {
            self.end_frame()?;
        }
        entry(&mut self.entries);
        Ok(())
    }

    /// Makes the contents durable.
    pub(super) fn finish(mut self) -> Result<(), StorageError> {
        if !self.entries.is_empty() {
            self.end_frame()?;
        }
        self.end_frame()?;
        self.file.sync().context("sync", self.path)
    }

    fn end_frame(&mut self) -> Result<(), StorageError> {
        let mut frame = Vec::new();
        put_frame(&mut frame, self.written_bytes, |out| out.append(&mut self.entries))
            .and_then(|()| self.file.write_at(self.written_bytes, &frame))
            .context("write", self.path)?;
        self.written_bytes += frame.len() as u64;
        Ok(())
    }
}

/// Reads a whole record: its heading, and then each entry.
pub(super) fn read<H>(
    path: &Path,
    file: &[u8],
    heading: impl FnOnce(&mut RecordReader<'_>) -> Result<H, Malformed>,
    mut entry: impl FnMut(&mut RecordReader<'_>) -> Result<(), Malformed>,
) -> Result<H, StorageError> {
    if let Some(damage) = FileKind::Deletions.check_header(path, file)? {
        return Err(damage.into());
    }
    let payloads = Frames::new(file).map(|frame| {
        frame.payload.ok_or_else(|| Damage::new(path, frame.extent.start as u64, "the checksum does not match"))
    });
    let payloads = payloads.collect::<Result<Vec<&[u8]>, Damage>>()?;
    let [first, entries @ .., []] = &payloads[..] else {
        return Err(Damage::new(path, file.len() as u64, "the record ends early").into());
    };
    let decoded = heading(&mut RecordReader(first)).and_then(|heading| {
        for mut cursor in entries.iter().map(|payload| RecordReader(payload)) {
            while !cursor.0.is_empty() {
                entry(&mut cursor)?;
            }
        }
        Ok(heading)
    });
    Ok(decoded.map_err(|problem| Damage::new(path, 0, problem))?)
}
