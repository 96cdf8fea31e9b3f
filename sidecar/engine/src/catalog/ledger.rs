//! The file `uploads`: how much of each block has reached each destination. See `docs/formats.md`.
//!
//! It names blocks by their sources, which merges and rewrites keep, so that neither has to change it.

use crate::block::Block;
use crate::codec::{Malformed, Put, RecordReader};
use crate::format::FileKind;
use crate::fs::FileSystem;
use crate::small_file::SmallFile;
use crate::window::Window;
use crate::{Damage, StorageError};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use ulid::Ulid;

/// Former destinations are remembered, so that going back to one repeats nothing. Each has a bit of a [`Class`].
const MAX_DESTINATIONS: usize = Class::BITS as usize;
/// How many of the names that a folder has uploaded under are remembered for each destination.
const MAX_SENDERS: usize = 64;

/// The destinations that have all of a block. Only blocks of one class may be merged.
pub(super) type Class = u8;

/// The first range of a block that is still to go up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark(pub(crate) Window);

impl Mark {
    const NOTHING: Self = Self(Window(i64::MIN));
    pub(crate) const EVERYTHING: Self = Self(Window(i64::MAX));
}

/// An upload that has begun, and that may or may not have arrived.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Claim {
    /// The block's name at the destination.
    pub(crate) id: Ulid,
    pub(crate) window: Window,
    pub(crate) sources: BTreeSet<Ulid>,
}

impl Claim {
    pub(crate) fn covers(&self, block: &Block) -> bool {
        block.meta().sources().all(|source| self.sources.contains(&source))
    }
}

/// What one destination has.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Account {
    pub(crate) claim: Option<Claim>,
    marks: BTreeMap<Ulid, Mark>,
    /// The ranges of which a block has arrived lately, each with the wall time of that.
    pub(crate) recent: BTreeMap<Window, i64>,
    /// The names that blocks went up under, the newest first.
    pub(crate) senders: Vec<String>,
}

static UNUSED: Account = Account { claim: None, marks: BTreeMap::new(), recent: BTreeMap::new(), senders: Vec::new() };

impl Account {
    fn mark_of(&self, block: &Block) -> Mark {
        let marks = block.meta().sources().map(|source| self.marks.get(&source).copied().unwrap_or(Mark::NOTHING));
        marks.min().unwrap_or(Mark::NOTHING)
    }

    /// The range of the block that goes up next, unless all of it has.
    pub(crate) fn next_window(&self, block: &Block) -> Option<Window> {
        let mark = self.mark_of(block);
        (mark != Mark::EVERYTHING).then(|| mark.0.max(Window::of(block.range().min_ms)))
    }

    pub(crate) fn advance(&mut self, source: Ulid, to: Mark) {
        let mark = self.marks.entry(source).or_insert(to);
        *mark = to.max(*mark);
    }

    pub(crate) fn add_sender(&mut self, name: &str) {
        self.senders.insert(0, name.to_owned());
        self.senders.truncate(MAX_SENDERS);
    }

    fn pruned(&self, held: &BTreeSet<Ulid>) -> Self {
        let mut account = self.clone();
        account.marks.retain(|source, _| held.contains(source));
        account.claim.iter_mut().for_each(|claim| claim.sources.retain(|source| held.contains(source)));
        account
    }
}

/// The accounts of all destinations, by name. The one that changed last comes first.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Ledger(Vec<(String, Account)>);

