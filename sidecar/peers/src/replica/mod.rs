//! This pod as one replica of its shard: what it has on record, and how it answers the other pods.

mod fence;
mod journal;
mod ledger;
mod reads;
mod slices;
mod writes;

use crate::ranges::Ranges;
use crate::wire::messages::{Control, Hello, Report, RunId, Stamp};
use crate::{Compile, Executor, PodList, Result, Slot, wire};
use fence::Fence;
use journal::Journal;
use parking_lot::RwLock;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use tenantstore_chunks::TimeRange;
use tenantstore_engine::{Engine, ReadContext, StorageError};

pub(crate) use fence::Session;
pub use journal::note_import;
pub(crate) use ledger::Grade;
pub use reads::ReadAnswer;
pub(crate) use reads::digest;
pub use writes::{Admission, WriteRequest};

/// How far behind its newest sample a sender's samples ordinarily are.
const SENDER_LAG_MS: i64 = 10 * 60_000;

#[derive(Debug)]
pub(crate) struct Replica {
    pub(crate) engine: Arc<Engine>,
    pub(crate) slot: Slot,
    pub(crate) executor: Arc<dyn Executor>,
    pub(crate) run: RunId,
    pub(crate) journal: Arc<Journal>,
    list: RwLock<Arc<PodList>>,
    /// Whether a list has had it take writes in this run.
    has_taken_writes: AtomicBool,
    /// Each push shares it from before its times are noted until it is stored.
    pushes: Arc<tokio::sync::RwLock<()>>,
    deletions: AtomicU64,
    fence: Fence,
}

impl Replica {
    pub(crate) fn open(engine: Arc<Engine>, slot: Slot, executor: Arc<dyn Executor>) -> Result<Self, StorageError> {
        let replica = Self {
            journal: Arc::new(Journal::open(engine.clone(), executor.clone())?),
            engine,
            slot,
            executor,
            run: fastrand::u64(..),
            list: RwLock::new(Arc::new(PodList::alone(slot))),
            has_taken_writes: AtomicBool::new(false),
            pushes: Arc::default(),
            deletions: AtomicU64::new(0),
            fence: Fence::default(),
        };
        replica.note_absence(|_| true);
        Ok(replica)
    }

    pub(crate) fn list(&self) -> Arc<PodList> {
        self.list.read().clone()
    }

    pub(crate) fn set_list(&self, list: Arc<PodList>) {
        let (before, now_ms) = (self.list(), self.engine.now_ms());
        let is_in = |list: &PodList, replica: u32| list.get(Slot { replica, ..self.slot }).is_some();
        // A replica that takes no writes fetches nothing, and so stays behind on what a sibling has since let go.
        let mut lacked = self.told_lacks(|replica| !is_in(&list, replica) && list.takes_writes(self.slot));
        for (&replica, sibling) in &self.journal.ledger().siblings {
            let leaves_now = is_in(&before, replica) && !is_in(&list, replica) && is_in(&list, self.slot.replica);
            lacked.extend(sibling.unheard_times(now_ms).filter(|_| leaves_now));
        }
        for gap in lacked.within(TimeRange::new(self.engine.retention_cut_ms(), i64::MAX)).iter() {
            // The report is in force at once, and background work saves it if this cannot.
            _ = self.engine.report_gap(gap, "a replica left the store before this one had fetched all that it held");
        }
        self.journal.set_siblings(list.siblings(self.slot).map(|pod| pod.slot.replica));
        if list.get(self.slot).is_some() {
            self.journal.ledger().end_emptiness_if_told();
        }
        self.has_taken_writes.fetch_or(list.takes_writes(self.slot), SeqCst);
        *self.list.write() = list;
    }

    /// Notes that this process has not been running, so that it cannot know what some siblings have taken meanwhile.
    pub(crate) fn note_absence(&self, is_chosen: impl Fn(u32) -> bool) {
        let newest_ms = self.engine.extents().iter().map(|extent| extent.max_ms).max().unwrap_or(i64::MIN);
        let since_ms = newest_ms.min(self.engine.now_ms()).saturating_sub(SENDER_LAG_MS);
        let mut ledger = self.journal.ledger();
        let chosen = ledger.siblings.iter_mut().filter(|(replica, _)| is_chosen(**replica));
        chosen.for_each(|(_, sibling)| sibling.note_absence(since_ms));
    }

    fn stamp(&self) -> Stamp {
        Stamp { run: self.run, deletions: self.deletions.load(SeqCst) }
    }

    /// The times at which damage may have cost samples.
    pub(crate) fn damage(&self) -> Ranges {
        self.engine.losses().into_iter().map(|(_, range)| range).collect()
    }

    pub(crate) fn note_damage(&self) {
        let damage = self.damage();
        self.journal.ledger().note_damage(&damage);
    }

