//! What the evaluator needs of a store.

use crate::error::Result;
use crate::labels::Labels;
use std::any::Any;
use tenantstore_chunks::{Columns, TimeRange};
use tenantstore_matcher::Matcher;

/// One view of the stored series, and the limits of one query. Several threads use it at once.
pub trait Storage: Sync {
    /// Each series that passes all `matchers`, once. It may include series that have no sample in `range`.
    fn select(&self, matchers: &[Matcher], range: TimeRange, order: Order) -> Result<Box<dyn Selection + '_>>;

    /// Whether some series may have a label of this name. A wrong yes only costs time.
    fn may_have_label(&self, name: &str) -> bool;

    /// Allows the evaluator to hold `bytes` in all, or fails. Each call asks for more than the one before.
    fn reserve(&self, bytes: usize) -> Result<()>;

    /// Fails once the query should stop.
    fn check(&self) -> Result<()>;
}

/// The order of the series of a [`Selection`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Whichever is cheapest.
    Any,
    /// By their labels.
    ByLabels,
}

/// The series that a selector matches, named by their positions.
pub trait Selection: Sync {
    /// The number of series.
    fn count(&self) -> usize;

    /// The labels of one series.
    fn labels(&self, series: usize) -> Result<Labels>;

    /// Replaces `out` by the samples of one series in `range`, stale markers included.
    fn samples(&self, series: usize, range: TimeRange, scratch: &mut Scratch, out: &mut Columns) -> Result<()>;

    /// Replaces `out` by the last of those samples, if there is one.
    fn last_sample(&self, series: usize, range: TimeRange, scratch: &mut Scratch, out: &mut Columns) -> Result<()>;
}

/// The buffers that a storage keeps for one thread of a query.
#[derive(Debug, Default)]
pub struct Scratch(Option<Box<dyn Any + Send>>);

impl Scratch {
    /// The buffers, which are made at the first call.
    ///
    /// # Panics
    ///
    /// If an earlier call named another type.
    pub fn get<T: Any + Default + Send>(&mut self) -> &mut T {
        self.0.get_or_insert_with(|| Box::new(T::default())).downcast_mut().expect("a storage has one type of scratch")
    }
}
