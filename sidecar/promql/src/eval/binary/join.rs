//! Arithmetic and comparisons between two vectors.
//!
//! The pairs are planned on labels alone. A series that is in one pair is evaluated when that pair is, so a join of two
//! large vectors holds neither. Only series that several pairs need, or that could break a rule of matching, are kept.
//!
//! The side whose labels the result takes is the "many" side, and the other the "one" side.

use super::fill::filled;
use super::operator::Operator;
use super::sides::{Side, match_key, sides};
use crate::error::{Error, Result};
use crate::eval::annotations::Notes;
use crate::eval::context::{Context, Worker};
use crate::eval::fold::Presence;
use crate::eval::grouping::{Key, Members};
use crate::eval::memory::Held;
use crate::eval::relabel::{Clash, join_equals};
use crate::eval::row::{Row, StoredRow};
use crate::eval::vector::{BoxedVector, Cached, Vector};
use crate::labels::{Labels, is_metadata};
use crate::syntax::{Binary, Cardinality, Matching, Span};
use std::ops::Range;

/// The series of one match group of the "one" side that give the same included labels, as one.
struct Partner<'q> {
    /// The first of them.
    series: u32,
    /// Their samples, if the group has other series. No two of those have a sample at the same step.
    joined: Option<StoredRow<'q>>,
}

#[derive(Clone, Copy)]
struct Pair {
    many: u32,
    partner: u32,
}

/// What becomes of the metric name of the "many" side.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Name {
    Kept,
    Dropped,
    /// It goes from the final result.
    DroppedLater,
}

struct Join<'q> {
    operator: Operator,
    matching: &'q Matching,
    key: Key<'q>,
    many: Cached<'q>,
    one: Cached<'q>,
    partners: Held<'q, Vec<Partner<'q>>>,
    pairs: Held<'q, Vec<Pair>>,
    name: Name,
    steps: usize,
    span: Span,
}

pub(super) fn join<'q>(
    context: &'q Context<'q>,
    (binary, matching): (&'q Binary, &'q Matching),
    [left, right]: [BoxedVector<'q>; 2],
    steps: usize,
    span: Span,
) -> Result<BoxedVector<'q>> {
    let (is_swapped, key) = (matching.cardinality == Cardinality::OneToMany, match_key(matching));
    let mut operands = if is_swapped { [right, left] } else { [left, right] };
    // In Prometheus `fill_left` is for the "many" side, also under `group_right`.
    let fills = [matching.fill_left, matching.fill_right];
    if fills.iter().any(Option::is_some) {
        operands = filled(context, &key, operands, fills, steps)?;
    }
    let [many_side, one_side] = sides(context, &key, [&*operands[0], &*operands[1]])?;
    let [many, one] = operands.map(|operand| Cached::new(context, operand, steps));
    let operator = Operator::new(binary, is_swapped);
    let name = match operator.drops_name() {
        true if binary.returns_bool && context.options.delays_name_removal => Name::DroppedLater,
        true => Name::Dropped,
        false => Name::Kept,
    };
    let (partners, pairs) = (context.list(), context.list());
    let mut join = Join { operator, matching, key, many, one, partners, pairs, name, steps, span };

    let is_shared =
        |series| one_side.partners(series, &one_side).len() > 1 || one_side.partners(series, &many_side).len() > 1;
    join.one.keep(context, is_shared)?;
    join.check_one_side(context, &one_side)?;
    let partners = join.find_partners(context, &many_side, &one_side)?;
    join.many.keep(context, |series| partners[many_side.group_of(series)].len() > 1)?;
    join.find_pairs(context, &many_side, &partners)?;
    join.one.drain(context, |series| one_side.partners(series, &many_side).is_empty())?;
    join.many.drain(context, |series| many_side.partners(series, &one_side).is_empty())?;

    let equals = Members::by(context, join.count(), |pair| join.labels(pair))?;
    join.check_many_side(context, &many_side, &equals)?;
    Ok(join_equals(Box::new(join), equals, Clash::AtOneStep))
}

