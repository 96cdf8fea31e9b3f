//! `and`, `or` and `unless`. Of the side that decides, only the steps at which each match group is present are kept.

use super::sides::{Side, match_key, sides};
use crate::error::Result;
use crate::eval::context::Context;
use crate::eval::fold::Presence;
use crate::eval::relabel::{Clash, distinct};
use crate::eval::vector::{BoxedVector, Cached, Chain, Subset, map_rows};
use crate::syntax::Matching;

/// Keeps the samples of `input` at which their group is present, or those at which it is not.
fn masked<'q>(input: BoxedVector<'q>, side: Side<'q>, presence: Presence<'q>, keeps_present: bool) -> BoxedVector<'q> {
    let groups = side.groups;
    map_rows(input, move |row, _, _, series| {
        match presence.of(groups[series] as usize) {
            Some(marks) => row.retain(|step| marks[step] == keeps_present),
            None => row.retain(|_| !keeps_present),
        }
        Ok(())
    })
}

/// `and` if `keeps_matches`, and else `unless`.
pub(super) fn filter<'q>(
    context: &'q Context<'q>,
    matching: &Matching,
    [left, right]: [BoxedVector<'q>; 2],
    steps: usize,
    keeps_matches: bool,
) -> Result<BoxedVector<'q>> {
    let [left_side, right_side] = sides(context, &match_key(matching), [&*left, &*right])?;
    right.drain(context, steps, |series| right_side.partners(series, &left_side).is_empty())?;
    let presence = Presence::new(context, &*right, steps, &right_side.matched(context, &left_side)?)?;
    if !keeps_matches {
        return Ok(masked(left, left_side, presence, false));
    }
    let kept = Subset::new(context, left, steps, |series| presence.of(left_side.group_of(series)).is_some())?;
    let mut groups = context.list();
    kept.positions().try_for_each(|series| groups.push(left_side.groups[series], 0))?;
    Ok(masked(Box::new(kept), Side { groups, ..left_side }, presence, true))
}

pub(super) fn union<'q>(
    context: &'q Context<'q>,
    matching: &Matching,
    [left, right]: [BoxedVector<'q>; 2],
    steps: usize,
) -> Result<BoxedVector<'q>> {
    if left.count() == 0 || right.count() == 0 {
        return Ok(if left.count() == 0 { right } else { left });
    }
    let [left_side, right_side] = sides(context, &match_key(matching), [&*left, &*right])?;
    let matched = left_side.matched(context, &right_side)?;
    if matched.series_count() == 0 {
        return Ok(Box::new(Chain::new(left, right)));
    }
    let mut left = Cached::new(context, left, steps);
    left.keep(context, |series| !left_side.partners(series, &right_side).is_empty())?;
    let presence = Presence::new(context, &left, steps, &matched)?;
    let right = masked(right, right_side, presence, false);
    distinct(context, Box::new(Chain::new(Box::new(left), right)), Clash::AtOneStep)
}
