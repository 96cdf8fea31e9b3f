//! The verdict on each sample of a batch.
//!
//! A sample is validated against the head and against the accepted samples before it, exactly as if those had been
//! committed already. The head itself is not touched, so a batch whose log write fails leaves no trace.

use super::capacity::SeriesCapacity;
use super::fresh::FreshSeries;
use crate::LabelSet;
use crate::change::{Changes, ListedSample, SampleValue, SeriesId};
use crate::head::{Data, Index, footprint};
use crate::outcome::{Reason, example};
use crate::push::{Contents, Push, Target, TargetKind};
use crate::settings::{Settings, millis};
use crate::window::IN_ORDER_LAG_MS;
use tenantstore_chunks::{Histogram, STALE_NAN_BITS};

enum Verdict {
    InOrder,
    /// It is far behind the store's other samples, and so counts as late, but it is the newest of its series.
    CatchingUp,
    Late,
    Repeat,
    Refused(Reason),
}

/// What the validator keeps from batch to batch, to save allocations.
#[derive(Debug, Default)]
pub(super) struct Workspace {
    pub(super) changes: Changes,
    pub(super) fresh: FreshSeries,
    /// For each series, the position in `changes.samples` of its newest sample. An entry counts only if the
    /// sample there agrees, so nothing has to be cleared between batches.
    newest: Vec<u32>,
    histograms: [Histogram; 2],
    packed: Vec<u8>,
}

pub(super) struct Validator<'a> {
    index: &'a Index,
    data: &'a Data,
    work: &'a mut Workspace,
    window_ms: Option<i64>,
    now_ms: i64,
    /// See [`Data::reached_ms`]. It includes the batch so far.
    reached_ms: i64,
    max_series: usize,
    /// Absent if all of the batch is sure to fit.
    capacity: Option<SeriesCapacity>,
}

impl<'a> Validator<'a> {
    pub(super) fn new(
        index: &'a Index,
        data: &'a Data,
        work: &'a mut Workspace,
        settings: &Settings,
        capacity: Option<SeriesCapacity>,
        now_ms: i64,
    ) -> Self {
        let window_ms = settings.out_of_order_window.map(millis);
        work.changes.clear();
        work.changes.exemplar_window_ms = window_ms.unwrap_or(i64::MAX);
        work.fresh.clear();
        work.newest.resize(work.newest.len().max(index.slots()), 0);
        let (reached_ms, max_series) = (data.reached_ms(now_ms), settings.max_series.unwrap_or(usize::MAX));
        Self { index, data, work, window_ms, now_ms, reached_ms, max_series, capacity }
    }

    /// Adds what is accepted to the changes and counts the rest in the push's outcome. Returns how many exemplars it
    /// added, whose verdicts are still to come.
    pub(super) fn push(&mut self, push: &mut Push) -> usize {
        let Push { contents, options, outcome, .. } = push;
        let mut current: Option<(Target, Option<SeriesId>)> = None;
        for sample in contents.samples.samples() {
            let (_, id) = match &mut current {
                Some(same) if same.0 == sample.series => same,
                other => other.insert((sample.series, self.resolve(contents, sample.series))),
            };
            let (time_ms, value) = (sample.time_ms, contents.samples.value(sample));
            let mut verdict = self.verdict(*id, time_ms, value, options.discard_out_of_order);
            if id.is_none() || matches!(value, SampleValue::Histogram(_)) {
                verdict = self.within_limits(verdict, *id, value, (contents, sample.series));
            }
            match verdict {
                Verdict::Refused(reason) => {
                    outcome.refuse(reason, 1, || self.describe(contents, sample.series, reason, time_ms));
                    continue;
                }
                Verdict::Repeat => {}
                verdict => {
                    let id = *id.get_or_insert_with(|| self.create(contents, sample.series));
                    self.accept(id, sample, value, verdict);
                }
            }
            match value {
                SampleValue::Float(_) => outcome.floats += 1,
                SampleValue::Histogram(_) => outcome.histograms += 1,
            }
        }
        let before = self.work.changes.exemplars.len();
        for (target, exemplar) in contents.exemplars.iter() {
            match self.resolve(contents, target) {
                Some(id) => self.work.changes.exemplars.push(id, exemplar),
                None => outcome.refuse(Reason::ExemplarDropped, 1, || {
                    self.describe(contents, target, Reason::ExemplarDropped, exemplar.time_ms)
                }),
            }
        }
        self.work.changes.metadata.append(&mut contents.metadata);
        self.work.changes.exemplars.len() - before
    }

