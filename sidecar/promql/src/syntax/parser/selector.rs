//! Series selectors, such as `up{job=~"node|api"}` and `{"http.requests", "region.name"="north"}`.

use super::{Kind, Parser, Result};
use crate::syntax::{Expr, ExprKind, METRIC_NAME, Selector, Shift, Span};
use tenantstore_matcher::{MatchKind, Matcher};

/// A matcher that waits until the text has been parsed. The stack has no room to compile a deep pattern in a deep tree.
pub(super) struct WrittenMatcher {
    span: Span,
    kind: MatchKind,
    name: String,
    value: String,
}

impl WrittenMatcher {
    fn metric(span: Span, value: String) -> Self {
        Self { span, kind: MatchKind::Equal, name: METRIC_NAME.to_owned(), value }
    }
}

impl Parser<'_> {
    /// Reads the braces after a metric name, which may leave them out, or the braces that stand alone.
    pub(super) fn selector(&mut self, name: Option<Span>) -> Result<Selector> {
        if name.is_none() || self.is_at('{') {
            self.expect('{')?;
            while !self.eat('}') {
                let matcher = self.matcher()?;
                self.matchers.push(matcher);
                if !self.is_at('}') {
                    self.expect_in(r#" in label matching, expected "," or "}""#, ',')?;
                }
            }
        }
        if let Some(name) = name {
            self.matchers.push(WrittenMatcher::metric(name, self.source(name).to_owned()));
        }
        let name = name.map(|name| self.source(name).to_owned());
        Ok(Selector { name, matchers: Vec::new(), range: None, shift: Shift::default(), extension: None })
    }

    fn matcher(&mut self) -> Result<WrittenMatcher> {
        let (start, is_quoted) = (self.token.span, self.token.kind == Kind::String);
        let name = if is_quoted {
            self.string()?
        } else if self.eat_kind(Kind::Identifier) {
            self.source(start).to_owned()
        } else {
            return Err(self.unexpected_in(r#" in label matching, expected identifier or "}""#));
        };
        let kind = match self.token.kind {
            Kind::Match(kind) => kind,
            _ if is_quoted => return Ok(WrittenMatcher::metric(start, name)),
            _ => return Err(self.unexpected_in(" in label matching, expected label matching operator")),
        };
        self.advance();
        if self.token.kind != Kind::String {
            return Err(self.unexpected_in(" in label matching, expected string"));
        }
        let value = self.string()?;
        Ok(WrittenMatcher { span: start.to(self.previous), kind, name, value })
    }

    /// Gives each selector its matchers, without recursion.
    pub(super) fn fill_selectors(&self, root: &mut Expr) -> Result<()> {
        let (mut unvisited, mut left) = (vec![root], self.matchers.as_slice());
        while let Some(expr) = unvisited.pop() {
            match &mut expr.kind {
                ExprKind::Number(_) | ExprKind::String(_) => {}
                ExprKind::Paren(inner) | ExprKind::Unary(_, inner) => unvisited.push(inner),
                ExprKind::Binary(binary) => unvisited.extend([&mut binary.right, &mut binary.left]),
                ExprKind::Aggregate(it) => unvisited.extend([&mut it.input].into_iter().chain(&mut it.parameter)),
                ExprKind::Call(_, arguments) => unvisited.extend(arguments.iter_mut().rev()),
                ExprKind::Subquery(subquery) => unvisited.push(&mut subquery.input),
                ExprKind::Selector(selector) => {
                    let own;
                    (own, left) = left.split_at(left.iter().take_while(|it| it.span.start < expr.span.end).count());
                    selector.matchers = own.iter().map(|written| self.compile(written)).collect::<Result<_>>()?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn compile(&self, WrittenMatcher { span, kind, name, value }: &WrittenMatcher) -> Result<Matcher> {
        (self.compile)(*kind, name, value).map_err(|problem| self.error(*span, problem))
    }
}
