//! Compiles the matchers of one request, within one budget.

use super::SyntaxError;
use crate::limits::MAX_MATCHER_BYTES;
use std::cell::Cell;
use tenantstore_engine::{MatchKind, Matcher};

pub(crate) struct Compiler<'a> {
    used_bytes: Cell<usize>,
    /// Whether nobody waits for the result any more.
    is_abandoned: Box<dyn Fn() -> bool + 'a>,
}

impl<'a> Compiler<'a> {
    pub(crate) fn new(is_abandoned: impl Fn() -> bool + 'a) -> Self {
        Self { used_bytes: Cell::new(0), is_abandoned: Box::new(is_abandoned) }
    }

    pub(crate) fn compile(&self, kind: MatchKind, name: &str, value: &str) -> Result<Matcher, SyntaxError> {
        if (self.is_abandoned)() {
            return Err(SyntaxError("the client has left".to_owned()));
        }
        let matcher = Matcher::new(kind, name, value).map_err(|invalid| SyntaxError(invalid.to_string()))?;
        self.used_bytes.update(|used| used + matcher.heap_bytes());
        if self.used_bytes.get() > MAX_MATCHER_BYTES {
            let limit = MAX_MATCHER_BYTES >> 20;
            return Err(SyntaxError(format!("the matchers need over {limit} MiB together; use fewer or simpler ones")));
        }
        Ok(matcher)
    }
}
