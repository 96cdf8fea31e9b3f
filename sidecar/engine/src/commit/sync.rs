//! What the coalescer is built from. The model checker in `tests/loom.rs` puts its own types in their place.

pub(super) use std::sync::atomic::{AtomicPtr, Ordering};
pub(super) use std::sync::{Condvar, Mutex, MutexGuard};
