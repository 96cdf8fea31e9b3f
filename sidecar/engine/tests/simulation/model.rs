//! What a store may hold, judged only by what it has answered.
//!
//! A call that fails may have taken effect or not, so each place has a set of possible contents. Without faults every
//! set has one member.

use crate::samples::{Contents, HOUR_MS, Place, START_MS, Tag};
use std::collections::{BTreeMap, BTreeSet};
use tenantstore_chunks::TimeRange;
use tenantstore_engine::Durability;

/// A small set. `None` is "no sample".
type Possible = Vec<Option<Tag>>;

fn allow(possible: &mut Possible, content: Option<Tag>) {
    if !possible.contains(&content) {
        possible.push(content);
    }
}

#[derive(Debug, Clone)]
struct Slot {
    /// For as long as the power stays on.
    now: Possible,
    after_power_loss: Possible,
    /// What was sent since the last deletion that succeeded.
    sent: Vec<Tag>,
    /// What retention may have removed. A series remembers its newest sample all the same, so a repeat of one of these
    /// may be acknowledged and not stored.
    expired: BTreeSet<Tag>,
}

impl Default for Slot {
    fn default() -> Self {
        Self { now: vec![None], after_power_loss: vec![None], sent: Vec::new(), expired: BTreeSet::new() }
    }
}

impl Slot {
    /// The sample stored first wins, so a new one matters only where there may be none.
    fn offer(&mut self, tag: Tag, promise: Option<Durability>) {
        let promise = promise.filter(|_| !self.expired.contains(&tag));
        let sets =
            [(&mut self.now, promise.is_some()), (&mut self.after_power_loss, promise == Some(Durability::Fsync))];
        for (possible, is_promised) in sets {
            if possible.contains(&None) {
                possible.retain(|content| content.is_some() || !is_promised);
                allow(possible, Some(tag));
            }
        }
        self.sent.push(tag);
    }

    fn may_be_removed(&mut self) {
        allow(&mut self.now, None);
        allow(&mut self.after_power_loss, None);
    }
}

/// What lets a store refuse a sample for its age.
#[derive(Debug, Clone, Copy)]
pub struct Lateness {
    pub window_ms: i64,
    /// The furthest that retention may have come.
    pub cut_ms: i64,
}

#[derive(Debug, Clone, Default)]
pub struct Model {
    slots: BTreeMap<Place, Slot>,
    /// The newest time that the store can have seen.
    newest_ms: i64,
}

impl Model {
    /// Whether the append rules could refuse each sample, given all that the store may have.
    fn refusable(&mut self, samples: &[(Place, Tag)], Lateness { window_ms, cut_ms }: Lateness) -> Vec<bool> {
        let judge = |(index, &((series, time_ms), tag)): (usize, &(Place, Tag))| {
            let others = &samples[..index];
            let clashes = others.iter().any(|other| other.0 == (series, time_ms))
                || self.slots.get(&(series, time_ms)).is_some_and(|it| it.sent.iter().any(|old| *old != tag));
            let advances = self.slots.range((series, time_ms)..=(series, i64::MAX)).next().is_none()
                && others.iter().all(|other| other.0.0 != series || other.0.1 < time_ms);
            let lag_ms = self.newest_ms - time_ms;
            self.newest_ms = self.newest_ms.max(time_ms);
            clashes || time_ms < cut_ms || (lag_ms > window_ms && !(advances && lag_ms <= HOUR_MS))
        };
        samples.iter().enumerate().map(judge).collect()
    }

    /// Takes in a push. `answer` is its promise and the number of samples refused, unless it failed.
    pub fn push(
        &mut self,
        samples: &[(Place, Tag)],
        lateness: Lateness,
        answer: Option<(Durability, usize)>,
    ) -> Result<(), String> {
        let refusable = self.refusable(samples, lateness);
        let most = refusable.iter().filter(|refusable| **refusable).count();
        for (&(place, tag), is_refusable) in samples.iter().zip(refusable) {
            let promise = match answer {
                Some((_, refused)) if refused > most => {
                    return Err(format!("{refused} samples refused, {most} refusable"));
                }
                Some((durability, refused)) if refused == 0 || !is_refusable => Some(durability),
                Some((_, refused)) if refused == most => continue,
                _ => None,
            };
            self.slots.entry(place).or_default().offer(tag, promise);
        }
        Ok(())
    }

    pub fn delete(&mut self, series: &[u32], range: TimeRange, succeeded: bool) {
        for (_, slot) in self.slots.iter_mut().filter(|(place, _)| series.contains(&place.0) && range.contains(place.1))
        {
            slot.may_be_removed();
            if succeeded {
                *slot = Slot::default();
            }
        }
    }

    /// Retention may have removed what lies before `time_ms`, also a sample that hid a later one.
    pub fn may_expire(&mut self, time_ms: i64) {
        for (_, slot) in self.slots.iter_mut().filter(|(place, _)| place.1 < time_ms) {
            slot.may_be_removed();
            slot.expired.extend(&slot.sent);
            for &tag in &slot.sent {
                allow(&mut slot.now, Some(tag));
                allow(&mut slot.after_power_loss, Some(tag));
            }
        }
    }

    /// Everything that was acknowledged is durable now.
    pub fn make_durable(&mut self) {
        self.slots.values_mut().for_each(|slot| slot.after_power_loss.clone_from(&slot.now));
    }

    pub fn lose_power(&mut self) {
        self.slots.values_mut().for_each(|slot| slot.now.clone_from(&slot.after_power_loss));
    }

    /// Ends all doubt: `found` was read after a power loss, when the disk had nothing left to lose.
    pub fn settle(&mut self, found: &Contents) {
        self.slots.iter_mut().for_each(|(place, slot)| slot.now = vec![found.get(place).copied()]);
        self.make_durable();
    }

    /// Checks what a read of `range` found.
    pub fn check(&self, found: &Contents, range: TimeRange) -> Result<(), String> {
        let describe = |(series, time_ms): Place| format!("series {series} at start + {} ms", time_ms - START_MS);
        if let Some((place, tag)) = found.iter().find(|(place, _)| !self.slots.contains_key(place)) {
            return Err(format!("{} has the invented sample {tag}", describe(*place)));
        }
        for (place, slot) in self.slots.iter().filter(|(place, _)| range.contains(place.1)) {
            let content = found.get(place).copied();
            if !slot.now.contains(&content) {
                return Err(format!("{} has {content:?}, against {slot:?}", describe(*place)));
            }
        }
        Ok(())
    }
}
