//! The limits that a whole request can run into. Their names are values of a metric's label, and so public.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequestLimit {
    RequestBytes,
    InflightBytes,
    ReadSamples,
    ReadBytes,
    MatcherBytes,
    ReadsBusy,
    Connections,
    SlowClient,
    DiskStalled,
    MemoryPressure,
}

impl RequestLimit {
    pub(crate) const ALL: [Self; Self::MemoryPressure as usize + 1] = [
        Self::RequestBytes,
        Self::InflightBytes,
        Self::ReadSamples,
        Self::ReadBytes,
        Self::MatcherBytes,
        Self::ReadsBusy,
        Self::Connections,
        Self::SlowClient,
        Self::DiskStalled,
        Self::MemoryPressure,
    ];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::RequestBytes => "request_too_large",
            Self::InflightBytes => "inflight_limit",
            Self::ReadSamples => "read_sample_limit",
            Self::ReadBytes => "read_too_large",
            Self::MatcherBytes => "matchers_too_large",
            Self::ReadsBusy => "reads_busy",
            Self::Connections => "connection_limit",
            Self::SlowClient => "slow_client",
            Self::DiskStalled => "disk_stalled",
            Self::MemoryPressure => "memory_pressure",
        }
    }
}

/// How many requests each limit has stopped.
#[derive(Default)]
pub(crate) struct LimitCounts([AtomicU64; RequestLimit::ALL.len()]);

impl LimitCounts {
    pub(crate) fn count(&self, limit: RequestLimit) {
        self.0[limit as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn get(&self, limit: RequestLimit) -> u64 {
        self.0[limit as usize].load(Ordering::Relaxed)
    }
}
