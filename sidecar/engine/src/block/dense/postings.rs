//! The lists of series by label, and the table that finds them.
//!
//! A list is runs of ids, each stated by its distance from the one before. A run begins with its last id and its length,
//! so a search steps over it.

use super::index::Index;
use super::series;
use crate::Damage;
use crate::block::file::{MappedFile, Reader, Table};
use crate::block::sorter::Label;
use crate::block::symbols::Symbols;
use crate::codec::Put;
use crate::postings::PostingsIndex;
use roaring::RoaringBitmap;

const RUN_IDS: usize = 64;
/// 16 KiB at most.
const MAX_MARKS: u32 = 4096;

/// Hands `write` the bytes of a list, a run at a time.
pub(super) fn encode<E>(
    mut ids: impl Iterator<Item = u32>,
    mut write: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let (mut before, mut head, mut distances) = (0, Vec::new(), Vec::new());
    while let Some(mut last) = ids.next() {
        let mut previous = before;
        distances.clear();
        for next in ids.by_ref().take(RUN_IDS - 1) {
            distances.put_uvarint((last - previous).into());
            (previous, last) = (last, next);
        }
        head.clear();
        head.put_uvarint((last - std::mem::replace(&mut before, last)).into());
        head.put_bytes(&distances);
        write(&head)?;
    }
    Ok(())
}

struct Run<'a> {
    before: u32,
    last: u32,
    distances: Reader<'a>,
}

fn step(from: u32, reader: &mut Reader<'_>) -> Option<u32> {
    from.checked_add(reader.unsigned().filter(|&distance| distance > 0)?.try_into().ok()?)
}

impl Run<'_> {
    #[inline]
    fn for_each(mut self, mut visit: impl FnMut(u32)) -> Option<()> {
        while !self.distances.is_empty() {
            self.before = step(self.before, &mut self.distances).filter(|&id| id < self.last)?;
            visit(self.before);
        }
        visit(self.last);
        Some(())
    }
}

/// `visit` answers `None` to a run that is malformed.
#[inline]
fn for_each_run(index: &MappedFile, offset: u64, mut visit: impl FnMut(Run<'_>) -> Option<()>) -> Result<(), Damage> {
    let (mut list, mut last) = (Reader(index.at(offset).record().map_err(|problem| index.damage(offset, problem))?), 0);
    // The checksum of nothing is 0, so bytes that have been zeroed would pass for such a list.
    if list.is_empty() {
        return Err(index.damage(offset, "a postings list is empty"));
    }
    while !list.is_empty() {
        let mut read = || {
            let before = last;
            last = step(before, &mut list)?;
            visit(Run { before, last, distances: Reader(list.bytes()?) })
        };
        read().ok_or_else(|| index.damage(offset, "a postings list is malformed or out of order"))?;
    }
    Ok(())
}

/// Visits the ids of the list at `offset`, which rise.
#[inline]
pub(super) fn for_each(index: &MappedFile, offset: u64, mut visit: impl FnMut(u32)) -> Result<(), Damage> {
    for_each_run(index, offset, |run| run.for_each(&mut visit))
}

/// An entry of the table. Its name and value are symbol ids plus one, or both 0 for the list of all series.
#[derive(Clone, Copy)]
struct Pair {
    name: u32,
    value: u32,
    list_offset: u64,
}

impl Pair {
    fn read(from: &mut Reader<'_>) -> Option<Self> {
        let (name, value) = (from.unsigned()?.try_into().ok()?, from.unsigned()?.try_into().ok()?);
        Some(Self { name, value, list_offset: from.unsigned()? })
    }

    fn key(self) -> (u32, u32) {
        (self.name, self.value)
    }
}

pub(super) fn write_pair(label: Label, list_offset: u64, out: &mut Vec<u8>) {
    let (name, value) = label.map_or((0, 0), |(name, value)| (u64::from(name) + 1, u64::from(value) + 1));
    [name, value, list_offset].into_iter().for_each(|number| out.put_uvarint(number));
}

pub(super) fn load_pairs(index: &MappedFile, offset: u64, symbols: &Symbols) -> Result<Table, Damage> {
    let is_known = |&(name, value): &(u32, u32)| name.max(value) <= symbols.count() && (name == 0) == (value == 0);
    Table::load(index, offset, MAX_MARKS, |from| Pair::read(from).map(Pair::key).filter(is_known))
}

#[derive(Clone, Copy)]
pub(super) struct Pairs<'a> {
    pub(super) table: &'a Table,
    pub(super) symbols: &'a Symbols,
}

