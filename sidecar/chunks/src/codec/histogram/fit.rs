//! Whether a histogram can join a chunk, and in which layout.

use crate::histogram::{CUSTOM_SCHEMA, SpanBuilder};
use crate::{Buckets, Count, CountKind, Histogram, ResetHint, Span};
use std::iter;

/// How the buckets of a sample differ from a chunk's, on one side of zero.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Difference {
    /// The buckets that the chunk lacks.
    pub added: usize,
    /// Whether the sample lacks some of the chunk's.
    pub dropped: bool,
    /// Whether some bucket holds less than before.
    fell: bool,
}

/// Why a sample needs a new chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cut {
    /// The counters started again.
    Reset,
    /// The counts cannot be compared.
    Incomparable,
    /// One is a gauge and the other is not.
    GaugeChange,
}

/// Each bucket that either side has, in rising order, with its count in each.
fn join(old: &Buckets, new: &Buckets) -> impl Iterator<Item = (i64, Option<Count>, Option<Count>)> {
    let (mut old, mut new) = (old.indexed().peekable(), new.indexed().peekable());
    iter::from_fn(move || {
        let index = old.peek().into_iter().chain(new.peek()).map(|(index, _)| *index).min()?;
        let (here, count) = (|bucket: &(i64, Count)| bucket.0 == index, |(_, count)| count);
        Some((index, old.next_if(here).map(count), new.next_if(here).map(count)))
    })
}

fn compare(old: &Buckets, new: &Buckets, kind: CountKind) -> Difference {
    let mut difference = Difference::default();
    if old.spans == new.spans {
        difference.fell = iter::zip(&old.counts, &new.counts).any(|(old, new)| new.is_below(*old, kind));
        return difference;
    }
    for (_, old, new) in join(old, new) {
        match (old, new) {
            (Some(old), Some(new)) => difference.fell |= new.is_below(old, kind),
            (Some(old), None) => {
                difference.dropped = true;
                difference.fell |= !old.is_zero(kind);
            }
            (None, _) => difference.added += 1,
        }
    }
    difference
}

/// Judges `next` after `last`, of the same kind, in a chunk with `header`. Returns how each side differs.
/// The order of the tests decides the next chunk's header, and is Prometheus's.
pub(super) fn judge(header: ResetHint, last: &Histogram, next: &Histogram) -> Result<[Difference; 2], Cut> {
    let (kind, is_gauge) = (last.kind, header == ResetHint::Gauge);
    let cut_if = |condition: bool, cut: Cut| if condition { Err(cut) } else { Ok(()) };
    let reset_if = |fell: bool| cut_if(fell && !is_gauge, Cut::Reset);

    cut_if(is_gauge != (next.hint == ResetHint::Gauge), Cut::GaugeChange)?;
    cut_if(next.hint == ResetHint::Reset, Cut::Reset)?;
    if next.is_stale() {
        return Ok(Default::default());
    }
    cut_if(last.is_stale(), Cut::Incomparable)?;
    reset_if(next.count.is_below(last.count, kind))?;
    cut_if(next.schema != last.schema || next.zero_threshold != last.zero_threshold, Cut::Incomparable)?;
    cut_if(next.schema == CUSTOM_SCHEMA && next.custom_bounds != last.custom_bounds, Cut::Reset)?;
    reset_if(next.zero_count.is_below(last.zero_count, kind))?;
    let sides = [compare(&last.positive, &next.positive, kind), compare(&last.negative, &next.negative, kind)];
    reset_if(sides.iter().any(|side| side.fell))?;
    Ok(sides)
}

/// The fewest spans that cover the buckets of both. `None`: they lie too far apart.
pub(super) fn union(old: &Buckets, new: &Buckets) -> Option<Vec<Span>> {
    let (mut builder, mut spans) = (SpanBuilder::default(), Vec::new());
    join(old, new).try_for_each(|(index, ..)| builder.add(index, &mut spans))?;
    Some(spans)
}

/// Calls `visit` with each count of `layout` and the count that `sample` has for that bucket, or zero.
#[inline]
pub(super) fn align(layout: &mut Buckets, sample: &Buckets, mut visit: impl FnMut(&mut Count, Count)) {
    if layout.spans == sample.spans && layout.counts.len() == sample.counts.len() {
        return iter::zip(&mut layout.counts, &sample.counts).for_each(|(old, new)| visit(old, *new));
    }
    let mut counts = std::mem::take(&mut layout.counts);
    let mut present = sample.indexed().peekable();
    for (old, index) in iter::zip(&mut counts, layout.runs().flatten()) {
        visit(old, present.next_if(|bucket| bucket.0 == index).map_or(Count::default(), |(_, count)| count));
    }
    layout.counts = counts;
}
