//! Unsigned numbers as bits, the lowest first: all of one width, or each as a Huffman code for its size and then the rest.

use super::huffman::{self, MAX_CODE_BITS, SYMBOLS};
use crate::error::ChunkFault;
use crate::varint::{take_array, take_byte};

/// A first byte from this on is that of a coded stream, and below it is a width.
const CODED: u8 = 128;
/// The bits of a word that is loaded at any bit.
const LOADED_BITS: u32 = 56;

/// A number's symbol stands for its length and its two top bits. Also returns how many bits that leaves.
#[inline]
fn classify(number: u64) -> (usize, u32) {
    // A float's exponent gives the length of a number sooner than counting its zeros does on some CPUs.
    let exponent = |exact: u64| ((exact.cast_signed() as f64).to_bits() >> 52) as u32 - 1023;
    let rest_bits = if number >> 53 == 0 { exponent(number | 2) } else { exponent(number >> 53) + 53 } - 1;
    ((2 * rest_bits as usize + (number >> rest_bits) as usize) % SYMBOLS, rest_bits)
}

/// The top bits of the numbers of a symbol, and how many bits follow those.
#[inline]
const fn shape(symbol: usize) -> (u8, u8) {
    let rest_bits = (symbol as u8 / 2).saturating_sub(1);
    (symbol as u8 - 2 * rest_bits, rest_bits)
}

#[inline]
fn low_bits(word: u64, count: u32) -> u64 {
    word & ((1 << count) - 1)
}

/// The smaller way to write some numbers.
pub(super) struct Plan {
    /// About how many bits that takes.
    pub(super) bits: usize,
    width: u32,
    /// How often each symbol occurs, if they are to be coded.
    counts: Option<[u16; SYMBOLS]>,
}

impl Plan {
    #[inline]
    pub(super) fn of(numbers: impl ExactSizeIterator<Item = u64>) -> Self {
        let (count, mut counts, mut all) = (numbers.len(), [0_u16; SYMBOLS], 0);
        for number in numbers {
            counts[classify(number).0] += 1;
            all |= number;
        }
        let width = u64::BITS - all.leading_zeros();
        let packed = Self { bits: count * width as usize, width, counts: None };
        let used = || counts.iter().enumerate().filter(|(_, count)| **count > 0);
        let Some(((first, _), (last, _))) = used().next().zip(used().skip(1).last()) else { return packed };
        let bits_of = |(symbol, &own): (usize, &u16)| {
            f32::from(own) * ((count as f32 / f32::from(own)).log2().max(1.0) + f32::from(shape(symbol).1))
        };
        let bits = used().map(bits_of).sum::<f32>() as usize + 4 * (last - first) + 14;
        // Packed numbers are read about twice as fast, and need no table.
        if bits + bits / 32 + 16 < packed.bits { Self { bits, width, counts: Some(counts) } } else { packed }
    }

    /// Appends the numbers that it was made for.
    #[inline]
    pub(super) fn put(&self, numbers: impl Iterator<Item = u64>, out: &mut Vec<u8>) {
        let Some(counts) = &self.counts else {
            out.push(self.width as u8);
            let mut writer = BitWriter { out, word: 0, used: 0 };
            return numbers.for_each(|number| writer.put(number, self.width));
        };
        let (lengths, mut codes) = (huffman::lengths(counts), [0; SYMBOLS]);
        huffman::for_each_code(&lengths, |symbol, code, _| codes[symbol] = code).expect("a tree has no unused code");
        let is_used = |length: &u8| *length > 0;
        let (first, last) = lengths.iter().position(is_used).zip(lengths.iter().rposition(is_used)).unwrap_or_default();
        out.extend([CODED + first as u8, (last - first + 1) as u8]);
        out.extend(lengths[first..=last].chunks(2).map(|pair| pair[0] | pair.get(1).map_or(0, |second| second << 4)));
        let mut writer = BitWriter { out, word: 0, used: 0 };
        for number in numbers {
            let (symbol, rest_bits) = classify(number);
            writer.put(codes[symbol].into(), lengths[symbol].into());
            writer.put(low_bits(number, rest_bits), rest_bits);
        }
    }
}

/// Dropping it fills the last byte with zeros.
struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    word: u64,
    used: u32,
}

impl BitWriter<'_> {
    #[inline]
    fn put(&mut self, bits: u64, count: u32) {
        self.word |= bits << self.used;
        self.used += count;
        if self.used >= u64::BITS {
            self.out.extend(self.word.to_le_bytes());
            self.used -= u64::BITS;
            self.word = bits.unbounded_shr(count - self.used);
        }
    }
}

impl Drop for BitWriter<'_> {
    fn drop(&mut self) {
        self.out.extend(&self.word.to_le_bytes()[..self.used.div_ceil(8) as usize]);
    }
}

