//! Where the buckets of a histogram begin and end.

use super::FloatHistogram;
use std::sync::LazyLock;

const FINEST_SCHEMA: i32 = 8;
const BUCKETS_PER_OCTAVE: usize = 1 << FINEST_SCHEMA;

/// The bounds from 1 up to 2 at the finest schema. Each schema halves the buckets of the one before, by a
/// multiplication that rounds. Instrumented programs do the same, so these are their bounds to the last bit.
static OCTAVE: LazyLock<[f64; BUCKETS_PER_OCTAVE]> = LazyLock::new(|| {
    let mut bounds = [1.0; BUCKETS_PER_OCTAVE];
    for schema in 1..=FINEST_SCHEMA {
        let width = BUCKETS_PER_OCTAVE >> schema;
        // Go's root of two is one bit lower than the nearest float.
        let growth = if schema == 1 { 2f64.sqrt().next_down() } else { libm::exp2(libm::ldexp(1.0, -schema)) };
        for index in (width..BUCKETS_PER_OCTAVE).step_by(2 * width) {
            bounds[index] = bounds[index - width] * growth;
        }
    }
    bounds
});

/// A bucket with its bounds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Bucket {
    /// Its lower bound.
    pub lower: f64,
    /// Its upper bound.
    pub upper: f64,
    /// Its observations.
    pub count: f64,
    /// Whether an observation at the lower bound falls in it.
    pub includes_lower: bool,
    /// Whether one at the upper bound does.
    pub includes_upper: bool,
}

impl Bucket {
    /// The share of its observations below `value`, if they are spread evenly on a linear or a logarithmic scale.
    pub(super) fn share_below(self, value: f64, is_linear: bool) -> f64 {
        let [lower, upper, value] = [self.lower, self.upper, value].map(|x| if is_linear { x } else { x.abs().log2() });
        (value - lower) / (upper - lower)
    }

    pub(super) fn spans_zero(self) -> bool {
        self.lower <= 0.0 && self.upper >= 0.0
    }
}

impl<C> FloatHistogram<C> {
    /// The bound of the bucket at `index` that is further from zero, without its sign.
    pub(super) fn bound(&self, index: i32) -> f64 {
        if self.is_custom() {
            let listed = |index| self.custom_bounds.get(index).copied().unwrap_or(f64::INFINITY);
            return usize::try_from(index).map_or(f64::NEG_INFINITY, listed);
        }
        let finest = i64::from(index) << (FINEST_SCHEMA - self.schema.clamp(-4, FINEST_SCHEMA));
        match (finest >> FINEST_SCHEMA, finest as usize % BUCKETS_PER_OCTAVE) {
            // The largest finite observations have a bucket apart from the infinite ones.
            (1024, 0) => f64::MAX,
            (octave, within) => libm::ldexp(OCTAVE[within], octave.clamp(-4096, 4096) as i32),
        }
    }

    /// The bound of that bucket that is nearer to zero.
    pub(super) fn inner_bound(&self, index: i32) -> f64 {
        self.bound(index.saturating_sub(1))
    }
}

impl FloatHistogram {
    pub(super) fn positive_buckets(&self) -> impl DoubleEndedIterator<Item = Bucket> {
        self.positive.iter().map(|&(index, count)| {
            let (lower, upper) = (self.inner_bound(index), self.bound(index));
            Bucket { lower, upper, count, includes_lower: self.is_custom() && index == 0, includes_upper: true }
        })
    }

    /// From zero downwards.
    pub(super) fn negative_buckets(&self) -> impl DoubleEndedIterator<Item = Bucket> {
        self.negative.iter().map(|&(index, count)| {
            let (lower, upper) = (-self.bound(index), -self.inner_bound(index));
            Bucket { lower, upper, count, includes_lower: true, includes_upper: false }
        })
    }

    pub(super) fn zero_bucket(&self) -> Bucket {
        let (lower, upper) = (-self.zero_threshold, self.zero_threshold);
        Bucket { lower, upper, count: self.zero_count, includes_lower: true, includes_upper: true }
    }

    /// All buckets in rising order, with the zero bucket if it has observations. A bucket that reaches into the zero
    /// bucket ends at its edge.
    pub fn buckets(&self) -> impl DoubleEndedIterator<Item = Bucket> {
        let outside = |bound: f64| if bound > 0.0 { bound.max(self.zero_threshold) } else { bound };
        let negative = self.negative_buckets().map(move |bucket| Bucket { upper: -outside(-bucket.upper), ..bucket });
        let positive = self.positive_buckets().map(move |bucket| Bucket { lower: outside(bucket.lower), ..bucket });
        negative.rev().chain((self.zero_count > 0.0).then(|| self.zero_bucket())).chain(positive)
    }
}

/// Narrows a bucket around zero to the only side on which a histogram has other buckets, if there is just one.
pub(super) fn one_sided(bucket: Bucket, has_negative: bool, has_positive: bool) -> Bucket {
    match (has_negative, has_positive) {
        (false, true) => Bucket { lower: 0.0, ..bucket },
        (true, false) => Bucket { upper: 0.0, ..bucket },
        _ => bucket,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_are_those_that_prometheus_prints() {
        let bound = |schema, index| FloatHistogram::<f64> { schema, ..FloatHistogram::default() }.bound(index);
        assert_eq!([bound(0, 3), bound(-2, -1), bound(-4, 64), bound(0, 1025)], [8.0, 0.0625, f64::MAX, f64::INFINITY]);
        let finer = [bound(1, -1), bound(2, -1), bound(3, -1), bound(4, -15)].map(|bound| bound.to_string());
        assert_eq!(finer, ["0.7071067811865475", "0.8408964152537144", "0.9170040432046711", "0.5221368912137069"]);
        assert_eq!([bound(-4, i32::MIN), bound(8, i32::MAX)], [0.0, f64::INFINITY]);
    }
}
