//! What bounds a request while it runs. The budgets that it is charged to are in [`crate::admission`].

mod allowance;
mod cancellation;
mod semaphore;
mod threads;
mod waiting;

pub(crate) use allowance::{Allowance, held_with};
pub(super) use cancellation::CancellationToken;
pub(crate) use cancellation::blocking;
pub(super) use semaphore::Semaphore;
pub(super) use threads::QueryThreads;
pub(super) use waiting::WaitQueue;
