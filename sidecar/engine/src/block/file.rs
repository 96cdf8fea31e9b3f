//! A mapped file of a block, and the numbers and strings that such files are made of.

use crate::codec::Put;
use crate::error::IoContext;
use crate::fs::{FileSystem, unless_missing};
use crate::{Damage, StorageError};
use bytes::Bytes;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use tenantstore_chunks::varint;

pub(super) use tenantstore_chunks::checksum;

pub(super) const WRONG_CHECKSUM: &str = "the checksum does not match";
pub(super) const CUT_SHORT: &str = "an entry runs past the end of its place";

#[derive(Clone)]
pub(super) struct MappedFile {
    path: PathBuf,
    bytes: Bytes,
}

impl MappedFile {
    /// A missing file is damage: every file of a block exists before the block has its name.
    pub(super) fn open(fs: &dyn FileSystem, path: PathBuf) -> Result<Self, StorageError> {
        let bytes = unless_missing(fs.map(&path)).context("read", &path)?;
        Ok(Self { bytes: bytes.ok_or_else(|| Damage::new(&path, 0, "it is missing"))?, path })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub(super) fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    #[cold]
    pub(super) fn damage(&self, offset: u64, problem: impl ToString) -> Damage {
        Damage::new(&self.path, offset, problem)
    }

    /// The bytes from `offset` on, which are none if it lies past the end.
    #[inline]
    pub(super) fn at(&self, offset: u64) -> Reader<'_> {
        Reader(usize::try_from(offset).ok().and_then(|offset| self.bytes.get(offset..)).unwrap_or_default())
    }

    /// The offset that a reader from [`Self::at`] has come to.
    #[inline]
    pub(super) fn offset_of(&self, reader: Reader<'_>) -> u64 {
        self.len() - reader.0.len() as u64
    }

    /// The body of a section: a length of 4 bytes, that many bytes, and their checksum.
    pub(super) fn section(&self, offset: u64) -> Result<&[u8], Damage> {
        let mut reader = self.at(offset);
        let length = reader.u32().map(u64::from);
        reader.checked(length).map_err(|problem| self.damage(offset, problem))
    }
}

/// Takes fields off the front of some bytes. `None` means that they are too few, or malformed. Unlike the cursor for
/// the engine's own files it carries no error, because it runs for every label that is read.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    #[inline]
    pub(super) fn u32(&mut self) -> Option<u32> {
        self.take(4)?.try_into().ok().map(u32::from_be_bytes)
    }

    pub(super) fn u64(&mut self) -> Option<u64> {
        self.take(8)?.try_into().ok().map(u64::from_be_bytes)
    }

    #[inline]
    pub(super) fn unsigned(&mut self) -> Option<u64> {
        varint::take(&mut self.0)
    }

    #[inline]
    pub(super) fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(varint::unzigzag)
    }

    /// Bytes that follow their length.
    #[inline]
    pub(super) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.unsigned()?;
        self.take(length)
    }

    #[inline]
    pub(super) fn text(&mut self) -> Option<&'a str> {
        let bytes = self.bytes()?;
        // SAFETY: ASCII is UTF-8. The general check is a call, which took a fifteenth of a query of few samples.
        if bytes.is_ascii() { Some(unsafe { str::from_utf8_unchecked(bytes) }) } else { str::from_utf8(bytes).ok() }
    }

    /// Visits the symbol ids of a list of labels, whose names rise. `visit` answers `None` to an id that names no symbol.
    #[inline]
    pub(super) fn label_ids(&mut self, mut visit: impl FnMut(u32, u32) -> Option<()>) -> Option<()> {
        let mut previous = None;
        for _ in 0..self.unsigned()? {
            let name = u32::try_from(self.unsigned()?).ok().filter(|&name| Some(name) > previous)?;
            visit(name, self.unsigned()?.try_into().ok()?)?;
            previous = Some(name);
        }
        Some(())
    }

    /// Bytes that follow their length, and are followed by their checksum.
    #[inline]
    pub(super) fn record(&mut self) -> Result<&'a [u8], &'static str> {
        let length = self.unsigned();
        self.checked(length)
    }

    /// `length` bytes that are followed by their checksum.
    #[inline]
    pub(super) fn checked(&mut self, length: Option<u64>) -> Result<&'a [u8], &'static str> {
        let body = length.and_then(|length| self.take(length)).ok_or(CUT_SHORT)?;
        if self.u32().ok_or(CUT_SHORT)? == checksum(body) { Ok(body) } else { Err(WRONG_CHECKSUM) }
    }
}

