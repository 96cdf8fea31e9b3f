//! Turns selectors into series ids, for the head and for blocks alike.
//!
//! An index lists only the labels that series have. So each matcher is tried on the value of a series that lacks its
//! label, and the index is asked for the series on which the verdict differs. If the matcher refuses the absent value
//! those are all that it accepts, and otherwise they are all that it refuses.

use crate::{Damage, LabelSet};
use roaring::RoaringBitmap;
use tenantstore_matcher::{Matcher, Pattern};

/// The series that have each label.
pub(crate) trait PostingsIndex {
    /// Every series.
    fn all(&mut self) -> Result<RoaringBitmap, Damage>;

    /// Adds the series whose label `name` is `value`.
    fn add_value(&mut self, name: &str, value: &str, into: &mut RoaringBitmap) -> Result<(), Damage>;

    /// Keeps only the series whose label `name` is `value`.
    fn retain_value(&mut self, name: &str, value: &str, series: &mut RoaringBitmap) -> Result<(), Damage> {
        let mut listed = RoaringBitmap::new();
        self.add_value(name, value, &mut listed).map(|()| *series &= listed)
    }

    /// About how much work [`Self::add_value`] is, where that differs much between values.
    fn cost(&self, _name: &str, _value: &str) -> u64 {
        0
    }

    /// Adds the series that have the label `name` with a value that `keep` accepts. It accepts only values that start
    /// with `prefix`.
    fn add_matching(
        &mut self,
        name: &str,
        prefix: &str,
        keep: &dyn Fn(&str) -> bool,
        into: &mut RoaringBitmap,
    ) -> Result<(), Damage>;
}

/// The series that meet all matchers of any selector. No selectors select every series, and a selector without
/// matchers selects none. A series that lacks a label has the value in `external`, or else `""`.
pub(crate) fn resolve(
    index: &mut dyn PostingsIndex,
    selectors: &[Vec<Matcher>],
    external: &LabelSet,
) -> Result<RoaringBitmap, Damage> {
    if selectors.is_empty() {
        return index.all();
    }
    let mut union = RoaringBitmap::new();
    for matchers in selectors.iter().filter(|matchers| !matchers.is_empty()) {
        union |= intersect(index, matchers, external)?;
    }
    Ok(union)
}

