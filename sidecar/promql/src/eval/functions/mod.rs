//! Functions of instant vectors.

pub(crate) mod absent;
pub(crate) mod distribution;
pub(crate) mod info;
pub(crate) mod labels;
pub(crate) mod math;
pub(crate) mod sort;
