//! The text forms that Prometheus's HTTP API and the command line share.

mod compiler;
mod name;
mod promql;
mod steps;
mod time;

pub use compiler::Compiler;
pub use name::unescape_name;
pub(crate) use name::{Escaping, is_plain_name};
pub use promql::{Selector, parse_expression, parse_selector, parse_selector_with, selectors_in};
pub(crate) use steps::{parse_duration, steps};
pub(crate) use tenantstore_promql::syntax::{Float, selects_by_value};
pub use time::parse_time_ms;
pub(crate) use time::{now_ms, time_range};

/// Text that cannot be parsed. The message says where and why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SyntaxError(String);
