//! PromQL, the query language of Prometheus: a parser and an evaluator.
//!
//! [`syntax::parse`] makes a tree of an expression, and a [`Query`] evaluates it on any [`Storage`]. The results,
//! warnings and errors are those of Prometheus 3.14. Equal input gives equal bits, however many threads ran.
//!
//! The crate knows no storage engine, no HTTP and no Kubernetes.

mod answer;
mod error;
mod eval;
mod histogram;
mod labels;
mod options;
mod query;
mod statistics;
mod storage;
pub mod syntax;

pub use answer::{Answer, Point, Series, Stats, Value};
pub use error::Error;
pub use eval::{MAX_LABELS_BYTES, STACK_BYTES};
pub use histogram::{Bucket, FloatHistogram};
pub use labels::{Labels, METRIC_NAME};
pub use options::{Options, Timing};
pub use query::Query;
pub use storage::{Order, Scratch, Selection, Storage};
