//! Carries the answer to one push back to its sender.

use crate::push::{Outcome, Unavailable};
use parking_lot::Mutex;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

pub(crate) type Answer = Result<Outcome, Unavailable>;

#[derive(Debug, Default)]
struct Slot {
    answer: Option<Answer>,
    waker: Option<Waker>,
}

/// The future answer to a push. It resolves once all that the answer depends on is as durable as the settings say.
///
/// Dropping it cancels a push that is still queued, which then stores nothing. A push whose commit has begun is stored.
#[derive(Debug)]
#[must_use = "dropping a ticket cancels the push"]
pub struct Ticket(Arc<Mutex<Slot>>);

/// The engine's end of a [`Ticket`].
#[derive(Debug)]
pub(crate) struct Reply(Arc<Mutex<Slot>>);

pub(crate) fn ticket() -> (Ticket, Reply) {
    let slot = Arc::<Mutex<Slot>>::default();
    (Ticket(slot.clone()), Reply(slot))
}

impl Reply {
    pub(crate) fn is_cancelled(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub(crate) fn send(self, answer: Answer) {
        let mut slot = self.0.lock();
        slot.answer = Some(answer);
        let waker = slot.waker.take();
        drop(slot);
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Future for Ticket {
    type Output = Result<Outcome, Unavailable>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut slot = self.0.lock();
        if let Some(answer) = slot.answer.take() {
            return Poll::Ready(answer);
        }
        if !slot.waker.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
            slot.waker = Some(context.waker().clone());
        }
        Poll::Pending
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl Ticket {
    /// Blocks the thread until the answer is there.
    pub fn wait(mut self) -> Result<Outcome, Unavailable> {
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        loop {
            match Pin::new(&mut self).poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(answer) => return answer,
                Poll::Pending => thread::park(),
            }
        }
    }
}
