//! The bytes that one commit writes.

use crate::change::Changes;
use crate::codec::Put;
use crate::format::put_frame;
use std::io;

/// A sync that changes a file's length must write its metadata too, and takes up to twice as long. So a segment grows
/// by blank steps, of a quarter of its length and at most this.
const MAX_STEP_BYTES: u64 = 128 << 10;
/// Blank space is written twice, which pays only if a step holds several commits.
const COMMITS_PER_STEP: u64 = 8;

/// Replaces `out` with the frames of a commit that will start at `offset`, after `lag` bytes that are not synced.
pub(super) fn encode(out: &mut Vec<u8>, changes: &Changes, offset: u64, lag: usize) -> io::Result<()> {
    out.clear();
    let mut put = |encode: fn(&Changes, &mut Vec<u8>)| {
        let before = out.len();
        put_frame(out, offset + before as u64, |out| {
            // Tells replay which earlier bytes were durable, and so cannot have been torn by a crash.
            out.put_count(lag + before);
            encode(changes, out);
        })
    };
    put(Changes::encode)?;
    // All later samples of these series depend on their labels, so one damaged record must not lose those.
    if changes.definitions.is_empty() { Ok(()) } else { put(Changes::encode_definitions) }
}

/// Adds zeros up to the next step, if small `frames` at `offset` reach past a file of `length` bytes.
pub(super) fn pad(frames: &mut Vec<u8>, offset: u64, length: u64) {
    let (bytes, step) = (frames.len() as u64, (offset / 4).next_power_of_two().min(MAX_STEP_BYTES));
    if offset + bytes > length && bytes * COMMITS_PER_STEP <= MAX_STEP_BYTES {
        frames.resize(((offset + bytes).next_multiple_of(step) - offset) as usize, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often 10,000 commits of this size change the file's length, and the most that it is ahead of them.
    fn growth(bytes: usize) -> (usize, u64) {
        let (mut offset, mut length, mut changes, mut ahead) = (16, 16, 0, 0);
        for _ in 0..10_000 {
            let mut frames = vec![1; bytes];
            pad(&mut frames, offset, length);
            assert!(frames[bytes..].iter().all(|&byte| byte == 0));
            changes += usize::from(offset + frames.len() as u64 > length);
            length = length.max(offset + frames.len() as u64);
            offset += bytes as u64;
            ahead = ahead.max(length - offset);
        }
        (changes, ahead)
    }

    #[test]
    fn small_commits_seldom_change_the_length_and_large_ones_get_no_padding() {
        let (changes, ahead) = growth(100);
        assert!(changes < 50 && ahead < MAX_STEP_BYTES, "{changes} changes, {ahead} bytes ahead");
        assert_eq!(growth(20_000), (10_000, 0));
    }
}
