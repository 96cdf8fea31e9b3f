//! Carries the answer to one push back to its sender.

use super::{Outcome, Unavailable};
use futures::channel::oneshot;
use std::pin::Pin;
use std::task::{Context, Poll};

type Answer = Result<Outcome, Unavailable>;

/// The future answer to a push. It resolves once all that the answer depends on is as durable as the settings say.
///
/// Dropping it cancels a push that is still queued, which then stores nothing. A push whose commit has begun is stored.
#[derive(Debug)]
#[must_use = "dropping a ticket cancels the push"]
pub struct Ticket(oneshot::Receiver<Answer>);

/// The engine's end of a [`Ticket`].
#[derive(Debug)]
pub(crate) struct Reply(oneshot::Sender<Answer>);

pub(crate) fn ticket() -> (Ticket, Reply) {
    let (sender, receiver) = oneshot::channel();
    (Ticket(receiver), Reply(sender))
}

impl Reply {
    pub(crate) fn is_cancelled(&self) -> bool {
        self.0.is_canceled()
    }

    pub(crate) fn send(self, answer: Answer) {
        // The sender of the push may have left.
        let _ = self.0.send(answer);
    }
}

impl Future for Ticket {
    type Output = Answer;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Answer> {
        Pin::new(&mut self.0).poll(context).map(|answer| answer.unwrap_or(Err(Unavailable::Stopping)))
    }
}

impl Ticket {
    /// Blocks the thread until the answer is there.
    pub fn wait(self) -> Answer {
        futures::executor::block_on(self)
    }
}
