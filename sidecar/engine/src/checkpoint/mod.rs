//! The head's state in one file, so that a restart replays only the WAL after it.
//!
//! Commits go on while it is written. Each record says how much of the WAL it reflects, and replay skips that much for
//! the series in it. A damaged record costs no more than the samples that it holds itself.

mod load;
mod load_samples;
mod write;

use crate::codec::{Malformed, Put, RecordReader};
use crate::head::FileSummary;
use crate::wal::WalPosition;
use crate::window::Window;
use std::path::{Path, PathBuf};

pub(crate) use load::{Loaded, load, read_summary, slots_are_plausible};
pub(crate) use write::write;

pub(crate) fn path(data_dir: &Path) -> PathBuf {
    data_dir.join(crate::format::CHECKPOINT_FILE)
}

pub(crate) fn draft_path(data_dir: &Path) -> PathBuf {
    data_dir.join("checkpoint.tmp")
}

/// The first byte of each kind of record.
const EXEMPLARS: u8 = 1;
const METADATA: u8 = 2;
/// The labels of a slice of series, and where their full chunks are. It is written twice, because their samples in the
/// chunk files and in the WAL depend on it. Its numbers are compressed. The text of the labels is not, so that a search
/// of the folder shows whether a deleted value is gone.
const SERIES_RECORD: u8 = 6;
/// The same with nothing compressed, as format versions 1 to 3 have it.
const PLAIN_SERIES_RECORD: u8 = 3;
/// What those series hold on the heap.
const LAST_CHUNKS: u8 = 4;
const SUMMARY: u8 = 5;

fn put_position(out: &mut Vec<u8>, position: WalPosition) {
    out.put_uvarint(position.segment.into());
    out.put_uvarint(position.offset);
}

fn position(cursor: &mut RecordReader<'_>) -> Result<WalPosition, Malformed> {
    Ok(WalPosition { segment: file_number(cursor)?, offset: cursor.uvarint()? })
}

fn file_number(cursor: &mut RecordReader<'_>) -> Result<u32, Malformed> {
    Some(cursor.u32()?).filter(|&number| number < u32::MAX / 2).ok_or(Malformed::Record("a file number is too high"))
}

/// Which other files the checkpoint rests on. It is written twice, since all series depend on it.
#[derive(Debug)]
pub(crate) struct Summary {
    pub(crate) first_segment: u32,
    pub(crate) newest_ms: Option<i64>,
    pub(crate) chunk_files: Vec<FileSummary>,
    pub(crate) next_chunk_file: u32,
}

impl Summary {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_uvarint(self.first_segment.into());
        out.put_count(self.newest_ms.iter().len());
        self.newest_ms.into_iter().for_each(|time_ms| out.put_varint(time_ms));
        out.put_uvarint(self.next_chunk_file.into());
        out.put_count(self.chunk_files.len());
        for file in &self.chunk_files {
            out.put_uvarint(file.number.into());
            out.put_count(file.length);
            out.put_count(file.live.len());
            for (window, chunks) in &file.live {
                out.put_varint(window.0);
                out.put_uvarint(*chunks);
            }
        }
    }

    fn decode(mut cursor: RecordReader<'_>) -> Result<Self, Malformed> {
        let first_segment = file_number(&mut cursor)?;
        let newest_ms = if cursor.count()? == 0 { None } else { Some(cursor.varint()?) };
        let (next_chunk_file, mut chunk_files) = (file_number(&mut cursor)?, Vec::new());
        for _ in 0..cursor.count()? {
            let (number, length) = (cursor.u32()?, cursor.u32()? as usize);
            let live = (0..cursor.count()?).map(|_| Ok((Window(cursor.varint()?), cursor.u32()?.into())));
            chunk_files.push(FileSummary { number, length, live: live.collect::<Result<_, Malformed>>()? });
        }
        let numbers = chunk_files.iter().map(|file| file.number);
        if ![0].into_iter().chain(numbers).chain([next_chunk_file]).is_sorted_by(|a, b| a < b) {
            return Err(Malformed::Record("the chunk files are out of order"));
        }
        cursor.finish().map(|()| Self { first_segment, newest_ms, chunk_files, next_chunk_file })
    }
}