impl Ledger {
    pub(crate) fn file(dir: &Path) -> SmallFile<'_> {
        SmallFile { kind: FileKind::Uploads, dir, name: "uploads", cost_of_loss: "every block will be uploaded again" }
    }

    pub(crate) fn account(&self, destination: &str) -> &Account {
        self.0.iter().find(|(name, _)| name == destination).map_or(&UNUSED, |(_, account)| account)
    }

    /// `None` while an upload of the block is under way or has covered a part of it.
    pub(super) fn class_of(&self, block: &Block) -> Option<Class> {
        self.0.iter().try_fold(0, |class, (_, account)| match account.mark_of(block) {
            Mark::EVERYTHING => Some(class << 1 | 1),
            Mark::NOTHING if !account.claim.as_ref().is_some_and(|claim| claim.covers(block)) => Some(class << 1),
            _ => None,
        })
    }

    /// The destinations that the folder has used, and still remembers.
    pub(crate) fn destinations(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// A copy that knows only the sources that are `held`.
    pub(super) fn pruned(&self, held: &BTreeSet<Ulid>) -> Self {
        Self(self.0.iter().map(|(name, account)| (name.clone(), account.pruned(held))).collect())
    }

    /// A pruned copy with `change` made to one account, and without the other destinations that have no block held.
    pub(super) fn changed(&self, held: &BTreeSet<Ulid>, destination: &str, change: impl FnOnce(&mut Account)) -> Self {
        let mut account = self.account(destination).pruned(held);
        change(&mut account);
        let others = (self.pruned(held).0.into_iter())
            .filter(|(name, account)| name != destination && (account.claim.is_some() || !account.marks.is_empty()));
        Self([(destination.to_owned(), account)].into_iter().chain(others).take(MAX_DESTINATIONS).collect())
    }

    /// Reads the first intact copy. Without one, nothing counts as uploaded.
    pub(super) fn load(fs: &dyn FileSystem, dir: &Path, damaged: &mut dyn FnMut(Damage)) -> Result<Self, StorageError> {
        Self::file(dir).load(fs, Self::decode, damaged).map(Option::unwrap_or_default)
    }

    /// Replaces the file durably. After an error it is the old one or the new one.
    pub(super) fn save(&self, fs: &dyn FileSystem, dir: &Path) -> Result<(), StorageError> {
        Self::file(dir).save(fs, |out| self.encode(out))
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_count(self.0.len());
        for (name, Account { claim, marks, .. }) in &self.0 {
            out.put_bytes(name.as_bytes());
            out.put_count(claim.iter().len());
            if let Some(claim) = claim {
                out.extend(claim.id.to_bytes());
                out.put_varint(claim.window.0);
                out.put_count(claim.sources.len());
                out.extend(claim.sources.iter().flat_map(Ulid::to_bytes));
            }
            out.put_count(marks.len());
            for (source, Mark(window)) in marks {
                out.extend(source.to_bytes());
                out.put_varint(window.0);
            }
        }
        for (_, Account { recent, senders, .. }) in &self.0 {
            out.put_count(recent.len());
            for (window, &arrived_ms) in recent {
                out.put_varint(window.0);
                out.put_varint(arrived_ms);
            }
            out.put_count(senders.len());
            senders.iter().for_each(|name| out.put_bytes(name.as_bytes()));
        }
    }

    fn decode(cursor: &mut RecordReader<'_>) -> Result<Self, Malformed> {
        let mut accounts = list(cursor, |cursor| {
            let name = cursor.text()?.to_owned();
            let claim = |cursor: &mut RecordReader<'_>| {
                let (id, window) = (ulid(cursor)?, Window(cursor.varint()?));
                Ok(Claim { id, window, sources: list(cursor, ulid)?.into_iter().collect() })
            };
            let claim = list(cursor, claim)?.pop();
            let marks = list(cursor, |cursor| Ok((ulid(cursor)?, Mark(Window(cursor.varint()?)))))?;
            Ok((name, Account { claim, marks: marks.into_iter().collect(), ..Account::default() }))
        })?;
        // Version 1 ends here.
        if !cursor.0.is_empty() {
            for (_, account) in &mut accounts {
                let recent = list(cursor, |cursor| Ok((Window(cursor.varint()?), cursor.varint()?)))?;
                account.recent = recent.into_iter().collect();
                account.senders = list(cursor, |cursor| Ok(cursor.text()?.to_owned()))?;
            }
        }
        Ok(Self(accounts.into_iter().take(MAX_DESTINATIONS).collect()))
    }
}

fn list<T>(
    cursor: &mut RecordReader<'_>,
    item: impl Fn(&mut RecordReader<'_>) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    (0..cursor.count()?).map(|_| item(cursor)).collect()
}

fn ulid(cursor: &mut RecordReader<'_>) -> Result<Ulid, Malformed> {
    cursor.array().map(Ulid::from_bytes)
}
