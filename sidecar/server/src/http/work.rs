//! Runs work that blocks, off the async threads and a bounded number at a time.

use super::failure::Failure;
use crate::syntax::Compiler;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::sync::Semaphore;

#[derive(Clone)]
pub(super) struct Turns(Arc<Semaphore>);

impl Turns {
    pub(super) fn new(at_once: usize) -> Self {
        Self(Arc::new(Semaphore::new(at_once)))
    }

    /// Waits for a turn, and then is [`blocking`]. The work keeps the turn even if its client leaves.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Interest) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let turn = self.0.clone().acquire_owned().await.map_err(Failure::internal)?;
        blocking(move |interest| {
            let _turn = turn;
            work(interest)
        })
        .await
    }
}

/// Tells long work whether anyone still waits for it.
#[derive(Clone, Default)]
pub(super) struct Interest {
    lost: Arc<AtomicBool>,
}

impl Interest {
    /// A compiler for the request's matchers, which stops when the client leaves.
    pub(super) fn compiler(&self) -> Compiler<'_> {
        Compiler::new(|| self.is_lost())
    }

    fn is_lost(&self) -> bool {
        self.lost.load(Ordering::Relaxed)
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        if self.is_lost() { Err(Failure::unavailable("the client has left")) } else { Ok(()) }
    }
}

/// Either end going away ends the interest.
impl Drop for Interest {
    fn drop(&mut self) {
        self.lost.store(true, Ordering::Relaxed);
    }
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&Interest) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let interest = Interest::default();
    let theirs = interest.clone();
    tokio::task::spawn_blocking(move || work(&theirs)).await.map_err(Failure::internal)?
}
