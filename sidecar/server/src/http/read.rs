//! Remote read, sampled and streamed.

use super::allowance::Allowance;
use super::failure::Failure;
use super::frames::Frames;
use super::params::Params;
use super::work::Interest;
use super::{SharedState, body, stripped};
use crate::admission::Limit;
use crate::config::Config;
use crate::syntax::Compiler;
use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use std::fmt;
use std::sync::Arc;
use tenantstore_chunks::FloatEncoding;
use tenantstore_engine::{Engine, LabelSet, MatchKind, Query, ReadScratch};
use tenantstore_remote::{
    Compression, LabelMatcher, MatcherKind, ReadQuery, ReadRequest, ResponseType, STREAMED_CONTENT_TYPE,
    SampledResponse, claimed_len, decompress, reads_xor2,
};

/// The parameter by which a reader says that it strips no labels. Prometheus's setting has the same name.
const FILTERS: &str = "filter_external_labels";

/// The size of a sampled answer before compression, which its reader must hold.
const MAX_SAMPLED_BYTES: usize = 1 << 30;

/// The same for a reader that prefers samples and also accepts a stream. This is about a million samples.
const MAX_PREFERRED_BYTES: usize = 16 << 20;

/// A sampled answer takes room in steps of this size.
const ROOM_STEP_BYTES: usize = 128 << 10;

/// A query with one matcher can take 4 bytes on the wire and 320 decoded, up to the limit on their number.
const DECODED_PER_BYTE: usize = 80;
const MAX_DECODED_PARTS_BYTES: usize = 10 << 20;

enum Answer {
    Sampled(Bytes),
    Streamed(Box<Frames>, Allowance),
}

pub(super) async fn answer(State(shared): SharedState, request: Request) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let (budget, limit) = (&shared.store.admission.read_bodies, shared.store.admission.max_read_request_bytes());
    let body = body::collect(body, limit, budget).await;
    let body = body.map_err(|why| why.explain(|| Failure::too_large(limit), Failure::reads_busy))?;
    let compression = Compression::from_header(head.headers.get(CONTENT_ENCODING).map(HeaderValue::as_bytes))?;
    let params = Params::parse(&[], &head.uri)?;
    let prefers_samples = match params.get("response") {
        None => false,
        Some("samples") => true,
        Some(other) => return Err(Params::invalid("response", format_args!("{other:?} is not \"samples\""))),
    };
    let may_strip_labels = params.get(FILTERS).is_none() || params.flag(FILTERS)?;
    let knows_xor2 = head.headers.get(USER_AGENT).is_some_and(|agent| reads_xor2(agent.as_bytes()));
    let floats = if knows_xor2 { FloatEncoding::Xor2 } else { FloatEncoding::Xor };
    let (engine, config) = shared.serving()?;
    // Before the wait for a turn.
    if claimed_len(compression, &body).is_some_and(|claimed| claimed > limit) {
        return Err(Failure::too_large(limit));
    }

    let read = Arc::new(Read { engine, config, body, compression, limit, prefers_samples, may_strip_labels, floats });
    let attempt = || async {
        let read = read.clone();
        match shared.try_read(move |interest, allowance| read.begin(interest, allowance)).await? {
            Answer::Sampled(message) => {
                Ok(([(CONTENT_TYPE, "application/x-protobuf"), (CONTENT_ENCODING, "snappy")], message).into_response())
            }
            Answer::Streamed(frames, allowance) => {
                shared.streams.respond(STREAMED_CONTENT_TYPE, *frames, allowance).await
            }
        }
    };
    shared.wait_for_room(attempt).await
}

/// A read as it arrived.
struct Read {
    engine: Arc<Engine>,
    config: Arc<Config>,
    body: Bytes,
    compression: Compression,
    /// On the size of the decoded request.
    limit: usize,
    prefers_samples: bool,
    may_strip_labels: bool,
    floats: FloatEncoding,
}

impl Read {
    fn begin(&self, interest: &Interest, mut allowance: Allowance) -> Result<Answer, Failure> {
        let Self { engine, config, .. } = self;
        let request = decode(self.compression, &self.body, self.limit, config, &mut allowance)?;
        let accepts_stream = request.response == ResponseType::Streamed;
        let mut queries: Vec<Query> = allowance.compile(interest, |compiler| {
            request.queries.into_iter().map(|query| translate(&query, config, compiler)).collect()
        })?;
        if accepts_stream && self.may_strip_labels {
            for query in &mut queries {
                interest.check()?;
                query.unsorted_names = stripped::names(engine, query, &config.manifest.live.sender_labels);
            }
        }
        let max_samples = config.manifest.live.limits.max_read_samples.get().into();
        if !accepts_stream {
            return sampled(engine, &queries, max_samples, MAX_SAMPLED_BYTES, interest, allowance).map(Answer::Sampled);
        }
        // Samples reach Prometheus at once, while a stream expires as it waits for another pod that hangs. Whatever
        // stands in their way, a stream may still do.
        if self.prefers_samples
            && let Ok(message) =
                sampled(engine, &queries, max_samples, MAX_PREFERRED_BYTES, interest, allowance.sibling())
        {
            return Ok(Answer::Sampled(message));
        }
        Ok(Answer::Streamed(Box::new(Frames::new(engine.clone(), queries, self.floats)), allowance))
    }
}

