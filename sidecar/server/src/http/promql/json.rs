//! The answer to a query as JSON, in pieces of bounded size.

use super::number::{PointWriter, put_float, put_time};
use crate::http::envelope;
use crate::service::{BatchSource, Error, Rest, Result};
use serde::Serializer;
use std::sync::Arc;
use tenantstore_engine::Reservation;
use tenantstore_promql::syntax::Float;
use tenantstore_promql::{Answer, FloatHistogram, Point, Series, Value};
use tenantstore_query::Outcome;

/// The most floats in one piece.
const FLOATS_PER_PIECE: usize = 128;

/// About what a point takes, and the most that a bucket does.
const POINT_BYTES: usize = 40;
const BUCKET_BYTES: usize = 96;

pub(crate) struct AnswerJson {
    /// What comes before the series. It is empty once it is written.
    opening: Vec<u8>,
    /// Those that have not been begun.
    series: std::vec::IntoIter<Series>,
    /// The one that is being written, and how many of its points are: floats first, and then histograms.
    current: Option<(Series, usize)>,
    is_matrix: bool,
    points: PointWriter,
    closing: String,
    _memory: Reservation,
}

impl AnswerJson {
    /// Shows the first `limit` series, and any `stats`.
    pub(crate) fn new(outcome: Outcome, limit: usize, stats: Option<serde_json::Value>) -> Self {
        let Answer { value, warnings, infos, .. } = outcome.answer;
        let seconds = |time_ms: i64| Float::plain(time_ms as f64 / 1000.0);
        let is_matrix = matches!(value, Value::Matrix(_));
        let (kind, start, mut series) = match value {
            Value::Scalar(Point { time_ms, value }) => {
                ("scalar", format!(r#"{},"{}""#, seconds(time_ms), Float::plain(value)), Vec::new())
            }
            Value::String(Point { time_ms, value }) => {
                ("string", format!("{},{}", seconds(time_ms), serde_json::Value::from(value)), Vec::new())
            }
            Value::Vector(series) => ("vector", String::new(), series),
            Value::Matrix(series) => ("matrix", String::new(), series),
        };
        let opening = [envelope::OPENING, br#"{"resultType":""#, kind.as_bytes(), br#"","result":["#, start.as_bytes()];
        let closing = envelope::closing_with_infos(series.len() > limit, warnings, infos);
        series.truncate(limit);
        let stats = stats.map_or_else(String::new, |stats| format!(r#","stats":{stats}"#));
        let shares_times = is_matrix && series.len() > 1;
        let most_points = series.iter().map(|series| series.floats.len()).max().filter(|_| shares_times);
        Self {
            opening: opening.concat(),
            series: series.into_iter(),
            current: None,
            is_matrix,
            points: PointWriter::new(most_points.unwrap_or(0)),
            closing: format!("]{stats}}}{closing}"),
            _memory: outcome.memory,
        }
    }

    /// What it holds beside the evaluator's result.
    pub(super) fn bytes(&self) -> usize {
        self.opening.len() + self.points.bytes() + self.closing.len()
    }

    /// About the size of the whole text, if that is at most `max_bytes`.
    pub(super) fn size_within(&self, max_bytes: usize) -> Option<usize> {
        self.series.as_slice().iter().try_fold(self.opening.len() + self.closing.len(), |bytes, series| {
            let labels: usize = series.labels.iter().map(|(name, value)| name.len() + value.len() + 6).sum();
            let buckets =
                series.histograms.iter().map(|point| 2 + point.value.positive.len() + point.value.negative.len());
            let own = labels + POINT_BYTES * (1 + series.floats.len()) + BUCKET_BYTES * buckets.sum::<usize>();
            Some(bytes + own).filter(|&bytes| bytes <= max_bytes)
        })
    }

    /// Writes the next points of `series`, of which `done` are written, and returns how many are then.
    fn put_points(&mut self, out: &mut Vec<u8>, series: &Series, done: usize) -> usize {
        let is_float = done < series.floats.len();
        let (position, count) = match is_float {
            true => (done, series.floats.len()),
            false => (done - series.floats.len(), series.histograms.len()),
        };
        if position == 0 {
            out.extend_from_slice(match (self.is_matrix, is_float) {
                (true, true) => br#","values":["#,
                (true, false) => br#","histograms":["#,
                (false, true) => br#","value":"#,
                (false, false) => br#","histogram":"#,
            });
        }
        let end = if is_float { count.min(position + FLOATS_PER_PIECE) } else { position + 1 };
        if is_float {
            self.points.put(out, position, &series.floats[position..end]);
        } else {
            put_histogram(out, &series.histograms[position]);
        }
        if end == count {
            out.pop();
            out.extend(self.is_matrix.then_some(b']'));
        }
        done + end - position
    }
}

impl BatchSource for AnswerJson {
    fn write_next(&mut self, out: &mut Vec<u8>) -> Result<Rest> {
        out.append(&mut self.opening);
        let (series, mut done) = match self.current.take() {
            Some(current) => current,
            None => {
                let Some(series) = self.series.next() else {
                    out.extend_from_slice(self.closing.as_bytes());
                    return Ok(Rest::Nothing);
                };
                out.extend_from_slice(br#"{"metric":"#);
                serde_json::Serializer::new(&mut *out).collect_map(series.labels.iter()).map_err(Error::internal)?;
                (series, 0)
            }
        };
        let count = series.floats.len() + series.histograms.len();
        if done < count {
            done = self.put_points(out, &series, done);
        }
        if done < count {
            self.current = Some((series, done));
        } else {
            out.extend_from_slice(if self.series.len() == 0 { b"}" } else { b"}," });
        }
        Ok(Rest::More)
    }
}

/// Writes the point and a comma.
fn put_histogram(out: &mut Vec<u8>, Point { time_ms, value: histogram }: &Point<Arc<FloatHistogram>>) {
    out.push(b'[');
    put_time(out, *time_ms);
    out.extend_from_slice(br#",{"count":""#);
    put_float(out, histogram.count);
    out.extend_from_slice(br#"","sum":""#);
    put_float(out, histogram.sum);
    out.push(b'"');
    let mut has_buckets = false;
    for bucket in histogram.buckets().filter(|bucket| bucket.count != 0.0) {
        out.extend_from_slice(if has_buckets { b",[" } else { br#","buckets":[["# });
        has_buckets = true;
        out.push(match (bucket.includes_lower, bucket.includes_upper) {
            (false, true) => b'0',
            (true, false) => b'1',
            (false, false) => b'2',
            (true, true) => b'3',
        });
        for number in [bucket.lower, bucket.upper, bucket.count] {
            out.extend_from_slice(b",\"");
            put_float(out, number);
            out.push(b'"');
        }
        out.push(b']');
    }
    out.extend_from_slice(if has_buckets { b"]}]," } else { b"}]," });
}
