//! Remote read, sampled and streamed.

use super::failure::Failure;
use super::params::Params;
use super::stream::{Rest, Source};
use super::work::Interest;
use super::{SharedState, body};
use crate::config::Config;
use crate::limits::{MAX_READ_SAMPLES, MAX_REQUEST_BYTES, MAX_SAMPLED_BYTES};
use crate::syntax::Compiler;
use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT};
use axum::response::{IntoResponse, Response};
use std::iter::Enumerate;
use std::sync::Arc;
use std::vec;
use tenantstore_chunks::{ChunkList, FloatEncoding};
use tenantstore_engine::{Engine, MatchKind, Query, ReadScratch, Selection};
use tenantstore_remote::{
    Compression, MatcherKind, ReadQuery, ReadRequest, ResponseType, STREAMED_CONTENT_TYPE, SampledResponse,
    append_frame, decompress, reads_xor2,
};

enum Answer {
    Sampled(Vec<u8>),
    Streamed(Box<Frames>),
}

pub(super) async fn answer(State(shared): SharedState, request: Request) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let body = body::collect(body, MAX_REQUEST_BYTES).await?;
    let compression = Compression::from_header(head.headers.get(CONTENT_ENCODING).map(HeaderValue::as_bytes))?;
    let forces_samples = match Params::parse(&[], &head.uri)?.get("response") {
        None => false,
        Some("samples") => true,
        Some(other) => return Err(Params::invalid("response", format_args!("{other:?} is not \"samples\""))),
    };
    let knows_xor2 = head.headers.get(USER_AGENT).is_some_and(|agent| reads_xor2(agent.as_bytes()));
    let floats = if knows_xor2 { FloatEncoding::Xor2 } else { FloatEncoding::Xor };
    let (engine, config) = shared.serving()?;

    let work = shared.reads.run(move |interest| {
        let request = ReadRequest::decode(decompress(compression, &body, MAX_REQUEST_BYTES, &mut Vec::new())?)?;
        let streams = request.response == ResponseType::Streamed && !forces_samples;
        let compiler = interest.compiler();
        let queries = request.queries.iter().map(|query| translate(query, &config, streams, &compiler));
        let queries = queries.collect::<Result<Vec<_>, _>>()?;
        Ok(if streams {
            let queries = queries.into_iter().enumerate();
            Answer::Streamed(Box::new(Frames { engine, queries, current: None, scratch: Default::default(), floats }))
        } else {
            Answer::Sampled(sampled(&engine, queries, MAX_READ_SAMPLES, MAX_SAMPLED_BYTES, interest)?)
        })
    });
    match work.await? {
        Answer::Sampled(message) => {
            Ok(([(CONTENT_TYPE, "application/x-protobuf"), (CONTENT_ENCODING, "snappy")], message).into_response())
        }
        Answer::Streamed(frames) => shared.streams.respond(STREAMED_CONTENT_TYPE, *frames).await,
    }
}

fn translate(read: &ReadQuery, config: &Config, streams: bool, compiler: &Compiler<'_>) -> Result<Query, Failure> {
    let (mut matchers, mut unsorted_names) = (Vec::new(), Vec::new());
    for matcher in &read.matchers {
        let kind = match matcher.kind {
            MatcherKind::Equal => MatchKind::Equal,
            MatcherKind::NotEqual => MatchKind::NotEqual,
            MatcherKind::Regex => MatchKind::Regex,
            MatcherKind::NotRegex => MatchKind::NotRegex,
        };
        matchers.push(compiler.compile(kind, &matcher.name, &matcher.value).map_err(Failure::bad_request)?);
        // The reader will strip this label from a stream and take the order on trust. It sorts samples itself.
        if streams && kind == MatchKind::Equal && config.manifest.live.sender_labels.contains(&matcher.name) {
            unsorted_names.push(matcher.name.clone());
        }
    }
    let mut query = Query::new(vec![matchers], read.range);
    query.external_labels = config.external_labels.clone();
    query.unsorted_names = unsorted_names;
    query.series_only = read.series_only;
    Ok(query)
}

