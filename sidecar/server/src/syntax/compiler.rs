//! Compiles the matchers of one request, within one budget.

use super::SyntaxError;
use std::cell::Cell;
use tenantstore_engine::{MatchKind, Matcher};

/// Nearly every pattern fits the first bound. One that does not is compiled again under a larger one, so that only a
/// large pattern needs a large reservation.
const FIRST_PATTERN_BYTES: usize = 32 << 10;
const PATTERN_GROWTH: usize = 8;
/// See [`Matcher::within`].
const WORK_PER_PATTERN_BYTE: usize = 6;

/// Compiles matchers, and counts the memory that they take together.
pub struct Compiler<'a> {
    matcher_bytes: Cell<usize>,
    tree_bytes: Cell<usize>,
    max_bytes: usize,
    max_pattern_bytes: usize,
    outgrown: Cell<bool>,
    /// Whether nobody waits for the result any more.
    is_abandoned: Box<dyn Fn() -> bool + 'a>,
    /// Reserves so many bytes in all, and returns whether that succeeded.
    reserve: Box<dyn Fn(usize) -> bool + 'a>,
}

impl<'a> Compiler<'a> {
    /// A compiler without a bound on the total. It stops once `is_abandoned` returns true.
    pub fn new(is_abandoned: impl Fn() -> bool + 'a) -> Self {
        Self {
            matcher_bytes: Cell::new(0),
            tree_bytes: Cell::new(0),
            max_bytes: usize::MAX,
            max_pattern_bytes: Matcher::MAX_PATTERN_BYTES,
            outgrown: Cell::new(false),
            is_abandoned: Box::new(is_abandoned),
            reserve: Box::new(|_| true),
        }
    }

    /// Bounds all matchers together and each pattern, and asks `reserve` before it takes memory.
    pub fn within(self, max_bytes: usize, max_pattern_bytes: usize, reserve: impl Fn(usize) -> bool + 'a) -> Self {
        Self { max_bytes, max_pattern_bytes, reserve: Box::new(reserve), ..self }
    }

    /// What the matchers and the trees of expressions so far take.
    pub fn used_bytes(&self) -> usize {
        self.matcher_bytes.get() + self.tree_bytes.get()
    }

    /// Whether a matcher was refused for its size.
    pub fn is_outgrown(&self) -> bool {
        self.outgrown.get()
    }

    /// Reserves the memory for the tree of an expression.
    pub(super) fn add_tree(&self, bytes: usize) -> Result<(), SyntaxError> {
        if !(self.reserve)(self.used_bytes() + bytes) {
            return Err(SyntaxError("there is no room for the expression".to_owned()));
        }
        self.tree_bytes.update(|used| used + bytes);
        Ok(())
    }

    /// Compiles one matcher, and adds its memory to the total.
    pub fn compile(&self, kind: MatchKind, name: &str, value: &str) -> Result<Matcher, SyntaxError> {
        let is_pattern = matches!(kind, MatchKind::Regex | MatchKind::NotRegex);
        let mut bound = if is_pattern { FIRST_PATTERN_BYTES.min(self.max_pattern_bytes) } else { 0 };
        let matcher = loop {
            if (self.is_abandoned)() {
                return Err(SyntaxError("the client has left".to_owned()));
            }
            if !(self.reserve)(self.used_bytes() + name.len() + 2 * value.len() + WORK_PER_PATTERN_BYTE * bound) {
                return Err(SyntaxError("there is no room for the matchers".to_owned()));
            }
            match Matcher::within(bound, kind, name, value) {
                Ok(matcher) => break matcher,
                Err(invalid) if invalid.is_too_large() && bound < self.max_pattern_bytes => {
                    bound = (bound * PATTERN_GROWTH).min(self.max_pattern_bytes);
                }
                Err(invalid) => {
                    self.outgrown.set(invalid.is_too_large());
                    return Err(SyntaxError(invalid.to_string()));
                }
            }
        };
        self.matcher_bytes.update(|used| used + matcher.heap_bytes());
        if self.matcher_bytes.get() > self.max_bytes {
            self.outgrown.set(true);
            let limit = self.max_bytes;
            return Err(SyntaxError(format!(
                "the matchers need over {limit} bytes together; use fewer or simpler ones"
            )));
        }
        Ok(matcher)
    }
}
