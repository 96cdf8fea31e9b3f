//! Prometheus remote write and remote read on the wire.
