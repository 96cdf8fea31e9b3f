//! Checking, reducing and comparing histograms.

use crate::common::*;
use std::collections::BTreeMap;
use tenantstore_chunks::*;

fn spans(pairs: &[(i32, u32)]) -> Vec<Span> {
    pairs.iter().map(|&(offset, length)| Span { offset, length }).collect()
}

/// What `normalize` says of `base` after `change`.
fn verdict(base: &Histogram, change: impl FnOnce(&mut Histogram)) -> String {
    let mut histogram = base.clone();
    change(&mut histogram);
    histogram.normalize().map_or_else(|error| error.to_string(), |()| "valid".into())
}

#[test]
fn each_flaw_is_refused_with_its_cause() {
    let integer = counter(&[1, 2]);
    let float = Histogram { kind: CountKind::Float, ..counter(&[0, 0]) };
    let custom = Histogram { schema: -53, custom_bounds: vec![1.0], ..counter(&[1, 2]) };
    let cases = [
        (verdict(&integer, |h| h.schema = -5), "schema -5"),
        (verdict(&integer, |h| h.schema = 53), "schema 53"),
        (verdict(&integer, |h| h.custom_bounds.push(1.0)), "takes no custom bounds"),
        (verdict(&integer, |h| h.positive.spans = spans(&[(-9, 2)])), "valid"),
        (verdict(&integer, |h| h.positive.spans = spans(&[(0, 1), (-1, 1)])), "positive span 2 has a negative"),
        (verdict(&integer, |h| h.negative.spans = spans(&[(0, u32::MAX); 2])), "cover 8589934590 buckets"),
        (verdict(&integer, |h| h.positive.counts[1] = Count::integer(-1_i64 as u64)), "bucket 2 has a negative"),
        (verdict(&integer, |h| h.count = Count::integer(4)), "hold 3 observations, but the count is 4"),
        (verdict(&integer, |h| (h.count, h.sum) = (Count::integer(4), f64::NAN)), "valid"),
        (verdict(&integer, |h| (h.count, h.sum) = (Count::integer(2), f64::NAN)), "the count is 2"),
        (verdict(&integer, |h| (h.count, h.zero_count) = (Count::integer(2), Count::integer(!0))), "the count is 2"),
        (verdict(&float, |h| h.count = Count::float(7.5)), "valid"),
        (verdict(&float, |h| h.count = Count::float(-1.0)), "the count is negative"),
        (verdict(&float, |h| h.zero_count = Count::float(-1.0)), "zero bucket's count is negative"),
        (verdict(&float, |h| h.positive.counts[0] = Count::float(-0.5)), "bucket 1 has a negative"),
        (verdict(&custom, |h| h.custom_bounds[0] = f64::NEG_INFINITY), "valid"),
        (verdict(&custom, |h| h.custom_bounds.push(f64::INFINITY)), "+Inf"),
        (verdict(&custom, |h| h.custom_bounds.push(f64::NAN)), "NaN"),
        (verdict(&custom, |h| h.custom_bounds.push(1.0)), "bound 2 is not above"),
        (verdict(&custom, |h| h.positive.spans[0].offset = 1), "too many for 1 custom bounds"),
        (verdict(&custom, |h| h.positive.spans[0].offset = -1), "a negative offset"),
        (verdict(&custom, |h| h.zero_threshold = 0.1), "a zero bucket"),
        (verdict(&custom, |h| h.zero_count = Count::integer(1)), "a zero bucket"),
        (verdict(&custom, |h| h.negative.spans = spans(&[(0, 0)])), "a negative side"),
        (verdict(&counter(&[0, 1 << 62, 1 << 62]), |h| h.schema = 9), "negative count"),
        (verdict(&integer, |h| (h.schema, h.positive.spans) = (9, spans(&[(i32::MAX, 0), (1 << 30, 2)]))), "valid"),
        (
            verdict(&counter(&[1]), |h| {
                (h.schema, h.positive.spans) = (9, spans(&[(i32::MAX, 0), (i32::MAX, 0), (i32::MAX, 1)]));
            }),
            "too far apart",
        ),
    ];
    for (index, (verdict, expected)) in cases.iter().enumerate() {
        assert!(verdict.contains(expected), "case {index}: {verdict}");
    }
}

#[test]
fn finer_schemas_are_reduced_into_the_buckets_that_hold_their_bounds() {
    for_seeds(500, |rng| {
        let (schema, is_float) = ([9, 10, 12, 52][rng.usize(..4)], rng.bool());
        let count = |n: u64| if is_float { Count::float(n as f64) } else { Count::integer(n) };
        let fine: BTreeMap<_, _> = (0..rng.usize(..40)).map(|_| (rng.i64(-40..40), rng.u64(1..99))).collect();
        let mut coarse = BTreeMap::<i64, u64>::new();
        for (index, n) in &fine {
            *coarse.entry((*index as f64 / 2_f64.powi(schema - 8)).ceil() as i64).or_default() += n;
        }
        let counts = |side: &BTreeMap<i64, u64>| side.iter().map(|(index, n)| (*index, count(*n))).collect();
        let mut histogram = Histogram {
            kind: if is_float { CountKind::Float } else { CountKind::Integer },
            schema,
            count: count(fine.values().sum()),
            negative: buckets(&counts(&fine)),
            ..Histogram::default()
        };
        histogram.normalize().unwrap();
        assert_eq!((histogram.schema, filled(&histogram.negative)), (8, counts(&coarse)));
        assert!(histogram.negative.spans.iter().skip(1).all(|span| span.offset > 0));
    });
}

#[test]
fn a_repeat_may_differ_in_hint_and_empty_spans_only() {
    let base = Histogram { sum: f64::NAN, ..counter(&[1, 2]) };
    let repeats = |change: fn(&mut Histogram)| {
        let mut other = base.clone();
        change(&mut other);
        assert_ne!(other, base);
        other.same_value(&base)
    };
    assert!(repeats(|h| h.hint = ResetHint::Gauge));
    assert!(repeats(|h| h.positive.spans = spans(&[(-3, 0), (3, 2), (5, 0)])));
    assert!(repeats(|h| h.zero_threshold = -0.0));
    assert!(!repeats(|h| h.positive.spans = spans(&[(0, 1), (0, 1)])));
    assert!(!repeats(|h| h.positive = counter(&[1, 2, 0]).positive));
    assert!(!repeats(|h| h.positive.counts.reverse()));
    assert!(!repeats(|h| h.kind = CountKind::Float));
    assert!(!repeats(|h| h.sum = f64::from_bits(STALE_NAN_BITS)));
}
