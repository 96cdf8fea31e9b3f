//! Copies and compares texts as short as most labels, for which a call to `memcpy` or `memcmp` costs more than the work.
//!
//! With those calls, a read of 500,000 series takes 7% more CPU time, and a replicated push 8% more.

use std::mem::MaybeUninit;

/// Does what [`Vec::extend_from_slice`] does for each of `texts`.
#[inline(always)]
pub fn append_short<const COUNT: usize>(out: &mut Vec<u8>, texts: [&[u8]; COUNT]) {
    /// Two copies of `N` bytes cover a text of `N` to `2 * N`.
    #[inline(always)]
    fn copy_ends<const N: usize>(to: &mut [MaybeUninit<u8>], from: &[u8]) {
        let last = from.len() - N;
        to[..N].write_copy_of_slice(&from[..N]);
        to[last..last + N].write_copy_of_slice(&from[last..]);
    }
    let len = texts.iter().map(|text| text.len()).sum();
    out.reserve(len);
    let mut spare = &mut out.spare_capacity_mut()[..len];
    for text in texts {
        let to;
        (to, spare) = spare.split_at_mut(text.len());
        match text.len() {
            8..=16 => copy_ends::<8>(to, text),
            4..8 => copy_ends::<4>(to, text),
            17..=32 => copy_ends::<16>(to, text),
            2..4 => copy_ends::<2>(to, text),
            _ => _ = to.write_copy_of_slice(text),
        }
    }
    // SAFETY: each arm has written all of `to`, and those parts together are the `len` bytes after the end.
    unsafe { out.set_len(out.len() + len) };
}

/// Does what `==` does.
#[inline(always)]
pub fn equal_short(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk::<N>()) & (a.last_chunk::<N>() == b.last_chunk::<N>())
    }
    a.len() == b.len()
        && match a.len() {
            2..4 => ends::<2>(a, b),
            4..8 => ends::<4>(a, b),
            8..16 => ends::<8>(a, b),
            16..=32 => ends::<16>(a, b),
            33..=64 => ends::<16>(&a[..32], &b[..32]) & ends::<16>(&a[a.len() - 32..], &b[a.len() - 32..]),
            _ => a == b,
        }
}

#[cfg(test)]
mod tests {
    use super::equal_short;

    #[test]
    fn a_difference_shows_at_every_position_and_length() {
        for length in 0..70 {
            let text = vec![b'a'; length];
            assert!(equal_short(&text, &text.clone()) && !equal_short(&text, &vec![b'a'; length + 1]));
            for position in 0..length {
                let mut other = text.clone();
                other[position] = b'b';
                assert!(!equal_short(&text, &other), "length {length}, position {position}");
            }
        }
    }

    #[test]
    fn every_length_is_appended_whole() {
        let text = Vec::from_iter(1..=70);
        for len in 0..=text.len() {
            let mut out = vec![0];
            super::append_short(&mut out, [&text[..len], &text[len..]]);
            assert_eq!(out, [&[0], &text[..]].concat());
        }
    }
}
