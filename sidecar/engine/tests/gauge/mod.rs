//! Counts the whole heap of a test program that has only one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// Tracks the bytes in use and their peak.
pub struct Gauge {
    bytes: AtomicIsize,
    peak: AtomicIsize,
}

#[global_allocator]
pub static HEAP: Gauge = Gauge { bytes: AtomicIsize::new(0), peak: AtomicIsize::new(0) };

impl Gauge {
    fn add(&self, bytes: isize) {
        self.peak.fetch_max(self.bytes.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }

    /// What `work` took at most, and what it kept.
    pub fn measure(&self, work: impl FnOnce()) -> (isize, isize) {
        let before = self.bytes.load(Relaxed);
        self.peak.store(before, Relaxed);
        work();
        (self.peak.load(Relaxed) - before, self.bytes.load(Relaxed) - before)
    }
}

// SAFETY: every call goes to the system's allocator as it came.
unsafe impl GlobalAlloc for Gauge {
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        self.add(-layout.size().cast_signed());
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(memory, layout) }
    }

    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.add(layout.size().cast_signed());
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }
}