/// At least [`LOADED_BITS`] bits from `position` on, with zeros past the end.
#[inline]
fn load(bytes: &[u8], position: usize) -> u64 {
    #[cold]
    fn padded(rest: &[u8]) -> u64 {
        rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
    let rest = bytes.get(position / 8..).unwrap_or_default();
    rest.first_chunk().map_or_else(|| padded(rest), |word| u64::from_le_bytes(*word)) >> (position % 8)
}

/// Up to 64 bits.
#[inline]
fn load_wide(bytes: &[u8], position: usize, count: u32) -> u64 {
    let word = low_bits(load(bytes, position), 32) | load(bytes, position + 32) << 32;
    word & u64::MAX.unbounded_shr(u64::BITS - count)
}

/// Fills `out` with what `restore` makes of each number of the stream at the front of `bytes`, and moves those past it.
#[inline]
pub(super) fn take(bytes: &mut &[u8], out: &mut [i64], restore: impl FnMut(u64) -> i64) -> Result<(), ChunkFault> {
    let bits = match take_byte(bytes)? {
        width @ ..=64 => take_packed(bytes, width.into(), out, restore),
        first @ CODED.. => take_coded(usize::from(first - CODED), bytes, out, restore)?,
        _ => return Err(ChunkFault::Column),
    };
    bytes.split_off(..bits.div_ceil(8)).map(drop).ok_or(ChunkFault::Truncated)
}

/// Returns how many bits they have taken.
#[inline(never)]
fn take_packed(bytes: &[u8], width: u32, out: &mut [i64], mut restore: impl FnMut(u64) -> i64) -> usize {
    let (step, mask) = (width as usize, u64::MAX.unbounded_shr(u64::BITS - width));
    let (fours, _) = if 4 * width <= LOADED_BITS { out.as_chunks_mut::<4>() } else { Default::default() };
    for (index, four) in fours.iter_mut().enumerate() {
        let word = load(bytes, 4 * index * step);
        *four = std::array::from_fn(|own| restore(word >> (own * step) & mask));
    }
    let done = 4 * fours.len();
    let places = out.iter_mut().enumerate().skip(done).map(|(index, place)| (index * step, place));
    match width {
        ..=LOADED_BITS => places.for_each(|(at, place)| *place = restore(load(bytes, at) & mask)),
        _ => places.for_each(|(at, place)| *place = restore(load_wide(bytes, at, width))),
    }
    out.len() * width as usize
}

/// What the bits that begin with a code stand for.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
struct Entry {
    /// Of the code and the rest together.
    total_bits: u8,
    code_bits: u8,
    symbol: u8,
}

/// For each symbol, its least number and a mask for the bits that follow its code.
const RANGES: [(u64, u64); SYMBOLS] = {
    let (mut ranges, mut symbol) = ([(0, 0); SYMBOLS], 0);
    while symbol < SYMBOLS {
        let (top, rest_bits) = shape(symbol);
        ranges[symbol] = ((top as u64) << rest_bits, (1 << rest_bits) - 1);
        symbol += 1;
    }
    ranges
};

impl Entry {
    /// `after` starts with the bits that follow the code.
    #[inline(always)]
    fn number(self, after: u64) -> u64 {
        let (least, mask) = RANGES[usize::from(self.symbol) % SYMBOLS];
        least | after & mask
    }
}

/// Moves `bytes` past the table, and returns how many bits the numbers have taken after that.
#[inline(never)]
fn take_coded(
    first: usize,
    bytes: &mut &[u8],
    out: &mut [i64],
    mut restore: impl FnMut(u64) -> i64,
) -> Result<usize, ChunkFault> {
    let count = usize::from(take_array::<1>(bytes)?[0]);
    let pairs = bytes.split_off(..count.div_ceil(2)).filter(|_| first + count <= SYMBOLS).ok_or(ChunkFault::Column)?;
    let (mut lengths, mut table, mut most_bits) = ([0; SYMBOLS], [Entry::default(); 1 << MAX_CODE_BITS], 1);
    lengths.as_chunks_mut().0.iter_mut().zip(pairs).for_each(|(two, pair)| *two = [pair & 15, pair >> 4]);
    let size = 1_usize << lengths[..count].iter().fold(0, |longest, &length| length.max(longest)).min(MAX_CODE_BITS);
    huffman::for_each_code(&lengths[..count], |position, code, code_bits| {
        let symbol = first + position;
        let entry = Entry { total_bits: code_bits + shape(symbol).1, code_bits, symbol: symbol as u8 };
        table[code.into()..size].iter_mut().step_by(1 << code_bits).for_each(|place| *place = entry);
        most_bits = most_bits.max(u32::from(entry.total_bits));
    })?;
    (size.ilog2()..MAX_CODE_BITS.into()).for_each(|bits| table.copy_within(..1 << bits, 1 << bits));
    let (bytes, mut position) = (*bytes, 0);
    if most_bits > LOADED_BITS {
        for place in out {
            let entry = table[usize::from(load(bytes, position) as u8)];
            *place = restore(entry.number(load_wide(bytes, position + usize::from(entry.code_bits), u64::BITS)));
            position += usize::from(entry.total_bits);
        }
        return Ok(position);
    }
    // Each number waits for the length of the one before, so one load serves as many as it surely holds.
    for group in out.chunks_mut((LOADED_BITS / most_bits) as usize) {
        let mut word = load(bytes, position);
        for place in group {
            let entry = table[usize::from(word as u8)];
            *place = restore(entry.number(word >> entry.code_bits));
            word >>= entry.total_bits;
            position += usize::from(entry.total_bits);
        }
    }
    Ok(position)
}
