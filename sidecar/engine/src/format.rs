//! What the engine's own files share: their names, their header, and checksummed frames. See `docs/formats.md`.

use crate::error::{Damage, IoContext, StorageError};
use crate::fs::{FileSystem, entries};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// CRC-32C.
pub(crate) use tenantstore_chunks::checksum;

/// The format version that this program writes, and the newest that it reads.
const VERSION: u32 = 4;
pub(crate) const CHECKPOINT_FILE: &str = "checkpoint";
pub(crate) const HEADER_BYTES: usize = 16;

/// One of the engine's own kinds of file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Wal,
    Chunks,
    Checkpoint,
    Uploads,
    Deletions,
    Reports,
    Retention,
    Tenant,
    Replica,
}

impl FileKind {
    pub(crate) fn header(self) -> [u8; HEADER_BYTES] {
        let mut header = [0; HEADER_BYTES];
        header[..8].copy_from_slice(match self {
            Self::Wal => b"TSTORLOG",
            Self::Chunks => b"TSTORCHK",
            Self::Checkpoint => b"TSTORCKP",
            Self::Uploads => b"TSTORUPL",
            Self::Deletions => b"TSTORDEL",
            Self::Reports => b"TSTORDMG",
            Self::Retention => b"TSTORRET",
            Self::Tenant => b"TSTORTEN",
            Self::Replica => b"TSTORREP",
        });
        header[8..12].copy_from_slice(&VERSION.to_le_bytes());
        let sum = checksum(&header[..12]);
        header[12..].copy_from_slice(&sum.to_le_bytes());
        header
    }

    /// The format version of a file of this kind, if its header is intact.
    pub(crate) fn version_of(self, file: &[u8]) -> Option<u32> {
        let header = file.get(..HEADER_BYTES)?;
        (header[..8] == self.header()[..8] && checksum(&header[..12]) == u32_at(header, 12)).then(|| u32_at(header, 8))
    }

    /// Fails on a newer format. A header that is merely damaged is returned as such: the contents have checksums of
    /// their own, and may still be read.
    pub(crate) fn check_header(self, path: &Path, file: &[u8]) -> Result<Option<Damage>, StorageError> {
        match self.version_of(file) {
            Some(1..=VERSION) => Ok(None),
            Some(0) | None => Ok(Some(Damage::new(path, 0, "the file header is wrong"))),
            Some(found) => Err(StorageError::NewerFormat { path: path.to_owned(), found, known: VERSION }),
        }
    }
}

fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    u32::from_le_bytes([bytes[offset], bytes[offset + 1], bytes[offset + 2], bytes[offset + 3]])
}

/// A folder of files named `00000001.EXTENSION` and upwards.
#[derive(Debug, Clone)]
pub(crate) struct NumberedFiles {
    pub(crate) dir: PathBuf,
    extension: &'static str,
}

impl NumberedFiles {
    pub(crate) fn wal(data_dir: &Path) -> Self {
        Self { dir: data_dir.join("log"), extension: ".log" }
    }

    pub(crate) fn chunks(data_dir: &Path) -> Self {
        Self { dir: data_dir.join("head"), extension: ".chunks" }
    }

    pub(crate) fn path(&self, number: u32) -> PathBuf {
        self.dir.join(format!("{number:08}{}", self.extension))
    }

    /// The number of the file at `path`, if it is one of these.
    pub(crate) fn number_of(&self, path: &Path) -> Option<u32> {
        let number = path.file_name()?.to_str()?.strip_suffix(self.extension)?.parse().ok()?;
        (self.path(number) == path && number < u32::MAX / 2).then_some(number)
    }

    /// The numbers in use, rising. A missing folder has none.
    pub(crate) fn list(&self, fs: &dyn FileSystem) -> Result<Vec<u32>, StorageError> {
        let entries = entries(fs, &self.dir)?;
        let mut numbers =
            Vec::from_iter(entries.iter().filter_map(|entry| self.number_of(&self.dir.join(&entry.name))));
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Removes the files that `unwanted` picks, oldest first.
    pub(crate) fn remove(&self, fs: &dyn FileSystem, unwanted: impl Fn(u32) -> bool) -> Result<(), StorageError> {
        for number in self.list(fs)?.into_iter().filter(|&number| unwanted(number)) {
            let path = self.path(number);
            fs.remove(&path).context("remove", &path)?;
        }
        Ok(())
    }
}

/// The first and last byte of a frame. It is not zero, so a frame never begins or ends like blank space.
const MARK: u8 = 0xa5;
const FRAME_HEADER_BYTES: usize = 13;

/// Covers the frame's place in the file too, so that a copy of a frame inside a label value is not taken for one.
fn frame_header_checksum(offset: u64, header: &[u8]) -> u32 {
    let mut covered = [0; 17];
    covered[..8].copy_from_slice(&offset.to_le_bytes());
    covered[8..].copy_from_slice(&header[..9]);
    checksum(&covered)
}

/// Appends to `out` a frame around what `fill` appends. The frame will start at `offset` in its file.
pub(crate) fn put_frame(out: &mut Vec<u8>, offset: u64, fill: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
    let start = out.len();
    out.extend_from_slice(&[MARK; FRAME_HEADER_BYTES]);
    fill(out);
    let (header, payload) = out[start..].split_at_mut(FRAME_HEADER_BYTES);
    let length = u32::try_from(payload.len()).map_err(|_| io::Error::other("a record exceeds 4 GiB"))?;
    header[1..5].copy_from_slice(&length.to_le_bytes());
    header[5..9].copy_from_slice(&checksum(payload).to_le_bytes());
    let sum = frame_header_checksum(offset, header);
    header[9..].copy_from_slice(&sum.to_le_bytes());
    out.push(MARK);
    Ok(())
}

/// A stretch of a file.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Frame<'a> {
    pub(crate) extent: Range<usize>,
    /// `None` for all that lies between two intact frames, or after the last.
    pub(crate) payload: Option<&'a [u8]>,
}

