//! An expression together with its times, ready to be evaluated.

use crate::answer::Answer;
use crate::error::{Error, Result};
use crate::eval::{Clock, evaluate};
use crate::options::{Options, Timing};
use crate::storage::Storage;
use crate::syntax::{Expr, ExprKind, Selector, Shift, Span, ValueType};
use tenantstore_chunks::TimeRange;
use tenantstore_matcher::Matcher;

/// A query. It can be evaluated any number of times.
#[derive(Debug)]
pub struct Query {
    text: String,
    expr: Expr,
    clock: Clock,
    options: Options,
    time_range: TimeRange,
    threads: Option<usize>,
}

impl Query {
    /// `expr` was parsed from `text`. It fails with [`Error::Invalid`] if a duration is out of range at these times, or
    /// if a range query is not of an instant vector or a scalar.
    pub fn new(text: &str, expr: Expr, timing: Timing, mut options: Options) -> Result<Self> {
        if let (Timing::Range { .. }, found @ (ValueType::Matrix | ValueType::String)) = (timing, expr.value_type()) {
            let found = found.description();
            return Err(Error::Invalid(format!(
                "invalid expression type \"{found}\" for range query, must be Scalar or instant Vector"
            )));
        }
        options.lookback_ms = options.lookback_ms.max(1);
        let clock = Clock::new(timing, &options)?;
        Ok(Self { text: text.to_owned(), time_range: clock.time_range(&expr)?, expr, clock, options, threads: None })
    }

    /// An instant query of a selector whose samples keep their own times, as federation needs.
    pub fn newest_samples(matchers: Vec<Matcher>, time_ms: i64, options: Options) -> Result<Self> {
        let selector = Selector { name: None, matchers, range: None, shift: Shift::default(), extension: None };
        let expr = Expr { kind: ExprKind::Selector(Box::new(selector)), span: Span::default() };
        let mut query = Self::new("", expr, Timing::Instant { time_ms }, options)?;
        query.clock.keeps_sample_times = true;
        Ok(query)
    }

    /// Uses exactly this many threads, rather than those that are free and worth starting. The answer is the same.
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The times of all samples that it can see. It is empty for an expression without a selector.
    pub fn time_range(&self) -> TimeRange {
        self.time_range
    }

    /// Evaluates it on the calling thread, which needs [`STACK_BYTES`](crate::STACK_BYTES) of stack, and on further
    /// threads while cores are free.
    pub fn evaluate(&self, storage: &dyn Storage) -> Result<Answer> {
        evaluate((&self.text, &self.expr), self.clock, &self.options, storage, self.threads)
    }
}
