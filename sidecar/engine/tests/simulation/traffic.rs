//! What senders send: scrapes of a changing set of series, late samples, clashes and retries.

use crate::samples::{HOUR_MS, MINUTE_MS, Place, START_MS, Tag};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::ops::Range;
use tenantstore_chunks::TimeRange;

const LIVE_SERIES: u32 = 6;

#[derive(Default)]
pub struct Traffic {
    /// The lowest of the series that are being scraped.
    first_live: u32,
    last_tag: Tag,
    scraped_ms: i64,
    pushes: Vec<Vec<(Place, Tag)>>,
}

impl Traffic {
    pub fn any_series(&self, rng: &mut Rng) -> u32 {
        if rng.u8(..4) == 0 { rng.u32(..self.live().end) } else { rng.u32(self.live()) }
    }

    fn live(&self) -> Range<u32> {
        self.first_live..self.first_live + LIVE_SERIES
    }

    fn send(&mut self, places: Vec<Place>) -> Vec<(Place, Tag)> {
        let push: Vec<_> = places.into_iter().zip(self.last_tag + 1..).collect();
        self.last_tag += push.len() as Tag;
        self.pushes.push(push.clone());
        push
    }

    /// The minutes since the last scrape, up to ten, and now and then the last millisecond of one.
    pub fn scrape(&mut self, now_ms: i64, rng: &mut Rng) -> Vec<(Place, Tag)> {
        self.first_live += u32::from(rng.u8(..4) == 0);
        let minutes = (0..rng.i64(1..10)).rev().map(|back| now_ms - back * MINUTE_MS - i64::from(rng.u8(..8) == 0));
        let times: Vec<_> = minutes.filter(|time_ms| *time_ms > self.scraped_ms).collect();
        self.scraped_ms = self.scraped_ms.max(now_ms);
        let series = self.live().filter(|_| rng.u8(..6) > 0);
        self.send(series.flat_map(|series| times.iter().map(move |time_ms| (series, *time_ms))).collect())
    }

    /// Samples from the past in no order, also of series that have gone quiet. Many land on a time that is taken.
    pub fn late(&mut self, reach_ms: i64, rng: &mut Rng) -> Vec<(Place, Tag)> {
        let (series, most) = (self.any_series(rng), [1, 4, 45][rng.usize(..3)]);
        let reach_ms = if rng.u8(..6) == 0 { reach_ms + HOUR_MS } else { reach_ms };
        let time = |_| (series, self.scraped_ms.max(START_MS) - rng.i64(0..=reach_ms / MINUTE_MS) * MINUTE_MS);
        let places = (0..most).map(time).collect();
        self.send(places)
    }

    /// The last samples that some series had in `range`, with the same values or with new ones.
    pub fn resend(&mut self, series: &[u32], range: TimeRange, rng: &mut Rng) -> Vec<(Place, Tag)> {
        let sent =
            self.pushes.iter().flatten().filter(|(place, _)| series.contains(&place.0) && range.contains(place.1));
        // Of the samples sent for one place, the first was stored.
        let mut first = BTreeMap::new();
        sent.for_each(|&(place, tag)| _ = first.entry(place).or_insert(tag));
        let last = |&series: &u32| Vec::from_iter(first.range((series, i64::MIN)..=(series, i64::MAX)).rev().take(5));
        let mut push = Vec::from_iter(series.iter().flat_map(last).map(|(place, tag)| (*place, *tag)));
        push.sort_unstable();
        push.dedup();
        if rng.bool() { push } else { self.send(push.into_iter().map(|(place, _)| place).collect()) }
    }

    /// An earlier push again, most often the last.
    pub fn retry(&self, rng: &mut Rng) -> Vec<(Place, Tag)> {
        let back = if rng.bool() { 0 } else { rng.usize(..6) };
        self.pushes.iter().nth_back(back).cloned().unwrap_or_default()
    }
}
