//! Two Prometheus servers scrape one counter, and fail in turn.

use crate::support::*;
use fastrand::Rng;

const ROUNDS: i64 = 240;
const INTERVAL_MS: i64 = 15_000;

/// The counter rises by one each second. Each server may have a wrong clock, and may count from a base of its own.
fn pair(rng: &mut Rng, max_skew_ms: i64, max_base: i64) -> Memory {
    let (mut memory, mut outages, mut round) = (Memory::new(), Vec::new(), 10);
    while round < ROUNDS - 10 {
        let end = round + rng.i64(1..30);
        outages.push((rng.usize(..2), round..end, rng.bool()));
        round = end + rng.i64(6..20);
    }
    for server in 0..2 {
        let (phase_ms, skew_ms, base) = (rng.i64(0..INTERVAL_MS), rng.i64(0..=max_skew_ms), rng.i64(0..=max_base));
        let samples = (0..ROUNDS).filter_map(|round| {
            let true_ms = round * INTERVAL_MS + phase_ms + rng.i64(0..20);
            match outages.iter().find(|outage| outage.0 == server && outage.1.contains(&round)) {
                // A failed scrape leaves a stale marker, and a server that is down leaves nothing.
                Some((_, rounds, is_marked)) => {
                    (*is_marked && round == rounds.start).then_some((true_ms + skew_ms, STALE))
                }
                None => Some((true_ms + skew_ms, (1000 + base) as f64 + true_ms as f64 / 1000.0)),
            }
        });
        memory.add(&format!("m_total,job=api,replica=r{server}"), Vec::from_iter(samples));
    }
    memory
}

/// The values of the one series that `text` gives, at every second of most of the hour.
fn values(memory: &Memory, text: &str) -> Vec<f64> {
    let [series] = &memory.ask(text, between(330, 3500, 1))[..] else { panic!("{text} gives several series, or none") };
    assert_eq!((series.labels.get("replica"), series.floats.len()), ("", 3171), "{text}");
    series.floats.iter().map(|point| point.value).collect()
}

#[test]
fn a_pair_reads_as_one_series_without_gaps_or_extra_samples() {
    for seed in 0..150 {
        let memory = pair(&mut Rng::with_seed(seed), 0, 0);
        assert!(values(&memory, "m_total").is_sorted(), "seed {seed}");
        assert!(
            values(&memory, "count_over_time(m_total[5m])").iter().all(|count| (18.0..=22.0).contains(count)),
            "seed {seed}"
        );
        // A change-over spaces four samples unevenly, so they may not be extrapolated to the edges of their window.
        assert!(values(&memory, "rate(m_total[1m])").iter().all(|rate| (0.7..1.000_001).contains(rate)), "seed {seed}");
        assert!(values(&memory, "irate(m_total[1m])").iter().all(|rate| (rate - 1.0).abs() < 1e-9), "seed {seed}");
    }
}

#[test]
fn a_clock_that_is_off_makes_no_false_reset() {
    for seed in 0..150 {
        let memory = pair(&mut Rng::with_seed(seed), 25_000, 0);
        assert!(values(&memory, "m_total").is_sorted(), "seed {seed}");
        assert!(values(&memory, "resets(m_total[5m])").iter().all(|&resets| resets == 0.0), "seed {seed}");
    }
}

#[test]
fn counters_that_each_server_keeps_for_itself_make_no_spike() {
    for seed in 0..150 {
        let memory = pair(&mut Rng::with_seed(seed), 0, 1_000_000);
        for text in ["rate(m_total[5m])", "rate(m_total[5m:15s])"] {
            assert!(values(&memory, text).iter().all(|rate| (rate - 1.0).abs() < 0.1), "seed {seed}: {text}");
        }
    }
}

#[test]
fn an_instant_sees_the_series_while_either_server_does() {
    for seed in 0..30 {
        let memory = pair(&mut Rng::with_seed(seed), 0, 0);
        for time in (330..3500).step_by(7) {
            let age = 1000.0 + time as f64 - memory.ask("m_total", at(time))[0].floats[0].value;
            assert!((0.0..38.0).contains(&age), "seed {seed}: the value at {time} is {age} s old");
        }
    }
}