fn sampled(
    engine: &Engine,
    queries: Vec<Query>,
    max_samples: u64,
    max_bytes: usize,
    interest: &Interest,
) -> Result<Vec<u8>, Failure> {
    let (mut response, mut scratch, mut samples) = (SampledResponse::default(), ReadScratch::default(), 0);
    for query in queries {
        let series_only = query.series_only;
        let mut selection = engine.select(query);
        response.begin_query();
        while let Some(mut series) = selection.next(&mut scratch)? {
            interest.check()?;
            response.begin_series(series.labels().iter());
            if !series_only {
                series.for_each(|sample| {
                    samples += 1;
                    if samples <= max_samples && response.byte_len() <= max_bytes {
                        response.sample(sample);
                    }
                })?;
            }
            if samples > max_samples {
                return Err(Failure::bad_request(format!(
                    "the answer has more than {max_samples} samples (limits.maxReadSamples); \
                     narrow the query, or ask for streamed chunks"
                )));
            }
            response.end_series(series_only);
            if response.byte_len() > max_bytes {
                return Err(Failure::bad_request(format!(
                    "the answer is larger than {max_bytes} bytes; narrow the query, or ask for streamed chunks"
                )));
            }
        }
    }
    response.finish().map_err(Failure::bad_request)
}

/// The frames of a streamed answer: one whole series each, query after query.
struct Frames {
    engine: Arc<Engine>,
    queries: Enumerate<vec::IntoIter<Query>>,
    current: Option<RunningQuery>,
    scratch: ReadScratch,
    floats: FloatEncoding,
}

struct RunningQuery {
    index: usize,
    series_only: bool,
    selection: Selection,
}

impl Source for Frames {
    fn write_next(&mut self, out: &mut Vec<u8>) -> Result<Rest, Failure> {
        let Some(query) = &mut self.current else {
            let Some((index, query)) = self.queries.next() else { return Ok(Rest::Nothing) };
            self.current =
                Some(RunningQuery { index, series_only: query.series_only, selection: self.engine.select(query) });
            return Ok(Rest::More);
        };
        match query.selection.next(&mut self.scratch)? {
            None => self.current = None,
            Some(series) if query.series_only => {
                append_frame(out, query.index, series.labels().iter(), &ChunkList::default());
            }
            Some(mut series) => {
                let (labels, chunks) = series.chunks(self.floats)?;
                if !chunks.is_empty() {
                    append_frame(out, query.index, labels.iter(), chunks);
                }
            }
        }
        Ok(Rest::More)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{Setup, at};
    use tenantstore_chunks::TimeRange;

    #[test]
    fn the_sample_limit_covers_all_queries_of_a_request() {
        let server = Setup::default().start();
        server.push("a", &[(at(0), 1.0), (at(1), 1.0)]).expect(204);
        let queries = vec![Query::new(Vec::new(), TimeRange::ALL); 2];
        let read =
            |limit| sampled(server.store.engine().unwrap(), queries.clone(), limit, usize::MAX, &Interest::default());
        assert!(read(4).is_ok());
        let failure = read(3).unwrap_err();
        assert!(failure.status == 400 && failure.message.contains("limits.maxReadSamples"));
    }

    #[test]
    fn labels_and_samples_both_count_towards_the_size_of_an_answer() {
        let server = Setup::default().start();
        server.push("a", &Vec::from_iter((0..100).map(|second| (at(second), 1.0)))).expect(204);
        for (series_only, count) in [(true, 100), (false, 1)] {
            let mut query = Query::new(Vec::new(), TimeRange::ALL);
            query.series_only = series_only;
            let engine = server.store.engine().unwrap();
            let read = |limit| sampled(engine, vec![query.clone(); count], u64::MAX, limit, &Interest::default());
            assert!(read(3000).is_ok());
            assert!(read(1000).unwrap_err().message.contains("larger than 1000 bytes"));
        }
    }
}