/// Where to find the values on which a matcher's verdict differs from that on the absent value.
enum Exceptions<'a> {
    Listed(&'a [String]),
    Matching(&'a Pattern),
    NotMatching(&'a Pattern),
}

struct Step<'a> {
    name: &'a str,
    accepts_absent: bool,
    exceptions: Exceptions<'a>,
}

impl<'a> Step<'a> {
    fn new(matcher: &'a Matcher, external: &LabelSet) -> Self {
        let (name, pattern) = (matcher.name(), matcher.pattern());
        let absent = external.get(name).unwrap_or("");
        let exceptions = match pattern.matches(absent) {
            false => pattern.values().map_or(Exceptions::Matching(pattern), Exceptions::Listed),
            true if pattern.matches_every_value() => Exceptions::Listed(&[]),
            true => Exceptions::NotMatching(pattern),
        };
        Self { name, accepts_absent: matcher.matches(absent), exceptions }
    }

    /// Steps that narrow come before those that subtract, and among them look-ups before scans, the cheapest first.
    fn order(&self, index: &dyn PostingsIndex) -> (bool, u8, u64) {
        let (effort, lookups) = match self.exceptions {
            Exceptions::Listed(values) => (0, values.iter().map(|value| 1 + index.cost(self.name, value)).sum()),
            Exceptions::Matching(pattern) if !pattern.prefix().is_empty() => (1, 0),
            Exceptions::Matching(pattern) if !pattern.matches_every_value() => (2, 0),
            Exceptions::Matching(_) | Exceptions::NotMatching(_) => (3, 0),
        };
        (self.accepts_absent, effort, lookups)
    }

    fn exceptional_series(&self, index: &mut dyn PostingsIndex) -> Result<RoaringBitmap, Damage> {
        let mut series = RoaringBitmap::new();
        match self.exceptions {
            Exceptions::Listed(values) => {
                for value in values.iter().filter(|value| !value.is_empty()) {
                    index.add_value(self.name, value, &mut series)?;
                }
            }
            Exceptions::Matching(pattern) => {
                index.add_matching(self.name, pattern.prefix(), &|value| pattern.matches(value), &mut series)?;
            }
            Exceptions::NotMatching(pattern) => {
                index.add_matching(self.name, "", &|value| !pattern.matches(value), &mut series)?;
            }
        }
        Ok(series)
    }
}

fn intersect(
    index: &mut dyn PostingsIndex,
    matchers: &[Matcher],
    external: &LabelSet,
) -> Result<RoaringBitmap, Damage> {
    let mut steps: Vec<Step<'_>> = matchers.iter().map(|matcher| Step::new(matcher, external)).collect();
    if steps.len() > 1 {
        steps.sort_by_cached_key(|step| step.order(index));
    }
    let mut steps = steps.iter().peekable();
    let mut series = match steps.next_if(|step| !step.accepts_absent) {
        Some(first) => first.exceptional_series(index)?,
        None => index.all()?,
    };
    for step in steps {
        if series.is_empty() {
            break;
        }
        match step.exceptions {
            _ if step.accepts_absent => series -= step.exceptional_series(index)?,
            Exceptions::Listed([value]) if !value.is_empty() => index.retain_value(step.name, value, &mut series)?,
            _ => series &= step.exceptional_series(index)?,
        }
    }
    Ok(series)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MatchKind::{self, Equal, NotEqual, NotRegex, Regex};

    /// A list of series that records what it is asked.
    #[derive(Default)]
    struct Listed {
        series: Vec<LabelSet>,
        calls: Vec<String>,
    }

    impl Listed {
        fn filter(&self, keep: impl Fn(&LabelSet) -> bool) -> RoaringBitmap {
            (0..).zip(&self.series).filter(|(_, labels)| keep(labels)).map(|(id, _)| id).collect()
        }
    }

    impl PostingsIndex for Listed {
        fn all(&mut self) -> Result<RoaringBitmap, Damage> {
            self.calls.push("all".into());
            Ok(self.filter(|_| true))
        }

        fn add_value(&mut self, name: &str, value: &str, into: &mut RoaringBitmap) -> Result<(), Damage> {
            self.calls.push(format!("{name}={value}"));
            *into |= self.filter(|labels| labels.get(name) == Some(value));
            Ok(())
        }

        fn add_matching(
            &mut self,
            name: &str,
            prefix: &str,
            keep: &dyn Fn(&str) -> bool,
            into: &mut RoaringBitmap,
        ) -> Result<(), Damage> {
            self.calls.push(format!("scan {name}={prefix}"));
            *into |= self.filter(|labels| labels.get(name).is_some_and(|own| own.starts_with(prefix) && keep(own)));
            Ok(())
        }
    }

    #[test]
    fn any_selectors_select_what_a_plain_filter_does() {
        const NAMES: [&str; 4] = ["a", "b", "c", ""];
        const VALUES: [&str; 5] = ["", "x", "xy", "y", "X"];
        const PATTERNS: [&str; 12] = ["", "x", "y", ".*", ".+", "x|y", "x|", "x.*", ".*y", "(?i)x", "x*", "xy+"];
        let seed = 0x706f_7374;
        let mut rng = fastrand::Rng::with_seed(seed);
        let labels = |rng: &mut fastrand::Rng| -> LabelSet {
            NAMES[..3].iter().map(|name| (name, VALUES[rng.usize(..VALUES.len())])).collect()
        };
        let mut index = Listed { series: (0..60).map(|_| labels(&mut rng)).collect(), ..Listed::default() };
        let kinds = [Equal, NotEqual, Regex, NotRegex];
        let pairs = kinds.into_iter().flat_map(|kind| NAMES.map(|name| (kind, name)));
        let pool: Vec<Matcher> =
            pairs.flat_map(|(kind, name)| PATTERNS.map(|value| Matcher::new(kind, name, value).unwrap())).collect();
        for _ in 0..3000 {
            let external = if rng.bool() { labels(&mut rng) } else { LabelSet::default() };
            let selectors: Vec<Vec<Matcher>> = (0..rng.usize(..3))
                .map(|_| (0..rng.usize(..4)).map(|_| pool[rng.usize(..pool.len())].clone()).collect())
                .collect();
            let expected = index.filter(|labels| {
                let accepts = |m: &Matcher| m.matches(labels.get(m.name()).or(external.get(m.name())).unwrap_or(""));
                selectors.is_empty() || selectors.iter().any(|all| !all.is_empty() && all.iter().all(accepts))
            });
            let resolved = resolve(&mut index, &selectors, &external).unwrap();
            assert_eq!(resolved, expected, "seed {seed}: {selectors:?} with {external}");
        }
    }

    fn calls(matchers: &[(MatchKind, &str, &str)]) -> Vec<String> {
        let mut index = Listed { series: vec![[("a", "x"), ("b", "y")].into_iter().collect()], ..Listed::default() };
        let matchers = matchers.iter().map(|&(kind, name, value)| Matcher::new(kind, name, value).unwrap()).collect();
        resolve(&mut index, &[matchers], &LabelSet::default()).unwrap();
        index.calls
    }

    #[test]
    fn cheap_matchers_go_first_and_an_empty_result_ends_the_work() {
        assert_eq!(
            calls(&[(NotRegex, "c", "p|q"), (Regex, "b", ".+"), (Regex, "b", "y.*"), (Regex, "a", "x|z")]),
            ["a=x", "a=z", "scan b=y", "scan b=", "c=p", "c=q"]
        );
        assert_eq!(calls(&[(Regex, "b", ".*y"), (Equal, "a", "none")]), ["a=none"]);
        assert_eq!(calls(&[(Regex, "b", ".*"), (Equal, "a", "x")]), ["a=x"]);
        assert_eq!(calls(&[(NotEqual, "a", "x")]), ["all", "a=x"]);
    }
}
