//! The times of a query: what its durations come to, and which samples it can see.

use crate::error::{Error, Result};
use crate::eval::select::{LEAD_IN_MS, Take};
use crate::eval::steps::{Steps, seconds};
use crate::eval::window::Shape;
use crate::options::{Options, Timing};
use crate::statistics::{max_or_nan, min_or_nan};
use crate::syntax::{
    At, BinaryOp, Duration, DurationKind, Expr, ExprKind, Extension, Function, Selector, Shift, Sign, Subquery,
};
use tenantstore_chunks::TimeRange;

/// The longest duration, in seconds. It is that of Go, about 292 years.
const MAX_SECONDS: f64 = i64::MAX as f64 / 1e9;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Clock {
    pub(super) start_ms: i64,
    pub(super) end_ms: i64,
    /// 0 for an instant query.
    pub(super) step_ms: i64,
    pub(super) lookback_ms: i64,
    subquery_step_ms: i64,
    /// How much earlier than it can see a selector may read.
    lead_in_ms: i64,
    /// See [`Query::newest_samples`](crate::Query::newest_samples).
    pub(crate) keeps_sample_times: bool,
}

impl Clock {
    pub(crate) fn new(timing: Timing, options: &Options) -> Result<Self> {
        let (start_ms, end_ms, step_ms) = match timing {
            Timing::Instant { time_ms } => (time_ms, time_ms, 0),
            Timing::Range { start_ms, end_ms, step_ms } if start_ms <= end_ms && step_ms > 0 => {
                (start_ms, end_ms, step_ms)
            }
            Timing::Range { .. } => {
                return Err(Error::Invalid(
                    "a range needs a positive step, and an end that is not before its start".into(),
                ));
            }
        };
        Ok(Self {
            start_ms,
            end_ms,
            step_ms,
            lookback_ms: options.lookback_ms,
            subquery_step_ms: options.subquery_step_ms.max(1),
            lead_in_ms: if options.replica_labels.is_empty() { 0 } else { LEAD_IN_MS },
            keeps_sample_times: false,
        })
    }

    pub(super) fn is_instant(self) -> bool {
        self.step_ms == 0
    }

    pub(super) fn steps(self) -> Steps {
        Steps::between(self.start_ms, self.end_ms, self.step_ms.max(1))
    }

    pub(super) fn range_seconds(self) -> f64 {
        seconds(self.end_ms.saturating_sub(self.start_ms))
    }

    fn seconds_of(self, duration: &Duration) -> Result<f64> {
        let both = |left, right| Ok::<_, Error>((self.seconds_of(left)?, self.seconds_of(right)?));
        Ok(match &duration.kind {
            DurationKind::Number(number) => number.value,
            DurationKind::Step => seconds(self.step_ms),
            DurationKind::Range => self.range_seconds(),
            DurationKind::Paren(inner) | DurationKind::Unary(Sign::Plus, inner) => self.seconds_of(inner)?,
            DurationKind::Unary(Sign::Minus, inner) => -self.seconds_of(inner)?,
            DurationKind::Min(left, right) => both(left, right).map(|(left, right)| min_or_nan(left, right))?,
            DurationKind::Max(left, right) => both(left, right).map(|(left, right)| max_or_nan(left, right))?,
            DurationKind::Binary(op, left, right) => match (op, both(left, right)?) {
                (BinaryOp::Divide, (_, 0.0)) => return Err(invalid(duration, "division by zero")),
                (BinaryOp::Modulo, (_, 0.0)) => return Err(invalid(duration, "modulo by zero")),
                (BinaryOp::Add, (left, right)) => left + right,
                (BinaryOp::Subtract, (left, right)) => left - right,
                (BinaryOp::Multiply, (left, right)) => left * right,
                (BinaryOp::Divide, (left, right)) => left / right,
                (BinaryOp::Modulo, (left, right)) => left % right,
                (_, (left, right)) => left.powf(right),
            },
        })
    }