impl<'q> Join<'q> {
    fn is_one_to_one(&self) -> bool {
        self.matching.cardinality == Cardinality::OneToOne
    }

    fn kept<'s>(side: &'s Cached<'q>, series: u32) -> &'s StoredRow<'q> {
        side.kept(series as usize).expect("the plan has kept the series")
    }

    /// Fails if two series of a group have a sample at a step at which the other side has any.
    fn check_one_side(&self, context: &'q Context<'q>, side: &Side<'_>) -> Result<()> {
        let (mut other_side, mut owners) = (None, context.filled(self.steps, None)?);
        for group in side.members.crowded() {
            context.storage.check()?;
            for &series in group {
                for (step, _) in Self::kept(&self.one, series).samples() {
                    let Some(owner) = owners[step].replace(series).filter(|owner| group.binary_search(owner).is_ok())
                    else {
                        continue;
                    };
                    if other_side.is_none() {
                        other_side = Some(Presence::of_all(context, &self.many, self.steps)?);
                    }
                    if other_side.as_ref().is_some_and(|other_side| other_side.has(0, step)) {
                        return Err(self.duplicate_error([owner, series])?);
                    }
                }
            }
        }
        Ok(())
    }

    fn duplicate_error(&self, series: [u32; 2]) -> Result<Error> {
        let labels = [self.one.labels(series[0] as usize)?, self.one.labels(series[1] as usize)?];
        let (group, mut texts) = (self.key.of(&labels[0]), labels.map(|labels| labels.to_string()));
        texts.sort();
        let side = if self.matching.cardinality == Cardinality::OneToMany { "left" } else { "right" };
        Ok(Error::execution(format_args!(
            "found duplicate series for the match group {group} on the {side} hand-side of the operation: [{}];\
             many-to-many matching not allowed: matching labels must be unique on one side",
            texts.join(", ")
        )))
    }

    /// Fills `partners`, and returns where those of each match group are.
    fn find_partners(
        &mut self,
        context: &'q Context<'q>,
        many: &Side<'_>,
        one: &Side<'_>,
    ) -> Result<Held<'q, Vec<Range<u32>>>> {
        let (mut places, mut worker) = (context.list(), context.worker());
        let included = Key::new(&self.matching.included, true);
        for group in 0..one.members.count() {
            let start = self.partners.len() as u32;
            match one.members.of(group) {
                _ if many.members.of(group).is_empty() => {}
                &[series] => self.partners.push(Partner { series, joined: None }, 0)?,
                all => {
                    let digest = |&series: &u32| Ok((included.of(&self.one.labels(series as usize)?).digest(), series));
                    let mut all = all.iter().map(digest).collect::<Result<Vec<_>>>()?;
                    all.sort_unstable();
                    for alike in all.chunk_by(|a, b| a.0 == b.0) {
                        let joined = worker.with_row(self.steps, |row, _| {
                            let samples = alike.iter().flat_map(|&(_, series)| Self::kept(&self.one, series).samples());
                            samples.for_each(|(step, sample)| row.set(step, Some(sample)));
                            context.store(row)
                        })?;
                        self.partners.push(Partner { series: alike[0].1, joined: Some(joined) }, 0)?;
                    }
                }
            }
            places.push(start..self.partners.len() as u32, 0)?;
        }
        Ok(places)
    }

    fn find_pairs(&mut self, context: &'q Context<'q>, side: &Side<'_>, partners: &[Range<u32>]) -> Result<()> {
        let mut worker = context.worker();
        for many in 0..self.many.count() {
            let candidates = partners[side.group_of(many)].clone();
            worker.count_work(candidates.len())?;
            for partner in candidates {
                // Series that come and go would otherwise make pairs of all that ever were in a group.
                let lives = self.many.kept(many).zip(self.partners[partner as usize].joined.as_ref());
                if lives.is_none_or(|(a, b)| a.steps().start.max(b.steps().start) < a.steps().end.min(b.steps().end)) {
                    self.pairs.push(Pair { many: many as u32, partner }, 0)?;
                }
            }
        }
        Ok(())
    }

    /// Fails if two series of the "many" side compete for one result at a step, even if a comparison drops them.
    fn check_many_side(&mut self, context: &'q Context<'q>, side: &Side<'_>, equals: &Members<'_>) -> Result<()> {
        let mut rivals = context.list();
        for (labels, pairs) in (0..equals.count()).map(|labels| (labels as u32, equals.of(labels))) {
            for &pair in pairs {
                let many = self.pairs[pair as usize].many as usize;
                let possible_rivals = if self.is_one_to_one() { side.partners(many, side) } else { pairs };
                if possible_rivals.len() > 1 {
                    rivals.push(((side.groups[many], if self.is_one_to_one() { 0 } else { labels }), pair), 0)?;
                }
            }
        }
        if rivals.is_empty() {
            return Ok(());
        }
        rivals.sort_unstable();
        let contests = || rivals.chunk_by(|a, b| a.0 == b.0).filter(|contest| contest.len() > 1);
        let mut is_rival = context.filled(self.many.count(), false)?;
        contests().flatten().for_each(|&(_, pair)| is_rival[self.pairs[pair as usize].many as usize] = true);
        self.many.keep(context, |series| is_rival[series])?;
        let mut winners = context.filled(self.steps, None)?;
        for &(contest, pair) in contests().flatten() {
            context.storage.check()?;
            let Pair { many, partner } = self.pairs[pair as usize];
            let partner = &self.partners[partner as usize];
            let other = partner.joined.as_ref().unwrap_or_else(|| Self::kept(&self.one, partner.series));
            for (step, own) in Self::kept(&self.many, many).samples() {
                if other.get(step).is_some_and(|other| self.operator.accepts(&own, &other))
                    && winners[step].replace(contest) == Some(contest)
                {
                    return Err(Error::execution(if self.is_one_to_one() {
                        "multiple matches for labels: many-to-one matching must be explicit (group_left/group_right)"
                    } else {
                        "multiple matches for labels: grouping labels must ensure unique matches"
                    }));
                }
            }
        }
        Ok(())
    }
}