/// Appends what [`Reader::label_ids`] reads.
pub(super) fn put_label_ids(labels: &[(u32, u32)], out: &mut Vec<u8>) {
    out.put_count(labels.len());
    labels.iter().flat_map(|&(name, value)| [name, value]).for_each(|id| out.put_uvarint(id.into()));
}

/// A table that is loaded at its first use. A failure is not kept, because the next read of the file may be right.
#[inline]
pub(super) fn loaded<T>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T, Damage>) -> Result<&T, Damage> {
    cell.get().map_or_else(|| load().map(|table| cell.get_or_init(|| table)), Ok)
}

/// Appends the checksum of the bytes from `start` on.
pub(super) fn put_checksum(bytes: &mut Vec<u8>, start: usize) {
    let sum = checksum(&bytes[start..]);
    bytes.extend(sum.to_be_bytes());
}

/// A section that holds a count and then that many entries of any length, with marks to find them by.
pub(super) struct Table {
    entries: Bytes,
    count: u32,
    /// Entries from one mark to the next. It grows with the table, so that the marks' memory is bounded.
    stride: u32,
    marks: Vec<u32>,
}

impl Table {
    /// Checks the section, and that the keys that `read_key` takes off its entries rise.
    pub(super) fn load<'a, K: Ord>(
        file: &'a MappedFile,
        offset: u64,
        max_marks: u32,
        read_key: impl Fn(&mut Reader<'a>) -> Option<K>,
    ) -> Result<Self, Damage> {
        let mut reader = Reader(file.section(offset)?);
        let count = reader.u32().ok_or_else(|| file.damage(offset, CUT_SHORT))?;
        let entries = file.bytes.slice_ref(reader.0);
        let stride = count.div_ceil(max_marks).next_power_of_two();
        let mut marks = Vec::with_capacity(count.div_ceil(stride) as usize);
        let mut previous = None;
        for position in 0..count {
            if position % stride == 0 {
                marks.push((entries.len() - reader.0.len()) as u32);
            }
            let key = read_key(&mut reader);
            if key <= previous {
                return Err(file.damage(offset, format!("entry {position} of a table is malformed or out of order")));
            }
            previous = key;
        }
        if !reader.is_empty() {
            return Err(file.damage(offset, "a table is longer than its entries"));
        }
        Ok(Self { entries, count, stride, marks })
    }

    pub(super) fn count(&self) -> u32 {
        self.count
    }

    pub(super) fn stride(&self) -> u32 {
        self.stride
    }

    /// The entries from the one that starts at `offset` among them.
    #[inline]
    pub(super) fn at(&self, offset: u32) -> Reader<'_> {
        Reader(self.entries.get(offset as usize..).unwrap_or_default())
    }

    #[inline]
    pub(super) fn offset_of(&self, reader: Reader<'_>) -> u32 {
        (self.entries.len() - reader.0.len()) as u32
    }

    /// The last marked entry at or before `position`, and how many entries lie between the two.
    #[inline]
    pub(super) fn near(&self, position: u32) -> Option<(Reader<'_>, u32)> {
        let mark = self.marks.get((position >> self.stride.trailing_zeros()) as usize)?;
        Some((self.at(*mark), position & (self.stride - 1)))
    }

    /// The last marked entry that `is_before` the one sought, or else the first, with its position.
    pub(super) fn search<'t>(&'t self, is_before: impl Fn(Reader<'t>) -> bool) -> (Reader<'t>, u32) {
        let mark = self.marks.partition_point(|&offset| is_before(self.at(offset))).saturating_sub(1);
        (self.at(self.marks.get(mark).copied().unwrap_or(0)), mark as u32 * self.stride)
    }
}