    fn milliseconds(self, duration: &Duration, must_be_positive: bool) -> Result<i64> {
        if let Some(number) = duration.literal() {
            return Ok(number.milliseconds());
        }
        match self.seconds_of(duration)? {
            value if !value.is_finite() => Err(invalid(duration, "duration is NaN or infinite")),
            ..=0.0 if must_be_positive => Err(invalid(duration, "duration must be greater than 0")),
            value if value.abs() > MAX_SECONDS => Err(invalid(duration, "duration is out of range")),
            value => Ok((value * 1000.0) as i64),
        }
    }

    /// The times that `steps` look at under `@` and `offset`.
    pub(super) fn shifted(self, steps: Steps, shift: &Shift) -> Result<Steps> {
        let (start_ms, step_ms) = match shift.at {
            None => (steps.start_ms, steps.step_ms),
            Some(At::Time(time_ms)) => (time_ms, 0),
            Some(At::Start) => (self.start_ms, 0),
            Some(At::End) => (self.end_ms, 0),
        };
        let offset_ms = shift.offset.as_ref().map_or(Ok(0), |offset| self.milliseconds(offset, false))?;
        Ok(Steps { start_ms: start_ms.saturating_sub(offset_ms), step_ms, ..steps })
    }

    pub(super) fn shape(self, range: &Duration, extension: Option<Extension>) -> Result<Shape> {
        Ok(Shape { range_ms: self.milliseconds(range, true)?, extension })
    }

    /// The steps within a subquery whose windows end at `ends`.
    pub(super) fn inner_steps(self, ends: Steps, subquery: &Subquery) -> Result<Steps> {
        let step_ms = subquery.step.as_ref().map_or(Ok(0), |step| self.milliseconds(step, true))?;
        Ok(ends.of_subquery(
            self.milliseconds(&subquery.range, true)?,
            if step_ms > 0 { step_ms } else { self.subquery_step_ms },
        ))
    }

    /// The times at which `info` looks for the info series of `input`: those of its first selector.
    pub(super) fn info_steps(self, input: &Expr, steps: Steps) -> Result<Option<Steps>> {
        let steps = match &input.kind {
            ExprKind::Selector(selector) => return self.shifted(steps, &selector.shift).map(Some),
            ExprKind::Subquery(subquery) => self.shifted(steps, &subquery.shift)?,
            _ => steps,
        };
        let mut children = input.children();
        // Prometheus visits the vector of an aggregation before its parameter.
        if matches!(input.kind, ExprKind::Aggregate(_)) {
            children.reverse();
        }
        children.into_iter().find_map(|child| self.info_steps(child, steps).transpose()).transpose()
    }

    fn seen_by(self, selector: &Selector, steps: Steps) -> Result<TimeRange> {
        let reach = match &selector.range {
            Some(range) => self.shape(range, selector.extension)?.reach(self.lookback_ms),
            None => Take::of(selector).reach(self.lookback_ms),
        };
        Ok(self.shifted(steps, &selector.shift)?.covered(reach))
    }

    /// All times that the query can see. It fails if a duration is invalid.
    pub(crate) fn time_range(self, expr: &Expr) -> Result<TimeRange> {
        let mut all = TimeRange::new(i64::MAX, i64::MIN);
        let mut pending = vec![(expr, self.steps())];
        while let Some((expr, mut steps)) = pending.pop() {
            let seen = match &expr.kind {
                ExprKind::Selector(selector) => Some(self.seen_by(selector, steps)?),
                ExprKind::Call(Function::Info, arguments) => Some(
                    self.info_steps(&arguments[0], steps)?
                        .unwrap_or(steps)
                        .covered(Take::Value.reach(self.lookback_ms)),
                ),
                ExprKind::Subquery(subquery) => {
                    steps = self.inner_steps(self.shifted(steps, &subquery.shift)?, subquery)?;
                    None
                }
                _ => None,
            };
            all = seen.map_or(all, |seen| {
                TimeRange::new(all.min_ms.min(seen.min_ms.saturating_sub(self.lead_in_ms)), all.max_ms.max(seen.max_ms))
            });
            pending.extend(expr.children().into_iter().map(|child| (child, steps)));
        }
        Ok(all)
    }
}

fn invalid(duration: &Duration, problem: &str) -> Error {
    Error::Invalid(format!("{}:{}: {problem}", duration.span.start, duration.span.end))
}