impl Vector for Join<'_> {
    fn count(&self) -> usize {
        self.pairs.len()
    }

    fn labels(&self, pair: usize) -> Result<Labels> {
        let (Pair { many, partner }, is_dropped) = (self.pairs[pair], self.name == Name::Dropped);
        let own = self.many.labels(many as usize)?;
        let is_kept = |name: &str| !self.is_one_to_one() || self.key.lists(name) == self.matching.is_on;
        let mut labels = own.filtered(|name| is_kept(name) && !(is_dropped && is_metadata(name)));
        if !self.matching.included.is_empty() {
            let other = self.one.labels(self.partners[partner as usize].series as usize)?;
            labels = self.matching.included.iter().fold(labels, |labels, name| labels.with(name, other.get(name)));
        }
        Ok(labels.dropping_name(self.name == Name::DroppedLater || (own.drops_name && !is_dropped)))
    }

    fn evaluate(&self, pair: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
        let Pair { many, partner } = self.pairs[pair];
        let partner = &self.partners[partner as usize];
        self.many.evaluate(many as usize, row, worker)?;
        worker.with_row(self.steps, |other, worker| {
            match &partner.joined {
                Some(joined) => joined.copy_to(other),
                None => self.one.evaluate(partner.series as usize, other, worker)?,
            }
            if row.is_mixed() || other.is_mixed() || self.operator.is_trim() {
                let mut notes = Notes::default();
                worker.cover_row(other)?;
                self.operator.on_samples(row, |step| other.get(step), &mut notes);
                worker.note(notes, self.span);
            } else {
                self.operator.on_floats(&mut row.floats, &other.floats);
            }
            worker.cover_row(row)
        })
    }

    fn has_one_metric(&self) -> bool {
        (self.name == Name::Dropped || self.many.has_one_metric())
            && !self.matching.included.iter().any(|name| is_metadata(name))
    }
}
