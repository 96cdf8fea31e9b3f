//! Writing and reading bits a word at a time, highest bit first.

use crate::error::ChunkFault;
use crate::varint;

/// The lowest `width` bits of `value`, for a width from 1 to 64.
#[inline]
pub(super) fn low_bits(value: i64, width: u32) -> u64 {
    value as u64 & (u64::MAX >> (64 - width))
}

/// The contents of a bit stream. Its owner keeps the length, in whatever width suits it: a length in here would be
/// padded to 8 bytes for every series.
#[derive(Debug, Clone, Default)]
pub(super) struct Bits {
    /// The full words, then spare ones.
    words: Box<[[u8; 8]]>,
    /// The word being filled, from the top. Most samples go no further.
    pending: u64,
}

impl Bits {
    /// Continues after the first `len` bits, which must be all of them or none.
    #[inline]
    pub fn writer(&mut self, len: usize) -> BitWriter<'_> {
        if len == 0 {
            self.pending = 0;
        }
        BitWriter { bits: self, len }
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.words)
    }

    /// The full words among the `len` bits that were written.
    #[inline]
    pub fn full_words(&self, len: usize) -> &[u8] {
        self.words[..len / 64].as_flattened()
    }

    /// Appends the `len` bits that were written, padded with zeros to whole bytes.
    pub fn write_to(&self, len: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(self.full_words(len));
        out.extend_from_slice(&self.pending.to_be_bytes()[..(len % 64).div_ceil(8)]);
    }

    /// The inverse of [`write_to`](Self::write_to). `stream` must have just the bytes that `len` bits need.
    pub fn from_bytes(stream: &[u8], len: usize) -> Result<Self, ChunkFault> {
        let pending = BitReader::new(stream, len / 64 * 64).peek();
        if pending << (len % 64) != 0 {
            return Err(ChunkFault::SavedState);
        }
        let (full, room) = (&stream.as_chunks().0[..len / 64], Self::room_for(len / 64));
        let mut words = Vec::with_capacity(room);
        words.extend_from_slice(full);
        words.resize(room, [0; 8]);
        Ok(Self { words: words.into_boxed_slice(), pending })
    }

    /// How many words it has when `full` are in use. That grows by about a quarter, to sizes that allocators have a class
    /// for. Doubling would waste a third of the head's chunk memory on average.
    fn room_for(full: usize) -> usize {
        full.next_multiple_of(if full <= 4 { 2 } else { (1 << (full - 1).ilog2() >> 2).max(4) })
    }

    #[cold]
    fn grow(&mut self) {
        let mut words = std::mem::take(&mut self.words).into_vec();
        let wanted = Self::room_for(words.len() + 1);
        words.reserve_exact(wanted - words.len());
        words.resize(wanted, [0; 8]);
        self.words = words.into_boxed_slice();
    }
}

/// Appends to [`Bits`].
pub(super) struct BitWriter<'a> {
    bits: &'a mut Bits,
    /// The bits written so far, for the owner to take back.
    pub len: usize,
}

impl BitWriter<'_> {
    /// Appends `value`, which must fit in `width` bits, from 1 to 64.
    #[inline(always)]
    pub fn put(&mut self, value: u64, width: u32) {
        let (index, free) = (self.len / 64, 64 - (self.len % 64) as u32);
        self.len += width as usize;
        if width < free {
            self.bits.pending |= value << (free - width);
            return;
        }
        let spilled = width - free;
        if index == self.bits.words.len() {
            self.bits.grow();
        }
        self.bits.words[index] = (self.bits.pending | value >> spilled).to_be_bytes();
        self.bits.pending = value << 1 << (63 - spilled);
    }

    pub fn put_varint(&mut self, value: u64) {
        varint::encode(value, |byte| self.put(byte.into(), 8));
    }
}

/// Reads a bit stream. Past the end it reads zeros, so that a decoder need only call [`finish`](Self::finish) once
/// before it trusts what it read.
pub(super) struct BitReader<'a> {
    data: &'a [u8],
    position: usize,
}

impl<'a> BitReader<'a> {
    /// The fewest bits that [`Self::peek`] shows.
    pub const PEEKED: u32 = 57;

    #[inline]
    pub fn new(data: &'a [u8], position: usize) -> Self {
        Self { data, position }
    }

