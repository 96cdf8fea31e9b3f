//! Decides who commits, and in which order.
//!
//! One thread at a time has the turn. A push that finds it free takes it and commits at once, on its own thread and
//! with no point at which it could be cancelled. Other pushes join a stack with one compare-and-swap and leave. If any
//! did, the turn passes to the helper thread, which commits until none is left. So the turn is never with a task that
//! might not run again.

#[cfg(test)]
mod tests;

// This is a crate of its own so that its tests can put the model checker's types in place of these.
#[cfg(test)]
use loom::sync;
#[cfg(not(test))]
use std::sync;

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::ptr;
use std::sync::PoisonError;
use sync::atomic::{AtomicPtr, Ordering};
use sync::{Condvar, Mutex, MutexGuard};

struct Node<T> {
    item: T,
    earlier: *mut Node<T>,
}

/// The turn and the waiting items in one word, so that no item can arrive unseen while the turn is given up.
struct Inbox<T> {
    /// Null while the turn is free. Otherwise the last arrival, in a list that ends in [`Self::TAKEN`].
    state: AtomicPtr<Node<T>>,
    /// Items pass between threads but are never shared, as in a mutex.
    items: PhantomData<std::sync::Mutex<T>>,
}

impl<T> Inbox<T> {
    /// No node has this address, because it is not aligned.
    const TAKEN: *mut Node<T> = ptr::without_provenance_mut(1);

    /// Adds `item`, or gives it back together with the turn.
    fn join(&self, item: T) -> Option<T> {
        let take_turn =
            || self.state.compare_exchange(ptr::null_mut(), Self::TAKEN, Ordering::Acquire, Ordering::Relaxed);
        let Err(mut seen) = take_turn() else { return Some(item) };
        let node = Box::into_raw(Box::new(Node { item, earlier: seen }));
        loop {
            // SAFETY: `node` came from a box above, and no other thread sees it until the exchange succeeds.
            unsafe { (*node).earlier = seen };
            let attempt = if seen.is_null() {
                take_turn()
            } else {
                // Pairs with the `Acquire` in `take`.
                self.state.compare_exchange(seen, node, Ordering::Release, Ordering::Relaxed)
            };
            match attempt {
                // SAFETY: as above; the node was never published, so this is its only owner.
                Ok(_) if seen.is_null() => return Some(unsafe { Box::from_raw(node) }.item),
                Ok(_) => return None,
                Err(now) => seen = now,
            }
        }
    }

    /// Appends the waiting items in order of arrival. Only for whoever has the turn.
    fn take(&self, into: &mut VecDeque<T>) {
        let (mut next, start) = (self.state.swap(Self::TAKEN, Ordering::Acquire), into.len());
        while next != Self::TAKEN && !next.is_null() {
            // SAFETY: each node in the list came from `Box::into_raw` in `join`, and the swap made the list ours.
            let node = unsafe { Box::from_raw(next) };
            next = node.earlier;
            into.push_back(node.item);
        }
        let end = into.len();
        (0..(end - start) / 2).for_each(|step| into.swap(start + step, end - 1 - step));
    }

    /// Gives up the turn, unless an item is waiting.
    fn release(&self) -> bool {
        self.state.compare_exchange(Self::TAKEN, ptr::null_mut(), Ordering::Release, Ordering::Relaxed).is_ok()
    }
}

impl<T> Drop for Inbox<T> {
    fn drop(&mut self) {
        self.take(&mut VecDeque::new());
    }
}

/// The thread that a commit runs on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Runner {
    /// That of a push, which may be an async worker. It must not wait for a sync, and may leave the backlog as it is.
    Caller,
    /// One that may wait. It must take at least one item from the backlog.
    Helper,
}

#[derive(Debug, Default)]
struct Baton {
    passed: bool,
    stopped: bool,
}

/// Serialises commits of items of type `T`. A commit is a function that takes a batch from the front of the backlog.
pub struct Coalescer<T> {
    inbox: Inbox<T>,
    /// Items in order of arrival. Only whoever has the turn locks it.
    backlog: Mutex<VecDeque<T>>,
    baton: Mutex<Baton>,
    baton_changed: Condvar,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T> Default for Coalescer<T> {
    fn default() -> Self {
        Self {
            inbox: Inbox { state: AtomicPtr::new(ptr::null_mut()), items: PhantomData },
            backlog: Mutex::new(VecDeque::new()),
            baton: Mutex::new(Baton::default()),
            baton_changed: Condvar::new(),
        }
    }
}

impl<T> Coalescer<T> {
    /// Sees to it that `item` is committed, after all items that were submitted before.
    pub fn submit(&self, item: T, mut commit: impl FnMut(&mut VecDeque<T>, Runner)) {
        let Some(item) = self.inbox.join(item) else { return };
        let mut backlog = lock(&self.backlog);
        backlog.push_back(item);
        commit(&mut backlog, Runner::Caller);
        let done = backlog.is_empty();
        drop(backlog);
        if done && self.inbox.release() {
            return;
        }
        let mut baton = lock(&self.baton);
        if baton.stopped {
            drop(baton);
            self.drain(commit);
        } else {
            baton.passed = true;
            drop(baton);
            self.baton_changed.notify_one();
        }
    }

    /// Commits until nothing waits, and gives up the turn.
    fn drain(&self, mut commit: impl FnMut(&mut VecDeque<T>, Runner)) {
        loop {
            let mut backlog = lock(&self.backlog);
            self.inbox.take(&mut backlog);
            if !backlog.is_empty() {
                commit(&mut backlog, Runner::Helper);
                continue;
            }
            drop(backlog);
            if self.inbox.release() {
                return;
            }
        }
    }

    /// The helper thread's work. Returns after [`Self::stop`], with nothing left that was passed to it.
    pub fn serve(&self, mut commit: impl FnMut(&mut VecDeque<T>, Runner)) {
        let mut baton = lock(&self.baton);
        loop {
            if std::mem::take(&mut baton.passed) {
                drop(baton);
                self.drain(&mut commit);
                baton = lock(&self.baton);
            } else if baton.stopped {
                return;
            } else {
                baton = self.baton_changed.wait(baton).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }

    /// Ends the helper. Whoever has the turn from now on does its work.
    pub fn stop(&self) {
        lock(&self.baton).stopped = true;
        self.baton_changed.notify_one();
    }
}
