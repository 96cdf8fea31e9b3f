//! Makes one series of the copies that the servers of a Prometheus pair have sent.
//!
//! The servers scrape at different moments, and their clocks differ. Taking samples from both would double their number
//! and could make a counter fall. So one copy is followed, and left only where it has a gap that another can fill.

use super::handover::{Counter, has_fallen, lag_behind, unchained};
use crate::error::Result;
use crate::eval::row::ABSENT;
use crate::eval::samples::{Reading, Samples, Stamp};
use crate::labels::Labels;

/// Copies are read from this long before the samples that are wanted. A change-over among the first of those is then
/// made as in any longer read.
pub(crate) const LEAD_IN_MS: i64 = 300_000;
/// The scrape interval that is assumed where no copy has two samples.
const USUAL_INTERVAL_MS: i64 = 60_000;
/// The scrape interval at some time is the median of this many distances between samples around it.
const NEARBY: usize = 7;

/// The labels that all copies of a series share. Servers of different shards are no copies, so a value with a
/// `-shard-N` part leaves `shard-N`.
pub(super) fn shared_labels(mut labels: Labels, replica_labels: &[&str]) -> Labels {
    for name in replica_labels {
        let value = labels.get(name);
        if !value.is_empty() {
            labels = labels.with(name, shard_in(value).unwrap_or_default());
        }
    }
    labels
}

fn shard_in(value: &str) -> Option<&str> {
    const MARK: &str = "-shard-";
    value.rmatch_indices(MARK).find_map(|(at, _)| {
        let number = value[at + MARK.len()..].split('-').next()?;
        let is_number = !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| &value[at + 1..at + MARK.len() + number.len()])
    })
}

/// The samples of one server.
pub(super) struct Replica {
    scraped: Vec<Reading>,
    stale_ms: Vec<i64>,
}

impl Replica {
    pub(super) fn new(samples: &Samples) -> Self {
        let mut replica = Self { scraped: Vec::with_capacity(samples.view().len()), stale_ms: Vec::new() };
        for reading in samples.view().readings() {
            if reading.is_stale() { replica.stale_ms.push(reading.time_ms()) } else { replica.scraped.push(reading) }
        }
        replica
    }

    /// How many samples it has up to `time_ms`.
    fn count_until(&self, time_ms: i64) -> usize {
        self.scraped.partition_point(|reading| reading.time_ms() <= time_ms)
    }

    fn marker_after(&self, time_ms: i64) -> Option<i64> {
        self.stale_ms.get(self.stale_ms.partition_point(|&stale_ms| stale_ms <= time_ms)).copied()
    }

    fn interval_near(&self, time_ms: i64) -> Option<i64> {
        let start = self.count_until(time_ms).saturating_sub(NEARBY / 2 + 1);
        let nearby = &self.scraped[start.min(self.scraped.len().saturating_sub(NEARBY + 1))..];
        let mut gaps = Vec::from_iter(
            nearby.windows(2).take(NEARBY).map(|pair| pair[1].time_ms().saturating_sub(pair[0].time_ms())),
        );
        let middle = gaps.len().checked_sub(1)? / 2;
        Some(*gaps.select_nth_unstable(middle).1)
    }
}

/// A sample of one of the copies.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    copy: usize,
    position: usize,
}

struct Copies<'c> {
    all: &'c [Replica],
    /// Around the sample that is being looked at.
    interval_ms: i64,
}

