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
