//! Sorts series into groups by their labels.
//!
//! A group is known by a digest of 128 bits, so a series costs a few bytes here however long its labels are.

use super::context::Context;
use super::memory::{Charge, Held};
use super::parallel::for_each;
use crate::error::Result;
use crate::labels::{Digest, Labels, METRIC_NAME};
use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

/// The group of a series that is in none.
pub(crate) const NO_GROUP: u32 = u32::MAX;

/// Which labels tell groups apart: the argument of `by`, `without`, `on` or `ignoring`.
pub(crate) struct Key<'q> {
    names: Names<'q>,
    /// Whether the names are those that count, or those that do not. The metric name then does not either.
    is_inclusive: bool,
}

/// A set of label names. Most are so short that a search beats a hash.
pub(crate) enum Names<'q> {
    Few(Vec<&'q str>),
    Many(HashSet<&'q str>),
}

impl<'q> Names<'q> {
    pub(crate) fn new(names: &'q [String]) -> Self {
        let each = names.iter().map(String::as_str);
        if names.len() <= 8 { Self::Few(each.collect()) } else { Self::Many(each.collect()) }
    }

    #[inline]
    pub(crate) fn contains(&self, name: &str) -> bool {
        match self {
            Self::Few(names) => names.contains(&name),
            Self::Many(names) => names.contains(name),
        }
    }
}

impl<'q> Key<'q> {
    pub(crate) fn new(names: &'q [String], is_inclusive: bool) -> Self {
        Self { names: Names::new(names), is_inclusive }
    }

    #[inline]
    pub(crate) fn includes(&self, name: &str) -> bool {
        if self.is_inclusive { self.names.contains(name) } else { name != METRIC_NAME && !self.names.contains(name) }
    }

    /// Whether the expression lists this name.
    pub(crate) fn lists(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// The labels of the group of a series.
    pub(crate) fn of(&self, labels: &Labels) -> Labels {
        labels.filtered(|name| self.includes(name)).dropping_name(false)
    }
}

/// Numbers groups in the order in which they first appear.
pub(crate) struct Groups<'q> {
    context: &'q Context<'q>,
    numbers: HashMap<Digest, u32>,
    charge: Charge<'q>,
}

impl<'q> Groups<'q> {
    /// What an entry takes while its table doubles.
    const ENTRY_BYTES: usize = 3 * size_of::<(Digest, u32)>();

    pub(crate) fn new(context: &'q Context<'q>) -> Result<Self> {
        Ok(Self { context, numbers: HashMap::default(), charge: context.charge(0, 0)? })
    }

    pub(crate) fn count(&self) -> usize {
        self.numbers.len()
    }

    /// The group of each of `count` series, given the labels of its group if it has one.
    pub(crate) fn assign(
        &mut self,
        count: usize,
        group_labels: impl Fn(usize) -> Result<Option<Labels>> + Sync,
    ) -> Result<Held<'q, Vec<u32>>> {
        let mut groups = self.context.filled(count, NO_GROUP)?;
        let digest = |series, _: &mut _| Ok(group_labels(series)?.map(|labels| labels.digest()));
        for_each(self.context, count, digest, |series, digest| {
            groups[series] = digest.map_or(Ok(NO_GROUP), |digest| self.number_of(digest))?;
            Ok(())
        })?;
        Ok(groups)
    }

    fn number_of(&mut self, digest: Digest) -> Result<u32> {
        let next = self.count() as u32;
        let number = *self.numbers.entry(digest).or_insert(next);
        self.charge.raise_to(self.count().next_multiple_of(64) * Self::ENTRY_BYTES).map(|()| number)
    }
}

/// The series of each group, in rising order unless they are [by target](Self::by_target).
pub(crate) struct Members<'q> {
    series: Held<'q, Vec<u32>>,
    /// Where the series of each group start, and then where the last group's end.
    starts: Held<'q, Vec<u32>>,
}

impl<'q> Members<'q> {
    /// `groups` has the group of each series. One from `count` up stands for none.
    pub(crate) fn new(context: &'q Context<'q>, count: usize, groups: &[u32]) -> Result<Self> {
        let grouped = || groups.iter().enumerate().filter(|member| (*member.1 as usize) < count);
        let mut starts = context.filled(count + 1, 0)?;
        grouped().for_each(|(_, &group)| starts[group as usize] += 1);
        (1..=count).for_each(|group| starts[group] += starts[group - 1]);
        let mut series = context.filled(starts[count] as usize, 0)?;
        for (member, &group) in grouped().rev() {
            starts[group as usize] -= 1;
            series[starts[group as usize] as usize] = member as u32;
        }
        Ok(Self { series, starts })
    }

    /// Groups `count` series, given the labels of the group of each.
    pub(crate) fn by(
        context: &'q Context<'q>,
        count: usize,
        group_labels: impl Fn(usize) -> Result<Labels> + Sync,
    ) -> Result<Self> {
        let mut groups = Groups::new(context)?;
        let assigned = groups.assign(count, |series| group_labels(series).map(Some))?;
        Self::new(context, groups.count(), &assigned)
    }

    /// Groups `count` series by `key`. Within a group, those of one scrape target follow each other. They have the same times,
    /// which are then decoded and placed in windows once.
    pub(crate) fn by_target(
        context: &'q Context<'q>,
        count: usize,
        key: &Key<'_>,
        labels_of: impl Fn(usize) -> Result<Labels> + Sync,
    ) -> Result<Self> {
        let (mut groups, mut assigned) = (Groups::new(context)?, context.filled(count, NO_GROUP)?);
        let mut targets = context.filled(count, 0_u32)?;
        let digests = |series, _: &mut _| {
            let labels = labels_of(series)?;
            Ok((key.of(&labels).digest(), xxh3_64(labels.get("instance").as_bytes()) as u32))
        };
        for_each(context, count, digests, |series, (group, target)| {
            (assigned[series], targets[series]) = (groups.number_of(group)?, target);
            Ok(())
        })?;
        let Self { mut series, starts } = Self::new(context, groups.count(), &assigned)?;
        for group in starts.windows(2) {
            series[group[0] as usize..group[1] as usize].sort_unstable_by_key(|&it| (targets[it as usize], it));
        }
        Ok(Self { series, starts })
    }

    /// One group of `count` series.
    pub(crate) fn all(context: &'q Context<'q>, count: usize) -> Result<Self> {
        Self::new(context, 1, &context.filled(count, 0)?)
    }

    /// The number of groups.
    pub(crate) fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of series in them.
    pub(crate) fn series_count(&self) -> usize {
        self.series.len()
    }

    pub(crate) fn of(&self, group: usize) -> &[u32] {
        &self.series[self.starts[group] as usize..self.starts[group + 1] as usize]
    }

    pub(crate) fn first_of(&self, group: usize) -> usize {
        self.of(group)[0] as usize
    }

    /// The groups that have more than one series.
    pub(crate) fn crowded(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.count()).map(|group| self.of(group)).filter(|series| series.len() > 1)
    }
}
