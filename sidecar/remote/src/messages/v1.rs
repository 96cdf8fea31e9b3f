//! Remote write 1.0. A sampled read answers with the same series.

use prost::Message;

use super::Histogram;

/// `prometheus.WriteRequest`.
#[derive(Clone, PartialEq, Message)]
pub struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    pub timeseries: Vec<TimeSeries>,
    #[prost(message, repeated, tag = "3")]
    pub metadata: Vec<MetricMetadata>,
}

impl WriteRequest {
    /// A request without metadata.
    pub fn new(timeseries: impl IntoIterator<Item = TimeSeries>) -> Self {
        Self { timeseries: timeseries.into_iter().collect(), metadata: Vec::new() }
    }
}

/// One entry. A series may have several in one request.
#[derive(Clone, PartialEq, Message)]
pub struct TimeSeries {
    #[prost(message, repeated, tag = "1")]
    pub labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    pub exemplars: Vec<Exemplar>,
    #[prost(message, repeated, tag = "4")]
    pub histograms: Vec<Histogram>,
}

impl TimeSeries {
    /// An entry of float samples, each given as its time and value.
    pub fn floats(labels: &[(&str, &str)], samples: impl IntoIterator<Item = (i64, f64)>) -> Self {
        let samples = samples.into_iter().map(|(timestamp, value)| Sample { value, timestamp }).collect();
        Self { labels: Label::list(labels), samples, ..Self::default() }
    }

    /// An entry of histograms.
    pub fn histograms(labels: &[(&str, &str)], histograms: impl IntoIterator<Item = Histogram>) -> Self {
        Self { labels: Label::list(labels), histograms: histograms.into_iter().collect(), ..Self::default() }
    }
}

/// A name and its value.
#[derive(Clone, PartialEq, Message)]
pub struct Label {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
}

impl Label {
    pub fn new(name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        Self { name: name.as_ref().to_vec(), value: value.as_ref().to_vec() }
    }

    pub fn list(pairs: &[(&str, &str)]) -> Vec<Self> {
        pairs.iter().map(|(name, value)| Self::new(name, value)).collect()
    }

    /// The name and the value, with whatever is not UTF-8 replaced.
    pub fn to_strings(&self) -> (String, String) {
        (String::from_utf8_lossy(&self.name).into_owned(), String::from_utf8_lossy(&self.value).into_owned())
    }
}

/// A float sample.
#[derive(Clone, PartialEq, Message)]
pub struct Sample {
    #[prost(double, tag = "1")]
    pub value: f64,
    #[prost(int64, tag = "2")]
    pub timestamp: i64,
}

/// One observation, with labels of its own.
#[derive(Clone, PartialEq, Message)]
pub struct Exemplar {
    #[prost(message, repeated, tag = "1")]
    pub labels: Vec<Label>,
    #[prost(double, tag = "2")]
    pub value: f64,
    #[prost(int64, tag = "3")]
    pub timestamp: i64,
}

/// What a metric family means.
#[derive(Clone, PartialEq, Message)]
pub struct MetricMetadata {
    /// 0 unknown, 1 counter, 2 gauge, 3 histogram, 4 gauge histogram, 5 summary, 6 info, 7 state set.
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(bytes = "vec", tag = "2")]
    pub family: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    pub help: Vec<u8>,
    #[prost(bytes = "vec", tag = "5")]
    pub unit: Vec<u8>,
}
