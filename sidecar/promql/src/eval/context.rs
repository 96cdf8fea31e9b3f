//! What all threads of a query share, and what each has for itself.

use super::annotations::{Annotations, Notes};
use super::memory::{Budget, Charge, Held};
use super::row::{Row, StoredRow, StoredSeries};
use super::samples::Samples;
use super::window::Layout;
use crate::answer::Stats;
use crate::error::Result;
use crate::labels::Labels;
use crate::options::Options;
use crate::storage::{Scratch, Storage};
use crate::syntax::Span;
use parking_lot::Mutex;
use tenantstore_chunks::Columns;

/// A thread asks whether to stop after about this many samples or steps.
const WORK_BETWEEN_CHECKS: usize = 1 << 17;
/// What a series counts as, besides its samples and steps.
const WORK_PER_SERIES: usize = 256;

pub(crate) struct Context<'q> {
    pub(crate) storage: &'q dyn Storage,
    pub(crate) options: &'q Options,
    /// The labels by which copies of a series may differ in this query.
    pub(crate) replica_labels: Vec<&'q str>,
    /// How many threads to use however little work there is, if that is fixed.
    pub(crate) threads: Option<usize>,
    budget: Budget<'q>,
    report: Mutex<Report>,
}

/// What an evaluation has to tell, besides its result.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) annotations: Annotations,
    pub(crate) stats: Stats,
}

impl<'q> Context<'q> {
    pub(crate) fn new(
        storage: &'q dyn Storage,
        options: &'q Options,
        replica_labels: Vec<&'q str>,
        threads: Option<usize>,
    ) -> Self {
        Self { storage, options, replica_labels, threads, budget: Budget::new(storage), report: Mutex::default() }
    }