/// Each window is read alone, so it may begin in the middle of a change-over.
#[test]
fn an_alert_sees_no_false_reset_or_spike_either() {
    for seed in 0..20 {
        let (skewed, apart) =
            (pair(&mut Rng::with_seed(seed), 25_000, 0), pair(&mut Rng::with_seed(seed), 0, 1_000_000));
        for time in (330..3500).step_by(11) {
            assert_eq!(skewed.ask("resets(m_total[5m])", at(time))[0].floats[0].value, 0.0, "seed {seed} at {time}");
            let rate = apart.ask("rate(m_total[5m])", at(time))[0].floats[0].value;
            assert!((rate - 1.0).abs() < 0.1, "seed {seed}: {rate} at {time}");
        }
    }
}

/// Each copy is written as its first time in seconds and its values, 15 seconds apart.
fn written(copies: [(i64, &[f64]); 2]) -> Memory {
    let mut memory = Memory::new();
    for (server, (first, values)) in copies.into_iter().enumerate() {
        let samples = (first * 1000..).step_by(15_000).zip(values.iter().copied());
        memory.add(&format!("m,replica=r{server}"), samples);
    }
    memory
}

fn merged(memory: &Memory) -> Vec<f64> {
    memory.ask("m[1h]", at(3000))[0].floats.iter().map(|point| point.value).collect()
}

fn value(memory: &Memory, text: &str, time: i64) -> f64 {
    memory.ask(text, at(time))[0].floats[0].value
}

#[test]
fn a_server_that_dies_with_the_target_hides_nothing_of_the_other() {
    let memory = written([(85, &[1.0, 2.0, STALE, 4.0, 5.0, 6.0]), (88, &[1.0, 2.0])]);
    assert_eq!(merged(&memory), [1.0, 2.0, 4.0, 5.0, 6.0]);
    assert_eq!(value(&memory, "m", 300), 6.0);

    let memory = written([(85, &[1.0, 2.0, STALE]), (88, &[1.0, 2.0])]);
    assert_eq!((memory.ask("m", at(120)).len(), memory.ask("m", at(130)).len()), (1, 0));
}

#[test]
fn a_change_over_hides_no_dip_and_no_real_reset() {
    let up = written([(70, &[1.0, 1.0, 1.0]), (90, &[1.0, 0.0, 0.0, 0.0, 1.0])]);
    assert_eq!(merged(&up), [1.0, 1.0, 1.0, 0.0, 0.0, 1.0]);

    let counter = written([(70, &[3.0, 4.0, 5.0]), (75, &[3.0, 4.0, 0.0, 6.0, 7.0])]);
    assert_eq!(value(&counter, "resets(m[5m])", 140), 1.0);
}

#[test]
fn a_scrape_that_fails_for_both_makes_no_jump() {
    let memory = written([
        (10, &[10.0, 25.0, 40.0, STALE, STALE, 85.0, 100.0]),
        (0, &[1e6, 1e6 + 15.0, 1e6 + 30.0, STALE, 1e6 + 60.0, 1e6 + 75.0, 1e6 + 90.0]),
    ]);
    assert_eq!(value(&memory, "resets(m[5m])", 100), 0.0);
    assert!((value(&memory, "rate(m[91s])", 100) - 1.0).abs() < 0.05);
    assert!(memory.ask("m", at(57)).is_empty());
}

#[test]
fn a_longer_scrape_interval_is_no_run_of_gaps() {
    let mut memory = Memory::new();
    for (server, phase_ms) in [(0, 0), (1, 31_000)] {
        let times = (0..2000).map(|round| round * 15_000).chain((500..600).map(|round| round * 60_000));
        memory.add(&format!("m,replica=r{server}"), times.map(|time_ms| (time_ms + phase_ms, f64::from(server))));
    }
    // The second server goes on at the old interval for two more scrapes, which fill what looks like a gap.
    assert_eq!(value(&memory, "count_over_time(m[1d])", 36_000), 2102.0);
}

#[test]
fn a_long_range_is_read_in_parts_and_stays_with_its_copy() {
    let mut memory = Memory { limit_bytes: 4 << 20, ..Memory::new() };
    let rounds = 20 * 5760;
    memory.add(
        "m,replica=r0",
        (0..rounds).filter(|round| !(100..200).contains(round)).map(|round| (round * 15_000, 0.0)),
    );
    memory.add("m,replica=r1", (0..rounds).map(|round| (round * 15_000 + 9_000, 1.0)));
    let series = memory.ask("m", between(0, rounds * 15, 600));
    assert!(series[0].floats.len() == 2881 && series[0].floats[3..].iter().all(|point| point.value == 1.0));
}
