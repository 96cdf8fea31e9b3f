//! The text forms that Prometheus's HTTP API and the command line share.

mod compiler;
mod expression;
mod float;
mod name;
mod scanner;
mod selector;
mod time;

pub(crate) use compiler::Compiler;
pub(crate) use expression::selectors_in;
pub(crate) use float::Float;
pub(crate) use name::unescape_name;
pub(crate) use selector::{Selector, parse_selector, parse_selector_with, selects_by_value};
pub(crate) use time::{parse_time_ms, time_range};

/// Text that cannot be parsed. The message says where and why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct SyntaxError(String);
