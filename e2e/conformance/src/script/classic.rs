//! Turns the series of classic histograms into native histograms with custom buckets, for `load_with_nhcb`.

use super::histogram::WrittenHistogram;
use super::load::{LoadedSample, LoadedSeries};
use super::series::Reading;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use tenantstore_chunks::ResetHint;
use tenantstore_promql::{FloatHistogram, Labels, METRIC_NAME};

const CUSTOM_SCHEMA: i32 = -53;

/// What the series of one classic histogram say at one time.
#[derive(Default)]
struct Classic {
    /// Upper bounds, and the observations up to each.
    cumulative: Vec<(f64, f64)>,
    count: Option<f64>,
    sum: f64,
}

pub(super) fn as_native(all: &[LoadedSeries]) -> Result<Vec<LoadedSeries>> {
    let mut families = BTreeMap::<Labels, BTreeMap<i64, Classic>>::new();
    for LoadedSeries { labels, samples } in all {
        let bound = labels.get("le").parse::<f64>().ok().filter(|bound| !bound.is_nan());
        let (family, part) = match labels.metric_name().rsplit_once('_') {
            Some((_, "bucket")) if bound.is_none() => continue,
            Some(named @ (_, "bucket" | "count" | "sum")) => named,
            _ => continue,
        };
        let others = labels.iter().filter(|label| label.0 != "le");
        let times = families.entry([(METRIC_NAME, family)].into_iter().chain(others).collect()).or_default();
        for sample in samples {
            let Reading::Float(value) = sample.reading else { continue };
            let classic = times.entry(sample.time_ms).or_default();
            match part {
                "count" => classic.count = Some(value),
                "sum" => classic.sum = value,
                _ => classic.cumulative.extend(bound.map(|bound| (bound, value))),
            }
        }
    }
    let series = families.into_iter().map(|(labels, times)| {
        let samples = times.into_iter().map(|(time_ms, classic)| {
            let histogram = classic.into_native().with_context(|| format!("{labels} at {time_ms} ms"))?;
            let reading = Reading::Histogram(Box::new(WrittenHistogram { histogram, states_hint: false }));
            Ok(LoadedSample { time_ms, start_ms: 0, reading })
        });
        Ok(LoadedSeries { samples: samples.collect::<Result<_>>()?, labels })
    });
    series.collect()
}

impl Classic {
    fn into_native(self) -> Result<FloatHistogram> {
        let Self { mut cumulative, count, sum } = self;
        let highest = cumulative.iter().map(|bucket| bucket.1).fold(0.0, f64::max);
        let count = count.unwrap_or(highest);
        cumulative.push((f64::INFINITY, count));
        cumulative.sort_by(|a, b| a.0.total_cmp(&b.0));
        cumulative.dedup_by_key(|bucket| bucket.0);
        ensure!(cumulative.is_sorted_by(|a, b| a.1 <= b.1), "the buckets are not cumulative");
        ensure!(cumulative[cumulative.len() - 1].1 == count, "the count is not that of the last bucket");

        let below = [0.0].into_iter().chain(cumulative.iter().map(|bucket| bucket.1));
        let own_counts = cumulative.iter().zip(below).map(|(bucket, below)| bucket.1 - below);
        Ok(FloatHistogram {
            hint: ResetHint::Unknown,
            schema: CUSTOM_SCHEMA,
            zero_threshold: 0.0,
            zero_count: 0.0,
            count,
            sum,
            positive: (0..).zip(own_counts).filter(|bucket| bucket.1 != 0.0).collect(),
            negative: Vec::new(),
            custom_bounds: cumulative[..cumulative.len() - 1].iter().map(|bucket| bucket.0).collect(),
        })
    }
}
