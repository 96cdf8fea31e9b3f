//! The read request.
//!
//! | Message | Fields |
//! | --- | --- |
//! | request | 1 queries, 2 accepted response types |
//! | query | 1 start, 2 end, 3 matchers, 4 hints |
//! | matcher | 1 type, 2 name, 3 value |
//! | hints | 2 function, 3 start, 4 end; the others do not change the answer |

use tenantstore_chunks::TimeRange;

use crate::Malformed;
use crate::protobuf::decode::{Cause, Field, Fields, WireFault};

/// Queries and matchers in one request. Each can take 2 bytes on the wire, and takes far more once decoded.
const MAX_PARTS: u32 = 1 << 16;

/// A decoded read request.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadRequest {
    /// To be answered in this order.
    pub queries: Vec<ReadQuery>,
    /// The first kind of response that the client accepts and we know.
    pub response: ResponseType,
}

/// How a read is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResponseType {
    /// One message of raw samples: [`SampledResponse`](crate::SampledResponse).
    Samples,
    /// One frame of chunks per series: [`append_frame`](crate::append_frame).
    Streamed,
}

/// One selector over one range of time.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadQuery {
    /// The range of the hints, as in Prometheus, or the query's own if the hints give none.
    pub range: TimeRange,
    /// A series must satisfy all of them.
    pub matchers: Vec<LabelMatcher>,
    /// The client wants label sets only.
    pub series_only: bool,
}

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelMatcher {
    /// The operator.
    pub kind: MatcherKind,
    /// The label's name.
    pub name: String,
    /// A value or a pattern.
    pub value: String,
}

/// The operator of a matcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatcherKind {
    /// `=`
    Equal,
    /// `!=`
    NotEqual,
    /// `=~`
    Regex,
    /// `!~`
    NotRegex,
}

impl ReadRequest {
    /// Decodes a decompressed request.
    pub fn decode(message: &[u8]) -> Result<Self, Malformed> {
        let (queries, response) = request(message).map_err(|fault| fault.within(message))?;
        let response = response.ok_or_else(|| {
            Malformed::new("read request", "it accepts neither SAMPLES (0) nor STREAMED_XOR_CHUNKS (1) as a response")
        })?;
        Ok(Self { queries, response })
    }
}

/// Counts queries and matchers against [`MAX_PARTS`].
struct Parts(u32);

impl Parts {
    fn admit<'a>(&mut self, field: &Field<'a>) -> Result<&'a [u8], WireFault> {
        self.0 += 1;
        if self.0 > MAX_PARTS { Err(field.fault(Cause::TooManyMatchers(MAX_PARTS))) } else { field.bytes() }
    }
}

fn request(message: &[u8]) -> Result<(Vec<ReadQuery>, Option<ResponseType>), WireFault> {
    let (mut queries, mut parts) = (Vec::new(), Parts(0));
    let (mut response, mut lists_types) = (None, false);
    let mut fields = Fields::of(message);
    while let Some(field) = fields.read()? {
        match field.number {
            1 => queries.push(query(parts.admit(&field)?, &mut parts)?),
            2 => field.varints(|number| {
                lists_types = true;
                response = response.or(match number as u32 {
                    0 => Some(ResponseType::Samples),
                    1 => Some(ResponseType::Streamed),
                    _ => None,
                });
            })?,
            _ => {}
        }
    }
    Ok((queries, if lists_types { response } else { Some(ResponseType::Samples) }))
}

fn query(message: &[u8], parts: &mut Parts) -> Result<ReadQuery, WireFault> {
    let mut range = TimeRange { min_ms: 0, max_ms: 0 };
    let mut matchers = Vec::new();
    let mut hints = Hints::default();
    let mut fields = Fields::of(message);
    while let Some(field) = fields.read()? {
        match field.number {
            1 => range.min_ms = field.int64()?,
            2 => range.max_ms = field.int64()?,
            3 => matchers.push(matcher(parts.admit(&field)?)?),
            4 => hints.merge(field.bytes()?)?,
            _ => {}
        }
    }
    if (hints.start_ms, hints.end_ms) != (0, 0) {
        range = TimeRange { min_ms: hints.start_ms, max_ms: hints.end_ms };
    }
    Ok(ReadQuery { range, matchers, series_only: hints.series_only })
}

fn matcher(message: &[u8]) -> Result<LabelMatcher, WireFault> {
    let (mut kind, mut name, mut value) = (0, "", "");
    let mut fields = Fields::of(message);
    while let Some(field) = fields.read()? {
        match field.number {
            1 => kind = field.int32()?,
            2 => name = field.string()?,
            3 => value = field.string()?,
            _ => {}
        }
    }
    let kind = match kind {
        0 => MatcherKind::Equal,
        1 => MatcherKind::NotEqual,
        2 => MatcherKind::Regex,
        3 => MatcherKind::NotRegex,
        _ => return Err(WireFault::at(message, Cause::MatcherType(kind))),
    };
    Ok(LabelMatcher { kind, name: name.to_owned(), value: value.to_owned() })
}

#[derive(Default)]
struct Hints {
    series_only: bool,
    start_ms: i64,
    end_ms: i64,
}

impl Hints {
    fn merge(&mut self, message: &[u8]) -> Result<(), WireFault> {
        let mut fields = Fields::of(message);
        while let Some(field) = fields.read()? {
            match field.number {
                2 => self.series_only = field.string()? == "series",
                3 => self.start_ms = field.int64()?,
                4 => self.end_ms = field.int64()?,
                _ => {}
            }
        }
        Ok(())
    }
}
