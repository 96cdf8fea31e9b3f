//! Estimates from a classic histogram, which has a series for each bucket.

use super::estimate::fraction_between;
use crate::statistics::quantile_out_of_range;

/// Neighbouring counts that differ by less than this share of their sum differ only by rounding.
const ROUNDING: f64 = 1e-12;

/// The observations up to a bound.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cumulative {
    pub(crate) bound: f64,
    pub(crate) count: f64,
}

/// The buckets that had fewer observations than a lower one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Dip {
    pub(crate) lowest_bound: f64,
    pub(crate) highest_bound: f64,
    pub(crate) depth: f64,
}

impl Dip {
    pub(crate) fn joined(self, other: Self) -> Self {
        Self {
            lowest_bound: self.lowest_bound.min(other.lowest_bound),
            highest_bound: self.highest_bound.max(other.highest_bound),
            depth: self.depth.max(other.depth),
        }
    }
}

/// The observations in all, if the last bound is +Inf.
fn total(buckets: &[Cumulative]) -> Option<f64> {
    buckets.last().filter(|last| last.bound == f64::INFINITY).map(|last| last.count)
}

/// Raises each count to the one before it.
fn level(buckets: &mut [Cumulative]) -> Option<Dip> {
    let mut dip = None::<Dip>;
    for position in 1..buckets.len() {
        let (floor, Cumulative { bound, count }) = (buckets[position - 1].count, &mut buckets[position]);
        let is_rounding = (floor - *count).abs() < ROUNDING * (floor.abs() + count.abs()).min(f64::MAX);
        if *count < floor && !is_rounding {
            let own = Dip { lowest_bound: *bound, highest_bound: *bound, depth: floor - *count };
            dip = Some(dip.map_or(own, |dip| dip.joined(own)));
        }
        if *count < floor || is_rounding {
            *count = floor;
        }
    }
    dip
}

/// `buckets` have different bounds, in rising order. Their counts are made to rise too.
pub(crate) fn quantile(q: f64, buckets: &mut [Cumulative]) -> (f64, Option<Dip>) {
    if let Some(value) = quantile_out_of_range(q).or(total(buckets).is_none().then_some(f64::NAN)) {
        return (value, None);
    }
    let dip = level(buckets);
    let (finite, count) = (&buckets[..buckets.len() - 1], buckets[buckets.len() - 1].count);
    if finite.is_empty() || count == 0.0 {
        return (f64::NAN, dip);
    }
    let rank = q * count;
    // With NaN among the counts they are in no order, and only this very search gives Prometheus's bucket.
    let mut candidates = 0..finite.len();
    while !candidates.is_empty() {
        let middle = candidates.start.midpoint(candidates.end);
        if finite[middle].count >= rank { candidates.end = middle } else { candidates.start = middle + 1 }
    }
    let below = candidates.start.checked_sub(1).map(|position| finite[position]);
    let value = match (below, finite.get(candidates.start)) {
        (_, None) => finite[finite.len() - 1].bound,
        (None, Some(first)) if first.bound <= 0.0 => first.bound,
        (_, Some(above)) => {
            let below = below.unwrap_or(Cumulative { bound: 0.0, count: 0.0 });
            below.bound + (above.bound - below.bound) * ((rank - below.count) / (above.count - below.count))
        }
    };
    (value, dip)
}

/// The share of the observations between two values. `buckets` have different bounds, in rising order.
pub(crate) fn fraction(lower: f64, upper: f64, buckets: &[Cumulative]) -> f64 {
    let Some(count) = total(buckets) else { return f64::NAN };
    let floor = Cumulative { bound: if buckets[0].bound <= 0.0 { f64::NEG_INFINITY } else { 0.0 }, count: 0.0 };
    fraction_between(lower, upper, count, count, |value| {
        let mut pairs = [&floor].into_iter().chain(buckets).zip(buckets);
        pairs.find(|(below, above)| below.bound >= value || above.bound > value).map(|(below, above)| {
            match below.bound {
                bound if bound >= value => below.count,
                f64::NEG_INFINITY => above.count,
                bound => below.count + (above.count - below.count) * (value - bound) / (above.bound - bound),
            }
        })
    })
}
