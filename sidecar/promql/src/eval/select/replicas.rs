//! Makes one series of the copies that the servers of a Prometheus pair have sent.
//!
//! The servers scrape at different moments, and their clocks differ. Taking samples from both would double their number
//! and could make a counter fall. So one copy is followed, and left only where it has a gap that another can fill.

use crate::eval::annotations::Notes;
use crate::eval::interpolation::interpolate;
use crate::eval::row::Sample;
use crate::eval::samples::{Reading, Samples};
use crate::histogram::FloatHistogram;
use crate::labels::Labels;
use tenantstore_chunks::ResetHint;

/// The scrape interval that is assumed where no copy has two samples.
const USUAL_INTERVAL_MS: i64 = 60_000;
/// A copy whose clock is ahead may take this many samples to reach the last value of the copy that was left.
const MAX_LAG: usize = 3;

/// The labels that all copies of a series share. Servers of different shards are no copies, so a value with a
/// `-shard-N` part leaves `shard-N`.
pub(super) fn shared_labels(mut labels: Labels, replica_labels: &[&str]) -> Labels {
    for name in replica_labels {
        let value = labels.get(name);
        if !value.is_empty() {
            labels = labels.with(name, shard_in(value));
        }
    }
    labels
}

fn shard_in(value: &str) -> &str {
    const MARK: &str = "-shard-";
    let shards = value.rmatch_indices(MARK).filter_map(|(at, _)| {
        let number = value[at + MARK.len()..].split('-').next()?;
        let is_number = !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| &value[at + 1..at + MARK.len() + number.len()])
    });
    { shards }.next().unwrap_or_default()
}

pub(super) fn readings(samples: &Samples) -> Vec<Reading> {
    let mut readings = Vec::with_capacity(samples.view().len());
    readings.extend(samples.view().readings());
    readings
}

/// The usual distance between the samples of a copy.
fn interval_ms(copy: &[Reading]) -> Option<i64> {
    let scrapes = copy.windows(2).filter(|pair| !pair[0].is_stale() && !pair[1].is_stale());
    let mut gaps = Vec::from_iter(scrapes.map(|pair| pair[1].time_ms().saturating_sub(pair[0].time_ms())));
    let middle = gaps.len().checked_sub(1)? / 2;
    Some(*gaps.select_nth_unstable(middle).1)
}

/// The samples of a copy up to `time_ms`, and those after.
fn split(copy: &[Reading], time_ms: i64) -> (&[Reading], &[Reading]) {
    copy.split_at(copy.partition_point(|reading| reading.time_ms() <= time_ms))
}

/// Whether a counter has started again between two samples, whatever their hints say.
fn has_fallen(earlier: &Sample, later: &Sample) -> bool {
    match (earlier, later) {
        (Sample::Float(earlier), Sample::Float(later)) => later < earlier,
        (Sample::Histogram(earlier), Sample::Histogram(later)) => {
            !later.is_gauge() && with_hint(later, ResetHint::Unknown).is_reset_since(earlier)
        }
        _ => true,
    }
}

fn with_hint(histogram: &FloatHistogram, hint: ResetHint) -> FloatHistogram {
    FloatHistogram { hint: if histogram.is_gauge() { ResetHint::Gauge } else { hint }, ..histogram.clone() }
}

/// `a + b` or `a - b`, for samples of one kind.
fn shifted(a: &Sample, b: &Sample, is_added: bool) -> Option<Sample> {
    match (a, b) {
        (Sample::Float(a), Sample::Float(b)) => Some(Sample::Float(if is_added { a + b } else { a - b })),
        (Sample::Histogram(a), Sample::Histogram(b)) => {
            let a = FloatHistogram::clone(a);
            let result = if is_added { a.plus(b) } else { a.minus(b) }.ok()?.histogram;
            Some(with_hint(&result, ResetHint::NoReset).into())
        }
        _ => None,
    }
}

struct Copies<'c> {
    all: &'c [Vec<Reading>],
    /// Samples that are further apart than this have a gap between them: one and a half scrape intervals.
    gap_ms: i64,
}

