//! Wrappers around hyper's stream and bodies. hyper does not say whom it is waiting for, and these find out.

use super::request_line::RequestLine;
use super::wire::{Socket, Wire};
use crate::admission::{Charge, Rank};
use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

/// Bounds a request's head, and what hyper buffers in each direction.
pub(super) const MAX_BUFFER_BYTES: usize = 64 << 10;

/// hyper's buffer starts at 8 KiB and grows when a read fills it, so reads of this size keep it small.
const SMALL_READ_BYTES: usize = (8 << 10) - 1;

/// The buffer being filled, a piece on its way to the handler, and the one that the handler has.
const LARGE_BUFFERS_BYTES: usize = 3 * MAX_BUFFER_BYTES;

/// What the wrappers of one session have seen.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct SessionProgress {
    pub(super) requests: usize,
    /// Requests whose bodies have arrived whole.
    pub(super) received: usize,
    /// Answers of which hyper has taken the last byte.
    pub(super) answered: usize,
    pub(super) read_bytes: usize,
    pub(super) written_bytes: usize,
    /// The last read found nothing, and no answer has ended since.
    pub(super) read_waits: bool,
    /// The client has yet to take something.
    pub(super) write_waits: bool,
    /// A head is too long for a small buffer, and the budget has no capacity for a large one.
    pub(super) lacks_buffer: bool,
    /// The latest request is a push.
    pub(super) is_push: bool,
    /// The latest answer is that of a read, which its client may have reason to leave for later.
    pub(super) may_lie_unread: bool,
}

pub(super) type Watch = Arc<Mutex<SessionProgress>>;

pub(super) struct WatchedStream<'w, S> {
    wire: &'w mut Wire<S>,
    watch: Watch,
    large_buffers: Charge,
    request_line: RequestLine,
}

impl<'w, S> WatchedStream<'w, S> {
    pub(super) fn new(wire: &'w mut Wire<S>, watch: Watch, large_buffers: Charge) -> Self {
        Self { wire, watch, large_buffers, request_line: RequestLine::default() }
    }

    fn note_write(&self, outcome: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        let mut progress = self.watch.lock();
        progress.write_waits = outcome.is_pending();
        if let Poll::Ready(Ok(len)) = outcome {
            progress.written_bytes = progress.written_bytes.wrapping_add(len);
        }
        outcome
    }
}

impl<S: Socket> AsyncRead for WatchedStream<'_, S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { wire, watch, large_buffers, request_line } = self.get_mut();
        let mut progress = watch.lock();
        // The next request gets a session of its own, which knows where its first line begins. This one ends as soon as
        // its answers are written, so it needs no waking.
        if progress.requests > 0 && progress.received == progress.requests && progress.answered == progress.requests {
            progress.read_waits = true;
            return Poll::Pending;
        }
        let is_long = progress.read_bytes >= SMALL_READ_BYTES;
        let is_large = is_long && large_buffers.resize(LARGE_BUFFERS_BYTES, Rank::Bulky).is_ok();
        // A body can go on in small pieces. A head must be held whole.
        if is_long && !is_large && progress.requests == progress.answered {
            (progress.lacks_buffer, progress.read_waits) = (true, true);
            return Poll::Pending;
        }
        let max_len = if is_large { buffer.remaining() } else { buffer.remaining().min(SMALL_READ_BYTES) };
        let before = buffer.filled().len();
        loop {
            let len = wire.unread().len().min(max_len);
            if len > 0 {
                buffer.put_slice(&wire.unread()[..len]);
                wire.consume(len);
            } else {
                progress.read_waits = true;
                ready!(pin!((&mut wire.stream).take(max_len as u64)).poll_read(context, buffer))?;
            }
            let Some(escaped) = request_line.pass(&buffer.filled()[before..]) else { break };
            wire.put_back(&escaped);
            buffer.set_filled(before);
        }
        let len = buffer.filled().len() - before;
        progress.read_waits = false;
        progress.read_bytes = progress.read_bytes.saturating_add(len);
        Poll::Ready(Ok(()))
    }
}

impl<S: Socket> AsyncWrite for WatchedStream<'_, S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut self.wire.stream).poll_write(context, bytes);
        self.note_write(outcome)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut self.wire.stream).poll_write_vectored(context, slices);
        self.note_write(outcome)
    }

    fn is_write_vectored(&self) -> bool {
        self.wire.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.wire.stream).poll_flush(context);
        self.note_write(outcome.map_ok(|()| 0)).map_ok(drop)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.wire.stream).poll_shutdown(context);
        self.note_write(outcome.map_ok(|()| 0)).map_ok(drop)
    }
}

/// A body that tells the watch when it is over.
pub(super) struct WatchedBody<B> {
    body: B,
    watch: Watch,
    awaited: Option<BodyEnd>,
}

#[derive(PartialEq)]
enum BodyEnd {
    /// A request's body is over when its last byte has been read.
    Received,
    /// An answer is over when hyper drops it.
    Answered,
}

impl<B: Body> WatchedBody<B> {
    pub(super) fn request(body: B, watch: Watch) -> Self {
        watch.lock().requests += 1;
        let mut watched = Self { body, watch, awaited: Some(BodyEnd::Received) };
        watched.note_receipt(false);
        watched
    }

    pub(super) fn answer(body: B, watch: Watch) -> Self {
        Self { body, watch, awaited: Some(BodyEnd::Answered) }
    }

    fn note_receipt(&mut self, has_ended: bool) {
        if self.awaited == Some(BodyEnd::Received) && (has_ended || self.body.is_end_stream()) {
            self.awaited = None;
            self.watch.lock().received += 1;
        }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for WatchedBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        self.note_receipt(frame.is_none());
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<B> Drop for WatchedBody<B> {
    fn drop(&mut self) {
        if self.awaited == Some(BodyEnd::Answered) {
            let mut progress = self.watch.lock();
            progress.answered += 1;
            progress.read_waits = false;
        }
    }
}
