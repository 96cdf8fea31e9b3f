//! The `fill` modifiers. They add a series to a match group, for the steps at which only the other side has a sample.

use super::sides::{Side, sides};
use crate::error::Result;
use crate::eval::context::Context;
use crate::eval::fold::Presence;
use crate::eval::grouping::Key;
use crate::eval::vector::{BoxedVector, Chain, Table, Vector};

/// Gives each operand the series that its value stands in for, if it has such a value.
pub(super) fn filled<'q>(
    context: &'q Context<'q>,
    key: &Key<'_>,
    operands: [BoxedVector<'q>; 2],
    values: [Option<f64>; 2],
    steps: usize,
) -> Result<[BoxedVector<'q>; 2]> {
    let tables = [Table::collect(context, &*operands[0], steps)?, Table::collect(context, &*operands[1], steps)?];
    let sides = sides(context, key, [&tables[0], &tables[1]])?;
    let presence = |own: usize| Presence::new(context, &tables[own], steps, &sides[own].members);
    let presence = [presence(0)?, presence(1)?];
    let stand_ins = |own: usize| {
        let (mut table, mut worker, other) = (Table::new(context), context.worker(), 1 - own);
        let Side { members, .. } = &sides[other];
        for (group, value) in (0..members.count()).zip(values[own].into_iter().cycle()) {
            let Some(&partner) = members.of(group).first() else { continue };
            worker.with_row(steps, |row, _| {
                let missing =
                    (0..steps).filter(|&step| presence[other].has(group, step) && !presence[own].has(group, step));
                missing.for_each(|step| row.floats[step] = value);
                table.push(context.store_series(key.of(&tables[other].labels(partner as usize)?), row)?)
            })?;
        }
        Result::<_>::Ok(table)
    };
    let ([first_added, second_added], [first, second]) = ([stand_ins(0)?, stand_ins(1)?], tables);
    let chain = |own, added| Box::new(Chain::new(Box::new(own), Box::new(added))) as BoxedVector<'q>;
    Ok([chain(first, first_added), chain(second, second_added)])
}