impl Copies<'_> {
    /// The first copy that has a sample about as soon after `time_ms` as any other, and the position of that sample.
    fn resume_after(&self, time_ms: Option<i64>) -> Option<(usize, usize)> {
        let firsts = || {
            self.all.iter().enumerate().filter_map(|(copy, readings)| {
                let passed = time_ms.map_or(0, |time_ms| split(readings, time_ms).0.len());
                let position = (passed..readings.len()).find(|&position| !readings[position].is_stale())?;
                Some((copy, position, readings[position].time_ms()))
            })
        };
        let earliest_ms = firsts().map(|first| first.2).min()?;
        // At the start, a copy whose scrapes merely come later in the round is as good as any.
        let patience_ms = if time_ms.is_none() { self.gap_ms / 3 * 2 } else { 0 };
        firsts().find(|first| first.2 <= earliest_ms.saturating_add(patience_ms)).map(|first| (first.0, first.1))
    }

    /// Another copy that goes on where `followed` has nothing but a gap or a stale marker after `last_ms`.
    fn relief(&self, followed: usize, last_ms: i64, next: Option<&Reading>) -> Option<(usize, usize)> {
        // A sample of the other server from the same round of scrapes adds nothing.
        let same_round_ms = last_ms.saturating_add(self.gap_ms / 3);
        let others = self.all.iter().enumerate().filter(|other| other.0 != followed);
        let candidates = others.filter_map(|(copy, readings)| {
            let (before, after) = split(readings, same_round_ms);
            let first_ms = after.first().map(Reading::time_ms);
            let is_scraped = after.first().is_some_and(|first| !first.is_stale());
            let goes_on = match next {
                Some(marker) if marker.is_stale() => {
                    let is_live = |latest: &Reading| {
                        !latest.is_stale() && marker.time_ms().saturating_sub(latest.time_ms()) <= self.gap_ms
                    };
                    split(readings, marker.time_ms()).0.last().is_some_and(is_live)
                }
                Some(next) => is_scraped && first_ms < Some(next.time_ms().saturating_sub(self.gap_ms / 3)),
                // The followed copy's next sample may only be yet to come, unless another is well past its time.
                None => after.last().is_some_and(|latest| latest.time_ms().saturating_sub(last_ms) > self.gap_ms),
            };
            goes_on.then_some((!is_scraped, first_ms.unwrap_or(i64::MAX), copy, before.len()))
        });
        candidates.min().map(|(_, _, copy, position)| (copy, position))
    }
}

/// What must be added to the counter of a copy so that it goes on from `last`, if the copies disagree at that time. They
/// do where each server counts for itself, or where a clock is far off.
fn offset_to(last: &Reading, copy: &[Reading]) -> Option<Sample> {
    let (before, after) = split(copy, last.time_ms());
    let (before, after) = before.last().zip(after.first()).filter(|pair| !pair.0.is_stale() && !pair.1.is_stale())?;
    let is_between = !has_fallen(&before.sample, &last.sample) && !has_fallen(&last.sample, &after.sample);
    if is_between || has_fallen(&before.sample, &after.sample) {
        return None;
    }
    let own = interpolate(before, after, last.time_ms(), false, &mut Notes::default())?;
    shifted(&last.sample, &own, false)
}

/// How many samples from `position` on lag behind `last`, in a copy that rises steadily and then passes it.
fn lag_behind(last: &Reading, copy: &[Reading], position: usize) -> usize {
    let rises = |at: usize| at > 0 && !copy[at].is_stale() && !has_fallen(&copy[at - 1].sample, &copy[at].sample);
    let mut rising = (position..copy.len()).take(MAX_LAG + 1).take_while(|&at| rises(at));
    rising.position(|at| !has_fallen(&last.sample, &copy[at].sample)).unwrap_or(0)
}

/// Gives the samples of one series to `emit`, in time order. Where copies do equally well, the first is followed.
pub(super) fn follow(all: &[Vec<Reading>], is_counter: bool, mut emit: impl FnMut(Reading)) {
    let interval_ms = all.iter().filter_map(|copy| interval_ms(copy)).min().unwrap_or(USUAL_INTERVAL_MS);
    let copies = Copies { all, gap_ms: (interval_ms / 2).saturating_mul(3).max(3) };
    let (mut place, mut last) = (copies.resume_after(None), None::<Reading>);
    let (mut offset, mut has_changed_over) = (None::<Sample>, false);
    while let Some((copy, position)) = place {
        let next = all[copy].get(position);
        if let Some(last) = &last
            && next.is_none_or(|next| next.is_stale() || next.time_ms().saturating_sub(last.time_ms()) > copies.gap_ms)
            && !has_changed_over
            && let Some((other, position)) = copies.relief(copy, last.time_ms(), next)
        {
            offset = is_counter.then(|| offset_to(last, &all[other])).flatten();
            let lag = if offset.is_none() { lag_behind(last, &all[other], position) } else { 0 };
            (place, has_changed_over) = (Some((other, position + lag)), true);
            continue;
        }
        let Some(mut reading) = next.cloned() else { break };
        if reading.is_stale() {
            (place, last, offset) = (copies.resume_after(Some(reading.time_ms())), None, None);
            has_changed_over = true;
            emit(reading);
            continue;
        }
        offset = offset.filter(|_| !has_fallen(&all[copy][position - 1].sample, &reading.sample));
        match (offset.as_ref().and_then(|offset| shifted(&reading.sample, offset, true)), &reading.sample) {
            (Some(sample), _) => reading.sample = sample,
            // Its hint speaks of the sample before it in its own copy.
            (None, Sample::Histogram(histogram)) if has_changed_over => {
                reading.sample = with_hint(histogram, ResetHint::Unknown).into();
            }
            _ => {}
        }
        (place, last, has_changed_over) = (Some((copy, position + 1)), Some(reading.clone()), false);
        emit(reading);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_numbered_shard_is_kept() {
        let values =
            ["prometheus-k8s-1", "prometheus-k8s-shard-12-1", "a-shard-1-shard-2", "a-shard-one-0", "a-shard-"];
        assert_eq!(values.map(shard_in), ["", "shard-12", "shard-2", "", ""]);
    }
}
