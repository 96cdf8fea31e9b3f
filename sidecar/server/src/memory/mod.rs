//! The process's memory limit, its division, and how near the process is to it.
//!
//! Each use of memory counts its own bytes against its share, which is what keeps the process within the limit. The
//! measured pressure is a second line, for what no count sees, such as the allocator's waste.

mod cgroup;

use crate::store::Store;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};
use tenantstore_crds::{MemoryStatus, Size};
use tenantstore_engine::MemoryBudget;

pub(crate) use tenantstore_crds::MemoryPressure as Pressure;

const MIB: usize = 1 << 20;
/// Below this the program and a compaction leave next to nothing for data.
const MIN_LIMIT_BYTES: usize = 64 * MIB;
/// Memory past this goes mostly to the head, since requests and reads have enough by then.
const AMPLE_BYTES: usize = 2048 * MIB;
const HIGH_PERCENT: usize = 75;
const CRITICAL_PERCENT: usize = 85;
const MEASURE_PERIOD: Duration = Duration::from_millis(100);

/// The bytes for each use. The rest is for the program, background work, the allocator and the page cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shares {
    pub(crate) head: usize,
    /// Pushes, from their first byte to their answer.
    pub(crate) requests: usize,
    /// Half is the engine's, and half is for answers.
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
    pub(crate) limit_bytes: usize,
    pub(crate) shares: Shares,
    used_bytes: AtomicUsize,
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
        let limits = [flag, cgroup::limit_bytes(Path::new("/")), machine_bytes()];
        // Only a system without /proc has none of them.
        let limit_bytes = limits.into_iter().flatten().min().unwrap_or(AMPLE_BYTES);
        Self { limit_bytes, shares: Shares::of(limit_bytes), used_bytes: AtomicUsize::new(0) }
    }

    pub(crate) fn engine_budget(&self) -> MemoryBudget {
        let (Shares { head, requests, reads, .. }, mut budget) = (self.shares, MemoryBudget::default());
        budget.head_bytes = head;
        // Series that a larger limit admitted may borrow from the other shares, which pressure then holds back.
        budget.start_bytes = most_for_head(self.limit_bytes);
        (budget.queue_bytes, budget.read_bytes) = (requests / 2, reads / 2);
        budget
    }

    pub(crate) fn pressure(&self) -> Pressure {
        match self.used_bytes.load(Ordering::Relaxed) / (self.limit_bytes / 100).max(1) {
            CRITICAL_PERCENT.. => Pressure::Critical,
            HIGH_PERCENT.. => Pressure::High,
            _ => Pressure::Normal,
        }
    }

    /// `series_bytes` is the engine's figure.
    pub(crate) fn status(&self, series_bytes: u64) -> MemoryStatus {
        MemoryStatus {
            limit_bytes: self.limit_bytes as u64,
            used_bytes: self.used_bytes.load(Ordering::Relaxed) as u64,
            pressure: self.pressure(),
            series_bytes,
            series_limit_bytes: self.engine_budget().series_bytes() as u64,
        }
    }
}

/// Acts on a measurement of the process's memory.
pub(crate) fn observe(store: &Store, used_bytes: usize) {
    let (memory, before) = (&store.memory, store.memory.pressure());
    memory.used_bytes.store(used_bytes, Ordering::Relaxed);
    let pressure = memory.pressure();
    if let Some(engine) = store.engine() {
        engine.set_short_of_memory(pressure != Pressure::Normal);
    }
    if pressure != before {
        tracing::debug!(?pressure, used_bytes, limit_bytes = memory.limit_bytes, "the memory pressure changed");
    }
}

/// Measures until the store stops.
pub(crate) fn watch(store: &Store) {
    while let Some(used_bytes) = anonymous_bytes().filter(|_| !store.is_stopping()) {
        observe(store, used_bytes);
        thread::sleep(MEASURE_PERIOD);
    }
}

/// The resident memory that no file backs. The kernel can drop the rest when it needs to.
fn anonymous_bytes() -> Option<usize> {
    let text = fs::read_to_string("/proc/self/statm").ok()?;
    let mut pages = text.split(' ').skip(1).map(str::parse::<usize>);
    let (resident, shared) = (pages.next()?.ok()?, pages.next()?.ok()?);
    Some(resident.saturating_sub(shared) * rustix::param::page_size())
}

fn machine_bytes() -> Option<usize> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    let total = text.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    total.trim().strip_suffix(" kB")?.parse::<usize>().ok()?.checked_mul(1024)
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
        assert_eq!(Memory::detect(Some(64 * MIB)).limit_bytes, 64 * MIB);
        assert!(Memory::detect(Some(usize::MAX)).limit_bytes <= machine_bytes().unwrap());
    }
}