    /// The next bits, at the top of a word.
    #[inline(always)]
    pub fn peek(&self) -> u64 {
        let start = self.position / 8;
        let word = match self.data.get(start..start + 8).and_then(<[u8]>::first_chunk) {
            Some(word) => u64::from_be_bytes(*word),
            None => last_word(self.data, start),
        };
        word << (self.position % 8)
    }

    #[inline(always)]
    pub fn skip(&mut self, width: u32) {
        self.position += width as usize;
    }

    /// Reads `width` bits, from 1 to 64.
    #[inline(always)]
    pub fn take(&mut self, width: u32) -> u64 {
        if width <= Self::PEEKED {
            self.take_short(width)
        } else {
            self.take_short(width - 32) << 32 | self.take_short(32)
        }
    }

    #[inline(always)]
    fn take_short(&mut self, width: u32) -> u64 {
        let value = self.peek() >> (64 - width);
        self.skip(width);
        value
    }

    /// Reads a run of ones and the zero that ends it. A run of `most` has no zero.
    #[inline(always)]
    pub fn take_ones(&mut self, most: u32) -> u32 {
        let ones = self.peek().leading_ones().min(most);
        self.skip((ones + 1).min(most));
        ones
    }

    #[inline(always)]
    pub fn take_varint(&mut self) -> Result<u64, ChunkFault> {
        // The decoder gets a copy. Lending it `self` would keep the caller's reader out of registers.
        let (value, reader) = Self::new(self.data, self.position).into_varint()?;
        self.position = reader.position;
        Ok(value)
    }

    #[inline(never)]
    fn into_varint(mut self) -> Result<(u64, Self), ChunkFault> {
        Ok((varint::decode(|| Ok(self.take(8) as u8))?, self))
    }

    /// Fails unless `bits` more are left.
    pub fn require(&self, bits: u64) -> Result<(), ChunkFault> {
        let end = bits.saturating_add(self.position as u64);
        if end <= self.data.len() as u64 * 8 { Ok(()) } else { Err(ChunkFault::Truncated) }
    }

    /// The position reached, unless that is past the end.
    #[inline]
    pub fn finish(self) -> Result<usize, ChunkFault> {
        self.require(0).map(|()| self.position)
    }
}

/// The fewer than eight bytes from `start` on, at the top of a word.
#[cold]
fn last_word(data: &[u8], start: usize) -> u64 {
    let word = match data.last_chunk() {
        Some(word) => u64::from_be_bytes(*word),
        None => data.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    };
    word.unbounded_shl(64 - 8 * data.len().saturating_sub(start) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_hold_the_same_bits_as_writing_them_one_by_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut bits = Bits::default();
        for _ in 0..300 {
            let widths: Vec<_> = (0..rng.usize(0..200)).map(|_| rng.u32(1..=64)).collect();
            let fields: Vec<_> = widths.into_iter().map(|width| (low_bits(rng.i64(..), width), width)).collect();
            let mut writer = bits.writer(0);
            fields.iter().for_each(|(value, width)| writer.put(*value, *width));
            let (len, mut bytes) = (writer.len, Vec::new());
            bits.write_to(len, &mut bytes);

            let mut plain = vec![0; len.div_ceil(8)];
            let singles = fields.iter().flat_map(|&(value, width)| (0..width).rev().map(move |bit| value >> bit & 1));
            singles.enumerate().for_each(|(at, bit)| plain[at / 8] |= (bit as u8) << (7 - at % 8));
            assert_eq!(bytes, plain);

            let mut reader = BitReader::new(&bytes, 0);
            fields.iter().for_each(|(value, width)| assert_eq!(reader.take(*width), *value));
            assert_eq!(reader.require(8), Err(ChunkFault::Truncated));
            assert_eq!(reader.finish(), Ok(len));
        }
    }

    #[test]
    fn zeros_follow_the_end_of_data_of_any_length() {
        for len in 0..20 {
            let data: Vec<u8> = (0..len).map(|at| 0xff - at).collect();
            let padded = [&data[..], &[0; 32]].concat();
            for position in 0..8 * (data.len() + 20) {
                assert_eq!(BitReader::new(&data, position).peek(), BitReader::new(&padded, position).peek());
            }
        }
    }

    #[test]
    fn spare_room_stays_within_a_quarter_or_four_words() {
        let mut bits = Bits::default();
        for full in 1..500 {
            bits.writer((full - 1) * 64).put(1, 64);
            assert!(bits.words.len() - full <= (full / 4).max(3), "{} words for {full}", bits.words.len());
        }
    }
}
