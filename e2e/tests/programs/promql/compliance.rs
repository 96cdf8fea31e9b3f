//! The queries of the PromQL compliance suite, on series like those of its demo service.

use std::fs;

use fastrand::Rng;
use serde_json::Value;
use tenantstore_e2e::messages::TimeSeries;

use super::panel::{MIDNIGHT_MS, Panel, Times, given};
use crate::fixtures::{MINUTE, STALE};

const SCRAPE_MS: i64 = 5_000;
const SCRAPES: i64 = 55 * MINUTE / SCRAPE_MS;
const START_MS: i64 = MIDNIGHT_MS - 40 * MINUTE;
const BOUNDS: [&str; 6] = ["0.001", "0.01", "0.1", "1", "10", "+Inf"];

/// One process of the demo service.
struct Instance {
    address: String,
    cpu_seconds: [f64; 3],
    /// For each path, the requests in each bucket.
    requests: [[f64; BOUNDS.len()]; 2],
    disk_bytes: f64,
    last_success: f64,
}

impl Instance {
    fn new(port: u16) -> Self {
        let (address, last_success) = (format!("demo.promlabs.com:{port}"), (START_MS / 1000) as f64);
        Self { address, cpu_seconds: [0.0; 3], requests: Default::default(), disk_bytes: 1e10, last_success }
    }

    fn scrape(&mut self, rng: &mut Rng, time_ms: i64) -> Vec<TimeSeries> {
        if rng.u16(..200) == 0 {
            (self.cpu_seconds, self.requests) = Default::default();
        }
        if rng.u8(..20) == 0 {
            self.last_success = time_ms as f64 / 1000.0;
        }
        self.disk_bytes += f64::from(rng.i32(-100_000..2_000_000));

        let mut all = Vec::new();
        let mut add = |name, labels: &[(&str, &str)], value| {
            let mut labels = [&[("__name__", name), ("instance", &*self.address), ("job", "demo")], labels].concat();
            labels.sort();
            all.push(TimeSeries::floats(&labels, [(time_ms, value)]));
        };
        add("demo_num_cpus", &[], 4.0);
        add("demo_disk_usage_bytes", &[], self.disk_bytes);
        add("demo_batch_last_success_timestamp_seconds", &[], self.last_success);
        match time_ms / SCRAPE_MS % 24 {
            ..12 => add("demo_intermittent_metric", &[], 1.0),
            12 => add("demo_intermittent_metric", &[], STALE),
            _ => {}
        }
        for kind in ["buffers", "cached", "free", "used"] {
            add("demo_memory_usage_bytes", &[("type", kind)], f64::from(rng.u32(100_000_000..4_000_000_000)));
        }
        for (mode, seconds) in ["idle", "system", "user"].into_iter().zip(&mut self.cpu_seconds) {
            *seconds += rng.f64() * 10.0;
            add("demo_cpu_usage_seconds_total", &[("mode", mode)], *seconds);
        }
        for (path, buckets) in ["/api/bar", "/api/foo"].into_iter().zip(&mut self.requests) {
            let mut count = 0.0;
            for (bound, bucket) in BOUNDS.into_iter().zip(buckets) {
                *bucket += f64::from(rng.u8(..6));
                count += *bucket;
                add("demo_api_request_duration_seconds_bucket", &[("le", bound), ("path", path)], count);
            }
            add("demo_api_request_duration_seconds_count", &[("path", path)], count);
            add("demo_api_request_duration_seconds_sum", &[("path", path)], count * 0.37);
        }
        all
    }
}

#[test]
#[ignore = "needs a folder of queries: `make differential`"]
fn the_compliance_queries_get_the_answers_of_prometheus() {
    let lines = fs::read_to_string(given("compliance/expanded.jsonl")).unwrap();
    let (mut rng, mut instances) = (Rng::with_seed(1), [10_000, 10_001, 10_002].map(Instance::new));
    let round = |scrape| {
        let shifted = instances.iter_mut().zip([0, 1_234, 3_071]);
        shifted.flat_map(|(own, shift_ms)| own.scrape(&mut rng, START_MS + scrape * SCRAPE_MS + shift_ms)).collect()
    };
    let mut panel = Panel::with_rounds((0..SCRAPES).map(round).collect());

    let (start_ms, end_ms) = (MIDNIGHT_MS - 6 * MINUTE, MIDNIGHT_MS + 4 * MINUTE);
    for line in lines.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        for times in [Times::Range { start_ms, end_ms, step_ms: 10_000 }, Times::Instant(end_ms)] {
            panel.compare(case["query"].as_str().unwrap(), times);
        }
    }
    let tally = panel.finish();
    assert!(tally.with_values * 10 > tally.asked * 8, "{tally}");
}
