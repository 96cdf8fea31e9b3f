//! Runs blocking work off the async threads, and tells it when its client has left.

use crate::service::{Error, Result};
use scopeguard::ScopeGuard;
use tenantstore_engine::ReadContext;

/// Runs `work` on a thread that may block. The work goes on to its end even if the future is dropped.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}

/// One flag for all the work of a request, which long work polls. Clones share the flag, and so do the engine's reads
/// in the same context.
#[derive(Clone, Default)]
pub(in crate::service) struct CancellationToken(pub(in crate::service) ReadContext);

impl CancellationToken {
    pub(in crate::service) fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    pub(in crate::service) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::unavailable("the client has left")) } else { Ok(()) }
    }

    /// Awaits `work`, and cancels the token if it is dropped before the end. That happens when the client leaves.
    pub(in crate::service) async fn cancel_if_dropped<T>(&self, work: impl Future<Output = T>) -> T {
        let if_dropped = scopeguard::guard(&self.0, ReadContext::cancel);
        let output = work.await;
        ScopeGuard::into_inner(if_dropped);
        output
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;
    use std::future::{pending, ready};

    #[test]
    fn only_abandoned_work_cancels_the_token() {
        let token = CancellationToken::default();
        assert_eq!(token.cancel_if_dropped(ready(1)).now_or_never(), Some(1));
        assert!(!token.is_cancelled());
        assert_eq!(token.cancel_if_dropped(pending::<u8>()).now_or_never(), None);
        assert!(token.clone().is_cancelled());
    }
}
