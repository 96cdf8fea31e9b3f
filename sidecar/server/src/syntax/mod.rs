//! The text forms that Prometheus's HTTP API and the command line share.

mod compiler;
mod expression;
mod float;
mod name;
mod scanner;
mod selector;
mod time;

pub use compiler::Compiler;
pub use expression::selectors_in;
pub(crate) use float::Float;
pub use name::unescape_name;
pub(crate) use selector::selects_by_value;
pub use selector::{Selector, parse_selector, parse_selector_with};
pub use time::parse_time_ms;
pub(crate) use time::time_range;

/// Text that cannot be parsed. The message says where and why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SyntaxError(String);
