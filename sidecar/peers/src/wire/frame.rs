//! The frames of the answer to a read: four bytes of length, one of kind, and the contents.

use super::bytes::{Cursor, put_bytes};
use crate::{AnswerBytes, Error, Result};
use bytes::{Buf, Bytes};
use futures::StreamExt;
use tenantstore_chunks::varint::{put_signed, put_unsigned};
use tenantstore_chunks::{ChunkList, ChunkView, Encoding, TimeRange};
use tenantstore_engine::LabelSet;

const HEADER_BYTES: usize = 5;
/// Far above a part of a series with its largest chunk.
const MAX_FRAME_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The labels of a series, and its first chunks.
    Series = 1,
    /// More chunks of that series.
    Chunks = 2,
    /// An `Item`.
    Item = 3,
    /// An `Ending` or an error. An answer without it has broken off.
    End = 4,
}

/// Appends a frame around what `fill` appends.
pub(crate) fn put(out: &mut Vec<u8>, kind: Kind, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([0, 0, 0, 0, kind as u8]);
    fill(out);
    let len = u32::try_from(out.len() - start - HEADER_BYTES).unwrap_or(u32::MAX);
    out[start..start + 4].copy_from_slice(&len.to_le_bytes());
}

/// The names and values, after their length in all.
pub(crate) fn put_labels(out: &mut Vec<u8>, labels: &LabelSet) {
    let framed_len = |text: &str| text.len() + if text.len() < 0x80 { 1 } else { text.len().ilog2() as usize / 7 + 1 };
    put_unsigned(out, labels.iter().map(|(name, value)| framed_len(name) + framed_len(value)).sum::<usize>() as u64);
    for (name, value) in labels.iter() {
        put_bytes(out, name.as_bytes());
        put_bytes(out, value.as_bytes());
    }
}

/// Reads the names and values that [`put_labels`] has written. It ends early at one that is malformed.
#[derive(Clone)]
pub(crate) struct Labels<'a> {
    rest: Cursor<'a>,
    /// Lengths below 128 are ASCII, so mostly all of the bytes are UTF-8, and one check serves for every text.
    all: Option<&'a str>,
}

impl<'a> Labels<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: Cursor(bytes), all: str::from_utf8(bytes).ok() }
    }

    #[inline(always)]
    fn text(&mut self) -> Option<&'a str> {
        let Some(all) = self.all else { return self.rest.text() };
        let len = self.rest.bytes()?.len();
        let end = all.len() - self.rest.0.len();
        all.get(end - len..end)
    }
}

impl<'a> Iterator for Labels<'a> {
    type Item = (&'a str, &'a str);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.text()?, self.text()?))
    }
}

/// Replaces `labels` by those at the front of `from`.
pub(crate) fn take_labels(from: &mut Cursor<'_>, labels: &mut LabelSet) -> Option<()> {
    let mut texts = Labels::new(from.bytes()?);
    labels.clear();
    while !texts.rest.0.is_empty() {
        let (name, value) = texts.next()?;
        labels.try_push(name, value).then_some(())?;
    }
    Some(())
}

pub(crate) fn put_chunks(out: &mut Vec<u8>, chunks: &ChunkList) {
    for ChunkView { encoding, range, data } in chunks.iter() {
        out.push(encoding as u8);
        put_signed(out, range.min_ms);
        put_unsigned(out, range.max_ms.abs_diff(range.min_ms));
        put_bytes(out, data);
    }
}

/// Calls `visit` with each chunk that [`put_chunks`] has written, and with the offset of its data.
#[inline]
pub(crate) fn for_each_chunk<'a>(bytes: &'a [u8], mut visit: impl FnMut(ChunkView<'a>, usize)) -> Result<()> {
    let mut from = Cursor(bytes);
    while let Some(encoding) = from.byte() {
        let mut take = || {
            let (encoding, min_ms) = (Encoding::stored(encoding).ok()?, from.signed()?);
            let range = TimeRange::new(min_ms, min_ms.checked_add_unsigned(from.unsigned()?)?);
            Some(ChunkView { encoding, range, data: from.bytes()? })
        };
        let chunk = take().ok_or_else(|| Error::malformed("a chunk is cut short or has no known encoding"))?;
        visit(chunk, bytes.len() - from.0.len() - chunk.data.len());
    }
    Ok(())
}

/// Cuts an answer into its frames.
pub(crate) struct Frames {
    answer: AnswerBytes,
    rest: Bytes,
}

impl Frames {
    pub(crate) fn new(answer: AnswerBytes) -> Self {
        Self { answer, rest: Bytes::new() }
    }

    pub(crate) async fn next(&mut self) -> Result<(Kind, Bytes)> {
        let mut header = [0; HEADER_BYTES];
        match self.rest.len() {
            HEADER_BYTES.. => self.rest.copy_to_slice(&mut header),
            _ => self.take(HEADER_BYTES).await?.copy_to_slice(&mut header),
        }
        let [len @ .., kind] = header;
        let kind = [Kind::Series, Kind::Chunks, Kind::Item, Kind::End].into_iter().find(|&known| known as u8 == kind);
        match (kind, u32::from_le_bytes(len) as usize) {
            (Some(kind), len @ ..=MAX_FRAME_BYTES) => Ok((kind, self.take(len).await?)),
            _ => Err(Error::malformed("a frame is too long or of no known kind")),
        }
    }

    /// Reads on to the end of the answer, so that the transport can use its connection again.
    pub(crate) async fn finish(&mut self) {
        self.answer.next().await;
    }

    async fn take(&mut self, len: usize) -> Result<Bytes> {
        if self.rest.len() >= len {
            return Ok(self.rest.split_to(len));
        }
        let mut whole = Vec::new();
        loop {
            whole.extend_from_slice(&self.rest.split_to(self.rest.len().min(len - whole.len())));
            if whole.len() == len {
                return Ok(whole.into());
            }
            self.rest = self.answer.next().await.ok_or_else(|| Error::pod_failed("its answer broke off"))??;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_of_any_length_read_back_and_split_characters_do_not() {
        let mut taken = LabelSet::default();
        for len in 1..200 {
            let (labels, mut bytes) =
                (LabelSet::from_iter([("a", "é".repeat(len)), ("ü", "x".repeat(len))]), Vec::new());
            put_labels(&mut bytes, &labels);
            assert_eq!(take_labels(&mut Cursor(&bytes), &mut taken).map(|()| &taken), Some(&labels));
        }
        // All of it is UTF-8, but the name ends within a character, whose last byte begins the length of the value.
        let split = [&[0x85, 1, 2, b'a', 0xc3, 0x80, 1][..], &[b'x'; 128]].concat();
        assert!(str::from_utf8(&split[2..]).is_ok());
        assert_eq!(take_labels(&mut Cursor(&split), &mut taken), None);
    }
}
