//! PromQL over HTTP: the answers are a real Prometheus's, and real clients can use them.

mod answer;
mod clients;
mod compliance;
mod grafana;
mod known;
mod pair;
mod panel;
mod random;
mod real_world;