    #[inline]
    fn resolve(&mut self, contents: &Contents, target: Target) -> Option<SeriesId> {
        match target.kind() {
            TargetKind::Known(id) => Some(id),
            TargetKind::Unknown(position) => {
                self.work.fresh.find(self.index, &self.work.changes.definitions, contents.unknown.labels(position))
            }
        }
    }

    #[cold]
    fn create(&mut self, contents: &Contents, target: Target) -> SeriesId {
        let Workspace { changes, fresh, newest, .. } = self.work;
        let id = match target.kind() {
            TargetKind::Known(id) => id,
            TargetKind::Unknown(position) => {
                fresh.define(self.index, &mut changes.definitions, contents.unknown.labels(position))
            }
        };
        newest.resize(newest.len().max(id.slot() + 1), 0);
        id
    }

    /// The sample of the batch that is the newest of a series.
    #[inline]
    fn pending<'w>(
        data: &Data,
        changes: &'w Changes,
        newest: &[u32],
        id: SeriesId,
    ) -> Option<&'w ListedSample<SeriesId>> {
        let sample = changes.samples.samples().get(newest[id.slot()] as usize)?;
        (sample.series == id && (!sample.late || Some(sample.time_ms) > data.newest_ms_of(id))).then_some(sample)
    }

    #[inline]
    fn newest_ms_of(&self, id: SeriesId) -> Option<i64> {
        match Self::pending(self.data, &self.work.changes, &self.work.newest, id) {
            Some(sample) => Some(sample.time_ms),
            None => self.data.newest_ms_of(id),
        }
    }

    fn newest_value_of<'w>(data: &'w Data, changes: &'w Changes, newest: &[u32], id: SeriesId) -> SampleValue<'w> {
        Self::pending(data, changes, newest, id)
            .map_or_else(|| data.newest_value_of(id), |sample| changes.samples.value(sample))
    }

    /// Prometheus's append rules, except that an exact repeat of a series' newest sample is never refused.
    #[inline]
    fn verdict(&mut self, id: Option<SeriesId>, time_ms: i64, value: SampleValue<'_>, discard_late: bool) -> Verdict {
        let series_ms = id.and_then(|id| self.newest_ms_of(id));
        let (in_bounds, advances) =
            (time_ms >= self.reached_ms.saturating_sub(IN_ORDER_LAG_MS), Some(time_ms) > series_ms);
        if in_bounds && advances {
            return Verdict::InOrder;
        }
        if let Some(id) = id.filter(|_| series_ms == Some(time_ms)) {
            if self.repeats_newest(id, value) {
                return Verdict::Repeat;
            } else if in_bounds {
                return Verdict::Refused(Reason::Duplicate);
            }
        }
        match self.window_ms {
            Some(0) if in_bounds => Verdict::Refused(Reason::OutOfOrder),
            Some(0) => Verdict::Refused(Reason::OutOfBounds),
            Some(window_ms) if time_ms < self.reached_ms.saturating_sub(window_ms) => Verdict::Refused(Reason::TooOld),
            _ if discard_late => Verdict::Refused(Reason::Discarded),
            _ if advances => Verdict::CatchingUp,
            _ => Verdict::Late,
        }
    }

    /// Refuses an accepted sample after all, if its new series or its histogram does not fit.
    #[inline(never)]
    fn within_limits(
        &mut self,
        verdict: Verdict,
        id: Option<SeriesId>,
        value: SampleValue<'_>,
        (contents, target): (&Contents, Target),
    ) -> Verdict {
        let histogram_bytes = match verdict {
            Verdict::InOrder | Verdict::CatchingUp => footprint::histogram(value.histogram_bytes()),
            Verdict::Late => 0,
            Verdict::Repeat | Verdict::Refused(_) => return verdict,
        };
        let Workspace { changes, fresh, newest, .. } = &*self.work;
        if id.is_none() && self.index.series_count() + changes.definitions.len() >= self.max_series {
            return Verdict::Refused(Reason::SeriesLimit);
        }
        let fits = match (&mut self.capacity, id, target.kind()) {
            (Some(capacity), None, TargetKind::Unknown(position)) => capacity.admit_series(|| {
                let is_pending = |label: (&str, &str)| fresh.has_label(&changes.definitions, label);
                footprint::estimate_series(self.index, contents.unknown.labels(position), is_pending) + histogram_bytes
            }),
            (Some(capacity), Some(id), _) => {
                let has_newest =
                    Self::pending(self.data, changes, newest, id).is_some() || self.data.newest_ms_of(id).is_some();
                let before = has_newest.then(|| Self::newest_value_of(self.data, changes, newest, id));
                let before = footprint::histogram(before.map_or(0, SampleValue::histogram_bytes));
                capacity.admit_growth(histogram_bytes.saturating_sub(before))
            }
            _ => true,
        };
        if fits { verdict } else { Verdict::Refused(Reason::MemoryLimit) }
    }

    #[cold]
    fn repeats_newest(&mut self, id: SeriesId, value: SampleValue<'_>) -> bool {
        let Workspace { changes, newest, histograms: [stored, sent], .. } = self.work;
        match (Self::newest_value_of(self.data, changes, newest, id), value) {
            (SampleValue::Float(stored), SampleValue::Float(sent)) => stored == sent,
            (newest @ SampleValue::Histogram(_), SampleValue::Histogram(_)) => {
                newest.unpack(stored);
                value.unpack(sent);
                stored.same_value(sent)
            }
            // The first time that this marker came, it was stored as a histogram.
            (newest @ SampleValue::Histogram(_), SampleValue::Float(STALE_NAN_BITS)) => {
                newest.unpack(stored);
                stored.is_stale()
            }
            _ => false,
        }
    }

    #[inline]
    fn accept(&mut self, id: SeriesId, sample: &ListedSample<Target>, value: SampleValue<'_>, verdict: Verdict) {
        let as_histogram = value == SampleValue::Float(STALE_NAN_BITS) && self.pack_stale_histogram(id);
        let Workspace { changes, newest, packed, .. } = self.work;
        if !matches!(verdict, Verdict::Late) {
            newest[id.slot()] = changes.samples.len() as u32;
            self.reached_ms = self.reached_ms.max(sample.time_ms.min(self.now_ms));
        }
        let value = if as_histogram { SampleValue::Histogram(packed) } else { value };
        changes.samples.push(id, !matches!(verdict, Verdict::InOrder), sample.time_ms, sample.start_ms, value);
    }

    /// Senders mark every series stale with a float. After a histogram it is stored as one, as Prometheus does, so
    /// that the chunk goes on.
    #[cold]
    fn pack_stale_histogram(&mut self, id: SeriesId) -> bool {
        if self.newest_ms_of(id).is_none() {
            return false;
        }
        let Workspace { changes, newest, histograms: [stored, _], packed, .. } = self.work;
        let newest @ SampleValue::Histogram(_) = Self::newest_value_of(self.data, changes, newest, id) else {
            return false;
        };
        newest.unpack(stored);
        packed.clear();
        Histogram::stale(stored.kind).write_to(packed);
        true
    }

    #[cold]
    fn describe(&self, contents: &Contents, target: Target, reason: Reason, time_ms: i64) -> String {
        let labels: LabelSet = match target.kind() {
            TargetKind::Known(id) => self.index.labels(id).collect(),
            TargetKind::Unknown(position) => contents.unknown.labels(position).collect(),
        };
        let detail = match reason {
            Reason::TooOld | Reason::OutOfBounds => {
                format!("at {time_ms}, when the store has reached {}", self.reached_ms)
            }
            Reason::ExemplarDropped => format!("at {time_ms}: the exemplar's series has no sample"),
            Reason::SeriesLimit => format!("at {time_ms}, and the limit is {}", self.max_series),
            _ => format!("at {time_ms}"),
        };
        example(Some(&labels), detail)
    }
}
