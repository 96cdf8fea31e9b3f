//! The process's memory limit, its division, and how near the process is to it.
//!
//! Each use of memory counts its own bytes against its share, which is what keeps the process within the limit. The
//! measured pressure is a second line of defence, against what nothing counts, such as the allocator's waste.

mod cgroup;
mod strain;

use parking_lot::Mutex;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, io};
use strain::Strain;
use tenantstore_crds::{MemoryStatus, Size};
use tenantstore_engine::{MemoryBudget, MemoryShortage};

pub(crate) use tenantstore_crds::MemoryPressure as Pressure;

const MIB: usize = 1 << 20;
/// Below this the program and a compaction leave next to nothing for data.
const MIN_LIMIT_BYTES: usize = 64 * MIB;
/// Memory past this goes mostly to the head, since requests and reads have enough by then.
const AMPLE_BYTES: usize = 2048 * MIB;
const HIGH_PERCENT: usize = 75;
const CRITICAL_PERCENT: usize = 85;
/// The bytes for each use. The rest is for the program, background work, the allocator and the page cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shares {
    pub(crate) head: usize,
    /// Pushes, from their first byte to their answer.
    pub(crate) requests: usize,
    /// An eighth is for the bodies of requests, and the rest is the engine's pool.
    pub(crate) reads: usize,
    pub(crate) connections: usize,
}

/// A full head alone must not count as pressure.
fn most_for_head(limit_bytes: usize) -> usize {
    limit_bytes / 5 * 3
}

impl Shares {
    fn of(limit_bytes: usize) -> Self {
        let usable = limit_bytes - (24 * MIB + limit_bytes / 8).min(limit_bytes / 2);
        let (first, beyond) = (usable.min(AMPLE_BYTES), usable.saturating_sub(AMPLE_BYTES));
        let [requests, reads, connections] = [22, 18, 10].map(|percent| first * percent / 100 + beyond / 25);
        let head = (usable - requests - reads - connections).min(most_for_head(limit_bytes));
        Self { head, requests, reads, connections }
    }
}

#[derive(Debug)]
pub(crate) struct Memory {
    /// The value of `--memory-limit`.
    flag: Option<usize>,
    limit_bytes: AtomicUsize,
    used_bytes: AtomicUsize,
    strain: Mutex<Strain>,
}

/// Parses the value of `--memory-limit`.
pub(crate) fn parse_limit(text: &str) -> Result<usize, String> {
    let bytes = text.parse::<Size>().map_err(|problem| problem.to_string())?.bytes();
    let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
    if bytes < MIN_LIMIT_BYTES { Err(format!("must be at least {}Mi", MIN_LIMIT_BYTES / MIB)) } else { Ok(bytes) }
}

impl Memory {
    /// Takes the lowest of `flag`, the limits of the process's cgroup and its parents, and the machine's memory.
    pub(crate) fn detect(flag: Option<usize>) -> Self {
        let limit_bytes = find_limit(flag, Path::new("/")).unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot read the memory limit; will keep trying");
            flag.unwrap_or(AMPLE_BYTES)
        });
        Self { flag, limit_bytes: limit_bytes.into(), used_bytes: AtomicUsize::new(0), strain: Mutex::default() }
    }

    pub(crate) fn limit_bytes(&self) -> usize {
        self.limit_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn shares(&self) -> Shares {
        Shares::of(self.limit_bytes())
    }

    pub(crate) fn engine_budget(&self) -> MemoryBudget {
        let (Shares { head, requests, reads, .. }, mut budget) = (self.shares(), MemoryBudget::default());
        budget.head_bytes = head;
        // Series that a larger limit admitted may borrow from the other shares, which pressure then holds back.
        budget.start_bytes = most_for_head(self.limit_bytes());
        (budget.queue_bytes, budget.read_bytes) = (requests / 2, reads - reads / 8);
        budget
    }

    pub(crate) fn pressure(&self) -> Pressure {
        match self.used_bytes.load(Ordering::Relaxed) / (self.limit_bytes() / 100).max(1) {
            CRITICAL_PERCENT.. => Pressure::Critical,
            HIGH_PERCENT.. => Pressure::High,
            _ => Pressure::Normal,
        }
    }

    /// Records a measurement of the process's memory.
    pub(crate) fn set_used_bytes(&self, used_bytes: usize) {
        let before = self.pressure();
        self.used_bytes.store(used_bytes, Ordering::Relaxed);
        let pressure = self.pressure();
        if pressure != before {
            tracing::debug!(?pressure, used_bytes, limit_bytes = self.limit_bytes(), "the memory pressure changed");
        }
    }

    /// Counts the present pressure towards a lasting shortage, and returns the shortage that the engine should act on.
    pub(crate) fn record_shortage(&self) -> MemoryShortage {
        self.strain.lock().record(self.pressure() != Pressure::Normal)
    }

    /// Reads the limit again, from the file system that starts at `root`. Returns whether it has changed.
    pub(crate) fn reload_limit(&self, root: &Path) -> bool {
        // A process that is out of descriptors cannot read its limit, and must not take that for having none.
        let Ok(limit_bytes) = find_limit(self.flag, root) else { return false };
        let before_bytes = self.limit_bytes.swap(limit_bytes, Ordering::Relaxed);
        if limit_bytes != before_bytes {
            tracing::info!(limit_bytes, before_bytes, "the memory limit changed");
        }
        limit_bytes != before_bytes
    }

    /// Notes that the pressure has stayed as it was last observed for `elapsed`.
    pub(crate) fn advance(&self, elapsed: Duration) {
        self.strain.lock().advance(elapsed);
    }

    /// `series_bytes` is the engine's figure.
    pub(crate) fn status(&self, series_bytes: u64) -> MemoryStatus {
        MemoryStatus {
            limit_bytes: self.limit_bytes() as u64,
            used_bytes: self.used_bytes.load(Ordering::Relaxed) as u64,
            pressure: self.pressure(),
            series_bytes,
            series_limit_bytes: self.engine_budget().series_bytes() as u64,
        }
    }
}

