//! Native histograms as queries compute with them: all counts are floats, and each bucket carries its index.

mod arithmetic;
mod bounds;
pub(crate) mod classic;
mod estimate;
mod layout;
mod total;
mod trim;

pub(crate) use arithmetic::{Combination, MixedLayouts};
pub use bounds::Bucket;
pub(crate) use estimate::NanEffect;
pub(crate) use total::Total;
pub(crate) use trim::Keep;

use crate::syntax::Float;
use std::fmt;
use std::sync::Arc;
use tenantstore_chunks::{Buckets, Count, CountKind, Histogram, ResetHint, STALE_NAN_BITS};

/// The schema of histograms that list their own bounds.
const CUSTOM_SCHEMA: i32 = -53;

/// A native histogram. Its counts are of another type only while many histograms are summed.
#[derive(Debug, Clone, Default)]
pub struct FloatHistogram<C = f64> {
    /// Its relation to the sample before it.
    pub hint: ResetHint,
    /// The resolution, from -4 to 8, or -53 for custom bounds.
    pub schema: i32,
    /// Observations no further than this from zero fall in the zero bucket.
    pub zero_threshold: f64,
    /// The observations in the zero bucket.
    pub zero_count: C,
    /// All observations.
    pub count: C,
    /// The sum of all observations.
    pub sum: C,
    /// The index and count of the buckets above zero, or of all buckets under custom bounds, by rising index.
    pub positive: Vec<(i32, C)>,
    /// Likewise below zero.
    pub negative: Vec<(i32, C)>,
    /// Under schema -53, the upper bound of each bucket but the last.
    pub custom_bounds: Arc<[f64]>,
}

impl<C> FloatHistogram<C> {
    /// Whether it lists its own bounds.
    pub fn is_custom(&self) -> bool {
        self.schema == CUSTOM_SCHEMA
    }

    /// What it takes on the heap, in an `Arc`.
    pub(crate) fn bytes(&self) -> usize {
        let buckets = self.positive.capacity() + self.negative.capacity();
        16 + size_of::<Self>() + buckets * size_of::<(i32, C)>() + size_of_val(&*self.custom_bounds)
    }
}

impl<C: Copy> FloatHistogram<C> {
    fn map<D>(&self, convert: impl Fn(C) -> D) -> FloatHistogram<D> {
        let side = |buckets: &[(i32, C)]| buckets.iter().map(|&(index, count)| (index, convert(count))).collect();
        FloatHistogram {
            hint: self.hint,
            schema: self.schema,
            zero_threshold: self.zero_threshold,
            zero_count: convert(self.zero_count),
            count: convert(self.count),
            sum: convert(self.sum),
            positive: side(&self.positive),
            negative: side(&self.negative),
            custom_bounds: self.custom_bounds.clone(),
        }
    }
}

impl FloatHistogram {
    pub(crate) fn is_stale(&self) -> bool {
        self.sum.to_bits() == STALE_NAN_BITS
    }

    pub(crate) fn is_gauge(&self) -> bool {
        self.hint == ResetHint::Gauge
    }

    /// Equality as `==` and `changes` have it: by bits, and without the hint. Empty buckets do not count either, because
    /// a sample gets them from its neighbours in a chunk.
    pub(crate) fn same_value(&self, other: &Self) -> bool {
        let totals = |h: &Self| (h.schema, h.zero_threshold, [h.count, h.sum, h.zero_count].map(f64::to_bits));
        let bits = |&(index, count): &(i32, f64)| (count != 0.0).then_some((index, count.to_bits()));
        totals(self) == totals(other)
            && self.custom_bounds == other.custom_bounds
            && self.positive.iter().filter_map(bits).eq(other.positive.iter().filter_map(bits))
            && self.negative.iter().filter_map(bits).eq(other.negative.iter().filter_map(bits))
    }

    /// Leaves out the empty buckets.
    pub(crate) fn compacted(mut self) -> Self {
        self.positive.retain(|bucket| bucket.1 != 0.0);
        self.negative.retain(|bucket| bucket.1 != 0.0);
        self
    }

    /// A histogram of the same schema, with no observations.
    pub(crate) fn emptied(&self) -> Self {
        Self { schema: self.schema, custom_bounds: self.custom_bounds.clone(), ..Self::default() }
    }
}

impl From<&Histogram> for FloatHistogram {
    fn from(stored: &Histogram) -> Self {
        let number = |count: Count| match stored.kind {
            CountKind::Integer => count.as_integer() as f64,
            CountKind::Float => count.as_float(),
        };
        let side = |buckets: &Buckets| {
            let (mut indexed, mut next) = (Vec::with_capacity(buckets.counts.len()), 0i32);
            let mut counts = buckets.counts.iter();
            for span in &buckets.spans {
                next = next.saturating_add(span.offset);
                for &count in counts.by_ref().take(span.length as usize) {
                    indexed.push((next, number(count)));
                    next = next.saturating_add(1);
                }
            }
            indexed
        };
        Self {
            hint: stored.hint,
            schema: stored.schema,
            zero_threshold: stored.zero_threshold,
            zero_count: number(stored.zero_count),
            count: number(stored.count),
            sum: stored.sum,
            positive: side(&stored.positive),
            negative: side(&stored.negative),
            custom_bounds: if stored.custom_bounds.is_empty() {
                Arc::default()
            } else {
                stored.custom_bounds[..].into()
            },
        }
    }
}

/// Writes `{count:3, sum:4.5, (0.5,1]:1, (1,2]:2}`.
impl fmt::Display for FloatHistogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{count:{}, sum:{}", Float::compact(self.count), Float::compact(self.sum))?;
        let all = self.negative_buckets().rev().chain([self.zero_bucket()]).chain(self.positive_buckets());
        for Bucket { lower, upper, count, includes_lower, includes_upper } in all.filter(|bucket| bucket.count != 0.0) {
            let (open, close) = (if includes_lower { '[' } else { '(' }, if includes_upper { ']' } else { ')' });
            write!(f, ", {open}{},{}{close}:{}", Float::compact(lower), Float::compact(upper), Float::compact(count))?;
        }
        f.write_str("}")
    }
}
