//! The postings offset table: every label pair of a block, sorted, with the place of its list of series.

use crate::Damage;
use crate::block::file::{MappedFile, Reader, Table};
use crate::codec::Put;

/// 16 KiB at most.
const MAX_MARKS: u32 = 4096;
/// An entry starts with the number of strings in it.
const STRINGS_PER_ENTRY: u64 = 2;

/// An entry. The one whose name and value are empty lists every series.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub(super) name: &'a str,
    pub(super) value: &'a str,
    pub(super) list_offset: u64,
}

impl<'a> Pair<'a> {
    fn read(reader: &mut Reader<'a>) -> Option<Self> {
        reader.unsigned().filter(|&strings| strings == STRINGS_PER_ENTRY)?;
        Some(Self { name: reader.text()?, value: reader.text()?, list_offset: reader.unsigned()? })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.put_uvarint(STRINGS_PER_ENTRY);
        out.put_bytes(self.name.as_bytes());
        out.put_bytes(self.value.as_bytes());
        out.put_uvarint(self.list_offset);
    }

    fn key(self) -> (&'a str, &'a str) {
        (self.name, self.value)
    }
}

pub(super) struct Pairs(Table);

impl Pairs {
    pub(super) fn load(index: &MappedFile, offset: u64) -> Result<Self, Damage> {
        Table::load(index, offset, MAX_MARKS, |reader| Pair::read(reader).map(Pair::key)).map(Self)
    }

    /// The entries after those that `is_before` accepts.
    fn skipping(&self, is_before: impl Fn(Pair<'_>) -> bool) -> impl Iterator<Item = Pair<'_>> {
        let (mut reader, _) = self.0.search(|mut entry| Pair::read(&mut entry).is_some_and(&is_before));
        std::iter::from_fn(move || Pair::read(&mut reader)).skip_while(move |pair| is_before(*pair))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Pair<'_>> {
        self.skipping(|_| false)
    }

    pub(super) fn get(&self, name: &str, value: &str) -> Option<Pair<'_>> {
        self.skipping(|pair| pair.key() < (name, value)).next().filter(|pair| pair.key() == (name, value))
    }

    /// The entries of the label `name` whose value starts with `prefix`.
    pub(super) fn with_prefix(&self, name: &str, prefix: &str) -> impl Iterator<Item = Pair<'_>> {
        self.skipping(move |pair| pair.key() < (name, prefix))
            .take_while(move |pair| !name.is_empty() && pair.name == name && pair.value.starts_with(prefix))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let after = |name: &str| self.skipping(|pair| pair.name <= name).next().map(|pair| pair.name);
        std::iter::successors(after(""), move |name| after(name))
    }
}
