//! PromQL, the query language of Prometheus.

pub mod syntax;
