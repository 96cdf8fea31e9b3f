//! The operator's own metrics. Every label takes its values from a fixed set.

use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    registry: Registry,
    pub leader: Gauge,
    pub reconciles: Counters,
    pub reconcile_duration: Histogram,
    pub api_writes: Counters,
    pub injections: Counters,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("tenantstore_operator"),
            leader: Gauge::default(),
            reconciles: Counters::default(),
            reconcile_duration: Histogram::new(exponential_buckets(0.001, 4.0, 8)),
            api_writes: Counters::default(),
            injections: Counters::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("leader", "1 on the replica that reconciles", metrics.leader.clone());
        registry.register("reconciles", "Reconciliations, by result", metrics.reconciles.clone());
        registry.register("reconcile_duration_seconds", "Time per reconciliation", metrics.reconcile_duration.clone());
        registry.register("api_writes", "Writes to the API server, the Lease aside", metrics.api_writes.clone());
        registry.register("injections", "Pods seen by the webhook, by result", metrics.injections.clone());
        metrics
    }

    pub fn encode(&self) -> String {
        let mut out = String::new();
        text::encode(&mut out, &self.registry).expect("writing to a string cannot fail");
        out
    }
}
