//! gzip and deflate, for the answers of Prometheus's HTTP API. The work is done where the answer is written, never on an
//! async thread.

use super::accept::{Offer, offers};
use super::stream;
use crate::service::{Allowance, BatchSource, Error, ReadOutput, ReadPlan, Rest, Result};
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, VARY};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use bytes::Bytes;
use flate2::write::{GzEncoder, ZlibEncoder};
use std::io::{self, Write};

/// The fastest level that fits its codes to the text, which halves what digits take.
const LEVEL: flate2::Compression = flate2::Compression::new(2);

/// The compressor takes text in pieces of about this size.
const PIECE_BYTES: usize = 32 << 10;

/// A compressor's tables and buffers.
const COMPRESSOR_BYTES: usize = 448 << 10;

/// How the body of an answer is compressed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Encoding {
    #[default]
    Identity,
    Gzip,
    Deflate,
}

impl Encoding {
    /// The first that the client names and does not rule out by a weight of 0.
    pub(super) fn accepted_by(headers: &HeaderMap) -> Self {
        let mut offers = offers(headers, ACCEPT_ENCODING).filter(|offer| offer.weight() > 0.0);
        let known = |offer: Offer<'_>| {
            [Self::Gzip, Self::Deflate].into_iter().find(|encoding| encoding.name().is_some_and(|name| offer.is(name)))
        };
        offers.find_map(known).unwrap_or_default()
    }

    fn name(self) -> Option<&'static str> {
        match self {
            Self::Identity => None,
            Self::Gzip => Some("gzip"),
            Self::Deflate => Some("deflate"),
        }
    }

    /// The whole answer, as [`Allowance::into_answer`] gives it.
    pub(super) fn whole(self, text: Vec<u8>, mut allowance: Allowance) -> Result<Bytes> {
        if self == Self::Identity {
            return allowance.into_answer(text);
        }
        let mut for_compressor = allowance.sibling();
        allowance.borrow(text.capacity())?;
        for_compressor.keep(COMPRESSOR_BYTES)?;
        let mut compressor = Compressor::new(self);
        for piece in text.chunks(PIECE_BYTES) {
            compressor.write(piece).map_err(Error::internal)?;
            for_compressor.borrow(compressor.output().capacity())?;
        }
        compressor.finish().map_err(Error::internal)?;
        let compressed = std::mem::take(compressor.output());
        drop((text, compressor, for_compressor));
        allowance.into_answer(compressed)
    }

    /// An answer that is written as the client takes it.
    pub(super) fn stream(self, source: impl BatchSource, mut allowance: Allowance) -> Result<ReadPlan> {
        if self == Self::Identity {
            return Ok(ReadPlan::Stream(Box::new(source), allowance));
        }
        allowance.keep(COMPRESSOR_BYTES)?;
        let compressed = Compressed { source, text: Vec::new(), compressor: Compressor::new(self) };
        Ok(ReadPlan::Stream(Box::new(compressed), allowance))
    }

    /// Gives its headers to an answer from [`Self::whole`] or [`Self::stream`].
    pub(super) fn respond(self, content_type: &str, output: ReadOutput) -> Response {
        let mut response = Response::new(stream::body(output));
        let headers = response.headers_mut();
        headers.extend(HeaderValue::from_str(content_type).ok().map(|value| (CONTENT_TYPE, value)));
        headers.insert(VARY, HeaderValue::from_static("Accept-Encoding"));
        headers.extend(self.name().map(|name| (CONTENT_ENCODING, HeaderValue::from_static(name))));
        response
    }
}

enum Compressor {
    Gzip(GzEncoder<Vec<u8>>),
    Zlib(ZlibEncoder<Vec<u8>>),
}

impl Compressor {
    /// HTTP's `deflate` is the zlib format.
    fn new(encoding: Encoding) -> Self {
        match encoding {
            Encoding::Deflate => Self::Zlib(ZlibEncoder::new(Vec::new(), LEVEL)),
            _ => Self::Gzip(GzEncoder::new(Vec::new(), LEVEL)),
        }
    }

    fn write(&mut self, text: &[u8]) -> io::Result<()> {
        match self {
            Self::Gzip(encoder) => encoder.write_all(text),
            Self::Zlib(encoder) => encoder.write_all(text),
        }
    }

    fn finish(&mut self) -> io::Result<()> {
        match self {
            Self::Gzip(encoder) => encoder.try_finish(),
            Self::Zlib(encoder) => encoder.try_finish(),
        }
    }

    fn output(&mut self) -> &mut Vec<u8> {
        match self {
            Self::Gzip(encoder) => encoder.get_mut(),
            Self::Zlib(encoder) => encoder.get_mut(),
        }
    }
}

struct Compressed<S> {
    source: S,
    /// What the source has written, and the compressor has yet to take.
    text: Vec<u8>,
    compressor: Compressor,
}

impl<S: BatchSource> BatchSource for Compressed<S> {
    fn write_next(&mut self, out: &mut Vec<u8>) -> Result<Rest> {
        let rest = self.source.write_next(&mut self.text)?;
        if self.text.len() >= PIECE_BYTES || rest == Rest::Nothing {
            self.compressor.write(&self.text).map_err(Error::internal)?;
            self.text.clear();
            if rest == Rest::Nothing {
                self.compressor.finish().map_err(Error::internal)?;
            }
            out.append(self.compressor.output());
        }
        Ok(rest)
    }

    fn pause(&mut self) {
        self.text.shrink_to(2 * PIECE_BYTES);
        self.source.pause();
    }
}
