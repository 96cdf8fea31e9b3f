//! The operators `</` and `>/`, which keep the observations on one side of a limit.

use super::bounds::one_sided;
use super::{Bucket, FloatHistogram};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    Below,
    Above,
}

/// What is left of a bucket.
#[derive(Clone, Copy)]
struct Rest {
    count: f64,
    /// The value that its observations are taken to have.
    typical: f64,
}

const NOTHING: Rest = Rest { count: 0.0, typical: 0.0 };

fn middle(lower: f64, upper: f64, is_linear: bool) -> f64 {
    match (lower.is_infinite(), upper.is_infinite()) {
        (true, true) => 0.0,
        (true, false) => upper.min(upper / 2.0),
        (false, true) => lower,
        _ if is_linear => (lower + upper) / 2.0,
        _ => (lower * upper).abs().sqrt().copysign(lower + upper),
    }
}

fn rest_of(bucket: Bucket, limit: f64, keep: Keep, is_linear: bool) -> Rest {
    let Bucket { lower, upper, count, .. } = bucket;
    let (is_whole, is_cut) = match keep {
        Keep::Below => (upper <= limit, lower < limit),
        Keep::Above => (lower >= limit, upper > limit),
    };
    if is_whole {
        return Rest { count, typical: middle(lower, upper, is_linear) };
    }
    // Nothing is known of where the observations in an unbounded bucket lie, so they count as being at its far end.
    match (lower, upper, keep) {
        _ if !is_cut => NOTHING,
        (f64::NEG_INFINITY, f64::INFINITY, _) => NOTHING,
        (f64::NEG_INFINITY, ..=0.0, Keep::Below) | (_, f64::INFINITY, Keep::Above) => Rest { count, typical: limit },
        (f64::NEG_INFINITY, _, _) if upper > 0.0 && limit >= 0.0 => {
            rest_of(Bucket { lower: 0.0, ..bucket }, limit, keep, true)
        }
        (f64::NEG_INFINITY, _, _) | (_, f64::INFINITY, _) => NOTHING,
        _ => {
            let below = count * bucket.share_below(limit, is_linear);
            match keep {
                Keep::Below => Rest { count: below, typical: middle(lower, limit, is_linear) },
                Keep::Above => Rest { count: count - below, typical: middle(limit, upper, is_linear) },
            }
        }
    }
}

impl FloatHistogram {
    /// If any observation goes, the count and the sum are estimated from the buckets that are left.
    pub(crate) fn trimmed(&self, limit: f64, keep: Keep) -> Self {
        let mut trimmed = Self { count: 0.0, sum: 0.0, ..self.clone() };
        let is_filled = |side: &[(i32, f64)]| side.iter().any(|bucket| bucket.1 != 0.0);
        let zero = one_sided(self.zero_bucket(), is_filled(&self.negative), is_filled(&self.positive));
        let others = self.positive_buckets().chain(self.negative_buckets()).map(|bucket| (bucket, self.is_custom()));
        let buckets = others.chain((zero.count > 0.0).then_some((zero, true)));
        let counts = trimmed.positive.iter_mut().chain(&mut trimmed.negative).map(|bucket| &mut bucket.1);
        let mut has_lost = false;
        for ((bucket, is_linear), count) in buckets.zip(counts.chain([&mut trimmed.zero_count])) {
            let rest = if bucket.count == 0.0 { NOTHING } else { rest_of(bucket, limit, keep, is_linear) };
            has_lost |= rest.count != *count;
            *count = rest.count;
            trimmed.count += rest.count;
            trimmed.sum += rest.typical * rest.count;
        }
        if has_lost { trimmed.compacted() } else { self.clone() }
    }
}