    /// Does what no request does. Failures need no report here, since a push that depends on the work does it itself.
    pub(crate) async fn tend(&self) {
        self.note_damage();
        _ = self.journal.save().await;
        // Routers send it no push while it cannot write, so none would find out that the disk works again.
        if !self.engine.is_writable() {
            let engine = self.engine.clone();
            _ = self.executor.run(move || Ok(engine.sync()?)).await;
        }
    }

    /// The times of past and present damage that it has yet to fetch from a sibling.
    pub(crate) fn wanted_from(&self, replica: u32) -> Ranges {
        self.journal.ledger().siblings.get(&replica).map(|sibling| sibling.wanted.clone()).unwrap_or_default()
    }

    /// Stops wanting `times` from a sibling, except where it still has damage.
    pub(crate) fn note_fetched(&self, replica: u32, times: &Ranges) {
        let (damage, mut ledger) = (self.damage(), self.journal.ledger());
        ledger.siblings.entry(replica).and_modify(|it| times.iter().for_each(|range| _ = it.wanted.take(range)));
        ledger.note_damage(&damage);
    }

    /// The times at which its damage may have cost samples that a sibling never had.
    pub(crate) fn lost_alone(&self, replica: u32) -> Ranges {
        self.note_damage();
        let ledger = self.journal.ledger();
        let record = ledger.siblings.get(&replica).map(|sibling| sibling.whole_record()).unwrap_or_default();
        record.missed.iter().chain(record.direct.iter()).chain(ledger.beyond_mending.iter()).collect()
    }

