//! The samples of several chunks as one stream.

use super::cursor::{Batch, Cursor};
use crate::error::Fault;
use crate::{ChunkView, TimeRange};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A chunk that is being read. The order is by time, then by precedence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    time_ms: i64,
    chunk: usize,
    cursor: usize,
}

/// Opens each chunk only when time reaches it, so it needs as many cursors as chunks overlap at one instant.
#[derive(Debug, Default)]
pub(super) struct Interleaver {
    cursors: Vec<Cursor>,
    idle: Vec<usize>,
    heads: BinaryHeap<Reverse<Head>>,
}

impl Interleaver {
    /// Hands `emit` the samples within `range`, once for each time. `order` names chunks for `chunk_at`, sorted by
    /// their first time. The lowest name wins a tie.
    pub fn run<'a>(
        &mut self,
        mut order: &[usize],
        chunk_at: impl Fn(usize) -> ChunkView<'a>,
        range: TimeRange,
        mut emit: impl FnMut(Batch<'_>),
    ) -> Result<(), Fault> {
        self.heads.clear();
        self.idle.clear();
        // Every earlier sample has been emitted or is not wanted.
        let mut wanted_ms = range.min_ms;
        let mut emitted_from = None;
        let mut fresh = 0;
        loop {
            let mut unopened_ms = None;
            while let Some((&index, rest)) = order.split_first() {
                let chunk = chunk_at(index);
                if self.heads.peek().is_some_and(|first| first.0.time_ms < chunk.range.min_ms) {
                    unopened_ms = Some(chunk.range.min_ms);
                    break;
                }
                order = rest;
                let cursor = self.idle.pop().unwrap_or_else(|| {
                    fresh += 1;
                    fresh - 1
                });
                if cursor == self.cursors.len() {
                    self.cursors.push(Cursor::default());
                }
                match self.cursors[cursor].open(chunk)? {
                    Some(time_ms) => self.heads.push(Reverse(Head { time_ms, chunk: index, cursor })),
                    None => self.idle.push(cursor),
                }
            }
            let Some(Reverse(head)) = self.heads.pop().filter(|first| first.0.time_ms <= range.max_ms) else {
                return Ok(());
            };

            // This chunk has the stream to itself until another one has a sample. A tie it has won already.
            let rival_ms = self.heads.peek().map(|rival| rival.0.time_ms).into_iter().chain(unopened_ms).min();
            let through_ms = rival_ms.map_or(i64::MAX, |ms| ms.saturating_sub(1)).max(head.time_ms);
            let through_ms = through_ms.min(range.max_ms);
            let (chunk, cursor) = (chunk_at(head.chunk), &mut self.cursors[head.cursor]);
            loop {
                match cursor.peek(chunk)? {
                    Some(time_ms) if time_ms < wanted_ms => _ = cursor.take(chunk, wanted_ms - 1, false),
                    Some(time_ms) if time_ms <= through_ms => {
                        let is_consecutive = emitted_from.replace(head.chunk) == Some(head.chunk);
                        let (batch, last_ms) = cursor.take(chunk, through_ms, is_consecutive);
                        emit(batch);
                        if last_ms == i64::MAX {
                            return Ok(());
                        }
                        wanted_ms = last_ms + 1;
                    }
                    Some(time_ms) => break self.heads.push(Reverse(Head { time_ms, ..head })),
                    None => break self.idle.push(head.cursor),
                }
            }
        }
    }
}
