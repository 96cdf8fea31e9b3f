//! The list of chunks for the index entry of the series that is being written.

use super::series;
use crate::StorageError;
use crate::block::output::Output;
use crate::block::reader::ChunkMeta;
use crate::error::IoContext;
use crate::fs::FileSystem;
use bytes::Bytes;
use std::path::PathBuf;

/// An entry starts with its length and the number of its chunks, so the list must wait until it is complete.
pub(super) struct ChunkTable {
    count: u64,
    last: Option<ChunkMeta>,
    /// The end of the encoded list.
    held: Vec<u8>,
    /// The part before that, if there is one.
    scratch: Option<Output>,
    scratch_path: PathBuf,
    max_held_bytes: usize,
}

impl ChunkTable {
    pub(super) fn new(scratch_path: PathBuf, max_held_bytes: usize) -> Self {
        Self { count: 0, last: None, held: Vec::new(), scratch: None, scratch_path, max_held_bytes }
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn last(&self) -> Option<ChunkMeta> {
        self.last
    }

    pub(super) fn add(&mut self, fs: &dyn FileSystem, chunk: ChunkMeta) -> Result<(), StorageError> {
        series::write_chunk(self.last.replace(chunk), chunk, &mut self.held);
        self.count += 1;
        if self.held.len() > self.max_held_bytes {
            let scratch = match &mut self.scratch {
                Some(scratch) => scratch,
                none => none.insert(Output::create(fs, self.scratch_path.clone())?),
            };
            scratch.write(&self.held)?;
            self.held.clear();
        }
        Ok(())
    }

    /// Empties the table. A short list is appended to `body`. A long one is returned instead, mapped from its file.
    pub(super) fn take(&mut self, fs: &dyn FileSystem, body: &mut Vec<u8>) -> Result<Option<Bytes>, StorageError> {
        (self.count, self.last) = (0, None);
        let Some(mut scratch) = self.scratch.take() else {
            body.append(&mut self.held);
            return Ok(None);
        };
        scratch.write(&self.held)?;
        self.held.clear();
        let list = scratch.read_back(fs)?.bytes().clone();
        drop(scratch);
        fs.remove(&self.scratch_path).context("remove", &self.scratch_path).map(|()| Some(list))
    }
}
