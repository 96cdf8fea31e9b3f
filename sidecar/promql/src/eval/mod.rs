//! The evaluator.
//!
//! It plans on labels, and then computes one series at a time at all steps. `plan` turns each node of the syntax tree
//! into a [`vector::Vector`], which names its series and computes any of them on demand. Selectors, functions and
//! operators compute nothing until they are asked. Aggregations ask for each series of their input at once, on all free
//! cores, and keep only their results.

mod aggregate;
mod annotations;
mod binary;
mod context;
mod fold;
mod functions;
mod grouping;
mod interpolation;
mod memory;
mod parallel;
mod plan;
mod relabel;
mod row;
mod samples;
mod select;
mod steps;
mod vector;
mod window;

pub use functions::labels::MAX_LABELS_BYTES;
pub use parallel::STACK_BYTES;
pub(crate) use plan::{Clock, evaluate};