impl Copies<'_> {
    fn reading(&self, place: Place) -> Option<&Reading> {
        self.all[place.copy].scraped.get(place.position)
    }

    fn measure_interval(&mut self, time_ms: i64) {
        self.interval_ms =
            self.all.iter().filter_map(|copy| copy.interval_near(time_ms)).min().unwrap_or(USUAL_INTERVAL_MS);
    }

    /// Samples that are further apart than this have a gap between them.
    fn gap_ms(&self) -> i64 {
        self.interval_ms.saturating_add(self.interval_ms / 2)
    }

    /// The earliest sample from `position_in` each copy on, or that of `preferred` if it is at most `patience_ms` later.
    fn earliest(&self, preferred: usize, patience_ms: i64, position_in: impl Fn(usize) -> usize) -> Option<Place> {
        let timed = |copy| {
            let place = Place { copy, position: position_in(copy) };
            Some((self.reading(place)?.time_ms(), place))
        };
        let (earliest_ms, earliest) = (0..self.all.len()).filter_map(timed).min_by_key(|timed| timed.0)?;
        Some(
            timed(preferred)
                .filter(|timed| timed.0 <= earliest_ms.saturating_add(patience_ms))
                .map_or(earliest, |timed| timed.1),
        )
    }

    /// The sample to go on with, where the followed copy has a gap, a stale marker or nothing after `last_ms`.
    fn successor(&self, last: Place, last_ms: i64) -> Option<Place> {
        let (own, overdue_ms) = (&self.all[last.copy], last_ms.saturating_add(self.gap_ms()));
        let has_later = |copy: &Replica| copy.count_until(overdue_ms) < copy.scraped.len();
        // The next sample may only be yet to come, unless some copy is well past its time.
        if own.count_until(last_ms) == own.scraped.len()
            && own.marker_after(last_ms).is_none()
            && !self.all.iter().any(has_later)
        {
            return None;
        }
        // A sample of another server from the same round of scrapes adds nothing.
        let same_round_ms = last_ms.saturating_add(self.interval_ms / 2);
        self.earliest(last.copy, self.interval_ms / 2, |copy| {
            if copy == last.copy { last.position + 1 } else { self.all[copy].count_until(same_round_ms) }
        })
    }

    /// When the series ends between two samples. That takes a stale marker, and no copy that is still being scraped.
    fn end_between(&self, last_ms: i64, next_ms: i64) -> Option<i64> {
        self.all
            .iter()
            .any(|copy| copy.marker_after(last_ms).is_some_and(|marker_ms| marker_ms < next_ms))
            .then_some(())?;
        let ends = self.all.iter().filter_map(|copy| {
            let latest_ms = copy.scraped[..copy.count_until(next_ms - 1)].last()?.time_ms();
            let marker_ms = copy.marker_after(latest_ms).filter(|&marker_ms| marker_ms < next_ms);
            Some(marker_ms.unwrap_or(latest_ms.saturating_add(self.gap_ms())))
        });
        ends.max().filter(|&end_ms| last_ms < end_ms && end_ms < next_ms)
    }

    /// A reset in the round that a change-over skips must not go unseen.
    fn with_skipped_reset(&self, next: Place, last_ms: i64) -> Place {
        let copy = &self.all[next.copy];
        let mut skipped = copy.count_until(last_ms).max(1)..next.position;
        let reset = skipped.find(|&at| has_fallen(&copy.scraped[at - 1].sample, &copy.scraped[at].sample));
        Place { position: reset.unwrap_or(next.position), ..next }
    }
}

/// Gives the samples of one series to `emit` in time order, each with how much work it took. It starts with the copy
/// `followed` unless that is late, and leaves the last one followed there.
pub(super) fn follow(
    all: &[Replica],
    is_counter: bool,
    followed: &mut usize,
    mut emit: impl FnMut(Reading, usize) -> Result<()>,
) -> Result<()> {
    let mut copies = Copies { all, interval_ms: 0 };
    copies.measure_interval(i64::MIN);
    let mut next = copies.earliest(*followed, copies.interval_ms, |_| 0);
    let (mut counter, mut has_changed_over, mut work) = (Counter::default(), false, 0);
    while let Some(place @ Place { copy, position }) = next {
        let own = &all[copy];
        let last = counter.adjusted(&own.scraped, position);
        let (last, last_ms) = (if has_changed_over { unchained(last) } else { last }, own.scraped[position].time_ms());
        emit(last.clone(), std::mem::take(&mut work))?;
        (*followed, has_changed_over, next) = (copy, false, Some(Place { copy, position: position + 1 }));

        let next_ms = own.scraped.get(position + 1).map_or(i64::MAX, Reading::time_ms);
        let distance_ms = next_ms.saturating_sub(last_ms);
        if !(copies.interval_ms / 3 * 2..=copies.gap_ms()).contains(&distance_ms) {
            copies.measure_interval(last_ms);
            work += all.len();
        }
        let is_marked = own.marker_after(last_ms).is_some_and(|marker_ms| marker_ms < next_ms);
        if position + 1 < own.scraped.len() && distance_ms <= copies.gap_ms() && !is_marked {
            continue;
        }

        (next, work) = (copies.successor(place, last_ms), work + all.len());
        if let Some(other) = next.as_mut().filter(|next| next.copy != copy) {
            let (replica, passed) = (&all[other.copy], all[other.copy].count_until(last_ms));
            if is_counter {
                *other = copies.with_skipped_reset(*other, last_ms);
                counter = Counter::continuing(&last, &replica.scraped[..passed], &replica.scraped[passed..]);
            } else {
                other.position = other.position.max(passed + lag_behind(&last, &replica.scraped, passed));
            }
            has_changed_over = !counter.is_shifted();
        }
        let resumed_ms = next.and_then(|next| copies.reading(next)).map_or(i64::MAX, Reading::time_ms);
        if let Some(time_ms) = copies.end_between(last_ms, resumed_ms) {
            emit(Reading { stamp: Stamp { time_ms, start_ms: 0 }, sample: ABSENT.into() }, 0)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_numbered_shard_is_kept() {
        let values =
            ["prometheus-k8s-1", "prometheus-k8s-shard-12-1", "a-shard-1-shard-2", "a-shard-one-0", "a-shard-"];
        assert_eq!(values.map(shard_in), [None, Some("shard-12"), Some("shard-2"), None, None]);
    }
}
