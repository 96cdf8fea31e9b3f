//! Remote read.

use prost::Message;
use tenantstore_chunks::{ChunkView, Encoding, TimeRange};

use super::{Label, TimeSeries};

/// `prometheus.ReadRequest`.
#[derive(Clone, PartialEq, Message)]
pub struct ReadRequest {
    #[prost(message, repeated, tag = "1")]
    pub queries: Vec<Query>,
    /// In order of preference.
    #[prost(int32, repeated, tag = "2")]
    pub accepted_response_types: Vec<i32>,
}

impl ReadRequest {
    pub const SAMPLES: i32 = 0;
    pub const STREAMED: i32 = 1;
}

/// One selector over a range that includes both ends.
#[derive(Clone, PartialEq, Message)]
pub struct Query {
    #[prost(int64, tag = "1")]
    pub start_timestamp_ms: i64,
    #[prost(int64, tag = "2")]
    pub end_timestamp_ms: i64,
    #[prost(message, repeated, tag = "3")]
    pub matchers: Vec<LabelMatcher>,
    #[prost(message, optional, tag = "4")]
    pub hints: Option<ReadHints>,
}

impl Query {
    /// A query without hints.
    pub fn new(start_ms: i64, end_ms: i64, matchers: impl IntoIterator<Item = LabelMatcher>) -> Self {
        let matchers = matchers.into_iter().collect();
        Self { start_timestamp_ms: start_ms, end_timestamp_ms: end_ms, matchers, hints: None }
    }
}

/// A condition on one label.
#[derive(Clone, PartialEq, Message)]
pub struct LabelMatcher {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub value: String,
}

impl LabelMatcher {
    pub const EQUAL: i32 = 0;
    pub const NOT_EQUAL: i32 = 1;
    pub const REGEX: i32 = 2;
    pub const NOT_REGEX: i32 = 3;

    pub fn new(kind: i32, name: &str, value: &str) -> Self {
        Self { kind, name: name.to_owned(), value: value.to_owned() }
    }
}

/// What the client will do with the answer.
#[derive(Clone, PartialEq, Message)]
pub struct ReadHints {
    #[prost(int64, tag = "1")]
    pub step_ms: i64,
    #[prost(string, tag = "2")]
    pub func: String,
    #[prost(int64, tag = "3")]
    pub start_ms: i64,
    #[prost(int64, tag = "4")]
    pub end_ms: i64,
    #[prost(string, repeated, tag = "5")]
    pub grouping: Vec<String>,
    #[prost(bool, tag = "6")]
    pub by: bool,
    #[prost(int64, tag = "7")]
    pub range_ms: i64,
}

/// A sampled response.
#[derive(Clone, PartialEq, Message)]
pub struct ReadResponse {
    #[prost(message, repeated, tag = "1")]
    pub results: Vec<QueryResult>,
}

/// The answer to one query.
#[derive(Clone, PartialEq, Message)]
pub struct QueryResult {
    #[prost(message, repeated, tag = "1")]
    pub timeseries: Vec<TimeSeries>,
}

/// One frame of a streamed response.
#[derive(Clone, PartialEq, Message)]
pub struct ChunkedReadResponse {
    #[prost(message, repeated, tag = "1")]
    pub chunked_series: Vec<ChunkedSeries>,
    #[prost(int64, tag = "2")]
    pub query_index: i64,
}

/// A series with its chunks.
#[derive(Clone, PartialEq, Message)]
pub struct ChunkedSeries {
    #[prost(message, repeated, tag = "1")]
    pub labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    pub chunks: Vec<Chunk>,
}

/// Encoded samples.
#[derive(Clone, PartialEq, Message)]
pub struct Chunk {
    #[prost(int64, tag = "1")]
    pub min_time_ms: i64,
    #[prost(int64, tag = "2")]
    pub max_time_ms: i64,
    /// 1 XOR, 2 histogram, 3 float histogram, and 4 to 6 the same with start timestamps.
    #[prost(int32, tag = "3")]
    pub encoding: i32,
    #[prost(bytes = "vec", tag = "4")]
    pub data: Vec<u8>,
}

impl Chunk {
    /// The chunk as the decoders take it, if its encoding is known.
    pub fn view(&self) -> Option<ChunkView<'_>> {
        let encoding = Encoding::try_from(u8::try_from(self.encoding).ok()?).ok()?;
        let range = TimeRange { min_ms: self.min_time_ms, max_ms: self.max_time_ms };
        Some(ChunkView { encoding, range, data: &self.data })
    }
}
