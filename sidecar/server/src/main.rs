//! A durable per-tenant metrics store for Prometheus remote write and remote read.

fn main() {}
