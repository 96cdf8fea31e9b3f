//! `info`, which gives each series the labels of the info series of its target.

use crate::error::{Error, Result};
use crate::eval::context::{Context, Worker};
use crate::eval::grouping::Members;
use crate::eval::relabel::{Clash, distinct};
use crate::eval::row::{StoredSeries, is_present};
use crate::eval::vector::{BoxedVector, Subset, Table, Vector};
use crate::labels::{Digest, Labels, METRIC_NAME};
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use tenantstore_matcher::{MatchKind, Matcher};

/// The labels by which a series and its info series find each other.
fn target_of(labels: &Labels) -> Option<Digest> {
    Some(labels.filtered(|name| matches!(name, "instance" | "job")).dropping_name(false))
        .filter(|target| target.bytes() > 0)
        .map(|target| target.digest())
}

/// Which info series to use, and which of their labels.
pub(crate) struct Wanted {
    /// Those of the metric name come first.
    pub(crate) matchers: Vec<Matcher>,
    name_count: usize,
}

impl Wanted {
    pub(crate) fn new(given: &[Matcher]) -> Self {
        let (mut matchers, others): (Vec<_>, Vec<_>) =
            given.iter().cloned().partition(|matcher| matcher.name() == METRIC_NAME);
        if !matchers.iter().any(|matcher| matches!(matcher.kind(), MatchKind::Equal | MatchKind::Regex)) {
            let (kind, name) =
                if matchers.is_empty() { (MatchKind::Equal, "target_info") } else { (MatchKind::Regex, ".+_info") };
            matchers.push(Matcher::new(kind, METRIC_NAME, name).expect("the pattern is valid"));
        }
        let name_count = matchers.len();
        matchers.extend(others);
        Self { matchers, name_count }
    }

    fn is_info_series(&self, labels: &Labels) -> bool {
        self.matchers[..self.name_count].iter().all(|matcher| matcher.matches(labels.metric_name()))
    }

    fn data_matchers(&self) -> &[Matcher] {
        &self.matchers[self.name_count..]
    }

    /// `labels` with the wanted ones of `sources` that it lacks. `None` if the matchers need one, and there are no sources.
    fn enriched<'l>(
        &self,
        labels: &'l Labels,
        sources: impl ExactSizeIterator<Item = &'l Labels>,
    ) -> Result<Option<Labels>> {
        let data = self.data_matchers();
        if sources.len() == 0 && !data.iter().all(|matcher| matcher.matches("")) {
            return Ok(None);
        }
        let is_wanted =
            |name: &str| name != METRIC_NAME && (data.is_empty() || data.iter().any(|matcher| matcher.name() == name));
        let mut added = BTreeMap::new();
        for (name, value) in
            sources.flat_map(Labels::iter).filter(|label| is_wanted(label.0) && labels.get(label.0).is_empty())
        {
            if added.insert(name, value).is_some_and(|other| other != value) {
                return Err(Error::execution(format_args!("conflicting label: {name}")));
            }
        }
        Ok(Some(Labels::from_iter(labels.iter().chain(added)).dropping_name(labels.drops_name)))
    }
}

/// The series of each info metric among `candidates` that has the latest sample at a step. They are sorted by name.
fn latest(infos: &Table<'_>, candidates: &[u32], step: usize) -> Result<Vec<usize>> {
    let mut chosen = Vec::<usize>::new();
    for series in candidates.iter().map(|&series| series as usize) {
        let (labels, times) = &infos.0[series];
        match chosen.last_mut().filter(|rival| infos.0[**rival].0.metric_name() == labels.metric_name()) {
            _ if !is_present(times.float(step)) => {}
            Some(rival) if infos.0[*rival].1.float(step) == times.float(step) => {
                let (existing, time_ms) = (&infos.0[*rival].0, (times.float(step) * 1000.0).round());
                let message = format!(
                    "found duplicate series for info metric: existing {existing} @ {time_ms}, new {labels} @ {time_ms}"
                );
                return Err(Error::Execution(message));
            }
            Some(rival) if infos.0[*rival].1.float(step) < times.float(step) => *rival = series,
            Some(_) => {}
            None => chosen.push(series),
        }
    }
    Ok(chosen)
}

/// `times` has the time of the latest sample of each info series.
pub(crate) fn info<'q>(
    context: &'q Context<'q>,
    input: &dyn Vector,
    times: BoxedVector<'q>,
    wanted: &Wanted,
    steps: usize,
) -> Result<BoxedVector<'q>> {
    let base = Table::collect(context, input, steps)?;
    let _targets_charge = context.charge(base.count() + times.count(), 6 * size_of::<Digest>())?;
    let target_for = |labels: &Labels| target_of(labels).filter(|_| !wanted.is_info_series(labels));
    let targets = HashSet::from_iter(base.0.iter().filter_map(|series| target_for(&series.0)));
    let is_used = (0..times.count())
        .map(|series| Ok(target_of(&times.labels(series)?).is_some_and(|target| targets.contains(&target))));
    let is_used = is_used.collect::<Result<Vec<bool>>>()?;
    let mut infos = Table::collect(context, &Subset::new(context, times, steps, |series| is_used[series])?, steps)?;
    infos.0.sort_unstable_by(|a, b| (a.0.metric_name(), &a.0).cmp(&(b.0.metric_name(), &b.0)));
    let mut groups = HashMap::default();
    let group_of = |series: &StoredSeries<'_>| {
        let next = groups.len() as u32;
        *groups.entry(target_of(&series.0)).or_insert(next)
    };
    let assigned = Vec::from_iter(infos.0.iter().map(group_of));
    let members = Members::new(context, groups.len(), &assigned)?;

    let (mut result, mut worker) = (Table::new(context), context.worker());
    for (labels, samples) in base.0.iter() {
        let candidates = groups.get(&target_for(labels)).map_or(&[][..], |&group| members.of(group as usize));
        let mut steps_by_sources = BTreeMap::<_, Vec<usize>>::new();
        for (step, _) in samples.samples() {
            worker.count_work(candidates.len() + 1)?;
            steps_by_sources.entry(latest(&infos, candidates, step)?).or_default().push(step);
        }
        for (sources, own_steps) in steps_by_sources {
            let enriched = match wanted.is_info_series(labels) {
                true => Some(labels.clone()),
                false => wanted.enriched(labels, sources.iter().map(|&source| &infos.0[source].0))?,
            };
            let Some(enriched) = enriched else { continue };
            worker.with_row(steps, |row, _: &mut Worker<'q>| {
                own_steps.iter().for_each(|&step| row.set(step, samples.get(step)));
                result.push(context.store_series(enriched, row)?)
            })?;
        }
    }
    distinct(context, Box::new(result), Clash::AtOneStep)
}
