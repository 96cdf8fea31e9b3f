//! The latest example of each kind of refusal.

use serde::Serialize;
use std::net::{IpAddr, SocketAddr};
use tenantstore_engine::{Clock, SystemClock};

/// What was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum RefusalKind {
    /// Samples, for a reason as the metrics name it.
    Reason(&'static str),
    /// A whole push, with a status.
    Status(u16),
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Refused {
    #[serde(flatten)]
    kind: RefusalKind,
    /// The samples or pushes since the start.
    count: u64,
    time_ms: i64,
    sender: IpAddr,
    example: String,
}

/// Has one entry for each kind, so a flood of one kind hides no other.
#[derive(Default)]
pub(super) struct RefusalLog(Vec<Refused>);

impl RefusalLog {
    pub(super) fn add(&mut self, kind: RefusalKind, count: u32, peer: SocketAddr, example: &str) {
        let earlier = self.0.iter().position(|entry| entry.kind == kind).map(|index| self.0.remove(index));
        let (before, mut text) = earlier.map(|entry| (entry.count, entry.example)).unwrap_or_default();
        example.clone_into(&mut text);
        let (time_ms, sender) = (SystemClock.now_ms(), peer.ip().to_canonical());
        self.0.push(Refused { kind, count: before + u64::from(count), time_ms, sender, example: text });
    }

    pub(super) fn forget_examples(&mut self) {
        self.0.iter_mut().for_each(|entry| entry.example.clear());
    }

    pub(super) fn newest_first(&self) -> Vec<Refused> {
        self.0.iter().rev().cloned().collect()
    }
}