/// Reads the frames of a file, and finds the next intact one after damage.
#[derive(Debug, Clone)]
pub(crate) struct Frames<'a> {
    file: &'a [u8],
    offset: usize,
}

impl<'a> Frames<'a> {
    pub(crate) fn new(file: &'a [u8]) -> Self {
        Self { file, offset: HEADER_BYTES }
    }

    /// Where the frame at `offset` ends, if its header is intact. That may be past the end of the file.
    fn end_of(&self, offset: usize) -> Option<usize> {
        let header = self.file.get(offset..offset + FRAME_HEADER_BYTES)?;
        (header[0] == MARK && frame_header_checksum(offset as u64, header) == u32_at(header, 9))
            .then(|| offset + FRAME_HEADER_BYTES + u32_at(header, 1) as usize + 1)
    }

    fn intact(&self, offset: usize) -> Option<Frame<'a>> {
        let end = self.end_of(offset)?;
        let (&mark, payload) = self.file.get(offset + FRAME_HEADER_BYTES..end)?.split_last()?;
        (mark == MARK && checksum(payload) == u32_at(self.file, offset + 5))
            .then_some(Frame { extent: offset..end, payload: Some(payload) })
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    fn next(&mut self) -> Option<Frame<'a>> {
        let (start, length) = (self.offset, self.file.len());
        if start >= length {
            return None;
        }
        let frame = self.intact(start).unwrap_or_else(|| {
            let resume = self.end_of(start).unwrap_or(start + 1);
            let end = (resume..length).find(|&offset| self.intact(offset).is_some()).unwrap_or(length);
            Frame { extent: start..end, payload: None }
        });
        self.offset = frame.extent.end;
        Some(frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file_of(payloads: &[&[u8]]) -> Vec<u8> {
        let mut file = FileKind::Wal.header().to_vec();
        for payload in payloads {
            let offset = file.len() as u64;
            put_frame(&mut file, offset, |out| out.extend_from_slice(payload)).unwrap();
        }
        file
    }

    #[test]
    fn a_flipped_byte_costs_one_frame() {
        let payloads: [&[u8]; 3] = [b"first", &[7; 600], b"third"];
        let whole = file_of(&payloads);
        for offset in HEADER_BYTES..whole.len() {
            let mut file = whole.clone();
            file[offset] ^= 0x10;
            let frames: Vec<_> = Frames::new(&file).collect();
            assert_eq!(frames.len(), 3);
            for (frame, payload) in frames.iter().zip(payloads) {
                let hit = frame.extent.contains(&offset);
                assert_eq!(frame.payload, (!hit).then_some(payload), "offset {offset}");
            }
        }
    }

    #[test]
    fn a_file_cut_anywhere_ends_in_one_bad_stretch() {
        let whole = file_of(&[b"only"]);
        for length in HEADER_BYTES + 1..whole.len() {
            let frames: Vec<_> = Frames::new(&whole[..length]).collect();
            assert_eq!(frames, [Frame { extent: HEADER_BYTES..length, payload: None }]);
        }
    }

    #[test]
    fn a_frame_copied_into_a_payload_is_not_read() {
        let mut file = file_of(&[&file_of(&[b"inner"])]);
        file[HEADER_BYTES] = 0;
        assert!(Frames::new(&file).all(|frame| frame.payload.is_none()));
    }

    #[test]
    fn a_newer_version_is_refused_and_a_flipped_version_is_damage() {
        let mut header = FileKind::Wal.header();
        header[8] = 5;
        assert!(matches!(FileKind::Wal.check_header(Path::new("f"), &header), Ok(Some(_))));
        let sum = checksum(&header[..12]);
        header[12..].copy_from_slice(&sum.to_le_bytes());
        let refused = FileKind::Wal.check_header(Path::new("f"), &header);
        assert!(matches!(refused, Err(StorageError::NewerFormat { found: 5, known: 4, .. })));
    }
}
