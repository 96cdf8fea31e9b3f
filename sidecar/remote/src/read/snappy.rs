//! Builds one snappy block piece by piece, so that a large response is never held uncompressed.
//!
//! A block is its decoded length followed by elements: literals, and copies of earlier output. Pieces that are
//! compressed alone copy only from themselves. So their elements can be joined, and a literal can go between two.

use crate::protobuf::encode::{put_varint, varint_len};

/// Snappy looks no further back than this, so larger pieces would not compress better.
const PIECE_LEN: usize = 1 << 16;
/// The longest literal whose length fits in its tag.
const MAX_SHORT_LITERAL: usize = 60;

/// A sampled response that exceeds the 4 GiB of a snappy block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the response exceeds the 4 GiB that a sampled read can hold: narrow the query, or read it streamed")]
#[non_exhaustive]
pub struct ResponseTooLarge;

/// A place between two pieces.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    element_offset: usize,
    decoded_offset: usize,
}

pub(super) struct BlockWriter {
    encoder: snap::raw::Encoder,
    /// Input that does not fill a piece yet.
    pending: Vec<u8>,
    compressed_piece: Vec<u8>,
    elements: Vec<u8>,
    decoded_len: usize,
}

impl Default for BlockWriter {
    fn default() -> Self {
        let (encoder, pending) = (snap::raw::Encoder::new(), Vec::with_capacity(PIECE_LEN));
        Self { encoder, pending, compressed_piece: Vec::new(), elements: Vec::new(), decoded_len: 0 }
    }
}

impl BlockWriter {
    pub(super) fn write(&mut self, mut bytes: &[u8]) {
        self.decoded_len += bytes.len();
        while let Some((filling, rest)) = bytes.split_at_checked(PIECE_LEN - self.pending.len()) {
            self.pending.extend_from_slice(filling);
            self.end_piece();
            bytes = rest;
        }
        self.pending.extend_from_slice(bytes);
    }

    pub(super) fn mark(&mut self) -> Mark {
        self.end_piece();
        Mark { element_offset: self.elements.len(), decoded_offset: self.decoded_len }
    }

    pub(super) fn decoded_len(&self) -> usize {
        self.decoded_len
    }

    #[inline]
    pub(super) fn compressed_len(&self) -> usize {
        self.elements.len()
    }

    pub(super) fn len_since(&self, mark: Mark) -> usize {
        self.decoded_len - mark.decoded_offset
    }

    /// Inserts a few bytes at the newest mark.
    pub(super) fn insert(&mut self, mark: Mark, bytes: &[u8]) {
        assert!((1..=MAX_SHORT_LITERAL).contains(&bytes.len()));
        let tag = (bytes.len() as u8 - 1) << 2;
        self.elements.splice(mark.element_offset..mark.element_offset, [tag].into_iter().chain(bytes.iter().copied()));
        self.decoded_len += bytes.len();
    }

    pub(super) fn finish(mut self) -> Result<Vec<u8>, ResponseTooLarge> {
        let decoded_len = u32::try_from(self.decoded_len).map_err(|_| ResponseTooLarge)?;
        self.end_piece();
        put_varint(&mut self.pending, decoded_len.into());
        self.elements.splice(..0, self.pending);
        Ok(self.elements)
    }

    fn end_piece(&mut self) {
        if self.pending.is_empty() {
            return;
        }
        self.compressed_piece.resize(snap::raw::max_compress_len(self.pending.len()), 0);
        let len = self.encoder.compress(&self.pending, &mut self.compressed_piece).expect("the piece has room");
        self.elements.extend_from_slice(&self.compressed_piece[varint_len(self.pending.len() as u64)..len]);
        self.pending.clear();
    }
}
