//! The text of a node, apart from the expressions within it.

use crate::syntax::duration::with_units;
use crate::syntax::lexer::{Kind, is_name_char};
use crate::syntax::{
    Aggregate, At, Binary, BinaryOp, Cardinality, Duration, DurationKind, Float, Matching, Number, Quoted, Selector,
    Sign, Subquery,
};
use std::fmt::{self, Display, Formatter, from_fn};
use tenantstore_matcher::Matcher;

pub fn number(number: Number) -> impl Display {
    from_fn(move |f| match number.is_duration {
        true => with_units(number.milliseconds()).fmt(f),
        false => Float::plain(number.value).fmt(f),
    })
}

/// A binary operator and its modifiers, with a space on each side.
pub fn operator(binary: &Binary) -> impl Display {
    from_fn(|f| {
        write!(f, " {} {}", binary.op.symbol(), if binary.returns_bool { "bool " } else { "" })?;
        binary.matching.iter().try_for_each(|modifiers| matching(f, modifiers))
    })
}

fn matching(f: &mut Formatter<'_>, matching: &Matching) -> fmt::Result {
    let group = match matching.cardinality {
        Cardinality::ManyToOne => Some("group_left"),
        Cardinality::OneToMany => Some("group_right"),
        Cardinality::OneToOne | Cardinality::ManyToMany => None,
    };
    if matching.is_on || !matching.labels.is_empty() || group.is_some() {
        labels(f, if matching.is_on { "on" } else { "ignoring" }, &matching.labels)?;
    }
    if let Some(group) = group {
        labels(f, group, &matching.included)?;
    }
    let mut fill = |name, value: Option<f64>| value.map_or(Ok(()), |it| write!(f, "{name} ({}) ", Float::compact(it)));
    if matching.fill_left == matching.fill_right {
        return fill("fill", matching.fill_left);
    }
    fill("fill_left", matching.fill_left)?;
    fill("fill_right", matching.fill_right)
}

/// What comes before an aggregation's arguments.
pub fn aggregator(aggregate: &Aggregate) -> impl Display {
    from_fn(|f| {
        f.write_str(aggregate.op.name())?;
        match aggregate.is_without {
            true => labels(f, " without", &aggregate.labels),
            false if aggregate.labels.is_empty() => Ok(()),
            false => labels(f, " by", &aggregate.labels),
        }
    })
}

fn labels(f: &mut Formatter<'_>, keyword: &str, names: &[String]) -> fmt::Result {
    write!(f, "{keyword} (")?;
    for (index, name) in names.iter().enumerate() {
        f.write_str(if index == 0 { "" } else { ", " })?;
        if is_plain(name) && Kind::of_word(name).can_name_label() { name.fmt(f) } else { Quoted(name).fmt(f) }?;
    }
    f.write_str(") ")
}

fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit()) && name.chars().all(is_name_char)
}

fn matcher(matcher: &Matcher) -> String {
    let (name, symbol, value) = (matcher.name(), matcher.kind().symbol(), Quoted(matcher.value()));
    if is_plain(name) { format!("{name}{symbol}{value}") } else { format!("{}{symbol}{value}", Quoted(name)) }
}

pub fn selector(selector: &Selector, next: Option<BinaryOp>) -> impl Display {
    from_fn(move |f| {
        let Selector { name, matchers, range, shift, extension } = selector;
        let mut in_braces: Vec<_> = matchers.iter().rev().skip(usize::from(name.is_some())).map(matcher).collect();
        in_braces.sort_unstable();
        f.write_str(name.as_deref().unwrap_or_default())?;
        if name.is_none() || !in_braces.is_empty() {
            write!(f, "{{{}}}", in_braces.join(","))?;
        }
        let extension = from_fn(|f| extension.map_or(Ok(()), |extension| write!(f, " {}", extension.name())));
        match range {
            Some(range) => write!(f, "[{}]{extension}{}", whole(range), at(shift.at))?,
            None => write!(f, "{}{extension}", at(shift.at))?,
        }
        shift.offset.iter().try_for_each(|duration| offset(f, duration, next))
    })
}

pub fn subquery_suffix(subquery: &Subquery, next: Option<BinaryOp>) -> impl Display {
    from_fn(move |f| {
        write!(f, "[{}:", whole(&subquery.range))?;
        subquery.step.iter().try_for_each(|step| whole(step).fmt(f))?;
        write!(f, "]{}", at(subquery.shift.at))?;
        subquery.shift.offset.iter().try_for_each(|duration| offset(f, duration, next))
    })
}

fn at(at: Option<At>) -> impl Display {
    from_fn(move |f| match at {
        Some(At::Time(ms)) => write!(f, " @ {:.3}", ms as f64 / 1000.0),
        Some(At::Start) => f.write_str(" @ start()"),
        Some(At::End) => f.write_str(" @ end()"),
        None => Ok(()),
    })
}

/// An offset that starts with a parenthesis or two signs takes in the arithmetic after it, and no other does. Where
/// that would change the meaning, it gets parentheses, or a `+` before them.
fn offset(f: &mut Formatter<'_>, duration: &Duration, next: Option<BinaryOp>) -> fmt::Result {
    let text = whole(duration).to_string();
    let reads_on = text.starts_with('(') || text.starts_with("--");
    let is_one_term = match &duration.kind {
        DurationKind::Binary(..) => false,
        DurationKind::Unary(_, inner) => !matches!(inner.kind, DurationKind::Binary(..) | DurationKind::Unary(..)),
        _ => true,
    };
    let needs_end = next.is_some_and(BinaryOp::is_for_durations) && (reads_on || !is_one_term);
    let sign = if needs_end { "+" } else { "" };
    if is_one_term || reads_on && !needs_end {
        write!(f, " offset {sign}{text}")
    } else {
        write!(f, " offset {sign}({text})")
    }
}

/// A range, a step or an offset. A lone number gets units, unless it is less than the smallest.
fn whole(duration: &Duration) -> impl Display {
    from_fn(|f| match duration.literal().map(Number::milliseconds) {
        Some(0) | None => duration.fmt(f),
        Some(ms) => with_units(ms).fmt(f),
    })
}

impl Display for Duration {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.kind {
            DurationKind::Number(literal) => number(*literal).fmt(f),
            DurationKind::Step => f.write_str("step()"),
            DurationKind::Range => f.write_str("range()"),
            DurationKind::Paren(inner) => write!(f, "({inner})"),
            DurationKind::Unary(Sign::Plus, inner) => inner.fmt(f),
            DurationKind::Unary(Sign::Minus, inner) => write!(f, "-{inner}"),
            DurationKind::Binary(op, left, right) => write!(f, "{left} {} {right}", op.symbol()),
            DurationKind::Min(left, right) => write!(f, "min_of({left}, {right})"),
            DurationKind::Max(left, right) => write!(f, "max_of({left}, {right})"),
        }
    }
}
