//! Counts what a query holds, and asks the storage for it first.

use crate::error::Result;
use crate::storage::Storage;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The storage is asked for this much more than is needed, so that it is seldom asked.
const SLACK_BYTES: usize = 64 << 10;

pub(crate) struct Budget<'q> {
    storage: &'q dyn Storage,
    held: AtomicUsize,
    peak: AtomicUsize,
    granted: AtomicUsize,
    /// Held while the storage is asked.
    asking: Mutex<()>,
}

impl<'q> Budget<'q> {
    pub(crate) fn new(storage: &'q dyn Storage) -> Self {
        Self { storage, held: 0.into(), peak: 0.into(), granted: 0.into(), asking: Mutex::new(()) }
    }

    pub(crate) fn peak_bytes(&self) -> usize {
        self.peak.load(Relaxed)
    }

    fn cover(&self, held: usize) -> Result<()> {
        if held > self.granted.load(Relaxed) {
            let _asking = self.asking.lock();
            if held > self.granted.load(Relaxed) {
                let wanted = held + held / 32 + SLACK_BYTES;
                self.storage.reserve(wanted)?;
                self.granted.store(wanted, Relaxed);
            }
        }
        if held > self.peak.load(Relaxed) {
            self.peak.fetch_max(held, Relaxed);
        }
        Ok(())
    }
}

/// A part of a [`Budget`], until it is dropped.
pub(crate) struct Charge<'q> {
    budget: &'q Budget<'q>,
    bytes: usize,
}

impl<'q> Charge<'q> {
    /// More than any machine has, and little enough that sums of it do not overflow.
    const MAX_BYTES: usize = usize::MAX >> 16;

    pub(crate) fn new(budget: &'q Budget<'q>) -> Self {
        Self { budget, bytes: 0 }
    }

    pub(crate) fn add(&mut self, bytes: usize) -> Result<()> {
        let bytes = bytes.min(Self::MAX_BYTES);
        self.bytes += bytes;
        self.budget.cover(self.budget.held.fetch_add(bytes, Relaxed) + bytes)
    }

    /// Takes over another charge of the same budget.
    pub(crate) fn absorb(&mut self, mut other: Self) {
        self.bytes += std::mem::take(&mut other.bytes);
    }

    /// Makes it at least `bytes`.
    #[inline]
    pub(crate) fn raise_to(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.bytes { self.add(bytes - self.bytes) } else { Ok(()) }
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.budget.held.fetch_sub(self.bytes, Relaxed);
        }
    }
}

/// A value together with the charge for it.
pub(crate) struct Held<'q, T> {
    pub(crate) value: T,
    pub(crate) charge: Charge<'q>,
}

impl<T> std::ops::Deref for Held<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> std::ops::DerefMut for Held<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T> Held<'_, Vec<T>> {
    /// Adds an item that has `heap_bytes` of its own.
    pub(crate) fn push(&mut self, item: T, heap_bytes: usize) -> Result<()> {
        let more = if self.len() == self.capacity() { self.len().max(4) } else { 0 };
        if more + heap_bytes > 0 {
            self.charge.add(more * size_of::<T>() + heap_bytes)?;
            self.value.reserve_exact(more);
        }
        self.value.push(item);
        Ok(())
    }
}
