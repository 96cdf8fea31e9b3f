//! Small files that are replaced whole, and that hold their contents twice so that one damaged copy costs nothing.

use crate::codec::{Malformed, RecordReader};
use crate::error::{Damage, IoContext, StorageError};
use crate::format::{FileKind, Frames, put_frame};
use crate::fs::{FileSystem, unless_missing};
use std::path::{Path, PathBuf};

const COPIES: usize = 2;

/// One such file of a data folder.
#[derive(Debug)]
pub(crate) struct SmallFile<'a> {
    pub(crate) kind: FileKind,
    pub(crate) dir: &'a Path,
    pub(crate) name: &'static str,
    /// What follows if no copy is intact, as the end of a sentence.
    pub(crate) cost_of_loss: &'static str,
}

impl SmallFile<'_> {
    pub(crate) fn path(&self) -> PathBuf {
        self.dir.join(self.name)
    }

    pub(crate) fn draft_path(&self) -> PathBuf {
        self.path().with_extension("tmp")
    }

    /// Reads an intact copy. It gives `None` if the file is missing, or if it has no such copy, which is damage.
    pub(crate) fn load<T>(
        &self,
        fs: &dyn FileSystem,
        decode: impl Fn(&mut RecordReader<'_>) -> Result<T, Malformed>,
        damaged: &mut dyn FnMut(Damage),
    ) -> Result<Option<T>, StorageError> {
        let path = self.path();
        let Some(file) = unless_missing(fs.map(&path)).context("read", &path)? else { return Ok(None) };
        let mut found = Vec::from_iter(self.kind.check_header(&path, &file)?);
        let mut intact = None;
        for frame in Frames::new(&file) {
            let payload = frame.payload.map(RecordReader).ok_or(Malformed::Record("the checksum does not match"));
            match payload.and_then(|mut from| decode(&mut from).and_then(|copy| from.finish().map(|()| copy))) {
                Ok(copy) => intact = Some(copy),
                Err(problem) => found.push(Damage::new(&path, frame.extent.start as u64, problem)),
            }
        }
        if intact.is_none() {
            found = vec![Damage::new(&path, 0, format_args!("no copy is intact, so {}", self.cost_of_loss))];
        }
        found.into_iter().for_each(damaged);
        Ok(intact)
    }

    /// Replaces the file durably. After an error it is the old one or the new one.
    pub(crate) fn save(&self, fs: &dyn FileSystem, encode: impl Fn(&mut Vec<u8>)) -> Result<(), StorageError> {
        let (path, draft) = (self.path(), self.draft_path());
        let mut bytes = self.kind.header().to_vec();
        for _ in 0..COPIES {
            let offset = bytes.len() as u64;
            put_frame(&mut bytes, offset, &encode).context("write", &draft)?;
        }
        let written = fs.create(&draft).and_then(|file| file.write_at(0, &bytes).and_then(|()| file.sync()));
        (written.and_then(|()| fs.rename(&draft, &path)).context("write", &path))
            .inspect_err(|_| drop(fs.remove(&draft)))?;
        fs.sync_dir(self.dir).context("sync", self.dir)
    }
}
