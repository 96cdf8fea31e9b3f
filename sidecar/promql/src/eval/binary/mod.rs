//! Binary operators.

mod fill;
mod join;
mod operator;
mod set;
mod sides;

pub(crate) use operator::Operator;

use super::annotations::Notes;
use super::context::Context;
use super::memory::Held;
use super::relabel::{Clash, drop_name};
use super::vector::{BoxedVector, map_rows};
use crate::error::Result;
use crate::syntax::{Binary, BinaryOp, Matching, Span};

/// A vector and a scalar, in either order.
pub(crate) fn with_scalar<'q>(
    context: &'q Context<'q>,
    operator: Operator,
    vector: BoxedVector<'q>,
    scalar: Held<'q, Vec<f64>>,
    span: Span,
) -> Result<BoxedVector<'q>> {
    let combined = map_rows(vector, move |row, worker, _, _| {
        if row.is_mixed() || operator.is_trim() {
            let mut notes = Notes::default();
            operator.on_samples(row, |step| Some(scalar[step].into()), &mut notes);
            worker.note(notes, span);
        } else {
            operator.on_floats(&mut row.floats, &scalar);
        }
        Ok(())
    });
    if operator.drops_name() { drop_name(context, combined, Clash::AtOneStep) } else { Ok(combined) }
}

/// Two vectors.
pub(crate) fn of_vectors<'q>(
    context: &'q Context<'q>,
    (binary, matching): (&'q Binary, &'q Matching),
    [left, right]: [BoxedVector<'q>; 2],
    steps: usize,
    span: Span,
) -> Result<BoxedVector<'q>> {
    match binary.op {
        BinaryOp::And | BinaryOp::Unless => {
            set::filter(context, matching, [left, right], steps, binary.op == BinaryOp::And)
        }
        BinaryOp::Or => set::union(context, matching, [left, right], steps),
        _ => join::join(context, (binary, matching), [left, right], steps, span),
    }
}