    /// A charge for `count` items of `bytes` each.
    pub(crate) fn charge(&'q self, count: usize, bytes: usize) -> Result<Charge<'q>> {
        let mut charge = Charge::new(&self.budget);
        charge.raise_to(count.saturating_mul(bytes)).map(|()| charge)
    }

    pub(crate) fn hold<T>(&'q self, bytes: usize, value: T) -> Result<Held<'q, T>> {
        self.charge(1, bytes).map(|charge| Held { value, charge })
    }

    /// An empty list, which is charged as it grows.
    pub(crate) fn list<T>(&'q self) -> Held<'q, Vec<T>> {
        Held { value: Vec::new(), charge: Charge::new(&self.budget) }
    }

    /// A list of `count` copies of `item`.
    pub(crate) fn filled<T: Clone>(&'q self, count: usize, item: T) -> Result<Held<'q, Vec<T>>> {
        self.charge(count, size_of::<T>()).map(|charge| Held { value: vec![item; count], charge })
    }

    pub(crate) fn store(&'q self, row: &Row) -> Result<StoredRow<'q>> {
        StoredRow::new(row, Charge::new(&self.budget))
    }

    /// Like [`Self::store`], with labels that the row's charge covers too.
    pub(crate) fn store_series(&'q self, mut labels: Labels, row: &Row) -> Result<StoredSeries<'q>> {
        let charge = self.charge(1, size_of::<Labels>() + labels.shrink())?;
        Ok((labels, StoredRow::new(row, charge)?))
    }

    /// Adds notes that are about no series.
    pub(crate) fn note(&self, notes: impl Into<Notes>, span: Span) {
        self.report.lock().annotations.add(notes.into(), "", span);
    }

    pub(crate) fn worker(&'q self) -> Worker<'q> {
        Worker {
            context: self,
            scratch: Scratch::default(),
            columns: Columns::default(),
            layout: Held { value: Layout::default(), charge: Charge::new(&self.budget) },
            report: Report::default(),
            rows: Pool::new(&self.budget),
            samples: Pool::new(&self.budget),
            work: 0,
        }
    }

    /// What the workers that have ended had to tell.
    pub(crate) fn take_report(&self) -> Report {
        let mut report = std::mem::take(&mut *self.report.lock());
        report.stats.peak_bytes = self.budget.peak_bytes();
        report
    }
}

/// Buffers that are lent again and again. Each is charged like the largest, and so is one more for what is made of them.
struct Pool<'q, T> {
    free: Vec<T>,
    made: usize,
    largest_bytes: usize,
    charge: Charge<'q>,
}

impl<'q, T: Default> Pool<'q, T> {
    fn new(budget: &'q Budget<'q>) -> Self {
        Self { free: Vec::new(), made: 0, largest_bytes: 0, charge: Charge::new(budget) }
    }

    fn take(&mut self) -> T {
        self.made += usize::from(self.free.is_empty());
        self.free.pop().unwrap_or_default()
    }

    #[inline]
    fn cover(&mut self, bytes: usize) -> Result<()> {
        self.largest_bytes = self.largest_bytes.max(bytes);
        self.charge.raise_to(self.largest_bytes.saturating_mul(self.made + 1))
    }
}

/// The buffers and counts of one thread.
pub(crate) struct Worker<'q> {
    pub(crate) context: &'q Context<'q>,
    pub(crate) scratch: Scratch,
    pub(crate) columns: Columns,
    pub(crate) layout: Held<'q, Layout>,
    pub(crate) report: Report,
    rows: Pool<'q, Row>,
    samples: Pool<'q, Samples>,
    /// Since the last check.
    work: usize,
}

impl Worker<'_> {
    /// Lends an empty row to `work`.
    #[inline]
    pub(crate) fn with_row<T>(
        &mut self,
        steps: usize,
        work: impl FnOnce(&mut Row, &mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut row = self.rows.take();
        self.rows.cover(steps.saturating_mul(size_of::<f64>()))?;
        self.count_work(WORK_PER_SERIES + steps)?;
        row.reset(steps);
        let outcome = work(&mut row, self);
        row.drop_histograms();
        self.rows.free.push(row);
        outcome
    }

    /// Lends a buffer for samples to `work`.
    #[inline]
    pub(crate) fn with_samples<T>(&mut self, work: impl FnOnce(&mut Samples, &mut Self) -> Result<T>) -> Result<T> {
        let mut samples = self.samples.take();
        let outcome = work(&mut samples, self);
        samples.clear();
        self.samples.free.push(samples);
        outcome
    }

    /// Charges for the histograms that a lent row has got.
    #[inline]
    pub(crate) fn cover_row(&mut self, row: &Row) -> Result<()> {
        if row.is_mixed() { self.rows.cover(size_of_val(&row.floats[..]) + row.histogram_bytes()) } else { Ok(()) }
    }

    /// Charges for lent samples of this size.
    pub(crate) fn cover_samples(&mut self, bytes: usize) -> Result<()> {
        self.samples.cover(bytes)
    }

    /// Counts samples or steps that were worked on, and fails if the query should stop.
    #[inline]
    pub(crate) fn count_work(&mut self, amount: usize) -> Result<()> {
        self.work += amount;
        if self.work < WORK_BETWEEN_CHECKS {
            return Ok(());
        }
        self.work = 0;
        self.context.storage.check()
    }

    /// Counts samples that steps have worked on, each `weight` times.
    pub(crate) fn count_queryable(&mut self, samples: usize, weight: u64) {
        let total = &mut self.report.stats.queryable_samples;
        *total = total.saturating_add(weight.saturating_mul(samples as u64));
    }

    /// Adds notes that name no metric.
    pub(crate) fn note(&mut self, notes: impl Into<Notes>, span: Span) {
        self.report.annotations.add(notes.into(), "", span);
    }

    /// Adds the notes on a series. Its name is looked up only if there are some.
    pub(crate) fn note_on(&mut self, notes: Notes, span: Span, metric: impl FnOnce() -> Result<String>) -> Result<()> {
        if !notes.is_empty() {
            self.report.annotations.add(notes, &metric()?, span);
        }
        Ok(())
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        let (own, mut all) = (std::mem::take(&mut self.report), self.context.report.lock());
        all.annotations.merge(own.annotations);
        all.stats.queryable_samples = all.stats.queryable_samples.saturating_add(own.stats.queryable_samples);
        all.stats.samples_read += own.stats.samples_read;
    }
}
