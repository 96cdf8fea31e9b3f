//! Finds out which series of two vectors match.

use crate::error::Result;
use crate::eval::context::Context;
use crate::eval::grouping::{Groups, Key, Members};
use crate::eval::memory::Held;
use crate::eval::vector::Vector;
use crate::syntax::Matching;

/// The series of one operand, by match group.
pub(super) struct Side<'q> {
    /// The group of each series.
    pub(super) groups: Held<'q, Vec<u32>>,
    pub(super) members: Members<'q>,
}

impl Side<'_> {
    pub(super) fn group_of(&self, series: usize) -> usize {
        self.groups[series] as usize
    }

    /// The series of `other` that match one of this side's.
    pub(super) fn partners<'o>(&self, series: usize, other: &'o Self) -> &'o [u32] {
        other.members.of(self.group_of(series))
    }

    /// Like `members`, without the series that have no partner in `other`.
    pub(super) fn matched<'q>(&self, context: &'q Context<'q>, other: &Self) -> Result<Members<'q>> {
        let mut groups = context.filled(self.groups.len(), u32::MAX)?;
        let matched = (0..groups.len()).filter(|&series| !self.partners(series, other).is_empty());
        matched.for_each(|series| groups[series] = self.groups[series]);
        Members::new(context, self.members.count(), &groups)
    }
}

pub(super) fn match_key(matching: &Matching) -> Key<'_> {
    Key::new(&matching.labels, matching.is_on)
}

/// Both sides number their groups alike.
pub(super) fn sides<'q>(context: &'q Context<'q>, key: &Key<'_>, vectors: [&dyn Vector; 2]) -> Result<[Side<'q>; 2]> {
    let mut numbering = Groups::new(context)?;
    let [first, second] =
        vectors.map(|vector| numbering.assign(vector.count(), |series| Ok(Some(key.of(&vector.labels(series)?)))));
    let side = |groups: Held<'q, Vec<u32>>| {
        Members::new(context, numbering.count(), &groups).map(|members| Side { groups, members })
    };
    Ok([side(first?)?, side(second?)?])
}
