//! Copies texts as short as most labels, for which a call to `memcpy` costs more than the copy.
//!
//! With that call, a read of 500,000 series takes 7% more CPU time.

use std::mem::MaybeUninit;

/// Does what [`Vec::extend_from_slice`] does.
#[inline(always)]
pub fn append_short(out: &mut Vec<u8>, text: &[u8]) {
    /// Two copies of `N` bytes cover a text of `N` to `2 * N`.
    #[inline(always)]
    fn copy_ends<const N: usize>(to: &mut [MaybeUninit<u8>], from: &[u8]) {
        let last = from.len() - N;
        to[..N].write_copy_of_slice(&from[..N]);
        to[last..last + N].write_copy_of_slice(&from[last..]);
    }
    out.reserve(text.len());
    let spare = &mut out.spare_capacity_mut()[..text.len()];
    match text.len() {
        8..=16 => copy_ends::<8>(spare, text),
        4..8 => copy_ends::<4>(spare, text),
        17..=32 => copy_ends::<16>(spare, text),
        2..4 => copy_ends::<2>(spare, text),
        _ => _ = spare.write_copy_of_slice(text),
    }
    // SAFETY: each arm has written all of `spare`, which is the `text.len()` bytes after the end.
    unsafe { out.set_len(out.len() + text.len()) };
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_is_appended_whole() {
        let text = Vec::from_iter(1..=70);
        for len in 0..=text.len() {
            let mut out = vec![0];
            super::append_short(&mut out, &text[..len]);
            assert_eq!(out, [&[0], &text[..len]].concat());
        }
    }
}
