//! Different ways to the same answer.

use crate::support::*;
use fastrand::Rng;
use std::collections::BTreeMap;
use tenantstore_promql::{Labels, Series};

/// Counters with resets, jitter, gaps, stale markers and odd values, `interval` seconds apart.
fn wild(rng: &mut Rng, series: usize, samples: i64, interval: i64) -> Memory {
    let mut memory = Memory::new();
    for number in 0..series {
        let (mut value, is_odd) = (rng.f64() * 10f64.powi(rng.i32(0..9)), rng.u8(..4) == 0);
        let samples = (0..samples).filter_map(|round| {
            value = if rng.u8(..40) == 0 { rng.f64() } else { value + rng.f64() * 7.0 };
            let sample = match rng.u8(..60) {
                0 => STALE,
                1 if is_odd => f64::NAN,
                2 if is_odd => f64::INFINITY,
                _ => value,
            };
            ((round / 30 + number as i64) % 7 != 0).then(|| (round * interval * 1000 + rng.i64(0..40) / 38 * 5, sample))
        });
        memory.add(&format!("m_total,job=j{},pod=p{number}", number % 3), Vec::from_iter(samples));
    }
    memory
}

fn points(series: Vec<Series>) -> impl Iterator<Item = ((Labels, i64), f64)> {
    series.into_iter().flat_map(|Series { labels, floats, .. }| {
        floats.into_iter().map(move |point| ((labels.clone(), point.time_ms), point.value))
    })
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let memory = wild(&mut Rng::with_seed(1), 700, 60, 15);
    for text in [
        "sum(rate(m_total[1m]))",
        "avg by (job) (m_total < Inf)",
        "stddev by (job) (m_total < Inf)",
        "quantile(0.3, m_total)",
        "topk by (job) (5, round(m_total, 1e9))",
        "limitk(9, m_total)",
        "count_values('value', round(m_total, 1e7))",
        "m_total / on (job) group_left sum by (job) (m_total < Inf)",
        "histogram_quantile(0.5, label_replace(m_total, 'le', '$1', 'pod', 'p(.*)'))",
        "m_total > 1e6 or -m_total unless on (pod) m_total < 5",
    ] {
        let [one, several @ ..] = [1, 2, 7].map(|threads| {
            let answer = query(text, between(0, 900, 20)).with_threads(threads).evaluate(&memory).unwrap();
            let said = (answer.warnings.clone(), answer.infos.clone(), answer.stats.queryable_samples);
            (Vec::from_iter(points(series_of(answer)).map(|(place, value)| (place, value.to_bits()))), said)
        });
        assert!(!one.0.is_empty() && several.iter().all(|other| *other == one), "{text}");
    }
}

/// A range takes shortcuts between its steps, and reads a long series in parts.
#[test]
fn a_range_gives_what_its_steps_give_one_by_one() {
    let functions = ["rate", "increase", "delta", "max_over_time", "min_over_time", "sum_over_time", "avg_over_time"];
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let interval = [15, 1500][seed as usize % 2];
        let memory = wild(&mut rng, 4, 300, interval);
        let (range, step) = (rng.i64(1..40 * interval), rng.i64(2 * interval..12 * interval));
        let windowed = functions.map(|function| format!("{function}(m_total[{range}s])"));
        let others = [
            "m_total".to_owned(),
            format!("timestamp(m_total offset {range}s)"),
            format!("rate(m_total[{range}s:{interval}s])"),
        ];
        for text in windowed.iter().chain(&others) {
            let whole = BTreeMap::from_iter(points(memory.ask(text, between(0, 300 * interval, step))));
            let times = (0..=300 * interval).step_by(step as usize);
            let single = BTreeMap::from_iter(times.flat_map(|time| points(memory.ask(text, at(time)))));
            assert!(whole.keys().eq(single.keys()), "seed {seed}: {text}");
            for (a, b) in whole.values().zip(single.values()) {
                assert!(
                    a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= a.abs() * 1e-15,
                    "seed {seed}: {text}: {a} and {b}"
                );
            }
        }
    }
}

