//! Draws series that an expression selects, and whose labels let its joins match.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use tenantstore_e2e::messages::TimeSeries;
use tenantstore_matcher::Matcher;
use tenantstore_promql::syntax::{self, Expr, ExprKind, Features, Function};

use crate::fixtures::MINUTE;

pub const LENGTH_MS: i64 = 12 * MINUTE;
const SCRAPE_MS: i64 = 30_000;
const BOUNDS: [&str; 5] = ["0.1", "1", "30", "1e+06", "+Inf"];
/// For patterns whose alternatives are no plain text.
const SPARE_VALUES: [&str; 4] = ["sda", "1", "5", "30"];

/// What an expression asks of the data.
#[derive(Default)]
pub struct Needs {
    selectors: Vec<Vec<Matcher>>,
    /// Every label that it names.
    labels: BTreeSet<String>,
    numbers: Vec<f64>,
}

impl Needs {
    pub fn of(text: &str) -> Self {
        let mut needs = Self { labels: ["instance".to_owned()].into(), numbers: vec![0.0, 1.0], ..Self::default() };
        needs.add(&syntax::parse(text, Features::default()).unwrap_or_else(|error| panic!("{text}: {error}")));
        needs.labels.remove("le");
        needs
    }

    fn add(&mut self, expr: &Expr) {
        match &expr.kind {
            ExprKind::Number(number) => self.numbers.push(number.value),
            ExprKind::Selector(selector) => {
                self.labels.extend(selector.matchers.iter().map(|matcher| matcher.name().to_owned()));
                self.selectors.push(selector.matchers.clone());
            }
            ExprKind::Aggregate(aggregate) => self.labels.extend(aggregate.labels.clone()),
            ExprKind::Binary(binary) => {
                self.labels.extend(binary.matching.iter().flat_map(|on| [&*on.labels, &*on.included].concat()));
            }
            ExprKind::Call(Function::LabelReplace, arguments) => {
                if let ExprKind::String(source) = &arguments[3].kind {
                    self.labels.insert(source.clone());
                }
            }
            _ => {}
        }
        expr.children().into_iter().for_each(|child| self.add(child));
    }

    /// Series for a few targets. Unless they are to be plain, some are missing and the values take odd courses.
    pub fn draw(&self, rng: &mut Rng, start_ms: i64, is_plain: bool) -> Vec<TimeSeries> {
        let mut all = BTreeMap::new();
        for target in 0..if is_plain { 3 } else { rng.usize(1..=6) } {
            for selector in &self.selectors {
                if !is_plain && rng.u8(..8) == 0 {
                    continue;
                }
                let values = self.labels.iter().map(|name| (&**name, self.value(name, selector, target)));
                let mut labels = BTreeMap::from_iter(values.filter(|label| !label.1.is_empty()));
                let course = self.course(rng, start_ms, is_plain);
                let mut add = |labels: &BTreeMap<&str, String>, factor: f64| {
                    let labels = Vec::from_iter(labels.iter().map(|(name, value)| (*name, &**value)));
                    let samples = course.iter().map(|(time_ms, value)| (*time_ms, value * factor));
                    all.entry(format!("{labels:?}")).or_insert_with(|| TimeSeries::floats(&labels, samples));
                };
                if selector.iter().any(|matcher| matcher.name() == "le") {
                    labels.insert("le", self.value("le", selector, target));
                    add(&labels, 1.0);
                } else if labels["__name__"].contains("_bucket") {
                    let mut factor = 0.0;
                    for bound in BOUNDS {
                        factor += f64::from(rng.u8(1..9));
                        labels.insert("le", bound.to_owned());
                        add(&labels, factor);
                    }
                } else {
                    add(&labels, 1.0);
                }
            }
        }
        all.into_values().collect()
    }

    /// A value that passes the selector, and as many of the other selectors as it can.
    fn value(&self, name: &str, selector: &[Matcher], target: usize) -> String {
        let all = Vec::from_iter(self.selectors.iter().flatten().filter(|matcher| matcher.name() == name));
        let mut candidates = vec![format!("x{target}")];
        for matcher in &all {
            let plain = matcher.value().replace(['(', ')'], "").replace(".*", "").replace("..", "00");
            let mut alternatives = Vec::from_iter(plain.split('|').map(str::to_owned));
            let first = target % alternatives.len();
            alternatives.rotate_left(first);
            candidates.extend(alternatives.into_iter().chain([matcher.value().to_owned()]));
        }
        candidates.extend(SPARE_VALUES.map(str::to_owned));
        candidates.retain(|value| selector.iter().all(|matcher| matcher.name() != name || matcher.matches(value)));
        let misses = |value: &String| all.iter().filter(|matcher| !matcher.matches(value)).count();
        candidates.into_iter().min_by_key(misses).unwrap_or_default()
    }

    fn course(&self, rng: &mut Rng, start_ms: i64, is_plain: bool) -> Vec<(i64, f64)> {
        let scale = 10_f64.powi(rng.i32(-2..7));
        let (mut value, rise) = match if is_plain { 0 } else { rng.u8(..8) } {
            0..3 => (scale * rng.f64(), scale),
            3 => (scale * 25.0, -scale),
            4 => (scale * rng.f64(), 0.0),
            5 => ((start_ms / 1000) as f64 - scale, 0.0),
            _ => (*rng.choice(&self.numbers).unwrap(), 0.0),
        };
        let sample = |scrape| {
            value += rise * rng.f64();
            (start_ms + scrape * SCRAPE_MS + 137, value)
        };
        (0..LENGTH_MS / SCRAPE_MS).map(sample).collect()
    }
}