fn find_limit(flag: Option<usize>, root: &Path) -> io::Result<usize> {
    let limits = [flag, cgroup::limit_bytes(root)?, machine_bytes(root)?];
    // Only a system without /proc has none of them.
    Ok(limits.into_iter().flatten().min().unwrap_or(AMPLE_BYTES))
}

/// The text of a file of the kernel. One that this system lacks or hides is empty.
fn read_kernel_file(path: &Path) -> io::Result<String> {
    match fs::read(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
            Ok(String::new())
        }
        read => read.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
    }
}

/// The resident memory that no file backs. The kernel can drop the rest when it needs to.
pub(crate) fn anonymous_bytes() -> Option<usize> {
    let text = fs::read_to_string("/proc/self/statm").ok()?;
    let mut pages = text.split(' ').skip(1).map(str::parse::<usize>);
    let (resident, shared) = (pages.next()?.ok()?, pages.next()?.ok()?);
    Some(resident.saturating_sub(shared) * rustix::param::page_size())
}

fn machine_bytes(root: &Path) -> io::Result<Option<usize>> {
    let text = read_kernel_file(&root.join("proc/meminfo"))?;
    let total = text.lines().find_map(|line| line.strip_prefix("MemTotal:"));
    Ok(total.and_then(|total| total.trim().strip_suffix(" kB")?.parse::<usize>().ok()?.checked_mul(1024)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_are_the_documented_ones() {
        let in_mib = |limit: usize| {
            let Shares { head, requests, reads, connections } = Shares::of(limit * MIB);
            [head, requests, reads, connections].map(|bytes| bytes / MIB)
        };
        assert_eq!(in_mib(256), [100, 44, 36, 20]);
        assert_eq!(in_mib(1024), [436, 191, 156, 87]);
        assert_eq!(in_mib(16 * 1024), [9830, 941, 859, 695]);
    }

    #[test]
    fn the_shares_grow_with_the_limit_and_leave_an_eighth() {
        let all = |Shares { head, requests, reads, connections }| [head, requests, reads, connections];
        for limit in (20..44).flat_map(|power| [2usize << power, 3 << power]) {
            let (shares, larger) = (all(Shares::of(limit)), all(Shares::of(limit + limit / 10)));
            assert!(shares.iter().sum::<usize>() <= limit / 8 * 7, "{limit}");
            assert!(shares.iter().zip(larger).all(|(&share, larger)| 0 < share && share < larger), "{limit}");
        }
    }

    #[test]
    fn the_flag_takes_a_quantity_and_cannot_exceed_the_machine() {
        assert_eq!(parse_limit("256Mi"), Ok(256 * MIB));
        assert_eq!(parse_limit("256").unwrap_err(), "must be at least 64Mi");
        assert!(parse_limit("1GB").unwrap_err().contains("such as 512Mi"));
        assert_eq!(Memory::detect(Some(64 * MIB)).limit_bytes(), 64 * MIB);
        assert!(Memory::detect(Some(usize::MAX)).limit_bytes() <= machine_bytes(Path::new("/")).unwrap().unwrap());
    }
}