/// Keeps room for the request, and for the queries that are made of it.
fn decode(
    compression: Compression,
    body: &[u8],
    limit: usize,
    config: &Config,
    allowance: &mut Allowance,
) -> Result<ReadRequest, Failure> {
    // Only snappy's claim binds it: more frames may follow the first of zstd.
    let claimed = claimed_len(compression, body).filter(|_| compression == Compression::Snappy);
    allowance.borrow(claimed.unwrap_or(limit).min(limit))?;
    let mut buffer = Vec::new();
    let message = decompress(compression, body, limit, &mut buffer)?;
    allowance.borrow(2 * message.len() + (DECODED_PER_BYTE * message.len()).min(MAX_DECODED_PARTS_BYTES))?;
    let request = ReadRequest::decode(message)?;

    let external: usize = config.external_labels.iter().map(|(name, value)| 16 + name.len() + value.len()).sum();
    let query_bytes = size_of::<ReadQuery>() + size_of::<Query>() + external + 4 * size_of::<LabelMatcher>();
    let matchers: usize = request.queries.iter().map(|query| query.matchers.len()).sum();
    allowance.keep(message.len() + request.queries.len() * query_bytes + 2 * matchers * size_of::<LabelMatcher>())?;
    Ok(request)
}

fn translate(read: &ReadQuery, config: &Config, compiler: &Compiler<'_>) -> Result<Query, Failure> {
    let mut matchers = Vec::new();
    for matcher in &read.matchers {
        let kind = match matcher.kind {
            MatcherKind::Equal => MatchKind::Equal,
            MatcherKind::NotEqual => MatchKind::NotEqual,
            MatcherKind::Regex => MatchKind::Regex,
            MatcherKind::NotRegex => MatchKind::NotRegex,
        };
        matchers.push(compiler.compile(kind, &matcher.name, &matcher.value).map_err(Failure::bad_request)?);
    }
    let mut query = Query::new(vec![matchers], read.range);
    query.external_labels = config.external_labels.clone();
    query.series_only = read.series_only;
    Ok(query)
}

fn sampled(
    engine: &Engine,
    queries: &[Query],
    max_samples: u64,
    max_bytes: usize,
    interest: &Interest,
    allowance: Allowance,
) -> Result<Bytes, Failure> {
    let response = SampledResponse::default();
    let mut answer = SampledAnswer { response, allowance, room: 0, samples: 0, max_samples, max_bytes };
    let mut scratch = ReadScratch::default();
    for query in queries {
        let series_only = query.series_only;
        let (mut selection, mut last) = (engine.select(query.clone()), LabelSet::default());
        answer.response.begin_query();
        while let Some(mut series) = selection.next(&mut scratch)? {
            interest.check()?;
            // Prometheus sorts samples by all their labels before it strips some, so only a stream can have another order.
            if !query.unsorted_names.is_empty() {
                if *series.labels() < last {
                    return Err(Failure::bad_request("the answer needs an order that samples do not keep"));
                }
                last.clone_from(series.labels());
            }
            if !series_only {
                let mut outcome = Ok(());
                series.for_each(
                    #[inline(always)]
                    |sample| {
                        if outcome.is_ok() {
                            answer.response.sample(sample);
                            answer.samples += 1;
                            if answer.samples > max_samples || answer.response.held_bytes() > answer.room {
                                outcome = answer.check();
                            }
                        }
                    },
                )?;
                outcome?;
            }
            answer.response.end_series(series.labels().as_protobuf(), series_only);
            answer.check()?;
        }
    }
    answer.allowance.into_answer(answer.response.finish().map_err(Failure::bad_request)?)
}

/// A sampled answer while it is built.
struct SampledAnswer {
    response: SampledResponse,
    allowance: Allowance,
    /// How much the response may hold before it needs more of the allowance.
    room: usize,
    samples: u64,
    max_samples: u64,
    max_bytes: usize,
}

impl SampledAnswer {
    fn check(&mut self) -> Result<(), Failure> {
        let refuse = |limit, problem: fmt::Arguments<'_>| {
            let message = format!("the answer {problem}; narrow the query, or ask for streamed chunks");
            Err(Failure::bad_request(message).because(limit))
        };
        let Self { max_samples, max_bytes, .. } = *self;
        if self.samples > max_samples {
            return refuse(
                Limit::ReadSamples,
                format_args!("has more than {max_samples} samples (limits.maxReadSamples)"),
            );
        }
        if self.response.byte_len() > max_bytes {
            return refuse(Limit::ReadBytes, format_args!("is larger than {max_bytes} bytes"));
        }
        if self.response.held_bytes() > self.room {
            self.room = self.response.held_bytes().next_multiple_of(ROOM_STEP_BYTES);
            // A buffer that grows is copied.
            self.allowance.borrow(2 * self.room)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{Setup, at};
    use tenantstore_chunks::TimeRange;

    #[test]
    fn labels_and_samples_both_count_towards_the_size_of_an_answer() {
        let server = Setup::default().start();
        server.push("a", &Vec::from_iter((0..100).map(|second| (at(second), 1.0)))).expect(204);
        for (series_only, count) in [(true, 100), (false, 1)] {
            let mut query = Query::new(Vec::new(), TimeRange::ALL);
            query.series_only = series_only;
            let engine = server.store.engine().unwrap();
            let read = |limit| {
                let allowance = Allowance::new(&server.store.admission);
                sampled(engine, &vec![query.clone(); count], u64::MAX, limit, &Interest::default(), allowance)
            };
            assert!(read(3000).is_ok());
            assert!(read(1000).unwrap_err().message.contains("larger than 1000 bytes"));
        }
    }
}
