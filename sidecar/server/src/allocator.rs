//! jemalloc, set up so that resident memory follows what the store holds.

use std::ffi::CStr;
use std::io;
use std::ptr::null_mut;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// jemalloc's options. The environment variable `_RJEM_MALLOC_CONF` overrides them.
///
/// - Freed pages go back to the kernel within a tenth of a second. A background thread does that, because otherwise
///   only a later allocation would, and an idle store makes none.
/// - Few arenas: each keeps free pages of its own, and the thread caches already absorb the contention.
/// - Slabs of one page for small sizes. Open chunks grow through those sizes together, and each straggler keeps a slab.
/// - No transparent huge pages: on a host that enables them everywhere, each touched region would cost 2 MB.
// SAFETY: jemalloc declares this symbol weakly as a `const char *`, for a program to define. It only reads the text,
// which ends in a NUL, and a reference to an array has the layout of a pointer.
#[unsafe(export_name = "_rjem_malloc_conf")]
#[used]
static OPTIONS: &[u8; 123] = b"background_thread:true,max_background_threads:1,dirty_decay_ms:100,muzzy_decay_ms:0,\
    narenas:2,slab_sizes:1-512:1,thp:never\0";

/// Gives back what the calling thread has freed. A thread's cache shrinks only while it allocates, so one that goes on
/// to wait would keep it for good. It fails where the options have turned the caches off.
pub(crate) fn release_freed() -> io::Result<()> {
    // Arena 4096 stands for all of them.
    control(c"thread.tcache.flush").and(control(c"arena.4096.purge"))
}

fn control(command: &CStr) -> io::Result<()> {
    // SAFETY: the name ends in a NUL, and with null pointers and a length of 0 jemalloc neither reads nor writes a value.
    match unsafe { tikv_jemalloc_sys::mallctl(command.as_ptr(), null_mut(), null_mut(), null_mut(), 0) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jemalloc_knows_the_commands() {
        release_freed().unwrap();
        assert_eq!(control(c"thread.tcache.flash").unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
