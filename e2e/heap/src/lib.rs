//! Counts allocations. A test program that uses this crate gets its allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// What some work allocated on its own thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Usage {
    /// Allocations and reallocations.
    pub calls: u64,
    /// The sum of their sizes.
    pub total_bytes: usize,
    /// That sum, less what was freed.
    pub kept_bytes: isize,
}

impl Usage {
    /// No allocation at all.
    pub const NONE: Self = Self { calls: 0, total_bytes: 0, kept_bytes: 0 };
}

thread_local! {
    static THREAD: Cell<Usage> = const { Cell::new(Usage::NONE) };
}

static HELD_BYTES: AtomicIsize = AtomicIsize::new(0);
static PEAK_BYTES: AtomicIsize = AtomicIsize::new(0);

/// Counts only the calling thread, so that other tests can run beside it. Calls cannot be nested.
pub fn on_thread<T>(work: impl FnOnce() -> T) -> (T, Usage) {
    THREAD.set(Usage::NONE);
    (work(), THREAD.get())
}

/// The bytes that all threads together took at most during `work`, and those that they kept. It suits a program that
/// has only one test.
pub fn in_process(work: impl FnOnce()) -> (isize, isize) {
    let before = held_bytes();
    PEAK_BYTES.store(before, Relaxed);
    work();
    (PEAK_BYTES.load(Relaxed) - before, held_bytes() - before)
}

/// The heap of the whole process.
pub fn held_bytes() -> isize {
    HELD_BYTES.load(Relaxed)
}

fn record(calls: u64, bytes: isize) {
    PEAK_BYTES.fetch_max(HELD_BYTES.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    let usage = THREAD.get();
    THREAD.set(Usage {
        calls: usage.calls + calls,
        total_bytes: usage.total_bytes + bytes.max(0).cast_unsigned(),
        kept_bytes: usage.kept_bytes + bytes,
    });
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged, and counting does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(1, layout.size().cast_signed());
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        record(0, -layout.size().cast_signed());
        // SAFETY: `alloc` got the block from the system's allocator, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
