//! Remote write 2.0.

use std::collections::HashMap;

use prost::Message;

use super::{Histogram, Label, WriteRequest};

/// The `Content-Type` that selects this version.
pub const CONTENT_TYPE: &str = "application/x-protobuf;proto=io.prometheus.write.v2.Request";

/// `io.prometheus.write.v2.Request`.
#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(bytes = "vec", repeated, tag = "4")]
    pub symbols: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = "5")]
    pub timeseries: Vec<TimeSeries>,
}

/// One entry. A series may have several in one request.
#[derive(Clone, PartialEq, Message)]
pub struct TimeSeries {
    /// Positions in the symbol table: a name, its value, the next name and so on.
    #[prost(uint32, repeated, tag = "1")]
    pub labels_refs: Vec<u32>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    pub histograms: Vec<Histogram>,
    #[prost(message, repeated, tag = "4")]
    pub exemplars: Vec<Exemplar>,
    #[prost(message, optional, tag = "5")]
    pub metadata: Option<Metadata>,
}

/// A float sample.
#[derive(Clone, PartialEq, Message)]
pub struct Sample {
    #[prost(double, tag = "1")]
    pub value: f64,
    #[prost(int64, tag = "2")]
    pub timestamp: i64,
    #[prost(int64, tag = "3")]
    pub start_timestamp: i64,
}

/// One observation, with labels of its own.
#[derive(Clone, PartialEq, Message)]
pub struct Exemplar {
    #[prost(uint32, repeated, tag = "1")]
    pub labels_refs: Vec<u32>,
    #[prost(double, tag = "2")]
    pub value: f64,
    #[prost(int64, tag = "3")]
    pub timestamp: i64,
}

/// What the entry's metric means.
#[derive(Clone, PartialEq, Message)]
pub struct Metadata {
    /// Numbered as in 1.0.
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, tag = "3")]
    pub help_ref: u32,
    #[prost(uint32, tag = "4")]
    pub unit_ref: u32,
}

impl From<&WriteRequest> for Request {
    /// The same data in 2.0. Each entry gets the metadata whose family is its metric name.
    fn from(request: &WriteRequest) -> Self {
        let mut table = SymbolTable::default();
        table.add(b"");
        let entries = request.timeseries.iter().map(|entry| {
            let name = entry.labels.iter().find(|label| label.name == b"__name__").map(|label| &label.value);
            let metadata = request.metadata.iter().find(|metadata| Some(&metadata.family) == name);
            TimeSeries {
                labels_refs: table.add_labels(&entry.labels),
                samples: (entry.samples.iter())
                    .map(|sample| Sample { value: sample.value, timestamp: sample.timestamp, start_timestamp: 0 })
                    .collect(),
                histograms: entry.histograms.clone(),
                exemplars: (entry.exemplars.iter())
                    .map(|exemplar| Exemplar {
                        labels_refs: table.add_labels(&exemplar.labels),
                        value: exemplar.value,
                        timestamp: exemplar.timestamp,
                    })
                    .collect(),
                metadata: metadata.map(|metadata| Metadata {
                    kind: metadata.kind,
                    help_ref: table.add(&metadata.help),
                    unit_ref: table.add(&metadata.unit),
                }),
            }
        });
        Self { timeseries: entries.collect(), symbols: table.symbols }
    }
}

#[derive(Default)]
struct SymbolTable<'a> {
    symbols: Vec<Vec<u8>>,
    references: HashMap<&'a [u8], u32>,
}

impl<'a> SymbolTable<'a> {
    fn add(&mut self, symbol: &'a [u8]) -> u32 {
        *self.references.entry(symbol).or_insert_with(|| {
            self.symbols.push(symbol.to_vec());
            self.symbols.len() as u32 - 1
        })
    }

    fn add_labels(&mut self, labels: &'a [Label]) -> Vec<u32> {
        labels.iter().flat_map(|label| [self.add(&label.name), self.add(&label.value)]).collect()
    }
}