#[test]
fn the_winners_of_a_tie_do_not_depend_on_the_order_of_storage() {
    let mut memory = Memory::new();
    ["c", "a", "d", "b"].into_iter().for_each(|pod| memory.add(&format!("up,pod={pod}"), [(0, 1.0)]));
    for text in ["topk(2, up)", "bottomk(2, up * 2)", "limitk(2, up)"] {
        let winners = Vec::from_iter(
            memory.ask(text, between(0, 60, 30)).iter().map(|series| series.labels.get("pod").to_owned()),
        );
        assert_eq!(winners, ["a", "b"], "{text}");
    }
}

/// The series of a target share the work on their times.
#[test]
fn series_with_the_same_times_give_what_each_gives_alone() {
    // The last two have more steps, and more samples, than the shared work is kept for.
    for (seed, (samples, step)) in (0..).zip([(300, 40), (300, 7), (300, 1), (9000, 300)]) {
        let (mut rng, mut memory) = (Rng::with_seed(seed), Memory::new());
        // The targets differ in one time at most.
        let late_rounds = [-1, -1, 100, 101];
        for (code, (target, late_round)) in (0..3).flat_map(|code| (0..).zip(late_rounds).map(move |it| (code, it))) {
            let mut value = 0.0;
            let sample = |round: i64| {
                value = f64::from(rng.u8(..9)) + if rng.u8(..40) == 0 { 0.0 } else { value };
                (round * 9_000 + i64::from(round == late_round) * 700, value)
            };
            memory.add(&format!("m_total,code={code},instance=i{target}"), Vec::from_iter((0..samples).map(sample)));
        }
        for function in ["rate", "increase", "delta"] {
            let timing = between(0, samples * 9, step);
            let alone = |(code, target)| format!("{function}(m_total{{code='{code}',instance='i{target}'}}[1m])");
            let each = (0..3).flat_map(|code| (0..4).map(move |target| (code, target)));
            let each = BTreeMap::from_iter(each.flat_map(|series| points(memory.ask(&alone(series), timing))));
            assert_eq!(BTreeMap::from_iter(points(memory.ask(&format!("{function}(m_total[1m])"), timing))), each);
            let mut sums = BTreeMap::<(String, i64), f64>::new();
            each.iter()
                .for_each(|((labels, ms), value)| *sums.entry((labels.get("code").into(), *ms)).or_default() += value);
            let summed =
                Vec::from_iter(points(memory.ask(&format!("sum by (code) ({function}(m_total[1m]))"), timing)));
            assert_eq!(summed.len(), sums.len());
            for ((labels, time_ms), sum) in summed {
                assert!((sum - sums[&(labels.get("code").into(), time_ms)]).abs() < 1e-9, "{function} at {time_ms}");
            }
            for position in [1, 2047, 2048, 2049].map(|position| position.min(samples * 9 / step)) {
                let single = Vec::from_iter(points(memory.ask(&alone((0, 2)), at(position * step))));
                assert!(position == 1 || single.len() == 1);
                assert!(single.iter().all(|(place, value)| each[place] == *value), "{function} at step {position}");
            }
        }
        // The two sides take turns on one thread.
        for [left, right] in
            [["rate(m_total[1m])", "increase(m_total[1m])"], ["rate(m_total[1m])", "rate(m_total[2m])"]]
        {
            let ask = |text: &str| {
                let answer = query(text, between(60, samples * 9, step)).with_threads(1).evaluate(&memory).unwrap();
                BTreeMap::from_iter(points(series_of(answer)))
            };
            let (mut expected, subtracted) = (ask(left), ask(right));
            expected.iter_mut().for_each(|(place, value)| *value -= subtracted[place]);
            assert_eq!(ask(&format!("{left} - {right}")), expected);
        }
    }
}
