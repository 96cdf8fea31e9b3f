//! Tests of stores. They share one operator and run side by side, each in a namespace of its own.

mod beyond_one_pod;
mod bucket;
mod chart;
mod day_two;
mod security;
mod sidecar;
mod standalone;
mod validation;
