//! Asks the processor for memory that is about to be read.
//!
//! Without it, a sorted read of 500,000 series of the head takes 1.4 times the CPU time. Fetching only their labels ahead,
//! and not their chunks, takes 1.1 times.

/// How far down a list of series the first step towards their data is taken, and the second, which needs the first.
pub(super) const FAR: usize = 5;
pub(super) const NEAR: usize = 2;

/// Starts loading the cache line at which `value` begins. It never waits, not even for a page that is on disk.
#[inline(always)]
pub(super) fn prefetch<T: ?Sized>(value: &T) {
    let address: *const i8 = std::ptr::from_ref(value).cast();
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and the instruction has no effect that a program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
