//! What a read returns, in one form for both kinds of response.

use tenantstore_chunks::{ChunkList, Histogram, Merger, Sample, TimeRange, Value};

use crate::messages::{ChunkedSeries, Label, TimeSeries};

/// A series with its samples in time order.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// In the order of the response.
    pub labels: Vec<(String, String)>,
    /// Floats and histograms together.
    pub points: Vec<Point>,
}

/// A sample that owns its value.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// Its timestamp.
    pub time_ms: i64,
    /// Its start timestamp, or 0.
    pub start_ms: i64,
    /// Its value.
    pub value: Reading,
}

/// The value of a sample. Equality compares bits.
#[derive(Clone, Debug)]
pub enum Reading {
    /// A number or a stale marker.
    Float(f64),
    /// A native histogram.
    Histogram(Box<Histogram>),
}

impl PartialEq for Reading {
    fn eq(&self, other: &Self) -> bool {
        self.as_value() == other.as_value()
    }
}

impl Reading {
    fn as_value(&self) -> Value<'_> {
        match self {
            Self::Float(value) => Value::Float(*value),
            Self::Histogram(histogram) => Value::Histogram(histogram),
        }
    }
}

impl From<Sample<'_>> for Point {
    fn from(sample: Sample<'_>) -> Self {
        let value = match sample.value {
            Value::Float(value) => Reading::Float(value),
            Value::Histogram(histogram) => Reading::Histogram(Box::new(histogram.clone())),
        };
        Self { time_ms: sample.time_ms, start_ms: sample.start_ms, value }
    }
}

impl Series {
    /// A series of a sampled response, or an entry of a write.
    pub fn from_samples(series: &TimeSeries) -> Self {
        let floats = series.samples.iter().map(|sample| Point::from(Sample::float(sample.timestamp, sample.value)));
        let histograms = (series.histograms.iter())
            .map(|histogram| Point::from(Sample::histogram(histogram.timestamp, &histogram.to_model())));
        let mut points: Vec<_> = floats.chain(histograms).collect();
        points.sort_by_key(|point| point.time_ms);
        Self { labels: series.labels.iter().map(Label::to_strings).collect(), points }
    }

    /// A series of a streamed response, read as Prometheus does: chunk after chunk, trimmed to `range`.
    pub fn from_chunks(series: &ChunkedSeries, range: TimeRange) -> Self {
        let labels: Vec<_> = series.labels.iter().map(Label::to_strings).collect();
        let in_order = series.chunks.is_sorted_by(|earlier, later| earlier.max_time_ms < later.min_time_ms);
        assert!(in_order, "the chunks of {labels:?} overlap or are out of order");
        let (mut merger, mut list, mut points) = (Merger::default(), ChunkList::default(), Vec::new());
        for chunk in &series.chunks {
            list.clear();
            list.push(chunk.view().expect("a known chunk encoding"));
            let decoded = merger.for_each(&list, range, |sample| points.push(sample.into()));
            decoded.unwrap_or_else(|error| panic!("{error}, in this chunk of {labels:?}: {chunk:?}"));
        }
        Self { labels, points }
    }

    /// The value of one label, or "".
    pub fn label(&self, name: &str) -> &str {
        self.labels.iter().find(|label| label.0 == name).map_or("", |label| &label.1)
    }

    /// The labels as `name=value`, joined by commas.
    pub fn identity(&self) -> String {
        self.labels.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",")
    }

    /// The time and value of each float sample.
    pub fn floats(&self) -> Vec<(i64, f64)> {
        let float = |point: &Point| match point.value {
            Reading::Float(value) => Some((point.time_ms, value)),
            Reading::Histogram(_) => None,
        };
        self.points.iter().filter_map(float).collect()
    }

    /// Each histogram sample.
    pub fn histograms(&self) -> impl Iterator<Item = &Histogram> {
        self.points.iter().filter_map(|point| match &point.value {
            Reading::Float(_) => None,
            Reading::Histogram(histogram) => Some(&**histogram),
        })
    }
}
