//! The routes that a store and a Prometheus have in common, so that a test can treat both alike.

use std::ops::Deref;

use serde_json::Value;
use tenantstore_chunks::TimeRange;
use tenantstore_remote::STREAMED_CONTENT_TYPE;

use crate::messages::{self, LabelMatcher, Query, ReadRequest, ReadResponse, TimeSeries, WriteRequest, v2};
use crate::{Client, Response, Series, seconds};

/// The two kinds of answer to a remote read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadKind {
    /// Raw samples in one message.
    Sampled,
    /// Chunks, in one frame per series.
    Streamed,
}

impl ReadKind {
    /// Both kinds.
    pub const ALL: [Self; 2] = [Self::Sampled, Self::Streamed];

    /// The body of a read that accepts only this kind.
    pub fn request(self, queries: &[Query]) -> Vec<u8> {
        let accepted = if self == Self::Sampled { ReadRequest::SAMPLES } else { ReadRequest::STREAMED };
        messages::to_body(&ReadRequest { queries: queries.to_vec(), accepted_response_types: vec![accepted] })
    }
}

/// The matcher `name="value"`.
pub fn equal(name: &str, value: &str) -> LabelMatcher {
    LabelMatcher::new(LabelMatcher::EQUAL, name, value)
}

/// A query for every sample of every series.
pub fn everything() -> Query {
    Query::new(i64::MIN, i64::MAX, [LabelMatcher::new(LabelMatcher::REGEX, "__name__", ".+")])
}

/// Remote write, remote read and the JSON routes of one server. It is also a plain [`Client`].
#[derive(Clone)]
pub struct Api(Client);

impl Deref for Api {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}

impl Api {
    /// The route of remote write.
    pub const WRITE: &str = "/api/v1/write";
    /// The route of remote read.
    pub const READ: &str = "/api/v1/read";
    /// The headers of a 1.0 write and of a read.
    pub const HEADERS: [(&str, &str); 2] = [("Content-Type", "application/x-protobuf"), ("Content-Encoding", "snappy")];
    /// The header of a [form](Self::form).
    pub const FORM: (&str, &str) = ("Content-Type", "application/x-www-form-urlencoded");

    /// The body of a POST with these parameters.
    pub fn form<'a>(parameters: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish()
    }

    /// Wraps a client.
    pub fn new(client: Client) -> Self {
        Self(client)
    }

    /// Writes over 1.0.
    #[track_caller]
    pub fn write(&self, series: impl IntoIterator<Item = TimeSeries>) -> Response {
        self.post(Self::WRITE, &Self::HEADERS, &messages::to_body(&WriteRequest::new(series)))
    }

    /// Writes over 2.0.
    #[track_caller]
    pub fn write_v2(&self, request: &v2::Request) -> Response {
        let headers = [("Content-Type", v2::CONTENT_TYPE), ("Content-Encoding", "snappy")];
        self.post(Self::WRITE, &headers, &messages::to_body(request))
    }

    /// The series that one query selects, in the order of the response. The read must succeed.
    #[track_caller]
    pub fn read(&self, kind: ReadKind, query: Query) -> Vec<Series> {
        self.read_many(kind, &[query]).remove(0)
    }

    /// Sends several queries in one request, and returns the series of each.
    #[track_caller]
    pub fn read_many(&self, kind: ReadKind, queries: &[Query]) -> Vec<Vec<Series>> {
        let response = self.post(Self::READ, &Self::HEADERS, &kind.request(queries)).expect(200);
        if kind == ReadKind::Sampled {
            assert_eq!(
                ["Content-Type", "Content-Encoding"].map(|name| response.header(name)),
                Self::HEADERS.map(|header| Some(header.1))
            );
            let results = messages::from_body::<ReadResponse>(&response.body).expect("a sampled response").results;
            assert_eq!(results.len(), queries.len(), "every query has one result");
            return results.iter().map(|result| result.timeseries.iter().map(Series::from_samples).collect()).collect();
        }
        assert_eq!(response.header("Content-Type"), Some(STREAMED_CONTENT_TYPE));
        let mut results = vec![Vec::new(); queries.len()];
        for frame in messages::from_frames(&response.body).expect("a streamed response") {
            let [series] = frame.chunked_series.as_slice() else { panic!("a frame must hold exactly one series") };
            let query = &queries[frame.query_index as usize];
            let range = TimeRange::new(query.start_timestamp_ms, query.end_timestamp_ms);
            results[frame.query_index as usize].push(Series::from_chunks(series, range));
        }
        results
    }

    /// The `data` of a route of Prometheus's JSON API, which must succeed without a warning.
    ///
    /// A Prometheus whose remote read fails still reports success, with a warning.
    #[track_caller]
    pub fn data(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let mut answer = self.get(path, parameters).expect(200).json();
        assert!(answer["status"] == "success" && answer["warnings"].is_null(), "{path} answered {answer}");
        answer["data"].take()
    }

    /// The series of an instant query, sorted by their labels. The query must succeed without a warning.
    #[track_caller]
    pub fn query(&self, promql: &str, time_ms: i64) -> Vec<Value> {
        let time = seconds(time_ms);
        let Value::Array(mut result) =
            self.data("/api/v1/query", &[("query", promql), ("time", &time)])["result"].take()
        else {
            panic!("{promql} has no list as its result")
        };
        result.sort_by_cached_key(|series| series["metric"].to_string());
        result
    }

    /// The sum of the server's own metrics whose line starts with `prefix`: a whole name, perhaps with labels.
    #[track_caller]
    pub fn metric(&self, prefix: &str) -> f64 {
        let text = self.get("/metrics", &[]).expect(200).text();
        let rests = text.lines().filter_map(|line| line.strip_prefix(prefix));
        let own = rests.filter(|rest| prefix.contains('{') || rest.starts_with([' ', '{']));
        let values = own.filter_map(|rest| rest.rsplit_once(' '));
        let values = values.map(|(_, value)| value.parse::<f64>().expect("a metric's value"));
        values.reduce(|sum, value| sum + value).unwrap_or_else(|| panic!("no metric starts with {prefix}"))
    }
}
