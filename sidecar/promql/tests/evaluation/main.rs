//! What must hold of every evaluation, on series in memory. The values of single expressions are checked by the scripts
//! of the conformance runner.

mod equivalence;
mod limits;
mod pairs;
mod support;
