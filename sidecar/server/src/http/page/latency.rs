//! How long pushes take, from the head of the request to the answer.

use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// The buckets' upper bounds. They are closest where a sync usually lies.
const BOUNDS_MICROS: [u64; 21] = [
    50, 100, 200, 300, 500, 700, 1_000, 1_500, 2_000, 3_000, 5_000, 7_000, 10_000, 20_000, 50_000, 100_000, 250_000,
    500_000, 1_000_000, 2_500_000, 10_000_000,
];

/// The pushes in each bucket. The last has no upper bound.
pub(super) type LatencyBuckets = [u64; BOUNDS_MICROS.len() + 1];

/// A histogram that takes no lock, unlike that of `prometheus_client`.
#[derive(Default)]
pub(in crate::http) struct Latency {
    sum_micros: AtomicU64,
    buckets: [AtomicU64; BOUNDS_MICROS.len() + 1],
}

impl Latency {
    #[inline]
    pub(super) fn observe(&self, took: Duration) {
        let micros = took.as_micros() as u64;
        self.sum_micros.fetch_add(micros, Ordering::Relaxed);
        self.buckets[BOUNDS_MICROS.partition_point(|&bound| bound < micros)].fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn buckets(&self) -> LatencyBuckets {
        self.buckets.each_ref().map(|count| count.load(Ordering::Relaxed))
    }

    pub(in crate::http) fn encode(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let counts = self.buckets();
        let buckets: Vec<(f64, u64)> =
            BOUNDS_MICROS.map(seconds).into_iter().chain([f64::INFINITY]).zip(counts).collect();
        let (sum, count) = (seconds(self.sum_micros.load(Ordering::Relaxed)), counts.iter().sum());
        let help = "The time from the head of a committed push to its answer.";
        encoder
            .encode_descriptor("push_duration_seconds", help, None, MetricType::Histogram)?
            .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
    }
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

/// The time in seconds within which a `share` of the pushes were answered, if they are spread evenly in each bucket.
pub(super) fn quantile(buckets: &LatencyBuckets, share: f64) -> Option<f64> {
    let mut rank = share * buckets.iter().sum::<u64>() as f64;
    for (index, &count) in buckets.iter().enumerate().filter(|&(_, &count)| count > 0) {
        if rank <= count as f64 {
            let lower = index.checked_sub(1).map_or(0.0, |below| seconds(BOUNDS_MICROS[below]));
            let upper = BOUNDS_MICROS.get(index).copied().map_or(lower, seconds);
            return Some(lower + (upper - lower) * rank / count as f64);
        }
        rank -= count as f64;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_interpolated_in_its_bucket() {
        let latency = Latency::default();
        assert_eq!(quantile(&latency.buckets(), 0.5), None);
        for micros in [10, 50, 800, 1_000, 60_000_000] {
            latency.observe(Duration::from_micros(micros));
        }
        let micros = |share| (quantile(&latency.buckets(), share).unwrap() * 1e6).round();
        assert_eq!([0.2, 0.4, 0.6, 0.8, 0.99].map(micros), [25.0, 50.0, 850.0, 1_000.0, 10_000_000.0]);
    }
}
