//! An allocator that fails past a bound. libFuzzer's own bound on allocations needs a sanitizer, and so nightly Rust.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// No input of a few kilobytes may need this much. The most that one is allowed is a pattern's tree and automaton.
const MAX_BYTES: usize = 128 << 20;

struct Bounded(AtomicUsize);

#[global_allocator]
static HEAP: Bounded = Bounded(AtomicUsize::new(0));

// SAFETY: every block comes from the system's allocator and goes back to it, and a refusal is a null pointer.
unsafe impl GlobalAlloc for Bounded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if self.0.fetch_add(layout.size(), Relaxed) + layout.size() > MAX_BYTES {
            // The process is about to abort, and needs memory for its backtrace.
            self.0.store(0, Relaxed);
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let _ = self.0.try_update(Relaxed, Relaxed, |bytes| bytes.checked_sub(layout.size()));
        // SAFETY: `alloc` got the block from there, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