impl<'a> Pairs<'a> {
    fn text(self, id: u32) -> &'a str {
        id.checked_sub(1).and_then(|id| self.symbols.get(id)).unwrap_or_default()
    }

    fn id(self, text: &str) -> Option<u32> {
        self.symbols.find(text).map(|id| id + 1)
    }

    /// The entries after those that `is_before` accepts.
    fn skipping(self, is_before: impl Fn(Pair) -> bool) -> impl Iterator<Item = Pair> {
        let (mut from, _) = self.table.search(|mut entry| Pair::read(&mut entry).is_some_and(&is_before));
        std::iter::from_fn(move || Pair::read(&mut from)).skip_while(move |pair| is_before(*pair))
    }

    /// Each name and value, with the offset of its list.
    pub(super) fn iter(self) -> impl Iterator<Item = (&'a str, &'a str, u64)> {
        self.skipping(|_| false).map(move |pair| (self.text(pair.name), self.text(pair.value), pair.list_offset))
    }

    /// The offset of a list. That of all series has an empty name and value.
    fn list(self, name: &str, value: &str) -> Option<u64> {
        let key = if name.is_empty() && value.is_empty() { (0, 0) } else { (self.id(name)?, self.id(value)?) };
        self.skipping(|pair| pair.key() < key).next().filter(|pair| pair.key() == key).map(|pair| pair.list_offset)
    }

    /// The values of the label `name` that start with `prefix`, each with the offset of its list.
    pub(super) fn with_prefix(self, name: &str, prefix: &str) -> impl Iterator<Item = (&'a str, u64)> {
        let of_name = move |name: u32| {
            let is_before = move |pair: Pair| pair.name < name || (pair.name == name && self.text(pair.value) < prefix);
            self.skipping(is_before).take_while(move |pair| pair.name == name)
        };
        let pairs = self.id(name).filter(|_| !name.is_empty()).into_iter().flat_map(of_name);
        pairs.map(move |pair| (self.text(pair.value), pair.list_offset)).take_while(move |it| it.0.starts_with(prefix))
    }

    pub(super) fn names(self) -> impl Iterator<Item = &'a str> {
        let after = move |name: u32| self.skipping(|pair| pair.name <= name).next().map(|pair| pair.name);
        let names = std::iter::successors(after(0), move |&name| after(name)).map(move |name| self.text(name));
        names.filter(|name| !name.is_empty())
    }
}

/// The postings of an index. `admit` hears how much memory the bitmaps of a look-up may come to, before they grow. Once
/// it refuses, the results are incomplete.
pub(super) struct Postings<'a, F> {
    index: &'a Index,
    admit: F,
    listed_bytes: u64,
}

impl<'a, F: FnMut(usize) -> bool> Postings<'a, F> {
    pub(super) fn new(index: &'a Index, admit: F) -> Self {
        Self { index, admit, listed_bytes: 0 }
    }

    /// The length that a list states, which is no less than the number of its ids.
    fn stated_bytes(&self, list_offset: u64) -> u64 {
        self.index.file().at(list_offset).unsigned().unwrap_or(0).min(self.index.file().len())
    }

    fn add(&mut self, list_offset: u64, into: &mut RoaringBitmap) -> Result<(), Damage> {
        self.listed_bytes += self.stated_bytes(list_offset);
        // A bitmap takes two bytes for each id, or one bit for each possible id. A look-up holds its result so far and
        // that of one matcher.
        let toc = self.index.toc();
        let full_bytes = u64::from(series::first_id(toc.lists) - series::first_id(toc.series)) / 8;
        if !(self.admit)(2 * (2 * self.listed_bytes).min(full_bytes) as usize) {
            return Ok(());
        }
        let mut ids = Vec::with_capacity(RUN_IDS);
        for_each_run(self.index.file(), list_offset, |run| {
            run.for_each(|id| ids.push(id))?;
            // Appending looks for the highest id once, and an insertion for its place each time.
            let appended = into.append(ids.iter().copied()).unwrap_or_else(|error| error.valid_until());
            into.extend(ids.drain(..).skip(appended as usize));
            Some(())
        })
    }
}

impl<F: FnMut(usize) -> bool> PostingsIndex for Postings<'_, F> {
    fn all(&mut self) -> Result<RoaringBitmap, Damage> {
        let mut all = RoaringBitmap::new();
        self.add_value("", "", &mut all).map(|()| all)
    }

    fn add_value(&mut self, name: &str, value: &str, into: &mut RoaringBitmap) -> Result<(), Damage> {
        self.index.pairs()?.list(name, value).map_or(Ok(()), |list_offset| self.add(list_offset, into))
    }

    /// Only the runs that some of the series lie in are decoded.
    fn retain_value(&mut self, name: &str, value: &str, series: &mut RoaringBitmap) -> Result<(), Damage> {
        let (mut sought, mut kept) = (std::mem::take(series).into_iter().peekable(), Vec::new());
        let Some(list_offset) = self.index.pairs()?.list(name, value) else { return Ok(()) };
        for_each_run(self.index.file(), list_offset, |run| {
            if sought.peek().is_some_and(|&id| id <= run.last) {
                run.for_each(|listed| {
                    while let Some(id) = sought.next_if(|&id| id <= listed) {
                        kept.extend((id == listed).then_some(id));
                    }
                })?;
                series.extend(kept.drain(..));
            }
            Some(())
        })
    }

    fn cost(&self, name: &str, value: &str) -> u64 {
        self.index.pairs().ok().and_then(|pairs| pairs.list(name, value)).map_or(0, |list| self.stated_bytes(list))
    }

    fn add_matching(
        &mut self,
        name: &str,
        prefix: &str,
        keep: &dyn Fn(&str) -> bool,
        into: &mut RoaringBitmap,
    ) -> Result<(), Damage> {
        let pairs = self.index.pairs()?.with_prefix(name, prefix);
        pairs.filter(|(value, _)| keep(value)).try_for_each(|(_, list_offset)| self.add(list_offset, into))
    }
}
