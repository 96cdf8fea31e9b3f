//! Asks the processor for memory that is about to be read.
//!
//! Without it, a sorted read of 500,000 series of the head takes at least 1.4 times the CPU time. Fetching all but the open
//! chunks ahead takes 1.2 times, for 200,000 series of 130 samples.

use crate::change::SeriesId;

/// Series are fetched this many at a time, so that their waits for the page tables overlap and they share one lock.
pub(super) const GROUP_SERIES: usize = 16;
const LINE_BYTES: usize = 64;
/// Fetching more of a chunk gains nothing.
const MAX_BYTES: usize = 3 * LINE_BYTES;

/// The next two groups of a list of series. Reaching a series' data takes two steps, of which the second needs the first.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Upcoming<'a> {
    /// Due for the second step.
    pub(super) near: &'a [SeriesId],
    /// Due for the first.
    pub(super) far: &'a [SeriesId],
}

impl<'a> Upcoming<'a> {
    /// Call it with the rest of the list at each series. It gives the groups once for each group.
    #[inline]
    pub(crate) fn of(rest: &'a [SeriesId]) -> Option<Self> {
        let mut groups = rest.len().is_multiple_of(GROUP_SERIES).then(|| rest.chunks(GROUP_SERIES))?;
        Some(Self { near: groups.next()?, far: groups.next().unwrap_or_default() })
    }
}

/// Starts loading `value`, or the first bytes of a large one. It never waits, not even for a page that is on disk.
#[inline(always)]
pub(super) fn prefetch<T: ?Sized>(value: &T) {
    let (start, len) = (std::ptr::from_ref(value).cast::<i8>(), size_of_val(value).min(MAX_BYTES));
    (0..len).step_by(LINE_BYTES).for_each(|offset| prefetch_line(start.wrapping_add(offset)));
    if len > 0 {
        prefetch_line(start.wrapping_add(len - 1));
    }
}

#[inline(always)]
fn prefetch_line(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and the instruction has no effect that a program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