    fn reason_to_refuse_writes(&self) -> Option<&'static str> {
        let list = self.list();
        if !list.is_replicated || list.get(self.slot).is_none() {
            return Some("its own list of pods does not have it as a replica");
        }
        // A router may have another list for a moment, and all pods read this one under both. But once it is retiring and
        // empty, it is about to leave the list.
        if !list.takes_writes(self.slot) && self.has_taken_writes.load(SeqCst) && self.engine.extents().is_empty() {
            return Some("it is retiring");
        }
        (!self.engine.is_writable()).then_some("it cannot write to its disk")
    }

    fn report(&self) -> Report {
        let (refuses_writes, damage) = (self.reason_to_refuse_writes().map(str::to_owned), self.damage());
        let ledger = self.journal.ledger();
        Report {
            slot: self.slot,
            volume: ledger.volume,
            is_new: ledger.empty_at_ms.is_some(),
            stamp: self.stamp(),
            saves_at_start: self.journal.saves_at_start,
            saves: ledger.saves,
            refuses_writes,
            damage,
            siblings: ledger.siblings.iter().map(|(&replica, sibling)| (replica, ledger.report(sibling))).collect(),
            pods: Vec::new(),
            absent_labels: Vec::new(),
        }
    }

    pub(crate) async fn hello(&self, Hello { list_digest, mut labels, .. }: Hello) -> Result<Report> {
        let recalled: Option<Vec<bool>> = labels.iter().map(|name| self.engine.recall_label(name)).collect();
        if let Some(are_present) = recalled {
            labels = labels
                .into_iter()
                .zip(are_present)
                .filter_map(|(name, is_present)| (!is_present).then_some(name))
                .collect();
        } else {
            let engine = self.engine.clone();
            let keep_absent = move || {
                let snapshot = engine.snapshot(TimeRange::ALL, &ReadContext::new(true))?;
                labels.retain(|name| !snapshot.may_have_label(name));
                Ok(labels)
            };
            labels = self.executor.run(keep_absent).await?;
        }
        let list = self.list();
        let pods = if list.digest == list_digest { Vec::new() } else { list.pods.clone() };
        Ok(Report { pods, absent_labels: labels, ..self.report() })
    }

    /// Takes in a pod's answer to a heartbeat. Those of one pod come one at a time, so none is outdated.
    pub(crate) async fn observe(&self, report: &Report) -> Result<()> {
        let (replica, now_ms) = (report.slot.replica, self.engine.now_ms());
        let known = self.journal.ledger().siblings.get(&replica).cloned();
        let Some(known) = known.filter(|_| report.slot.shard == self.slot.shard) else { return Ok(()) };
        if known.is_replaced(report) {
            let cause = format!("replica {replica} lost its volume before this one had fetched all that it held");
            let held_alone = self.journal.ledger().times_held_alone(&known, now_ms);
            let lost = held_alone.intersection(&known.missed_by_others);
            self.report_gaps(held_alone, cause).await?;
            let (holdings, mut ledger) = (self.holdings(), self.journal.ledger());
            ledger.beyond_mending.extend(lost.iter());
            // What a new folder has from others, and their gaps, an older sibling has had from those too.
            let is_younger = ledger.empty_at_ms.is_some() && known.volume.is_none() && !report.is_new;
            let grade = if is_younger { Grade::Unsure } else { Grade::Missed };
            ledger.siblings.entry(replica).and_modify(|sibling| sibling.meet(report.volume, &holdings, grade));
        }
        let is_listed = self.list().get(self.slot).is_some();
        let told = report.siblings.get(&self.slot.replica).filter(|told| told.run == Some(self.run));
        // An earlier copy may hold samples that the sibling has deleted since. Both get them, as after an import.
        let is_copy = told.is_some_and(|told| known.has_started_over(told));
        let restored = if is_copy { self.engine.extents() } else { Vec::new() };
        let mut ledger = self.journal.ledger();
        ledger.siblings.entry(replica).and_modify(|sibling| {
            sibling.missed_by_others = report.missed_by_all_but(self.slot.replica);
            sibling.record.unsure.extend(restored);
            report.siblings.get(&self.slot.replica).into_iter().for_each(|entry| sibling.overhear(&entry.missed));
            sibling.hear(report, told, now_ms);
        });
        if is_listed {
            ledger.end_emptiness_if_told();
        }
        Ok(())
    }

    /// The times that some siblings have said it has missed.
    pub(crate) fn told_lacks(&self, is_chosen: impl Fn(u32) -> bool) -> Ranges {
        let ledger = self.journal.ledger();
        let chosen = ledger.siblings.iter().filter(|(replica, _)| is_chosen(**replica));
        chosen.flat_map(|(_, sibling)| &sibling.lacks).flat_map(Ranges::iter).collect()
    }

    /// Whether it is known to lack samples, or has damage that a sibling may mend.
    pub(crate) fn is_behind(&self) -> bool {
        self.journal.is_behind() || (!self.engine.losses().is_empty() && !self.journal.ledger().siblings.is_empty())
    }

    /// The siblings that take writes, and that have missed samples or have yet to be met.
    pub(crate) fn ahead_of(&self) -> Vec<u32> {
        let (list, ledger) = (self.list(), self.journal.ledger());
        let lacks = |replica: &u32| {
            ledger.siblings.get(replica).is_none_or(|it| it.volume.is_none() || !it.whole_record().missed.is_empty())
        };
        list.siblings(self.slot).filter(|pod| !pod.is_read_only).map(|pod| pod.slot.replica).filter(lacks).collect()
    }

    /// The times at which it holds samples or is known to lack some. A sibling that fetches those learns of both.
    fn holdings(&self) -> Ranges {
        let (mut holdings, extents, now_ms) = (self.damage(), self.engine.extents(), self.engine.now_ms());
        // A push that began while there was no sibling is on no record. But a replica that is retiring and empty may
        // leave at any moment, and must not seem to take samples with it.
        if !extents.is_empty() || self.list().takes_writes(self.slot) {
            holdings.extend([TimeRange::new(now_ms - SENDER_LAG_MS, now_ms)]);
        }
        holdings.extend(extents);
        holdings.extend(self.told_lacks(|_| true).iter());
        holdings
    }

    pub(crate) async fn report_gaps(&self, times: Ranges, cause: String) -> Result<()> {
        let (engine, kept) = (self.engine.clone(), TimeRange::new(self.engine.retention_cut_ms(), i64::MAX));
        if !times.overlaps(kept) {
            return Ok(());
        }
        self.executor
            .run(move || Ok(times.within(kept).iter().try_for_each(|gap| engine.report_gap(gap, &cause))?))
            .await
    }

    /// Does a step of a repair or of a deletion. `compile` is used before the first wait.
    pub(crate) fn control(
        self: &Arc<Self>,
        request: &[u8],
        compile: Compile<'_>,
    ) -> impl Future<Output = Vec<u8>> + Send + use<> {
        let (replica, request) = (self.clone(), wire::decode::<Control>(request));
        let query = match &request {
            Ok(Control::Delete { selection, .. }) => Some(selection.clone().compile(compile)),
            _ => None,
        };
        async move {
            match (request, query) {
                (Ok(Control::BeginSlice(request)), _) => wire::encode(&replica.begin_slice(request).await),
                (Ok(Control::SettleSlice { replica: asker, token }), _) => {
                    replica.note_damage();
                    replica.journal.ledger().siblings.entry(asker).and_modify(|sibling| sibling.settle(token));
                    wire::encode(&Result::<()>::Ok(()))
                }
                (Ok(Control::PrepareDeletion { id, range, pods }), _) => {
                    wire::encode(&replica.prepare_deletion(id, TimeRange::new(range.0, range.1), &pods).await)
                }
                (Ok(Control::Delete { id, .. }), Some(Ok(query))) => wire::encode(&replica.delete(id, query).await),
                (Ok(Control::EndDeletion { id, is_done }), _) => wire::encode(&replica.end_deletion(id, is_done).await),
                (request, query) => wire::encode(&Result::<()>::Err(
                    request.err().or(query.and_then(Result::err)).expect("all other requests are answered above"),
                )),
            }
        }
    }
}
