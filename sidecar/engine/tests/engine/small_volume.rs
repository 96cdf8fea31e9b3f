//! A volume that holds only a few blocks never comes to a state that the store cannot leave.

use crate::support::*;
use fastrand::Rng;
use tenantstore_chunks::TimeRange;
use tenantstore_engine::{MatchKind, Query, Settings, SizeLimit, Unavailable};

const SERIES: usize = 100;
/// What two hours of all series take in a block.
const BLOCK_BYTES: u64 = 400_000;

struct Scraper {
    rig: Rig,
    rng: Rng,
    time_ms: i64,
}

impl Scraper {
    fn on_volume(bytes: u64, settings: Settings) -> Self {
        let rig = Rig::new(settings);
        rig.fs.set_capacity(bytes);
        Self { rig: rig.after_close(), rng: Rng::with_seed(1), time_ms: T0 + HOUR }
    }

    /// Sends a minute of values that do not compress.
    fn scrape(&mut self) -> Result<(), Unavailable> {
        let (rng, first_ms) = (&mut self.rng, self.time_ms);
        let places = (0..SERIES).flat_map(|id| (0..4).map(move |step| (id, first_ms + step * 15_000)));
        let samples = Vec::from_iter(places.map(|(id, time_ms)| (format!("m,id={id}"), float(time_ms, rng.f64()))));
        self.rig.clock.set(first_ms + MINUTE);
        assert_eq!(self.rig.send(&samples).wait()?.refusals(), []);
        self.time_ms += MINUTE;
        Ok(())
    }

    /// Sends until the volume is full, while no background work is done.
    fn fill(&mut self) {
        let refusal = (0..2000).find_map(|_| self.scrape().err()).unwrap().to_string();
        assert!(refusal.contains("No space left"), "{refusal}");
        assert!(!self.rig.engine.stats().writable && self.rig.engine.problems().contains(&refusal));
    }
}

#[test]
fn pushes_go_on_for_many_times_the_size_of_the_volume() {
    for (blocks, percent) in [(3, 80), (5, 80), (3, 100)] {
        let settings = settings(|settings| settings.retention.size = SizeLimit::PercentOfVolume(percent));
        let mut scraper = Scraper::on_volume(blocks * BLOCK_BYTES, settings);
        for minute in 0..14 * 60 {
            scraper.scrape().unwrap_or_else(|error| panic!("{blocks} blocks, {percent}%, minute {minute}: {error}"));
            scraper.rig.engine.maintain().unwrap();
        }
        let times = Vec::from_iter(scraper.rig.numbers("m,id=0").into_iter().map(|(time_ms, _)| T0 + time_ms));
        assert!(times.iter().copied().eq((times[0]..scraper.time_ms).step_by(15_000)), "the newest are kept");
        assert!(times.len() as u64 >= 480 * blocks * 2 / 5, "{blocks} blocks keep {} samples", times.len());
    }
}

#[test]
fn a_head_that_has_taken_all_it_may_can_be_flushed_deleted_from_and_restarted() {
    let first = || Query::new(vec![selector(&[("id", MatchKind::Equal, "0")])], TimeRange::ALL);
    let cures: [&dyn Fn(Rig) -> Rig; 4] = [
        &|rig| rig,
        &|rig| rig.engine.flush().map(|()| rig).unwrap(),
        &|rig| rig.engine.delete(&first()).and_then(|_| rig.engine.clean_tombstones()).map(|()| rig).unwrap(),
        &Rig::after_power_loss,
    ];
    for (number, cure) in cures.into_iter().enumerate() {
        let mut scraper = Scraper::on_volume(3 * BLOCK_BYTES, Settings::default());
        scraper.fill();
        let acknowledged = scraper.rig.numbers("m,id=1");
        scraper.rig = cure(scraper.rig);
        scraper.rig.engine.maintain().unwrap();
        assert_eq!(scraper.rig.numbers("m,id=1"), acknowledged);
        scraper.scrape().unwrap_or_else(|error| panic!("cure {number}: {error}"));
        assert!(scraper.rig.engine.stats().writable && scraper.rig.engine.problems().is_empty());
    }
}

#[test]
fn a_push_that_is_too_large_for_the_volume_costs_no_history_and_holds_up_no_other() {
    for samples in [20_000, 200_000] {
        let mut scraper = Scraper::on_volume(4 * BLOCK_BYTES, Settings::default());
        (0..60).for_each(|_| scraper.scrape().unwrap());
        scraper.rig.engine.flush().unwrap();
        let history = scraper.rig.numbers("m,id=0");
        let large = Vec::from_iter((0..samples).map(|step| ("large", float(T0 + step, 1.0))));
        assert!(scraper.rig.send(&large).wait().unwrap_err().to_string().contains("No space left"));
        scraper.rig.engine.maintain().unwrap();
        assert_eq!(scraper.rig.numbers("m,id=0"), history);
        scraper.scrape().unwrap();
        assert!(scraper.rig.engine.stats().writable && scraper.rig.engine.problems().is_empty());
    }
}

#[test]
fn a_push_that_spreads_over_many_windows_is_taken_only_if_its_blocks_fit() {
    let mut taken = Vec::new();
    for windows in [2, 15, 150] {
        let scraper = Scraper::on_volume(3 * BLOCK_BYTES, Settings::default());
        let padding = "x".repeat(1000);
        let series = (0..SERIES).map(|id| format!("m,id={id}{padding}"));
        let current = Vec::from_iter(series.clone().map(|series| (series, float(T0, 1.0))));
        scraper.rig.send(&current).wait().unwrap();
        let sparse =
            series.flat_map(|series| (1..windows).map(move |back| (series.clone(), float(T0 - back * 2 * HOUR, 1.0))));
        taken.push(scraper.rig.send(&Vec::from_iter(sparse)).wait().is_ok());
        scraper.rig.engine.flush().unwrap_or_else(|error| panic!("{windows} windows: {error}"));
    }
    assert_eq!(taken, [true, false, false]);
}
