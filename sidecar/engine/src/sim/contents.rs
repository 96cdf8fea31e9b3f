//! The bytes of one file: as they read now, and as a power loss may leave them.

use bytes::Bytes;
use fastrand::Rng;
use std::sync::Arc;

const SECTOR_BYTES: usize = 512;

/// How much of what is not synced reaches the disk. Independent coin flips alone would seldom give the extremes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Luck {
    /// Out of 8.
    odds: u8,
}

impl Luck {
    pub fn draw(rng: &mut Rng) -> Self {
        Self { odds: [0, 0, 4, 4, 7, 8][rng.usize(..6)] }
    }

    pub fn keeps(self, rng: &mut Rng) -> bool {
        rng.u8(..8) < self.odds
    }
}

#[derive(Debug)]
enum Change {
    Write {
        offset: usize,
        bytes: Vec<u8>,
    },
    /// The length that a write gives the file. It can reach the disk without the data, which then reads as zeros.
    Grow(usize),
    Truncate(usize),
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Write { offset, bytes } => {
                Self::Grow(offset + bytes.len()).apply(file);
                file[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
            Self::Grow(length) => file.resize(file.len().max(*length), 0),
            Self::Truncate(length) => file.resize(*length, 0),
        }
    }
}

/// The parts of a write that survive. It tears between sectors.
fn tear(mut offset: usize, mut bytes: &[u8], luck: Luck, rng: &mut Rng) -> Vec<Change> {
    let mut parts = Vec::new();
    while !bytes.is_empty() {
        let in_sector = (SECTOR_BYTES - offset % SECTOR_BYTES).min(bytes.len());
        let (part, rest) = bytes.split_at(in_sector);
        if luck.keeps(rng) {
            parts.push(Change::Write { offset, bytes: part.to_vec() });
        }
        (offset, bytes) = (offset + part.len(), rest);
    }
    parts
}

struct Mapped(Arc<Vec<u8>>);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Debug, Default)]
pub(super) struct Contents {
    /// Shared with maps until it changes.
    cached: Arc<Vec<u8>>,
    durable: Vec<u8>,
    /// Oldest first, each with the number of the call that made it.
    unsynced: Vec<(u64, Change)>,
}

impl Contents {
    pub fn len(&self) -> usize {
        self.cached.len()
    }

    pub fn map(&self) -> Bytes {
        Bytes::from_owner(Mapped(Arc::clone(&self.cached)))
    }

    fn change(&mut self, call: u64, change: Change) {
        change.apply(Arc::make_mut(&mut self.cached));
        self.unsynced.push((call, change));
    }

    pub fn write(&mut self, call: u64, offset: usize, bytes: &[u8]) {
        if !bytes.is_empty() {
            let end = offset + bytes.len();
            self.change(call, Change::Grow(end));
            Arc::make_mut(&mut self.cached)[offset..end].copy_from_slice(bytes);
            // What goes to the disk is each touched sector, whole and as it stands now.
            let sectors = offset - offset % SECTOR_BYTES..end.next_multiple_of(SECTOR_BYTES).min(self.len());
            self.unsynced.push((call, Change::Write { offset: sectors.start, bytes: self.cached[sectors].to_vec() }));
        }
    }

    pub fn truncate(&mut self, call: u64, length: usize) {
        self.change(call, Change::Truncate(length));
    }

    /// Makes durable what the calls up to `through` changed.
    pub fn sync(&mut self, through: u64) {
        let covered = self.unsynced.partition_point(|(call, _)| *call <= through);
        self.unsynced.drain(..covered).for_each(|(_, change)| change.apply(&mut self.durable));
    }

    /// Forgets some unsynced bytes, as Linux does when it cannot write them back. They still read as written.
    pub fn fail_sync(&mut self, rng: &mut Rng) {
        let luck = Luck::draw(rng);
        for (call, change) in std::mem::take(&mut self.unsynced) {
            let left = match change {
                Change::Write { offset, bytes } => tear(offset, &bytes, luck, rng),
                length => vec![length],
            };
            self.unsynced.extend(left.into_iter().map(|change| (call, change)));
        }
    }

    pub fn lose_power(&mut self, rng: &mut Rng) {
        let (data_luck, length_luck) = (Luck::draw(rng), Luck::draw(rng));
        for (_, change) in self.unsynced.drain(..) {
            let kept = match change {
                Change::Write { offset, bytes } => tear(offset, &bytes, data_luck, rng),
                length => Vec::from_iter(length_luck.keeps(rng).then_some(length)),
            };
            kept.iter().for_each(|change| change.apply(&mut self.durable));
        }
        if *self.cached != self.durable {
            self.cached = Arc::new(self.durable.clone());
        }
    }
}
