//! Checks the coalescer's queue and hand-over under every interleaving that loom finds.

use crate::{Coalescer, Runner};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;
use std::collections::VecDeque;

/// Loom fails the test if one of these cells is read by a thread that its last write did not happen before.
struct Item(UnsafeCell<u32>);

struct Model {
    coalescer: Coalescer<Item>,
    committed: UnsafeCell<Vec<u32>>,
    batch_limit: usize,
    callers_commit: bool,
}

impl Model {
    fn commit(&self, backlog: &mut VecDeque<Item>, runner: Runner) {
        if runner == Runner::Helper || self.callers_commit {
            for item in backlog.drain(..backlog.len().min(self.batch_limit)) {
                // SAFETY: loom checks that this thread has the item to itself.
                let number = item.0.with(|number| unsafe { *number });
                // SAFETY: loom checks that no other commit runs.
                self.committed.with_mut(|committed| unsafe { (*committed).push(number) });
            }
        }
    }

    fn submit(&self, number: u32) {
        self.coalescer.submit(Item(UnsafeCell::new(number)), |backlog, runner| self.commit(backlog, runner));
    }
}

/// One thread submits 1 and then 2, and another submits 3.
fn check(batch_limit: usize, callers_commit: bool, stop_early: bool) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let committed = UnsafeCell::new(Vec::new());
        let model = Arc::new(Model { coalescer: Coalescer::default(), committed, batch_limit, callers_commit });
        let spawn = |work: fn(&Model)| {
            let model = model.clone();
            thread::spawn(move || work(&model))
        };
        let helper = spawn(|model| model.coalescer.serve(|backlog, runner| model.commit(backlog, runner)));
        let other = spawn(|model| model.submit(3));
        model.submit(1);
        if stop_early {
            model.coalescer.stop();
        }
        model.submit(2);
        other.join().unwrap();
        model.coalescer.stop();
        helper.join().unwrap();
        // SAFETY: every other thread has been joined.
        let committed = model.committed.with(|committed| unsafe { (*committed).clone() });
        assert!([[1, 2, 3], [1, 3, 2], [3, 1, 2]].iter().any(|order| *committed == *order), "{committed:?}");
    });
}

#[test]
fn each_item_is_committed_once_in_order_by_one_thread_at_a_time() {
    check(usize::MAX, true, false);
}

#[test]
fn items_past_the_batch_limit_are_not_stranded() {
    check(1, true, false);
}

#[test]
fn a_caller_that_cannot_commit_hands_over() {
    check(2, false, false);
}

#[test]
fn stopping_the_helper_strands_nobody() {
    check(1, false, true);
}
