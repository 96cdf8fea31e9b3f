//! What shared commits and shared syncs gain.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use tenantstore_e2e::now_ms;
use tenantstore_engine::{Durability, Settings};
use tokio::task::JoinSet;

use super::Embedded;
use crate::report::Table;
use crate::{Scale, shop};

const SERIES_PER_PUSH: u32 = 5;

#[derive(Clone, Copy)]
enum Series {
    /// Each pusher has its own.
    Own,
    /// All pushers write to the same 512, so some samples come late.
    Shared,
}

struct Rate {
    pushes_per_second: f64,
    pushes_per_commit: f64,
}

fn measure(settings: Settings, pushers: u32, series: Series, scale: Scale) -> Rate {
    let (store, start_ms) = (Arc::new(Embedded::open(settings)), now_ms() - 3_000_000);
    let (count, labels): (u32, Arc<[_]>) = match series {
        Series::Own => (pushers * SERIES_PER_PUSH, (0..pushers * SERIES_PER_PUSH).map(shop::labels).collect()),
        Series::Shared => (512, (0..512).map(shop::labels).collect()),
    };
    store.push(labels.iter().map(|labels| (labels, (start_ms, 0.0)))).wait().expect("the series are created");
    let runtime = tokio::runtime::Builder::new_multi_thread().build().expect("a runtime");
    let (began, length, clock) = (Instant::now(), scale.seconds(1.0), Arc::new(AtomicI64::new(0)));
    let pusher = |number: u32| {
        let (store, labels, clock) = (store.clone(), labels.clone(), clock.clone());
        async move {
            let mut pushes = 0_u32;
            while pushes == 0 || began.elapsed() < length {
                pushes += 1;
                let time_ms = match series {
                    Series::Own => i64::from(pushes),
                    // No two pushes have one time, which would be a conflict.
                    Series::Shared => clock.fetch_add(1, Ordering::Relaxed) + 1,
                };
                let own = (0..SERIES_PER_PUSH).map(|n| &labels[((number * SERIES_PER_PUSH + n) % count) as usize]);
                let ticket = store.push(own.map(|labels| (labels, (start_ms + time_ms, f64::from(pushes)))));
                assert_eq!(ticket.await.expect("the push is stored").floats_written(), SERIES_PER_PUSH);
                // As a connection would, while it waits for its next request.
                tokio::task::yield_now().await;
            }
            u64::from(pushes)
        }
    };
    let counts = runtime.block_on(async { (0..pushers).map(pusher).collect::<JoinSet<_>>().join_all().await });
    let (elapsed, stats, each) = (began.elapsed(), store.engine.stats(), u64::from(SERIES_PER_PUSH));
    // A pusher's values count its pushes.
    let (pushes, sum): (u64, u64) = (counts.iter().sum(), counts.iter().map(|last| last * (last + 1) / 2).sum());
    assert_eq!(store.totals(), (u64::from(count) + pushes * each, (sum * each) as f64));
    Rate {
        pushes_per_second: pushes as f64 / elapsed.as_secs_f64(),
        pushes_per_commit: pushes as f64 / (stats.commits - 1) as f64,
    }
}

fn settings(durability: Durability, change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::default();
    settings.durability = durability;
    change(&mut settings);
    settings
}

pub fn coalescing(scale: Scale) -> Vec<Table> {
    let mut tables = Vec::new();
    for durability in [Durability::Fsync, Durability::Buffered] {
        for (series, name) in [(Series::Own, "own series"), (Series::Shared, "512 shared series")] {
            let mut table = Table::new(format!("Coalescing in the engine, {durability:?}, {name}"));
            for pushers in scale.levels(&[1, 8, 64, 1_024, 16_384]) {
                let rate = |on| measure(settings(durability, |it| it.coalescing.enabled = on), pushers, series, scale);
                let (on, off, row) = (rate(true), rate(false), format!("{pushers} pushers"));
                table.set(&row, "Gain", on.pushes_per_second / off.pushes_per_second);
                table.set(&row, "Pushes/s, on", on.pushes_per_second);
                table.set(&row, "Pushes/s, off", off.pushes_per_second);
                table.set(&row, "Pushes per commit", on.pushes_per_commit);
            }
            tables.push(table);
        }
    }
    tables
}

type Limit = (&'static str, fn(&mut Settings));

/// Batches seldom grow past a few pushes for each pushing thread, so only small limits are ever reached.
const LIMITS: [Limit; 9] = [
    ("Defaults", |_| {}),
    ("1 request", |it| it.coalescing.max_requests = 1),
    ("2 requests", |it| it.coalescing.max_requests = 2),
    ("8 requests", |it| it.coalescing.max_requests = 8),
    ("1,024 requests", |it| it.coalescing.max_requests = 1_024),
    ("10 samples", |it| it.coalescing.max_samples = 10),
    ("40 samples", |it| it.coalescing.max_samples = 40),
    ("3 KiB", |it| it.coalescing.max_bytes = Some(3 << 10)),
    ("12 KiB", |it| it.coalescing.max_bytes = Some(12 << 10)),
];

pub fn batch_limits(scale: Scale) -> Vec<Table> {
    let pushers = scale.count(1_024);
    let mut table = Table::new(format!("Batch limits in the engine, {pushers} pushers"));
    for (row, limit) in LIMITS {
        for durability in [Durability::Fsync, Durability::Buffered] {
            let rate = measure(settings(durability, limit), pushers, Series::Own, scale);
            table.set(row, format!("Pushes/s, {durability:?}"), rate.pushes_per_second);
            table.set(row, format!("Per commit, {durability:?}"), rate.pushes_per_commit);
        }
    }
    vec![table]
}
