//! All that the page refreshes every few seconds. It is also given while the store starts or has failed.

use super::history::{CountsOverTime, History, SHOWN_TICKS, TICK, WINDOW_TICKS};
use super::latency::quantile;
use crate::http::{Shared, envelope};
use crate::service::{Result, blocking};
use axum::response::Response;
use serde_json::{Value, json};
use std::sync::Arc;
use tenantstore_engine::{Clock, DiskUse, Stats, SystemClock};

pub(super) async fn answer(shared: Arc<Shared>) -> Result<Response> {
    blocking(move || envelope::success(&overview(&shared))).await
}

fn overview(shared: &Shared) -> Value {
    let (store, activity) = (&shared.service.store, &shared.activity);
    let stats = store.engine().map(|engine| engine.stats());
    let disk = store.engine().and_then(|engine| shared.disk.read(engine));
    let now_ms = SystemClock.now_ms();
    let started_ms = now_ms - activity.started.elapsed().as_millis() as i64;
    let (rates, batches) = {
        let history = activity.history.lock();
        (rates(&history, started_ms), stats.as_ref().map(|stats| batches(&history, stats)))
    };
    let refused = activity.refusals.lock().newest_first();
    json!({
        "status": store.status(),
        "nowMs": now_ms,
        "startedMs": started_ms,
        "rates": rates,
        "batches": batches.unwrap_or_default(),
        "refused": refused,
        "head": stats.map(|stats| json!({
            "series": stats.head_series,
            "range": stats.head_range.map(|range| [range.min_ms, range.max_ms]),
        })),
        "disk": disk.as_ref().map(describe_disk),
    })
}

/// For each tick that is shown, the averages over the window that ends there: counts per second, and latencies in
/// seconds.
fn rates(history: &History, started_ms: i64) -> Vec<Value> {
    let at = |tick| {
        let CountsOverTime { counts, seconds } = history.window(tick, WINDOW_TICKS);
        json!({
            "timeMs": started_ms + tick as i64 * TICK.as_millis() as i64,
            "samples": counts.samples as f64 / seconds,
            "refused": counts.refused as f64 / seconds,
            "pushes": counts.pushes as f64 / seconds,
            "syncs": counts.syncs as f64 / seconds,
            "p50": quantile(&counts.latency, 0.5),
            "p99": quantile(&counts.latency, 0.99),
        })
    };
    (history.newest_tick.saturating_sub(SHOWN_TICKS) + 1..=history.newest_tick).map(at).collect()
}

/// The commits of the time that is shown, by the most pushes that they hold.
fn batches(history: &History, stats: &Stats) -> Vec<Value> {
    let counts = history.window(history.newest_tick, SHOWN_TICKS).counts;
    let bounds = stats.batch_requests.iter().map(|&(bound, _)| Some(bound).filter(|&bound| bound < u32::MAX));
    bounds.zip(counts.batches).map(|(bound, commits)| json!({"upTo": bound, "commits": commits})).collect()
}

fn describe_disk(disk: &DiskUse) -> Value {
    let blocks = disk.blocks.iter().map(|block| {
        json!({
            "id": block.id,
            "range": [block.range.min_ms, block.range.max_ms],
            "level": block.level,
            "series": block.series,
            "bytes": block.bytes,
        })
    });
    json!({
        "blocks": blocks.collect::<Value>(),
        "bytes": disk.bytes(),
        "otherBytes": disk.other_bytes,
        "limitBytes": disk.limit_bytes,
        "volumeBytes": disk.volume.total_bytes,
        "freeBytes": disk.volume.available_bytes,
    })
}
