//! A connection's stream, and the bytes that were read from it ahead of their use.

use crate::admission::{Budget, Charge};
use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const READ_BYTES: usize = 64 << 10;
/// What any connection may hold unread. It reads no more at a time while buffers are scarce.
const SMALL_READ_BYTES: usize = 2 << 10;

thread_local! {
    /// Connections read into their thread's buffer, so that an idle one has none.
    static BUFFER: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_BYTES].into());
}

pub(super) trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Socket for S {}

pub(super) struct Wire<S> {
    pub(super) stream: S,
    /// The bytes from `used` on are unread.
    ahead: Vec<u8>,
    used: usize,
    charge: Charge,
}

impl<S: Socket> Wire<S> {
    pub(super) fn new(stream: S, buffers: Arc<Budget>) -> Self {
        Self { stream, ahead: Vec::new(), used: 0, charge: Charge::on(buffers) }
    }

    pub(super) fn unread(&self) -> &[u8] {
        &self.ahead[self.used..]
    }

    /// Whether the bytes that were read ahead are charged to a budget that another request waits for.
    pub(super) fn holds_contended_memory(&self) -> bool {
        self.charge.amount() > 0 && self.charge.budget().is_contended()
    }

    pub(super) fn consume(&mut self, len: usize) {
        self.used += len;
        if self.used == self.ahead.len() {
            self.hold(Vec::new());
        }
    }

    /// Puts `bytes` in front of what is unread.
    pub(super) fn put_back(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.hold([bytes, self.unread()].concat());
        }
    }

    fn hold(&mut self, bytes: Vec<u8>) {
        self.charge.force(bytes.len().saturating_sub(SMALL_READ_BYTES));
        (self.ahead, self.used) = (bytes, 0);
    }

    /// Waits for bytes and shows them to `take`, which returns a value and the number of bytes that it used, if it uses
    /// any. The rest stays unread. The end of the stream is an error.
    pub(super) fn poll_take<T>(
        &mut self,
        context: &mut Context<'_>,
        take: impl FnOnce(&[u8]) -> Option<(T, usize)>,
    ) -> Poll<io::Result<Option<T>>> {
        if !self.ahead.is_empty() {
            let (taken, len) = take(self.unread()).unzip();
            self.consume(len.unwrap_or(0));
            return Poll::Ready(Ok(taken));
        }
        let budget = self.charge.budget();
        let size = if budget.used() < budget.capacity() / 2 { READ_BYTES } else { SMALL_READ_BYTES };
        BUFFER.with_borrow_mut(|buffer| {
            let bytes = ready!(poll_read(&mut self.stream, context, &mut buffer[..size]))?;
            let (taken, len) = take(bytes).unzip();
            self.put_back(&bytes[len.unwrap_or(0)..]);
            Poll::Ready(Ok(taken))
        })
    }

    /// Ready once the connection has failed. A client that has only shut its sending side still awaits its answer.
    pub(super) fn poll_gone(&mut self, context: &mut Context<'_>) -> Poll<()> {
        match self.poll_take(context, |_| None::<((), usize)>) {
            Poll::Ready(Err(error)) if error.kind() != io::ErrorKind::UnexpectedEof => Poll::Ready(()),
            _ => Poll::Pending,
        }
    }

    /// Writes all of `bytes`, and moves their start past what is done.
    pub(super) fn poll_send(&mut self, context: &mut Context<'_>, bytes: &mut &[u8]) -> Poll<io::Result<()>> {
        while !bytes.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, bytes))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                len => *bytes = &bytes[len..],
            }
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }
}

/// Drops all that arrives, until the stream ends or fails.
pub(super) fn poll_discard(stream: &mut impl Socket, context: &mut Context<'_>) -> Poll<()> {
    BUFFER.with_borrow_mut(|buffer| {
        while ready!(poll_read(stream, context, buffer)).is_ok() {}
        Poll::Ready(())
    })
}

fn poll_read<'b>(
    stream: &mut impl Socket,
    context: &mut Context<'_>,
    buffer: &'b mut [u8],
) -> Poll<io::Result<&'b [u8]>> {
    let mut filling = ReadBuf::new(buffer);
    ready!(Pin::new(stream).poll_read(context, &mut filling))?;
    let len = filling.filled().len();
    Poll::Ready(if len == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(&buffer[..len]) })
}
